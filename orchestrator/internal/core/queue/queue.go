// Package queue decides which jobs may run: by priority, within a limit on how many
// run at once, and never two with conflicting locks. Room for one job is a "place",
// as in the stored state and the messages, since a slot is room for a minion.
//
// It does no I/O and reads no clock. The caller tells a [Queue] of its jobs,
// calls [Queue.Step], and stores the decisions before it acts on them. A queue
// to which every unfinished job is added again, as it was stored, carries on.
//
// A job waits in one heap: that of a lock that is in its way, or that for a
// place. A release checks only the first job of a heap, so the work per job does
// not grow with the number that wait.
package queue

import (
	"cmp"
	"time"

	"github.com/brine/brine/batch"
)

// blocking is where aging ends. From there on, a job that waits is not overtaken on its locks.
const blocking = batch.FirstPriority + 1

// A State is where a job stands in the queue.
type State string

// The states. A job that has just been added or resumed is Suspended until the next step.
const (
	Suspended State = ""      // It asks for nothing, and keeps any locks that it has.
	ForTime   State = "time"  // Its not_before has not come.
	ForLocks  State = "locks" // A lock is held, or is due to a job before it.
	ForPlace  State = "place" // Every place is taken.
	Admitted  State = "admitted"
)

// A Job is what the queue knows of one.
type Job struct {
	// JID orders jobs of equal priority.
	JID string
	// Priority is what the priority that it was Given has aged to.
	Priority, Given int
	Locks           []batch.Lock
	NotBefore       time.Time
	// Placeless jobs need no place, and take none.
	Placeless bool

	State State
	// Holds says that it has been admitted before, and so has its locks until it is removed.
	Holds bool
	// Since is when it was submitted or resumed, or its priority last changed. Aging counts from there.
	Since time.Time
}

// A Decision is news of a job: either a State, or that it has aged to Priority.
type Decision struct {
	JID      string
	State    State
	Aged     bool
	Priority int
}

// Options are a queue's settings.
type Options struct {
	Places int
	// Aging is how long a job goes without its locks before it rises a step.
	Aging time.Duration
}

// A Queue is not safe for concurrent use.
type Queue struct {
	opts  Options
	jobs  map[string]*job
	locks map[string]*lock // Those that any job names.
	taken int              // Places.

	unchecked    jobHeap // To be considered in the next step.
	ready        jobHeap // Lacked only a place when they were considered.
	readyAsGiven jobHeap // The same, in the order that they would have if no job aged.
	timers       jobHeap // By when they may start, or next age.

	decisions []Decision
}

type job struct {
	Job
	locks   []*lock // Parallel to Locks, as are the claims.
	claims  []entry
	waiting entry // In unchecked, in ready, or among a lock's waiters.
	asGiven entry // In readyAsGiven.
	timer   entry
	due     time.Time
	early   bool // It is due at its not_before, and not to age.
}

// compare is the queue's order. A job that has locks and lacks a place comes first, as it holds up all who wait for
// those locks.
func (j *job) compare(other *job) int {
	switch {
	case j.holdsLocks() == other.holdsLocks():
		return cmp.Or(cmp.Compare(j.Priority, other.Priority), cmp.Compare(j.JID, other.JID))
	case j.holdsLocks():
		return -1
	default:
		return 1
	}
}

func compareAsGiven(a, b *job) int {
	return cmp.Or(cmp.Compare(a.Given, b.Given), cmp.Compare(a.JID, b.JID))
}

func compareDueTimes(a, b *job) int { return a.due.Compare(b.due) }

func (j *job) before(other *job) bool { return j.compare(other) < 0 }

func (j *job) holdsLocks() bool { return j.Holds && len(j.Locks) > 0 }

// New returns an empty queue.
func New(opts Options) *Queue {
	return &Queue{
		opts:         opts,
		jobs:         map[string]*job{},
		locks:        map[string]*lock{},
		readyAsGiven: jobHeap{order: compareAsGiven},
		timers:       jobHeap{order: compareDueTimes},
	}
}

// Add takes a new job, or one as it was stored. Unless it was Admitted it is left suspended, for [Queue.Resume].
func (q *Queue) Add(stored Job) {
	j := &job{Job: stored, claims: make([]entry, len(stored.Locks))}
	q.jobs[j.JID] = j
	for _, wanted := range j.Locks {
		j.locks = append(j.locks, q.useLock(wanted.Name()))
	}
	if j.Holds {
		j.takeLocks()
	}
	if j.State == Admitted && !j.Placeless {
		q.taken++
	}
}

// Resume lets a job ask for what it lacks.
func (q *Queue) Resume(now time.Time, jid string) {
	if j := q.jobs[jid]; j != nil && j.State != Admitted {
		q.withdraw(j)
		q.enter(now, j)
	}
}

// Suspend frees a job's place, or ends its wait. A job does not age while it is suspended.
func (q *Queue) Suspend(jid string) {
	j := q.jobs[jid]
	if j == nil {
		return
	}
	if j.State == Admitted && !j.Placeless {
		q.taken--
	}
	q.withdraw(j)
	j.State = Suspended
	j.Since = time.Time{}
}

// SetPlaceless changes whether a job that is suspended needs a place.
func (q *Queue) SetPlaceless(jid string, placeless bool) { q.jobs[jid].Placeless = placeless }

// Remove frees all that a job has.
func (q *Queue) Remove(jid string) {
	j := q.jobs[jid]
	if j == nil {
		return
	}
	for _, l := range j.locks {
		delete(l.holders, jid)
	}
	q.Suspend(jid)
	for _, wanted := range j.Locks {
		q.dropLock(wanted.Name())
	}
	delete(q.jobs, jid)
}

// Prioritize changes a job's priority, from which it ages afresh.
func (q *Queue) Prioritize(now time.Time, jid string, priority int) {
	j := q.jobs[jid]
	if j == nil {
		return
	}
	asks := j.waiting.inHeap() || j.timer.inHeap()
	q.withdraw(j)
	j.Priority = priority
	j.Given = priority
	if asks {
		j.Since = now
		q.enter(now, j)
	}
}

// Step decides all that can be, and returns when to step again if nothing happens, if ever.
func (q *Queue) Step(now time.Time) (decisions []Decision, wakeAt time.Time) {
	for j := q.timers.first(); j != nil && !j.due.After(now); j = q.timers.first() {
		q.withdraw(j)
		if !j.early {
			j.Since = now
		}
		if !j.early && j.contends() { // Or naming any lock would be a way past the jobs that name none.
			j.Priority--
			q.decisions = append(q.decisions, Decision{JID: j.JID, Aged: true, Priority: j.Priority})
		}
		q.enter(now, j)
	}
	for j := q.next(); j != nil; j = q.next() {
		q.consider(now, j)
	}
	if j := q.timers.first(); j != nil {
		wakeAt = j.due
	}
	decisions = q.decisions
	q.decisions = nil
	return decisions, wakeAt
}

// next returns the first job of which something can be decided.
func (q *Queue) next() *job {
	unchecked := q.unchecked.first()
	ready := q.ready.first()
	readyMayStart := ready != nil && q.taken < q.opts.Places
	if readyMayStart && (unchecked == nil || ready.before(unchecked)) {
		return ready
	}
	return unchecked
}

// consider admits a job, or has it wait for what it lacks.
func (q *Queue) consider(now time.Time, j *job) {
	j.waiting.remove()
	j.asGiven.remove()
	switch i := j.obstructed(); {
	case j.early:
		q.decide(j, ForTime)
	case i >= 0:
		j.locks[i].waitersLike(j, i).push(j, &j.waiting)
		q.wakeWaiters(j)
		q.decide(j, ForLocks)
	case j.Placeless || q.taken < q.opts.Places:
		j.leaveHeaps()
		byAging := j.Priority < j.Given && !j.Placeless && !j.holdsLocks()
		j.takeLocks()
		if !j.Placeless {
			q.taken++
		}
		q.wakeWaiters(j)
		q.decide(j, Admitted)
		if byAging {
			q.liftOvertaken(now, j)
		}
	default:
		q.ready.push(j, &j.waiting)
		q.readyAsGiven.push(j, &j.asGiven)
		q.decide(j, ForPlace)
	}
}

// liftOvertaken gives the priority of a job that has aged into a place to the first job that it has overtaken.
// Otherwise a stream of jobs that contend for locks would keep a job without locks waiting for ever.
func (q *Queue) liftOvertaken(now time.Time, aged *job) {
	overtaken := q.readyAsGiven.first()
	if overtaken == nil || compareAsGiven(overtaken, aged) > 0 || overtaken.Priority <= aged.Priority {
		return
	}
	q.withdraw(overtaken)
	overtaken.Priority = aged.Priority
	overtaken.Since = now
	q.decisions = append(q.decisions, Decision{JID: overtaken.JID, Aged: true, Priority: overtaken.Priority})
	q.enter(now, overtaken)
}

func (q *Queue) decide(j *job, state State) {
	if j.State != state {
		j.State = state
		q.decisions = append(q.decisions, Decision{JID: j.JID, State: state})
	}
}

// enter has a job that is in no heap considered in the next step.
func (q *Queue) enter(now time.Time, j *job) {
	if j.Since.IsZero() || j.Since.After(now) { // A stored time is another clock's.
		j.Since = now
	}
	q.unchecked.push(j, &j.waiting)
	j.early = j.NotBefore.After(now) && !j.Holds
	switch {
	case j.early:
		j.due = now.Add(j.NotBefore.Sub(now))
		q.timers.push(j, &j.timer)
	case j.Holds || len(j.Locks) == 0:
	case j.Priority > blocking:
		j.due = now.Add(q.opts.Aging - min(now.Sub(j.Since), now.Sub(j.NotBefore)))
		q.timers.push(j, &j.timer)
	default:
		j.claimLocks()
	}
}

// withdraw takes a job out of every heap, and lets the next job in each have its turn.
func (q *Queue) withdraw(j *job) {
	j.leaveHeaps()
	q.wakeWaiters(j)
}

func (j *job) leaveHeaps() {
	j.waiting.remove()
	j.asGiven.remove()
	j.timer.remove()
	for i := range j.claims {
		j.claims[i].remove()
	}
}

// Len returns the number of jobs.
func (q *Queue) Len() int { return len(q.jobs) }
