package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/bus/client"
	"github.com/brine/brine/cmd/brine/internal/render"
)

const exampleCleanupsRun = "brine cleanups run 'web*' --check 'curl -sf localhost:8080/health'"

func cleanupsCommand() *cobra.Command {
	return group("cleanups", "See and pay what failed jobs have left undone",
		"  brine cleanups list\n  "+exampleCleanupsRun,
		listCommand("cleanups", "List who is left drained, by which job, since when and why", (*client.Client).Cleanups,
			"MINION NAME JID USER SINCE WHY", func(c bus.Cleanup) []string {
				return []string{c.Minion, c.Name, c.JID, c.User, render.When(c.Since), c.Reason}
			}),
		cleanupsRun(), cleanupsForget())
}

func cleanupsRun() *cobra.Command {
	cmd := command("run TARGET", "Run the pending cleanups of some minions as a job, the last first",
		exampleCleanupsRun, 1, 1)
	var request bus.CleanupRequest
	cmd.Flags().StringArrayVar(&request.Checks, "check", nil,
		"first repeat this `command` on the minion until it succeeds; may repeat")
	cmd.Flags().Func("check-timeout", checkTimeoutHelp, parseInto(&request.CheckTimeout))
	cmd.Flags().FuncP("batch-size", "b", windowHelp, parseInto(&request.Batch))
	overrideFlags(cmd, &request.Overrides)
	startFlags(cmd, &request.RequestID, func(ctx context.Context, c *client.Client, tgt string) (bus.RunReply, error) {
		request.Target = tgt
		return c.RunCleanups(ctx, request)
	})
	return cmd
}

func cleanupsForget() *cobra.Command {
	cmd := command("forget TARGET --reason TEXT", "Drop the pending cleanups of some minions, and run nothing",
		"brine cleanups forget web07 --reason 'enabled by hand'", 1, 1)
	var request bus.ForgetRequest
	reasonFlag(cmd, &request.Reason)
	format := outFlag(cmd, "text", "json")
	cmd.RunE = withClient(func(ctx context.Context, c *client.Client, args []string) error {
		request.Target = args[0]
		reply, err := c.ForgetCleanups(ctx, request)
		if err != nil {
			return err
		}
		return showLine(*format, reply, fmt.Sprintf("The cleanups of %s are forgotten.", render.Some(reply)))
	})
	return cmd
}
