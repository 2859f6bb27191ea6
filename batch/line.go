package batch

import (
	"cmp"

	"github.com/brine/brine/batch/minheap"
)

// line finds the first minion in order that no full quota holds back.
//
// One that is held back is set aside with that quota. Whenever a quota has
// room, the first of those is back in line, so nobody is looked at over and over.
type line struct {
	cursor int                // Minions from this rank on have not had their turn.
	behind *minheap.Heap[int] // Those that are in line again after the cursor has passed them.
	quotas []quota
}

type quota struct {
	room  int
	aside *minheap.Heap[int]
}

func newRankHeap() *minheap.Heap[int] { return minheap.New(cmp.Compare[int], nil) }

func (w *Window) quotasOf(m *minion) []int {
	if w.plan.QuotasOf == nil {
		return nil
	}
	return w.plan.QuotasOf[m.rank]
}

// next returns the minion whose turn it is, if any.
func (w *Window) next() *minion {
	for w.behind.Len() > 0 {
		if m := &w.minions[w.behind.First()]; w.mayGo(m) {
			return m
		}
		w.recall(&w.minions[w.behind.Pop()])
	}
	for ; w.cursor < len(w.minions); w.cursor++ {
		if m := &w.minions[w.cursor]; w.mayGo(m) {
			return m
		}
	}
	return nil
}

func (m *minion) inLine() bool { return m.up && m.outcome == Pending && m.slot == nil }

func (m *minion) missing() bool { return !m.up && m.outcome == Pending && m.slot == nil }

// mayGo reports whether a minion is in line and its quotas have room. If one has not, it is set aside.
func (w *Window) mayGo(m *minion) bool {
	if !m.inLine() || w.busy[m.id] {
		return false
	}
	for _, i := range w.quotasOf(m) {
		if q := &w.quotas[i]; q.room <= 0 {
			q.aside.Push(m.rank)
			return false
		}
	}
	return true
}

// recall puts back in line the first that is set aside with each of a minion's quotas that has room.
func (w *Window) recall(m *minion) {
	for _, i := range w.quotasOf(m) {
		if q := &w.quotas[i]; q.room > 0 && q.aside.Len() > 0 {
			w.behind.Push(q.aside.Pop())
		}
	}
}

// charge counts a minion's slot against its quotas, or with sign -1 no longer.
func (w *Window) charge(m *minion, sign int) {
	for _, i := range w.quotasOf(m) {
		w.quotas[i].room -= sign
	}
	if sign < 0 {
		w.recall(m)
	}
}

// rejoin gives a minion its place again, if its turn has passed.
func (w *Window) rejoin(m *minion) {
	if m.rank < w.cursor {
		w.behind.Push(m.rank)
	}
}

func (w *Window) sectionOf(m *minion) int {
	if w.plan.Sections == nil {
		return 0
	}
	return w.plan.Sections[m.rank]
}
