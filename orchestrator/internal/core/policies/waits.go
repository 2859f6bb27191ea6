package policies

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/core/holds"
	"github.com/brine/brine/orchestrator/internal/core/jobs"
	"github.com/brine/brine/orchestrator/internal/wire"
)

// A job says what it waits for, and who can end that. Each change of those words is stored, so they name nothing
// that changes as other jobs go on.

// jobsNamed bounds the jobs of an obstacle.
const jobsNamed = 5

// waitersInOrder puts first the barrier that the job tells of.
func (g *guard) waitersInOrder() []*waiter {
	return slices.SortedFunc(maps.Values(g.waiters), func(a, b *waiter) int {
		return cmp.Or(cmp.Compare(a.barrier.kind, b.barrier.kind), byRank(a.first(), b.first()))
	})
}

func sleep(code batch.ReasonCode, obstacle bus.Obstacle, format string, args ...any) jobs.Sleep {
	text := "waiting for " + fmt.Sprintf(format, args...)
	return jobs.Sleep{Reason: batch.Reason{Code: code, Text: text}, Obstacle: obstacle}
}

func (g *guard) sleepAt(b *barrier) jobs.Sleep {
	p := g.policies
	switch b.kind {
	case ofHold:
		const text = "the end of the hold on the run_on minion %s, %s; " +
			"that user or an admin can `brine holds remove %[1]s`"
		return sleep(batch.ReasonWaitingForHold, bus.Obstacle{Minion: b.name}, text, b.name, p.Holds.On(b.name)[0])
	case ofFreeze:
		freezes := p.Holds.Freezes()
		f := freezes[slices.IndexFunc(freezes, func(f holds.Freeze) bool { return f.Name == b.name })]
		const text = "the end of the freeze %s, %s; an admin can `brine freezes remove %[1]s`"
		return sleep(batch.ReasonWaitingForFreeze, bus.Obstacle{Freeze: f.Name}, text, f.Name, f.Restriction)
	case ofGate:
		return b.policy.sleepAtGate()
	case ofWindow:
		return b.policy.sleepAtWindow()
	default:
		key := roomSleep{b, g.job.User, g.job.Cause != nil}
		s, known := p.roomSleeps[key]
		if !known {
			s = g.sleepAtLimit(b)
		}
		if p.roomSleeps != nil {
			p.roomSleeps[key] = s
		}
		return s
	}
}

// A roomSleep is all that the words of a wait for room depend on.
type roomSleep struct {
	limit     *barrier
	user      string
	ofRunbook bool
}

const policyRemedy = "an admin can change the policy"

func (pol *policy) sleepAtWindow() jobs.Sleep {
	obstacle := bus.Obstacle{Policy: pol.Name}
	if pol.Windows == nil {
		const text = "the policy %s, which this master cannot read; an admin can apply it again"
		return sleep(batch.ReasonWaitingForWindow, obstacle, text, pol.Name)
	}
	opens := pol.windowUntil.Format(time.RFC3339)
	const text = "the window of the policy %s, which opens at %s; " + policyRemedy
	return sleep(batch.ReasonWaitingForWindow, obstacle, text, pol.Name, opens)
}

func (pol *policy) sleepAtGate() jobs.Sleep {
	call := pol.Gate.Fun + " on " + pol.Gate.RunOn
	state := "is being checked"
	switch {
	case !pol.gate.isFailing():
	case pol.gate.last.Outcome == batch.Failed:
		state = "fails; `brine policies list` shows how, and " + policyRemedy
	default:
		state = "does not answer; bring that minion back, or " + policyRemedy
	}
	obstacle := bus.Obstacle{Policy: pol.Name}
	s := sleep(batch.ReasonWaitingForGate, obstacle, "the gate of the policy %s, whose %s %s", pol.Name, call, state)
	s.Brief = !pol.gate.isFailing()
	return s
}

func (g *guard) sleepAtLimit(limit *barrier) jobs.Sleep {
	p := g.policies
	var causes []string
	down, owing := p.stuckAt(limit)
	if len(owing) > 0 {
		causes = append(causes, "cleanups are pending for "+g.names(owing)+", which `brine cleanups run` pays")
	}
	if len(down) > 0 {
		causes = append(causes, "down, until brought back or deleted by an admin: "+g.names(down))
	}
	obstacle := bus.Obstacle{Policy: limit.policy.Name}
	freedBySlots := len(down)+len(owing) < limit.limit()
	if freedBySlots {
		causes = append(causes, "other jobs have that room, until they move on or their users cancel them")
	}
	scope := "with " + limit.name
	switch {
	case limit == limit.policy.total:
		scope = "in all"
	case limit.key.value == "":
		scope = "of those that have no " + limit.key.grain
	}
	s := sleep(batch.ReasonWaitingForRoom, obstacle, "room under the policy %s, which allows %d unavailable %s: %s",
		limit.policy.Name, limit.limit(), scope, strings.Join(causes, "; "))
	s.Brief = freedBySlots
	return s
}

// stuckAt returns the hosts of a limit that no slot will free.
func (p *Policies) stuckAt(limit *barrier) (down, owing []string) {
	if limit.stuck == 0 {
		return nil, nil
	}
	for h := range p.stuck {
		isOfLimit := func(b binding) bool { return slices.Contains(b.limits, limit) }
		switch {
		case len(h.slots) > 0 || !slices.ContainsFunc(h.bindings, isOfLimit):
		case p.Owes(h.id):
			owing = append(owing, h.id)
		default:
			down = append(down, h.id)
		}
	}
	return down, owing
}

// names names the first few minions that the job's user may know of. A count would change too often.
func (g *guard) names(ids []string) string {
	const named = 5
	user, err := jobs.Authority(g.policies.now, g.policies.Users, g.job.User, g.job.Cause)
	seen := slices.DeleteFunc(wire.SortedIDs(ids), func(id string) bool { return err != nil || !user.SeesMinion(id) })
	switch {
	case len(seen) > named:
		return strings.Join(seen[:named], ", ") + " and more"
	case len(seen) < len(ids):
		return strings.Join(append(seen, "some that your rules do not name"), ", ")
	default:
		return strings.Join(seen, ", ")
	}
}

// RoomHolders returns the first few jobs that have slots at the limit for which a job waits, if it waits for one.
func (p *Policies) RoomHolders(jid string) (holders []bus.JobOf) {
	g := p.guards[jid]
	if g == nil || !g.job.Asleep() || len(g.parked) == 0 {
		return nil
	}
	limit := g.waitersInOrder()[0].barrier
	for h := range p.occupied {
		if !slices.ContainsFunc(h.bindings, func(b binding) bool { return slices.Contains(b.limits, limit) }) {
			continue
		}
		for _, other := range h.slots {
			holders = append(holders, bus.JobOf{JID: other.job.JID, User: other.job.User})
		}
	}
	slices.SortFunc(holders, func(a, b bus.JobOf) int { return cmp.Compare(a.JID, b.JID) })
	holders = slices.Compact(holders)
	return holders[:min(len(holders), jobsNamed)]
}

// maxFull bounds the limits that a [bus.Policy] names.
const maxFull = 20

// List says how each policy stands, in natural order.
func (p *Policies) List(now time.Time) []bus.Policy {
	p.now = now
	p.sweep()
	all := make([]bus.Policy, len(p.policies))
	for i, pol := range p.policies {
		all[i] = bus.Policy{Name: pol.Name, Rules: wire.List(pol.Rules())}
		for _, limit := range append(slices.Collect(maps.Values(pol.per)), pol.total) {
			if limit != nil && limit.unavailable >= limit.limit() {
				all[i].Full = append(all[i].Full, limit.name)
			}
		}
		all[i].Full = wire.SortedIDs(all[i].Full)
		all[i].Full = all[i].Full[:min(len(all[i].Full), maxFull)]
		if pol.window != nil && pol.window.closed {
			all[i].Opens = bus.Time{Time: pol.windowUntil}
		}
		if pol.gate != nil {
			all[i].Gate = pol.gate.last
		}
	}
	for _, h := range p.hosts {
		for _, b := range h.bindings {
			all[b.policy.index].Minions++
			all[b.policy.index].Unavailable += oneIf(b.unavailable && len(b.limits) > 0)
		}
	}
	return all
}
