package queue

import (
	"maps"
	"slices"
)

// The modes in which a lock is wanted, as indexes.
const exclusive, shared = 0, 1

type lock struct {
	users   int // The jobs that name it.
	holders map[string]bool
	mode    int // Of the holders.
	// claims, by mode, are the jobs that wait and may not be overtaken.
	claims [2]jobHeap
	// waiters are the jobs that this lock was in the way of: by mode, and then again by mode for the placeless.
	// Whatever keeps the first job of such a heap waiting keeps all the others too.
	waiters [4]jobHeap
}

func (q *Queue) useLock(name string) *lock {
	if q.locks[name] == nil {
		q.locks[name] = &lock{holders: map[string]bool{}}
	}
	q.locks[name].users++
	return q.locks[name]
}

func (q *Queue) dropLock(name string) {
	q.locks[name].users--
	if q.locks[name].users == 0 {
		delete(q.locks, name)
	}
}

// mode returns how a job wants its i-th lock.
func (j *job) mode(i int) int {
	if j.Locks[i].Shared() {
		return shared
	}
	return exclusive
}

func (l *lock) waitersLike(j *job, i int) *jobHeap {
	if j.Placeless {
		return &l.waiters[2+j.mode(i)]
	}
	return &l.waiters[j.mode(i)]
}

func conflict(a, b int) bool { return a == exclusive || b == exclusive }

func (l *lock) heldAgainst(mode int) bool { return len(l.holders) > 0 && conflict(l.mode, mode) }

// claimant returns a job that comes before j, and that j may not overtake.
func (l *lock) claimant(j *job, mode int) *job {
	for claimed := range l.claims {
		first := l.claims[claimed].first()
		if first != nil && conflict(claimed, mode) && first.before(j) {
			return first
		}
	}
	return nil
}

func (l *lock) obstructs(j *job, mode int) bool {
	return l.heldAgainst(mode) || l.claimant(j, mode) != nil
}

// obstructed returns the index of the first lock that a job cannot take now, or -1.
func (j *job) obstructed() int {
	for i, l := range j.locks {
		if !j.Holds && l.obstructs(j, j.mode(i)) {
			return i
		}
	}
	return -1
}

// contends reports whether any other job names one of a job's locks.
func (j *job) contends() bool {
	return slices.ContainsFunc(j.locks, func(l *lock) bool { return l.users > 1 })
}

func (j *job) takeLocks() {
	j.Holds = true
	for i, l := range j.locks {
		l.holders[j.JID] = true
		l.mode = j.mode(i)
	}
}

func (j *job) claimLocks() {
	for i, l := range j.locks {
		l.claims[j.mode(i)].push(j, &j.claims[i])
	}
}

// wakeWaiters has the first waiters for a job's locks considered again, if those locks are no longer in their way.
// Each does the same for the next as soon as it is admitted, leaves, or finds another lock in its way.
func (q *Queue) wakeWaiters(j *job) {
	for _, l := range j.locks {
		for kind := range l.waiters {
			if first := l.waiters[kind].first(); first != nil && !l.obstructs(first, kind%2) {
				first.waiting.remove()
				q.unchecked.push(first, &first.waiting)
			}
		}
	}
}

// Obstacle returns a lock that is in a job's way, if one is, and up to so many of the jobs
// that hold it. If their hold is no obstacle, it returns the job that the lock is due to.
func (q *Queue) Obstacle(jid string, most int) (name string, jids []string, held bool) {
	j := q.jobs[jid]
	i := -1
	if j != nil && (j.State == ForLocks || j.State == ForPlace) {
		i = j.obstructed()
	}
	if i < 0 {
		return "", nil, false
	}
	l := j.locks[i]
	if !l.heldAgainst(j.mode(i)) {
		return j.Locks[i].Name(), []string{l.claimant(j, j.mode(i)).JID}, false
	}
	return j.Locks[i].Name(), slices.Sorted(maps.Keys(l.holders))[:min(most, len(l.holders))], true
}
