package jobs

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/core/queue"
)

// jobsNamed bounds the lists of a [bus.LockState].
const jobsNamed = 1000

// List returns up to limit jobs, newest first, within a request's cursor and ages and, if it says
// so, unfinished. Of one that is not in memory it gives only the jid. The other filters are the caller's.
func (b *Board) List(now time.Time, r bus.ListRequest, limit int) (page []bus.Record) {
	end := len(b.jids)
	before := func(jid string) {
		i, _ := slices.BinarySearch(b.jids, jid)
		end = min(end, i)
	}
	if r.Cursor != "" {
		before(r.Cursor)
	}
	if r.OlderThan > 0 {
		before(jidAt(now.Add(-time.Duration(r.OlderThan))))
	}
	if r.NewerThan > 0 {
		r.After = max(r.After, jidAt(now.Add(-time.Duration(r.NewerThan))))
	}
	for _, jid := range slices.Backward(b.jids[:end]) {
		if len(page) == limit || jid <= r.After {
			break
		}
		if j := b.live[jid]; !r.Unfinished || j != nil && j.ended.IsZero() {
			record, _ := b.Summary(jid)
			page = append(page, record)
		}
	}
	return page
}

// QueueState returns how the queue stands as a whole.
func (b *Board) QueueState() bus.QueueState {
	state := bus.QueueState{Drained: b.drain.On, Counts: map[batch.Status]int{}}
	if b.drain.On {
		state.DrainedBy, state.DrainedSince = b.drain.By, bus.Time{Time: b.drain.Since}
	}
	for _, j := range b.live {
		if status, _ := j.status(); !status.Ended() {
			state.Counts[status]++
		}
	}
	return state
}

// unfinished returns the jobs that run, and then the others, each in the queue's order.
func (b *Board) unfinished() []*job {
	jobs := slices.DeleteFunc(slices.Collect(maps.Values(b.live)), func(j *job) bool { return !j.ended.IsZero() })
	slices.SortFunc(jobs, func(a, b *job) int { return cmp.Or(a.tier()-b.tier(), a.compare(b)) })
	return jobs
}

func (j *job) tier() int {
	switch {
	case j.state == queue.Admitted && !j.borrowing():
		return 0
	case j.state == queue.ForPlace && j.holds && len(j.Spec.Locks) > 0:
		return 1
	default:
		return 2
	}
}

// cursor sorts as the unfinished jobs do.
func (j *job) cursor() string {
	return fmt.Sprintf("%d-%02d-%s", j.tier(), j.priority-batch.FirstPriority, j.JID)
}

// Queue returns up to limit of the unfinished jobs after a cursor, and the cursor of each.
func (b *Board) Queue(after string, limit int) (page []bus.QueuedJob, cursors []string) {
	jobs := b.unfinished()
	first, found := slices.BinarySearchFunc(jobs, after, func(j *job, after string) int { return cmp.Compare(j.cursor(), after) })
	if found {
		first++
	}
	place := 0
	for i, j := range jobs[:min(first+limit, len(jobs))] {
		status, _ := j.status()
		inLine := status == batch.StatusQueued || status == batch.StatusWaiting
		if inLine {
			place++
		}
		if i < first {
			continue
		}
		item := bus.QueuedJob{JID: j.JID, Priority: j.priority, Status: status, User: j.User, Fun: j.What(), Locks: j.Spec.Locks}
		if item.WaitsFor, item.Obstacle = b.waitsFor(j, status); inLine {
			item.Place = place
		}
		page, cursors = append(page, item), append(cursors, j.cursor())
	}
	return page, cursors
}

func (b *Board) waitsFor(j *job, status batch.Status) (string, bus.Obstacle) {
	var minion string
	if j.window != nil {
		minion = j.window.Stalled()
	}
	switch obstacle := b.lockObstacle(j); {
	case status == batch.StatusPaused:
		return "resume", obstacle
	case j.follows != "":
		return "job " + j.follows, obstacle
	case j.state == queue.Admitted && j.borrowing():
		return "nodes " + j.Loan.String(), obstacle
	case obstacle.Lock != "":
		return "lock " + obstacle.Lock, obstacle
	case j.state == queue.ForTime:
		return j.Plan.NotBefore.Format(time.RFC3339), obstacle
	case status == batch.StatusWaiting: // Its lock is free, and the job that is next for it has no place yet.
		return "its turn", obstacle
	case status == batch.StatusQueued:
		return "a place", obstacle
	case minion != "":
		if other := b.occupant(j, minion); other != nil {
			obstacle.HeldBy = []bus.JobOf{other.named()}
		}
		obstacle.Minion = minion
		return "minion " + minion, obstacle
	default:
		return "", obstacle
	}
}

// Locks returns the locks that unfinished jobs hold or are yet to take, in natural order.
func (b *Board) Locks() []*bus.LockState {
	locks := map[string]*bus.LockState{}
	for _, j := range b.unfinished() {
		for _, wanted := range j.locks() {
			l := locks[wanted.Name()]
			if l == nil {
				l = &bus.LockState{Name: wanted.Name(), Holders: []bus.JobOf{}, Waiters: []bus.JobOf{}}
				locks[l.Name] = l
			}
			list, count := &l.Waiters, &l.WaiterCount
			if j.holds {
				if list, count, l.Mode = &l.Holders, &l.HolderCount, "exclusive"; wanted.Shared() {
					l.Mode = "shared"
				}
			}
			if *count++; *count <= jobsNamed {
				*list = append(*list, j.named())
			}
		}
	}
	return slices.SortedFunc(maps.Values(locks), func(a, b *bus.LockState) int { return batch.CompareIDs(a.Name, b.Name) })
}

// Slots returns how many minions hold a slot, and the sum of the windows of the batches that run.
func (b *Board) Slots() (taken, all int) {
	for _, j := range b.active {
		if j.ended.IsZero() {
			taken, all = taken+j.window.Counts()[batch.Running], all+j.slots
		}
	}
	return taken, all
}
