package batches

import (
	"slices"

	"github.com/brine/brine/orchestrator/internal/core/jobs"
)

// exclusive knows which exclusive batch has each minion, and which have passed it over.
// A minion that is freed wakes one batch, and the next only if that one does not take it.
type exclusive struct {
	// holders are one for a minion, but for the time after a restore. Some may have let go of it.
	holders map[string][]*runner
	waiters map[string]map[*runner]bool
}

func (e exclusive) noteIfOccupied(r *runner, minion string) {
	if r.Occupies(minion) && !slices.Contains(e.holders[minion], r) {
		e.holders[minion] = append(e.holders[minion], r)
	}
}

// occupant returns an exclusive job, other than that of the asker, which has a minion. Usually there is none.
func (e exclusive) occupant(asker *runner, minion string) *jobs.Job {
	for _, r := range e.holders[minion] {
		if r != asker && r.Occupies(minion) {
			return r.job
		}
	}
	return nil
}

// isTaken reports whether another job has a minion, and if so has the asker wait for it.
func (e exclusive) isTaken(asker *runner, minion string) bool {
	if e.occupant(asker, minion) == nil {
		return false
	}
	if e.waiters[minion] == nil {
		e.waiters[minion] = map[*runner]bool{}
	}
	e.waiters[minion][asker] = true
	return true
}

// offer gives a minion that nobody has to the first batch in the queue's order that waits for it, and returns that.
func (e exclusive) offer(minion string) *runner {
	holders := slices.DeleteFunc(e.holders[minion], func(r *runner) bool { return !r.Occupies(minion) })
	if len(holders) > 0 {
		e.holders[minion] = holders
		return nil
	}
	delete(e.holders, minion)
	for waiters := e.waiters[minion]; len(waiters) > 0; {
		var first *runner
		for r := range waiters {
			if first == nil || jobs.ByPriority(r.job, first.job) < 0 {
				first = r
			}
		}
		delete(waiters, first)
		if !first.job.Ended() && first.Freed(minion) {
			return first
		}
	}
	delete(e.waiters, minion)
	return nil
}

// passOn offers the minions that a step has freed, and those that the batch was offered and has not taken.
func (r *runner) passOn(freed []string) {
	offered := r.offered
	r.offered = nil
	for _, minion := range slices.Concat(freed, offered) {
		if next := r.batches.exclusive.offer(minion); next != nil {
			next.offered = append(next.offered, minion)
			r.batches.jobs.Touch(next.job)
		}
	}
}
