package batch

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/brine/brine/batch/target"
)

// cover is the stage of canary_cover, in which only its canaries may start.
// It lasts until each value has had a success, or has no minion left that could run.
//
// A value is an index into [Groups.Covers].
type cover struct {
	holders [][]*minion // By value, in the batch's order. Those that have ended leave from the front.
	rarest  []int       // All values, those with the fewest holders first.
	proven  []bool      // By value: a minion that has it has run a call, and is ok.
	// canaries are those that were chosen, and are ready or have a slot.
	canaries []*minion
}

// newCover returns nil for a plan without canary_cover.
func (w *Window) newCover() *cover {
	values := len(w.plan.Covers)
	if values == 0 {
		return nil
	}
	c := &cover{holders: make([][]*minion, values), proven: make([]bool, values)}
	for rank := range w.minions {
		for _, value := range w.plan.CoversOf[rank] {
			c.holders[value] = append(c.holders[value], &w.minions[rank])
		}
	}
	for value := range values {
		c.rarest = append(c.rarest, value)
	}
	slices.SortStableFunc(c.rarest, func(a, b int) int { return cmp.Compare(len(c.holders[a]), len(c.holders[b])) })
	return c
}

// fillStage is [Window.fill], repeated while that changes the cover: a canary that is gone at its turn
// leaves its place to another, or ends the stage.
func (w *Window) fillStage(now time.Time, fx *Effects) {
	for w.cover != nil && w.open() {
		made := len(w.changes)
		w.chooseCanaries(now)
		if w.open() {
			w.fill(now, fx)
		}
		if len(w.changes) == made {
			return
		}
	}
	if w.open() {
		w.fill(now, fx)
	}
}

// chooseCanaries finds a canary for each value that is not proven, and has none.
// The rarest values go first, since their minions bring common values with them.
func (w *Window) chooseCanaries(now time.Time) {
	claims := w.claims()
	var chosen []*minion
	for _, value := range w.cover.rarest {
		if claims[value] > 0 {
			continue
		}
		m := w.bestHolder(value, claims)
		if m == nil {
			w.passOver(now, value)
			continue
		}
		chosen = append(chosen, m)
		w.claim(claims, m, +1)
	}
	var ids []string
	for _, m := range w.withoutSpares(chosen, claims) {
		ids = append(ids, m.id)
	}
	if len(ids) > 0 {
		reason := "canary_cover has chosen " + target.Names(ids)
		if gaps := w.gaps(); gaps != "" {
			reason += "; " + gaps
		}
		w.record(now, Change{Kind: Chosen, Minions: ids, Reason: reason})
	}
	w.enforce(now)
}

// claims counts, by value, the canaries that have it, and one more if it is proven.
func (w *Window) claims() []int {
	claims := make([]int, len(w.cover.proven))
	for value, proven := range w.cover.proven {
		if proven {
			claims[value]++
		}
	}
	for _, m := range w.cover.canaries {
		w.claim(claims, m, +1)
	}
	return claims
}

func (w *Window) claim(claims []int, m *minion, sign int) {
	for _, value := range w.plan.CoversOf[m.rank] {
		claims[value] += sign
	}
}

// maxWeighed bounds the search for a better canary, once one is found. Where most minions have nothing to do,
// each of them is a canary in turn.
const maxWeighed = 256

// bestHolder returns the first of the minions with a value that bring the most unclaimed values, if any can run.
// One for which the stage would have to wait is the last resort.
func (w *Window) bestHolder(value int, claims []int) (best *minion) {
	most := 0
	bestWaits := true
	weighed := 0
	for _, m := range w.cover.holders[value] {
		if weighed >= maxWeighed && !bestWaits {
			break
		}
		if !m.ready() {
			continue
		}
		weighed++
		gain := 0
		for _, other := range w.plan.CoversOf[m.rank] {
			if claims[other] == 0 {
				gain++
			}
		}
		if gain <= most && !bestWaits || w.isHeld(m) || w.isGone(m) {
			continue
		}
		waits := w.isTaken(m) || w.guard != nil && w.guard.IsFrozen(m.id)
		if bestWaits && !waits || waits == bestWaits && gain > most {
			best, most, bestWaits = m, gain, waits
		}
	}
	return best
}

// isGone does not count a minion that another job has, since that job may be rebooting it.
func (w *Window) isGone(m *minion) bool { return !w.isTaken(m) && w.presence(m.id, "") == Absent }

// passOver gives their turn to the ready minions of a value, all of which are held or gone.
// Otherwise the end of a hold would let them all start with no canary.
func (w *Window) passOver(now time.Time, value int) {
	var held, gone []string
	for _, m := range w.cover.holders[value] {
		switch {
		case !m.ready():
		case w.isHeld(m):
			held = append(held, m.id)
		default:
			gone = append(gone, m.id)
		}
	}
	w.recordFor(now, held, Ended, Held)
	w.recordFor(now, gone, Left, "")
}

// withoutSpares drops the minions all of whose values later choices have brought too, and puts the rest in order.
func (w *Window) withoutSpares(chosen []*minion, claims []int) (needed []*minion) {
	claimedOnce := func(value int) bool { return claims[value] == 1 }
	for _, m := range chosen {
		if slices.ContainsFunc(w.plan.CoversOf[m.rank], claimedOnce) {
			needed = append(needed, m)
		} else {
			w.claim(claims, m, -1)
		}
	}
	slices.SortFunc(needed, func(a, b *minion) int { return cmp.Compare(a.rank, b.rank) })
	return needed
}

// nextCanary is [Window.next] during the stage. It leaves the wait list as it is, for the rest of the batch.
func (w *Window) nextCanary() *minion {
	isFull := func(i int) bool { return w.quotas[i].room <= 0 }
	for _, m := range w.cover.canaries {
		if m.ready() && !m.deferred && !w.busy[m.id] && !slices.ContainsFunc(w.quotasOf(m), isFull) {
			return m
		}
	}
	return nil
}

// dropCanary notes that a minion has ended or is gone, and whether it has proven its values.
func (w *Window) dropCanary(m *minion, proves bool) {
	if w.cover == nil {
		return
	}
	w.cover.canaries = slices.DeleteFunc(w.cover.canaries, func(canary *minion) bool { return canary == m })
	for _, value := range w.plan.CoversOf[m.rank] {
		w.cover.proven[value] = w.cover.proven[value] || proves
		holders := w.cover.holders[value]
		for len(holders) > 0 && holders[0].outcome != Pending && holders[0].outcome != Running {
			holders = holders[1:]
		}
		w.cover.holders[value] = holders
	}
}

// isCovered reports whether the stage has nothing left to run.
func (w *Window) isCovered() bool {
	if len(w.cover.canaries)+w.slots.Len() > 0 {
		return false
	}
	for value, holders := range w.cover.holders {
		if !w.cover.proven[value] && slices.ContainsFunc(holders, (*minion).ready) {
			return false
		}
	}
	return true
}

// gaps tells of the values that are not proven, and have no minion left that could prove them.
func (w *Window) gaps() string {
	mayProve := func(m *minion) bool { return m.ready() || m.slot != nil }
	var names []string
	for value, holders := range w.cover.holders {
		if !w.cover.proven[value] && !slices.ContainsFunc(holders, mayProve) {
			names = append(names, fmt.Sprintf("%q", w.plan.Covers[value]))
		}
	}
	if names == nil {
		return ""
	}
	return "no canary has " + target.Names(names) + ", since all such minions are down, held or have nothing to do"
}

// passCover ends the stage. Stages are cumulative, so those of canary that it has filled go with it.
func (w *Window) passCover() {
	w.cover = nil
	w.stages = slices.DeleteFunc(w.stages, func(size int) bool { return size <= w.proofs() })
}
