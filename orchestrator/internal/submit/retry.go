package submit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/batch/target"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/access"
	"github.com/brine/brine/orchestrator/internal/core"
	"github.com/brine/brine/orchestrator/internal/core/workflows"
	"github.com/brine/brine/orchestrator/internal/joblog"
	"github.com/brine/brine/orchestrator/internal/journal"
	"github.com/brine/brine/orchestrator/internal/wire"
)

var retriable = []batch.Outcome{batch.Failed, batch.Interrupted, batch.TimedOut, batch.Down, batch.Skipped, batch.Held}

// Retry submits what is left of a job that has ended: some targets of a batch, or some steps of a workflow.
func (s *Submitter) Retry(ctx context.Context, by core.Caller, r bus.RetryRequest) (bus.RunReply, error) {
	job, user, err := s.prepareRetry(ctx, by.User, r)
	if err != nil {
		return bus.RunReply{}, err
	}
	by.User = user
	return s.admit(ctx, by, job)
}

// A RetryPreview has Flow for a workflow, and otherwise Spec and Batch.
type RetryPreview struct {
	Spec  batch.Spec
	Batch BatchPreview
	Flow  *bus.FlowPlan
}

// PreviewRetry checks a retry as [Submitter.Retry] would, and submits nothing.
func (s *Submitter) PreviewRetry(ctx context.Context, user access.User, r bus.RetryRequest) (RetryPreview, error) {
	job, user, err := s.prepareRetry(ctx, user, r)
	if err := cmp.Or(err, job.refusal); err != nil {
		return RetryPreview{}, err
	}
	if job.Flow == nil {
		preview, err := s.previewBatch(ctx, job.Submission)
		return RetryPreview{Spec: job.Spec, Batch: preview}, err
	}
	plan, err := s.previewFlow(ctx, user, job.Submission)
	if err == nil {
		err = workflows.CheckCurrent(job.Flow.Name, plan.Current, job.ifCurrent)
	}
	return RetryPreview{Flow: &plan}, err
}

// prepareRetry also returns the user as it acts in the retry. An error is a refusal that holds for a repeat too.
func (s *Submitter) prepareRetry(
	ctx context.Context, user access.User, r bus.RetryRequest,
) (job candidate, _ access.User, err error) {
	if len(r.Outcomes) == 0 {
		r.Outcomes = []batch.Outcome{batch.Failed}
	}
	first, err := joblog.Find(ctx, s.Jobs, r.JID)
	if err != nil {
		return job, user, err
	}
	if err := cmp.Or(checkRetry(user, first, r), s.checkStepRetry(ctx, user, first)); err != nil {
		return job, user, err
	}
	first.Cause, user, err = s.retryCause(user, first.Cause)
	switch {
	case err != nil:
	case first.Flow != nil:
		job = s.retryOfFlow(ctx, user, first, r)
	default:
		job, err = s.retryOfBatch(ctx, user, first, r)
	}
	if err == nil && job.refusal == nil && job.Flow != nil {
		err = s.warnOfStepRetries(ctx, &job.Submission)
	}
	if err == nil && job.refusal == nil {
		err = s.warnOfRetries(ctx, user, &job.Submission)
	}
	return job, user, err
}

func checkRetry(user access.User, first joblog.Submission, r bus.RetryRequest) error {
	isUnknown := func(outcome batch.Outcome) bool { return !slices.Contains(retriable, outcome) }
	switch {
	case slices.ContainsFunc(r.Outcomes, isUnknown):
		return wire.Invalid(fmt.Errorf("outcomes: write some of %v", retriable))
	case first.Spec.Test:
		const text = "job %s is a test, and has left nothing to finish; run it again, perhaps with --limit"
		return wire.Refuse(bus.CodeInvalid, text, first.JID)
	case user.Restricted() && first.Sealed != nil && first.Received.Before(user.Added.Time):
		return user.Forbid("retry job %s, which has the secrets of an earlier user of that name", first.JID)
	case first.Loan != nil || first.IsMastersOwn():
		const text = "job %s ran on borrowed machines, or to make or delete one; retry its workflow, if it has one"
		return wire.Refuse(bus.CodeInvalid, text, first.JID)
	case first.Pays != nil:
		const text = "job %s was to pay cleanups; `brine cleanups run` pays those that are left"
		return wire.Refuse(bus.CodeInvalid, text, first.JID)
	case first.Flow != nil && (r.Batch != "" || r.Limit != nil || r.Exclude != nil):
		const text = "job %s is a workflow, whose retry takes no batch, limit or exclude; " +
			"leave those out, or run it anew with them"
		return wire.Refuse(bus.CodeInvalid, text, first.JID)
	case r.Batch != "" && first.Cause != nil && user.Restricted():
		return user.Forbid("change the window of a job of the runbook %s", first.Cause.Runbook)
	default:
		return nil
	}
}

// checkStepRetry lets a step be retried alone only if it is a batch of a plain run that holds no locks for it.
// Any other would run outside its workflow's locks, or leave a named workflow's record wrong.
func (s *Submitter) checkStepRetry(ctx context.Context, user access.User, first joblog.Submission) error {
	if first.Parent == "" {
		return nil
	}
	if user.Restricted() && first.Cause != nil {
		const text = "job %s is one step of a runbook; retry its workflow %s"
		return wire.Refuse(bus.CodeForbidden, text, first.JID, first.Parent)
	}
	root, err := joblog.ReadSubmission(ctx, s.Jobs, cmp.Or(first.Root, first.Parent))
	if errors.Is(err, journal.ErrNotFound) {
		const text = "job %s is a step of a workflow that is no longer kept; run or apply that workflow anew"
		return wire.Refuse(bus.CodeInvalid, text, first.JID)
	}
	if err != nil || first.Flow == nil && first.Scope == "" && root.Flow.Op == bus.OpRun {
		return err
	}
	const text = "job %s is a step of the workflow %s, and alone would run outside its locks and its record; " +
		"use `brine jobs retry %[2]s`"
	return wire.Refuse(bus.CodeInvalid, text, first.JID, root.JID)
}

func (s *Submitter) retryOfBatch(
	ctx context.Context, user access.User, first joblog.Submission, r bus.RetryRequest,
) (job candidate, err error) {
	ending, err := first.ReadEnding(ctx, s.Jobs)
	if err != nil {
		return job, err
	}
	ids := ending.With(r.Outcomes...)
	spec := retrySpec(first, ids)
	spec.RequestID = r.RequestID
	spec.Overrides = r.Overrides
	spec.Limit = r.Limit
	spec.Exclude = r.Exclude
	if window := cmp.Or(r.Batch, ending.Window); window != "" {
		spec.Batch = window
		spec.BatchOptional = false
	}
	if exceedsRequest(spec) {
		return job, wire.TooLarge()
	}
	job.request = joblog.RequestOf(user.Name, spec.RequestID, spec)
	if len(ids) == 0 {
		job.refusal = noneLeft(r)
		return job, nil
	}
	job.Submission, job.refusal = s.plan(ctx, user, spec)
	if job.refusal != nil {
		return job, nil
	}
	job.refusal = s.Files.Keep(ctx, first.Files)
	job.Notices = append(job.Notices, retryNotices(first, ending, spec, r)...)
	begun := ending.With(batch.Failed, batch.Interrupted, batch.TimedOut)
	job.Plan.NoteUnfinished(append(begun, first.Plan.Unfinished...))
	job.RetryOf = first.JID
	job.Cause = first.Cause
	job.Files = first.Files
	job.Sealed = first.Sealed
	return job, nil
}

// retryNotices tell how a retry differs from what its first job's spec and counts lead a user to expect.
func retryNotices(first joblog.Submission, ending joblog.Ending, spec batch.Spec, r bus.RetryRequest) []string {
	var notices []string
	if spec.NotAfter == "" && first.Spec.NotAfter != "" {
		notices = append(notices, "the first job's not_after has passed, and does not hold for this retry")
	}
	if r.Batch == "" && ending.Window != "" {
		notices = append(notices, fmt.Sprintf("the window is %s, to which the first job was resized", ending.Window))
	}
	if late := ending.FinishedLate(r.Outcomes...); len(late) > 0 {
		notices = append(notices, "left out, since a late return has shown success: "+target.Names(late))
	}
	if first.Parent != "" {
		const text = "this is the step %s alone; its workflow %s does not learn of it, and runs no later step"
		notices = append(notices, fmt.Sprintf(text, first.Step, first.Parent))
	}
	return notices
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

// retryOfFlow carries a workflow on from the steps that did not pass.
func (s *Submitter) retryOfFlow(
	ctx context.Context, user access.User, first joblog.Submission, r bus.RetryRequest,
) candidate {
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
		request: joblog.RequestOf(user.Name, r.RequestID, r),
		refusal: cmp.Or(refusal, s.permitFlow(ctx, user, plan, r.Overrides)),
	}
	job.Spec.Overrides = r.Overrides
	if user.Name != first.User {
		job.Authors = []string{user.Name}
	}
	if job.refusal == nil && s.Catalog().AsksForApprovals() {
		job.Reaches = s.reachesOf(ctx, user, plan)
	}
	if first.Flow.Op != bus.OpRun {
		job.ifCurrent = first.JID // An old definition must not come back by mistake.
	}
	return job
}
