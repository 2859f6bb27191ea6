package nodes

import (
	"maps"
	"slices"

	"github.com/brine/brine/bus"
)

// resolveDeadlocks finds out which loans last until some waiting request is served.
//
// Such a request overtakes others, and must do without the loans that wait for it alone.
// If loans are all in each other's way, the last of their requests must do without all of them.
// That request goes to another provider, or else it fails and its workflow gives its machines back.
func (d *round) resolveDeadlocks() {
	open := d.Open()
	stuck := map[string][]Wait{} // By loan.
	for _, loan := range open {
		if loan.State != bus.LoanFulfilled {
			continue
		}
		for _, wait := range d.world.Awaited(loan) {
			stuck[loan.ID] = append(stuck[loan.ID], wait)
			for _, id := range wait {
				d.unblocks[id] = true
			}
			if len(wait) == 1 {
				d.without[wait[0]] = append(d.without[wait[0]], loan.ID)
			}
		}
	}
	d.keepEndless(stuck)
	awaited := slices.Concat(slices.Concat(slices.Collect(maps.Values(stuck))...)...)
	for _, r := range slices.Backward(open) {
		if slices.Contains(awaited, r.ID) {
			d.without[r.ID] = slices.AppendSeq(d.without[r.ID], maps.Keys(stuck))
			return
		}
	}
}

// keepEndless drops every wait that can be over while all the loans last, and every loan with no wait left.
func (d *round) keepEndless(loans map[string][]Wait) {
	for before := 0; before != len(loans); {
		before = len(loans)
		held := slices.Collect(maps.Keys(loans))
		canBeServed := func(id string) bool { return !d.barred(d.requests[id], held) }
		canBeOver := func(wait Wait) bool { return slices.ContainsFunc(wait, canBeServed) }
		for id, waits := range loans {
			loans[id] = slices.DeleteFunc(waits, canBeOver)
		}
		maps.DeleteFunc(loans, func(_ string, waits []Wait) bool { return len(waits) == 0 })
	}
}

// barred reports whether some loans are in a request's way at every provider that it waits for.
func (d *round) barred(r *Request, held []string) bool {
	if r.State != bus.LoanRequested {
		return false
	}
	waits := false
	for _, p := range d.choices(r) {
		if willDecline := d.whyImpossible(r, p, nil) != ""; willDecline || !p.mayServeNow(r) {
			continue
		}
		if d.whyImpossible(r, p, held) == "" {
			return false
		}
		waits = true
	}
	return waits
}

// overtakes reports whether a request goes past those that wait for room. Machines are held until it is served, so
// they could wait for it in turn.
func (d *round) overtakes(r *Request) bool { return d.unblocks[r.ID] }
