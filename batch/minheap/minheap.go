// Package minheap is a typed heap over [container/heap].
//
// Equal items come out in the order that container/heap gives them, and no item is boxed in an interface.
package minheap

import "container/heap"

// A Heap keeps its least item first. It is not safe for concurrent use.
type Heap[T any] struct{ adapter adapter[T] }

// New returns an empty heap, ordered by compare as [slices.SortFunc] would order it.
//
// If moved is not nil, it is told an item's index when the item is pushed, and whenever that index changes.
// [Heap.Remove] and [Heap.Fix] take that index. It means nothing once the item has left the heap.
func New[T any](compare func(a, b T) int, moved func(item T, index int)) *Heap[T] {
	return &Heap[T]{adapter[T]{compare: compare, moved: moved}}
}

// Len returns the number of items.
func (h *Heap[T]) Len() int { return len(h.adapter.items) }

// First returns the least item. The heap must not be empty.
func (h *Heap[T]) First() T { return h.adapter.items[0] }

// Push adds an item.
func (h *Heap[T]) Push(item T) {
	h.adapter.items = append(h.adapter.items, item)
	h.adapter.reportIndex(h.Len() - 1)
	heap.Push(&h.adapter, nil)
}

// Pop removes and returns the least item. The heap must not be empty.
func (h *Heap[T]) Pop() T {
	item := h.First()
	heap.Pop(&h.adapter)
	return item
}

// Remove removes and returns the item at an index.
func (h *Heap[T]) Remove(index int) T {
	item := h.adapter.items[index]
	heap.Remove(&h.adapter, index)
	return item
}

// Fix restores the order after the item at an index has changed.
func (h *Heap[T]) Fix(index int) { heap.Fix(&h.adapter, index) }

// adapter implements [heap.Interface]. Its Push and Pop pass no item, since putting one in an `any` may allocate.
type adapter[T any] struct {
	items   []T
	compare func(a, b T) int
	moved   func(item T, index int)
}

func (a *adapter[T]) Len() int { return len(a.items) }

func (a *adapter[T]) Less(i, j int) bool { return a.compare(a.items[i], a.items[j]) < 0 }

func (a *adapter[T]) Swap(i, j int) {
	a.items[i], a.items[j] = a.items[j], a.items[i]
	a.reportIndex(i)
	a.reportIndex(j)
}

// Push does nothing, because [Heap.Push] has already appended the item.
func (a *adapter[T]) Push(any) {}

func (a *adapter[T]) Pop() any {
	last := len(a.items) - 1
	clear(a.items[last:]) // Lets the item be collected.
	a.items = a.items[:last]
	return nil
}

func (a *adapter[T]) reportIndex(index int) {
	if a.moved != nil {
		a.moved(a.items[index], index)
	}
}
