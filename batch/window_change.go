package batch

import (
	"fmt"
	"slices"
	"time"
)

// A Change is one fact about a batch. The changes so far, or any prefix of
// them, are all that is needed to rebuild its window.
type Change struct {
	Kind    ChangeKind `json:"kind"`
	Minions []string   `json:"minions,omitempty"`
	Down    []string   `json:"down,omitempty"`
	Slots   int        `json:"slots,omitempty"`
	Size    Size       `json:"size,omitempty"`
	Try
	Next    Try     `json:"next,omitzero"`
	Outcome Outcome `json:"outcome,omitempty"`
	// Lost says that the try was written off, and that its return may still come.
	Lost   bool   `json:"lost,omitempty"`
	Status Status `json:"status,omitempty"`
	// Reason, where a try has failed, stands in for a return that there is not.
	Reason string `json:"reason,omitempty"`
	// ReasonCode goes with a reason for which the job pauses, stops, waits or ends.
	ReasonCode ReasonCode `json:"reason_code,omitempty"`
	// Unchanged says that the try has changed nothing, by its own account.
	Unchanged bool `json:"unchanged,omitempty"`
	// Overdue says that the slot deadline has failed a call which has a return, from Try or else from the attempt
	// before. Reason then goes beside that return.
	Overdue bool `json:"overdue,omitempty"`
	// Unrun says that the try has never started. Only a plan with cleanups says so.
	Unrun bool `json:"unrun,omitempty"`
	// By is who has resumed or resized the job.
	By string `json:"by,omitempty"`
}

// A ChangeKind says what happened, and so which fields of a [Change] are set.
type ChangeKind string

// The kinds of change.
const (
	// Enlisted: a batch that had no targets, as it was to borrow them, has Minions.
	Enlisted ChangeKind = "enlisted"
	// Started: Minions are up and Down are not; any others are no longer targets. The window has Slots.
	Started ChangeKind = "started"
	// Joined: Minions were down and have turned up.
	Joined ChangeKind = "joined"
	// Left: Minions were gone when their turn came.
	Left ChangeKind = "left"
	// Dispatched: Minions take a slot each. The caller sends them their first try.
	Dispatched ChangeKind = "dispatched"
	// Seated: Minions take a slot each, and their first try is Called later.
	Seated ChangeKind = "seated"
	// Called: the caller sends Try of the one minion in Minions.
	Called ChangeKind = "called"
	// Resent: that try was never seen. The caller sends it again.
	Resent ChangeKind = "resent"
	// Advanced: the one minion in Minions is past Try, and at Next. If that ends a call, it has an Outcome.
	// A plan with a single try has no such change: Returned or Ended says it all.
	Advanced ChangeKind = "advanced"
	// Returned: the one minion in Minions ends with Outcome and a return.
	Returned ChangeKind = "returned"
	// Ended: Minions end with Outcome and no return.
	Ended ChangeKind = "ended"
	// Late: Try of the one minion in Minions has returned after all. It keeps its Outcome.
	Late ChangeKind = "late"
	// Chosen: Minions join the stage of canary_cover, as Reason says.
	Chosen ChangeKind = "chosen"
	// Passed: a canary stage has succeeded, as Reason says. With a Status, that pauses the batch.
	Passed ChangeKind = "passed"
	// Paused: no more minions start, for Reason, until Resumed.
	Paused ChangeKind = "paused"
	// Resumed ends a pause, and frees the slots that failures hold.
	Resumed ChangeKind = "resumed"
	// Resized: the window is Size, which makes Slots if the batch has started.
	Resized ChangeKind = "resized"
	// Lingering: only minions that are down are left, and the wait for them begins.
	Lingering ChangeKind = "lingering"
	// Blocked: nothing runs, because other jobs have the minions that are next, as Reason says.
	Blocked ChangeKind = "blocked"
	// Doubted: the changes after this one were lost, so any pending minion may have
	// been sent its first try. Each holds a slot until it is Adopted, Cleared or has ended.
	Doubted ChangeKind = "doubted"
	// Adopted: the one minion in Minions was unconfirmed since Doubted, and has begun.
	Adopted ChangeKind = "adopted"
	// Cleared: the one minion in Minions was unconfirmed since Doubted, and has not.
	Cleared ChangeKind = "cleared"
	// Stopped: no more minions start, for Reason, and the job will end with Status.
	Stopped ChangeKind = "stopped"
	// Killed: nor do any more calls, and those that run are ended.
	Killed ChangeKind = "killed"
	// Done: the job ends with Status and Reason. Only Late can follow.
	Done ChangeKind = "done"
)

// Replay applies a stored change, made at the given time, to a window that has
// not stepped yet. Its first step probes whatever was running.
func (w *Window) Replay(at time.Time, c Change) error {
	for _, id := range slices.Concat(c.Minions, c.Down) {
		m := w.minion(id)
		if m == nil && c.Kind != Enlisted {
			return fmt.Errorf("change %q names %q, which is not a target", c.Kind, id)
		}
		if c.Kind == Chosen && w.cover == nil {
			return fmt.Errorf("change %q names %q outside the stage of canary_cover", c.Kind, id)
		}
		needsTry := c.Kind == Called || c.Kind == Resent || c.Kind == Advanced
		if needsTry && (m.slot == nil || m.slot.try.Call == len(w.plan.Calls)) {
			return fmt.Errorf("change %q names %q, which is not running", c.Kind, id)
		}
	}
	if !w.apply(at, c) {
		return fmt.Errorf("unknown change %q", c.Kind)
	}
	w.resyncDue = true
	return nil
}

// record makes a change. Whatever must survive a restart is altered only this way.
func (w *Window) record(now time.Time, c Change) {
	w.apply(now, c)
	if w.changes == nil {
		w.changes = make([]Change, 0, w.lastChanges)
	}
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
	case Enlisted:
		w.setTargets(c.Minions)
	case Started:
		w.applyStart(c)
	case Paused, Resumed, Stopped, Done:
		w.ending = c.Status
		w.reason = Reason{c.ReasonCode, c.Reason}
		w.paused = c.Kind == Paused
		w.done = c.Kind == Done
		if c.Kind == Resumed {
			w.restored = false
			w.releaseHeld()
		}
	case Chosen:
		for _, id := range c.Minions {
			w.cover.canaries = append(w.cover.canaries, w.minion(id))
		}
	case Passed:
		if w.cover != nil {
			w.passCover()
		} else {
			w.stages = w.stages[min(1, len(w.stages)):]
		}
		if c.Status == StatusPaused {
			w.paused = true
			w.reason = Reason{c.ReasonCode, c.Reason}
		}
	case Resized:
		w.plan.Window = c.Size
		w.size = c.Slots
	case Lingering:
		w.closeAt = at.Add(time.Duration(w.plan.WaitForDown))
	case Blocked:
		w.blockedNoted = true
	case Killed:
		w.killed = true
	case Doubted:
		w.changesLost = true
		w.restored = true
		w.seatUnconfirmed()
	case Adopted, Cleared, Joined, Left, Dispatched, Seated, Called, Resent, Advanced, Returned, Ended, Late:
		for _, id := range c.Minions {
			w.applyTo(w.minion(id), at, c)
		}
	default:
		return false
	}
	return true
}

// releaseHeld frees the slots that failed minions hold.
func (w *Window) releaseHeld() {
	for _, m := range w.held {
		w.charge(m, -1)
	}
	w.held = nil
}

func (w *Window) applyStart(c Change) {
	for i := range w.minions {
		w.minions[i].outcome = ""
		w.minions[i].up = false
	}
	for _, id := range c.Minions {
		m := w.minion(id)
		m.outcome = Pending
		m.up = true
	}
	for _, id := range c.Down {
		w.minion(id).outcome = Pending
	}
	up, down := len(c.Minions), len(c.Down)
	w.size = c.Slots
	w.counts = Counts{Pending: up + down}
	w.tally = tally{answered: up, targets: up + down, waiting: up, missing: down, stages: w.plan.stages(up)}
	w.cover = w.newCover()
	w.seatUnconfirmed()
}

// seatUnconfirmed gives every pending minion a slot if changes were lost, since any may have been sent its first try.
// It waits until the batch has started, and its targets are settled.
func (w *Window) seatUnconfirmed() {
	if !w.changesLost || w.size <= 0 {
		return
	}
	for i := range w.minions {
		if m := &w.minions[i]; m.outcome == Pending && m.slot == nil {
			w.count(m, -1)
			w.occupy(m, time.Time{})
			m.slot.sent = true
		}
	}
}

func (w *Window) applyTo(m *minion, at time.Time, c Change) {
	w.count(m, -1)
	switch c.Kind {
	case Adopted:
		w.move(m, Running)
		w.section = w.sectionOf(m)
		m.slot.since = at
		m.slot.began = at
		m.slot.opened = at // The true time was lost.
	case Cleared, Joined:
		w.vacate(m)
		m.up = true
		w.rejoin(m)
	case Left:
		m.up = false
		w.dropCanary(m, false)
	case Dispatched, Seated:
		w.move(m, Running)
		due := at
		if c.Kind == Dispatched { // Known now, it spares the slot a trip up the heap and down again.
			due = at.Add(time.Duration(w.plan.Timeout))
		}
		w.occupy(m, due)
		w.blockedNoted = false
		w.section = w.sectionOf(m)
		m.slot.since = at.Add(w.plan.splay(m.id))
		if c.Kind == Dispatched {
			w.noteSent(m.slot, at)
		}
	case Called, Resent:
		w.noteSent(m.slot, at)
	case Advanced:
		w.advance(m.slot, at, c)
	case Late:
		w.lost[m.id] = slices.DeleteFunc(w.lost[m.id], func(lost Change) bool { return lost.Try == c.Try })
		if len(w.lost[m.id]) == 0 {
			delete(w.lost, m.id)
		}
	default:
		w.end(m, at, c)
	}
	if c.Lost {
		w.lost[m.id] = append(w.lost[m.id], c)
	}
	w.count(m, +1)
}

func (w *Window) move(m *minion, to Outcome) {
	w.counts.Move(m.outcome, to)
	m.outcome = to
}

func (w *Window) occupy(m *minion, due time.Time) {
	m.slot = &slot{minion: m, due: due}
	w.slots.Push(m.slot)
	w.charge(m, +1)
}

func (w *Window) vacate(m *minion) {
	if m.slot != nil {
		w.slots.Remove(m.slot.index)
		m.slot = nil
		if w.taken != nil {
			m.leaving = true
			w.freed = append(w.freed, m.id)
		}
		w.charge(m, -1)
	}
}

// end gives a minion its outcome, and accounts for the slot that it leaves.
func (w *Window) end(m *minion, at time.Time, c Change) {
	ran := m.outcome == Running
	outcome := c.Outcome
	idle := ran && outcome == OK && m.slot.idle
	if idle {
		w.idle++
	}
	w.dropCanary(m, outcome == OK && !idle)
	// A failure with no word from the minion is a reboot that it has not come back from.
	lostInReboot := ran && outcome == Failed && (c.Lost || m.slot.away)
	if lostInReboot || ran && outcome == TimedOut {
		w.silentRun++
	} else if ran && (outcome == OK || outcome == Failed) {
		w.silentRun = 0
	}
	if outcome.failure() && (m.slot == nil || m.slot.verdict == "") {
		w.failures++
	}
	w.move(m, outcome)
	w.vacate(m)
	switch {
	case outcome.failure() && w.plan.HoldFailed:
		w.held = append(w.held, m)
		w.charge(m, +1)
	case ran && w.plan.Delay > 0:
		w.resting = append(w.resting, at.Add(time.Duration(w.plan.Delay)))
	}
}
