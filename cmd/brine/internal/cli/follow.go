package cli

import (
	"context"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/bus/client"
	"github.com/brine/brine/cmd/brine/internal/render"
)

// viewFlags adds the flags that say how a job is shown as it runs.
func viewFlags(cmd *cobra.Command) func() render.Options {
	var opts render.Options
	format := outFlag(cmd, render.Formats...)
	cmd.Flags().BoolVar(&opts.Static, "static", false, "show all results at the end, in order of id")
	cmd.Flags().BoolVar(&opts.Summary, "summary", false, "add Salt's summary block")
	cmd.Flags().BoolVarP(&opts.Verbose, "verbose", "v", false, "show the jid, and each minion as it starts")
	cmd.Flags().BoolVar(&opts.ShowJID, "show-jid", false, "show the jid before the results")
	return func() render.Options {
		opts.Format = *format
		return opts
	}
}

// newView returns a view that also has the client's notices, so that they do not tear its display.
func newView(c *client.Client, opts render.Options) *render.View {
	view := render.NewView(os.Stdout, os.Stderr, opts)
	c.Transferring = view.Downloading
	c.Waiting = func(reason string) { view.Say("Waiting: " + render.Clean(reason)) }
	return view
}

// follow shows a job until it ends or the context does. The note goes with the jid if it cannot be followed to its end.
func follow(
	ctx context.Context, c *client.Client, jid string, view *render.View, note string, also sink,
) (*bus.Record, error) {
	watching, stop := context.WithCancel(ctx)
	watcher := *c
	if also == nil { // A sink needs the returns themselves.
		watcher.LargeReturn = view.LargeReturn
	}
	record, err := watcher.Watch(ctx, jid, func(u client.Update) error {
		if _, topic := u.Event.Job(); topic == bus.TopicNew && u.Record.Flow != nil {
			go showTree(watching, c, jid, view)
		}
		if also != nil {
			also.update(u)
		}
		return view.Update(u)
	})
	stop()
	if err == nil && view.ForPeople() {
		showSteps(ctx, c, "", record, view)
	}
	var unstored error
	if also != nil {
		unstored = also.close(record)
	}
	if err := view.Close(record); err != nil {
		return record, fmt.Errorf("the results cannot be written: %w; `brine jobs show %s` has them", err, jid)
	}
	if err == nil && unstored != nil {
		return record, unstored
	}
	return record, ending(ctx, jid, note, record, err)
}

// ending is the exit for a job whose watch is over, with err if that was before the job's end.
func ending(ctx context.Context, jid, note string, record *bus.Record, err error) error {
	switch {
	case err == nil:
		return verdict(record)
	case ctx.Err() != nil && record.Status == batch.StatusCanceling:
		return exit(exitCanceled,
			"job %s is canceled, and its last calls are still running; `brine jobs watch %[1]s` follows them", jid)
	case ctx.Err() != nil:
		return exit(exitLostContact, "job %s%s may still be running; `brine jobs watch %[1]s` follows it", jid, note)
	case exitCode(err) == exitUsage && note == "" && record.Status == "": // There is no such job.
		return err
	default:
		return exit(exitLostContact, "contact with job %s%s was lost, and it may be running: %v; "+
			"`brine jobs watch %[1]s` follows it", jid, note, err)
	}
}
