package cli

import (
	"context"
	"os"
	"os/signal"
	"time"

	"github.com/spf13/cobra"

	"github.com/brine/brine/bus/client"
	"github.com/brine/brine/cmd/brine/internal/render"
)

const exampleJID = "20270105093000123456"

func jobsCommand() *cobra.Command {
	return group("jobs", "List, show, follow and steer jobs", "  brine jobs list\n  brine jobs watch "+exampleJID,
		jobsList(), jobsShow(), jobsWatch(), jobsWhy(),
		jobsCancel(), jobsPause(), jobsResume(), jobsResize(), jobsPriority(), jobsRetry(), jobsApprove(), jobsReject())
}

// jobCommand returns a command that takes one jid.
func jobCommand(verb, short, moreExamples string) *cobra.Command {
	return &cobra.Command{
		Use:               verb + " JID",
		Short:             short,
		Example:           "  brine jobs " + verb + " " + exampleJID + moreExamples,
		Args:              takes(1, 1),
		ValidArgsFunction: completeJID,
	}
}

func completeJID(cmd *cobra.Command, args []string, _ string) (jids []cobra.Completion, _ cobra.ShellCompDirective) {
	ctx, cancel := context.WithTimeout(cmd.Context(), 2*time.Second)
	defer cancel()
	cmd.SetContext(ctx)
	if c, err := connect(cmd); err == nil && len(args) == 0 {
		defer c.Close()
		jobs, _ := c.Jobs(ctx, 20) // A shell has nowhere to show an error.
		for _, job := range jobs {
			jids = append(jids, cobra.CompletionWithDesc(job.JID, render.Shorten(render.Work(&job), 50)))
		}
	}
	return jids, cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveKeepOrder
}

func jobsShow() *cobra.Command {
	cmd := jobCommand("show", "Show a job as it stands, with every minion's result",
		"\n  brine jobs show "+exampleJID+" --out json")
	format := outFlag(cmd, "nested", "json", "yaml", "txt", "grouped", "record")
	cmd.RunE = withClient(func(ctx context.Context, c *client.Client, args []string) error {
		record, err := c.Job(ctx, args[0])
		if err != nil {
			return err
		}
		if *format == "json" {
			*format = "record"
		}
		if record.Flow != nil && !record.Status.Ended() && render.ForPeople(*format) {
			steps, _ := c.Progress(ctx, record.JID) // The record is still true, but calls a step that waits "running".
			for _, step := range steps {
				record.Steps[step.Name] = step.StepRecord
			}
		}
		return render.Job(os.Stdout, record, *format)
	})
	return cmd
}

func jobsWatch() *cobra.Command {
	cmd := jobCommand("watch", "Follow a job from its start, and exit as run does; Ctrl-C leaves it running", "")
	view := viewFlags(cmd)
	stream := cmd.Flags().Bool("stream", true, "show output as it is written, if the job was started with --stream")
	cmd.RunE = withClient(func(ctx context.Context, c *client.Client, args []string) error {
		ctx, stop := signal.NotifyContext(ctx, os.Interrupt)
		defer stop()
		opts := view()
		opts.NoStream = !*stream
		_, err := follow(ctx, c, args[0], newView(c, opts), "", nil)
		return err
	})
	return cmd
}
