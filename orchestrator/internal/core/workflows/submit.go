package workflows

import (
	"slices"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/batch/workflow"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/core/workflows/traversal"
	"github.com/brine/brine/orchestrator/internal/joblog"
	"github.com/brine/brine/orchestrator/internal/wire"
)

const maxNames = 1000

// Submit queues a workflow job, whose plan it completes. A job with a name becomes that
// name's current traversal, unless ifCurrent is set and is not the traversal that it would follow.
func (w *Workflows) Submit(now time.Time, r joblog.Request, asked joblog.Submission, ifCurrent string) (string, error) {
	info := asked.Flow.FlowInfo
	flow, current, err := w.Complete(*asked.Flow)
	if err != nil {
		return "", err
	}
	plan := flow.Plan
	if err := w.refusal(info, current, ifCurrent); err != nil {
		return "", err
	}
	_, err = w.opts.Unseal(asked.Sealed, plan.Secrets())
	if err != nil && plan.Reach != traversal.ReachAdopt {
		return "", wire.Refuse(bus.CodeInvalid, "%v", err)
	}
	if plan.Test { // It starts from the name's state, and leaves that alone.
		info.Op = bus.OpRun
		plan.Fallback = nil
	}
	var earlier []*traversal.Plan // This job may have to undo what those leave.
	if n := w.nameFor(info); n != nil {
		for _, other := range n.traversals {
			earlier = append(earlier, &other.job.Flow.Plan)
		}
	}
	s := flowSubmission(asked.User, info, plan, earlier...)
	s.RetryOf = asked.RetryOf
	s.Cause = asked.Cause
	s.Terms = asked.Terms
	s.Spec.Overrides = asked.Spec.Overrides
	s.Reaches = asked.Reaches
	if len(s.Reaches) > 0 {
		s.Undos = plan.InheritedUndos(earlier...)
	}
	s.Authors = asked.Authors
	s.Notices = slices.Concat(asked.Notices, w.Notices(info))
	s.Sealed = asked.Sealed
	if info.Op != bus.OpRun {
		s.Flow.Plan.Base = nil // It begins from what its predecessors leave.
	}
	s.Flow.To = flow.To
	s.Flow.Beside = w.overlapped(s)
	if s.Flow.Beside != "" {
		w.turn.Format = max(w.turn.Format, overlapFormat)
	}
	job := w.jobs.Add(now, r, s)
	w.queue.AnnounceFollowing(job)
	return job.JID, nil
}

func (w *Workflows) refusal(info bus.FlowInfo, current, ifCurrent string) error {
	if err := w.queue.Refusal(nil); err != nil {
		return err
	}
	if err := CheckCurrent(info.Name, current, ifCurrent); err != nil {
		return err
	}
	if info.Op == bus.OpApply && current == noTraversal && len(w.named) >= maxNames {
		return wire.Refuse(bus.CodeUnavailable, "there are %d named workflows; destroy some", maxNames)
	}
	return nil
}

// CheckCurrent refuses a job that must follow another traversal than a name's current one.
func CheckCurrent(name, current, ifCurrent string) error {
	if ifCurrent == "" || ifCurrent == current {
		return nil
	}
	const text = "the current traversal of %s is %s and not %.40s; see `brine flow show %[1]s`, and plan again"
	return wire.Refuse(bus.CodeTooLate, text, name, current, ifCurrent)
}

// nameFor returns the named workflow that an operation would change, if there is one.
func (w *Workflows) nameFor(info bus.FlowInfo) *named {
	if info.Op == bus.OpRun {
		return nil
	}
	return w.named[info.Name]
}

// Complete fills in what a workflow job takes from its name: the state, and the plan to roll back to.
// It also returns the name's current traversal.
func (w *Workflows) Complete(flow joblog.Flow) (_ joblog.Flow, current string, err error) {
	n := w.nameFor(flow.FlowInfo)
	if n == nil && flow.Op != bus.OpRun && flow.Op != bus.OpApply {
		return flow, "", noSuchName(flow.Name)
	}
	test := flow.Plan.Test
	back := traversal.Plan{Rollback: true}
	if n != nil {
		flow.Plan.Base = n.State
		back = n.rollbackTo(n.Good)
	}
	if flow.To != "" {
		apply, err := n.destination(flow.To)
		if err != nil {
			return flow, "", err
		}
		flow.To = apply.JID
		back = n.rollbackTo(n.Definitions[apply.Version])
	}
	switch {
	case flow.Op == bus.OpDestroy:
		flow.Plan = traversal.Plan{Workflow: workflow.Workflow{Locks: n.locks()}, Base: n.State}
	case flow.Op == bus.OpRollback:
		flow.Plan = back
		flow.Plan.Base = n.State
		flow.Plan.Reach = traversal.ReachBehind
	case flow.Plan.Workflow.RollbackOnFailure && flow.Plan.Reach != traversal.ReachAdopt:
		flow.Plan.Fallback = &back
	}
	flow.Plan.Test = test
	return flow, n.current(), nil
}

// rollbackTo returns the plan that rolls back to a definition or, with nil, to nothing.
func (n *named) rollbackTo(definition *traversal.Plan) traversal.Plan {
	plan := traversal.Plan{Rollback: true}
	if definition != nil {
		plan.Workflow = definition.Workflow
		plan.Inputs = definition.Inputs
	}
	plan.Workflow.Locks = slices.Concat(plan.Workflow.Locks, n.locks())
	return plan
}

// locks returns the locks under which the name's state was made, or is still being made. It is taken back under them.
func (n *named) locks() []batch.Lock {
	locks := traversal.Undoing(n.State).Workflow.Locks
	for _, r := range n.traversals {
		locks = slices.Concat(locks, r.job.Flow.Plan.Workflow.Locks)
	}
	return traversal.Locks(&traversal.Plan{Workflow: workflow.Workflow{Locks: locks}})
}

// flowSubmission returns a workflow job. If the workflow has locks, the job
// also takes every lock that its steps, or those of the other plans, could ask for.
func flowSubmission(user string, info bus.FlowInfo, plan traversal.Plan, others ...*traversal.Plan) joblog.Submission {
	s := joblog.Submission{User: user, Flow: &joblog.Flow{FlowInfo: info, Plan: plan}}
	s.Spec.Priority = plan.Workflow.Priority
	s.Spec.Test = plan.Test
	if plan.Scope != nil {
		s.Spec.Limit = plan.Scope.Limit
		s.Spec.Exclude = plan.Scope.Exclude
	}
	if len(plan.Workflow.Locks) > 0 && !plan.Test {
		s.Spec.Locks = traversal.Locks(append(others, &plan)...)
	}
	return s
}
