package batch

import "time"

// Pause lets nothing more start until [Window.Resume]. It reports false if the batch has stopped for good.
func (w *Window) Pause(now time.Time, reason string) bool {
	if w.ending == "" && !w.paused {
		w.record(now, Change{Kind: Paused, Reason: reason})
	}
	return w.paused
}

// Restored tells the window that its changes come from a backup, and that the
// fleet has moved on. It pauses, and finds out which pending minions have run since.
func (w *Window) Restored(now time.Time, reason string) {
	if !w.done {
		w.Pause(now, reason)
		w.record(now, Change{Kind: Doubted})
	}
}

// Resume ends a pause, if there is one. It reports false if the batch has stopped for good.
func (w *Window) Resume(now time.Time) bool {
	if w.paused {
		w.record(now, Change{Kind: Resumed})
		w.probeAll(now)
	}
	return w.ending == ""
}

// Cancel lets nothing more start. It reports false if the batch is already done.
func (w *Window) Cancel(now time.Time, reason string) bool {
	if !w.done && w.ending != StatusCanceled {
		w.stop(now, StatusCanceled, reason)
	}
	return !w.done
}

// Abort ends a batch that the caller cannot carry on. Its running minions are
// timed out as usual unless they return, and the job ends as an error.
func (w *Window) Abort(now time.Time, reason string) {
	if w.ending == "" {
		w.stop(now, StatusError, reason)
	}
}

func (w *Window) stop(now time.Time, status Status, reason string) {
	w.record(now, Change{Kind: Stopped, Status: status, Reason: reason})
	w.probeAll(now)
}

// Status returns where the job stands, and why if it has stopped or ended.
func (w *Window) Status() (Status, string) {
	switch {
	case w.done:
		return w.ending, w.reason
	case w.ending == StatusCanceled:
		return StatusCanceling, w.reason
	case w.paused:
		return StatusPaused, w.reason
	default:
		return StatusRunning, w.reason
	}
}
