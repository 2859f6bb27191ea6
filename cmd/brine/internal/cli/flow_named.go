package cli

import (
	"cmp"
	"context"
	"os"

	"github.com/spf13/cobra"

	"github.com/brine/brine/bus/client"
	"github.com/brine/brine/cmd/brine/internal/render"
)

func flowList() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "list",
		Short:   "List the named workflows",
		Example: "  brine flow list",
		Args:    takes(0, 0),
	}
	format := outFlag(cmd, "text", "json")
	cmd.RunE = withClient(func(ctx context.Context, c *client.Client, _ []string) error {
		flows, err := c.Flows(ctx)
		if err != nil {
			return err
		}
		rows := [][]string{{"NAME", "CURRENT", "OP", "STATUS", "USER", "LAST SUCCESS"}}
		for _, f := range flows {
			lastSuccess := cmp.Or(f.Good, "-")
			rows = append(rows, []string{f.Name, f.Current, string(f.Op), string(f.Status), f.User, lastSuccess})
		}
		return show(*format, flows, rows)
	})
	return cmd
}

func flowShow() *cobra.Command {
	cmd := nameCommand("show", "Show a named workflow, and what its steps have left on the machines")
	format := outFlag(cmd, "text", "json")
	cmd.RunE = withClient(func(ctx context.Context, c *client.Client, args []string) error {
		flow, err := c.Flow(ctx, args[0])
		if err != nil {
			return err
		}
		if *format == "json" {
			return render.JSON(os.Stdout, flow)
		}
		return render.Flow(os.Stdout, flow)
	})
	return cmd
}

func flowHistory() *cobra.Command {
	cmd := nameCommand("history", "List the applies of a named workflow that succeeded, newest first")
	format := outFlag(cmd, "text", "json")
	cmd.RunE = withClient(func(ctx context.Context, c *client.Client, args []string) error {
		history, err := c.FlowHistory(ctx, args[0])
		if err != nil {
			return err
		}
		tellNotices(history.Notices)
		return show(*format, history.Items, render.HistoryRows(history.Items))
	})
	return cmd
}
