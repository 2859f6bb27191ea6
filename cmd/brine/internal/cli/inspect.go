package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/batch/target"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/bus/client"
	"github.com/brine/brine/cmd/brine/internal/render"
)

func minionsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:               "minions [TARGET]",
		Short:             "List accepted minions, and whether they are connected",
		Args:              takes(0, 1),
		Example:           "  brine minions\n  brine minions -G os:Debian --out json",
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	cmd.AddCommand(addPinFile(minionsPin()), minionsUnpin())
	flags := targetFlags(cmd.Flags())
	format := outFlag(cmd, "text", "json")
	cmd.RunE = withClient(func(ctx context.Context, c *client.Client, args []string) error {
		spec := batch.Spec{Target: args}
		if err := flags.apply(&spec); err != nil {
			return err
		}
		minions, err := c.Minions(ctx, bus.MinionsRequest{MatchRequest: matchRequest(spec), Grains: true})
		if err != nil {
			return err
		}
		tellNotices(minions.Notices)
		rows := [][]string{{"ID", "STATE", "OS", "RELEASE"}}
		if slices.ContainsFunc(minions.Items, func(m bus.Minion) bool { return restrictionsOf(m) != "" }) {
			rows[0] = append(rows[0], "NOTE")
		}
		for _, m := range minions.Items {
			row := []string{m.ID, minionState(m), system(m), m.Release, restrictionsOf(m)}
			rows = append(rows, row[:len(rows[0])])
			if m.Conflict {
				defer tell("Several agents hold the key of %s, as clones do. "+
					"On all but one, empty the data folder and set another --id.", m.ID)
			}
		}
		defer tellConfigFaults(minions.Items)
		return show(*format, minions.Items, rows)
	})
	return cmd
}

// tellConfigFaults tells each fault once, since a whole fleet may have been given the same file.
func tellConfigFaults(minions []bus.Minion) {
	ids := map[string][]string{}
	for _, m := range minions {
		if m.ConfigFault != "" {
			ids[m.ConfigFault] = append(ids[m.ConfigFault], m.ID)
		}
	}
	for _, fault := range slices.Sorted(maps.Keys(ids)) {
		tell("On the last good config until it is corrected and the agent restarted: %s: %s",
			render.Names(ids[fault], 10), fault)
	}
}

func restrictionsOf(m bus.Minion) string {
	var notes []string
	for _, hold := range m.Holds {
		notes = append(notes, "held "+hold.String())
	}
	for _, name := range m.Freezes {
		notes = append(notes, "frozen by "+name)
	}
	if m.Cleanups > 0 {
		notes = append(notes, render.Count(m.Cleanups, "pending cleanup"))
	}
	return strings.Join(notes, "; ")
}

func minionState(m bus.Minion) string {
	switch {
	case m.Conflict:
		return "conflict"
	case m.ConfigFault != "":
		return "misconfigured"
	case m.Up:
		return "up"
	default:
		return "down"
	}
}

func system(m bus.Minion) string {
	var grains map[string]any
	if bus.Decode(m.Grains, &grains) != nil || grains["os"] == nil {
		return "unknown"
	}
	return render.Shorten(strings.TrimSuffix(fmt.Sprintf("%v %v", grains["os"], grains["osrelease"]), " <nil>"), 30)
}

func eventsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:               "events [TAG-GLOB]",
		Short:             "Print events as they happen, until Ctrl-C",
		Args:              takes(0, 1),
		Example:           "  brine events\n  brine events 'salt/batch/*/done' --out json",
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	format := outFlag(cmd, "text", "json")
	cmd.RunE = withClient(func(ctx context.Context, c *client.Client, args []string) error {
		glob, err := target.Parse(append(args, "*")[0], target.Options{})
		if err != nil {
			return usage("%v", err)
		}
		ctx, stop := signal.NotifyContext(ctx, os.Interrupt)
		defer stop()
		stream, err := c.Events(ctx)
		if err != nil {
			return err
		}
		defer stream.Close()
		tell("Waiting for events.")
		for err == nil {
			err = printEvent(ctx, stream, glob, *format)
		}
		if ctx.Err() != nil {
			return nil
		}
		return err
	})
	return cmd
}

func printEvent(ctx context.Context, stream *client.Stream, glob *target.Target, format string) error {
	event, err := stream.Next(ctx)
	if errors.Is(err, client.ErrGap) {
		tell("Contact was lost. Jobs' events are caught up on, but those of keys and connections may be missing.")
		return nil
	}
	switch verdict, _ := glob.Match(event.Tag, nil); { // A glob cannot fail.
	case err != nil || verdict != target.Yes:
		return err
	case format == "json":
		return render.JSONLine(os.Stdout, event)
	default:
		fmt.Print(render.Clean(event.Tag), "\t")
		return render.JSONLine(os.Stdout, event.Data)
	}
}

func versionCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "version",
		Short:   "Print the version",
		Args:    takes(0, 0),
		Example: "  brine version --out json",
	}
	format := outFlag(cmd, "text", "json")
	cmd.RunE = func(*cobra.Command, []string) error {
		version := struct {
			Version  string `json:"version"`
			Go       string `json:"go"`
			Platform string `json:"platform"`
		}{bus.Release(), runtime.Version(), runtime.GOOS + "/" + runtime.GOARCH}
		line := fmt.Sprintf("brine %s (%s, %s)", version.Version, version.Go, version.Platform)
		return showLine(*format, version, line)
	}
	return cmd
}
