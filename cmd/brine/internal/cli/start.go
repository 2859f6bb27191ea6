package cli

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"time"

	"github.com/spf13/cobra"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/bus/client"
	"github.com/brine/brine/cmd/brine/internal/render"
)

const requestIDHelp = "give the same job whenever this `id` is repeated (default random)"

// A starter is what the commands that make a job share.
type starter struct {
	view  func() render.Options
	async bool
	// fleeting says that the master ends with the command, so that nobody can ask about the job afterwards.
	fleeting bool
	// sink, if set, also gets the job's updates.
	sink sink
}

// A sink stores what a job brings, beside what its view shows.
type sink interface {
	update(client.Update)
	// close returns why the sink does not have all that the record says, if it has not.
	close(*bus.Record) error
}

// groupTests makes a test show equal results once, unless a format was asked for.
func groupTests(cmd *cobra.Command, test bool) {
	if test && !cmd.Flags().Changed("out") {
		_ = cmd.Flags().Set("out", "grouped") // That is a format.
	}
}

func (s *starter) addFlags(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&s.async, "async", false, "print only the jid, and leave the job running")
	s.view = viewFlags(cmd)
}

// A submitFunc asks the master for a job.
type submitFunc func(context.Context) (bus.RunReply, error)

// start has submit make a job, and follows that.
func (s *starter) start(ctx context.Context, c *client.Client, requestID string, submit submitFunc) error {
	c.Waiting = func(reason string) { tell("Waiting: %s", reason) }
	// The first Ctrl-C cancels the job, as soon as there is one, and the second leaves.
	interrupts := make(chan os.Signal, 2)
	signal.Notify(interrupts, os.Interrupt)
	defer signal.Stop(interrupts)
	ctx, leave := context.WithCancel(ctx)
	defer leave()
	canceled, cancel := context.WithCancel(context.WithoutCancel(ctx))
	go func() {
		for _, act := range []func(){cancel, leave} {
			select {
			case <-interrupts:
				act()
			case <-ctx.Done():
			}
		}
	}()

	submitting, stopSubmitting := context.WithCancel(ctx)
	defer stopSubmitting()
	// A master that is there answers in a moment. One that is not must not get the job later.
	defer context.AfterFunc(canceled, func() { time.AfterFunc(500*time.Millisecond, stopSubmitting) })()
	reply, err := submit(submitting)
	if err != nil && (exitCode(err) == exitLostContact || submitting.Err() != nil) {
		return exit(exitLostContact, "%v; the job may be running: "+
			"repeat the command with --request-id %s to follow it or start it", err, requestID)
	}
	if err != nil {
		return err
	}
	if s.async && canceled.Err() == nil {
		tellNotices(reply.Notices)
		return showLine(s.view().Format, reply, reply.JID)
	}
	view := newView(c, s.view())
	defer context.AfterFunc(canceled, func() {
		view.Say("Canceling. Press Ctrl-C again to leave without waiting.")
		if _, err := c.Cancel(ctx, reply.JID); err != nil && ctx.Err() == nil {
			view.Say("The job was not canceled: " + render.Clean(err.Error()))
		}
	})()
	record, err := follow(ctx, c, reply.JID, view, fmt.Sprintf(" (request id %s)", requestID), s.sink)
	if view.ForPeople() && !s.fleeting {
		hintAtWhy(record)
	}
	return err
}
