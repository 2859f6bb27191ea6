package cli

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/bus/client"
	"github.com/brine/brine/cmd/brine/internal/render"
)

func minionsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "minions [TARGET]",
		Short: "List accepted minions, and whether they are connected",
		Args:  takes(0, 1),
		Example: "  brine minions\n  brine minions -G os:Debian --out json\n" +
			"  brine minions --not-seen 7d --delete",
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	cmd.AddCommand(addPinFile(minionsPin()), minionsUnpin())
	flags := targetFlags(cmd.Flags())
	format := outFlag(cmd, "text", "json")
	request := bus.MinionsRequest{Grains: true}
	cmd.Flags().Func("not-seen", "only those that have not been connected for this `time`",
		parseLength(&request.NotSeen))
	deletes := cmd.Flags().Bool("delete", false, "with --not-seen, delete their keys")
	yes := cmd.Flags().BoolP("yes", "y", false, "do not ask, even on a terminal, before deleting")
	cmd.RunE = withClient(func(ctx context.Context, c *client.Client, args []string) error {
		spec := batch.Spec{Target: args}
		if err := flags.apply(&spec); err != nil {
			return err
		}
		if *deletes && request.NotSeen == 0 {
			return usage("--delete needs --not-seen; to delete keys by id, use `brine keys delete`")
		}
		request.MatchRequest = matchRequest(spec)
		minions, err := c.Minions(ctx, request)
		if err != nil {
			return err
		}
		tellNotices(minions.Notices)
		rows := minionRows(minions.Items)
		if !*deletes {
			defer tellTroubles(minions.Items)
			return show(*format, minions.Items, rows)
		}
		if len(minions.Items) == 0 {
			tell("No such minion has been away for that long, so no key is deleted.")
		}
		if len(minions.Items) > 0 && !*yes && render.IsTerminal(os.Stdin) {
			const question = "Really delete the keys of these (%d)?"
			err = cmp.Or(render.Table(os.Stderr, rows), ask(question, len(minions.Items)))
		}
		if err != nil {
			return err
		}
		return deleteUnseen(ctx, c, minions.Items, request.NotSeen, *format)
	})
	return cmd
}

func minionRows(minions []bus.Minion) [][]string {
	rows := [][]string{{"ID", "STATE", "OS", "RELEASE"}}
	if slices.ContainsFunc(minions, func(m bus.Minion) bool { return notesOn(m) != "" }) {
		rows[0] = append(rows[0], "NOTE")
	}
	for _, m := range minions {
		row := []string{m.ID, minionState(m), system(m), m.Release, notesOn(m)}
		rows = append(rows, row[:len(rows[0])])
	}
	return rows
}

func tellTroubles(minions []bus.Minion) {
	tellConfigFaults(minions)
	for _, m := range minions {
		if m.Conflict {
			tell("Several agents hold the key of %s, as clones do. "+
				"On all but one, empty the data folder and set another --id.", m.ID)
		}
		if len(m.DeniedKeys) > 0 && !m.Up {
			tell("Another key asks for the id %s. If the machine was installed anew, "+
				"compare %s with its log, and run `brine keys replace %[1]s`.",
				m.ID, strings.Join(m.DeniedKeys, " or "))
		}
	}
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

func notesOn(m bus.Minion) string {
	var notes []string
	if !m.Up && !m.LastSeen.IsZero() {
		notes = append(notes, "last seen "+render.When(m.LastSeen))
	}
	if m.SiteUnreachable {
		notes = append(notes, "site "+m.Site+" is unreachable")
	}
	if len(m.DeniedKeys) > 0 {
		notes = append(notes, "another key asks for its id")
	}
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
