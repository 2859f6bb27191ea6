package batch

import (
	"container/heap"
	"time"
)

const (
	// Silence is counted in unanswered probes, each a share of the gather
	// timeout after the last, so that a master that stalls loses only one.
	probesPerSilence = 4
	// A minion that misses its dispatch this often is withdrawn from, and is down.
	maxResends = 10
)

// An Answer is what a minion says of a call that it was sent.
type Answer int

// The answers.
const (
	StillRunning Answer = iota
	Finished            // Its return is on the way.
	NeverSeen           // It has not started, and may be sent again.
	Withdrawn           // It has not started, and never will.
	Died                // It started, and its result is lost.
	// Stranger is NeverSeen or Died from another agent with the minion's key,
	// such as a clone or the machine after a reboot. It counts only if the
	// agent that was sent the call stays silent.
	Stranger
)

// A slot is held by a minion from its dispatch to its outcome.
type slot struct {
	minion   *minion
	due      time.Time
	index    int // In the heap.
	probes   int // Sent since the minion was last heard.
	resends  int
	unseen   bool
	stranger bool
}

// Answer tells the window what a minion said. One without a slot is ignored.
func (w *Window) Answer(now time.Time, id string, answer Answer) {
	m := w.minion(id)
	if m == nil || m.slot == nil {
		return
	}
	switch s := m.slot; answer {
	case StillRunning, Finished:
		if m.outcome == Pending {
			w.recordFor(now, []string{id}, Adopted, "")
		}
		s.unseen, s.stranger = false, false
		w.reschedule(s, now.Add(max(time.Duration(w.plan.Timeout), w.probeInterval())))
	case NeverSeen:
		if m.outcome == Pending {
			w.recordFor(now, []string{id}, Cleared, "")
		} else if !w.withdrawing(s) { // Or it answers an earlier probe, and the withdrawal is still to be confirmed.
			s.unseen = true
			w.reschedule(s, now)
		}
	case Withdrawn:
		outcome := Skipped
		if w.ending == "" {
			outcome = Down
		}
		w.recordFor(now, []string{id}, Ended, outcome)
	case Died:
		w.recordFor(now, []string{id}, Ended, Interrupted)
	case Stranger:
		s.stranger = true
	}
}

// Return tells the window that a minion's call has finished. It reports whether
// that is news, in which case the next step has a Returned or Late change for it.
func (w *Window) Return(now time.Time, id string, ok bool) bool {
	if !w.Awaits(id) {
		return false
	}
	c := Change{Kind: Returned, Minions: []string{id}, Outcome: Failed}
	if m := w.minion(id); m.slot == nil {
		c.Kind, c.Outcome = Late, m.outcome
	} else if ok {
		c.Outcome = OK
	}
	w.record(now, c)
	return true
}

// Awaits reports whether a return from the minion would be news.
func (w *Window) Awaits(id string) bool {
	m := w.minion(id)
	return m != nil && (m.slot != nil || !m.late && (m.outcome == TimedOut || m.outcome == Interrupted))
}

// Resync tells the window that messages may have been lost. It asks again,
// and counts nobody's silence so far against them.
func (w *Window) Resync() { w.deaf = true }

func (w *Window) probeAll(now time.Time) {
	for _, s := range w.slots {
		s.due, s.probes = now, 0
	}
	heap.Init(&w.slots)
}

func (w *Window) reschedule(s *slot, due time.Time) {
	s.due, s.probes = due, 0
	heap.Fix(&w.slots, s.index)
}

func (w *Window) probeInterval() time.Duration {
	return time.Duration(w.plan.GatherJobTimeout) / probesPerSilence
}

func (w *Window) withdrawing(s *slot) bool { return w.ending != "" || s.resends > maxResends }

// checkSlots resends to, probes or writes off every minion that is due.
func (w *Window) checkSlots(now time.Time, fx *Effects) {
	if w.deaf {
		w.deaf = false
		w.probeAll(now)
	}
	var resent []string
	for len(w.slots) > 0 && !w.slots[0].due.After(now) {
		s := w.slots[0]
		id := s.minion.id
		if s.unseen && w.paused { // It keeps its slot, and is asked again.
			s.unseen = false
			w.reschedule(s, now.Add(w.probeInterval()))
			continue
		}
		if s.unseen {
			s.unseen = false
			if s.resends++; !w.withdrawing(s) {
				resent = append(resent, id)
				w.reschedule(s, now.Add(time.Duration(w.plan.Timeout)))
				continue
			}
		}
		switch {
		case s.probes >= probesPerSilence && w.presence(id) != Expected:
			outcome := TimedOut
			if s.stranger {
				outcome = Interrupted
			}
			w.recordFor(now, []string{id}, Ended, outcome)
			continue
		case w.withdrawing(s):
			fx.Withdraw = append(fx.Withdraw, id)
		default:
			fx.Probe = append(fx.Probe, id)
		}
		s.probes++
		s.due = now.Add(w.probeInterval())
		heap.Fix(&w.slots, s.index)
	}
	w.recordFor(now, resent, Resent, "")
}
