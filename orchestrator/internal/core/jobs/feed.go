package jobs

import (
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/orchestrator/internal/core/effects"
	"github.com/brine/brine/orchestrator/internal/joblog"
)

// feedSweep is how often a feed forgets the jobs that have left memory.
const feedSweep = time.Minute

// A Follower acts once on each pause and each end of a job.
type Follower interface {
	// JobReached says that a job is paused, waits for approval or has ended.
	// It reports whether it has changed any table for that.
	JobReached(now time.Time, j *Job) (acted bool)
}

// A Feed tells its followers of each pause and end exactly once, whatever crashes. It notes that it has told them in
// the same record that has what they have done. If that record is lost, the job is still there to be recovered.
type Feed struct {
	jobs      *Table
	followers []Follower
	told      *effects.Table[int] // The milestone of each job that a follower has acted on.
	news      []*Job
	swept     time.Time
}

// NewFeed returns a feed. The caller makes it a listener of the table.
func NewFeed(jobs *Table, tables *effects.Tables, followers ...Follower) *Feed {
	return &Feed{jobs: jobs, followers: followers, told: effects.NewTable[int](tables, "told")}
}

// JobOpened implements [Listener]. A job with a summary is back only for a late return.
func (f *Feed) JobOpened(_ time.Time, j *Job) {
	if j.milestone > 0 && !f.jobs.known[j.JID].summarized {
		f.news = append(f.news, j)
	}
}

// JobChanged implements [Listener].
func (f *Feed) JobChanged(_ time.Time, j *Job, e joblog.Entry) {
	if isMilestone(e) {
		f.news = append(f.news, j)
	}
}

// Step tells the followers, once the jobs are at rest.
func (f *Feed) Step(now time.Time) {
	for _, j := range f.news {
		status, reason := j.Status()
		stillThere := j.Ended() || status == batch.StatusPaused || reason.Code == batch.ReasonWaitingForApproval
		told := f.told.Get(j.JID)
		if told != nil && *told >= j.milestone || !stillThere || j.Gate != "" {
			continue
		}
		for _, follower := range f.followers {
			if follower.JobReached(now, j) {
				f.told.Put(j.JID, new(j.milestone))
			}
		}
	}
	f.news = nil
	if now.Sub(f.swept) < feedSweep {
		return
	}
	f.swept = now
	for _, jid := range f.told.Keys() {
		if f.jobs.Get(jid) == nil {
			f.told.Delete(jid)
		}
	}
}
