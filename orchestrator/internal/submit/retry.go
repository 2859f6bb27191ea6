package submit

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/access"
	"github.com/brine/brine/orchestrator/internal/core"
	"github.com/brine/brine/orchestrator/internal/core/workflows"
	"github.com/brine/brine/orchestrator/internal/joblog"
	"github.com/brine/brine/orchestrator/internal/wire"
)

var retriable = []batch.Outcome{batch.Failed, batch.Interrupted, batch.TimedOut, batch.Down, batch.Skipped, batch.Held}

// Retry submits what is left of a job that has ended: some targets of a batch, or some steps of a workflow.
func (s *Submitter) Retry(ctx context.Context, by core.Caller, r bus.RetryRequest) (bus.RunReply, error) {
	if len(r.Outcomes) == 0 {
		r.Outcomes = []batch.Outcome{batch.Failed}
	}
	for _, outcome := range r.Outcomes {
		if !slices.Contains(retriable, outcome) {
			return bus.RunReply{}, wire.Invalid(fmt.Errorf("outcomes: write some of %v", retriable))
		}
	}
	first, err := joblog.Find(ctx, s.Jobs, r.JID)
	if err != nil {
		return bus.RunReply{}, err
	}
	if first.Spec.Test {
		const text = "job %s is a test, and has left nothing to finish; run it again, perhaps with --limit"
		return bus.RunReply{}, wire.Refuse(bus.CodeInvalid, text, first.JID)
	}
	if by.Restricted() && first.Sealed != nil && first.Received.Before(by.Added.Time) {
		const text = "retry job %s, which has the secrets of an earlier user of that name"
		return bus.RunReply{}, by.Forbid(text, first.JID)
	}
	if by.Restricted() && first.Cause != nil && first.Parent != "" {
		const text = "job %s is one step of a runbook; retry its workflow %s"
		return bus.RunReply{}, wire.Refuse(bus.CodeForbidden, text, first.JID, first.Parent)
	}
	first.Cause, by.User, err = s.retryCause(by.User, first.Cause)
	if err != nil {
		return bus.RunReply{}, err
	}
	if first.Flow != nil {
		return s.retryFlow(ctx, by, first, r)
	}
	return s.retryBatch(ctx, by, first, r)
}

func (s *Submitter) retryBatch(
	ctx context.Context, by core.Caller, first joblog.Submission, r bus.RetryRequest,
) (bus.RunReply, error) {
	if first.Loan != nil || first.IsMastersOwn() {
		const text = "job %s ran on borrowed machines, or to make or delete one; retry its workflow, if it has one"
		return bus.RunReply{}, wire.Refuse(bus.CodeInvalid, text, first.JID)
	}
	if first.Pays != nil {
		const text = "job %s was to pay cleanups; `brine cleanups run` pays those that are left"
		return bus.RunReply{}, wire.Refuse(bus.CodeInvalid, text, first.JID)
	}
	ids, err := first.WithOutcome(ctx, s.Jobs, r.Outcomes)
	if err != nil {
		return bus.RunReply{}, err
	}
	spec := retrySpec(first, ids)
	spec.RequestID = r.RequestID
	spec.Overrides = r.Overrides
	if exceedsRequest(spec) {
		return bus.RunReply{}, wire.TooLarge()
	}
	job := candidate{request: joblog.RequestOf(by.Name, spec.RequestID, spec)}
	if len(ids) == 0 {
		job.refusal = noneLeft(r)
	} else {
		job.Submission, job.refusal = s.prepareRetry(ctx, by.User, spec, first)
	}
	return s.admit(ctx, by, job)
}

// retrySpec returns the spec of a batch again, for some of its targets.
func retrySpec(first joblog.Submission, ids []string) batch.Spec {
	spec := first.Spec
	spec.Target = ids
	spec.TargetType = "list"
	// These three have been applied to the list, whatever its minions' grains are by now.
	spec.Subset = 0
	spec.Limit = nil
	spec.Exclude = nil
	if first.Cause == nil { // The times of a runbook bind each of its runs anew.
		spec.NotBefore = ifAhead(first.Plan.NotBefore)
		spec.NotAfter = ifAhead(first.Plan.NotAfter)
	}
	return spec
}

func ifAhead(t time.Time) batch.Moment {
	if time.Now().After(t) {
		return ""
	}
	return batch.Moment(t.Format(time.RFC3339Nano))
}

func noneLeft(r bus.RetryRequest) error {
	outcomes := make([]string, len(r.Outcomes))
	for i, outcome := range r.Outcomes {
		outcomes[i] = string(outcome)
	}
	const text = "no minion of job %s is left as %s; `brine jobs show %[1]s` has their outcomes"
	return wire.Refuse(bus.CodeNoMatch, text, r.JID, strings.Join(outcomes, " or "))
}

func (s *Submitter) prepareRetry(
	ctx context.Context, user access.User, spec batch.Spec, first joblog.Submission,
) (joblog.Submission, error) {
	job, err := s.plan(ctx, user, spec)
	if err != nil {
		return job, err
	}
	if spec.NotAfter == "" && first.Spec.NotAfter != "" {
		job.Notices = append(job.Notices, "the first job's not_after has passed, and does not hold for this retry")
	}
	begun, err := first.WithOutcome(ctx, s.Jobs, []batch.Outcome{batch.Failed, batch.Interrupted, batch.TimedOut})
	if err != nil {
		return job, err
	}
	job.Plan.NoteUnfinished(append(begun, first.Plan.Unfinished...))
	job.RetryOf = first.JID
	job.Cause = first.Cause
	job.Files = first.Files
	job.Sealed = first.Sealed
	return job, s.Files.Keep(ctx, first.Files)
}

// retryFlow carries a workflow on from the steps that did not pass.
func (s *Submitter) retryFlow(
	ctx context.Context, by core.Caller, first joblog.Submission, r bus.RetryRequest,
) (bus.RunReply, error) {
	if first.Parent != "" {
		const text = "job %s is a step of the workflow %s; retry that"
		return bus.RunReply{}, wire.Refuse(bus.CodeInvalid, text, first.JID, first.Parent)
	}
	plan, refusal := workflows.RetryPlan(ctx, s.Jobs, first)
	job := candidate{
		Submission: joblog.Submission{
			// The steps go by their owner's rules, or whoever retries would run the very step that those have refused.
			User:    first.User,
			RetryOf: first.JID,
			Sealed:  first.Sealed,
			Lineage: bus.Lineage{Cause: first.Cause},
			Flow:    &joblog.Flow{FlowInfo: first.Flow.FlowInfo, Plan: plan, To: first.Flow.To},
		},
		request: joblog.RequestOf(by.Name, r.RequestID, r),
		refusal: cmp.Or(refusal, s.permitFlow(ctx, by.User, plan, r.Overrides)),
	}
	job.Spec.Overrides = r.Overrides
	if by.Name != first.User {
		job.Authors = []string{by.Name}
	}
	if job.refusal == nil && s.Catalog().AsksForApprovals() {
		job.Reaches = s.reachesOf(ctx, by.User, plan)
	}
	if first.Flow.Op != bus.OpRun {
		job.ifCurrent = first.JID // An old definition must not come back by mistake.
	}
	return s.admit(ctx, by, job)
}
