package jobs

import (
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/journal"
	"github.com/brine/brine/orchestrator/internal/turn"
)

// linger is how long a job stays in memory after its last change. Its done
// event has left by then, and late returns tend to come together.
const linger = time.Second

type job struct {
	Submission
	window *batch.Window
	seq    int // Of its last event.
	// agents are those that were sent the call, for as long as a return is awaited.
	agents  map[string]string
	results map[string]*bus.Result // That the next step will store.

	slots                   int
	started, ended, changed time.Time

	wakeAt time.Time // Zero for at once.
	timer  int       // Its place in the heap.
}

// step adds a job's effects to the turn, and returns when to step it again, or zero to close it.
func (b *Board) step(j *job) time.Time {
	fx := j.window.Step(b.now)
	var record []byte
	flush := func() {
		if len(record) > 0 {
			b.turn.Writes, record = append(b.turn.Writes, journal.Write{Subject: LogSubject(j.JID), Data: record}), nil
		}
	}
	for _, change := range fx.Changes {
		entry := b.describe(j, change)
		line := append(turn.Encode(entry), '\n')
		if len(record)+len(line) > journal.PieceSize {
			flush()
		}
		record = append(record, line...)
		j.note(entry)
		j.changed = b.now
		if change.Kind == batch.Dispatched || change.Kind == batch.Resent {
			b.dispatch(j, change.Minions)
		}
		if entry.Seq > 0 {
			b.emit(j, j.Event(entry))
		}
	}
	flush()
	x := bus.Execution{JID: j.JID}
	for _, id := range fx.Ping {
		b.turn.Order(id, "", bus.Order{Kind: bus.KindPing, Execution: x})
	}
	for _, id := range fx.Probe {
		b.turn.Order(id, "", bus.Order{Kind: bus.KindProbe, Execution: x, Agent: j.agents[id]})
	}
	for _, id := range fx.Withdraw {
		b.turn.Order(id, "", bus.Order{Kind: bus.KindProbe, Execution: x, Agent: j.agents[id], Withdraw: true})
	}
	switch leave := j.changed.Add(linger); {
	case !fx.WakeAt.IsZero():
		return fx.WakeAt
	case j.ended.IsZero(): // It is paused, and needs a place among the timers all the same.
		return b.now.Add(time.Hour)
	case leave.After(b.now):
		return leave
	default:
		return time.Time{}
	}
}

// describe makes a change an entry.
func (b *Board) describe(j *job, change batch.Change) Entry {
	entry := Entry{At: b.now.UTC().Truncate(time.Microsecond), Change: change}
	if hasEvent(change) {
		entry.Seq = j.seq + 1
	}
	switch change.Kind {
	case batch.Dispatched, batch.Adopted:
		for _, id := range change.Minions {
			entry.Agents = append(entry.Agents, b.fleet.Agent(id))
		}
	case batch.Returned, batch.Late:
		entry.Result = j.results[change.Minions[0]]
		delete(j.results, change.Minions[0])
	case batch.Done:
		entry.Outcomes = map[batch.Outcome][]string{}
		for id, outcome := range j.window.Outcomes() {
			entry.Outcomes[outcome] = append(entry.Outcomes[outcome], id)
		}
	default:
	}
	return entry
}

// note keeps what the window does not of an entry, new or replayed, that the window has applied.
func (j *job) note(e Entry) {
	j.seq = max(j.seq, e.Seq)
	switch e.Kind {
	case batch.Started:
		j.started, j.slots = e.At, e.Slots
	case batch.Done:
		j.ended = e.At
	case batch.Dispatched, batch.Adopted:
		for i, agent := range e.Agents[:min(len(e.Agents), len(e.Minions))] {
			j.agents[e.Minions[i]] = agent
		}
	default:
		for _, id := range e.Minions {
			if !j.window.Awaits(id) {
				delete(j.agents, id)
			}
		}
	}
}

// dispatch sends the call. Its start-by time counts from this step, before
// the write, so a leader that stalls before sending sends only what has expired.
func (b *Board) dispatch(j *job, ids []string) {
	d := bus.Dispatch{Call: j.Spec.Call, Deadline: j.Spec.Deadline, User: j.User, TargetType: j.Spec.TargetType}
	if t := j.Spec.Target; d.TargetType != "list" && len(t) == 1 && len(t[0]) <= 200 {
		d.Target = t
	}
	for _, id := range ids {
		own := d
		own.StartBy = b.fleet.Clock(id, j.agents[id], b.now.Add(j.Plan.StartWithin()))
		b.turn.Order(id, j.agents[id], bus.Order{Kind: bus.KindDispatch, Execution: bus.Execution{JID: j.JID}, Dispatch: &own})
	}
}

func (b *Board) emit(j *job, event bus.Event) {
	b.turn.Events = append(b.turn.Events, turn.Event{Owner: j.User, Event: Fit(event)})
}

func (j *job) summary() bus.Record {
	status, reason := j.window.Status()
	return bus.Record{
		JID: j.JID, Status: status, Reason: reason, User: j.User, Spec: j.Spec, Notices: j.Notices,
		Received: bus.Time{Time: j.Received}, Started: bus.Time{Time: j.started}, Ended: bus.Time{Time: j.ended},
		Seq: j.seq, Window: j.slots, Counts: j.window.Counts(),
	}
}
