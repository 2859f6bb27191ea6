package jobs

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/core/queue"
)

// holdersNamed bounds what an [bus.Obstacle] says of a shared lock.
const holdersNamed = 5

// standing is a job's part in the queue, as its entries have it.
type standing struct {
	priority int
	state    queue.State
	holds    bool      // It has been admitted, and so has its locks until it ends.
	since    time.Time // From when it ages.
	follows  string    // The traversal that must end before it may ask.
	news     []Entry   // That the next step will store.
}

func (j *job) compare(other *job) int {
	return cmp.Or(cmp.Compare(j.priority, other.priority), cmp.Compare(j.JID, other.JID))
}

func isSaltutil(fun string) bool { return strings.HasPrefix(fun, "saltutil.") }

// placeless reports whether a batch only looks or kills, which an operator must always be able to.
func placeless(plan *batch.Plan) bool {
	return plan.OnlyCalls(func(fun string) bool { return fun == "test.ping" || isSaltutil(fun) })
}

// placeless reports whether a job needs no place, or none yet: locks come before nodes, and a place after them.
func (j *job) placeless() bool {
	return j.flow != nil || j.Task != nil || j.borrowing() || placeless(&j.Plan)
}

// locks returns a job's locks as the queue knows them. Those that a workflow holds for its steps are
// theirs to contend for under names that no other job can have.
func (j *job) locks() []batch.Lock {
	if j.Scope == "" {
		return j.Spec.Locks
	}
	locks := make([]batch.Lock, len(j.Spec.Locks))
	for i, lock := range j.Spec.Locks {
		locks[i] = batch.Lock(lock.Name() + "@" + j.Scope + strings.TrimPrefix(string(lock), lock.Name()))
	}
	return locks
}

// enqueue adds a job to the queue, new or as it was stored.
func (b *Board) enqueue(now time.Time, j *job) {
	b.queue.Add(queue.Job{
		JID: j.JID, Priority: j.priority, Locks: j.locks(), NotBefore: j.Plan.NotBefore, Placeless: j.placeless(),
		State: j.state, Holds: j.holds, Since: j.since,
	})
	if j.wouldRun() && j.follows == "" {
		b.queue.Resume(now, j.JID)
	} else if j.state != queue.Admitted {
		b.queue.Suspend(j.JID)
	}
}

// wouldRun reports whether nothing but the queue can be keeping a job's minions from starting.
func (j *job) wouldRun() bool {
	status, reason := j.course.Status()
	return status == batch.StatusRunning && reason == ""
}

// suspends reports whether an entry takes a job out of its place or its line. One that stops keeps its place until it ends.
func (j *job) suspends(e Entry) bool {
	return e.Kind == batch.Paused || e.Kind == batch.Passed && e.Status == batch.StatusPaused || e.Kind == batch.Stopped && j.state != queue.Admitted
}

func (j *job) noteStanding(e Entry) {
	switch {
	case e.Kind == placed:
		j.state, j.holds = e.State, j.holds || e.State == queue.Admitted
	case e.Kind == prioritized:
		j.priority, j.since = e.Priority, e.At
	case e.Kind == batch.Resumed:
		j.since = e.At
	case j.suspends(e), e.Kind == batch.Enlisted:
		j.state = queue.Suspended
	}
}

// tellQueue passes on what a new entry means for other jobs.
func (b *Board) tellQueue(j *job, e Entry) {
	switch {
	case e.Kind == placed && j.holds:
		b.activate(j)
	case e.Kind == batch.Enlisted:
		b.queue.Suspend(j.JID)
		if b.queue.SetPlaceless(j.JID, j.placeless()); j.wouldRun() {
			b.queue.Resume(b.now, j.JID)
		}
	case e.Kind == batch.Resumed && j.follows == "":
		b.queue.Resume(b.now, j.JID)
	case e.Kind == batch.Resumed:
		b.sayWhomItFollows(j)
	case e.Kind == batch.Done:
		b.queue.Remove(j.JID)
		delete(b.exclusive, j.JID)
	case j.suspends(e):
		b.queue.Suspend(j.JID)
		b.restrain(b.live[j.Parent])
	}
}

// stepQueue hands the queue's decisions to their jobs, and reports whether there were any.
func (b *Board) stepQueue() (decided bool, wakeAt time.Time) {
	decisions, wakeAt := b.queue.Step(b.now)
	for _, d := range decisions {
		j := b.live[d.JID]
		entry := Entry{Change: batch.Change{Kind: prioritized, Reason: "aged"}, Priority: d.Priority}
		if !d.Aged {
			entry = Entry{Change: batch.Change{Kind: placed}, State: d.State, Obstacle: b.lockObstacle(j)}
			entry.Status, entry.Reason = j.statusIn(d.State)
		}
		if d.State == queue.Admitted && !j.holds && j.Task == nil {
			b.checkUser(j)
		}
		j.news = append(j.news, entry)
		b.touch(j)
	}
	return len(decisions) > 0, wakeAt
}

// checkUser cancels a job whose turn has come after its user's access has ended.
func (b *Board) checkUser(j *job) {
	if _, err := b.fleet.User(b.now, j.User); err != nil && j.course.Cancel(b.now, err.Error()) {
		b.NoteRefusal(b.now, j.User, j.JID, err)
	}
}

// NoteRefusal enters in the audit trail that a job which was accepted may not start something after all.
func (b *Board) NoteRefusal(now time.Time, user, jid string, why error) {
	b.turn.Note(now, bus.AuditEntry{User: user, Action: "start", JID: jid, Refused: bus.CodeForbidden, Detail: why.Error()})
}

func (j *job) status() (batch.Status, string) {
	if j.wouldRun() {
		return j.statusIn(j.state)
	}
	return j.course.Status()
}

// statusIn names nothing that may change during the wait, so that a long queue is not rewritten as it moves.
func (j *job) statusIn(state queue.State) (batch.Status, string) {
	if j.follows != "" {
		return batch.StatusWaiting, fmt.Sprintf("waiting for the running steps of job %s, which it supersedes", j.follows)
	}
	if state == queue.Admitted && j.borrowing() {
		return batch.StatusWaiting, "waiting for nodes " + j.Loan.String()
	}
	switch state {
	case queue.Admitted:
		return batch.StatusRunning, ""
	case queue.ForTime:
		return batch.StatusWaiting, "waiting until " + j.Plan.NotBefore.Format(time.RFC3339)
	case queue.ForLocks:
		names := make([]string, len(j.Spec.Locks))
		for i, lock := range j.Spec.Locks {
			names[i] = lock.Name()
		}
		return batch.StatusWaiting, fmt.Sprintf("waiting for lock%s %s", strings.Repeat("s", min(len(names)-1, 1)), strings.Join(names, ", "))
	default:
		return batch.StatusQueued, "waiting for a place, as max_running_jobs are running"
	}
}

func (j *job) named() bus.JobOf { return bus.JobOf{JID: j.JID, User: j.User} }

func (b *Board) lockObstacle(j *job) (o bus.Obstacle) {
	lock, jids, held := b.queue.Obstacle(j.JID, holdersNamed)
	for _, jid := range jids {
		if held {
			o.HeldBy = append(o.HeldBy, b.live[jid].named())
		} else {
			o.DueTo = b.live[jid].named()
		}
	}
	o.Lock = lock
	return o
}

// occupant returns another exclusive job that has a minion, if there is one.
func (b *Board) occupant(j *job, id string) *job {
	for _, other := range b.exclusive {
		if other != j && other.window.Occupies(id) {
			return other
		}
	}
	return nil
}

// offerMinions wakes the exclusive jobs that have passed over some minions.
func (b *Board) offerMinions(ids []string) {
	for _, id := range ids {
		for _, j := range b.exclusive {
			if j.window.Freed(id) {
				b.touch(j)
			}
		}
	}
}
