package api

import (
	"errors"
	"fmt"
	"slices"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/wire"
)

var errCursor = errors.New("cursor: it is not from an earlier reply; leave it out to start again")

// fits reports whether a value fits in a reply of its own.
func fits(value any) bool { return len(wire.Encode(value)) < wire.MaxData }

// A budget is what has gone into a reply so far.
type budget int

// admits counts an item, and reports whether it fits. The first always does.
func (b *budget) admits(item any) bool { return b.takes(len(wire.Encode(item)) + 1) }

func (b *budget) takes(size int) bool {
	first := *b == 0
	*b += budget(size)
	return first || *b <= wire.MaxData
}

// pageByID returns the items after the cursor that fit in a reply. The items
// are in order of id, and the cursor is an id, so a list may change between pages.
func pageByID[T any](items []T, cursor string, id func(T) string) bus.Page[T] {
	return pageWithin(0, items, cursor, id)
}

// pageWithin is [pageByID] for a reply of which some is used already.
func pageWithin[T any](used budget, items []T, cursor string, id func(T) string) bus.Page[T] {
	page := bus.Page[T]{Items: []T{}}
	for _, item := range after(items, cursor, id) {
		if !used.admits(item) && id(item) != cursor {
			page.Next = cursor
			break
		}
		page.Items = append(page.Items, item)
		cursor = id(item)
	}
	return page
}

func after[T any](items []T, cursor string, id func(T) string) []T {
	if i := slices.IndexFunc(items, func(item T) bool { return batch.CompareIDs(id(item), cursor) > 0 }); i >= 0 {
		return items[i:]
	}
	return nil
}

// fitting returns as many of some items as still fit in a reply, and says so if that is not all.
func fitting[T any](used *budget, what string, items []T, notices *[]string) []T {
	if i := slices.IndexFunc(items, func(item T) bool { return !used.admits(item) }); i >= 0 {
		notice := fmt.Sprintf("the last %d %s do not fit in a reply, and are left out", len(items)-i, what)
		*notices = append(*notices, notice)
		items = items[:i]
	}
	return append([]T{}, items...)
}
