package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/bus/client"
	"github.com/brine/brine/cmd/brine/internal/render"
)

const (
	breakGlassHelp  = "go past policies and freezes, for this `reason`; it needs the right, and is audited"
	includeHeldHelp = "also run on minions that are held; it needs the right, and is audited"

	exampleHold   = "brine holds add web07 --reason 'disk is failing' --for 4h"
	exampleFreeze = "brine freezes add sale --reason 'the winter sale' --tgt G@env:prod --for 3d"
)

func overrideFlags(cmd *cobra.Command, overrides *batch.Overrides) {
	cmd.Flags().StringVar(&overrides.BreakGlass, "break-glass", "", breakGlassHelp)
	cmd.Flags().BoolVar(&overrides.IncludeHeld, "include-held", false, includeHeldHelp)
}

func reasonFlag(cmd *cobra.Command, reason *string) {
	cmd.Flags().StringVar(reason, "reason", "", "say why, in this `text`")
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if *reason == "" {
			return usage("--reason is missing; say why, for whoever finds this later")
		}
		return nil
	}
}

func lengthFlag(cmd *cobra.Command, length *batch.Duration) {
	cmd.Flags().Func("for", "end it after this `time`, such as 4h (default never)", func(text string) error {
		if err := length.UnmarshalText([]byte(text)); err != nil || *length > 0 {
			return err
		}
		return errors.New("it would be over at once; write a longer time, or leave the flag out")
	})
}

func restrictionCells(r bus.Restriction) []string {
	_, until := moment(r.Until)
	return []string{r.User, render.When(r.Since), until, r.Reason}
}

func holdsCommand() *cobra.Command {
	return group("holds", "Keep minions out of everybody's jobs", "  "+exampleHold+"\n  brine holds list",
		holdsAdd(),
		listCommand("holds", "List the holds", (*client.Client).Holds, "MINION USER SINCE UNTIL REASON",
			func(h bus.Hold) []string { return append([]string{h.Minion}, restrictionCells(h.Restriction)...) }),
		holdsRemove())
}

func holdsAdd() *cobra.Command {
	cmd := command("add TARGET --reason TEXT", "Have jobs leave out the minions that match now", exampleHold, 1, 1)
	var request bus.HoldRequest
	reasonFlag(cmd, &request.Reason)
	lengthFlag(cmd, &request.For)
	format := outFlag(cmd, "text", "json")
	cmd.RunE = withClient(func(ctx context.Context, c *client.Client, args []string) error {
		request.Target = args[0]
		reply, err := c.AddHold(ctx, request)
		if err != nil {
			return err
		}
		tellNotices(reply.Notices)
		const text = "Held: %s. Calls that have begun will finish."
		return showLine(*format, reply, fmt.Sprintf(text, render.Some(reply.SomeMinions)))
	})
	return cmd
}

func holdsRemove() *cobra.Command {
	cmd := command("remove TARGET", "Remove the holds of the minions that match", "brine holds remove web07", 1, 1)
	format := outFlag(cmd, "text", "json")
	cmd.RunE = withClient(func(ctx context.Context, c *client.Client, args []string) error {
		reply, err := c.RemoveHolds(ctx, args[0])
		if err != nil {
			return err
		}
		return showLine(*format, reply, fmt.Sprintf("Holds are removed from %s.", render.Some(reply)))
	})
	return cmd
}

func freezesCommand() *cobra.Command {
	return group("freezes", "Have all changes wait", "  "+exampleFreeze+"\n  brine freezes remove sale",
		freezesAdd(),
		listCommand("freezes", "List the freezes", (*client.Client).Freezes, "NAME TARGET USER SINCE UNTIL REASON",
			func(f bus.Freeze) []string {
				return append([]string{f.Name, f.Target}, restrictionCells(f.Restriction)...)
			}),
		freezesRemove())
}

func freezesAdd() *cobra.Command {
	cmd := command("add NAME --reason TEXT", "Let no job that can change anything fill a slot", exampleFreeze, 1, 1)
	var request bus.FreezeRequest
	reasonFlag(cmd, &request.Reason)
	lengthFlag(cmd, &request.For)
	cmd.Flags().StringVar(&request.Target, "tgt", "", "freeze only the minions that match this compound `target`")
	format := outFlag(cmd, "text", "json")
	cmd.RunE = withClient(func(ctx context.Context, c *client.Client, args []string) error {
		request.Name = args[0]
		f, err := c.AddFreeze(ctx, request)
		if err != nil {
			return err
		}
		const text = "Freeze %s is on, for %s. Minions that have begun will finish."
		return showLine(*format, f, fmt.Sprintf(text, f.Name, f.Target))
	})
	return cmd
}

func freezesRemove() *cobra.Command {
	cmd := command("remove NAME", "End a freeze, and let the jobs that wait for it go on",
		"brine freezes remove sale", 1, 1)
	format := outFlag(cmd, "text", "json")
	cmd.RunE = withClient(func(ctx context.Context, c *client.Client, args []string) error {
		f, err := c.RemoveFreeze(ctx, args[0])
		if err != nil {
			return err
		}
		return showLine(*format, f, fmt.Sprintf("Freeze %s is removed.", f.Name))
	})
	return cmd
}
