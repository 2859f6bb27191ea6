package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/bus/client"
)

func statusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "status",
		Short:   "Show who leads and how the fleet stands; exit 0 once a leader serves",
		Args:    takes(0, 0),
		Example: "  brine status\n  until brine status --all-up; do sleep 1; done",
	}
	allUp := cmd.Flags().Bool("all-up", false, "exit 0 only if every master is up and has caught up")
	format := outFlag(cmd, "text", "json")
	cmd.RunE = withClient(func(ctx context.Context, c *client.Client, _ []string) error {
		status, err := c.Status(ctx)
		if err != nil && status.Masters == nil {
			return err
		}
		if err != nil {
			return cmp.Or(show(*format, status.Standing, standingRows(status.Standing)), err)
		}
		err = show(*format, status, append(standingRows(status.Standing), fleetRows(status)...))
		if err == nil && *allUp {
			return checkAllUp(status.Standing)
		}
		return err
	})
	return cmd
}

func standingRows(s bus.Standing) [][]string {
	var states, releases []string
	var notes [][]string
	for _, m := range s.Masters {
		states = append(states, m.Name+" "+m.State())
		releases = append(releases, m.Name+" "+cmp.Or(m.Release, "unknown"))
		if m.Fault != "" && (m.Up || m.CatchingUp) {
			notes = append(notes, []string{"Fault:", m.Name + ": " + m.Fault})
		}
		if len(m.ConfigDiffers) > 0 {
			text := m.Name + " differs from the leader in " + strings.Join(m.ConfigDiffers, ", ")
			notes = append(notes, []string{"Config:", text})
		}
	}
	if unheard := s.Size - len(s.Masters); unheard > 0 {
		states = append(states, fmt.Sprintf("%d more not heard of", unheard))
	}
	rows := [][]string{{"Leader:", cmp.Or(s.Leader, "none")}, {"Masters:", strings.Join(states, ", ")}}
	if s.Size > 1 {
		rows = append(rows, []string{"Releases:", strings.Join(releases, ", ")})
	}
	return append(rows, notes...)
}

func fleetRows(status bus.Status) [][]string {
	rows := [][]string{
		{"Release:", status.Release},
		{"Fingerprint:", status.Fingerprint},
		{"Minions:", fmt.Sprintf("%d up, %d down", status.MinionsUp, status.MinionsDown)},
		{"Keys pending:", fmt.Sprint(status.KeysPending)},
		{"Jobs running:", fmt.Sprint(status.JobsRunning)},
		{"Jobs waiting:", fmt.Sprint(status.JobsWaiting)},
	}
	if status.MinionsHeld > 0 {
		rows = append(rows, []string{"Minions held:", fmt.Sprint(status.MinionsHeld)})
	}
	if status.CleanupsPending > 0 {
		rows = append(rows, []string{"Cleanups pending:", fmt.Sprint(status.CleanupsPending)})
	}
	for _, f := range status.Freezes {
		rows = append(rows, []string{"Freeze:", fmt.Sprintf("%s, of %s, %s", f.Name, f.Target, f.Restriction)})
	}
	if status.Refusing != "" {
		rows = append(rows, []string{"Refusing jobs:", status.Refusing})
	}
	for _, warning := range status.Warnings {
		rows = append(rows, []string{"Warning:", warning})
	}
	return rows
}

func checkAllUp(s bus.Standing) error {
	var notUp []string
	for _, m := range s.Masters {
		if !m.Up {
			notUp = append(notUp, m.Name+" is "+m.State())
		}
	}
	switch {
	case s.Size == 0:
		return exit(exitUnavailable, "the leader is too old to say whether the masters have caught up; "+
			"until it is upgraded, leave out --all-up")
	case len(notUp) > 0:
		return exit(exitUnavailable, "%s; stop no other master yet", strings.Join(notUp, ", and "))
	case len(s.Masters) < s.Size:
		return exit(exitUnavailable, "only %d of %d masters have been heard of; start the rest", len(s.Masters), s.Size)
	case len(s.Masters) > s.Size:
		const text = "%d masters are running in a cluster of %d; stop the one that is to be replaced"
		return exit(exitUnavailable, text, len(s.Masters), s.Size)
	default:
		return nil
	}
}
