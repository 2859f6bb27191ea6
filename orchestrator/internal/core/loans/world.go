package loans

import (
	"slices"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/orchestrator/internal/core/jobs"
	"github.com/brine/brine/orchestrator/internal/core/loans/nodes"
)

// A world is the [nodes.World] at one moment.
type world struct {
	Parts
	engine *nodes.Engine
	now    time.Time
	// stalled remembers what stalledOn has found, by jid.
	stalled map[string][]string
}

func (l *Loans) world(now time.Time) world {
	return world{Parts: l.parts, engine: l.engine, now: now, stalled: map[string][]string{}}
}

func (w world) Presence(id string) batch.Presence { return w.Fleet.Presence(w.now, id, "") }
func (w world) HasKey(id string) bool             { return w.Fleet.HasKey(id) }
func (w world) NewJID() string                    { return w.Jobs.NextJID(w.now) }

// Select leaves out the minions that are under a hold, since a job could do nothing with them.
func (w world) Select(target string) []string {
	ids := w.Fleet.Select(target)
	if slices.ContainsFunc(ids, w.IsHeld) {
		return slices.DeleteFunc(slices.Clone(ids), w.IsHeld)
	}
	return ids
}

// Awaited has a wait for each step that a loan is held for and that has asked for machines.
// If the loan's workflow is stalled, it has another for that.
func (w world) Awaited(loan *nodes.Request) (waits []nodes.Wait) {
	if step := w.Jobs.Get(loan.ID); step != nil && !step.Ended() {
		return nil
	}
	for _, step := range w.Workflows.HeldFor(loan.Parent, loan.Step) {
		if w.waitsForNodes(step.JID) {
			waits = append(waits, nodes.Wait{step.JID})
		}
	}
	if requests := w.stalledOn(loan.Parent); requests != nil {
		waits = append(waits, requests)
	}
	return waits
}

func (w world) waitsForNodes(jid string) bool {
	request := w.engine.Request(jid)
	return request != nil && request.State.Waiting()
}

// stalledOn returns node requests of which one must be served before a job can do anything more, if that is so.
func (w world) stalledOn(jid string) []string {
	job := w.Jobs.Get(jid)
	if requests, asked := w.stalled[jid]; asked || job == nil {
		return requests
	}
	w.stalled[jid] = nil // Jobs may wait for each other in a circle.
	requests := w.findStalls(job)
	w.stalled[jid] = slices.Compact(slices.Sorted(slices.Values(requests)))
	return w.stalled[jid]
}

func (w world) findStalls(job *jobs.Job) []string {
	if w.waitsForNodes(job.JID) {
		return []string{job.JID}
	}
	if holders, waits := w.Queue.LockedOutBy(job); waits {
		return w.ofFirstStalled(holders)
	}
	if w.Workflows.AwaitsSteps(job.JID) {
		return w.ifAllStalled(job.Children())
	}
	return nil
}

func (w world) ofFirstStalled(jids []string) []string {
	for _, jid := range jids {
		if requests := w.stalledOn(jid); requests != nil {
			return requests
		}
	}
	return nil
}

func (w world) ifAllStalled(steps map[string]*jobs.Job) (all []string) {
	for _, step := range steps {
		requests := w.stalledOn(step.JID)
		if requests == nil {
			return nil
		}
		all = append(all, requests...)
	}
	return all
}
