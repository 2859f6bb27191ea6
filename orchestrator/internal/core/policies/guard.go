package policies

import (
	"slices"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/batch/minheap"
	"github.com/brine/brine/orchestrator/internal/core/jobs"
	"github.com/brine/brine/orchestrator/internal/joblog"
)

// A guard is the [batch.Guard] of one batch. That of a workflow has no window, and only asks for approvals.
type guard struct {
	policies *Policies
	job      *jobs.Job
	window   *batch.Window

	functions []string // By which it can change anything.
	binds     []bool   // By the index of a policy.
	helpers   []helper

	parked  map[string]parkedAt
	waiters map[*barrier]*waiter
	passed  []*waiter
	// hungry is since when it has waited for room, and taken no slot.
	hungry time.Time
	claim  *claim

	approval
	// woken says that it has been woken, and has not stepped since.
	woken       bool
	isUnsettled bool
}

// A helper is a run_on minion on which the job can change something.
// It takes no slot, but all else that binds a target binds it too. Otherwise run_on would be a way round.
type helper struct {
	id        string
	functions []string
	binds     []bool
}

type parkedAt struct {
	waiter *waiter
	rank   int
}

// ReachesOf returns by which functions a batch can change things: for its targets first, then on each run_on minion.
// It is empty if the batch can change nothing. The targets are left to the caller.
func ReachesOf(plan *batch.Plan) []joblog.Reach {
	reaches := make([]joblog.Reach, 1)
	for i, call := range plan.Calls {
		functions := call.Changers()
		if functions == nil && plan.IsCleanup(i) { // While it is owed, its minion is unavailable.
			functions = []string{call.Fun}
		}
		if len(functions) == 0 || plan.Test || plan.IsRevert(i) {
			continue
		}
		reaches[0].Functions = append(reaches[0].Functions, functions...)
		if call.RunOn != "" {
			reaches = append(reaches, joblog.Reach{Functions: functions, Minions: []string{call.RunOn}})
		}
	}
	if len(reaches[0].Functions) == 0 {
		return nil
	}
	return reaches
}

// JobOpened implements [jobs.Listener].
func (p *Policies) JobOpened(now time.Time, j *jobs.Job) {
	reaches := ReachesOf(&j.Plan)
	if j.Ended() || j.IsMastersOwn() || len(reaches)+len(j.Reaches) == 0 {
		return
	}
	p.now = now
	g := &guard{policies: p, job: j, window: p.Window(j.JID)}
	p.guards[j.JID] = g
	if g.window != nil {
		g.window.Obey(g)
		g.functions = reaches[0].Functions
		for _, r := range reaches[1:] {
			g.helpers = append(g.helpers, helper{id: r.Minions[0], functions: r.Functions})
		}
	}
	g.bind()
	g.settle()
}

// bind finds the policies that bind the job, and counts its slots.
func (g *guard) bind() {
	p := g.policies
	g.binds = p.bindsOf(g.functions)
	for i := range g.helpers {
		g.helpers[i].binds = p.bindsOf(g.helpers[i].functions)
	}
	if g.window != nil && p.hosts != nil && g.job.Started() {
		for id, outcome := range g.window.Outcomes() {
			if outcome == batch.Running {
				p.occupy(g, id)
			}
		}
	}
	g.findNeeds()
}

// bindsOf says of each policy whether it binds a job that can change things by some functions.
func (p *Policies) bindsOf(functions []string) (binds []bool) {
	for _, pol := range p.policies {
		binds = append(binds, pol.Binds(functions))
	}
	return binds
}

// JobChanged implements [jobs.Listener].
func (p *Policies) JobChanged(now time.Time, j *jobs.Job, e joblog.Entry) {
	p.now = now
	if j.Gate != "" && e.Kind == batch.Done {
		p.checkEnded(j)
	}
	g := p.guards[j.JID]
	if g == nil {
		return
	}
	if e.Outcome == batch.TimedOut {
		for _, id := range e.Minions {
			g.NoteSilent(j.Plan.Host(id, e.Try))
		}
	}
	switch e.Kind {
	case batch.Adopted:
		p.occupy(g, e.Minions[0])
	case batch.Returned, batch.Ended:
		for _, id := range e.Minions {
			p.vacate(g, id)
		}
	case batch.Paused, batch.Passed, batch.Stopped:
		if !j.WouldRun() {
			g.stopWaiting()
		}
	case joblog.Prioritized:
		g.requeue()
	case batch.Started, batch.Enlisted:
		g.findNeeds()
	case batch.Done:
		g.stopWaiting()
		delete(p.guards, j.JID)
	default:
	}
}

// stopWaiting gives all its minions back to a job that is paused or stopped.
func (g *guard) stopWaiting() {
	for _, m := range g.unparkAll() {
		g.window.Recall(m.id)
	}
	g.dropClaim()
	g.hungry = time.Time{}
	g.policies.unsettle(g)
}

// requeue gives a job with a new priority its place at each barrier.
func (g *guard) requeue() {
	for _, w := range g.waitersInOrder() {
		if w.listed {
			w.unlist()
			w.list()
		}
	}
}

// IsHeld implements [batch.Guard].
func (g *guard) IsHeld(id string) bool { return !g.job.Spec.IncludeHeld && g.policies.Holds.IsHeld(id) }

func (g *guard) breaksGlass() bool { return g.job.Spec.BreakGlass != "" }

// IsFrozen implements [batch.Guard].
func (g *guard) IsFrozen(id string) bool {
	isFrozen := func(id string) bool { return !g.breaksGlass() && g.policies.freezeOn(id) != nil }
	isShut := func(h helper) bool { return isFrozen(h.id) || g.IsHeld(h.id) }
	return isFrozen(id) || slices.ContainsFunc(g.helpers, isShut)
}

// Take implements [batch.Guard]. The window asks only of a minion that is there.
func (g *guard) Take(id string, rank int) bool {
	p := g.policies
	h := p.hosts[id]
	if h != nil && h.limited {
		p.sweep()
		p.setPresence(h, batch.Present)
	}
	if b := g.obstacle(id); b != nil {
		g.park(parking{id, rank}, b)
		return false
	}
	if h != nil {
		p.occupy(g, id)
		g.dropClaim()
		g.hungry = time.Time{}
	}
	return true
}

// obstacle returns the first barrier that keeps a minion from a slot, if any does.
func (g *guard) obstacle(id string) *barrier {
	if b := g.closedTo(id); b != nil || g.breaksGlass() {
		return b
	}
	h := g.policies.hosts[id]
	if h == nil || g.job.Plan.OnlyPays() { // That runs nothing but on hosts which are unavailable already.
		return nil
	}
	for i := range h.bindings {
		b := &h.bindings[i]
		if b.unavailable || !g.takesRoom(b.policy) { // It takes no more room, so it can always be repaired.
			continue
		}
		for _, limit := range b.limits {
			if !limit.admits(g, id) {
				return limit
			}
		}
	}
	return nil
}

// takesRoom reports whether a policy's limits count the job's slots.
// A pending cleanup counts under every policy, so a job that could leave one does too.
func (g *guard) takesRoom(pol *policy) bool { return g.binds[pol.index] || len(g.job.Plan.OwedBy) > 0 }

// closedTo is obstacle for all but the limits. The gates come last, so that none is checked in vain.
func (g *guard) closedTo(id string) *barrier {
	p := g.policies
	for _, helper := range g.helpers {
		if g.IsHeld(helper.id) {
			return closedBarrier(p.holds, ofHold, helper.id)
		}
	}
	if g.breaksGlass() {
		return nil
	}
	if g.lack.closed {
		return &g.lack
	}
	checks := []func(*Policies, string, []bool) *barrier{(*Policies).shutOut, (*Policies).gatedOut}
	if g.job.Plan.OnlyPays() { // A gate may fail just because those hosts are out of service.
		checks = checks[:1]
	}
	for _, check := range checks {
		if b := check(p, id, g.binds); b != nil {
			return b
		}
		for _, helper := range g.helpers {
			if b := check(p, helper.id, helper.binds); b != nil {
				return b
			}
		}
	}
	return nil
}

func (p *Policies) freezeOn(id string) *barrier {
	for _, f := range p.Holds.Freezes() {
		if f.Covers(id, p.Fleet.Member(id)) {
			return closedBarrier(p.freezes, ofFreeze, f.Name)
		}
	}
	return nil
}

func (p *Policies) bindingsOf(id string) []binding {
	if h := p.hosts[id]; h != nil {
		return h.bindings
	}
	return nil
}

// shutOut returns a freeze or a window that is closed to a minion.
func (p *Policies) shutOut(id string, binds []bool) *barrier {
	if b := p.freezeOn(id); b != nil {
		return b
	}
	for _, b := range p.bindingsOf(id) {
		if w := b.policy.window; w != nil && w.closed && binds[b.policy.index] {
			return w
		}
	}
	return nil
}

// gatedOut returns a gate that is closed to a minion. It has all the minion's gates checked, so that they can
// be open together.
func (p *Policies) gatedOut(id string, binds []bool) (closed *barrier) {
	for _, b := range p.bindingsOf(id) {
		gate := b.policy.gate
		if gate == nil || !binds[b.policy.index] {
			continue
		}
		gate.asked = true
		if gate.closed && closed == nil {
			closed = &gate.barrier
		}
	}
	return closed
}

func (g *guard) park(m parking, b *barrier) {
	p := g.policies
	if g.parked == nil {
		g.parked = map[string]parkedAt{}
		g.waiters = map[*barrier]*waiter{}
	}
	w := g.waiters[b]
	if w == nil {
		w = &waiter{guard: g, barrier: b, minions: minheap.New(byRank, nil)}
		g.waiters[b] = w
	}
	g.parked[m.id] = parkedAt{w, m.rank}
	w.minions.Push(m)
	w.parked++
	b.parked++
	w.list()
	p.waiting[g] = true
	if b.kind == ofLimit {
		p.roomWaits++
	}
	p.unsettle(g)
}

func (g *guard) unpark(id string) {
	w := g.parked[id].waiter
	delete(g.parked, id)
	w.parked--
	w.barrier.parked--
	if w.barrier.kind == ofLimit {
		g.policies.roomWaits--
	}
	if w.parked == 0 {
		w.unlist()
		delete(g.waiters, w.barrier)
	}
	if len(g.parked) == 0 {
		delete(g.policies.waiting, g)
	}
}

// unparkAll returns the minions that were parked, in order.
func (g *guard) unparkAll() (all []parking) {
	for id, at := range g.parked {
		all = append(all, parking{id, at.rank})
		g.unpark(id)
	}
	g.passed = nil
	slices.SortFunc(all, byRank)
	return all
}

// reconsider parks a minion anew or, if nothing is in its way, gives it back to the window. It reports which.
func (g *guard) reconsider(m parking) (recalled bool) {
	p := g.policies
	if b := g.obstacle(m.id); b != nil && !g.IsHeld(m.id) {
		g.park(m, b)
		return false
	}
	g.window.Recall(m.id)
	if !g.lack.closed {
		g.wake()
	}
	p.Jobs.Touch(g.job)
	return true
}

func (g *guard) wake() {
	g.woken = g.woken || g.job.Asleep()
	g.policies.Queue.Wake(g.policies.now, g.job)
}

// NoteSilent implements [batch.Guard]. A machine that hangs keeps its connection for a minute, and serves nobody.
func (g *guard) NoteSilent(id string) {
	p := g.policies
	if h := p.hosts[id]; h != nil && h.limited {
		p.Fleet.NoteSilent(id)
		p.setPresence(h, p.presenceOf(id))
	}
}

// Stepped implements [batch.Guard].
func (g *guard) Stepped() {
	g.woken = false
	if len(g.parked) > 0 || g.job.Asleep() {
		g.policies.unsettle(g)
	}
	if len(g.passed) == 0 || !g.job.Admitted() || g.window.Room() == 0 {
		return
	}
	for _, w := range g.passed {
		w.passed = false
		w.list()
	}
	g.passed = nil
}

func (p *Policies) unsettle(g *guard) {
	if !g.isUnsettled {
		g.isUnsettled = true
		p.unsettled = append(p.unsettled, g)
	}
}

func (p *Policies) settleAll() {
	guards := p.unsettled
	p.unsettled = nil
	p.roomSleeps = map[roomSleep]jobs.Sleep{}
	defer func() { p.roomSleeps = nil }()
	for _, g := range guards {
		g.isUnsettled = false
		if !g.job.Ended() {
			g.settle()
		}
	}
}

// settle puts a job to sleep if nothing runs in it and nothing can, and otherwise wakes it.
func (g *guard) settle() {
	p := g.policies
	idle := g.job.Flow == nil && g.window.Counts()[batch.Running] == 0 || g.job.Begun().IsZero()
	switch {
	case idle && g.lack.closed:
		p.Queue.Sleep(g.job, g.sleepForApproval())
	case idle && len(g.parked) > 0 && !g.window.HasCandidate() && g.isBlocked():
		p.Queue.Sleep(g.job, g.sleepAt(g.waitersInOrder()[0].barrier))
	default:
		g.wake()
	}
}

// isBlocked reports whether only barriers keep the job from a slot. Otherwise a slot rests, or it waits for a place.
func (g *guard) isBlocked() bool { return g.window.Room() > 0 && len(g.passed) == 0 }
