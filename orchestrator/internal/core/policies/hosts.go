package policies

import (
	"slices"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/batch/target"
	"github.com/brine/brine/orchestrator/internal/core/fleet"
)

// sweepPace is how long the presence of all hosts is trusted, for each host. It keeps sweeps to a small share of the
// master's time. No event tells of a lost connection.
const sweepPace = 20 * time.Microsecond

// A host is an accepted minion, as the policies count it.
type host struct {
	id       string
	member   *fleet.Member
	bindings []binding
	limited  bool // Some binding has a limit.
	presence batch.Presence
	slots    []*guard // The jobs in which it has a slot.
}

// A binding is a host's part in one policy.
type binding struct {
	policy *policy
	limits []*barrier
	// unavailable and stuck say how the limits count the host at present.
	unavailable, stuck bool
}

// Covers reports whether a policy's target, which is nil if it cannot be read, names a member.
// A minion whose grains are not known has never connected, and is left out.
func Covers(t *target.Target, m *fleet.Member) bool {
	if t == nil {
		return true
	}
	verdict, err := fleet.Match(t, m.ID, m)
	return err != nil || verdict == target.Yes
}

func (p *Policies) bindAllHosts() {
	p.hosts = nil
	p.stuck = map[*host]bool{}
	p.occupied = map[*host]bool{}
	p.sweptAt = time.Time{}
	if len(p.policies) == 0 {
		return
	}
	members := p.Fleet.Members()
	p.hosts = make(map[string]*host, len(members))
	for _, m := range members {
		h := &host{id: m.ID, presence: batch.Present}
		p.hosts[m.ID] = h
		p.bindHost(h, m)
	}
}

func (p *Policies) bindHost(h *host, m *fleet.Member) {
	h.member = m
	h.bindings = nil
	h.limited = false
	for _, pol := range p.policies {
		if m == nil || !Covers(pol.target, m) {
			continue
		}
		b := binding{policy: pol, limits: pol.limitsFor(m)}
		for _, limit := range b.limits {
			limit.members++
			p.noteRoom(limit)
		}
		h.limited = h.limited || len(b.limits) > 0
		h.bindings = append(h.bindings, b)
	}
	p.recount(h)
}

// limitsFor gives the minions that lack a grain one limit, as if they all had the same value.
func (pol *policy) limitsFor(m *fleet.Member) (limits []*barrier) {
	for _, grain := range pol.grains {
		values := batch.GrainValues(m.Decoded(), grain, ":")
		if len(values) == 0 || len(values) > maxValues {
			values = []string{""}
		}
		for _, value := range values {
			key := grainValue{grain, value}
			if pol.per[key] == nil {
				size := pol.MaxUnavailable.Per[grain]
				pol.per[key] = &barrier{kind: ofLimit, policy: pol, name: grain + "=" + value, key: key, size: size}
			}
			limits = append(limits, pol.per[key])
		}
	}
	if pol.total != nil {
		limits = append(limits, pol.total)
	}
	return limits
}

// maxValues bounds the limits that one minion's claims can add for a grain.
const maxValues = 16

func (p *Policies) memberChanged(id string) {
	if len(p.Holds.Freezes()) > 0 {
		p.reconsider = append(p.reconsider, id)
	}
	h, m := p.hosts[id], p.Fleet.Member(id)
	if p.hosts == nil || h == nil && m == nil || h != nil && h.member == m {
		return
	}
	if h == nil {
		h = &host{id: id, presence: batch.Present}
		p.hosts[id] = h
	}
	was := h.bindings
	for i := range was {
		p.count(&was[i], false, false)
		for _, limit := range was[i].limits {
			limit.members--
		}
	}
	p.bindHost(h, m)
	p.dropEmptyLimits(was)
	if m == nil && len(h.slots) == 0 {
		delete(p.hosts, id)
		delete(p.stuck, h)
	}
	isSame := func(a, b binding) bool { return a.policy == b.policy && slices.Equal(a.limits, b.limits) }
	if !slices.EqualFunc(was, h.bindings, isSame) {
		p.reconsider = append(p.reconsider, id)
		p.reviewFor(h)
	}
}

// dropEmptyLimits keeps a minion that changes its grains without end from filling the memory.
func (p *Policies) dropEmptyLimits(bindings []binding) {
	for _, b := range bindings {
		for _, limit := range b.limits {
			if limit.members == 0 && limit != b.policy.total {
				delete(b.policy.per, limit.key)
			}
		}
	}
}

func (p *Policies) isStuck(h *host) bool { return h.presence != batch.Present || p.Owes(h.id) }

// recount brings the limits in line with a host.
func (p *Policies) recount(h *host) {
	stuck := h.limited && p.isStuck(h)
	if stuck {
		p.stuck[h] = true
	} else {
		delete(p.stuck, h)
	}
	for i := range h.bindings {
		b := &h.bindings[i]
		unavailable := stuck
		for _, g := range h.slots {
			unavailable = unavailable || g.takesRoom(b.policy)
		}
		p.count(b, unavailable, stuck)
	}
}

func (p *Policies) count(b *binding, unavailable, stuck bool) {
	if b.unavailable == unavailable && b.stuck == stuck {
		return
	}
	for _, limit := range b.limits {
		limit.unavailable += oneIf(unavailable) - oneIf(b.unavailable)
		limit.stuck += oneIf(stuck) - oneIf(b.stuck)
		p.noteRoom(limit)
	}
	b.unavailable = unavailable
	b.stuck = stuck
}

func oneIf(b bool) int {
	if b {
		return 1
	}
	return 0
}

// OwedChanged says that a minion has come to owe a cleanup, or no longer does.
func (p *Policies) OwedChanged(minion string) {
	if h := p.hosts[minion]; h != nil {
		p.recount(h)
		p.offerIfStuck(h)
	}
}

// offerIfStuck tells the jobs that wait for a host that it needs no room any more.
// A host in a slot is left to that job, which may be rebooting it.
func (p *Policies) offerIfStuck(h *host) {
	if len(p.waiting) > 0 && len(h.slots) == 0 && (h.presence == batch.Absent || p.Owes(h.id)) {
		p.reconsider = append(p.reconsider, h.id)
	}
}

func (p *Policies) sweepInterval() time.Duration { return time.Duration(len(p.hosts)) * sweepPace }

// sweep finds out which hosts are down, unless it has just done so.
func (p *Policies) sweep() {
	if !p.sweptAt.IsZero() && p.now.Sub(p.sweptAt) <= p.sweepInterval() {
		return
	}
	p.sweptAt = p.now
	for _, m := range p.Fleet.Members() {
		if h := p.hosts[m.ID]; h != nil && h.limited {
			p.setPresence(h, p.presenceOf(h.id))
		}
	}
}

func (p *Policies) presenceOf(id string) batch.Presence {
	if p.Fleet.IsSilent(id) {
		return batch.Absent
	}
	return p.Fleet.Presence(p.now, id, "")
}

func (p *Policies) setPresence(h *host, presence batch.Presence) {
	if h.presence != presence {
		h.presence = presence
		p.recount(h)
		p.offerIfStuck(h)
	}
}

func (p *Policies) occupy(g *guard, id string) {
	if h := p.hosts[id]; h != nil && !slices.Contains(h.slots, g) {
		h.slots = append(h.slots, g)
		p.occupied[h] = true
		p.recount(h)
	}
}

// vacate first looks whether the host is there, since it may have gone down in its slot.
func (p *Policies) vacate(g *guard, id string) {
	h := p.hosts[id]
	if h == nil || !slices.Contains(h.slots, g) {
		return
	}
	h.slots = slices.DeleteFunc(h.slots, func(other *guard) bool { return other == g })
	if len(h.slots) == 0 {
		delete(p.occupied, h)
	}
	if h.limited {
		h.presence = p.presenceOf(id)
	}
	p.recount(h)
	p.offerIfStuck(h)
}
