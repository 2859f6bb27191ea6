package nodes

import (
	"maps"
	"slices"

	"github.com/brine/brine/batch"
)

// lend fulfils a request from a static provider, if that has the minions free now.
func (d *round) lend(r *Request, p *pool) bool {
	behind := p.blocked
	for label := range r.Request.Wanted() {
		behind = behind || p.awaited[label]
	}
	mustWait := behind && !d.overtakes(r)
	if mustWait || !p.hasRoom(r.Request.Total()) {
		return false
	}
	labels := d.match(r, p, func(id string) bool {
		return d.holders[id] == nil && (!d.reserved[id] || d.overtakes(r)) && d.world.Presence(id) == batch.Present
	})
	for _, id := range slices.Sorted(maps.Keys(labels)) {
		d.give(r, id, labels[id])
	}
	p.size += len(labels)
	if labels != nil {
		d.fulfil(r, p)
	}
	return labels != nil
}

func (p *pool) hasRoom(more int) bool { return p.MaxNodes == 0 || p.size+more <= int(p.MaxNodes) }

// reserve keeps for a request the minions that it could use. Requests for others go on, unless it is max_nodes that
// it waits for. Nor are they held up by one that waits for minions which are down.
func (d *round) reserve(r *Request, p *pool) {
	if d.match(r, p, func(id string) bool { return d.world.Presence(id) != batch.Absent }) == nil {
		return
	}
	p.blocked = p.blocked || !p.hasRoom(r.Request.Total())
	for label := range r.Request.Wanted() {
		if !p.awaited[label] {
			p.awaited[label] = true
			for _, id := range d.world.Select(p.Labels[label].Target) {
				d.reserved[id] = true
			}
		}
	}
}

// match returns a label for each of the usable minions that would make up a request, or nil if there are too few.
// A minion may have several labels, so one that is taken is given up if another can do in its place.
func (d *round) match(r *Request, p *pool, usable func(id string) bool) map[string]string {
	chosen := map[string]string{}
	next := map[string]int{}
	var fill func(label string, tried map[string]bool) bool
	fill = func(label string, tried map[string]bool) bool {
		candidates := d.world.Select(p.Labels[label].Target)
		tried[label] = true
		for ; next[label] < len(candidates); next[label]++ {
			if id := candidates[next[label]]; chosen[id] == "" && d.machines[id] == nil && usable(id) {
				chosen[id] = label
				return true
			}
		}
		for _, id := range candidates {
			if other := chosen[id]; other != "" && !tried[other] && fill(other, tried) {
				chosen[id] = label
				return true
			}
		}
		return false
	}
	wanted := r.Request.Wanted()
	for _, label := range slices.Sorted(maps.Keys(wanted)) {
		for range wanted[label] {
			if !fill(label, map[string]bool{}) {
				return nil
			}
		}
	}
	return chosen
}
