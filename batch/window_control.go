package batch

import "time"

// Pause lets no more minions start until [Window.Resume]. It reports false if the batch has stopped for good.
func (w *Window) Pause(now time.Time, reason string) bool {
	return w.pause(now, Reason{ReasonPaused, reason})
}

func (w *Window) pause(now time.Time, reason Reason) bool {
	if w.ending == "" && !w.paused {
		w.record(now, Change{Kind: Paused, Reason: reason.Text, ReasonCode: reason.Code})
	}
	return w.paused
}

// Restored tells the window that its changes come from a backup, and that the
// fleet has moved on. It pauses, and finds out which pending minions have run since.
func (w *Window) Restored(now time.Time, reason string) {
	if !w.done {
		w.pause(now, Reason{ReasonRestored, reason})
		w.record(now, Change{Kind: Doubted})
	}
}

// Resume ends a pause, and frees the slots that failures hold. It reports false if the batch has stopped for good.
func (w *Window) Resume(now time.Time) bool { return w.ResumeBy(now, "") }

// ResumeBy is [Window.Resume] in the name of a user.
func (w *Window) ResumeBy(now time.Time, user string) bool {
	if w.ending == "" && (w.paused || len(w.held) > 0) {
		w.record(now, Change{Kind: Resumed, By: user})
		w.hurry(now)
	}
	return w.ending == ""
}

// Resize changes the window. Minions that run keep their slots. It reports false if the batch has stopped for good.
func (w *Window) Resize(now time.Time, size Size) bool { return w.ResizeBy(now, size, "") }

// ResizeBy is [Window.Resize] in the name of a user.
func (w *Window) ResizeBy(now time.Time, size Size, user string) bool {
	if w.ending == "" && size != w.plan.Window {
		c := Change{Kind: Resized, Size: size, By: user}
		if w.size > 0 {
			c.Slots = size.slots(w.answered, w.targets)
		}
		w.record(now, c)
	}
	return w.ending == ""
}

// Cancel lets no more minions start. It reports false if the batch is already done.
func (w *Window) Cancel(now time.Time, reason string) bool {
	return w.CancelFor(now, Reason{ReasonCanceled, reason})
}

// CancelFor is [Window.Cancel] with a code of the caller's.
func (w *Window) CancelFor(now time.Time, reason Reason) bool {
	if !w.done && w.ending != StatusCanceled {
		w.stop(now, StatusCanceled, reason)
	}
	return !w.done
}

// Kill cancels the batch, ends the calls that run, and lets no more start.
// It reports false if the batch is already done.
func (w *Window) Kill(now time.Time, reason string) bool {
	if w.CancelFor(now, Reason{ReasonKilled, reason}) && !w.killed {
		w.record(now, Change{Kind: Killed, Reason: reason})
		w.hurry(now)
	}
	return !w.done
}

// Abort ends a batch that the caller cannot carry on. Its running minions are
// timed out as usual unless they return, and the job ends as an error.
func (w *Window) Abort(now time.Time, reason string) {
	w.AbortFor(now, Reason{ReasonUnspecified, reason})
}

// AbortFor is [Window.Abort] with a code of the caller's.
func (w *Window) AbortFor(now time.Time, reason Reason) {
	if w.ending == "" {
		w.stop(now, StatusError, reason)
	}
}

func (w *Window) stop(now time.Time, status Status, reason Reason) {
	w.record(now, Change{Kind: Stopped, Status: status, Reason: reason.Text, ReasonCode: reason.Code})
	w.hurry(now)
}

// Status returns where the job stands, and why if it has stopped or ended.
func (w *Window) Status() (Status, string) {
	switch {
	case w.done:
		return w.ending, w.reason.Text
	case w.ending == StatusCanceled:
		return StatusCanceling, w.reason.Text
	case w.paused:
		return StatusPaused, w.reason.Text
	default:
		return StatusRunning, w.reason.Text
	}
}

// ReasonCode returns the code of the reason that [Window.Status] gives.
func (w *Window) ReasonCode() ReasonCode { return w.reason.Code }
