package batch

import (
	"slices"
	"time"
)

// sharing is how a window fits in with other jobs. The caller tells it afresh after a restart.
type sharing struct {
	barred       bool
	taken        func(id string) bool
	busy         map[string]bool // Minions that were passed over, because another job had them.
	freed        []string
	blockedNoted bool // Blocked has been recorded since a minion last took a slot.
	closed       bool // The slots have been checked since not_after.

	guard       Guard
	deferred    int // How many minions the guard has refused, and not recalled.
	findPending PendingFunc
}

// Bar keeps the batch from starting, or from filling slots, until it is called with false. Minions with slots go on.
func (w *Window) Bar(barred bool) { w.barred = barred }

// Avoid has the window pass over any minion that is taken, until [Window.Freed] names it.
func (w *Window) Avoid(taken func(id string) bool) {
	w.taken = taken
	w.busy = map[string]bool{}
}

func (w *Window) isTaken(m *minion) bool { return w.taken != nil && w.taken(m.id) }

// Occupies reports whether a minion has been sent anything in its slot, or has left one and no step has said so yet.
func (w *Window) Occupies(id string) bool {
	m := w.minion(id)
	if m == nil {
		return false
	}
	return m.leaving || m.slot != nil && (m.slot.sent || m.slot.begun())
}

func (w *Window) takeFreed() []string {
	ids := w.freed
	w.freed = nil
	for _, id := range ids {
		w.minion(id).leaving = false
	}
	return ids
}

// Freed gives a minion that was passed over its turn again, and reports whether it was one.
func (w *Window) Freed(id string) bool {
	if !w.busy[id] {
		return false
	}
	delete(w.busy, id)
	w.rejoin(w.minion(id))
	return true
}

// Stalled returns the first of the minions that were passed over, if nothing runs for want of them.
func (w *Window) Stalled() (id string) {
	if w.slots.Len() > 0 || w.ending != "" {
		return ""
	}
	for busy := range w.busy {
		if id == "" || w.ranks[busy] < w.ranks[id] {
			id = busy
		}
	}
	return id
}

// pastEnd reports whether not_after has come.
func (w *Window) pastEnd(now time.Time) bool {
	return !w.plan.NotAfter.IsZero() && !now.Before(w.plan.NotAfter)
}

// keepTime stops the batch at not_after, unless every minion has started.
func (w *Window) keepTime(now time.Time) {
	if !w.closed && w.pastEnd(now) {
		w.closed = true
		if w.counts[Pending] > 0 || len(w.minions) == 0 || slices.ContainsFunc(w.minions, seatedOnly) {
			w.timeUp(now)
		}
	}
}

// seatedOnly reports whether a minion has a slot, and has been sent nothing in it.
func seatedOnly(m minion) bool { return m.slot != nil && !m.slot.sent && !m.slot.begun() }

func (w *Window) timeUp(now time.Time) {
	w.AbortFor(now, Reason{ReasonNotAfter, "stopped at not_after"})
}
