package triggers

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/batch/target"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/core/catalog"
	"github.com/brine/brine/orchestrator/internal/core/effects"
	"github.com/brine/brine/orchestrator/internal/core/fleet"
	"github.com/brine/brine/orchestrator/internal/core/jobs"
	"github.com/brine/brine/orchestrator/internal/core/workflows/traversal"
)

const (
	// anyMinion is the source of an event that does not limit the runbook to a minion.
	anyMinion = ""
	// maxChain bounds a chain of causes. A longer one is taken for a loop.
	maxChain = 32
)

// A source is what a trigger keeps of one minion's events.
type source struct {
	// Serial orders the sources that are gathered for the next job, and is 0 for any other.
	Serial int64 `json:"serial,omitempty"`
	// Away says that it waits for its minion to come back.
	Away bool `json:"away,omitempty"`
	// Event, At and Chain are those of its last event that counted.
	Event   string      `json:"event"`
	At      time.Time   `json:"at"`
	Chain   []bus.Cause `json:"chain,omitempty"`
	Events  tally       `json:"events"`
	Tripped bool        `json:"tripped,omitempty"`
}

// A gathering sums up the sources that wait for the next job.
type gathering struct {
	count       int
	first, last time.Time
	away        int // How many more wait for their minion.
}

func (g *gathering) add(at time.Time) {
	g.count++
	g.first = effects.Earliest(g.first, at)
	g.last = effects.Latest(g.last, at)
}

func (t *trigger) regather() {
	t.gathered = gathering{}
	for _, s := range t.sources {
		if s.Serial > 0 {
			t.gathered.add(s.At)
		} else if s.Away {
			t.gathered.away++
		}
	}
}

// sourcesWhere returns the ids of the sources that match, in natural order.
func (t *trigger) sourcesWhere(match func(*source) bool) (ids []string) {
	for id, s := range t.sources {
		if match(s) {
			ids = append(ids, id)
		}
	}
	slices.SortFunc(ids, batch.CompareIDs)
	return ids
}

func (ts *Triggers) putSource(t *trigger, id string, s *source) {
	t.sources[id] = s
	ts.sources.Put(t.name+"/"+id, s)
}

func (ts *Triggers) dropSource(t *trigger, id string) {
	delete(t.sources, id)
	ts.sources.Delete(t.name + "/" + id)
}

// Heard returns the serial of the fleet's last event that has been heard.
func (ts *Triggers) Heard() int64 { return ts.cursor(fleetCursor) }

// Hear takes some of the fleet's events, in order.
func (ts *Triggers) Hear(now time.Time, events []fleet.Event) {
	if len(events) == 0 || len(ts.all) == 0 {
		return
	}
	for _, e := range events {
		chain := sync.OnceValue(func() []bus.Cause { return ts.causesOf(e) })
		for _, t := range ts.all {
			if ts.isFor(t, e) {
				ts.gather(now, t, e.Minion, e.Type, chain())
			}
		}
	}
	ts.cursors.Put(fleetCursor, new(events[len(events)-1].Serial))
}

func (ts *Triggers) isFor(t *trigger, e fleet.Event) bool {
	isLater := e.Serial >= t.Created.UnixMicro()
	if !isLater || !t.spec.Awaits(e.Type) || e.Type == fleet.OwnEvent && !t.spec.HasTag(e.Tag) || t.minions == nil {
		return false
	}
	verdict, _ := t.minions.Match(e.Minion, ts.Fleet.Grains(e.Minion)) // A regex that takes too long does not match.
	return verdict == target.Yes
}

// causesOf returns the chain of the jobs that may have rebooted a minion, or of the job that has sent its event.
func (ts *Triggers) causesOf(e fleet.Event) (chain []bus.Cause) {
	for _, j := range ts.Batches.WorkingOn(e.Minion) {
		if e.Type == fleet.Booted || e.JID == j.JID {
			chain = join(chain, chainThrough(j))
		}
	}
	return chain
}

// chainThrough returns a job's chain with the job's own cause at its end.
func chainThrough(j *jobs.Job) []bus.Cause {
	if j.Cause == nil {
		return nil
	}
	own := *j.Cause
	own.Chain = nil
	own.JID = j.RootJID()
	return append(slices.Clone(j.Cause.Chain), own)
}

// join adds the causes that a chain lacks.
func join(chain, more []bus.Cause) []bus.Cause {
	for _, cause := range more {
		if !has(chain, cause.Kind, cause.Name) {
			chain = append(slices.Clip(chain), cause)
		}
	}
	return chain
}

func has(chain []bus.Cause, kind, name string) bool {
	return slices.ContainsFunc(chain, func(c bus.Cause) bool { return c.Kind == kind && c.Name == name })
}

// isConfined reports whether a minion's own event is in a chain. Whatever follows from that stays on that minion.
func isConfined(chain []bus.Cause) bool {
	return slices.ContainsFunc(chain, func(c bus.Cause) bool { return c.Event == fleet.OwnEvent })
}

// JobReached implements [jobs.Follower].
func (ts *Triggers) JobReached(now time.Time, j *jobs.Job) (acted bool) {
	status, _ := j.Status()
	if !j.Ended() || j.Parent != "" || j.Spec.Test {
		return false
	}
	for _, t := range ts.all {
		if !t.spec.Of.Has(j.Cause) || t.spec.Status != nil && !slices.Contains(t.spec.Status, status) {
			continue
		}
		acted = true
		chain := chainThrough(j)
		for _, id := range reachOf(j, chain) {
			ts.gather(now, t, id, catalog.JobEnded, chain)
		}
	}
	return acted
}

// reachOf returns the sources for which the end of a job counts.
func reachOf(j *jobs.Job, chain []bus.Cause) []string {
	switch {
	case !isConfined(chain):
		return []string{anyMinion}
	case j.Flow != nil:
		return cmp.Or(j.Flow.Plan.Scope, new(traversal.Scope)).Minions
	default:
		return j.Plan.Targets
	}
}

// gather has an event wait for the trigger's next job, unless it is to be ignored.
func (ts *Triggers) gather(now time.Time, t *trigger, id, event string, chain []bus.Cause) {
	s := cmp.Or(t.sources[id], new(source))
	events := s.Events.at(now, t.spec.Breaker.Within)
	ignore := func(why string) { ts.ignore(t, 1, fmt.Sprintf("%s: %s", strings.TrimSpace(id+" "+event), why)) }
	switch {
	case t.Paused.Code != "":
		ignore("the trigger was paused")
	case has(chain, catalog.KindTrigger, t.name) || len(chain) >= maxChain:
		ignore("the trigger is in its chain of causes")
	case s.Serial > 0 || s.Away: // The job that it waits for comes after this event too.
		s.Chain = join(s.Chain, chain)
		if event == fleet.OwnEvent {
			s.Event = event
		}
		ts.putSource(t, id, s)
	case s.Tripped:
		ignore("the breaker has tripped for that minion")
	case t.spec.Cooldown > 0 && now.Sub(s.At) < time.Duration(t.spec.Cooldown):
		ignore("within the cooldown")
	case id != anyMinion && events.Count >= int(t.spec.Breaker.PerMinion):
		s.Tripped = true
		t.tripped = append(t.tripped, id)
		ts.putSource(t, id, s)
		ignore("the breaker has tripped for that minion")
	default:
		serial := ts.nextSerial()
		events.Count++
		ts.putSource(t, id, &source{Serial: serial, Event: event, At: now.UTC(), Chain: chain, Events: events})
		t.gathered.add(now.UTC())
	}
}

func (ts *Triggers) nextSerial() int64 {
	serial := ts.cursor(sourceCursor) + 1
	ts.cursors.Put(sourceCursor, &serial)
	return serial
}

func (ts *Triggers) ignore(t *trigger, count int, why string) {
	t.Ignored += count
	t.LastIgnored = fmt.Sprintf("%.300s", why)
	ts.store(t)
}

// take ends the wait of the sources up to a serial, and counts them.
func (ts *Triggers) take(t *trigger, through int64) (count int) {
	for id, s := range t.sources {
		if s.Serial > 0 && s.Serial <= through {
			s.Serial = 0
			s.Chain = nil
			ts.putSource(t, id, s)
			count++
		}
	}
	t.regather()
	return count
}

// sweep drops the sources that no longer bear on any event.
func (ts *Triggers) sweep(now time.Time) {
	for _, t := range ts.all {
		kept := time.Duration(max(t.spec.Cooldown, t.spec.Breaker.Within))
		for id, s := range t.sources {
			isSpent := !s.Tripped && !s.Away && now.Sub(s.At) >= kept
			if s.Serial == 0 && (isSpent || id != anyMinion && !ts.Fleet.HasKey(id)) {
				ts.dropSource(t, id)
			}
		}
		t.regather()
	}
}
