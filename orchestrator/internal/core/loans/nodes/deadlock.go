package nodes

import (
	"maps"
	"slices"

	"github.com/brine/brine/bus"
)

// resolveDeadlocks finds the loans that last until some waiting request is served, and lets those requests overtake.
// If some such loans are all in each other's way, the last of their requests is the victim and must do without them.
// The victim goes to another provider, or else it fails and its workflow gives its machines back.
func (d *round) resolveDeadlocks() {
	open := d.Open()
	stuck := map[string][]string{} // The requests that each loan waits for.
	for _, r := range open {
		if r.State != bus.LoanFulfilled {
			continue
		}
		for _, id := range d.world.Awaited(r) {
			stuck[r.ID] = append(stuck[r.ID], id)
			d.unblocks[id] = true
		}
	}
	for before := 0; before != len(stuck); {
		before = len(stuck)
		held := slices.Sorted(maps.Keys(stuck))
		maps.DeleteFunc(stuck, func(_ string, awaited []string) bool {
			return slices.ContainsFunc(awaited, func(id string) bool { return !d.barred(d.requests[id], held) })
		})
	}
	awaited := slices.Concat(slices.Collect(maps.Values(stuck))...)
	for _, r := range slices.Backward(open) {
		if slices.Contains(awaited, r.ID) {
			d.victim = r
			d.stuck = slices.Sorted(maps.Keys(stuck))
			return
		}
	}
}

// barred reports whether some loans are in a request's way at every provider that it waits for.
func (d *round) barred(r *Request, held []string) bool {
	if r.State != bus.LoanRequested {
		return false
	}
	waits := false
	for _, p := range d.choices(r) {
		if !p.mayServeNow(r) {
			continue
		}
		if d.whyImpossibleWithout(r, p, held) == "" {
			return false
		}
		waits = true
	}
	return waits
}

// overtakes reports whether a request goes past those that wait for room. Machines are held until it is served, so
// they could wait for it in turn.
func (d *round) overtakes(r *Request) bool { return d.unblocks[r.ID] }
