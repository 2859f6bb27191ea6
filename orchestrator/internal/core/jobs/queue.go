package jobs

import (
	"strings"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/access"
	"github.com/brine/brine/orchestrator/internal/core/effects"
	"github.com/brine/brine/orchestrator/internal/core/queue"
	"github.com/brine/brine/orchestrator/internal/joblog"
)

// holdersNamed bounds what a [bus.Obstacle] says of a shared lock.
const holdersNamed = 5

// QueueOptions are a queue's settings.
type QueueOptions struct {
	queue.Options
	// Length is the most unfinished jobs.
	Length int
}

// Users is what the queue needs to know of the users.
type Users interface {
	Get(now time.Time, name string) (access.User, error)
}

// Authority returns the user by whose rules a job of some owner may act now. The cause may be nil.
func Authority(now time.Time, users Users, owner string, cause *bus.Cause) (access.User, error) {
	if owner == bus.FleetOwner {
		return access.Master, nil
	}
	user, err := users.Get(now, owner)
	if err != nil || cause == nil {
		return user, err
	}
	return user.ForRunbook(cause.Runbook)
}

// A Queue joins the queue's engine to the jobs. Its decisions go into each job's own log.
type Queue struct {
	opts   QueueOptions
	engine *queue.Queue
	jobs   *Table
	users  Users
	turn   *effects.Turn

	wakeAt time.Time
	drain  drain
}

// NewQueue returns an empty queue. The caller makes it the first listener of the table.
func NewQueue(opts QueueOptions, jobs *Table, users Users) *Queue {
	return &Queue{opts: opts, engine: queue.New(opts.Options), jobs: jobs, users: users, turn: jobs.turn}
}

// Len returns the number of unfinished jobs.
func (q *Queue) Len() int { return q.engine.Len() }

// JobOpened adds an unfinished job to the queue, new or as it was stored.
func (q *Queue) JobOpened(now time.Time, j *Job) {
	if j.Ended() {
		return
	}
	q.engine.Add(j.inQueue())
	if j.WouldRun() && j.Follows == "" {
		q.engine.Resume(now, j.JID)
	} else if !j.Admitted() {
		q.engine.Suspend(j.JID)
	}
}

func (j *Job) inQueue() queue.Job {
	return queue.Job{
		JID:       j.JID,
		Priority:  j.queued.priority,
		Given:     j.queued.given,
		Locks:     j.locks(),
		NotBefore: j.Plan.NotBefore,
		Placeless: j.placeless(),
		State:     j.queued.state,
		Holds:     j.queued.holdsLocks,
		Since:     j.queued.since,
	}
}

// JobChanged passes on what a new entry means for other jobs.
func (q *Queue) JobChanged(now time.Time, j *Job, e joblog.Entry) {
	switch {
	case e.Kind == batch.Enlisted:
		q.engine.Suspend(j.JID)
		q.engine.SetPlaceless(j.JID, j.placeless())
		q.Enter(now, j)
	case e.Kind == batch.Resumed && j.sleep != nil:
		q.Sleep(j, *j.sleep)
	case e.Kind == batch.Resumed && j.Follows == "":
		q.engine.Resume(now, j.JID)
	case e.Kind == batch.Resumed:
		q.AnnounceFollowing(j)
	case e.Kind == batch.Done:
		q.engine.Remove(j.JID)
	case j.SuspendedBy(e):
		q.engine.Suspend(j.JID)
	}
}

// Enter lets a job ask for what it lacks, unless it is paused, stopped or asleep.
func (q *Queue) Enter(now time.Time, j *Job) {
	if j.WouldRun() && j.sleep == nil {
		q.engine.Resume(now, j.JID)
	}
}

// AnnounceFollowing has a job say which job it follows, if that is what it waits for.
func (q *Queue) AnnounceFollowing(j *Job) {
	if j.Follows != "" && j.WouldRun() && j.sleep == nil {
		j.pending = append(j.pending, placedEntry(j.Status()))
	}
}

// Prioritize changes the priority of an unfinished job, and of its steps that have none of their own.
func (q *Queue) Prioritize(now time.Time, jid string, priority int, reason string) error {
	return q.jobs.Steer(jid, func(j *Job) bool {
		if j.Ended() || j.JID != jid && !j.Inherits {
			return false
		}
		if priority != j.Priority() || priority != j.queued.given || len(j.pending) > 0 {
			q.engine.Prioritize(now, j.JID, priority)
			j.pending = append(j.pending, priorityEntry(priority, batch.ReasonPrioritySet, reason))
		}
		return true
	})
}

func priorityEntry(priority int, code batch.ReasonCode, reason string) joblog.Entry {
	change := batch.Change{Kind: joblog.Prioritized, Reason: reason, ReasonCode: code}
	return joblog.Entry{Change: change, Priority: priority}
}

func placedEntry(status batch.Status, reason batch.Reason) joblog.Entry {
	change := batch.Change{Kind: joblog.Placed, Status: status, Reason: reason.Text, ReasonCode: reason.Code}
	return joblog.Entry{Change: change}
}

// Step hands the engine's decisions to their jobs, and reports whether there were any.
func (q *Queue) Step(now time.Time) (decided bool) {
	decisions, wakeAt := q.engine.Step(now)
	q.wakeAt = wakeAt
	for _, d := range decisions {
		j := q.jobs.Get(d.JID)
		j.pending = append(j.pending, q.entryFor(j, d))
		if d.State == queue.Admitted && j.Begun().IsZero() {
			q.checkUser(now, j)
		}
		q.jobs.Touch(j)
	}
	return len(decisions) > 0
}

// WakeAt returns when to step again if nothing happens, if ever.
func (q *Queue) WakeAt() time.Time { return q.wakeAt }

func (q *Queue) entryFor(j *Job, d queue.Decision) joblog.Entry {
	if d.Aged {
		return priorityEntry(d.Priority, batch.ReasonAged, "aged")
	}
	entry := placedEntry(j.statusIn(d.State))
	entry.State = d.State
	entry.Obstacle = q.lockObstacle(j)
	return entry
}

// checkUser cancels a job whose turn has come after its user's access has ended.
func (q *Queue) checkUser(now time.Time, j *Job) {
	_, err := Authority(now, q.users, j.User, j.Cause)
	if err != nil && j.Runner.CancelFor(now, batch.Reason{Code: batch.ReasonForbidden, Text: err.Error()}) {
		q.turn.NoteRefusedStart(now, j.User, j.JID, err)
	}
}

func (q *Queue) lockObstacle(j *Job) bus.Obstacle {
	lock, jids, held := q.engine.Obstacle(j.JID, holdersNamed)
	obstacle := bus.Obstacle{Lock: lock}
	for _, jid := range jids {
		other := q.jobs.Get(jid).ref()
		if held {
			obstacle.HeldBy = append(obstacle.HeldBy, other)
		} else {
			obstacle.DueTo = other
		}
	}
	return obstacle
}

// LockedOutBy returns some of the jobs that keep a job from a lock, and whether it waits for locks at all.
func (q *Queue) LockedOutBy(j *Job) (jids []string, waits bool) {
	if j.queued.state != queue.ForLocks {
		return nil, false
	}
	_, jids, _ = q.engine.Obstacle(j.JID, holdersNamed)
	return jids, true
}

func isSaltutil(fun string) bool { return strings.HasPrefix(fun, "saltutil.") }

// isPlaceless reports whether a batch only pings, inspects or kills, which an operator must always be able to.
func isPlaceless(plan *batch.Plan) bool {
	return plan.OnlyCalls(func(fun string) bool { return fun == "test.ping" || isSaltutil(fun) })
}

// placeless reports whether a job needs no place, or none yet: locks come before nodes, and a place after them.
func (j *Job) placeless() bool {
	return j.Flow != nil || j.IsMastersOwn() || j.Borrowing() || isPlaceless(&j.Plan)
}

// locks returns a job's locks as the engine knows them. Where a workflow holds a
// lock for its steps, they contend for it under a name that no other job can have.
func (j *Job) locks() []batch.Lock {
	if j.Scope == "" {
		return j.Spec.Locks
	}
	locks := make([]batch.Lock, len(j.Spec.Locks))
	for i, lock := range j.Spec.Locks {
		mode := strings.TrimPrefix(string(lock), lock.Name())
		locks[i] = batch.Lock(lock.Name() + "@" + j.Scope + mode)
	}
	return locks
}
