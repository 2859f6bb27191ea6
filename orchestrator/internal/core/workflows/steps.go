package workflows

import (
	"cmp"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/batch/target"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/core/jobs"
	"github.com/brine/brine/orchestrator/internal/core/workflows/traversal"
	"github.com/brine/brine/orchestrator/internal/joblog"
	"github.com/brine/brine/orchestrator/internal/wire"
)

// A step's submission is what says that the step has started, and the step's own log says how it ended.
// The workflow's log repeats both, and is told again after a restart. So a crash between the two starts nothing twice.

// SubmitStep answers a launch: with its batch, with no targets if nothing is left to do, or with why it cannot run.
// Neither a drain nor a full queue refuses the step of a workflow that was accepted.
func (w *Workflows) SubmitStep(now time.Time, l Launch, step joblog.Submission, fault error) {
	if wire.CodeOf(fault) == bus.CodeForbidden {
		w.turn.NoteRefusedStart(now, l.User, l.Parent, fault)
	}
	parent := w.open[l.Parent]
	if parent == nil || !parent.Wants(l.Step) {
		return
	}
	if fault == nil && !l.Adopt {
		_, fault = w.opts.Unseal(parent.job.Sealed, l.Spec.Secrets)
	}
	switch {
	case fault != nil:
		reason := wire.ReasonFor(fault, batch.ReasonCannotStart)
		parent.Ended(l.Step, traversal.Result{Status: batch.StatusError, Reason: reason})
	case len(step.Plan.Targets) == 0 && l.Loan == nil:
		reason := batch.Reason{Code: batch.ReasonNoMinionsLeft, Text: "no minion is left to run on"}
		if l.Scope != nil {
			reason.Text += " within the limit"
		}
		parent.Ended(l.Step, traversal.Result{Status: batch.StatusSuccess, Reason: reason})
	case l.Adopt:
		parent.Ended(l.Step, traversal.Result{
			Status:   batch.StatusSuccess,
			Reason:   batch.Reason{Code: batch.ReasonAdopted, Text: "adopted on " + target.Names(step.Plan.Targets)},
			At:       now.UnixMicro(),
			Values:   step.Values.Digest,
			Outcomes: map[batch.Outcome][]string{batch.OK: step.Plan.Targets},
		})
	default:
		parent.startStep(now, l.Launch, step)
	}
	w.jobs.Touch(parent.job)
}

// startNested starts a step that is a workflow. It has no targets to resolve, so it needs no planning outside the loop.
func (r *runner) startNested(now time.Time, l traversal.Launch) {
	outer := r.job.Flow
	info := bus.FlowInfo{Op: outer.Op, Name: cmp.Or(l.Plan.Workflow.Name, outer.Name)}
	if l.Plan.Rollback {
		info.Op = bus.OpRollback
	}
	if own := l.Plan.Workflow.Priority; l.Priority == nil && own != 0 {
		l.Priority = &own
	}
	r.startStep(now, l, flowSubmission(r.job.User, info, *l.Plan))
}

func (r *runner) startStep(now time.Time, l traversal.Launch, step joblog.Submission) {
	parent := r.job
	step.Lineage = bus.Lineage{Parent: parent.JID, Step: l.Step, Cause: parent.Cause}
	step.Root = parent.RootJID()
	step.Loan = l.Loan
	step.Sealed = parent.Sealed
	step.Spec.Overrides = parent.Spec.Overrides
	step.Authors = parent.Authors
	step.Inherits = l.Priority == nil
	step.Spec.Priority = *cmp.Or(l.Priority, new(parent.Priority()))
	step.Scope = parent.Scope
	if len(parent.Spec.Locks) > 0 {
		step.Scope = parent.JID
	}
	r.workflows.jobs.Add(now, joblog.NoRequest, step)
}

// tellParent tells a step's workflow that the step's job is there, and how it ended if it has.
func (w *Workflows) tellParent(now time.Time, step *jobs.Job) {
	parent := w.open[step.Parent]
	if parent == nil || parent.job.Ended() {
		return
	}
	parent.Launched(step.Step, step.JID)
	w.jobs.Touch(parent.job)
	if !step.Ended() {
		parent.haltStep(now, step) // A crash may have come between the workflow's halt and the step's.
		return
	}
	result := w.resultOf(step)
	result.JID = step.JID
	result.At = now.UnixMicro()
	parent.Ended(step.Step, result)
}

func (w *Workflows) resultOf(step *jobs.Job) traversal.Result {
	if nested := w.open[step.JID]; nested != nil {
		return nested.Result()
	}
	status, reason := step.Status()
	kept := step.Result()
	return traversal.Result{
		Status:   status,
		Reason:   reason,
		Counts:   step.Runner.Counts(),
		Changed:  step.Changed(),
		Outcomes: kept.Outcomes,
		Returns:  kept.Returns,
		Provider: kept.Provider,
		Values:   step.Values.Digest,
	}
}
