package batch

import (
	"cmp"
	"fmt"
	"time"
)

// slotEnd returns when a slot's time for a try is up. It is zero if no slot deadline holds for the try.
func (w *Window) slotEnd(s *slot, try Try) time.Time {
	if s == nil || w.plan.SlotDeadline == 0 || try.Call >= w.plan.FirstCleanup() {
		return time.Time{}
	}
	return s.opened.Add(time.Duration(w.plan.SlotDeadline))
}

// pastSlotEnd reports whether the slot deadline has passed for a slot that has been opened.
func (w *Window) pastSlotEnd(now time.Time, s *slot) bool {
	end := w.slotEnd(s, s.try)
	return !end.IsZero() && !now.Before(end)
}

// overdue reports whether the slot deadline forbids the slot's try to start. It never forbids the first.
func (w *Window) overdue(now time.Time, s *slot) bool { return s.begun() && w.pastSlotEnd(now, s) }

// deadline returns how long a try that is sent at some time may run: its call's deadline, or what is left of the slot.
func (w *Window) deadline(sent time.Time, s *slot, try Try) Duration {
	own := w.plan.Calls[try.Call].Deadline
	end := w.slotEnd(s, try)
	if end.IsZero() {
		return own
	}
	left := Duration(max(end.Sub(sent).Round(time.Millisecond), time.Millisecond)) // Zero would mean no deadline.
	return min(cmp.Or(own, left), left)
}

// sendAt returns when to check an unsent try: when it may be sent, or else when its slot's time is up.
func (w *Window) sendAt(s *slot) time.Time {
	if w.overdue(s.since, s) {
		return w.slotEnd(s, s.try)
	}
	return s.since
}

// failOverdue ends a call whose try has not started, and for which no time is left.
func (w *Window) failOverdue(now time.Time, s *slot) {
	if w.plan.Runs(s.try) > 1 {
		w.settle(now, s, Change{Outcome: Failed, Reason: w.tooLate("not repeated"), Overdue: true})
	} else {
		w.settle(now, s, Change{Outcome: Failed, Reason: w.tooLate("not run"), Unrun: len(w.plan.OwedBy) > 0})
	}
}

// overdueReason says how the slot deadline has failed a call whose try has just returned, or is empty if it has not.
func (w *Window) overdueReason(now time.Time, s *slot, exit Exit) string {
	if w.killed || !w.pastSlotEnd(now, s) {
		return ""
	}
	sent, _ := w.Call(s.since, s.minion.id, s.try)
	left := w.slotEnd(s, s.try).Sub(s.since).Round(time.Millisecond)
	bySlot := time.Duration(sent.Deadline) >= left // No deadline of its own came first.
	until := w.plan.Calls[s.try.Call].Until
	switch {
	case bySlot && exit == Aborted:
		return w.tooLate("cut short")
	case until != nil && w.plan.Runs(s.try) > 0 && now.Sub(s.began) < time.Duration(until.Timeout):
		return w.tooLate("not repeated")
	case bySlot: // To a probe such as http.query, a time-out is a failure like any other.
		return w.tooLate("perhaps cut short")
	default:
		return ""
	}
}

func (w *Window) tooLate(what string) string {
	return fmt.Sprintf("%s: the slot_deadline of %s has passed", what, w.plan.SlotDeadline)
}

// notBack is why a reboot has failed that was given so long.
func notBack(call *Call, given Duration) string {
	limit := "the call's deadline"
	if given < call.Deadline {
		limit = "slot_deadline"
	}
	return fmt.Sprintf("the machine is not back after %s; look at its console, or raise %s", given, limit)
}
