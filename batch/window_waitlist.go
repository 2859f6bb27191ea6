package batch

import (
	"cmp"

	"github.com/brine/brine/batch/minheap"
)

// waitList finds the first minion in order that no full quota holds back.
//
// A minion that is held back is set aside with that quota. Whenever a quota has room,
// its first such minion returns to the wait list, so no minion is checked over and over.
type waitList struct {
	cursor int                // Minions from this rank on have not had their turn.
	behind *minheap.Heap[int] // The ranks that wait again after the cursor has passed them.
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

// candidate is next, but stays within the canaries of a cover, and within the section that is unfinished.
func (w *Window) candidate() *minion {
	if w.cover != nil {
		return w.nextCanary()
	}
	m := w.next()
	sectionUnfinished := w.slots.Len()+len(w.held)+len(w.busy)+w.deferred > 0
	if m == nil || sectionUnfinished && w.sectionOf(m) != w.section {
		return nil
	}
	return m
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

func (m *minion) ready() bool { return m.up && m.outcome == Pending && m.slot == nil }

func (m *minion) missing() bool { return !m.up && m.outcome == Pending && m.slot == nil }

// mayGo reports whether a minion is ready and its quotas have room. If a quota is full, the minion is set aside.
func (w *Window) mayGo(m *minion) bool {
	if !m.ready() || m.deferred || w.busy[m.id] {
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

// recall takes each of a minion's quotas that has room, and returns the first that it has set aside to the wait list.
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

// rejoin gives a minion its position in the wait list again, if its turn has passed.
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
