package jobs

import (
	"cmp"
	"encoding/json"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/core/queue"
	"github.com/brine/brine/orchestrator/internal/core/workflows/traversal"
	"github.com/brine/brine/orchestrator/internal/wire"
)

// A step's submission is what says that it has started, and its own log how it ended. Its workflow's
// log repeats both, and is told again after a restart. So a crash between the two starts nothing twice.

// family is a job's part in a workflow.
type family struct {
	children  map[string]*job // The unfinished ones, by step.
	unchecked bool            // Some of them may have to be halted.

	// A step's returns, or nil once they are too large, and its outcomes when it has ended.
	returns     map[string]json.RawMessage
	returnBytes int
	outcomes    map[batch.Outcome][]string
}

// A Launch is a step that is to become a batch.
type Launch struct {
	Parent, User string
	traversal.Launch
}

func (s *Submission) info() *bus.FlowInfo {
	if s.Flow == nil {
		return nil
	}
	return &s.Flow.FlowInfo
}

// What is [bus.Record.What].
func (s *Submission) What() string { return (&bus.Record{Spec: s.Spec, Flow: s.info()}).What() }

func (b *Board) stepFlow(j *job) {
	if j.state == queue.Admitted && !j.flow.Begun() && j.ended.IsZero() {
		j.flow.Begin(b.baseOf(j))
	}
	fx := j.flow.Step()
	for _, c := range fx.Changes {
		b.store(j, Entry{Change: c.Change, Flow: c.Detail})
		j.unchecked = j.unchecked || c.Halt > 0 || c.Record.Status == batch.StatusError || c.Record.Status == batch.StatusCanceled
	}
	b.rest(j, time.Time{})
	if parent := b.live[j.Parent]; parent != nil && j.flow.Failure() != "" && parent.flow.Failing(j.Step, j.flow.Failure()) {
		b.restrain(parent)
	}
	if j.unchecked {
		b.haltSteps(j)
	}
	for _, l := range fx.Launches {
		if l.Plan == nil {
			b.chores.Launch = append(b.chores.Launch, Launch{j.JID, j.User, l})
			continue
		}
		info := bus.FlowInfo{Op: j.Flow.Op, Name: cmp.Or(l.Plan.Workflow.Name, j.Flow.Name)}
		if l.Plan.Rollback {
			info.Op = bus.OpRollback
		}
		if own := l.Plan.Workflow.Priority; l.Priority == nil && own != 0 {
			l.Priority = &own
		}
		b.launch(b.now, j, l, flowSubmission(j.User, info, *l.Plan))
	}
}

// flowSubmission returns a workflow job. If it has locks, it also takes any that its steps could ask for, or those of other plans.
func flowSubmission(user string, info bus.FlowInfo, plan traversal.Plan, others ...*traversal.Plan) Submission {
	s := Submission{User: user, Flow: &Flow{info, plan}}
	if plan.Scope != nil {
		s.Spec.Limit, s.Spec.Exclude = plan.Scope.Limit, plan.Scope.Exclude
	}
	if s.Spec.Priority = plan.Workflow.Priority; len(plan.Workflow.Locks) > 0 {
		s.Spec.Locks = traversal.Locks(append(others, &plan)...)
	}
	return s
}

// SubmitStep answers a launch: with its batch, with no targets if nothing is left to do, or with why it cannot run.
// Neither a drain nor a full queue refuses the step of a workflow that was accepted.
func (b *Board) SubmitStep(now time.Time, l Launch, s Submission, fault error) {
	parent := b.live[l.Parent]
	if parent != nil && fault == nil {
		fault = batch.CheckSecrets(l.Spec.Secrets, b.secrets(l.Spec, parent.Sealed))
	}
	switch {
	case parent == nil || !parent.flow.Wants(l.Step):
		return
	case fault != nil:
		parent.flow.Ended(l.Step, traversal.Result{Status: batch.StatusError, Reason: fault.Error()})
	case len(s.Plan.Targets) == 0 && l.Loan == nil:
		reason := "no minion is left to run on"
		if l.Scope != nil {
			reason += " within the limit"
		}
		parent.flow.Ended(l.Step, traversal.Result{Status: batch.StatusSuccess, Reason: reason})
	default:
		b.launch(now, parent, l.Launch, s)
	}
	b.touch(parent)
}

func (b *Board) launch(now time.Time, parent *job, l traversal.Launch, s Submission) {
	s.Lineage, s.Scope, s.Inherits = bus.Lineage{Parent: parent.JID, Step: l.Step}, parent.Scope, l.Priority == nil
	s.Root, s.Loan, s.Sealed = parent.root(), l.Loan, parent.Sealed
	if s.Spec.Priority = *cmp.Or(l.Priority, &parent.priority); len(parent.Spec.Locks) > 0 {
		s.Scope = parent.JID
	}
	b.admit(now, RequestOf("", "", nil), s)
}

// tellParent tells a step's workflow that its job is there, and how it ended if it has.
func (b *Board) tellParent(j *job) {
	parent := b.live[j.Parent]
	if parent == nil || !parent.ended.IsZero() {
		return
	}
	parent.flow.Launched(j.Step, j.JID)
	b.touch(parent)
	if parent.children[j.Step] = j; j.ended.IsZero() {
		b.halt(parent, j) // A crash may have come between its workflow's halt and its own.
		return
	}
	delete(parent.children, j.Step)
	result := traversal.Result{Counts: j.course.Counts(), Outcomes: j.outcomes, Returns: j.returns, Provider: j.provider}
	if result.Status, result.Reason = j.course.Status(); j.flow != nil {
		result = j.flow.Result()
	}
	result.JID = j.JID
	parent.flow.Ended(j.Step, result)
}

// gather keeps what a step's workflow will want of an entry.
func (j *job) gather(e Entry) {
	switch {
	case j.Parent == "" && j.Task == nil:
	case e.Kind == batch.Done:
		j.outcomes = e.Outcomes
	case e.Kind == batch.Returned && j.returns != nil:
		j.returns[e.Minions[0]] = e.Result.Return
		if j.returnBytes += len(e.Result.Return) + e.Result.Size; j.returnBytes > traversal.MaxReturns {
			j.returns = nil
		}
	}
}

// restrain has a workflow, if there is one, look whether any of its steps is to be halted.
func (b *Board) restrain(j *job) {
	if j != nil {
		j.unchecked = true
		b.touch(j)
	}
}

func (b *Board) haltSteps(j *job) {
	j.unchecked = false
	for _, child := range j.children {
		b.halt(j, child)
	}
}

// halt stops a step as far as its workflow has stopped.
func (b *Board) halt(parent, child *job) {
	halt, reason := parent.flow.Restraint(child.Step)
	switch {
	case halt == 0:
		return
	case child.flow != nil:
		child.flow.Stop(halt, reason)
		b.haltSteps(child)
	case halt == traversal.Kill:
		child.window.Kill(b.now, reason)
	case halt == traversal.Cancel, child.state != queue.Admitted, child.borrowing():
		child.window.Cancel(b.now, reason)
	}
	b.touch(child)
}

// Progress returns a workflow's steps with their current counts, and after each nested one that runs its own.
func (b *Board) Progress(jid string) (steps []bus.NamedStep) {
	j := b.live[jid]
	if j == nil || j.flow == nil {
		return nil
	}
	for step := range j.flow.Steps() {
		child := j.children[step.Name]
		if child == nil {
			steps = append(steps, step)
			continue
		}
		step.Status, step.Reason = child.status()
		step.Counts = child.course.Counts()
		steps = append(steps, step)
		for _, inner := range b.Progress(child.JID) {
			inner.Name = step.Name + "/" + inner.Name
			steps = append(steps, inner)
		}
	}
	return steps
}

// Retry returns the plan that carries on from where a workflow job has ended, or why there is none.
func (r Rebuilt) Retry() (traversal.Plan, error) {
	j, plan := r.job, r.job.Flow.Plan
	switch status, _ := j.flow.Status(); {
	case !status.Ended():
		return plan, notEnded(j.JID)
	case status == batch.StatusSuccess:
		return plan, wire.Refuse(bus.CodeNoMatch, "every step of job %s has passed, so none is left to retry", j.JID)
	}
	plan.Base, plan.Fallback = j.flow.State(), nil
	return plan, nil
}
