package jobs

import (
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/wire"
)

// A Course is what a batch's window and a workflow's traversal have in common. Its steering reports whether it was in time.
type Course interface {
	Status() (batch.Status, string)
	Counts() batch.Counts
	Pause(now time.Time, reason string) bool
	Resume(now time.Time) bool
	Cancel(now time.Time, reason string) bool
	Kill(now time.Time, reason string) bool
	Abort(now time.Time, reason string)
	Restored(now time.Time, reason string)
}

// Steer changes the course of a job, and of all the steps that it has under way.
func (b *Board) Steer(jid string, steer func(Course) bool) error {
	return b.steer(jid, func(j *job) bool { return steer(j.course) })
}

func (b *Board) steer(jid string, steer func(*job) bool) error {
	j := b.live[jid]
	switch {
	case b.known[jid] == nil:
		return NotFound(jid)
	case j == nil || !steer(j):
		return wire.Refuse(bus.CodeTooLate, "it is too late, as job %s has already ended or been stopped; `brine jobs show %[1]s` says how", jid)
	}
	b.touch(j)
	b.haltEarlier(j)
	for _, child := range j.children {
		_ = b.steer(child.JID, steer) // It may be too late for some.
	}
	return nil
}

// Resume resumes a job, unless the same request has done so before.
func (b *Board) Resume(now time.Time, r bus.ResumeRequest) error {
	return b.steer(r.JID, func(j *job) bool {
		if r.RequestID != "" && r.RequestID == j.resume {
			return true
		}
		j.resume = r.RequestID
		return j.course.Resume(now)
	})
}

// Resize changes a batch's window.
func (b *Board) Resize(now time.Time, jid string, size batch.Size) error {
	if j := b.live[jid]; j != nil && j.window == nil {
		return wire.Refuse(bus.CodeInvalid, "job %s is a workflow, and has no window; resize the job of a step, which `brine jobs show %[1]s` names", jid)
	}
	return b.steer(jid, func(j *job) bool { return j.window.Resize(now, size) })
}

// Prioritize changes the priority of an unfinished job, and of its steps that have none of their own.
func (b *Board) Prioritize(now time.Time, jid string, priority int, reason string) error {
	return b.steer(jid, func(j *job) bool {
		if !j.ended.IsZero() || j.JID != jid && !j.Inherits {
			return false
		}
		if priority != j.priority || len(j.news) > 0 {
			b.queue.Prioritize(now, j.JID, priority)
			j.news = append(j.news, Entry{Change: batch.Change{Kind: prioritized, Reason: reason}, Priority: priority})
		}
		return true
	})
}
