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

func policiesCommand() *cobra.Command {
	return group("policies", "See how the catalog's policies stand", "  brine policies list",
		listCommand("policies", "List the policies, and what each keeps waiting now", (*client.Client).Policies,
			"NAME MINIONS UNAVAILABLE RULES NOW", render.PolicyRow))
}

func yesFlag(cmd *cobra.Command) *bool {
	return cmd.Flags().BoolP("yes", "y", false, "do not ask")
}

// An approver is what the commands that approve something share.
type approver struct {
	comment, digest string
	dryRun          bool
	yes             *bool
	format          *string
}

func (a *approver) addFlags(cmd *cobra.Command) {
	cmd.Flags().StringVar(&a.comment, "comment", "", "store this `text` with the approval")
	cmd.Flags().StringVar(&a.digest, "digest", "", "refuse unless it still has the `digest` that --dry-run has shown")
	cmd.Flags().BoolVar(&a.dryRun, "dry-run", false, "only show what would be approved")
	a.yes = yesFlag(cmd)
	a.format = outFlag(cmd, "text", "json")
}

// A sendFunc sends an approval, and returns the reply with a line for people.
type sendFunc func(digest string) (reply any, line string, err error)

// approve shows a review, and then has the digest of that approved.
func (a *approver) approve(review any, text, digest string, send sendFunc) error {
	if a.dryRun {
		return showText(*a.format, review, text)
	}
	fmt.Fprint(os.Stderr, render.Clean(text))
	switch {
	case a.digest != "":
		digest = a.digest
	case *a.yes:
	case !render.IsTerminal(os.Stdin):
		return usage("nothing is approved, as there is no terminal to ask on; give --digest %s, or --yes", digest)
	default:
		if err := ask("Approve this?"); err != nil {
			return err
		}
	}
	reply, line, err := send(digest)
	if err != nil {
		return err
	}
	return showLine(*a.format, reply, line)
}

func jobsApprove() *cobra.Command {
	cmd := jobCommand("approve", "Show what a job that waits for approval would do, and approve that",
		" --comment CHG-1\n  brine jobs approve --dry-run "+exampleJID)
	var a approver
	a.addFlags(cmd)
	cmd.RunE = withClient(func(ctx context.Context, c *client.Client, args []string) error {
		review, err := c.Review(ctx, args[0])
		if err != nil {
			return err
		}
		return a.approve(review, render.Review(review), review.Digest, func(digest string) (any, string, error) {
			record, err := c.Approve(ctx, bus.ApprovalRequest{JID: args[0], Comment: a.comment, Digest: digest})
			state := string(record.Status)
			if record.Status == batch.StatusWaiting || record.Status == batch.StatusQueued {
				state = record.Reason
			}
			return record, fmt.Sprintf("Job %s has your approval, and is %s.", record.JID, state), err
		})
	})
	return cmd
}

func jobsReject() *cobra.Command {
	cmd := jobCommand("reject", "Cancel a job that waits for your approval", " --comment 'not during the sale'")
	comment := cmd.Flags().String("comment", "", "give this `text` as the reason")
	return steering(cmd, func(ctx context.Context, c *client.Client, args []string) (bus.Record, error) {
		return c.Reject(ctx, bus.ApprovalRequest{JID: args[0], Comment: *comment})
	})
}

func schedulesApprove() *cobra.Command {
	cmd := command("approve NAME", "Approve every job of a schedule, until that or its runbook changes",
		"brine schedules approve nightly --comment CHG-1", 1, 1)
	var a approver
	a.addFlags(cmd)
	cmd.RunE = withClient(func(ctx context.Context, c *client.Client, args []string) error {
		review, err := c.ReviewSchedule(ctx, args[0])
		if err != nil {
			return err
		}
		shown := render.ScheduleReview(review)
		return a.approve(review, shown, review.Digest, func(digest string) (any, string, error) {
			request := bus.ScheduleApprovalRequest{Name: args[0], Comment: a.comment, Digest: digest}
			reply, err := c.ApproveSchedule(ctx, request)
			const text = "The schedule %s has your approval, until it or the runbook %s changes."
			return reply, fmt.Sprintf(text, args[0], review.Runbook.Name), err
		})
	})
	return cmd
}
