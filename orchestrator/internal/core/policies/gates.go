package policies

import (
	"fmt"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/core/jobs"
	"github.com/brine/brine/orchestrator/internal/joblog"
)

// gateGrace is how long a gate stays open after its next check was due, so that a quick check holds nothing up.
const gateGrace = time.Second

// A gate is open only while its last check has passed, and is recent. It is checked only while some job needs it.
// Each check is a job of the master's own, which brings the dispatch, the probes and the deadline.
type gate struct {
	barrier
	asked bool      // A job has needed it since its last check began.
	check *jobs.Job // The one under way.
	due   time.Time
	last  *bus.GateCheck
}

func (g *gate) isWanted() bool { return g.check == nil && (g.asked || g.parked > 0) }

func (g *gate) isFailing() bool { return g.last != nil && g.last.Outcome != batch.OK }

// checkGates closes the gates whose last check is too old.
func (p *Policies) checkGates() {
	for _, pol := range p.policies {
		g := pol.gate
		if g == nil || p.now.Before(g.due) {
			continue
		}
		isWatched := g.check != nil || g.isWanted()
		if !isWatched || p.now.Sub(g.due) >= gateGrace {
			g.closed = true
		}
	}
}

func (p *Policies) startChecks() {
	for _, pol := range p.policies {
		g := pol.gate
		if g == nil || !g.isWanted() || p.now.Before(g.due) {
			continue
		}
		spec := pol.Gate.Spec()
		plan, _ := spec.Plan(spec.Target, p.Defaults, 1)
		plan.PingTimeout = 0
		plan.Splay = 0
		secrets, _ := p.view.Sealed(spec) // The catalog has checked them.
		g.asked = false
		check := joblog.Submission{User: bus.FleetOwner, Spec: spec, Plan: plan, StoredSecrets: secrets, Gate: pol.Name}
		g.check = p.Jobs.Add(p.now, joblog.NoRequest, check)
	}
}

// checkEnded ignores a check of an earlier leader, or of an earlier version of the policies.
func (p *Policies) checkEnded(check *jobs.Job) {
	for _, pol := range p.policies {
		g := pol.gate
		if g == nil || g.check != check {
			continue
		}
		result := check.Result()
		g.check = nil
		g.due = p.now.Add(time.Duration(pol.Gate.Interval))
		g.last = &bus.GateCheck{
			Time:    bus.Time{Time: p.now},
			Outcome: result.OutcomeOf(pol.Gate.RunOn),
			Output:  fmt.Sprintf("%.200s", result.Returns[pol.Gate.RunOn]),
		}
		p.setClosed(&g.barrier, g.isFailing())
		for _, w := range g.waiters {
			p.unsettle(w.guard)
		}
	}
}
