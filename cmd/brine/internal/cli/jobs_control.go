package cli

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/bus/client"
	"github.com/brine/brine/cmd/brine/internal/render"
)

// A steerFunc changes the job that args name, and returns its record.
type steerFunc func(ctx context.Context, c *client.Client, args []string) (bus.Record, error)

// steering completes a command that changes how a job goes on.
func steering(cmd *cobra.Command, steer steerFunc) *cobra.Command {
	format := outFlag(cmd, "text", "json")
	cmd.RunE = withClient(func(ctx context.Context, c *client.Client, args []string) error {
		record, err := steer(ctx, c, args)
		if err != nil {
			return err
		}
		line := fmt.Sprintf("Job %s is %s: %s", record.JID, record.Status, record.Counts)
		line = strings.TrimSuffix(line, ": ")
		if cmd.Name() == "resize" && record.Window > 0 {
			line += fmt.Sprintf("; window %d", record.Window)
		}
		if cmd.Name() == "priority" {
			line += fmt.Sprintf("; priority %d", record.Priority)
		}
		if err := showLine(*format, record, line); err != nil || len(record.Unconfirmed) == 0 {
			return err
		}
		return exit(exitIncomplete, "the kill was not confirmed by %s; their calls may still be running",
			render.Names(record.Unconfirmed, 100))
	})
	return cmd
}

func jobsCancel() *cobra.Command {
	cmd := jobCommand("cancel", "Let no more of a job's minions start; those that have begun finish their calls",
		"\n  brine jobs cancel --kill "+exampleJID)
	kill := cmd.Flags().Bool("kill", false,
		"also end the calls that run, and start no more; machines may be left drained")
	return steering(cmd, func(ctx context.Context, c *client.Client, args []string) (bus.Record, error) {
		if !*kill {
			return c.Cancel(ctx, args[0])
		}
		record, err := c.Kill(ctx, args[0])
		if err != nil || record.Flow == nil {
			return record, err
		}
		ended, err := c.Watch(ctx, record.JID, nil) // Only its end says who did not confirm.
		return *ended, err
	})
}

func jobsPause() *cobra.Command {
	return steering(jobCommand("pause", "Let no more of a job's minions start until it is resumed", ""),
		func(ctx context.Context, c *client.Client, args []string) (bus.Record, error) {
			return c.Pause(ctx, args[0])
		})
}

func jobsResume() *cobra.Command {
	const short = "Carry on a paused job, approve its canaries, or free the slots that its failures hold"
	cmd := jobCommand("resume", short, "\n  brine jobs resume --stage 2 "+exampleJID)
	var request bus.ResumeRequest
	cmd.Flags().Func("stage", "refuse unless the job waits for the approval of canary stage `N`",
		parseInto(&request.Stage))
	cmd.Flags().BoolVar(&request.NoApprove, "no-approve", false,
		"leave paused the steps that wait for the approval of a canary stage")
	yes := yesFlag(cmd)
	return steering(cmd, func(ctx context.Context, c *client.Client, args []string) (bus.Record, error) {
		request.JID = args[0]
		if request.Stage > 0 && request.NoApprove {
			return bus.Record{}, usage("--stage approves a stage, and --no-approve does not; keep one of the two")
		}
		if !*yes && !request.NoApprove && render.IsTerminal(os.Stdin) {
			if err := confirmCanaries(ctx, c, request.JID); err != nil {
				return bus.Record{}, err
			}
		}
		record, err := c.ResumeAs(ctx, request)
		tellNotices(record.Steered)
		return record, err
	})
}

// confirmCanaries asks before the resume of a workflow approves the canaries of its steps.
func confirmCanaries(ctx context.Context, c *client.Client, jid string) error {
	steps, _ := c.Progress(ctx, jid) // A batch has none, and the resume tells of any other trouble.
	var waiting []string
	for _, step := range steps {
		if step.ReasonCode == batch.ReasonNeedsApproval {
			waiting = append(waiting, step.Name)
		}
	}
	if len(waiting) == 0 {
		return nil
	}
	return ask("This also approves the canaries of %s; --no-approve would not. Go on?", strings.Join(waiting, ", "))
}

func jobsResize() *cobra.Command {
	cmd := jobCommand("resize", "Change a job's window; minions that run keep their slots", " 25%")
	cmd.Use = "resize JID SIZE"
	cmd.Args = takes(2, 2)
	return steering(cmd, func(ctx context.Context, c *client.Client, args []string) (bus.Record, error) {
		var size batch.Size
		if err := size.UnmarshalText([]byte(args[1])); err != nil {
			return bus.Record{}, usage("%v", err)
		}
		return c.Resize(ctx, args[0], size)
	})
}

func jobsPriority() *cobra.Command {
	cmd := jobCommand("priority", "Change an unfinished job's priority, from -20 (first) to 19", " -10")
	cmd.Use = "priority JID N"
	cmd.Args = takes(2, 2)
	return steering(cmd, func(ctx context.Context, c *client.Client, args []string) (bus.Record, error) {
		priority, err := parsePriority(args[1])
		if err != nil {
			return bus.Record{}, usage("%v", err)
		}
		return c.Prioritize(ctx, args[0], priority)
	})
}

// withNegativePriority moves the number of `jobs priority JID -10` to where it is not taken for a flag.
func withNegativePriority(root *cobra.Command, args []string) []string {
	isNegative := func(arg string) bool { return len(arg) > 1 && arg[0] == '-' && arg[1] >= '0' && arg[1] <= '9' }
	i := slices.IndexFunc(args, isNegative)
	cmd, _, _ := root.Find(args)
	if i < 0 || cmd.Name() != "priority" || slices.Contains(args, "--") {
		return args
	}
	return slices.Concat(args[:i], args[i+1:], []string{"--", args[i]})
}
