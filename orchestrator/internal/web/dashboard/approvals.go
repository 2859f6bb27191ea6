package dashboard

import (
	"context"
	"slices"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/web/httpauth"
	"github.com/brine/brine/orchestrator/internal/wire"
)

// listApprovals has the jobs that wait for a policy's approvers or at a canary stage, the oldest first.
func listApprovals(ctx context.Context, v viewer) (table[summary], error) {
	records, err := v.FindJobs(ctx, bus.ListRequest{Status: []batch.Status{batch.StatusWaiting, batch.StatusPaused}})
	var rows []summary
	for _, r := range slices.Backward(records) {
		if r.ReasonCode == batch.ReasonWaitingForApproval || r.ReasonCode == batch.ReasonNeedsApproval {
			rows = append(rows, summarize(&r))
		}
	}
	return pageOf(rows, v.query.Get("from")), err
}

type approvalPage struct {
	// Job is nil for a restricted approver who has answered.
	Job *summary `json:"job,omitempty"`
	// Review is nil once the job has ended.
	Review *bus.Review `json:"review,omitempty"`
	// Work is that of the review, as text. A browser would round its large numbers.
	Work string `json:"work,omitempty"`
}

func showApproval(ctx context.Context, v viewer) (page approvalPage, err error) {
	jid := v.query.Get("id")
	review, err := v.Review(ctx, jid)
	if err == nil {
		page.Work = indented(wire.Encode(review.Work))
		review.Work = bus.Work{}
		page.Review = &review
	} else if !httpauth.Is(err, bus.CodeTooLate) {
		return page, err
	}
	jobs, err := v.summariesOf(ctx, []string{jid})
	if job, isVisible := jobs[jid]; isVisible {
		page.Job = &job
	}
	return page, err
}
