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
func (t *Traversal) Stop(halt Halt, reason string) bool {
	return t.stop(halt, batch.StatusCanceled, reason)
}

func (t *Traversal) stop(halt Halt, status batch.Status, reason string) bool {
	if !t.done && halt > t.halt {
		c := Change{batch.Change{Kind: batch.Stopped, Status: status, Reason: reason}, Detail{Halt: halt}}
		if t.halt > 0 {
			c.Kind = Escalated
		}
		t.record(c)
	}
	return !t.done
}

// Restraint returns how the job of a running step is to be halted, if it is, and why.
func (t *Traversal) Restraint(step string) (Halt, string) {
	if t.halt == 0 && t.failure != "" && step != rollbackKey && step != t.failedStep {
		return Yield, "stopped, as another step failed"
	}
	return t.halt, t.reason
}

// The rest steer a traversal as their namesakes do a window. They do not reach its steps' jobs.

// Cancel stops with [Cancel].
func (t *Traversal) Cancel(_ time.Time, reason string) bool { return t.Stop(Cancel, reason) }

// Kill stops with [Kill].
func (t *Traversal) Kill(_ time.Time, reason string) bool { return t.Stop(Kill, reason) }

// Abort ends a traversal that the caller cannot carry on, as an error.
func (t *Traversal) Abort(_ time.Time, reason string) { t.stop(Cancel, batch.StatusError, reason) }

// Pause lets no more steps start until [Traversal.Resume]. It reports false if the traversal has stopped for good.
func (t *Traversal) Pause(_ time.Time, reason string) bool {
	steerable := t.halt == 0 && !t.done
	if steerable && !t.paused {
		t.record(Change{Change: batch.Change{Kind: batch.Paused, Reason: reason}})
	}
	return steerable
}

// Resume ends a pause. It reports false if the traversal has stopped for good.
func (t *Traversal) Resume(time.Time) bool {
	steerable := t.halt == 0 && !t.done
	if steerable && t.paused {
		t.record(Change{Change: batch.Change{Kind: batch.Resumed}})
	}
	return steerable
}

// Restored pauses a traversal whose changes come from a backup.
func (t *Traversal) Restored(now time.Time, reason string) {
	t.Pause(now, reason+", which knows of no step that started later")
}

// Status returns where the job stands, and why if it has stopped or ended.
func (t *Traversal) Status() (batch.Status, string) {
	switch {
	case t.done:
		return t.ending, t.reason
	case t.ending == batch.StatusCanceled:
		return batch.StatusCanceling, t.reason
	case t.paused:
		return batch.StatusPaused, t.reason
	default:
		return batch.StatusRunning, t.reason
	}
}
