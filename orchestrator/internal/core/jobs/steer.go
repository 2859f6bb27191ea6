package jobs

import (
	"fmt"
	"slices"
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
// It returns a notice for each canary stage that it approves, or leaves waiting.
func (t *Table) Resume(now time.Time, user string, r bus.ResumeRequest) (notices []string, err error) {
	isRepeat := func(j *Job) bool { return r.RequestID != "" && r.RequestID == j.resumedBy }
	if j := t.live[r.JID]; j != nil && r.Stage > 0 && !isRepeat(j) {
		if err := checkStage(j, int(r.Stage)); err != nil {
			return nil, err
		}
	}
	if paused := t.pausedAbove(r.JID); paused != nil && !isRepeat(t.live[r.JID]) {
		if r.Stage > 0 || r.NoApprove {
			const text = "job %s is a step of the workflow %s, which is paused; resume that first, with --no-approve"
			return nil, wire.Refuse(bus.CodeInvalid, text, r.JID, paused.JID)
		}
		notices = append(notices, "this step goes on, although its workflow "+paused.JID+" stays paused")
	}
	err = t.Steer(r.JID, func(j *Job) bool {
		if isRepeat(j) {
			return true
		}
		if j.Runner.ReasonCode() == batch.ReasonNeedsApproval {
			notices = append(notices, stageNotice(j, r.NoApprove))
			if r.NoApprove {
				return true
			}
		}
		j.resumedBy = r.RequestID
		return j.Runner.ResumeBy(now, user)
	})
	slices.Sort(notices)
	return notices, err
}

// pausedAbove returns the outermost of a step's workflows that is paused, if any is.
func (t *Table) pausedAbove(jid string) (paused *Job) {
	for j := t.live[jid]; j != nil; j = t.live[j.Parent] {
		if status, _ := j.Status(); status == batch.StatusPaused && j.JID != jid {
			paused = j
		}
	}
	return paused
}

func checkStage(j *Job, stage int) error {
	switch {
	case j.Flow != nil:
		const text = "stage: job %s is a workflow; resume the job of the step, which `brine jobs show %[1]s` names"
		return wire.Refuse(bus.CodeInvalid, text, j.JID)
	case j.Stage() == stage:
		return nil
	case j.Stage() > 0:
		const text = "job %s waits for the approval of canary stage %d, and not of stage %d; look at it again"
		return wire.Refuse(bus.CodeTooLate, text, j.JID, j.Stage(), stage)
	default:
		const text = "job %s does not wait for the approval of canary stage %d; see `brine jobs show %[1]s`"
		return wire.Refuse(bus.CodeTooLate, text, j.JID, stage)
	}
}

func stageNotice(j *Job, keptWaiting bool) string {
	stage := fmt.Sprint("canary stage ", j.Stage())
	if j.Parent != "" {
		stage += fmt.Sprintf(" of step %s (job %s)", j.Step, j.JID)
	}
	if keptWaiting {
		return stage + " still waits for approval"
	}
	return "this approves " + stage
}
