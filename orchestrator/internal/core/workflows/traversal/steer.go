package traversal

import (
	"time"

	"github.com/brine/brine/batch"
)

// A Halt is how firmly a traversal stops. With any, no more steps start.
type Halt int

// The halts, the gentlest first.
const (
	// Yield lets the steps that run finish, and cancels those that are queued or paused.
	Yield Halt = iota + 1
	Cancel
	Kill
)

// Stop halts the traversal, unless it has been more firmly. It reports false if it is already done.
func (t *Traversal) Stop(halt Halt, reason batch.Reason) bool {
	return t.stop(halt, batch.StatusCanceled, reason)
}

func (t *Traversal) stop(halt Halt, status batch.Status, reason batch.Reason) bool {
	if !t.done && halt > t.halt {
		c := changeFor(batch.Stopped, reason)
		c.Status = status
		c.Halt = halt
		if t.halt > 0 {
			c.Kind = Escalated
		}
		t.record(c)
	}
	return !t.done
}

// Restraint returns how the job of a running step is to be halted, if it is, and why.
func (t *Traversal) Restraint(step string) (Halt, batch.Reason) {
	if t.halt == 0 && t.failed() && step != rollbackKey && step != t.failedStep {
		return Yield, batch.Reason{Code: batch.ReasonOtherStepFailed, Text: "stopped, as another step failed"}
	}
	return t.halt, t.reason
}

// The rest steer a traversal as their namesakes do a window. They do not reach its steps' jobs.

// AbortFor ends a traversal that the caller cannot carry on, as an error.
func (t *Traversal) AbortFor(_ time.Time, reason batch.Reason) {
	t.stop(Cancel, batch.StatusError, reason)
}

// Pause lets no more steps start until [Traversal.ResumeBy]. It reports false if the traversal has stopped for good.
func (t *Traversal) Pause(_ time.Time, reason string) bool {
	return t.pause(batch.Reason{Code: batch.ReasonPaused, Text: reason})
}

func (t *Traversal) pause(reason batch.Reason) bool {
	steerable := t.halt == 0 && !t.done
	if steerable && !t.paused {
		t.record(changeFor(batch.Paused, reason))
	}
	return steerable
}

// ResumeBy ends a pause. It reports false if the traversal has stopped for good.
func (t *Traversal) ResumeBy(_ time.Time, user string) bool {
	steerable := t.halt == 0 && !t.done
	if steerable && t.paused {
		t.record(Change{Change: batch.Change{Kind: batch.Resumed, By: user}})
	}
	return steerable
}

// Restored pauses a traversal whose changes come from a backup.
func (t *Traversal) Restored(_ time.Time, reason string) {
	t.pause(batch.Reason{Code: batch.ReasonRestored, Text: reason + ", which knows of no step that started later"})
}

// Status returns where the job stands, and why if it has stopped or ended.
func (t *Traversal) Status() (batch.Status, string) {
	switch {
	case t.done:
		return t.ending, t.reason.Text
	case t.ending == batch.StatusCanceled:
		return batch.StatusCanceling, t.reason.Text
	case t.paused:
		return batch.StatusPaused, t.reason.Text
	default:
		return batch.StatusRunning, t.reason.Text
	}
}

// ReasonCode returns the code of the reason that [Traversal.Status] gives.
func (t *Traversal) ReasonCode() batch.ReasonCode { return t.reason.Code }
