package jobs

import "cmp"

// timerHeap holds every job in memory, the one that is due first on top.
// Among equals that is the first in the queue's order, so that it has the first pick of a freed minion.
type timerHeap []*job

func (h timerHeap) Len() int { return len(h) }

func (h timerHeap) Less(i, j int) bool {
	return cmp.Or(h[i].wakeAt.Compare(h[j].wakeAt), h[i].compare(h[j])) < 0
}

func (h timerHeap) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].timer, h[j].timer = i, j
}

func (h *timerHeap) Push(x any) {
	j := x.(*job)
	j.timer, *h = len(*h), append(*h, j)
}

func (h *timerHeap) Pop() any {
	last := len(*h) - 1
	j := (*h)[last]
	(*h)[last], *h = nil, (*h)[:last]
	return j
}
