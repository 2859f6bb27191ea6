package batch

import "slices"

// FindPending tells the window how to find whether an earlier job has left one of the plan's cleanups pending.
func (w *Window) FindPending(isPending func(id string, cleanup int) bool) { w.isPending = isPending }

// noteOwed applies what the end of a try says of its call's cleanup.
func (w *Window) noteOwed(s *slot, c Change) {
	cleanup, has := w.plan.CleanupOf(c.Call)
	if has && s.sent && w.plan.Runs(c.Try) > 0 && !slices.Contains(s.owed, cleanup) {
		s.owed = append(s.owed, cleanup)
	}
}

// isUnowed reports whether a slot's call is a cleanup that is to be skipped.
// Only a job that follows up on an earlier one pays what that has left pending without owing it too.
func (w *Window) isUnowed(s *slot) bool {
	call := s.try.Call
	if !w.plan.IsCleanup(call) || s.try.Attempt > 0 || slices.Contains(s.owed, call) {
		return false
	}
	followsUp := w.plan.OwedBy[call-w.plan.FirstCleanup()] == EarlierJob || w.plan.isUnfinished(s.minion.id)
	return !followsUp || w.isPending == nil || !w.isPending(s.minion.id, call)
}
