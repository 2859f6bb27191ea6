// Package policies answers one question for all jobs: may this minion take a slot now?
//
// Each reason to say no is a [barrier]: a limit of max_unavailable, a window, a gate, a freeze, a hold, or a job's
// lack of approvals. A minion that is refused is parked at the first barrier in its way, and is looked at again only
// when that barrier has room. So the work for a slot does not grow with the jobs or the minions that wait.
//
// Nothing here is stored, but for approvals. A new leader works it all out from the jobs, the cleanups, the holds and
// the catalog. It does no I/O and reads no clock.
package policies

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/batch/target"
	"github.com/brine/brine/orchestrator/internal/core/catalog"
	"github.com/brine/brine/orchestrator/internal/core/effects"
	"github.com/brine/brine/orchestrator/internal/core/fleet"
	"github.com/brine/brine/orchestrator/internal/core/holds"
	"github.com/brine/brine/orchestrator/internal/core/jobs"
)

// Parts are the other parts of the core that the policies read.
type Parts struct {
	Jobs  *jobs.Table
	Queue *jobs.Queue
	Users jobs.Users
	Fleet *fleet.Fleet
	Holds *holds.Holds
	// Window returns that of a batch in memory.
	Window func(jid string) *batch.Window
	// Owes reports whether a minion owes a cleanup.
	Owes func(minion string) bool
	// Aging is the queue's.
	Aging time.Duration
	// Defaults are those of the master's config, for the checks of gates.
	Defaults batch.Tuning
}

// Policies is not safe for concurrent use.
type Policies struct {
	Parts
	now time.Time // Of the turn.

	view     *catalog.View
	policies []*policy
	hosts    map[string]*host // All accepted minions, if there is any policy.
	stuck    map[*host]bool   // Those that are down or owe a cleanup.
	occupied map[*host]bool   // Those with a slot.
	sweptAt  time.Time
	holds    map[string]*barrier // By run_on minion.
	freezes  map[string]*barrier // By name.

	guards  map[string]*guard // Of the unfinished jobs that can change anything.
	waiting map[*guard]bool   // Those with parked minions.
	claims  []*claim
	// roomWaits counts the minions that are parked at limits.
	roomWaits int
	tickAt    time.Time

	standing *effects.Table[[]standingApproval] // By schedule.
	expiry   time.Time                          // When the next approval may expire.

	// What the next step is to look at.
	freed      []*barrier
	reconsider []string // Minions.
	unsettled  []*guard
	// roomSleeps is there while many jobs are settled at once, so that a long wait for room is worked out only once.
	roomSleeps map[roomSleep]jobs.Sleep
}

// A policy is one document, and how it stands.
type policy struct {
	catalog.Policy
	document *catalog.Document
	index    int
	target   *target.Target // Nil if it cannot be read.

	total  *barrier
	grains []string                // Those of max_unavailable.per, in order.
	per    map[grainValue]*barrier // Some may have no members any more.

	window *barrier
	// The window stays as it is between these two times.
	windowFrom, windowUntil time.Time
	gate                    *gate
}

type grainValue struct{ grain, value string }

// New returns the part with no policies. The caller makes it a listener of the jobs, after the queue and the cleanups.
func New(tables *effects.Tables) *Policies {
	return &Policies{
		holds:    map[string]*barrier{},
		freezes:  map[string]*barrier{},
		guards:   map[string]*guard{},
		waiting:  map[*guard]bool{},
		standing: effects.NewTable[[]standingApproval](tables, "approvals"),
	}
}

// Follow brings the policies in line with the catalog. They bind every job from its next slot.
func (p *Policies) Follow(now time.Time, view *catalog.View) {
	was := p.view
	p.now = now
	p.view = view
	p.Holds.Follow(view.ParseTarget)
	p.dropOutdatedApprovals()
	documents := slices.Collect(view.All(catalog.KindPolicy))
	isSame := func(d *catalog.Document, current *policy) bool { return d == current.document }
	if was == nil || !slices.EqualFunc(documents, p.policies, isSame) ||
		!maps.EqualFunc(was.Nodegroups, view.Nodegroups, slices.Equal) {
		p.rebuild(documents)
	}
	p.reviewAll()
}

func (p *Policies) rebuild(documents []*catalog.Document) {
	p.policies = nil
	for i, d := range documents {
		p.policies = append(p.policies, p.newPolicy(i, d))
	}
	p.dropClaims()
	p.bindAllHosts()
	p.checkWindows()
	guards := p.allGuards()
	parked := make([][]parking, len(guards))
	for i, g := range guards {
		parked[i] = g.unparkAll()
		g.bind()
	}
	for i, g := range guards {
		for _, m := range parked[i] {
			g.reconsider(m)
		}
		p.unsettle(g)
	}
}

func (p *Policies) newPolicy(index int, d *catalog.Document) *policy {
	pol := &policy{document: d, index: index, per: map[grainValue]*barrier{}}
	spec := catalog.BodyOf[catalog.Policy](d)
	if spec == nil { // It is from a later release. It might forbid anything, so it forbids all.
		pol.Name = d.Name
		pol.window = &barrier{kind: ofWindow, policy: pol, closed: true}
		return pol
	}
	pol.Policy = *spec
	pol.target, _ = p.view.ParseTarget(spec.Target) // If a nodegroup has left the config, it is for all minions.
	pol.grains = spec.Grains()
	if m := spec.MaxUnavailable; m != nil && m.Total != "" {
		pol.total = &barrier{kind: ofLimit, policy: pol, name: "total", size: m.Total}
	}
	if spec.Windows != nil {
		pol.window = &barrier{kind: ofWindow, policy: pol}
	}
	if spec.Gate != nil {
		pol.gate = &gate{barrier: barrier{kind: ofGate, policy: pol, closed: true}}
	}
	return pol
}

// allGuards puts a workflow before its steps.
func (p *Policies) allGuards() []*guard {
	byJID := func(a, b *guard) int { return cmp.Compare(a.job.JID, b.job.JID) }
	return slices.SortedFunc(maps.Values(p.guards), byJID)
}

// Begin comes before the jobs are stepped, so that they go by the time and the fleet as those are now.
func (p *Policies) Begin(now time.Time) {
	p.now = now
	for _, id := range p.Fleet.TakeChanged() {
		p.memberChanged(id)
	}
	p.checkWindows()
	p.checkGates()
	if !p.expiry.IsZero() && !now.Before(p.expiry) {
		p.reviewAll()
	}
	if p.roomWaits > 0 && !now.Before(p.tickAt) {
		p.tick()
	}
}

func (p *Policies) checkWindows() {
	for _, pol := range p.policies {
		if pol.Windows == nil || p.now.Before(pol.windowUntil) && !p.now.Before(pol.windowFrom) {
			continue
		}
		open, until := pol.WindowAt(p.now)
		pol.windowFrom = p.now.Round(0) // Windows go by the wall clock, which may be set back.
		pol.windowUntil = cmp.Or(until, p.now.AddDate(1, 0, 0))
		p.setClosed(pol.window, !open)
	}
}

// tick does what no event prompts while jobs wait for room.
func (p *Policies) tick() {
	p.tickAt = p.now.Add(max(time.Second, 5*p.sweepInterval()))
	p.sweep()
	p.renewClaims()
	p.unsettleWaiting()
}

// unsettleWaiting has each waiting job say anew what it waits for, if that has changed.
func (p *Policies) unsettleWaiting() {
	for _, g := range p.waitingInOrder() {
		p.unsettle(g)
	}
}

func (p *Policies) waitingInOrder() []*guard {
	return slices.SortedFunc(maps.Keys(p.waiting), inQueueOrder)
}

// Step comes when the jobs and the queue are at rest. It hands out the room that has come free.
// If there is none, it puts to sleep the jobs that can do nothing. It reports whether any job is to be stepped again.
func (p *Policies) Step() (decided bool) {
	p.reconsiderMinions()
	p.offerRoom()
	if p.isAtRest() {
		p.startChecks()
	}
	if p.isAtRest() {
		p.settleAll()
	}
	return !p.isAtRest()
}

func (p *Policies) isAtRest() bool { return !p.Jobs.HasNews() && len(p.freed)+len(p.reconsider) == 0 }

// WakeAt returns when to step again if nothing happens, if ever.
func (p *Policies) WakeAt() time.Time {
	wakeAt := p.expiry
	if p.roomWaits > 0 {
		wakeAt = effects.Earliest(wakeAt, p.tickAt)
	}
	for _, pol := range p.policies {
		if pol.window != nil && pol.window.parked > 0 {
			wakeAt = effects.Earliest(wakeAt, pol.windowUntil)
		}
		if pol.gate != nil && pol.gate.isWanted() {
			wakeAt = effects.Earliest(wakeAt, pol.gate.due)
		}
	}
	return wakeAt
}

// HoldsChanged implements [holds.Listener].
func (p *Policies) HoldsChanged(minion string) {
	p.retire(p.holds, minion)
	p.reconsider = append(p.reconsider, minion)
}

// FreezeEnded implements [holds.Listener].
func (p *Policies) FreezeEnded(name string) { p.retire(p.freezes, name) }

// retire opens the barrier of a hold or a freeze for good.
func (p *Policies) retire(barriers map[string]*barrier, name string) {
	if b := barriers[name]; b != nil {
		delete(barriers, name)
		p.setClosed(b, false)
	}
}

// closedBarrier returns the barrier of a hold or a freeze.
func closedBarrier(barriers map[string]*barrier, kind barrierKind, name string) *barrier {
	if barriers[name] == nil {
		barriers[name] = &barrier{kind: kind, name: name, closed: true}
	}
	return barriers[name]
}
