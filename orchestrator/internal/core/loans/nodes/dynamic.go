package nodes

import (
	"cmp"
	"maps"
	"slices"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
)

func (m *Machine) usable() bool {
	return m.State == bus.NodeCreating || m.State == bus.NodeJoining || m.State == bus.NodeReady
}

// idle returns a provider's machines that nobody has, those that are ready first.
func (d *round) idle(p *pool) (idle []*Machine) {
	for _, m := range d.machines {
		if m.Provider == p.Name && m.usable() && d.holders[m.ID] == nil {
			idle = append(idle, m)
		}
	}
	// The states' names happen to sort as they follow each other.
	slices.SortFunc(idle, func(a, b *Machine) int {
		return cmp.Or(cmp.Compare(b.State, a.State), cmp.Compare(a.ID, b.ID))
	})
	return idle
}

// split returns the idle machines that a request can use, the others, and the label of each that would have to be made.
func (d *round) split(r *Request, p *pool) (useful, others []*Machine, lacking []string) {
	short := maps.Clone(r.Request.Wanted())
	for _, label := range r.Labels {
		short[label]--
	}
	for _, m := range d.idle(p) {
		if short[m.Label] > 0 && (reuses(r) || m.For == r.ID) {
			short[m.Label]--
			useful = append(useful, m)
		} else {
			others = append(others, m)
		}
	}
	for _, label := range slices.Sorted(maps.Keys(short)) {
		lacking = append(lacking, slices.Repeat([]string{label}, int(short[label]))...)
	}
	return useful, others, lacking
}

// assign gives a request to a launcher, if the provider has room for all of it.
func (d *round) assign(r *Request, p *pool) bool {
	mustWait := p.blocked && !d.overtakes(r)
	busy := p.MaxConcurrency != nil && p.working >= *p.MaxConcurrency
	if mustWait || busy {
		return false
	}
	if _, _, lacking := d.split(r, p); !p.hasRoom(len(lacking)) {
		return false
	}
	r.State = bus.LoanPending
	r.Provider = p.Name
	r.Launcher = d.leastBusy(p.willing(r, p.online))
	p.working++
	d.advance(r)
	return true
}

func (d *round) leastBusy(launchers []string) string {
	busy := map[string]int{}
	for _, m := range d.machines {
		if m.State == bus.NodeCreating {
			busy[m.Launcher]++
		}
	}
	return slices.MinFunc(launchers, func(a, b string) int { return busy[a] - busy[b] })
}

// advance replaces what has failed of a pending request, and fulfils it once all is ready. If its launcher cannot
// go on, it is offered afresh.
func (d *round) advance(r *Request) {
	d.takeBack(r, func(m *Machine) bool { return m == nil || !m.usable() })
	p := d.pool(r.Provider)
	short := len(r.Nodes) < r.Request.Total()
	if p == nil || p.static() || (short && !d.canSupply(r, p)) {
		d.takeBack(r, func(*Machine) bool { return true })
		r.State = bus.LoanRequested
		r.Provider = ""
		r.Launcher = ""
		if p != nil {
			p.working--
		}
		d.save(r)
		return
	}
	if short {
		d.supply(r, p)
	}
	notReady := func(id string) bool {
		return d.machines[id].State != bus.NodeReady || d.world.Presence(id) != batch.Present
	}
	if len(r.Nodes) == r.Request.Total() && !slices.ContainsFunc(r.Nodes, notReady) {
		for _, id := range r.Nodes {
			d.move(d.now, d.machines[id], bus.NodeLent)
			delete(d.warming, providerLabel{p.Name, r.Labels[id]})
		}
		p.working--
		d.fulfil(r, p)
	}
}

// canSupply reports whether a pending request's provider and launcher can still make the machines that it lacks.
func (d *round) canSupply(r *Request, p *pool) bool {
	if p.paused() || d.whyImpossible(r, p, nil) != "" {
		return false
	}
	return slices.Contains(p.willing(r, slices.Concat(p.online, p.expected)), r.Launcher)
}

func (d *round) takeBack(r *Request, match func(*Machine) bool) {
	r.Nodes = slices.DeleteFunc(r.Nodes, func(id string) bool {
		if !match(d.machines[id]) {
			return false
		}
		delete(d.holders, id)
		delete(r.Labels, id)
		d.save(r)
		return true
	})
}

// supply gives a pending request what it lacks, as far as there is room.
func (d *round) supply(r *Request, p *pool) {
	useful, _, lacking := d.split(r, p)
	for _, m := range useful {
		d.give(r, m.ID, m.Label)
	}
	for _, label := range lacking {
		if !p.hasRoom(1) || !slices.Contains(p.online, r.Launcher) {
			d.wait(r, p, true)
			return
		}
		p.size++
		m := d.create(d.now, d.world, p.Provider, label, r.Launcher, r.ID)
		d.give(r, m.ID, label)
	}
}

// makeRoom deletes as many idle machines that a request cannot use as it is short of room for.
func (d *round) makeRoom(r *Request, p *pool) {
	_, others, lacking := d.split(r, p)
	for _, m := range others {
		if m.State != bus.NodeCreating && !p.hasRoom(len(lacking)-p.freeing) {
			p.freeing++
			d.markForDeletion(d.now, m, batch.ReasonRoomNeeded, "its room is needed")
		}
	}
}

// keepWarm makes and deletes idle machines until each label has its min_ready. One that is being made is left to
// finish first.
func (d *round) keepWarm() {
	spare := map[providerLabel]int{}
	for _, p := range d.pools {
		for _, m := range d.idle(p) {
			key := providerLabel{p.Name, m.Label}
			spare[key]++
			if spare[key] > p.Labels[m.Label].MinReady && !p.awaited[m.Label] && m.State != bus.NodeCreating {
				d.markForDeletion(d.now, m, batch.ReasonNotNeeded, "nobody needs it")
			}
		}
		for _, label := range slices.Sorted(maps.Keys(p.Labels)) {
			key := providerLabel{p.Name, label}
			backingOff := d.now.Before(d.warming[key].Until)
			if p.blocked || p.paused() || len(p.online) == 0 || backingOff {
				continue
			}
			for spare[key] < p.Labels[label].MinReady && p.hasRoom(1) {
				spare[key]++
				p.size++
				d.create(d.now, d.world, p.Provider, label, d.leastBusy(p.online), "")
			}
		}
	}
	for _, m := range d.sortedMachines() {
		if d.pool(m.Provider) == nil && m.usable() && m.State != bus.NodeCreating {
			d.markForDeletion(d.now, m, batch.ReasonProviderRemoved, "its provider is no longer in the config")
		}
	}
}
