package batch

import (
	"container/heap"
	"fmt"
	"time"
)

// A Change is one fact about a batch. The changes so far, or any prefix of
// them, are all that is needed to rebuild its window.
type Change struct {
	Kind    ChangeKind `json:"kind"`
	Minions []string   `json:"minions,omitempty"`
	Down    []string   `json:"down,omitempty"`
	Slots   int        `json:"slots,omitempty"`
	Outcome Outcome    `json:"outcome,omitempty"`
	Status  Status     `json:"status,omitempty"`
	Reason  string     `json:"reason,omitempty"`
}

// A ChangeKind says what happened, and so which fields of a [Change] are set.
type ChangeKind string

// The kinds of change.
const (
	// Started: Minions are up and Down are not; any others are no longer targets. The window has Slots.
	Started ChangeKind = "started"
	// Joined: Minions were down and have turned up.
	Joined ChangeKind = "joined"
	// Left: Minions were gone when their turn came.
	Left ChangeKind = "left"
	// Dispatched: Minions take a slot each. The caller sends them the call.
	Dispatched ChangeKind = "dispatched"
	// Resent: Minions never saw the call. The caller sends it again.
	Resent ChangeKind = "resent"
	// Returned: the one minion in Minions ends with Outcome and a return.
	Returned ChangeKind = "returned"
	// Ended: Minions end with Outcome and no return.
	Ended ChangeKind = "ended"
	// Late: the one minion in Minions has returned after all. It keeps its Outcome.
	Late ChangeKind = "late"
	// Paused: nothing more starts, for Reason, until Resumed.
	Paused ChangeKind = "paused"
	// Resumed ends a pause.
	Resumed ChangeKind = "resumed"
	// Doubted: the changes after this one were lost, so any pending minion may have
	// been sent the call. Each holds a slot until it is Adopted, Cleared or has ended.
	Doubted ChangeKind = "doubted"
	// Adopted: the one minion in Minions was doubted, and is running the call.
	Adopted ChangeKind = "adopted"
	// Cleared: the one minion in Minions was doubted, and never saw the call.
	Cleared ChangeKind = "cleared"
	// Stopped: nothing more starts, for Reason, and the job will end with Status.
	Stopped ChangeKind = "stopped"
	// Done: the job ends with Status and Reason. Only Late can follow.
	Done ChangeKind = "done"
)

// Replay applies a stored change, made at the given time, to a window that has
// not stepped yet. Its first step probes whatever was running.
func (w *Window) Replay(at time.Time, c Change) error {
	for _, ids := range [][]string{c.Minions, c.Down} {
		for _, id := range ids {
			if w.minion(id) == nil {
				return fmt.Errorf("change %q names %q, which is not a target", c.Kind, id)
			}
		}
	}
	if !w.apply(at, c) {
		return fmt.Errorf("unknown change %q", c.Kind)
	}
	w.deaf = true
	return nil
}

// record makes a change. Whatever must survive a restart is altered only this way.
func (w *Window) record(now time.Time, c Change) {
	w.apply(now, c)
	w.changes = append(w.changes, c)
}

// recordFor makes one change for many minions, if there are any.
func (w *Window) recordFor(now time.Time, ids []string, kind ChangeKind, outcome Outcome) {
	if len(ids) > 0 {
		w.record(now, Change{Kind: kind, Minions: ids, Outcome: outcome})
	}
}

func (w *Window) apply(at time.Time, c Change) (known bool) {
	switch c.Kind {
	case Started:
		w.applyStart(c)
	case Paused, Resumed, Stopped, Done:
		w.ending, w.reason, w.paused, w.done = c.Status, c.Reason, c.Kind == Paused, c.Kind == Done
	case Doubted:
		w.doubt = true
		w.applyDoubt()
	case Adopted, Cleared, Joined, Left, Dispatched, Resent, Returned, Ended, Late:
		for _, id := range c.Minions {
			w.applyTo(w.minion(id), at, c)
		}
	default:
		return false
	}
	return true
}

func (w *Window) applyStart(c Change) {
	w.size = c.Slots
	for i := range w.minions {
		w.minions[i].outcome, w.minions[i].up = "", false
	}
	for _, id := range c.Minions {
		m := w.minion(id)
		m.outcome, m.up = Pending, true
	}
	for _, id := range c.Down {
		w.minion(id).outcome = Pending
	}
	w.counts = Counts{Pending: len(c.Minions) + len(c.Down)}
	w.applyDoubt()
}

// applyDoubt takes effect once the batch has started, and its targets are settled.
func (w *Window) applyDoubt() {
	for i := 0; w.doubt && w.size > 0 && i < len(w.minions); i++ {
		if m := &w.minions[i]; m.outcome == Pending && m.slot == nil {
			m.slot = &slot{minion: m}
			heap.Push(&w.slots, m.slot)
		}
	}
}

func (w *Window) applyTo(m *minion, at time.Time, c Change) {
	switch c.Kind {
	case Adopted:
		w.move(m, Running)
	case Cleared, Joined:
		w.vacate(m)
		m.up = true
		if m.rank < w.cursor {
			heap.Push(&w.latecomers, m.rank)
		}
	case Left:
		m.up = false
	case Dispatched:
		w.move(m, Running)
		m.slot = &slot{minion: m, due: at.Add(time.Duration(w.plan.Timeout))}
		heap.Push(&w.slots, m.slot)
	case Late:
		m.late = true
	case Returned, Ended:
		ran := m.outcome == Running
		w.move(m, c.Outcome)
		if w.vacate(m); ran {
			w.rest(m, at)
		}
	default:
	}
}

func (w *Window) move(m *minion, to Outcome) {
	w.counts.Move(m.outcome, to)
	m.outcome = to
}

func (w *Window) vacate(m *minion) {
	if m.slot != nil {
		heap.Remove(&w.slots, m.slot.index)
		m.slot = nil
	}
}

// rest accounts for a slot that a running minion has just left.
func (w *Window) rest(m *minion, at time.Time) {
	if w.plan.Delay > 0 {
		w.resting = append(w.resting, at.Add(time.Duration(w.plan.Delay)))
	}
	switch m.outcome {
	case TimedOut:
		w.silentRun++
	case OK, Failed:
		w.silentRun = 0
	default:
	}
}
