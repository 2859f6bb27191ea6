package cli

import (
	"cmp"
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/bus/client"
	"github.com/brine/brine/cmd/brine/internal/render"
)

func schedulesCommand() *cobra.Command {
	return group("schedules", "See, pause and fire the catalog's schedules",
		"  brine schedules list\n  brine schedules pause nightly",
		listCommand("schedules", "List the schedules, their next times and their last", (*client.Client).Schedules,
			"NAME RUNBOOK TIMING NEXT MISSED LAST", render.ScheduleRow),
		steerCommand("schedule", "pause", "Keep schedules from firing", (*client.Client).PauseSchedules),
		steerCommand("schedule", "resume", "Let schedules fire again, from now on", (*client.Client).ResumeSchedules),
		schedulesFire(), schedulesApprove())
}

func triggersCommand() *cobra.Command {
	return group("triggers", "See and pause the catalog's triggers",
		"  brine triggers list\n  brine triggers resume first-boot",
		listCommand("triggers", "List the triggers, and what they have done", (*client.Client).Triggers,
			"NAME WHEN RUNBOOK GATHERED FIRED LAST-JOB IGNORED STATE", render.TriggerRow),
		steerCommand("trigger", "pause", "Have triggers ignore events", (*client.Client).PauseTriggers),
		steerCommand("trigger", "resume", "Let triggers fire again, and reset their breakers",
			(*client.Client).ResumeTriggers))
}

// steerCommand returns the command that pauses or resumes the schedules or the triggers that match a glob.
func steerCommand(
	kind, verb, short string, steer func(*client.Client, context.Context, string) (bus.CountReply, error),
) *cobra.Command {
	cmd := command(verb+" NAME", short+"; the name may be a glob", fmt.Sprintf("brine %ss %s '*'", kind, verb), 1, 1)
	format := outFlag(cmd, "text", "json")
	cmd.RunE = withClient(func(ctx context.Context, c *client.Client, args []string) error {
		reply, err := steer(c, ctx, args[0])
		if err != nil {
			return err
		}
		return showLine(*format, reply, fmt.Sprintf("%s %sd.", render.Count(reply.Count, kind), verb))
	})
	return cmd
}

func schedulesFire() *cobra.Command {
	cmd := command("fire NAME", "Run a schedule's job now, and leave its times as they are",
		"brine schedules fire nightly", 1, 1)
	var request bus.FireRequest
	startFlags(cmd, &request.RequestID, func(ctx context.Context, c *client.Client, name string) (bus.RunReply, error) {
		request.Name = name
		return c.FireSchedule(ctx, request)
	})
	return cmd
}

func notifiersCommand() *cobra.Command {
	return group("notifiers", "See and test the catalog's notifiers",
		"  brine notifiers test ops\n  brine notifiers deliveries ops",
		listCommand("notifiers", "List the notifiers, and their backlogs", (*client.Client).Notifiers,
			"NAME FORMAT WHEN WAITING DELIVERED DROPPED ERROR", render.NotifierRow),
		notifiersTest(), notifiersDeliveries(), notifiersRedeliver())
}

func notifiersTest() *cobra.Command {
	cmd := command("test NAME", "Send a test, and exit 1 unless the receiver takes it",
		"brine notifiers test ops", 1, 1)
	format := outFlag(cmd, "text", "json")
	cmd.RunE = withClient(func(ctx context.Context, c *client.Client, args []string) error {
		d, err := c.TestNotifier(ctx, args[0])
		if err == nil && (d.LastError == "" || *format == "json") {
			err = showLine(*format, d, "The receiver has taken "+d.ID+".")
		}
		if err == nil && d.LastError != "" {
			return exit(exitFailed, "the test was not delivered: %s", d.LastError)
		}
		return err
	})
	return cmd
}

func notifiersDeliveries() *cobra.Command {
	cmd := command("deliveries NAME", "List a notifier's backlog and its latest deliveries, the oldest first",
		"brine notifiers deliveries ops", 1, 1)
	format := outFlag(cmd, "text", "json")
	cmd.RunE = withClient(func(ctx context.Context, c *client.Client, args []string) error {
		deliveries, err := c.Deliveries(ctx, args[0])
		if err != nil {
			return err
		}
		rows := [][]string{{"ID", "TIME", "TYPE", "ABOUT", "STATE", "ATTEMPTS", "ERROR"}}
		for _, d := range deliveries {
			n := d.Notification
			about := cmp.Or(n.Data.JID, n.Data.Name, "-")
			rows = append(rows, []string{
				d.ID, render.When(n.Timestamp), n.Type, about, d.State, fmt.Sprint(d.Attempts), d.LastError,
			})
		}
		return show(*format, deliveries, rows)
	})
	return cmd
}

func notifiersRedeliver() *cobra.Command {
	cmd := command("redeliver ID", "Send a notification again, under the same id",
		"brine notifiers redeliver msg_5f1c09be7a42d3e8b6a90c17", 1, 1)
	format := outFlag(cmd, "text", "json")
	cmd.RunE = withClient(func(ctx context.Context, c *client.Client, args []string) error {
		d, err := c.Redeliver(ctx, args[0])
		if err != nil {
			return err
		}
		const text = "%s waits to be sent. `brine notifiers deliveries %s` shows how that goes."
		return showLine(*format, d, fmt.Sprintf(text, d.ID, d.Notifier))
	})
	return cmd
}
