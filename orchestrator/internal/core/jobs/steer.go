package jobs

import (
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/joblog"
	"github.com/brine/brine/orchestrator/internal/wire"
)

// Steer applies a change to a job, and then to all the steps that it has under way.
// The change reports whether it came in time.
func (t *Table) Steer(jid string, change func(*Job) bool) error {
	if t.known[jid] == nil {
		return joblog.NotFound(jid)
	}
	j := t.live[jid]
	if j == nil || !change(j) {
		const text = "it is too late, as job %s has already ended or been stopped; `brine jobs show %[1]s` says how"
		return wire.Refuse(bus.CodeTooLate, text, jid)
	}
	t.Touch(j)
	for _, child := range j.children {
		_ = t.Steer(child.JID, change) // It may be too late for some steps.
	}
	return nil
}

// Cancel lets nothing more of a job start.
func (t *Table) Cancel(now time.Time, jid, reason string) error {
	canceled := batch.Reason{Code: batch.ReasonCanceled, Text: reason}
	return t.Steer(jid, func(j *Job) bool { return j.Runner.CancelFor(now, canceled) })
}

// Kill cancels a job, and also ends the calls that run.
func (t *Table) Kill(now time.Time, jid, reason string) error {
	return t.Steer(jid, func(j *Job) bool { return j.Runner.Kill(now, reason) })
}

// Pause lets nothing more of a job start until it is resumed.
func (t *Table) Pause(now time.Time, jid, reason string) error {
	return t.Steer(jid, func(j *Job) bool { return j.Runner.Pause(now, reason) })
}

// Resume resumes a job, unless the same request has done so before.
func (t *Table) Resume(now time.Time, r bus.ResumeRequest) error {
	return t.Steer(r.JID, func(j *Job) bool {
		if r.RequestID != "" && r.RequestID == j.resumedBy {
			return true
		}
		j.resumedBy = r.RequestID
		return j.Runner.Resume(now)
	})
}
