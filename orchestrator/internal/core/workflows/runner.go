package workflows

import (
	"context"
	"errors"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/core/jobs"
	"github.com/brine/brine/orchestrator/internal/core/workflows/traversal"
	"github.com/brine/brine/orchestrator/internal/joblog"
	"github.com/brine/brine/orchestrator/internal/journal"
	"github.com/brine/brine/orchestrator/internal/wire"
)

// A runner is the [jobs.Runner] of one workflow.
type runner struct {
	*traversal.Traversal
	workflows *Workflows
	job       *jobs.Job
	// mustCheckSteps says that some of its running steps may have to be halted.
	mustCheckSteps bool
}

// NewRunner returns the runner of a job that is a workflow. Any goroutine may call it.
func (w *Workflows) NewRunner(job *jobs.Job) jobs.Runner {
	return &runner{Traversal: traversal.New(job.Flow.Plan), workflows: w, job: job}
}

func changeIn(e joblog.Entry) traversal.Change {
	return traversal.Change{Change: e.Change, Detail: e.Flow}
}

func (r *runner) Replay(_ time.Time, e joblog.Entry) error { return r.Traversal.Replay(changeIn(e)) }

func (r *runner) Open(now time.Time) {
	r.workflows.open[r.job.JID] = r
	r.mustCheckSteps = true // A crash may have come between a halt and the halts of its steps.
	if !r.job.Ended() {
		r.workflows.supersede(now, r)
	}
}

func (r *runner) Close() { delete(r.workflows.open, r.job.JID) }

// AwaitsLate is false, since only steps have returns.
func (r *runner) AwaitsLate() bool { return false }

// StalledOn names nothing, since only steps take minions.
func (r *runner) StalledOn() (string, *jobs.Job) { return "", nil }

func (r *runner) CancelFor(now time.Time, reason batch.Reason) bool {
	return r.stop(now, traversal.Cancel, reason)
}

func (r *runner) Kill(now time.Time, reason string) bool {
	return r.stop(now, traversal.Kill, batch.Reason{Code: batch.ReasonKilled, Text: reason})
}

func (r *runner) stop(now time.Time, halt traversal.Halt, reason batch.Reason) bool {
	if !r.Stop(halt, reason) {
		return false
	}
	r.workflows.haltEarlier(now, r)
	return true
}

// Step never asks to wake, since only news of its steps moves a workflow on.
func (r *runner) Step(now time.Time) time.Time {
	w := r.workflows
	r.takeState()
	fx := r.Traversal.Step()
	for _, change := range fx.Changes {
		w.jobs.Record(now, r.job, joblog.Entry{Change: change.Change, Flow: change.Detail})
		r.mustCheckSteps = r.mustCheckSteps || mayHaltSteps(change)
	}
	if len(fx.Changes) > 0 {
		r.wakeOverlapping()
	}
	r.warnParent()
	if r.mustCheckSteps {
		r.haltSteps(now)
	}
	for _, launch := range fx.Launches {
		if launch.Plan == nil {
			step := Launch{Parent: r.job.JID, User: r.job.User, Cause: r.job.Cause, Launch: launch}
			step.Overrides = r.job.Spec.Overrides
			w.launches = append(w.launches, step)
		} else {
			r.startNested(now, launch)
		}
	}
	return time.Time{}
}

func mayHaltSteps(c traversal.Change) bool {
	return c.Halt > 0 || c.Record.Status == batch.StatusError || c.Record.Status == batch.StatusCanceled
}

// warnParent tells the outer workflow that this nested one will fail, while it is still winding down.
func (r *runner) warnParent() {
	parent := r.workflows.open[r.job.Parent]
	if parent != nil && r.Failure().Text != "" && parent.Failing(r.job.Step, r.Failure()) {
		parent.recheckSteps()
	}
}

// recheckSteps has the workflow's next step check whether any of its running steps is to be halted.
func (r *runner) recheckSteps() {
	r.mustCheckSteps = true
	r.workflows.jobs.Touch(r.job)
}

// halt stops the workflow, and its steps as far as that calls for.
func (r *runner) halt(now time.Time, halt traversal.Halt, reason batch.Reason) {
	r.Stop(halt, reason)
	r.workflows.jobs.Touch(r.job)
	r.haltSteps(now)
}

func (r *runner) haltSteps(now time.Time) {
	r.mustCheckSteps = false
	for _, step := range r.job.Children() {
		r.haltStep(now, step)
	}
}

// haltStep stops a step as far as its workflow has stopped.
func (r *runner) haltStep(now time.Time, step *jobs.Job) {
	halt, reason := r.Restraint(step.Step)
	if halt == 0 {
		return
	}
	hasStarted := step.Admitted() && !step.Borrowing()
	switch nested := r.workflows.open[step.JID]; {
	case nested != nil:
		nested.halt(now, halt, reason)
	case halt == traversal.Kill:
		step.Runner.Kill(now, reason.Text)
	case halt == traversal.Cancel || !hasStarted:
		step.Runner.CancelFor(now, reason)
	}
	r.workflows.jobs.Touch(step)
}

// RetryPlan returns the plan that carries on from where a workflow job has ended, or why there is none.
func RetryPlan(ctx context.Context, from journal.Reader, first joblog.Submission) (traversal.Plan, error) {
	plan := first.Flow.Plan
	replayed := traversal.New(plan)
	for e, err := range joblog.ReadLog(ctx, from, first.JID) {
		if err != nil && !errors.Is(err, joblog.ErrDamaged) {
			return plan, err
		}
		if err == nil && !e.OfQueue() {
			_ = replayed.Replay(changeIn(e)) // The job's reason tells of any damage.
		}
	}
	status, _ := replayed.Status()
	if !status.Ended() {
		return plan, joblog.NotEnded(first.JID)
	}
	if status == batch.StatusSuccess {
		const text = "every step of job %s has passed, so none is left to retry"
		return plan, wire.Refuse(bus.CodeNoMatch, text, first.JID)
	}
	plan.Base = replayed.State()
	plan.Fallback = nil
	if plan.Reach == traversal.ReachBehind { // A retry keeps the steps that have passed.
		plan.Reach = traversal.ReachNone
	}
	return plan, nil
}
