package submit

import (
	"context"
	"maps"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/batch/document"
	"github.com/brine/brine/batch/workflow"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/access"
	"github.com/brine/brine/orchestrator/internal/core"
	"github.com/brine/brine/orchestrator/internal/core/catalog"
	"github.com/brine/brine/orchestrator/internal/joblog"
	"github.com/brine/brine/orchestrator/internal/journal"
	"github.com/brine/brine/orchestrator/internal/wire"
)

// A run is a request to run a runbook, and what it comes from.
type run struct {
	cause          bus.Cause
	inputs         map[string]any
	ifVersion      int
	limit, exclude batch.Target
	// confined says that nothing may run on a minion that the limit leaves out.
	confined  bool
	test      bool
	overrides batch.Overrides
}

// Runbook submits a runbook's job for a user.
func (s *Submitter) Runbook(ctx context.Context, by core.Caller, r bus.RunbookRequest) (bus.RunReply, error) {
	job := candidate{request: joblog.RequestOf(by.Name, r.RequestID, r)}
	job.Submission, job.refusal = s.prepareRun(ctx, by.User, run{
		cause:     bus.Cause{Kind: catalog.KindRunbook, Name: r.Name, Runbook: r.Name},
		inputs:    r.Inputs,
		ifVersion: int(r.IfVersion),
		test:      r.Test,
		limit:     r.Limit,
		exclude:   r.Exclude,
		overrides: r.Overrides,
	})
	return s.admit(ctx, by, job)
}

// Hook submits the job of a webhook's trigger, for a user who may run its runbook.
func (s *Submitter) Hook(ctx context.Context, by core.Caller, r bus.RunbookRequest) (bus.RunReply, error) {
	job := candidate{guard: func(now time.Time, c *core.Core) error { return c.Triggers.AdmitHook(now, r.Name) }}
	job.request = joblog.NoRequest
	if r.RequestID != "" { // One key may go to several hooks.
		job.request = joblog.RequestOf(by.Name, "hook "+r.Name+" "+r.RequestID, r)
	}
	trigger := catalog.BodyOf[catalog.Trigger](s.Catalog().Get(catalog.KindTrigger, r.Name))
	if trigger == nil || !trigger.Awaits(catalog.Webhook) {
		const text = "there is no webhook %.80q; apply a trigger of that name that has `when: webhook`"
		job.refusal = wire.Refuse(bus.CodeNotFound, text, r.Name)
		return s.admit(ctx, by, job)
	}
	asked := run{
		cause:     bus.Cause{Kind: catalog.KindTrigger, Name: r.Name, Event: catalog.Webhook, Runbook: trigger.Runbook},
		inputs:    maps.Collect(maps.All(trigger.With)),
		ifVersion: int(r.IfVersion),
		test:      r.Test,
		limit:     r.Limit,
		exclude:   r.Exclude,
		overrides: r.Overrides,
	}
	maps.Copy(asked.inputs, r.Inputs)
	if trigger.Target != "" {
		asked.limit = append(asked.limit, trigger.Target)
	}
	job.Submission, job.refusal = s.prepareRun(ctx, by.User, asked)
	return s.admit(ctx, by, job)
}

// FireSchedule submits a schedule's job now, which changes none of its times.
func (s *Submitter) FireSchedule(ctx context.Context, by core.Caller, r bus.FireRequest) (bus.RunReply, error) {
	job := candidate{
		request: joblog.RequestOf(by.Name, r.RequestID, []string{by.Verb, r.Name}),
		guard:   func(_ time.Time, c *core.Core) error { return c.Schedules.CheckIdle(r.Name) },
	}
	var schedule *catalog.Schedule
	schedule, _, job.refusal = catalog.Use[catalog.Schedule](s.Catalog(), catalog.KindSchedule, r.Name)
	if job.refusal == nil {
		cause := bus.Cause{Kind: catalog.KindSchedule, Name: r.Name, Runbook: schedule.Runbook}
		job.Submission, job.refusal = s.prepareRun(ctx, by.User, run{cause: cause, inputs: schedule.With})
	}
	return s.admit(ctx, by, job)
}

// Fire submits the job of a schedule or a trigger, or tells the core why there is none.
// If the context ends first, the next leader fires again.
func (s *Submitter) Fire(ctx context.Context, f catalog.Firing) {
	asked := run{cause: f.Cause, inputs: f.With, limit: f.Limit, confined: f.Confined}
	asked.cause.Runbook = f.Runbook
	job, fault := s.prepareRun(ctx, access.Master, asked)
	job.Authors = authorsOf(s.Catalog(), asked.cause)
	if fault == nil { // The catalog has raised the journal's format.
		fault = s.storageRefusal(ctx, journal.Feature{})
	}
	_ = s.Loop.Peek(ctx, func(now time.Time, c *core.Core) error { // It fails only with the context.
		if jid := c.Fire(now, f, job, fault); jid != "" {
			c.Audit(now, core.Master(f.Cause.Kind+"s.fire"), auditEntry(jid, job))
			s.logAccepted(jid, job)
		}
		return nil
	})
}

// authorsOf returns who has written what a schedule or a trigger runs. They stand for its submitter in an approval.
func authorsOf(view *catalog.View, cause bus.Cause) (users []string) {
	runbook := view.Get(catalog.KindRunbook, cause.Runbook)
	for _, d := range []*catalog.Document{view.Get(cause.Kind, cause.Name), runbook} {
		if d != nil {
			users = append(users, d.AppliedBy)
		}
	}
	return wire.SortedIDs(users)
}

// prepareRun plans the current version of a runbook, if the user may run it. The user's own rules play no part.
func (s *Submitter) prepareRun(ctx context.Context, user access.User, r run) (job joblog.Submission, err error) {
	user, err = user.ForRunbook(r.cause.Runbook)
	if err != nil {
		return job, err
	}
	book, version, err := catalog.Use[catalog.Runbook](s.Catalog(), catalog.KindRunbook, r.cause.Runbook)
	if err != nil {
		return job, err
	}
	if r.ifVersion > 0 && r.ifVersion != version {
		const text = "the runbook %s is at version %d now, and not at %d; look at it again"
		return job, wire.Refuse(bus.CodeTooLate, text, r.cause.Runbook, version, r.ifVersion)
	}
	var faults document.FaultList
	inputs, err := book.Bind(r.inputs)
	faults.AddLines("inputs.", err)
	if r.confined {
		faults.Add(book.CheckConfinable())
	}
	if len(faults) > 0 {
		return job, wire.Invalid(faults.Err())
	}
	if book.Workflow() != nil {
		job, err = s.prepareRunOfFlow(ctx, user, book.Workflow(), inputs, r)
	} else {
		job, err = s.prepareRunOfBatch(ctx, user, book.Job.Spec, inputs, r)
	}
	r.cause.Version = version
	job.Cause = &r.cause
	return job, err
}

func (s *Submitter) prepareRunOfBatch(
	ctx context.Context, user access.User, written batch.Spec, inputs map[string]any, r run,
) (joblog.Submission, error) {
	spec, err := workflow.Fill(written, inputs)
	if err != nil {
		return joblog.Submission{}, wire.Invalid(err)
	}
	if r.limit != nil && len(r.limit) == 0 || r.exclude != nil && len(r.exclude) == 0 {
		return joblog.Submission{}, wire.Refuse(bus.CodeInvalid, "limit or exclude: it is empty; fill or remove it")
	}
	spec.Test = spec.Test || r.test
	spec.Overrides = r.overrides
	spec.Limit = append(spec.Limit, r.limit...)
	spec.Exclude = append(spec.Exclude, r.exclude...)
	if exceedsRequest(spec) {
		return joblog.Submission{}, wire.TooLarge()
	}
	return s.prepareBatch(ctx, user, spec, nil)
}

func (s *Submitter) prepareRunOfFlow(
	ctx context.Context, user access.User, written *workflow.Workflow, inputs map[string]any, r run,
) (joblog.Submission, error) {
	request := bus.FlowRequest{Inputs: inputs, Limit: r.limit, Exclude: r.exclude, Test: r.test, Overrides: r.overrides}
	if err := bus.Decode(wire.Encode(written), &request.Workflow); err != nil { // A copy, as files are pinned in it.
		return joblog.Submission{}, err
	}
	return s.prepareFlow(ctx, user, bus.OpRun, request)
}

// retryCause returns the cause of a retry of a runbook's job, and the user as it acts there.
// A restricted user may retry only what it could run again: the runbook as it is now.
func (s *Submitter) retryCause(user access.User, first *bus.Cause) (*bus.Cause, access.User, error) {
	if first == nil {
		return nil, user, nil
	}
	current := s.Catalog().Get(catalog.KindRunbook, first.Runbook)
	if user.Restricted() && (current == nil || current.Version != first.Version) {
		const text = "the runbook %s has changed since that job; run it anew with `brine runbooks run`"
		return nil, user, wire.Refuse(bus.CodeForbidden, text, first.Runbook)
	}
	cause := bus.Cause{Kind: catalog.KindRunbook, Name: first.Runbook, Runbook: first.Runbook, Version: first.Version}
	user, err := user.ForRunbook(first.Runbook)
	return &cause, user, err
}
