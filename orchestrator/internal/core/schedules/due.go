package schedules

import (
	"fmt"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/core/catalog"
	"github.com/brine/brine/orchestrator/internal/core/effects"
	"github.com/brine/brine/orchestrator/internal/joblog"
	"github.com/brine/brine/orchestrator/internal/wire"
)

// maxMissesInTurn bounds a turn's work after a long outage. The next turn goes on.
const maxMissesInTurn = 20_000

// next returns the schedule's first due time after another.
func (s *schedule) next(after time.Time) time.Time {
	if s.earlier == nil {
		return s.spec.Calendar.Next(after)
	}
	changed := s.doc.Applied.Time
	if due := s.earlier.Next(after); !due.IsZero() && !due.After(changed) {
		return due
	}
	return s.spec.Calendar.Next(effects.Latest(after, changed))
}

// advance moves the cursor. Once no time of an earlier timing is left, the cursor moves on to the change of timing.
func (ss *Schedules) advance(s *schedule, to time.Time) {
	s.Cursor = to.UTC()
	s.obstacle = ""
	if changed := s.doc.Applied.Time; s.earlier != nil && s.next(to).After(changed) {
		s.Cursor = effects.Latest(s.Cursor, changed)
		s.Timing = s.spec.Timing
		s.earlier = nil
	}
	ss.store(s)
}

// Step fires or misses the times that are due. The jobs must be at rest, since one that has ended is no overlap.
func (ss *Schedules) Step(now time.Time) {
	ss.applyReplayed(now)
	budget := maxMissesInTurn
	for ss.timers.Len() > 0 && !ss.timers.First().wakeAt.After(now) && budget > 0 {
		s := ss.timers.First()
		ss.wake(s, ss.step(now, s, &budget))
	}
}

// step returns when to step the schedule again, if before there is news of it.
func (ss *Schedules) step(now time.Time, s *schedule, budget *int) time.Time {
	if !s.firing.IsZero() {
		return time.Time{}
	}
	if s.justFired { // The miss of a later time would be stored ahead of the job, and a crash could leave only that.
		s.justFired = false
		return now.Add(time.Millisecond)
	}
	due := ss.passMisses(now, s, budget)
	deadline := due.Add(time.Duration(s.spec.StartWithin))
	switch {
	case due.IsZero() || due.After(now) || *budget == 0:
		return due
	case ss.isBusy(s):
		return deadline
	case now.Before(s.retryAt):
		return s.retryAt
	}
	s.firing = due
	ss.firings = append(ss.firings, catalog.Firing{
		Run:   s.spec.Run,
		Cause: bus.Cause{Kind: catalog.KindSchedule, Name: s.doc.Name, At: bus.Time{Time: due}},
		Terms: joblog.FiringTerms{StartWithin: s.spec.StartWithin},
	})
	return time.Time{}
}

func (ss *Schedules) isBusy(s *schedule) bool { return len(ss.unfinished[s.doc.Name]) > 0 }

// passMisses records the due times that are not to run, and returns the first that is left.
func (ss *Schedules) passMisses(now time.Time, s *schedule, budget *int) (due time.Time) {
	var miss bus.DueTime
	for due = s.next(s.Cursor); !due.IsZero() && !due.After(now) && *budget > 0; {
		following := s.next(due)
		reason := ss.whyMissed(now, s, due, following)
		if reason.Code == "" {
			break
		}
		if reason.Code != miss.ReasonCode {
			ss.recordMiss(now, s, miss)
			miss = missOf(due, reason)
		} else {
			miss.Missed++
			miss.Until.Time = due
		}
		due = following
		*budget--
	}
	ss.recordMiss(now, s, miss)
	return due
}

// whyMissed returns why a time that has come is not to run, or no reason if it may.
func (ss *Schedules) whyMissed(now time.Time, s *schedule, due, following time.Time) batch.Reason {
	skips := s.spec.Overlap == catalog.OverlapSkip
	isLate := now.Sub(due) >= time.Duration(s.spec.StartWithin)
	isSuperseded := skips && !following.IsZero() && !following.After(now)
	switch {
	case !due.After(s.Resumed):
		return batch.Reason{Code: batch.ReasonPaused, Text: "the schedule was paused"}
	case s.obstacle != "" && (isLate || isSuperseded):
		return batch.Reason{Code: batch.ReasonCannotStart, Text: s.obstacle}
	case isLate:
		return tooLate(s.spec.StartWithin)
	case skips && ss.isBusy(s):
		return batch.Reason{Code: batch.ReasonOverlap, Text: "its last job had not ended"}
	case isSuperseded:
		return batch.Reason{Code: batch.ReasonSuperseded, Text: "a later time was due already"}
	default:
		return batch.Reason{}
	}
}

func tooLate(within batch.Duration) batch.Reason {
	return batch.Reason{Code: batch.ReasonStartWithin, Text: fmt.Sprintf("it could not start within %s", within)}
}

func missOf(due time.Time, reason batch.Reason) bus.DueTime {
	at := bus.Time{Time: due}
	text := fmt.Sprintf("%.300s", reason.Text)
	return bus.DueTime{At: at, Until: at, Missed: 1, Reason: text, ReasonCode: reason.Code}
}

// Wants ends a firing, and reports whether its job is still to be submitted.
func (ss *Schedules) Wants(now time.Time, f catalog.Firing) bool {
	s := ss.byName[f.Cause.Name]
	due := f.Cause.At.Time
	if s == nil || !s.firing.Equal(due) {
		return false
	}
	s.firing = time.Time{}
	ss.wake(s, now)
	s.justFired = s.Paused.Code == "" && !ss.isBusy(s) && ss.whyMissed(now, s, due, time.Time{}).Code == ""
	return s.justFired
}

// Refused says why a firing that was wanted has no job.
func (ss *Schedules) Refused(now time.Time, f catalog.Firing, fault error) {
	s := ss.byName[f.Cause.Name]
	if catalog.IsPassing(fault) {
		s.obstacle = fault.Error()
		s.retryAt = now.Add(catalog.RetryTime)
		return
	}
	ss.recordMiss(now, s, missOf(f.Cause.At.Time, wire.ReasonFor(fault, batch.ReasonCannotStart)))
}
