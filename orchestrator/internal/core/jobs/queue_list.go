package jobs

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/core/queue"
)

// jobsNamed bounds the lists of a [bus.LockState].
const jobsNamed = 1000

// State returns how the queue stands as a whole.
func (q *Queue) State() bus.QueueState {
	state := bus.QueueState{Drained: q.drain.On, Counts: map[batch.Status]int{}}
	if q.drain.On {
		state.DrainedBy = q.drain.By
		state.DrainedSince = bus.Time{Time: q.drain.Since}
	}
	for _, j := range q.jobs.live {
		if status, _ := j.Status(); !status.Ended() && j.Gate == "" {
			state.Counts[status]++
		}
	}
	return state
}

// unfinished returns the unfinished jobs by tier, and within a tier in the queue's order.
func (q *Queue) unfinished() []*Job {
	unlisted := func(j *Job) bool { return j.Ended() || j.Gate != "" }
	jobs := slices.DeleteFunc(slices.Collect(maps.Values(q.jobs.live)), unlisted)
	slices.SortFunc(jobs, func(a, b *Job) int { return cmp.Or(a.tier()-b.tier(), ByPriority(a, b)) })
	return jobs
}

// tier is 0 for a job that runs, 1 for a job that has its locks and lacks a place, and 2 for the rest.
func (j *Job) tier() int {
	switch {
	case j.Admitted() && !j.Borrowing():
		return 0
	case j.queued.state == queue.ForPlace && j.HoldsLocks() && len(j.Spec.Locks) > 0:
		return 1
	default:
		return 2
	}
}

// cursor sorts as the unfinished jobs do.
func (j *Job) cursor() string {
	return fmt.Sprintf("%d-%02d-%s", j.tier(), j.Priority()-batch.FirstPriority, j.JID)
}

// List returns up to limit of the unfinished jobs after a cursor, and the cursor of each.
func (q *Queue) List(after string, limit int) (page []bus.QueuedJob, cursors []string) {
	jobs := q.unfinished()
	byCursor := func(j *Job, cursor string) int { return cmp.Compare(j.cursor(), cursor) }
	first, found := slices.BinarySearchFunc(jobs, after, byCursor)
	if found {
		first++
	}
	waiting := 0
	for i, j := range jobs[:min(first+limit, len(jobs))] {
		status, _ := j.Status()
		waits := status == batch.StatusQueued || status == batch.StatusWaiting
		if waits {
			waiting++
		}
		if i < first {
			continue
		}
		item := bus.QueuedJob{
			JID:      j.JID,
			Priority: j.Priority(),
			Status:   status,
			User:     j.User,
			Fun:      j.What(),
			Locks:    j.Spec.Locks,
		}
		item.WaitsFor, item.Obstacle = q.waitsFor(j, status)
		if waits {
			item.Place = waiting
		}
		page = append(page, item)
		cursors = append(cursors, j.cursor())
	}
	return page, cursors
}

func (q *Queue) waitsFor(j *Job, status batch.Status) (string, bus.Obstacle) {
	obstacle := q.lockObstacle(j)
	switch {
	case status == batch.StatusPaused:
		return "resume", obstacle
	case j.sleep != nil:
		return strings.TrimPrefix(j.sleep.Reason.Text, "waiting for "), j.sleep.Obstacle
	case j.Follows != "":
		return "job " + j.Follows, obstacle
	case j.Admitted() && j.Borrowing():
		return "nodes " + j.Loan.String(), obstacle
	case obstacle.Lock != "":
		return "lock " + obstacle.Lock, obstacle
	case j.queued.state == queue.ForTime:
		return j.Plan.NotBefore.Format(time.RFC3339), obstacle
	case status == batch.StatusWaiting: // Its lock is free, and the job that is next for that lock has no place yet.
		return "its turn", obstacle
	case status == batch.StatusQueued:
		return "a place", obstacle
	}
	minion, holder := j.Runner.StalledOn()
	if minion == "" {
		return "", obstacle
	}
	obstacle.Minion = minion
	if holder != nil {
		obstacle.HeldBy = []bus.JobOf{holder.ref()}
	}
	return "minion " + minion, obstacle
}

// Locks returns the locks that unfinished jobs hold or are yet to take, in natural order.
func (q *Queue) Locks() []*bus.LockState {
	locks := map[string]*bus.LockState{}
	for _, j := range q.unfinished() {
		for _, wanted := range j.locks() {
			state := locks[wanted.Name()]
			if state == nil {
				state = &bus.LockState{Name: wanted.Name(), Holders: []bus.JobOf{}, Waiters: []bus.JobOf{}}
				locks[state.Name] = state
			}
			if j.HoldsLocks() {
				addHolder(state, j, wanted)
			} else {
				addWaiter(state, j)
			}
		}
	}
	byName := func(a, b *bus.LockState) int { return batch.CompareIDs(a.Name, b.Name) }
	return slices.SortedFunc(maps.Values(locks), byName)
}

func addHolder(state *bus.LockState, j *Job, lock batch.Lock) {
	state.Mode = "exclusive"
	if lock.Shared() {
		state.Mode = "shared"
	}
	state.HolderCount++
	if state.HolderCount <= jobsNamed {
		state.Holders = append(state.Holders, j.ref())
	}
}

func addWaiter(state *bus.LockState, j *Job) {
	state.WaiterCount++
	if state.WaiterCount <= jobsNamed {
		state.Waiters = append(state.Waiters, j.ref())
	}
}
