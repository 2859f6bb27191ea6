package batch

import (
	"cmp"
	"strings"
	"time"

	"github.com/brine/brine/batch/minheap"
)

// ProbeLimit is how many probes in a row a minion may miss before it is timed out. Each is sent a share
// of the gather timeout after the last, so that a master that stalls loses only one.
const ProbeLimit = 4

const (
	// A minion that misses its dispatch this often is withdrawn from, and is down.
	maxResends = 10
	// A call that outlives a kill is asked to end so many more times, so far apart, and then written off.
	killRepeats  = 3
	killInterval = 5 * time.Second
	// A minion lets its package manager finish, and the slot is not free until then.
	packageKillWait = time.Hour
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
	minion *minion
	due    time.Time
	index  int // In the heap.
	sequence
	probeState
}

// newSlotHeap returns a heap that puts first the slot that is due first, and among equals the first in order.
func newSlotHeap() *minheap.Heap[*slot] {
	compare := func(a, b *slot) int {
		if order := a.due.Compare(b.due); order != 0 {
			return order
		}
		return cmp.Compare(a.minion.rank, b.minion.rank)
	}
	return minheap.New(compare, func(s *slot, index int) { s.index = index })
}

// updateSlots lets update change every slot, including when it is due.
func (w *Window) updateSlots(update func(*slot)) {
	updated := newSlotHeap()
	for w.slots.Len() > 0 {
		s := w.slots.Pop()
		update(s)
		updated.Push(s)
	}
	w.slots = updated
}

// probeState is what has been asked and heard of a slot's try. None of it is stored.
type probeState struct {
	probes       int  // Sent since the minion was last heard.
	asked        bool // It has not answered the last probe.
	resends      int
	unseen       bool
	stranger     bool
	expired      bool      // It was never seen, and the slot deadline has passed since.
	outlivedKill time.Time // When it first said that it runs, after a kill.
	excused      bool      // The last probe went out while the minion was looking for a master.
}

// Answer tells the window what was said of an execution. Only a minion's current one counts.
func (w *Window) Answer(now time.Time, id string, try Try, answer Answer) {
	m := w.minion(id)
	s := m.running(try)
	if s == nil {
		return
	}
	if answer != Stranger {
		w.noteAnswer(s)
	}
	switch answer {
	case StillRunning, Finished:
		if m.outcome == Pending {
			w.recordFor(now, []string{id}, Adopted, "")
		}
		s.unseen = false
		s.stranger = false
		if w.killed && answer == StillRunning {
			w.repeatKill(now, s)
		} else {
			w.reschedule(s, now.Add(max(time.Duration(w.plan.Timeout), w.probeInterval())))
		}
	case NeverSeen:
		if m.outcome == Pending {
			w.recordFor(now, []string{id}, Cleared, "")
		} else if !w.withdrawing(s) { // Or it answers an earlier probe, and the withdrawal is still to be confirmed.
			s.unseen = true
			w.reschedule(s, now)
		}
	case Withdrawn:
		w.withdrawn(now, s)
	case Died:
		repeatable := w.plan.Calls[try.Call].Until != nil && w.plan.Runs(try) > 0
		if repeatable && m.outcome == Running {
			w.settle(now, s, Change{Outcome: w.judge(now, s, Aborted), Reason: "its last attempt was interrupted"})
		} else {
			w.settle(now, s, Change{Outcome: Interrupted, Lost: true})
		}
	case Stranger:
		s.stranger = true
	}
}

func (w *Window) noteAnswer(s *slot) {
	if s.asked {
		s.asked = false
		w.answers = append(w.answers, s.minion.id)
	}
}

// repeatKill has a call that outlives a kill asked to end again, until it is time to write the call off.
func (w *Window) repeatKill(now time.Time, s *slot) {
	wait := killRepeats * killInterval
	if strings.HasPrefix(w.plan.Calls[s.try.Call].Fun, "pkg.") && w.plan.Runs(s.try) > 0 {
		wait = packageKillWait
	}
	s.outlivedKill = cmp.Or(s.outlivedKill, now)
	if now.Sub(s.outlivedKill) < wait {
		w.reschedule(s, now.Add(killInterval))
	} else {
		w.settle(now, s, Change{Outcome: TimedOut, Lost: true})
	}
}

// Resync tells the window that messages may have been lost. It asks again,
// and counts nobody's silence so far against them.
func (w *Window) Resync() { w.resyncDue = true }

// hurry makes every slot due now. A slot whose silence is being counted is left alone, as it is due soon.
func (w *Window) hurry(now time.Time) {
	w.updateSlots(func(s *slot) {
		if s.probes == 0 {
			s.due = now
		}
	})
}

// reschedule sets when a slot is next checked, and forgets its silence.
func (w *Window) reschedule(s *slot, due time.Time) {
	s.due = due
	s.probes = 0
	w.slots.Fix(s.index)
}

// postpone sets when a slot is next checked, and counts one more check that found nothing.
func (w *Window) postpone(s *slot, due time.Time) {
	s.due = due
	s.probes++
	w.slots.Fix(s.index)
}

func (w *Window) probeInterval() time.Duration {
	return time.Duration(w.plan.GatherJobTimeout) / ProbeLimit
}

// withdrawing reports whether a slot's try must not start, if it has not yet.
func (w *Window) withdrawing(s *slot) bool {
	return w.killed || w.ending != "" && !s.begun() || s.resends > maxResends || s.expired
}

// checkSlots sends to, probes or writes off every minion that is due.
func (w *Window) checkSlots(now time.Time, fx *Effects) {
	if w.resyncDue {
		w.resyncDue = false
		w.updateSlots(func(s *slot) {
			s.probes = 0
			s.due = now
		})
	}
	for w.slots.Len() > 0 && !w.slots.First().due.After(now) {
		switch s := w.slots.First(); {
		case !s.sent:
			w.send(now, s)
		case s.unseen:
			w.resend(now, s)
		case s.probes < ProbeLimit:
			w.probe(now, s, fx)
		default:
			if ended := w.writeOff(now, s); !ended {
				w.probe(now, s, fx)
			}
		}
	}
}

// resend leaves the slot due if it is to be withdrawn from instead.
func (w *Window) resend(now time.Time, s *slot) {
	if !s.begun() && w.pastEnd(now) {
		w.timeUp(now)
	}
	s.expired = w.overdue(now, s)
	s.unseen = false
	if w.holdsBack(s) { // It keeps its slot, and is asked again.
		w.reschedule(s, now.Add(w.probeInterval()))
		return
	}
	s.resends++
	if !w.withdrawing(s) {
		w.record(now, Change{Kind: Resent, Minions: []string{s.minion.id}, Try: s.try})
	}
}

func (w *Window) probe(now time.Time, s *slot, fx *Effects) {
	p := Probe{Minion: s.minion.id, Try: s.try, Withdraw: w.withdrawing(s), Kill: w.killed}
	s.excused = w.hostPresence(s) == Expected
	if s.asked && !s.excused && !w.rebooting(s.minion) {
		p.Missed = s.probes
	}
	s.asked = true
	fx.Probes = append(fx.Probes, p)
	w.postpone(s, now.Add(w.probeInterval()))
}

func (w *Window) hostPresence(s *slot) Presence {
	return w.presence(w.plan.Host(s.minion.id, s.try), s.minion.id)
}

// rebooting reports whether a minion, which need not be a target, has been sent a reboot by this batch.
func (w *Window) rebooting(m *minion) bool {
	if m == nil || m.outcome != Running || !m.slot.sent || w.killed {
		return false
	}
	return w.plan.Calls[m.slot.try.Call].Fun == Reboot && w.plan.Runs(m.slot.try) > 0
}

// writeOff ends the try of a slot that has been silent throughout, unless there is a reason to wait.
func (w *Window) writeOff(now time.Time, s *slot) bool {
	presence := w.hostPresence(s)
	call := &w.plan.Calls[s.try.Call]
	rebooting := w.rebooting(s.minion)
	deadline := w.deadline(s.since, s, s.try)
	end := Change{Outcome: TimedOut, Lost: true}
	switch {
	case presence == Present && s.excused: // It has been heard in some other matter, and never got the probes.
		s.probes = 0
		return false
	case presence == Expected, rebooting && now.Sub(s.since) < time.Duration(deadline):
		return false
	case s.stranger:
		end.Outcome = Interrupted
	case rebooting:
		end.Outcome = Failed
		end.Reason = notBack(call, deadline)
	case call.RunOn != "":
		w.hostDown(now, call.RunOn)
	}
	w.settle(now, s, end)
	return true
}
