package schedules

import (
	"fmt"
	"slices"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/core/catalog"
	"github.com/brine/brine/orchestrator/internal/core/effects"
	"github.com/brine/brine/orchestrator/internal/core/jobs"
	"github.com/brine/brine/orchestrator/internal/joblog"
)

// shortestOutage keeps a failover from stopping a job, however short its start_within is.
const shortestOutage = time.Minute

// A run is what is stored of a due time's job until that job ends. It keeps the night's work out of the morning:
// a job that has not started in time is canceled, and one that an outage has held up for that long is stopped.
type run struct {
	Begun bool `json:"begun,omitempty"`
	// Alive is when a leader last looked after the job.
	Alive time.Time `json:"alive"`

	job     *jobs.Job
	checkAt time.Time
	timer   int
}

func (r *run) startWithin() time.Duration { return time.Duration(r.job.Terms.StartWithin) }

// pulse is how often Alive is renewed.
func (r *run) pulse() time.Duration { return max(r.startWithin(), shortestOutage) / 10 }

// JobOpened implements [jobs.Listener].
func (ss *Schedules) JobOpened(now time.Time, j *jobs.Job) {
	if !isScheduled(j) {
		return
	}
	if j.Parent == "" {
		ss.open(now, j)
	}
	if j.Flow == nil && !j.Begun().IsZero() {
		ss.markBegun(j.RootJID())
	}
	if j.Parent == "" && j.Ended() {
		status, reason := j.Status()
		ss.close(now, j, status, reason.Code)
	}
}

// JobChanged implements [jobs.Listener]. A job has begun only once a minion has taken a slot.
func (ss *Schedules) JobChanged(now time.Time, j *jobs.Job, e joblog.Entry) {
	switch {
	case !isScheduled(j):
	case e.Kind == batch.Dispatched || e.Kind == batch.Seated:
		ss.markBegun(j.RootJID())
	case e.Kind == batch.Done && j.Parent == "":
		ss.close(now, j, e.Status, e.ReasonCode)
	}
}

func isScheduled(j *jobs.Job) bool { return j.Cause != nil && j.Cause.Kind == catalog.KindSchedule }

func (ss *Schedules) open(now time.Time, j *jobs.Job) {
	name, due := j.Cause.Name, j.Cause.At
	if ss.unfinished[name] == nil {
		ss.unfinished[name] = map[string]bool{}
	}
	ss.unfinished[name][j.JID] = true
	if due.IsZero() { // A user has fired it.
		return
	}
	s := ss.byName[name]
	isNew := s != nil && due.After(s.Cursor)
	if isNew {
		s.Fired++
		s.remember(bus.DueTime{At: due, JID: j.JID})
		ss.advance(s, due.Time)
	}
	if ss.runs.Get(j.JID) == nil && (isNew || !j.Ended()) {
		ss.runs.Put(j.JID, &run{Alive: j.Received})
	}
	if r := ss.runs.Get(j.JID); r != nil {
		r.job = j
		r.checkAt = now
		ss.runTimers.Push(r)
	}
}

func (ss *Schedules) markBegun(jid string) {
	if r := ss.runs.Get(jid); r != nil && !r.Begun {
		r.Begun = true
		ss.runs.Put(jid, r)
	}
}

func (ss *Schedules) close(now time.Time, j *jobs.Job, status batch.Status, code batch.ReasonCode) {
	name := j.Cause.Name
	delete(ss.unfinished[name], j.JID)
	if len(ss.unfinished[name]) == 0 {
		delete(ss.unfinished, name)
	}
	s := ss.byName[name]
	if s != nil {
		ss.wake(s, now)
	}
	r := ss.runs.Get(j.JID)
	if r == nil {
		return
	}
	ss.runTimers.Remove(r.timer)
	ss.runs.Delete(j.JID)

	due := bus.DueTime{At: j.Cause.At}
	if code == batch.ReasonStartWithin {
		due = missOf(due.At.Time, tooLate(j.Terms.StartWithin))
	}
	due.JID = j.JID
	due.Status = status
	if due.Missed > 0 && !ss.missAudited[j.JID] {
		ss.auditMiss(now, name, due)
	}
	delete(ss.missAudited, j.JID)
	if due.Missed > 0 {
		ss.announceMiss(now, name, due)
	}
	if s != nil && due.At.After(s.Created.Time) {
		ss.revise(s, due)
	}
}

// revise notes how the job of a due time has ended.
func (ss *Schedules) revise(s *schedule, due bus.DueTime) {
	s.Fired -= due.Missed
	s.Missed += due.Missed
	if i := slices.IndexFunc(s.Recent, func(other bus.DueTime) bool { return other.JID == due.JID }); i >= 0 {
		s.Recent[i] = due
	}
	ss.store(s)
}

// StopLateJobs comes before the jobs are stepped, so that a job which is too late starts nothing.
func (ss *Schedules) StopLateJobs(now time.Time) {
	for ss.runTimers.Len() > 0 && !ss.runTimers.First().checkAt.After(now) {
		r := ss.runTimers.First()
		r.checkAt = ss.check(now, r)
		ss.runTimers.Fix(r.timer)
	}
}

// check returns when to check the run again.
func (ss *Schedules) check(now time.Time, r *run) time.Time {
	deadline := r.job.Cause.At.Add(r.startWithin())
	unattended := now.Sub(r.Alive)
	status, _ := r.job.Status()
	switch {
	case !r.Begun && !now.Before(deadline):
		ss.stop(r, func(j *jobs.Job) { j.Runner.CancelFor(now, tooLate(r.job.Terms.StartWithin)) })
	case unattended > max(r.startWithin(), shortestOutage)+r.pulse() && status != batch.StatusPaused:
		text := fmt.Sprintf("stopped, as no master had led for about %s", unattended.Round(time.Second))
		ss.stop(r, func(j *jobs.Job) { j.Runner.AbortFor(now, batch.Reason{Code: batch.ReasonOutage, Text: text}) })
	}
	if unattended >= r.pulse() {
		r.Alive = now.UTC()
		ss.runs.Put(r.job.JID, r)
	}
	next := r.Alive.Add(r.pulse())
	if !r.Begun && now.Before(deadline) {
		return effects.Earliest(next, deadline)
	}
	return next
}

func (ss *Schedules) stop(r *run, stop func(*jobs.Job)) {
	_ = ss.jobs.Steer(r.job.JID, func(j *jobs.Job) bool { // The job has not ended.
		stop(j)
		return true
	})
}
