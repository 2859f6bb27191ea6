package submit

import (
	"cmp"
	"context"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/batch/target"
	"github.com/brine/brine/batch/workflow"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/access"
	"github.com/brine/brine/orchestrator/internal/core"
	"github.com/brine/brine/orchestrator/internal/core/workflows/traversal"
	"github.com/brine/brine/orchestrator/internal/joblog"
	"github.com/brine/brine/orchestrator/internal/wire"
)

// Flow submits a workflow job.
func (s *Submitter) Flow(ctx context.Context, by core.Caller, op bus.Op, r bus.FlowRequest) (bus.RunReply, error) {
	secrets := r.SecretValues
	r.SecretValues = nil
	job := candidate{
		request:   joblog.RequestOf(by.Name, r.RequestID, bus.FlowPlanRequest{FlowRequest: r, Op: op}),
		ifCurrent: r.IfCurrent,
	}
	job.Submission, job.refusal = s.prepareFlow(ctx, by.User, op, r)
	if err := batch.CheckSecrets(nil, secrets); err != nil && job.refusal == nil {
		job.refusal = wire.Invalid(err)
	}
	job.Sealed = s.Seal(secrets)
	return s.admit(ctx, by, job)
}

// prepareFlow is settleFlow, and adds what approvers are to be shown if there are any.
func (s *Submitter) prepareFlow(
	ctx context.Context, user access.User, op bus.Op, r bus.FlowRequest,
) (joblog.Submission, error) {
	if r.Test {
		r.Overrides = batch.Overrides{}
	}
	if err := permitOverrides(user, r.Overrides); err != nil {
		return joblog.Submission{}, err
	}
	job, err := s.settleFlow(ctx, user, op, r)
	job.Spec.Overrides = r.Overrides
	if err != nil || !s.Catalog().AsksForApprovals() {
		return job, err
	}
	completed, err := s.complete(ctx, user, *job.Flow)
	if err == nil {
		job.Reaches = s.reachesOf(ctx, user, completed.plan)
	}
	return job, cmp.Or(err, ctx.Err())
}

// settleFlow settles a request's workflow and the minions that it is kept to, if the user may run it there.
func (s *Submitter) settleFlow(
	ctx context.Context, user access.User, op bus.Op, r bus.FlowRequest,
) (job joblog.Submission, err error) {
	matcher := s.Matcher()
	found, err := matcher.snapshot(ctx)
	if err != nil {
		return job, err
	}
	flow, err := s.checkFlow(op, r, found.members)
	job = joblog.Submission{User: user.Name, Flow: &flow}
	if err == nil && r.To != "" {
		err = s.keepOldFiles(ctx, user, flow)
	}
	if err != nil || r.Workflow == nil {
		return job, err
	}
	flow.Plan.Scope, job.Notices, err = matcher.scopeOf(ctx, user, r, flow.Plan)
	if err != nil {
		return job, err
	}
	if err := s.permitFlow(ctx, user, flow.Plan, r.Overrides); err != nil {
		return job, err
	}
	if err := matcher.refuseIdle(ctx, flow, found.members); err != nil {
		return job, err
	}
	job.Notices = append(job.Notices, matcher.missingGrains(ctx, user, flow.Plan, found.members)...)
	job.Notices = append(job.Notices, s.oldMinionsInFlow(ctx, user, flow.Plan, found.members)...)
	return job, s.Files.Pin(ctx, r.Workflow)
}

// keepOldFiles refuses a rollback to an apply whose files are gone, before any step of it has run.
func (s *Submitter) keepOldFiles(ctx context.Context, user access.User, flow joblog.Flow) error {
	completed, err := s.complete(ctx, user, flow)
	if err != nil {
		return err
	}
	for _, spec := range completed.plan.Workflow.Batches() {
		for name, digest := range spec.Files {
			err := s.Files.Keep(ctx, map[string]bus.File{name: {SHA256: digest}})
			if wire.CodeOf(err) == bus.CodeInvalid {
				const text = "to: the master no longer has the %s of that apply; apply the old files instead"
				return wire.Refuse(bus.CodeInvalid, text, name)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// permitFlow refuses a whole workflow if any step or undo reaches past the user's rules, as its targets are now.
// Each step is checked again when it starts.
func (s *Submitter) permitFlow(ctx context.Context, user access.User, plan traversal.Plan, o batch.Overrides) error {
	if err := permitOverrides(user, o); err != nil || !user.Restricted() {
		return err
	}
	refusal := permitQueueing(user, &plan.Workflow)
	faults := plan.Workflow.Rehearse(plan.Inputs, func(step workflow.Step, targetKnown bool) {
		var ids []string
		var err error
		if step.Nodes != nil {
			ids, err = s.Candidates(ctx, *step.Nodes)
		} else if targetKnown {
			var found resolution
			found, err = s.Matcher().resolve(ctx, user, requestOf(step.Spec), target.Parse)
			ids = plan.Scope.Narrow(found.ids)
		}
		refusal = cmp.Or(refusal, err)
		for _, spec := range specsOf(step) {
			spec.Overrides = o
			spec.Test = plan.Test
			planned, _ := spec.Plan(ids, s.Defaults, s.Threshold) // The step's own job gets the notices.
			refusal = cmp.Or(refusal, user.Permit(spec, ids))
			if step.Nodes == nil {
				refusal = cmp.Or(refusal, PermitWindow(user, &planned, planned.Window))
			}
		}
	})
	return cmp.Or(refusal, faults)
}

// permitOverrides is the part of the check that needs no targets.
func permitOverrides(user access.User, o batch.Overrides) error {
	if err := batch.CheckOverrides(o); err != nil {
		return wire.Invalid(err)
	}
	return user.PermitOverrides(o, nil)
}

// permitQueueing holds a workflow to the user's bounds on priorities and locks.
// What has no priority of its own inherits that of the outermost workflow.
func permitQueueing(user access.User, w *workflow.Workflow) error {
	refusal := user.PermitPriority(w.Priority)
	permit := func(priority int, locks []batch.Lock) {
		refusal = cmp.Or(refusal, user.PermitPriority(cmp.Or(priority, w.Priority)), user.PermitLocks(locks))
	}
	for _, level := range w.Levels() {
		permit(level.Priority, level.Locks)
		for _, step := range level.Steps {
			permit(0, step.Locks)
			if step.Priority != nil {
				refusal = cmp.Or(refusal, user.PermitPriority(*step.Priority))
			}
			if step.Undo != nil {
				permit(step.Undo.Priority, step.Undo.Locks)
			}
		}
	}
	return refusal
}

// Candidates returns the minions that could serve a node request.
func (s *Submitter) Candidates(ctx context.Context, wanted batch.Nodes) ([]string, error) {
	return core.Get(ctx, s.Loop, func(c *core.Core) []string {
		return c.Catalog.Current().Providers.Candidates(wanted, c.Fleet.Select)
	})
}

// specsOf returns the batches that a step may run: its own, and its undo.
func specsOf(step workflow.Step) []batch.Spec {
	if step.Undo == nil {
		return []batch.Spec{step.Spec}
	}
	return []batch.Spec{step.Spec, *traversal.UndoOf(step)}
}

// eachStep shows visit every step of a plan that has been checked, with its inputs filled in.
// A step's target is not known if it depends on another step's return.
func eachStep(plan traversal.Plan, visit func(step workflow.Step, targetKnown bool)) {
	_ = plan.Workflow.Rehearse(plan.Inputs, visit) // The check has named its faults.
}
