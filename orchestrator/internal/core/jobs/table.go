// Package jobs holds what all jobs share: their identity, their log, their status and their place in the queue.
//
// It knows a batch or a workflow only as a [Runner], and tells every [Listener] what becomes of each job.
// It does no I/O and reads no clock.
package jobs

import (
	"cmp"
	"encoding/json"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/batch/minheap"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/core/effects"
	"github.com/brine/brine/orchestrator/internal/joblog"
	"github.com/brine/brine/orchestrator/internal/wire"
)

// linger is how long a job stays in memory after its last entry. Its done
// event has left by then, and late returns tend to come together.
const linger = time.Second

// unscheduled is the timer of a job that is being stepped, or has left memory.
const unscheduled = -1

// A Listener is a part of the core that follows all jobs.
type Listener interface {
	// JobOpened says that a job has come into memory. The job is new or was read back, and may have ended.
	JobOpened(now time.Time, j *Job)
	// JobChanged says that a job has a new entry. What the listener writes is stored before that entry.
	JobChanged(now time.Time, j *Job, e joblog.Entry)
}

// A Table holds the jobs that are in memory, and an index of all jobs.
type Table struct {
	Index

	turn      *effects.Turn
	newRunner func(*Job) Runner
	listeners []Listener
	// PendingCleanups returns the minions that a job which is ending leaves with pending cleanups.
	PendingCleanups func(*Job) bus.SomeMinions

	weight int // Of all jobs in memory.
	timers *minheap.Heap[*Job]
}

// NewTable returns an empty table that puts what it decides in turn. Any goroutine may call newRunner.
func NewTable(turn *effects.Turn, newRunner func(*Job) Runner) *Table {
	// Of jobs that are due together, the first in the queue's order has the first pick of a freed minion.
	dueFirst := func(a, b *Job) int { return cmp.Or(a.wakeAt.Compare(b.wakeAt), ByPriority(a, b)) }
	timers := minheap.New(dueFirst, func(j *Job, index int) { j.timer = index })
	return &Table{Index: newIndex(), turn: turn, newRunner: newRunner, timers: timers}
}

// Listen adds listeners. They are told of each change in this order.
func (t *Table) Listen(listeners ...Listener) { t.listeners = append(t.listeners, listeners...) }

// Get returns a job that is in memory, or nil.
func (t *Table) Get(jid string) *Job { return t.live[jid] }

// Add stores a new job, and sets its JID, PingJID and Received. The caller has checked that it may.
func (t *Table) Add(now time.Time, r joblog.Request, s joblog.Submission) *Job {
	s.Received = storedTime(now)
	s.PingJID = t.NextJID(now)
	if s.JID == "" { // A provider's task brings its own.
		s.JID = t.NextJID(now)
	}
	t.add(s.JID, r)
	t.turn.Write(r.Subject(s.JID), wire.Encode(s))
	j := t.newJob(s)
	t.Emit(j, s.NewEvent())
	t.open(now, j)
	return j
}

// storedTime is as exact as what is read back, so that an event which is emitted again is the same.
func storedTime(now time.Time) time.Time { return now.UTC().Truncate(time.Microsecond) }

func (t *Table) newJob(s joblog.Submission) *Job {
	j := &Job{Submission: s, seq: 1}
	j.queued = queueEntry{priority: s.Spec.Priority, given: s.Spec.Priority, since: s.Received}
	if j.keepsResult() {
		j.result.Returns = map[string]json.RawMessage{}
	}
	j.Runner = t.newRunner(j)
	return j
}

// open takes a job into memory, and has it stepped in this turn.
func (t *Table) open(now time.Time, j *Job) {
	t.linkRetry(j)
	t.live[j.JID] = j
	t.weight += j.weight()
	t.timers.Push(j)
	t.updateParent(j)
	j.Runner.Open(now)
	for _, listener := range t.listeners {
		listener.JobOpened(now, j)
	}
}

// linkRetry stores that a job is a retry, unless that is known. A crash may have come between the submission
// and the link. The link must not come first, since the first release would read it as the submission.
func (t *Table) linkRetry(j *Job) {
	if j.RetryOf != "" && t.known[j.JID].retryOf == "" {
		t.addRetry(j.JID, j.RetryOf)
		t.turn.Write(joblog.RetrySubject(j.JID, j.RetryOf), []byte("{}"))
	}
}

// updateParent keeps a step among its workflow's children for as long as the step has not ended.
func (t *Table) updateParent(step *Job) {
	parent := t.live[step.Parent]
	switch {
	case parent == nil || parent.Ended():
		return
	case step.Ended():
		delete(parent.children, step.Step)
	case parent.children == nil:
		parent.children = map[string]*Job{step.Step: step}
	default:
		parent.children[step.Step] = step
	}
}

// Record adds an entry to a job's log, and emits its events. It returns the entry with its time and its number.
func (t *Table) Record(now time.Time, j *Job, e joblog.Entry) joblog.Entry {
	e.At = storedTime(now)
	if count := e.EventCount(); count > 0 {
		e.Seq = j.seq + count
	}
	switch {
	case e.Kind == batch.Resumed:
		e.Request = j.resumedBy
		e.Stage = j.pausedStage
	case e.Kind == batch.Passed && isPause(e):
		e.Stage = j.stages + 1
	case e.Kind == batch.Done:
		e.Cleanups = t.PendingCleanups(j)
	}
	t.endSpan(j, e)
	j.apply(e)
	j.changed = now
	if e.Kind == batch.Done {
		t.updateParent(j)
	}
	for _, listener := range t.listeners {
		listener.JobChanged(now, j, e)
	}
	t.turn.Writes = joblog.Append(t.turn.Writes, j.JID, e)
	t.emit(j, e)
	return e
}

func (t *Table) emit(j *Job, e joblog.Entry) {
	for event := range j.Events(e) {
		t.Emit(j, event)
	}
}

// Emit emits an event of a job, unless nobody sees that job.
func (t *Table) Emit(j *Job, event bus.Event) {
	if j.Gate == "" {
		t.turn.Emit(j.User, event)
	}
}

// Touch has a job stepped in this turn.
func (t *Table) Touch(j *Job) {
	if j.timer == unscheduled {
		j.touched = true
	} else if !j.wakeAt.IsZero() {
		j.wakeAt = time.Time{}
		t.timers.Fix(j.timer)
	}
}

// Step steps every job that has news or is due.
func (t *Table) Step(now time.Time) {
	for t.timers.Len() > 0 && !t.timers.First().wakeAt.After(now) {
		t.step(now, t.timers.Pop())
	}
}

// HasNews reports whether any job has been touched since its last step.
func (t *Table) HasNews() bool { return t.timers.Len() > 0 && t.timers.First().wakeAt.IsZero() }

// WakeAt returns when the next job is due, if there is any job.
func (t *Table) WakeAt() time.Time {
	if t.timers.Len() == 0 {
		return time.Time{}
	}
	return t.timers.First().wakeAt
}

func (t *Table) step(now time.Time, j *Job) {
	j.timer = unscheduled
	j.touched = false
	pending := j.pending
	j.pending = nil
	for _, e := range pending {
		t.Record(now, j, e)
	}
	wakeAt := j.Runner.Step(now)

	if j.changed.IsZero() { // It has just been read back. What that leads to is stored before it may leave.
		j.changed = now
	}
	leaveAt := j.changed.Add(linger)
	switch {
	case j.touched || len(j.pending) > 0:
		j.wakeAt = time.Time{}
	case !wakeAt.IsZero():
		j.wakeAt = wakeAt
	case !j.Ended(): // It waits for news, and needs a place among the timers all the same.
		j.wakeAt = now.Add(time.Hour)
	case leaveAt.After(now):
		j.wakeAt = leaveAt
	default:
		t.close(j)
		return
	}
	t.timers.Push(j)
}

// close takes a job out of memory. Its summary tells the next leader not to resume it.
func (t *Table) close(j *Job) {
	known := t.known[j.JID]
	if !known.summarized && j.Gate == "" {
		t.turn.Write(joblog.EndSubject(j.JID), wire.Encode(j.summary()))
	}
	known.summarized = true
	known.complete = !j.Runner.AwaitsLate()
	j.Runner.Close()
	t.weight -= j.weight()
	delete(t.live, j.JID)
	if j.Gate != "" {
		t.Forget(j.JID)
	}
}

// AddFiles adds the SHA-256 of every file that a job in memory needs to a set.
func (t *Table) AddFiles(used map[string]bool) {
	for _, j := range t.live {
		j.AddFiles(used)
	}
}
