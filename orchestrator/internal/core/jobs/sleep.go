package jobs

import (
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/core/queue"
)

// A Sleep is why a job in which nothing runs can give no minion a slot. Only its words are stored.
// A new leader finds out afresh, since policies, holds and freezes bind as they stand.
type Sleep struct {
	Reason   batch.Reason
	Obstacle bus.Obstacle
	// Brief says that it ends without anybody's doing, as soon as other jobs or a check do.
	Brief bool
}

// Asleep reports whether the job is out of the queue until [Queue.Wake].
func (j *Job) Asleep() bool { return j.sleep != nil }

// Sleep frees a job's place, and has the job say why unless it has said the same before.
// A job that has begun nothing also gives back its locks, unless the sleep is brief. Or it would keep out a repair.
func (q *Queue) Sleep(j *Job, sleep Sleep) {
	j.sleep = &sleep
	if !j.WouldRun() { // It has no place, and says why it waits when it is resumed.
		return
	}
	q.engine.Suspend(j.JID)
	entry := placedEntry(batch.StatusWaiting, sleep.Reason)
	entry.Obstacle = sleep.Obstacle
	entry.Unlocked = !sleep.Brief && j.HoldsLocks() && j.Begun().IsZero() && j.Loan == nil // Locks come before nodes.
	if entry.Unlocked {
		unlocked := j.inQueue()
		unlocked.State = queue.Suspended
		unlocked.Holds = false
		q.engine.Remove(j.JID)
		q.engine.Add(unlocked)
	}
	if j.told != sleep.Reason || entry.Unlocked {
		j.told = sleep.Reason
		j.pending = append(j.pending, entry)
		q.jobs.Touch(j)
	}
}

// Wake lets a job that is asleep ask for a place again.
func (q *Queue) Wake(now time.Time, j *Job) {
	if j.sleep == nil {
		return
	}
	j.sleep = nil
	q.AnnounceFollowing(j)
	if j.Follows == "" {
		q.Enter(now, j)
	}
	q.jobs.Touch(j)
}
