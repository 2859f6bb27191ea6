package cli

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/bus/client"
	"github.com/brine/brine/cmd/brine/internal/render"
)

const drainPoll = 200 * time.Millisecond

func queueCommand() *cobra.Command {
	return group("queue", "See what runs and what waits, and drain the queue",
		"  brine queue list\n  brine queue drain --wait",
		queueList(), queueLocks(), queueDrain(), queueUndrain())
}

// A queueFunc is the work of a command under `brine queue`.
type queueFunc func(ctx context.Context, c *client.Client, format string) error

// queueVerb returns a command that takes no words.
func queueVerb(verb, short string, run queueFunc) *cobra.Command {
	cmd := &cobra.Command{Use: verb, Short: short, Args: takes(0, 0), Example: "  brine queue " + verb}
	format := outFlag(cmd, "text", "json")
	cmd.RunE = withClient(func(ctx context.Context, c *client.Client, _ []string) error { return run(ctx, c, *format) })
	return cmd
}

func joinLocks(locks []batch.Lock) string {
	return strings.ReplaceAll(strings.Trim(fmt.Sprint(locks), "[]"), " ", ",")
}

func queueList() *cobra.Command {
	return queueVerb("list", "List the unfinished jobs in their order, and what each waits for", listQueue)
}

func listQueue(ctx context.Context, c *client.Client, format string) error {
	queue, err := c.Queue(ctx)
	if err != nil {
		return err
	}
	if queue.Drained {
		defer tell("The queue was drained by %s at %s, and takes no new jobs.",
			queue.DrainedBy, render.When(queue.DrainedSince))
	}
	rows := [][]string{{"PLACE", "JID", "PRIORITY", "STATUS", "USER", "FUN", "LOCKS", "WAITS FOR"}}
	for _, job := range queue.Items {
		place := "-"
		if job.Place > 0 {
			place = strconv.Itoa(job.Place)
		}
		rows = append(rows, []string{
			place, job.JID, strconv.Itoa(job.Priority), string(job.Status), job.User, render.Shorten(job.Fun, 30),
			cmp.Or(render.Shorten(joinLocks(job.Locks), 30), "-"), job.WaitsFor + render.Obstacle(job.Obstacle),
		})
	}
	return show(format, queue.Items, rows)
}

func queueLocks() *cobra.Command {
	return queueVerb("locks", "List the locks, who holds each and who waits for it", listLocks)
}

func listLocks(ctx context.Context, c *client.Client, format string) error {
	locks, err := c.Locks(ctx)
	if err != nil {
		return err
	}
	rows := [][]string{{"LOCK", "MODE", "HELD BY", "WAITING"}}
	for _, l := range locks {
		holders := render.Jobs(l.Holders, l.HolderCount)
		waiters := render.Jobs(l.Waiters, l.WaiterCount)
		rows = append(rows, []string{l.Name, cmp.Or(l.Mode, "free"), holders, waiters})
	}
	return show(format, locks, rows)
}

func queueDrain() *cobra.Command {
	var wait bool
	drain := func(ctx context.Context, c *client.Client, format string) error {
		state, err := c.Drain(ctx)
		told := ""
		for wait && err == nil && len(state.Counts) > 0 {
			if !state.Drained {
				return exit(exitFailed,
					"the queue was undrained while its jobs were %s; drain it again to wait for them",
					unfinished(state))
			}
			if left := unfinished(state); left != told {
				tell("Waiting for the jobs: %s", left)
				told = left
			}
			time.Sleep(drainPoll)
			state, err = c.QueueState(ctx)
		}
		if err != nil {
			return err
		}
		return showLine(format, state, "The queue is drained. Unfinished jobs: "+unfinished(state))
	}
	cmd := queueVerb("drain", "Refuse new jobs until undrain, and let the accepted ones finish", drain)
	cmd.Flags().BoolVar(&wait, "wait", false, "return only when every job has ended, paused ones too")
	cmd.Example += "\n  brine queue drain --wait"
	return cmd
}

func unfinished(state bus.QueueState) string {
	var parts []string
	for _, status := range slices.Sorted(maps.Keys(state.Counts)) {
		parts = append(parts, fmt.Sprintf("%d %s", state.Counts[status], status))
	}
	return cmp.Or(strings.Join(parts, ", "), "none")
}

func queueUndrain() *cobra.Command {
	return queueVerb("undrain", "Take new jobs again", undrain)
}

func undrain(ctx context.Context, c *client.Client, format string) error {
	state, err := c.Undrain(ctx)
	if err != nil {
		return err
	}
	return showLine(format, state, "The queue takes new jobs.")
}
