package nodes

import (
	"maps"
	"slices"

	"github.com/brine/brine/bus"
)

// untangle finds the loans that stalled workflows hold, and lets the requests that those wait for overtake.
// If some such loans are all in each other's way, the last of their requests must do without them:
// it goes to another provider, or fails, and its workflow gives its machines back.
func (d *round) untangle() {
	open, stuck := d.Open(), map[string][]string{}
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
	pools := slices.DeleteFunc(slices.Clone(d.choices(r)), func(p *pool) bool { return p.paused() || len(p.willing(r, p.online)) == 0 })
	return r.State == bus.LoanRequested && len(pools) > 0 && !slices.ContainsFunc(pools, func(p *pool) bool { return d.hopelessBeside(r, p, held) == "" })
}

// overtakes reports whether a request goes past those that wait for room. Machines are held until it is served, so
// they could wait for it in turn.
func (d *round) overtakes(r *Request) bool { return len(r.Beside) > 0 || d.unblocks[r.ID] }
