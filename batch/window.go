package batch

import (
	"cmp"
	"container/heap"
	"fmt"
	"iter"
	"maps"
	"time"
)

// Presence is what the master knows of a minion's connection right now.
type Presence int

// The kinds of presence.
const (
	Absent   Presence = iota
	Expected          // Not connected, but the master has only just begun to listen for it.
	Present
)

// recheck is how often a window looks again at a minion that it expects.
const recheck = 250 * time.Millisecond

// Effects are what a step asks of the caller: store Changes, then do the rest.
type Effects struct {
	Changes []Change
	Ping    []string
	Probe   []string
	// Withdraw is a probe that also forbids the call to start if it has not yet.
	Withdraw []string
	// WakeAt is when to step again if nothing is heard; zero if it is done, or paused with nothing running.
	WakeAt time.Time
}

// A Window runs one batch. It is not safe for concurrent use. Apart from
// starting and stopping, its work per event does not grow with the targets.
type Window struct {
	plan     Plan
	presence func(id string) Presence
	minions  []minion
	ranks    map[string]int
	found    int // The rank that was last looked up.
	counts   Counts
	changes  []Change // Made since the last step.

	ping       pingRound
	size       int         // Zero until the batch has started.
	cursor     int         // Minions from this rank on have not had their turn.
	latecomers rankHeap    // Those that joined after the cursor had passed them.
	slots      slotHeap    // The running minions.
	resting    []time.Time // When freed slots may be used again, earliest first.
	silentRun  int         // Time-outs since the last return.
	doubt      bool        // Changes have been lost.
	deaf       bool        // Silence so far proves nothing.

	ending Status // Set once nothing more may start.
	reason string
	paused bool
	done   bool
}

type minion struct {
	id      string
	rank    int
	outcome Outcome // Empty if the subset left it out.
	slot    *slot
	up      bool
	awaited bool // The start waits for its answer to the ping.
	late    bool
}

// New returns the window for a plan. It consults presence only within [Window.Step].
func New(plan Plan, presence func(id string) Presence) *Window {
	n := len(plan.Targets)
	w := &Window{plan: plan, presence: presence, minions: make([]minion, n), ranks: make(map[string]int, n), counts: Counts{Pending: n}}
	for rank, id := range plan.Targets {
		w.minions[rank], w.ranks[id] = minion{id: id, rank: rank, outcome: Pending}, rank
	}
	return w
}

// minion finds a target. Most are asked for twice in a row, or in order, so it
// first looks beside the last: in a large fleet the map is not in the CPU's cache.
func (w *Window) minion(id string) *minion {
	for rank := w.found; rank < min(w.found+2, len(w.minions)); rank++ {
		if w.minions[rank].id == id {
			w.found = rank
			return &w.minions[rank]
		}
	}
	rank, ok := w.ranks[id]
	if !ok {
		return nil
	}
	w.found = rank
	return &w.minions[rank]
}

// Step acts on all that the window has been told, and on the time.
func (w *Window) Step(now time.Time) Effects {
	var fx Effects
	if w.size == 0 && w.ending == "" && !w.paused {
		w.awaitPings(now, &fx)
	}
	if w.size > 0 || w.ending != "" {
		w.run(now, &fx)
	}
	fx.Changes, w.changes = w.changes, nil
	return fx
}

func (w *Window) run(now time.Time, fx *Effects) {
	if w.done {
		return
	}
	fx.WakeAt = time.Time{}
	w.checkSlots(now, fx)
	if limit := max(w.size, 3); w.ending == "" && w.silentRun >= limit && w.next() != nil {
		w.stop(now, StatusError, fmt.Sprintf("stopped after %d time-outs in a row", w.silentRun))
		w.checkSlots(now, fx)
	}
	if w.ending == "" && !w.paused {
		w.fill(now, fx)
	}
	if w.ending != "" || len(w.slots) == 0 && w.next() == nil {
		w.closePending(now)
	}
	switch {
	case len(w.slots) > 0:
		fx.wakeBy(w.slots[0].due)
	case w.counts[Pending] == 0:
		w.finish(now)
		fx.WakeAt = time.Time{}
	}
}

func (fx *Effects) wakeBy(t time.Time) {
	if fx.WakeAt.IsZero() || t.Before(fx.WakeAt) {
		fx.WakeAt = t
	}
}

// fill gives free slots to the next minions in order.
func (w *Window) fill(now time.Time, fx *Effects) {
	for len(w.resting) > 0 && !w.resting[0].After(now) {
		w.resting = w.resting[1:]
	}
	if len(w.resting) > 0 {
		fx.wakeBy(w.resting[0])
	}
	free := w.size - len(w.slots) - len(w.resting)
	if w.plan.Waves && free < w.size {
		return
	}
	var chosen, gone []string
	for m := w.next(); m != nil && len(chosen) < free; m = w.next() {
		presence := w.presence(m.id)
		if presence == Expected { // Passing it over would let a restart change the order.
			fx.wakeBy(now.Add(recheck))
			break
		}
		if presence == Present {
			chosen = append(chosen, m.id)
		} else {
			gone = append(gone, m.id)
		}
		m.up = false // Out of line, so that next moves on.
	}
	w.recordFor(now, gone, Left, "")
	w.recordFor(now, chosen, Dispatched, "")
}

// next returns the minion whose turn it is, if any.
func (w *Window) next() *minion {
	for len(w.latecomers) > 0 {
		if m := &w.minions[w.latecomers[0]]; m.inLine() {
			return m
		}
		heap.Pop(&w.latecomers)
	}
	for ; w.cursor < len(w.minions); w.cursor++ {
		if m := &w.minions[w.cursor]; m.inLine() {
			return m
		}
	}
	return nil
}

func (m *minion) inLine() bool { return m.up && m.outcome == Pending && m.slot == nil }

// closePending gives an outcome to every minion that will not get its turn.
func (w *Window) closePending(now time.Time) {
	if w.counts[Pending] == 0 {
		return
	}
	var down, skipped []string
	for _, m := range w.minions {
		switch {
		case m.outcome != Pending || m.slot != nil:
		case m.up || w.size == 0:
			skipped = append(skipped, m.id)
		default:
			down = append(down, m.id)
		}
	}
	w.recordFor(now, down, Ended, Down)
	w.recordFor(now, skipped, Ended, Skipped)
}

func (w *Window) finish(now time.Time) {
	troubles := maps.Clone(w.counts)
	delete(troubles, OK)
	status, reason := cmp.Or(w.ending, StatusError), troubles.String()
	if len(troubles) == 0 {
		status, reason = cmp.Or(w.ending, StatusSuccess), w.counts.String()
	}
	if w.ending != "" {
		reason = w.reason + ": " + reason
	}
	w.record(now, Change{Kind: Done, Status: status, Reason: reason})
}

// Counts returns a copy of the number of targets with each outcome.
func (w *Window) Counts() Counts { return maps.Clone(w.counts) }

// Outcome returns a minion's outcome, which is empty if it is not a target.
func (w *Window) Outcome(id string) Outcome {
	if m := w.minion(id); m != nil {
		return m.outcome
	}
	return ""
}

// Outcomes yields every target in order.
func (w *Window) Outcomes() iter.Seq2[string, Outcome] {
	return func(yield func(string, Outcome) bool) {
		for _, m := range w.minions {
			if m.outcome != "" && !yield(m.id, m.outcome) {
				return
			}
		}
	}
}
