package dashboard

import (
	"cmp"
	"context"

	"github.com/brine/brine/bus"
)

type safetyPage struct {
	Freezes  table[bus.Freeze]               `json:"freezes"`
	Holds    table[sharing[bus.Restriction]] `json:"holds"`
	Cleanups table[sharing[bus.Cleanup]]     `json:"cleanups"`
	Policies table[bus.Policy]               `json:"policies"`
}

// sharing is one thing, and all the minions that have it.
type sharing[T any] struct {
	Shared  T        `json:"shared"`
	Minions []string `json:"minions"`
}

// group gathers the minions whose items are the same, but for the minion. It keeps their order.
func group[Item any, T comparable](items []Item, split func(Item) (minion string, rest T)) (groups []sharing[T]) {
	places := map[T]int{}
	for _, item := range items {
		minion, rest := split(item)
		if _, known := places[rest]; !known {
			places[rest] = len(groups)
			groups = append(groups, sharing[T]{Shared: rest})
		}
		groups[places[rest]].Minions = append(groups[places[rest]].Minions, minion)
	}
	return groups
}

func listSafety(ctx context.Context, v viewer) (page safetyPage, err error) {
	freezes, freezesErr := v.Freezes(ctx)
	holds, holdsErr := v.Holds(ctx)
	cleanups, cleanupsErr := v.Cleanups(ctx)
	var policies []bus.Policy
	if v.seesFleet {
		policies, err = v.Policies(ctx)
	}
	held := group(holds, func(h bus.Hold) (string, bus.Restriction) { return h.Minion, h.Restriction })
	owing := group(cleanups, func(c bus.Cleanup) (string, bus.Cleanup) {
		minion := c.Minion
		c.Minion = ""
		c.Since = bus.Time{} // It differs for each, and the job says about when.
		return minion, c
	})
	return safetyPage{
		Freezes:  pageOf(freezes, v.query.Get("freezes")),
		Holds:    pageOf(held, v.query.Get("holds")),
		Cleanups: pageOf(owing, v.query.Get("cleanups")),
		Policies: pageOf(policies, v.query.Get("policies")),
	}, cmp.Or(freezesErr, holdsErr, cleanupsErr, err)
}
