// Package jobs joins the queue, the batches' windows and the workflows' traversals to the journal, the minions
// and the event stream: it turns reports into a window's inputs, and a window's
// effects into records, orders and events.
//
// It does no I/O and reads no clock. One goroutine owns a [Board], tells it
// what happens, calls [Board.Step], and carries out the turn.
package jobs

import (
	"container/heap"
	"encoding/json"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/access"
	"github.com/brine/brine/orchestrator/internal/core/effects"
	"github.com/brine/brine/orchestrator/internal/core/loans/nodes"
	"github.com/brine/brine/orchestrator/internal/core/queue"
	"github.com/brine/brine/orchestrator/internal/core/workflows/traversal"
	"github.com/brine/brine/orchestrator/internal/journal"
	"github.com/brine/brine/orchestrator/internal/wire"
)

// Options are a board's settings.
type Options struct {
	queue.Options
	// Length is the most unfinished jobs.
	Length    int
	Providers nodes.Providers
	// Invite returns the join token of a machine that a provider makes, and the masters' addresses.
	Invite func(id string) (token, masters string)
	// Unseal returns the values of a submission's secrets.
	Unseal func(sealed []byte) map[string]string
	// CallSpans asks for a span for every execution too.
	CallSpans bool
}

// Fleet is what a board needs to know of the minions.
type Fleet interface {
	Presence(now time.Time, id, agent string) batch.Presence
	Agent(id string) string
	Clock(id, agent string, at time.Time) time.Duration
	Select(target string) []string
	HasKey(id string) bool
	User(now time.Time, name string) (access.User, error)
	Expel(now time.Time, id string)
}

// Chores are what a step leaves for the caller to start, once the turn is stored.
type Chores struct {
	// Opened and Closed are the jobs whose reports are to be listened for, and no longer.
	Opened, Closed []string
	// Fetch holds returns whose chunks are to be fetched, and then reported again.
	Fetch []Report
	// Revive holds returns for jobs that are to be restored, and then reported again.
	Revive []Report
	// Serve holds the chunks of files that minions have asked for, and may have.
	Serve []FileRequest
	// Launch holds the steps that are to be planned, and then given to [Board.SubmitStep].
	Launch []Launch
	// WakeAt is when to step again if nothing happens, if ever.
	WakeAt time.Time
}

// A Board holds the jobs that are in memory, and an index of all.
type Board struct {
	opts  Options
	fleet Fleet
	turn  *effects.Turn
	now   time.Time // Of the step under way.

	index
	live map[string]*job
	// active are those of the live jobs that minions may know of, and exclusive those of them that are that.
	active, exclusive map[string]*job
	timers            timerHeap
	chores            Chores

	queue   *queue.Queue
	targets int // Of all live jobs.
	drain   drain
	names
	lending
}

// New returns an empty board that puts what it decides in t.
func New(opts Options, fleet Fleet, t *effects.Turn) *Board {
	return &Board{
		opts: opts, fleet: fleet, turn: t, index: newIndex(), queue: queue.New(opts.Options), names: newNames(),
		lending: lending{nodes: nodes.New(opts.Providers), nodesDue: true},
		live:    map[string]*job{}, active: map[string]*job{}, exclusive: map[string]*job{},
	}
}

// Submit queues a batch, whose JID, PingJID and Received it sets. A repeated
// request gives the earlier job's jid and adds nothing.
func (b *Board) Submit(now time.Time, r Request, s Submission) (jid string, err error) {
	if jid, err = b.Repeated(r); jid != "" || err != nil {
		return jid, err
	}
	if err := b.Refusal(&s.Plan); err != nil {
		return "", err
	}
	return b.admit(now, r, s).JID, nil
}

func (b *Board) admit(now time.Time, r Request, s Submission) *job {
	if s.PingJID, s.Received = b.nextJID(now), now.UTC().Truncate(time.Microsecond); s.JID == "" {
		s.JID = b.nextJID(now)
	}
	b.add(s.JID, r)
	b.turn.Writes = append(b.turn.Writes, journal.Write{Subject: r.subject(s.JID), Data: wire.Encode(s)})
	j := b.newJob(s)
	b.emit(j, s.NewEvent())
	b.open(now, j)
	return j
}

func (b *Board) newJob(s Submission) *job {
	j := &job{Submission: s, seq: 1, standing: standing{priority: s.Spec.Priority, since: s.Received}}
	if s.Flow != nil {
		j.flow, j.children = traversal.New(s.Flow.Plan), map[string]*job{}
		j.course = j.flow
		return j
	}
	j.agents, j.results, j.last, j.streamed = map[string]string{}, map[tryOf]*bus.Result{}, map[string]Entry{}, map[string]time.Time{}
	if b.opts.CallSpans {
		j.sent = map[string]time.Time{}
	}
	j.window = batch.New(s.Plan, func(id, sentFor string) batch.Presence { return b.fleet.Presence(b.now, id, j.agents[sentFor]) })
	if j.course = j.window; s.Spec.Exclusive {
		j.window.Avoid(func(id string) bool { return b.occupant(j, id) != nil })
	}
	if s.Parent != "" || s.Task != nil {
		j.returns = map[string]json.RawMessage{}
	}
	return j
}

// weight stands for the memory that a job takes.
func (j *job) weight() int {
	if j.Flow != nil {
		return 10 * len(j.Flow.Plan.Workflow.Steps)
	}
	return max(len(j.Plan.Targets), 1)
}

// open takes a job into memory.
func (b *Board) open(now time.Time, j *job) {
	b.live[j.JID], b.targets = j, b.targets+j.weight()
	heap.Push(&b.timers, j)
	if j.ended.IsZero() {
		b.supersede(j)
		b.enqueue(now, j)
	}
	b.tellParent(j)
	b.tellNodes(now, j)
	if j.holds {
		b.activate(j)
	}
}

// activate begins to listen for a job's reports. Until then a job costs little but its memory.
func (b *Board) activate(j *job) {
	if b.active[j.JID] == nil && j.window != nil {
		b.active[j.JID], b.chores.Opened = j, append(b.chores.Opened, j.JID)
	}
	if j.Spec.Exclusive && j.ended.IsZero() {
		b.exclusive[j.JID] = j
	}
}

// touch has a job stepped in this turn.
func (b *Board) touch(j *job) {
	if !j.wakeAt.IsZero() {
		b.schedule(j, time.Time{})
	}
}

// FilesInUse returns the SHA-256 of every file that a job in memory or a named workflow needs.
func (b *Board) FilesInUse() map[string]bool {
	used := map[string]bool{}
	for _, j := range b.live {
		for _, file := range j.Files {
			used[file.SHA256] = true
		}
		if j.Flow != nil {
			j.Flow.Plan.AddFiles(used)
		}
	}
	for _, n := range b.named {
		(&traversal.Plan{Base: n.State, Fallback: n.Good}).AddFiles(used)
	}
	return used
}

// Restored tells every job that the journal comes from a backup.
func (b *Board) Restored(now time.Time) {
	for _, j := range b.live {
		if j.Task == nil { // Paused, it would keep its machine for ever.
			j.course.Restored(now, "restored from a backup")
			b.touch(j)
		}
	}
}

// NotFound is the error for a jid that names no job.
func NotFound(jid string) error {
	return wire.Refuse(bus.CodeNotFound, "there is no job %.40q; `brine jobs list` shows those that are kept", jid)
}

// Resync tells a job that reports may have been lost.
func (b *Board) Resync(jid string) {
	if j := b.active[jid]; j != nil {
		j.window.Resync()
		b.touch(j)
	}
}

// Step steps every job that has news or is due. The queue has its say only after them, so that
// what freed a lock or a place is written before what takes it, and a canceled job takes neither.
func (b *Board) Step(now time.Time) Chores {
	b.now = now
	var wakeAt time.Time
	for again := true; again; {
		for len(b.timers) > 0 && !b.timers[0].wakeAt.After(now) {
			b.step(b.timers[0])
		}
		again, wakeAt = b.stepQueue()
		again = again || b.stepNodes()
	}
	b.expel()
	b.storeDrain()
	if wakeAt = earliest(wakeAt, b.nodesWake); len(b.timers) > 0 {
		wakeAt = earliest(wakeAt, b.timers[0].wakeAt)
	}
	chores := b.chores
	chores.WakeAt, b.chores = wakeAt, Chores{}
	return chores
}

// earliest returns the earlier of two times, of which zero is none.
func earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

// close takes a job out of memory, and marks it as needing no successor's attention.
func (b *Board) close(j *job) {
	known := b.known[j.JID]
	if !known.ended {
		b.turn.Writes = append(b.turn.Writes, journal.Write{Subject: EndSubject(j.JID), Data: wire.Encode(j.summary())})
	}
	known.ended, known.complete = true, j.window == nil || !j.window.AwaitsLate()
	heap.Remove(&b.timers, j.timer)
	if b.targets -= j.weight(); b.active[j.JID] != nil {
		b.chores.Closed = append(b.chores.Closed, j.JID)
	}
	delete(b.live, j.JID)
	delete(b.active, j.JID)
}

// Summary returns the record, without minions, of a job that is in memory.
func (b *Board) Summary(jid string) (record bus.Record, inMemory bool) {
	if j := b.live[jid]; j != nil {
		return j.summary(), true
	}
	return bus.Record{JID: jid}, false
}
