package triggers

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/batch/target"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/core/catalog"
	"github.com/brine/brine/orchestrator/internal/core/effects"
	"github.com/brine/brine/orchestrator/internal/core/fleet"
	"github.com/brine/brine/orchestrator/internal/core/jobs"
	"github.com/brine/brine/orchestrator/internal/joblog"
	"github.com/brine/brine/orchestrator/internal/wire"
)

const (
	// longestGather, times a trigger's gather, is how long a steady stream of events may put its job off.
	longestGather = 10
	// maxLimit bounds the ids of one job, in bytes, so that its spec fits in a request. The rest make the next job.
	maxLimit      = 192 << 10
	sweepInterval = time.Minute
)

// Step fires the triggers whose events have settled. The jobs must be at rest.
func (ts *Triggers) Step(now time.Time) {
	ts.wakeAt = time.Time{}
	for _, t := range ts.all {
		if len(t.tripped) > 0 {
			const text = "for %s, as each has fired it %d times within %s"
			breaker := t.spec.Breaker
			ts.announceStop(now, t, fmt.Sprintf(text, target.Names(t.tripped), breaker.PerMinion, breaker.Within))
			t.tripped = nil
		}
		if t.Paused.Code == "" && t.Stopped.Code == "" && t.firing == 0 && len(t.unfinished) == 0 {
			ts.wakeAt = effects.Earliest(ts.wakeAt, ts.stepIdle(now, t))
		}
	}
	if now.Sub(ts.swept) >= sweepInterval {
		ts.swept = now
		ts.sweep(now)
	}
}

// stepIdle steps a trigger that is on and has no job. It returns when to do so again, if ever.
func (ts *Triggers) stepIdle(now time.Time, t *trigger) (wakeAt time.Time) {
	ts.gatherReturned(now, t)
	if t.gathered.count > 0 && !t.dueAt().After(now) {
		ts.setAsideAbsent(now, t)
	}
	if t.gathered.away > 0 {
		wakeAt = effects.Latest(t.lookAt, now.Add(awayInterval))
	}
	switch {
	case t.gathered.count == 0:
	case t.dueAt().After(now):
		wakeAt = effects.Earliest(wakeAt, t.dueAt())
	case ts.mayFire(now, t):
		ts.fire(t)
	}
	return wakeAt
}

// WakeAt returns when to step again if nothing happens, if ever.
func (ts *Triggers) WakeAt() time.Time { return ts.wakeAt }

// TakeFirings returns the firings of the turn that is ending.
func (ts *Triggers) TakeFirings() []catalog.Firing {
	firings := ts.firings
	ts.firings = nil
	return firings
}

func (t *trigger) dueAt() time.Time {
	gather := time.Duration(*t.spec.Gather)
	settled := effects.Earliest(t.gathered.last.Add(gather), t.gathered.first.Add(longestGather*gather))
	return effects.Latest(settled, t.retryAt)
}

// mayFire stops a trigger whose breaker allows no more jobs.
func (ts *Triggers) mayFire(now time.Time, t *trigger) bool {
	breaker := t.spec.Breaker
	if t.Stopped.Code == "" && t.Jobs.at(now, breaker.Within).Count >= int(breaker.Jobs) {
		why := fmt.Sprintf("as it has made %d jobs within %s", breaker.Jobs, breaker.Within)
		ts.stop(now, t, batch.ReasonBreaker, why)
	}
	return t.Stopped.Code == ""
}

func (ts *Triggers) stop(now time.Time, t *trigger, code batch.ReasonCode, why string) {
	t.Stopped = batch.Reason{Code: code, Text: fmt.Sprintf("stopped %.300s", why)}
	ts.store(t)
	ts.announceStop(now, t, why)
}

func (ts *Triggers) announceStop(now time.Time, t *trigger, why string) {
	text := fmt.Sprintf("The trigger %s has stopped %.1000s. `brine triggers resume %[1]s` lets it go on.", t.name, why)
	ts.turn.Note(now, bus.AuditEntry{User: bus.FleetOwner, Action: "triggers.stop", Name: t.name, Detail: text})
	ts.Outbox.Post(now, catalog.TriggerStopped, bus.NotificationData{Text: text, Name: t.name})
}

// fire asks for the job of the sources that have waited longest.
func (ts *Triggers) fire(t *trigger) {
	ids := t.sourcesWhere(func(s *source) bool { return s.Serial > 0 })
	slices.SortFunc(ids, func(a, b string) int { return cmp.Compare(t.sources[a].Serial, t.sources[b].Serial) })
	first := t.sources[ids[0]]
	f := catalog.Firing{Run: t.spec.Run, Cause: bus.Cause{Kind: catalog.KindTrigger, Name: t.name, Event: first.Event}}
	size := 0
	for i, id := range ids {
		size += len(id) + 1
		// A job is either for some minions or for any, so that a confined chain never widens.
		if size > maxLimit || (id == anyMinion) != (ids[0] == anyMinion) {
			ids = ids[:i]
			break
		}
		s := t.sources[id]
		f.Cause.Chain = join(f.Cause.Chain, s.Chain)
		f.Terms.Through = s.Serial
		if s.Event == fleet.OwnEvent {
			f.Cause.Event = s.Event
		}
	}
	f.Cause.Chain = f.Cause.Chain[:min(len(f.Cause.Chain), maxChain)]
	f.Confined = f.Cause.Event == fleet.OwnEvent || f.Cause.Event == catalog.JobEnded && ids[0] != anyMinion
	if ids[0] != anyMinion {
		slices.SortFunc(ids, batch.CompareIDs)
		f.Limit = append(f.Limit, "L@"+strings.Join(ids, ","))
	}
	if !t.spec.OfMinions() && t.spec.Target != "" {
		f.Limit = append(f.Limit, t.spec.Target)
	}
	t.firing = f.Terms.Through
	ts.firings = append(ts.firings, f)
}

// Wants ends a firing, and reports whether its job is still to be submitted.
func (ts *Triggers) Wants(_ time.Time, f catalog.Firing) bool {
	t := ts.byName[f.Cause.Name]
	if t == nil || t.firing != f.Terms.Through {
		return false
	}
	t.firing = 0
	return t.Paused.Code == ""
}

// Refused says why a firing that was wanted has no job.
func (ts *Triggers) Refused(now time.Time, f catalog.Firing, fault error) {
	t := ts.byName[f.Cause.Name]
	// Any minion can cause such a firing, and must not be able to stop the trigger for the jobs of others.
	followsOwnEvent := f.Confined && f.Cause.Event == catalog.JobEnded
	switch {
	case catalog.IsPassing(fault):
		t.retryAt = now.Add(catalog.RetryTime)
	case wire.CodeOf(fault) == bus.CodeNoMatch || followsOwnEvent:
		ts.ignore(t, ts.take(t, f.Terms.Through), fault.Error())
	default:
		ts.stop(now, t, batch.ReasonCannotStart, "as its job was refused: "+fault.Error())
	}
}

// AdmitHook refuses a request to a webhook's trigger that is paused or stopped.
func (ts *Triggers) AdmitHook(now time.Time, name string) error {
	t := ts.byName[name]
	if t != nil && (t.Paused.Code != "" || !ts.mayFire(now, t)) {
		const text = "the trigger %s is off (%s); an admin can use `brine triggers resume %[1]s`"
		return wire.Refuse(bus.CodeUnavailable, text, name, cmp.Or(t.Paused, t.Stopped).Text)
	}
	return nil
}

func (ts *Triggers) triggerOf(j *jobs.Job) *trigger {
	if j.Cause == nil || j.Cause.Kind != catalog.KindTrigger || j.Parent != "" {
		return nil
	}
	return ts.byName[j.Cause.Name]
}

// JobOpened implements [jobs.Listener].
func (ts *Triggers) JobOpened(_ time.Time, j *jobs.Job) {
	t := ts.triggerOf(j)
	if t == nil {
		return
	}
	if !j.Ended() {
		t.unfinished[j.JID] = true
	}
	if j.JID <= t.LastJID || j.Received.Before(t.Created.Time) {
		return
	}
	t.LastJID = j.JID
	t.Fired++
	t.Jobs = t.Jobs.at(j.Received, t.spec.Breaker.Within)
	t.Jobs.Count++
	ts.store(t)
	ts.take(t, j.Terms.Through)
}

// JobChanged implements [jobs.Listener].
func (ts *Triggers) JobChanged(_ time.Time, j *jobs.Job, e joblog.Entry) {
	if t := ts.triggerOf(j); t != nil && e.Kind == batch.Done {
		delete(t.unfinished, j.JID)
	}
}
