package batch

import "slices"

// A Guard answers, for the whole fleet, whether a minion may take a slot now. It is asked only within [Window.Step].
type Guard interface {
	// IsHeld reports whether the minion is to be left out.
	IsHeld(id string) bool
	// IsFrozen reports whether a minion that has a slot, and has not begun, must wait in it.
	IsFrozen(id string) bool
	// Take reports whether the minion, which has a rank in the batch's order, takes a slot.
	// If not, the window defers it until [Window.Recall] names it.
	Take(id string, rank int) bool
	// NoteSilent says that a minion has not answered the ping, before any slot is taken.
	NoteSilent(id string)
	// Stepped says that a step is over.
	Stepped()
}

// Obey has the window ask a guard before each slot.
func (w *Window) Obey(guard Guard) { w.guard = guard }

func (w *Window) isHeld(m *minion) bool { return w.guard != nil && w.guard.IsHeld(m.id) }

// takesSlot asks the guard, and defers the minion if that refuses.
func (w *Window) takesSlot(m *minion) bool {
	if w.guard == nil || w.guard.Take(m.id, m.rank) {
		return true
	}
	w.section = w.sectionOf(m)
	m.deferred = true
	w.deferred++
	return false
}

// Recall gives a minion that was deferred its turn again.
func (w *Window) Recall(id string) {
	if m := w.minion(id); m.deferred {
		m.deferred = false
		w.deferred--
		w.rejoin(m)
	}
}

// Room returns how many more minions could take a slot, if the batch were not barred.
func (w *Window) Room() int {
	if w.ending != "" || w.paused {
		return 0
	}
	return max(w.room(), 0)
}

// HasCandidate reports whether any minion would be next for a slot. One that is deferred would not.
func (w *Window) HasCandidate() bool { return w.size > 0 && w.candidate() != nil }

// Size returns the window as it was last written.
func (w *Window) Size() Size { return w.plan.Window }

// IsWiderThan reports whether the window has more slots than some size would give.
func (w *Window) IsWiderThan(size Size) bool {
	up, targets := w.answered, w.targets
	if w.size == 0 {
		up, targets = len(w.minions), len(w.minions)
	}
	return min(w.plan.Window.slots(up, targets), targets) > size.slots(up, targets)
}

// heldAmong returns those of some minions that are held.
func (w *Window) heldAmong(ids []string) []string {
	return slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return !w.isHeld(w.minion(id)) })
}
