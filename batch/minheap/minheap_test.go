package minheap

import (
	"cmp"
	"container/heap"
	"math/rand/v2"
	"testing"
)

type item struct{ key, index int }

// reference is the usual adapter for container/heap.
type reference []*item

func (r reference) Len() int           { return len(r) }
func (r reference) Less(i, j int) bool { return r[i].key < r[j].key }
func (r reference) Swap(i, j int)      { r[i], r[j] = r[j], r[i] }
func (r *reference) Push(x any)        { *r = append(*r, x.(*item)) }

func (r *reference) Pop() any {
	last := (*r)[len(*r)-1]
	*r = (*r)[:len(*r)-1]
	return last
}

func TestEqualItemsAreOrderedAsContainerHeapOrdersThem(t *testing.T) {
	const keys = 5 // So few that most items have an equal.
	random := rand.New(rand.NewPCG(1, 2))
	byKey := func(a, b *item) int { return cmp.Compare(a.key, b.key) }
	h := New(byKey, func(it *item, index int) { it.index = index })
	var want reference
	for step := range 5000 {
		switch action := random.IntN(6); {
		case action < 3 || len(want) == 0:
			it := &item{key: random.IntN(keys), index: -1}
			h.Push(it)
			heap.Push(&want, it)
		case action == 3:
			if h.Pop() != heap.Pop(&want) {
				t.Fatalf("step %d: Pop returned another item", step)
			}
		case action == 4:
			index := random.IntN(len(want))
			if h.Remove(index) != heap.Remove(&want, index) {
				t.Fatalf("step %d: Remove returned another item", step)
			}
		default:
			index := random.IntN(len(want))
			want[index].key = random.IntN(keys)
			h.Fix(index)
			heap.Fix(&want, index)
		}
		if h.Len() != len(want) || len(want) > 0 && h.First() != want[0] {
			t.Fatalf("step %d: the length or the first item differs", step)
		}
		for index, it := range want {
			if it.index != index {
				t.Fatalf("step %d: the item at %d was told %d", step, index, it.index)
			}
		}
	}
}

func TestPushAndPopDoNotAllocate(t *testing.T) {
	h := New(cmp.Compare[int], nil)
	allocations := testing.AllocsPerRun(10, func() {
		for n := 2000; n > 1000; n-- { // The runtime boxes small integers for free.
			h.Push(n)
		}
		for h.Len() > 0 {
			h.Pop()
		}
	})
	if allocations > 0 {
		t.Errorf("%v allocations in a heap that had room", allocations)
	}
}
