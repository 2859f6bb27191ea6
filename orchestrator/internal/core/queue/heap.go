package queue

import (
	"cmp"

	"github.com/brine/brine/batch/minheap"
)

// A jobHeap is a heap of jobs from which any job can be removed. Its zero value is empty, and in the queue's order.
type jobHeap struct {
	entries *minheap.Heap[*entry] // Made at the first push, since most of a lock's heaps are never used.
	// order, if set, comes before the queue's order, which then only breaks ties.
	order func(a, b *job) int
}

// An entry is a job's position in a heap.
type entry struct {
	job   *job
	heap  *jobHeap // Nil while the entry is in no heap.
	index int
}

// first returns nil if the heap is empty.
func (h *jobHeap) first() *job {
	if h.entries == nil || h.entries.Len() == 0 {
		return nil
	}
	return h.entries.First().job
}

// push adds a job by one of its entries, which must be in no heap.
func (h *jobHeap) push(j *job, e *entry) {
	if h.entries == nil {
		h.entries = minheap.New(h.compare, func(moved *entry, index int) { moved.index = index })
	}
	e.job = j
	e.heap = h
	h.entries.Push(e)
}

func (h *jobHeap) compare(a, b *entry) int {
	if h.order != nil {
		return cmp.Or(h.order(a.job, b.job), a.job.compare(b.job))
	}
	return a.job.compare(b.job)
}

func (e *entry) inHeap() bool { return e.heap != nil }

// remove takes the entry out of its heap, if it is in one.
func (e *entry) remove() {
	if e.inHeap() {
		e.heap.entries.Remove(e.index)
		e.heap = nil
	}
}
