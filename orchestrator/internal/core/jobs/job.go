package jobs

import (
	"cmp"
	"container/heap"
	"fmt"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/core/effects"
	"github.com/brine/brine/orchestrator/internal/core/queue"
	"github.com/brine/brine/orchestrator/internal/core/workflows/traversal"
	"github.com/brine/brine/orchestrator/internal/journal"
	"github.com/brine/brine/orchestrator/internal/wire"
)

// linger is how long a job stays in memory after its last change. Its done
// event has left by then, and late returns tend to come together.
const linger = time.Second

type job struct {
	Submission
	// course is its window or, for a workflow, its flow.
	course Course
	window *batch.Window
	flow   *traversal.Traversal
	seq    int // Of its last event.
	// agents are those that were sent the current try of each target with a slot.
	agents   map[string]string
	results  map[tryOf]*bus.Result // That the next step will store.
	last     map[string]Entry      // With the last result of a main call, for each target with more to do.
	streamed map[string]time.Time  // Until when each target has used up its share of output.
	sent     map[string]time.Time  // When each target was sent the try that it runs; nil unless calls have spans.
	probed   int                   // How many probe events it has had in this term.
	resume   string                // The id of the last request to resume.

	provider string // That has lent it its targets.

	standing
	family
	slots                   int
	started, ended, changed time.Time

	wakeAt time.Time // Zero for at once.
	timer  int       // Its place in the heap.
}

// tryOf is one execution of a job.
type tryOf struct {
	target string
	batch.Try
}

// step adds a job's effects to the turn, and sets when it is next due.
func (b *Board) step(j *job) {
	news := j.news
	j.news = nil
	for _, entry := range news {
		b.store(j, entry)
	}
	if j.flow != nil {
		b.stepFlow(j)
	} else {
		b.stepBatch(j)
	}
}

// store acts on a new entry, and has it written. It joins the last record if that is the job's and has room.
func (b *Board) store(j *job, entry Entry) {
	entry = b.describe(j, entry)
	b.act(j, entry)
	subject, line, writes := LogSubject(j.JID), append(wire.Encode(entry), '\n'), b.turn.Writes
	if last := len(writes) - 1; last >= 0 && writes[last].Subject == subject && len(writes[last].Data)+len(line) <= journal.PieceSize {
		writes[last].Data = append(writes[last].Data, line...)
	} else {
		b.turn.Writes = append(b.turn.Writes, journal.Write{Subject: subject, Data: line})
	}
}

func (b *Board) stepBatch(j *job) {
	b.borrow(j)
	j.window.Bar(j.state != queue.Admitted || j.borrowing())
	fx := j.window.Step(b.now)
	b.emitPing(j, fx)
	b.emitProbes(j, fx)
	for _, change := range fx.Changes {
		b.store(j, Entry{Change: change})
	}
	for _, id := range fx.Ping {
		b.turn.Order(id, "", bus.Order{Kind: bus.KindPing, Execution: bus.Execution{JID: j.JID}})
	}
	for _, p := range fx.Probes {
		b.turn.Order(j.Plan.Host(p.Minion, p.Try), "", bus.Order{
			Kind: bus.KindProbe, Execution: j.execution(p.Minion, p.Try), Agent: j.agents[p.Minion], Withdraw: p.Withdraw, Kill: p.Kill,
		})
	}
	b.rest(j, fx.WakeAt)
	b.offerMinions(fx.Freed)
}

// rest ends a job's step. It asks to wake at a time, or at none.
func (b *Board) rest(j *job, wakeAt time.Time) {
	switch leave := j.changed.Add(linger); {
	case len(j.news) > 0:
		b.schedule(j, time.Time{})
	case !wakeAt.IsZero():
		b.schedule(j, wakeAt)
	case j.ended.IsZero(): // It waits for something else, and needs a place among the timers all the same.
		b.schedule(j, b.now.Add(time.Hour))
	case leave.After(b.now):
		b.schedule(j, leave)
	default:
		b.close(j)
	}
}

func (b *Board) schedule(j *job, at time.Time) {
	j.wakeAt = at
	heap.Fix(&b.timers, j.timer)
}

// act does all that follows from a new entry.
func (b *Board) act(j *job, entry Entry) {
	b.endSpans(j, entry)
	j.note(entry)
	j.changed = b.now
	b.tellQueue(j, entry)
	if entry.Kind == batch.Done || entry.Kind == batch.Late || entry.Kind == traversal.Stepped {
		b.tellNodes(b.now, j)
	}
	if entry.Kind == batch.Done {
		b.tellParent(j)
		b.handOver(j)
	}
	if entry.Kind == batch.Dispatched || entry.Kind == batch.Called || entry.Kind == batch.Resent {
		b.dispatch(j, entry.Minions, entry.Try)
	}
	for event := range j.Events(entry) {
		b.emit(j, event)
	}
}

// describe completes an entry.
func (b *Board) describe(j *job, entry Entry) Entry {
	change := entry.Change
	if entry.At = b.now.UTC().Truncate(time.Microsecond); eventCount(change) > 0 {
		entry.Seq = j.seq + eventCount(change)
	}
	switch change.Kind {
	case batch.Dispatched, batch.Called, batch.Adopted:
		for _, id := range change.Minions {
			entry.Agents = append(entry.Agents, b.fleet.Agent(j.Plan.Host(id, change.Try)))
		}
	case batch.Advanced, batch.Returned, batch.Late:
		entry.Result, entry.From = j.takeResult(change)
		if last := j.last[change.Minions[0]]; change.Kind == batch.Returned && last.Overdue {
			entry.Reason, entry.Overdue = last.Reason, true
		}
	case batch.Enlisted:
		entry.Provider = b.nodes.Request(j.JID).Provider
	case batch.Resumed:
		entry.Request = j.resume
	case batch.Done:
		if j.window == nil {
			break
		}
		entry.Outcomes = map[batch.Outcome][]string{}
		for id, outcome := range j.window.Outcomes() {
			entry.Outcomes[outcome] = append(entry.Outcomes[outcome], id)
		}
	default:
	}
	return entry
}

// takeResult returns the result that goes with a change, if any, and the try that gave it.
func (j *job) takeResult(c batch.Change) (*bus.Result, batch.Try) {
	key := tryOf{c.Minions[0], c.Try}
	result := j.results[key]
	if c.Kind == batch.Late || !c.Lost { // The late return of a try may be there by the time that its end is stored.
		delete(j.results, key)
	}
	switch last := j.last[key.target]; {
	case c.Kind == batch.Late:
		return result, c.Try
	case c.Overdue && result == nil && last.Result != nil:
		failed := *last.Result
		failed.Retcode = cmp.Or(failed.Retcode, 1) // The attempt may have passed, though not yet for long enough.
		return &failed, last.From
	case c.Reason != "" && (!c.Overdue || result == nil):
		return &bus.Result{Retcode: 1, Return: wire.Encode(c.Reason), Aborted: true}, c.Try
	case c.Outcome == "" && j.Plan.SlotDeadline > 0 && j.Plan.Runs(c.Try) > 0 && !j.Plan.OnFailure(c.Call):
		return result, c.Try // It is the call's last if no time is left for another.
	case c.Outcome != batch.OK && c.Outcome != batch.Failed:
		return nil, batch.Try{}
	case c.Kind == batch.Advanced && j.Plan.Runs(c.Try) == 0:
		text := fmt.Sprintf("its onlyif or unless could not be judged: it gave %.2000s, with retcode %d", result.Return, result.Retcode)
		return &bus.Result{Retcode: result.Retcode, Return: wire.Encode(text), Aborted: true}, c.Try
	case c.Kind == batch.Advanced || j.Plan.Single():
		return result, c.Try
	default: // If every call was skipped, there is none.
		return cmp.Or(last.Result, &bus.Result{Return: bus.Tame(nil)}), last.From
	}
}

// note keeps what the window does not of an entry, new or replayed, that the window has applied.
func (j *job) note(e Entry) {
	j.seq = max(j.seq, e.Seq)
	j.noteStanding(e)
	j.gather(e)
	j.noteSent(e)
	switch e.Kind {
	case batch.Started, traversal.Begun:
		j.started, j.slots = e.At, e.Slots
	case batch.Enlisted:
		j.provider = e.Provider
	case batch.Resized:
		j.slots = e.Slots
	case batch.Resumed:
		j.resume = e.Request
	case batch.Done:
		j.ended = e.At
	case batch.Dispatched, batch.Called, batch.Adopted:
		for i, agent := range e.Agents[:min(len(e.Agents), len(e.Minions))] {
			j.agents[e.Minions[i]] = agent
		}
	case batch.Advanced:
		if e.Result != nil && !j.Plan.OnFailure(e.Call) {
			j.last[e.Minions[0]] = e
		}
	case batch.Returned, batch.Ended:
		for _, id := range e.Minions {
			delete(j.agents, id)
			delete(j.last, id)
			delete(j.streamed, id)
		}
	default:
	}
}

func (b *Board) emit(j *job, event bus.Event) {
	b.turn.Events = append(b.turn.Events, effects.Event{Owner: j.User, Event: Fit(event)})
}

func (j *job) summary() bus.Record {
	status, reason := j.status()
	return bus.Record{
		JID: j.JID, Status: status, Reason: reason, User: j.User, Priority: j.priority, Spec: j.Spec, Notices: j.Notices, RetryOf: j.RetryOf,
		Received: bus.Time{Time: j.Received}, Started: bus.Time{Time: j.started}, Ended: bus.Time{Time: j.ended},
		Seq: j.seq, Window: j.slots, Counts: j.course.Counts(), Flow: j.info(), Lineage: j.Lineage,
	}
}
