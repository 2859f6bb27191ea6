package batch

import "slices"

// An Effect is what a finished execution says that it has done.
type Effect int

// The effects.
const (
	// MayHaveChanged is also that of every function which cannot tell.
	MayHaveChanged Effect = iota
	Unchanged
	// NotTested is that of a call which a test has skipped. It might have changed something.
	NotTested
)

// noteChanged applies what the end of a try says of its call.
func (w *Window) noteChanged(s *slot, c Change) {
	ran := s.sent && w.plan.Runs(c.Try) > 0
	if ran && !c.Unchanged {
		s.changed = append(s.changed, c.Call)
		s.changed = slices.Compact(s.changed)
	}
}

// hasChanged reports whether any of the chosen calls has, or may have, changed something in a slot.
func (w *Window) hasChanged(s *slot, chosen func(Call) bool) bool {
	return slices.ContainsFunc(s.changed, func(call int) bool { return chosen(w.plan.Calls[call]) })
}

// hasNothingToDo reports whether a slot's call follows up on changes, and there are none.
func (w *Window) hasNothingToDo(s *slot) bool {
	if w.plan.IsRevert(s.try.Call) {
		return !w.hasChanged(s, Call.Reverts)
	}
	names := w.plan.Calls[s.try.Call].IfChanged
	if len(names) == 0 {
		return false
	}
	isNamed := func(c Call) bool { return slices.Contains(names, c.Name) }
	return !w.plan.isUnfinished(s.minion.id) && !w.hasChanged(s, isNamed)
}

func (p *Plan) isUnfinished(id string) bool {
	_, found := slices.BinarySearch(p.Unfinished, id)
	return found
}

// cannotRevert reports whether a slot's call is the revert, and its minion is silent.
// A minion that was interrupted has said so itself, as after a restart of its agent.
func (w *Window) cannotRevert(s *slot) bool {
	return w.plan.IsRevert(s.try.Call) && s.away && s.verdict != Interrupted
}

// hasReverted reports whether a change is the success of the revert, which shows that its minion is within reach.
func (w *Window) hasReverted(c Change) bool { return w.plan.IsRevert(c.Call) && c.Outcome == OK }
