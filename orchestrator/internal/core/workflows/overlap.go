package workflows

import "github.com/brine/brine/orchestrator/internal/joblog"

// overlapFormat came with traversals that begin beside another.
const overlapFormat = 2

// overlapped returns the job beside which a new one may begin, if there is one.
// A workflow's own locks are for the whole of its job, so with those it waits for the whole.
func (w *Workflows) overlapped(next joblog.Submission) string {
	n := w.nameFor(next.Flow.FlowInfo)
	if n == nil || len(n.traversals) != 1 || w.opts.AllRead == nil || !w.opts.AllRead(overlapFormat) {
		return ""
	}
	earlier := n.traversals[0]
	hasLocks := len(earlier.job.Spec.Locks)+len(next.Spec.Locks) > 0
	if hasLocks || !earlier.LeavesRoomFor(&next.Flow.Plan) {
		return ""
	}
	return earlier.job.JID
}

// follow has a traversal wait for the end of an earlier one, unless it runs beside that.
func (r *runner) follow(earlier *runner) {
	if r.job.Flow.Beside != earlier.job.JID {
		r.job.Follows = earlier.job.JID
	}
}

// takeState begins a traversal that may, and passes on what the job before it has left since.
func (r *runner) takeState() {
	w := r.workflows
	if r.job.Ended() {
		return
	}
	earlier := w.open[r.job.Flow.Beside]
	if earlier == nil || earlier.job.Ended() {
		if r.job.Admitted() {
			r.Begin(w.baseOf(r.job))
		}
		r.InheritRest(w.baseOf(r.job))
		return
	}
	if r.job.Admitted() {
		r.BeginBeside(earlier.Traversal)
	}
	r.InheritEnded(earlier.Traversal)
}

// wakeOverlapping has the traversal that runs beside this one stepped, if there is one.
func (r *runner) wakeOverlapping() {
	n := r.workflows.named[nameOf(r.job)]
	if n == nil {
		return
	}
	for _, later := range n.traversals {
		if later.job.Flow.Beside == r.job.JID {
			r.workflows.jobs.Touch(later.job)
		}
	}
}
