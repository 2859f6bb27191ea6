package batch

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/brine/brine/batch/minheap"
)

// Presence is what the master knows of a minion's connection right now.
type Presence int

// The kinds of presence.
const (
	Absent   Presence = iota
	Expected          // Not connected, but the master has only just begun to listen for it.
	Present
)

// recheck is how often a window checks on a minion that it expects.
const recheck = 250 * time.Millisecond

// Effects are what a step asks of the caller: store Changes, then do the rest.
type Effects struct {
	Changes []Change
	Ping    []string
	Probes  []Probe
	// PingBegan says that the presence ping has begun. PingAnswers and ProbeAnswers are the minions that have
	// answered since the last step, each once for each time that it was asked. These three only inform watchers.
	PingBegan                 bool
	PingAnswers, ProbeAnswers []string
	// Freed are the minions that have left their slots, if the window avoids those of others.
	Freed []string
	// WakeAt is when to step again if nothing is heard; zero if it is done, or waits for the caller.
	WakeAt time.Time
}

// A Probe asks how a minion's try stands.
type Probe struct {
	Minion string
	Try
	// Withdraw forbids it to start if it has not yet, and Kill ends it if it has.
	Withdraw, Kill bool
	// Missed counts the probes in a row that went unanswered before this one, and is less than [ProbeLimit].
	// It is 0 while silence does not count, as during a reboot.
	Missed int
}

// A Window runs one batch. It is not safe for concurrent use. Apart from starting, stopping
// and the stage of canary_cover, its work per event does not grow with the targets.
type Window struct {
	plan        Plan
	presence    func(id, sentFor string) Presence
	whyAway     func(id string) string
	minions     []minion
	ranks       map[string]int
	found       int // The rank that was last looked up.
	counts      Counts
	changes     []Change // Made since the last step.
	lastChanges int      // How many changes the last step had, to size the next step's slice.

	ping        pingRound
	size        int                  // Zero until the batch has started.
	slots       *minheap.Heap[*slot] // The running minions.
	resting     []time.Time          // When freed slots may be used again, earliest first.
	section     int                  // The section of the minions with slots.
	lost        map[string][]Change  // The tries that were written off and have not returned, by minion.
	changesLost bool                 // A restore has lost changes, so a pending minion may have run.
	resyncDue   bool                 // Messages may have been lost, so silence so far proves nothing.
	answers     []string             // Who has answered a probe since the last step.
	waitList
	tally
	sharing

	ending   Status // Set once no more minions may start.
	reason   Reason
	paused   bool
	restored bool // Not resumed since.
	killed   bool
	done     bool
}

type minion struct {
	id       string
	rank     int
	outcome  Outcome // Empty if the subset left it out.
	slot     *slot
	up       bool
	awaited  bool // The start waits for its answer to the ping.
	leaving  bool // It has left its slot since the last step.
	deferred bool // The guard has refused it a slot.
}

// New returns the window for a plan. Only within [Window.Step] does it ask for
// the presence of a minion: of any of its agents or, with sentFor, of the one
// that was sent that target's try.
func New(plan Plan, presence func(id, sentFor string) Presence) *Window {
	w := &Window{plan: plan, presence: presence, lost: map[string][]Change{}}
	w.findPending = func(string, int) (bool, bool) { return false, false }
	w.slots = newSlotHeap()
	w.behind = newRankHeap()
	w.setTargets(plan.Targets)
	for _, q := range plan.Quotas {
		w.quotas = append(w.quotas, quota{room: q.Slots, aside: newRankHeap()})
	}
	return w
}

func (w *Window) setTargets(ids []string) {
	w.minions = make([]minion, len(ids))
	w.ranks = make(map[string]int, len(ids))
	w.counts = Counts{}
	for rank, id := range ids {
		w.minions[rank] = minion{id: id, rank: rank, outcome: Pending}
		w.ranks[id] = rank
	}
	if len(ids) > 0 {
		w.counts[Pending] = len(ids)
	}
}

// Enlist gives its targets to a window that has had none, and is barred until then.
func (w *Window) Enlist(now time.Time, ids []string) {
	if len(w.minions) == 0 && w.ending == "" {
		w.record(now, Change{Kind: Enlisted, Minions: ids})
	}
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
	w.keepTime(now)
	if w.size == 0 && w.open() {
		w.awaitPings(now, &fx)
	}
	if w.size > 0 || w.ending != "" {
		w.run(now, &fx)
	}
	if w.ending == "" && w.plan.NotAfter.After(now) {
		fx.wakeBy(now.Add(w.plan.NotAfter.Sub(now)))
	}
	if w.ping.sent > 0 {
		fx.PingAnswers = w.ping.answers
		w.ping.answers = nil
	}
	fx.ProbeAnswers = w.answers
	w.answers = nil
	fx.Changes = w.changes
	w.lastChanges = len(w.changes)
	w.changes = nil
	fx.Freed = w.takeFreed()
	if w.guard != nil {
		w.guard.Stepped()
	}
	return fx
}

// open reports whether more minions may start.
func (w *Window) open() bool { return w.ending == "" && !w.paused && !w.barred }

func (w *Window) run(now time.Time, fx *Effects) {
	if w.done {
		return
	}
	fx.WakeAt = time.Time{}
	w.enforce(now)
	w.checkSlots(now, fx)
	if w.open() {
		w.fillStage(now, fx)
		w.checkSlots(now, fx)
	}
	if w.ending != "" {
		w.closePending(now)
	} else if w.slots.Len() == 0 {
		w.handleIdle(now, fx)
	}
	switch {
	case w.slots.Len() > 0:
		fx.wakeBy(w.slots.First().due)
	case w.counts[Pending] == 0:
		w.finish(now)
		fx.WakeAt = time.Time{}
	}
}

// handleIdle decides whether a batch in which nothing runs waits, pauses, or gives up on its pending minions.
func (w *Window) handleIdle(now time.Time, fx *Effects) {
	if w.waiting > 0 && !w.open() {
		return
	}
	switch {
	case len(w.busy) > 0:
		if !w.blockedNoted {
			reason := fmt.Sprintf("waiting for %s, on which another exclusive job is running", w.Stalled())
			w.record(now, Change{Kind: Blocked, Reason: reason})
		}
	case w.deferred > 0 && w.room() > 0: // The guard says what for.
	case w.waiting > 0:
		if len(w.held) > 0 && fx.WakeAt.IsZero() {
			text := fmt.Sprintf("paused, as failed minions hold their slots (%d)", len(w.held))
			w.pause(now, Reason{ReasonHoldFailed, text})
		}
	case w.lingers(now):
		fx.wakeBy(w.closeAt)
	default:
		w.closePending(now)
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
	taken := Change{Kind: Seated}
	left := Change{Kind: Left}
	held := Change{Kind: Ended, Outcome: Held}
	// Applied one by one, since each bears on who is next, and stored together.
	add := func(c *Change, m *minion) {
		w.applyTo(m, now, *c)
		c.Minions = append(c.Minions, m.id)
	}
	if w.plan.immediate() {
		taken.Kind = Dispatched
	}
	for room := w.room(); len(taken.Minions) < room && w.breach().Code == ""; {
		m := w.candidate()
		if m == nil {
			break
		}
		if w.isHeld(m) {
			add(&held, m)
			continue
		}
		if w.isTaken(m) { // Before its presence is judged, since the other job may be rebooting it.
			w.section = w.sectionOf(m)
			w.busy[m.id] = true
			continue
		}
		presence := w.presence(m.id, "")
		if presence == Expected { // Passing it over would let a restart change the order.
			fx.wakeBy(now.Add(recheck))
			break
		}
		if presence == Absent {
			add(&left, m)
		} else if w.takesSlot(m) {
			add(&taken, m)
		}
	}
	for _, c := range []Change{taken, left, held} {
		if len(c.Minions) > 0 {
			w.changes = append(w.changes, c)
		}
	}
	w.enforce(now)
}

// closePending gives an outcome to every minion that will not get its turn.
func (w *Window) closePending(now time.Time) {
	if w.counts[Pending] == 0 {
		return
	}
	var down, skipped, held []string
	for _, m := range w.minions {
		if m.outcome != Pending || m.slot != nil {
			continue
		}
		switch {
		case m.up || w.size == 0:
			skipped = append(skipped, m.id)
		case w.isHeld(&m):
			held = append(held, m.id)
		default:
			down = append(down, m.id)
		}
	}
	w.recordFor(now, held, Ended, Held)
	w.recordFor(now, down, Ended, Down)
	w.recordFor(now, skipped, Ended, Skipped)
}

func (w *Window) finish(now time.Time) {
	troubles := maps.Clone(w.counts)
	delete(troubles, OK)
	if w.counts[OK] > 0 { // A hold spoils no success, but there must be one.
		delete(troubles, Held)
	}
	status := cmp.Or(w.ending, StatusError)
	reason := Reason{ReasonNotAllOK, troubles.String()}
	if len(troubles) == 0 {
		status = cmp.Or(w.ending, StatusSuccess)
		reason = Reason{ReasonAllOK, w.counts.String()}
	}
	if w.ending != "" {
		reason = Reason{w.reason.Code, strings.TrimSuffix(w.reason.Text+": "+reason.Text, ": ")}
	}
	w.record(now, Change{Kind: Done, Status: status, Reason: reason.Text + w.explanation(), ReasonCode: reason.Code})
}

// Explain has the reason of the batch's end say what is known of why some minions were down or have timed out.
func (w *Window) Explain(whyAway func(id string) string) { w.whyAway = whyAway }

func (w *Window) explanation() string {
	const most = 5
	var causes []string
	for id, outcome := range w.Outcomes() {
		if w.whyAway == nil || outcome != Down && outcome != TimedOut || len(causes) == most {
			continue
		}
		if cause := w.whyAway(id); cause != "" && !slices.Contains(causes, cause) {
			causes = append(causes, cause)
		}
	}
	if causes == nil {
		return ""
	}
	return " (" + strings.Join(causes, ", ") + ")"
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
