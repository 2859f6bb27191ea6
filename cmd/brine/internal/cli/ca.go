package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/bus/client"
)

const (
	// mastersTime is how long the masters have to change their secret, one after another.
	mastersTime  = 3 * time.Minute
	rotationPoll = 250 * time.Millisecond
)

func caCommand() *cobra.Command {
	const example = "  brine ca rotate start\n  brine ca rotate status\n  brine ca rotate finish"
	rotate := group("rotate", "Replace the CA and the masters' secret, while batches run", example,
		caStart(), caStatus(), caFinish())
	return group("ca", "Replace the masters' CA", example, rotate)
}

func caStart() *cobra.Command {
	cmd := command("start", "Make a new CA, and have it trusted beside the old one", "brine ca rotate start", 0, 0)
	format := outFlag(cmd, "text", "json")
	cmd.RunE = withClient(func(ctx context.Context, c *client.Client, _ []string) error {
		if _, err := c.StartRotation(ctx); err != nil {
			return err
		}
		if _, err := awaitMasters(ctx, c); err != nil {
			return err
		}
		_, path, _ := findProfile(cmd) // It has been found before.
		keepCA(ctx, c, path)
		rotation, err := c.Rotation(ctx)
		if err != nil {
			return err
		}
		return showRotation(*format, rotation)
	})
	return cmd
}

func caStatus() *cobra.Command {
	cmd := command("status", "Show who does not have the new CA yet", "brine ca rotate status", 0, 0)
	format := outFlag(cmd, "text", "json")
	cmd.RunE = withClient(func(ctx context.Context, c *client.Client, _ []string) error {
		rotation, err := c.Rotation(ctx)
		if err != nil {
			return err
		}
		return showRotation(*format, rotation)
	})
	return cmd
}

func caFinish() *cobra.Command {
	cmd := command("finish", "End the trust in the old CA, unless that would lock anyone out",
		"brine ca rotate finish", 0, 0)
	var request bus.FinishRequest
	cmd.Flags().BoolVar(&request.Force, "force", false, "lock out whoever does not have the new CA")
	format := outFlag(cmd, "text", "json")
	cmd.RunE = withClient(func(ctx context.Context, c *client.Client, _ []string) error {
		if _, err := c.FinishRotation(ctx, request); err != nil {
			return err
		}
		rotation, err := awaitMasters(ctx, c)
		if err != nil {
			return err
		}
		tell("Take a new backup. In a cluster, also replace every copy of the cluster key, " +
			"with `brine-master keygen FILE --data-dir FOLDER`.")
		return showRotation(*format, rotation)
	})
	return cmd
}

// awaitMasters returns once every master that is running has changed its secret. One that is restarting its broker
// looks down for a moment, so a master that is down gets some time too.
func awaitMasters(ctx context.Context, c *client.Client) (bus.Rotation, error) {
	const downTime = 10 * time.Second
	began := time.Now()
	lastPending := began
	for {
		rotation, err := c.Rotation(ctx)
		has := func(cause bus.LagCause) bool {
			isIt := func(l bus.Laggard) bool { return l.Kind == "master" && l.Cause == cause }
			return slices.ContainsFunc(rotation.Behind, isIt)
		}
		switch {
		case err != nil:
			return rotation, fmt.Errorf("the step is stored, and the masters are carrying it out, but: %w", err)
		case has(bus.LagPending) && time.Since(began) > mastersTime:
			const text = "a master has not changed its secret; `brine ca rotate status` names it, and its log says why"
			return rotation, exit(exitUnavailable, text)
		case has(bus.LagPending):
			lastPending = time.Now()
		case !has(bus.LagDown) || time.Since(lastPending) > downTime:
			return rotation, nil
		}
		time.Sleep(rotationPoll)
	}
}

func showRotation(format string, r bus.Rotation) error {
	tellNotices(r.Notices)
	if format == "json" || r.State == bus.RotationNone {
		return showLine(format, r, "The CA is "+r.New+", and is not being replaced.")
	}
	_, started := moment(r.Started)
	rows := [][]string{{"Old CA:", r.Old}, {"New CA:", r.New}, {"Started:", started + " by " + r.StartedBy}}
	if _, finished := moment(r.Finished); r.State == bus.RotationFinished {
		rows = append(rows, []string{"Finished:", finished + " by " + r.FinishedBy})
	}
	for _, l := range r.Behind {
		text := fmt.Sprintf("%s %s: %s", l.Kind, cmp.Or(l.Name, "(not heard of)"), whyBehind(r.State, l))
		rows = append(rows, []string{"Behind:", text})
	}
	if len(r.Behind) == 0 && r.State == bus.RotationStarted {
		rows = append(rows, []string{"Behind:", "nobody; run `brine ca rotate finish`"})
	}
	return show(format, r, rows)
}

func whyBehind(state bus.RotationState, l bus.Laggard) string {
	finished := state == bus.RotationFinished
	switch {
	case l.Cause == bus.LagPending:
		return "it is up, and has not said that it has changed over; if that lasts, read its log"
	case l.Cause == bus.LagTrustsOld:
		return "it has the new CA, and trusts the old one too until it next connects"
	case l.Cause == bus.LagUnused:
		return "its profile has not been used since the start; run any brine command with it"
	case finished && l.Kind == "minion":
		return "it is locked out; set its master_fingerprint to the new CA, and remove its token"
	case finished && l.Kind == "relay":
		return "it is locked out; copy `ca` from a profile to its site's file"
	case finished:
		return "it is down; give it the new cluster key, and start it"
	case l.Cause == bus.LagTooOld:
		return "it is too old to learn a CA; upgrade it"
	default:
		return "it is down; start it"
	}
}
