package policies

import (
	"cmp"
	"slices"
	"time"

	"github.com/brine/brine/batch"
)

// A claim keeps room for one minion at all of its limits, so that its job does not starve. Otherwise more urgent jobs
// could take all the room for ever. So could later jobs, if the minion needs two limits that are never free together.
//
// Claims are made afresh at each tick, the hungriest job's first, and each has all its limits or none. Room that
// hosts which are down or owe a cleanup have is never claimed. So claims cannot deadlock, and each is served in time.
type claim struct {
	guard  *guard
	id     string
	limits []*barrier
}

// patience is how long a job goes without a slot before it claims room: as long as it would take to age for a lock.
func (g *guard) patience() time.Duration {
	return time.Duration(max(g.job.Priority()-batch.FirstPriority-1, 1)) * g.policies.Aging
}

func (p *Policies) renewClaims() {
	p.dropClaims()
	var starving []*claim
	for _, g := range p.waitingInOrder() {
		c := g.possibleClaim()
		if c == nil {
			g.hungry = time.Time{}
			continue
		}
		g.hungry = cmp.Or(g.hungry, p.now)
		if p.now.Sub(g.hungry) >= g.patience() {
			starving = append(starving, c)
		}
	}
	slices.SortStableFunc(starving, func(a, b *claim) int { return a.guard.hungry.Compare(b.guard.hungry) })
	for _, c := range starving {
		if slices.ContainsFunc(c.limits, func(limit *barrier) bool { return limit.claim != nil }) {
			continue
		}
		for _, limit := range c.limits {
			limit.claim = c
		}
		c.guard.claim = c
		p.claims = append(p.claims, c)
	}
}

// possibleClaim returns a claim for a minion that lacks only room which slots will free, if the job has one.
func (g *guard) possibleClaim() *claim {
	if g.window.Room() == 0 || len(g.passed) > 0 {
		return nil
	}
	for _, w := range g.waitersInOrder() {
		if w.barrier.kind != ofLimit {
			continue
		}
		c := &claim{guard: g, id: w.first().id}
		for _, b := range g.policies.bindingsOf(c.id) {
			if g.takesRoom(b.policy) {
				c.limits = append(c.limits, b.limits...)
			}
		}
		isStuck := func(limit *barrier) bool { return limit.stuck >= limit.limit() }
		closed := g.closedTo(c.id)
		awaitsCheck := closed != nil && closed.kind == ofGate && !closed.policy.gate.isFailing()
		if (closed == nil || awaitsCheck) && !slices.ContainsFunc(c.limits, isStuck) {
			return c
		}
	}
	return nil
}

// serveClaims recalls each minion whose claim has its room.
func (p *Policies) serveClaims() {
	for _, c := range p.claims {
		g := c.guard
		if at, isParked := g.parked[c.id]; isParked && g.claim == c && g.obstacle(c.id) == nil {
			g.unpark(c.id)
			g.reconsider(parking{c.id, at.rank})
		}
	}
}

func (p *Policies) dropClaims() {
	for _, c := range p.claims {
		c.guard.dropClaim()
	}
	p.claims = nil
}

func (g *guard) dropClaim() {
	if g.claim == nil {
		return
	}
	for _, limit := range g.claim.limits {
		limit.claim = nil
		g.policies.noteRoom(limit)
	}
	g.claim = nil
}
