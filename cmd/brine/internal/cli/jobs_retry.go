package cli

import (
	"cmp"
	"context"
	"crypto/rand"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/bus/client"
	"github.com/brine/brine/cmd/brine/internal/render"
)

func jobsRetry() *cobra.Command {
	cmd := jobCommand("retry",
		"Run a job that has ended again, on exactly the minions that failed; "+
			"a workflow carries on from its failed steps",
		"\n  brine jobs retry --failed --skipped --dry-run "+exampleJID)
	outcomes := []batch.Outcome{batch.Failed, batch.Interrupted, batch.TimedOut, batch.Down, batch.Skipped, batch.Held}
	for i, help := range []string{
		"failed (the default)",
		"were interrupted",
		"timed out, less those whose late return succeeded",
		"were down",
		"were skipped",
		"were held",
	} {
		cmd.Flags().Bool(string(outcomes[i]), false, "choose the minions that "+help)
	}
	var request bus.RetryRequest
	cmd.Flags().StringVar(&request.RequestID, "request-id", "", requestIDHelp)
	cmd.Flags().FuncP("batch", "b", "run so many at a time, as a `size` like 10 or 25% (default the job's last window)",
		parseInto(&request.Batch))
	dryRun := cmd.Flags().Bool("dry-run", false, "show who would run and how, and run nothing")
	yes := yesFlag(cmd)
	narrowingFlags(cmd, &request.Limit, &request.Exclude)
	overrideFlags(cmd, &request.Overrides)
	var s starter
	s.addFlags(cmd)
	cmd.RunE = withClient(func(ctx context.Context, c *client.Client, args []string) error {
		mayAsk := !*yes && request.RequestID == "" && render.IsTerminal(os.Stdin)
		request.JID = args[0]
		request.RequestID = cmp.Or(request.RequestID, rand.Text())
		notChosen := func(o batch.Outcome) bool { return cmd.Flag(string(o)).Value.String() != "true" }
		request.Outcomes = slices.DeleteFunc(outcomes, notChosen)
		if *dryRun {
			return planRetry(ctx, c, request, s.view().Format)
		}
		if mayAsk {
			if err := confirmRepeat(ctx, c, request); err != nil {
				return err
			}
		}
		submit := func(ctx context.Context) (bus.RunReply, error) { return c.Retry(ctx, request) }
		return s.start(ctx, c, request.RequestID, submit)
	})
	return cmd
}

func planRetry(ctx context.Context, c *client.Client, request bus.RetryRequest, format string) error {
	plan, err := c.PlanRetry(ctx, request)
	if err != nil {
		return err
	}
	tellNotices(noticesOf(plan))
	switch {
	case plan.Flow == nil:
		return render.Plan(os.Stdout, *plan.Spec, *plan.Batch, format)
	case render.ForPeople(format):
		return render.FlowPlan(os.Stdout, *plan.Flow)
	default:
		return render.JSON(os.Stdout, plan.Flow)
	}
}

func noticesOf(plan bus.RetryPlan) []string {
	if plan.Flow != nil {
		return plan.Flow.Notices
	}
	return plan.Batch.Notices
}

// confirmRepeat asks before a job is retried a second time.
func confirmRepeat(ctx context.Context, c *client.Client, request bus.RetryRequest) error {
	retries, err := c.Retries(ctx, request.JID)
	if len(retries) == 0 {
		return err
	}
	plan, err := c.PlanRetry(ctx, request)
	if err != nil {
		return err
	}
	tellNotices(noticesOf(plan))
	return ask("Retry it once more?")
}
