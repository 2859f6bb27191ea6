package batch

import "slices"

// A PendingFunc reports whether an earlier job has left one of a plan's cleanups pending for a minion.
// For a payment, later says that it is pending from a job which came after the payment was planned.
type PendingFunc func(id string, cleanup int) (pending, later bool)

// FindPending tells the window how to find that out.
func (w *Window) FindPending(find PendingFunc) { w.findPending = find }

func (w *Window) isPending(id string, cleanup int) bool {
	pending, _ := w.findPending(id, cleanup)
	return pending
}

// isOvertaken reports whether a slot's call is a cleanup that another job has owed anew, and so has not been asked for.
func (w *Window) isOvertaken(s *slot) bool {
	if !w.plan.OnlyPays() || !w.plan.IsCleanup(s.try.Call) || s.try.Attempt > 0 {
		return false
	}
	_, later := w.findPending(s.minion.id, s.try.Call)
	return later
}

// noteOwed applies what the end of a try says of its call's cleanup.
func (w *Window) noteOwed(s *slot, c Change) {
	cleanup, has := w.plan.CleanupOf(c.Call)
	if has && s.sent && w.plan.Runs(c.Try) > 0 && !slices.Contains(s.owed, cleanup) {
		s.owed = append(s.owed, cleanup)
	}
}

// isUnowed reports whether a slot's call is to be skipped, as a cleanup that is not owed.
// Only a job that follows up on an earlier one pays what that has left pending without owing it too.
func (w *Window) isUnowed(s *slot) bool {
	call, id := s.try.Call, s.minion.id
	switch {
	case len(w.plan.OwedBy) == 0 || s.try.Attempt > 0 || slices.Contains(s.owed, call):
		return false
	case w.plan.IsCleanup(call):
		followsUp := w.plan.OnlyPays() || w.plan.isUnfinished(id)
		return !followsUp || !w.isPending(id, call)
	case w.plan.OnlyPays(): // The call is a check, which has no purpose if all has been paid meanwhile.
		for cleanup := w.plan.FirstCleanup(); w.plan.IsCleanup(cleanup); cleanup++ {
			if w.isPending(id, cleanup) {
				return false
			}
		}
		return true
	default:
		return false
	}
}
