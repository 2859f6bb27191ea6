package batch

import (
	"cmp"
	"fmt"
	"hash/fnv"
	"slices"
	"time"
)

// leastAttempt is the time that an attempt is given even if its call's timeout is nearly over.
const leastAttempt = Duration(10 * time.Second)

// An Exit is how an execution finished.
type Exit int

// The exits.
const (
	Zero    Exit = iota // With retcode 0.
	NonZero             // With another.
	// Aborted is a failure that says nothing of the command: it could not be run, or was ended from outside.
	Aborted
)

// sequence is a minion's way through its calls, one execution at a time.
type sequence struct {
	try  Try
	sent bool
	// since is when the try was sent or, until then, when it may be.
	since time.Time
	// opened is when the first try was sent. The slot deadline counts from then.
	opened time.Time
	// began is when the call first ran, and healthy since when its attempts have succeeded.
	// That is not stored: a new leader has not seen the time between, so it counts afresh.
	began, healthy time.Time
	// changed are the calls that have, or may have, changed something.
	changed []int
	// owed are the cleanups of the calls that have run.
	owed []int
	// verdict is set once a main call has not succeeded, and failed is that call.
	verdict Outcome
	failed  int
	idle    bool // Its guards have skipped every call so far.
	away    bool // The minion is out of reach, so only calls with run_on are made.
}

// begun reports whether the minion is past its first execution, and so must be seen through the rest.
func (s *sequence) begun() bool { return s.try != Try{} }

// Call returns what to send for a try that a step has just dispatched, and in what manner it is to be made.
func (w *Window) Call(now time.Time, id string, try Try) (Call, Manner) {
	c := &w.plan.Calls[try.Call]
	s := w.minion(id).slot
	if w.plan.IsRevert(try.Call) {
		return *c, Manner{Revert: true}
	}
	manner := w.plan.MannerOf(w.plan.Runs(try))
	if s != nil && s.verdict != "" {
		failed := &w.plan.Calls[s.failed]
		manner.FailedCall = cmp.Or(failed.Name, failed.Fun)
		manner.TargetLost = s.away
	}
	deadline := w.deadline(now, s, try)
	if guards := c.guards(); try.Attempt < len(guards) {
		return Call{Fun: "cmd.retcode", Arg: []any{guards[try.Attempt].command}, Deadline: deadline}, manner
	}
	call := Call{Fun: c.Fun, Arg: c.Arg, Kwarg: c.Kwarg, Words: c.Words, Deadline: deadline}
	if c.Until != nil && s != nil { // A check that hangs must not outlast the timeout by much.
		left := max(c.Until.Timeout-Duration(now.Sub(s.began)), min(c.Until.Timeout, leastAttempt))
		call.Deadline = min(cmp.Or(call.Deadline, left), left)
	}
	return call, manner
}

// splay is a minion's wait before its first call. Its id decides, so that it is the same after a restart.
func (p *Plan) splay(id string) time.Duration {
	if p.Splay == 0 {
		return 0
	}
	hash := fnv.New32a()
	_, _ = hash.Write([]byte(id))
	// Ids differ mostly in their last bytes, which the multiplication spreads over the high bits.
	return time.Duration(float64(hash.Sum32()*2654435761) / (1 << 32) * float64(p.Splay))
}

// send dispatches a slot's try, or finds why it cannot be yet, or ever.
func (w *Window) send(now time.Time, s *slot) {
	id := s.minion.id
	switch {
	case s.try.Call == len(w.plan.Calls):
		w.conclude(now, s)
	case w.withdrawing(s):
		w.withdrawn(now, s)
	case w.holdsBack(s): // Resuming makes it due.
		w.reschedule(s, now.Add(time.Hour))
	case !s.begun() && w.isHeld(s.minion): // The hold has come while it waited in its slot.
		w.recordFor(now, []string{id}, Ended, Held)
	case !s.begun() && w.guard != nil && w.guard.IsFrozen(id):
		w.reschedule(s, now.Add(recheck))
	case w.isOvertaken(s):
		const reason = "not run: another job has left it pending meanwhile; see `brine cleanups list`, and pay it anew"
		w.settle(now, s, Change{Outcome: Failed, Unrun: true, Reason: reason, ReasonCode: ReasonSuperseded})
	case w.isUnowed(s):
		w.settle(now, s, Change{Outcome: Skipped, Unrun: true})
	case w.hasNothingToDo(s):
		w.settle(now, s, Change{Outcome: Skipped})
	case w.cannotRevert(s):
		const reason = "not run: the minion is out of reach, so its files stay changed"
		w.settle(now, s, Change{Outcome: Skipped, Reason: reason})
	case now.Before(w.sendAt(s)):
		w.reschedule(s, w.sendAt(s))
	case !s.begun() && w.isTaken(s.minion): // Another job has come to it while it waited in its slot.
		w.reschedule(s, now.Add(recheck))
	default:
		host := w.plan.Host(id, s.try)
		switch presence := w.presence(host, ""); {
		case w.rebooting(w.minion(host)): // The run_on minion is a target too.
			w.reschedule(s, now.Add(recheck))
		case presence == Present && w.overdue(now, s): // A minion that is away must still be found to be lost.
			w.failOverdue(now, s)
		case presence == Present:
			w.record(now, Change{Kind: Called, Minions: []string{id}, Try: s.try})
		case presence == Absent && time.Duration(s.probes)*recheck >= time.Duration(w.plan.GatherJobTimeout):
			w.withdrawn(now, s)
		default: // A call may well have restarted its agent.
			w.postpone(s, now.Add(recheck))
		}
	}
}

// holdsBack reports whether a pause keeps a slot's try from being sent. The pause after a restore
// also holds a minion that has begun, since the job may have been killed in the time that was lost.
func (w *Window) holdsBack(s *slot) bool { return w.paused && (!s.begun() || w.restored) }

// withdrawn ends a try that never started, and never will.
func (w *Window) withdrawn(now time.Time, s *slot) {
	host := w.plan.Calls[s.try.Call].RunOn
	unrun := len(w.plan.OwedBy) > 0
	switch {
	case !s.begun() && w.ending != "":
		w.recordFor(now, []string{s.minion.id}, Ended, Skipped)
	case w.killed:
		w.settle(now, s, Change{Outcome: Failed, Reason: "not run: the job was killed", Unrun: unrun})
	case s.sent && w.overdue(now, s):
		w.failOverdue(now, s)
	case host != "":
		w.hostDown(now, host)
		reason := fmt.Sprintf("not run: the run_on minion %s is down", host)
		w.settle(now, s, Change{Outcome: Failed, Reason: reason, Unrun: unrun})
	case s.begun():
		w.settle(now, s, Change{Outcome: TimedOut, Unrun: unrun})
	default:
		w.recordFor(now, []string{s.minion.id}, Ended, Down)
	}
}

// judge returns the outcome of a call whose try has finished, or "" if it has another try.
func (w *Window) judge(now time.Time, s *slot, exit Exit) Outcome {
	call := &w.plan.Calls[s.try.Call]
	if guards := call.guards(); s.try.Attempt < len(guards) {
		switch exit {
		case Aborted:
			return Failed
		case guards[s.try.Attempt].wants:
			return ""
		default:
			return Skipped
		}
	}
	if exit != Zero {
		s.healthy = time.Time{}
	} else if s.healthy.IsZero() {
		s.healthy = now
	}
	switch u := call.Until; {
	case exit == Zero && (u == nil || now.Sub(s.healthy) >= time.Duration(u.Stable)):
		return OK
	case exit != Zero && (u == nil || now.Sub(s.began) >= time.Duration(u.Timeout) || w.pastSlotEnd(now, s)):
		return Failed
	default:
		return ""
	}
}

// settle ends a slot's try with what end says of its call: its Outcome, and perhaps a Reason or that it is Lost.
func (w *Window) settle(now time.Time, s *slot, end Change) {
	end.Minions = []string{s.minion.id}
	end.Try = s.try
	unconfirmed := s.minion.outcome == Pending // It has not answered since changes were lost.
	if w.plan.Single() || unconfirmed {
		end.Kind = endOf(end.Outcome)
	} else {
		end.Kind = Advanced
		end.Next = w.after(s, end)
	}
	w.record(now, end)
	w.enforce(now)
}

func endOf(outcome Outcome) ChangeKind {
	if outcome == OK || outcome == Failed {
		return Returned
	}
	return Ended
}

// after returns the try that follows. Its call is past the last if there is none.
func (w *Window) after(s *slot, end Change) Try {
	if end.Outcome == "" {
		return Try{Call: s.try.Call, Attempt: s.try.Attempt + 1}
	}
	calls := w.plan.Calls
	firstOnFailure := len(calls) - w.plan.Cleanup
	next := s.try.Call + 1
	away := s.away && !w.hasReverted(end)
	if end.Outcome.failure() {
		// A failed rollback must not be followed by an undrain, nor an undrain by a rollback.
		if s.verdict != "" || w.killed || w.plan.IsCleanup(s.try.Call) {
			return Try{Call: len(calls)}
		}
		next = firstOnFailure
		away = w.outOfReach(end)
	} else if next == firstOnFailure { // No main call has failed.
		return Try{Call: len(calls)}
	}
	for away && next < len(calls) && calls[next].RunOn == "" && !w.plan.IsRevert(next) {
		next++
	}
	return Try{Call: next}
}

// outOfReach reports whether the end of a try shows that its target, rather than a run_on minion, is gone.
func (w *Window) outOfReach(c Change) bool {
	return (c.Lost || c.Outcome == TimedOut) && w.plan.Host(c.Minions[0], c.Try) == c.Minions[0]
}

// advance applies a change of kind Advanced.
func (w *Window) advance(s *slot, at time.Time, c Change) {
	w.noteChanged(s, c)
	w.noteOwed(s, c)
	s.away = s.away && !w.hasReverted(c)
	if c.Outcome.failure() && s.verdict == "" {
		s.verdict = c.Outcome
		s.failed = c.Call
		s.away = w.outOfReach(c)
		w.failures++
	}
	if c.Outcome != "" {
		s.idle = c.Outcome == Skipped && (c.Call == 0 || s.idle)
	}
	s.since = at
	if c.Outcome != "" {
		s.healthy = time.Time{}
	} else if w.plan.Runs(c.Try) > 0 {
		s.since = at.Add(time.Duration(w.plan.Calls[c.Call].Until.Interval))
	}
	s.try = c.Next
	s.sent = false
	s.probeState = probeState{}
	w.reschedule(s, at)
}

// noteSent applies a change that sends a slot's try.
func (w *Window) noteSent(s *slot, at time.Time) {
	if !s.begun() {
		s.opened = at
	}
	s.sent = true
	s.since = at
	if w.plan.Runs(s.try) == 1 {
		s.began = at
	}
	w.reschedule(s, at.Add(time.Duration(w.plan.Timeout)))
}

// conclude gives a minion whose calls are over its outcome.
func (w *Window) conclude(now time.Time, s *slot) {
	outcome := cmp.Or(s.verdict, OK)
	w.recordFor(now, []string{s.minion.id}, endOf(outcome), outcome)
	w.enforce(now)
}

// Return is [Window.Finish] for an execution that does not say what it has done.
func (w *Window) Return(now time.Time, id string, try Try, exit Exit) bool {
	return w.Finish(now, id, try, exit, MayHaveChanged)
}

// Finish tells the window that an execution has finished. It reports whether
// that is news, in which case the next step has a change that names its try.
func (w *Window) Finish(now time.Time, id string, try Try, exit Exit, effect Effect) bool {
	m := w.minion(id)
	if s := m.running(try); s != nil {
		w.noteAnswer(s)
		if m.outcome == Pending && !w.plan.Single() {
			w.recordFor(now, []string{id}, Adopted, "")
		}
		end := Change{Outcome: w.judge(now, s, exit), Unchanged: effect == Unchanged}
		if end.Outcome == OK && effect == NotTested && !w.plan.Single() {
			end.Outcome = Skipped
		}
		if end.Outcome == Failed {
			end.Reason = w.overdueReason(now, s, exit)
			end.Overdue = end.Reason != ""
		}
		w.settle(now, s, end)
		return true
	}
	i := slices.IndexFunc(w.lost[id], func(c Change) bool { return c.Try == try })
	if i >= 0 {
		w.record(now, Change{Kind: Late, Minions: []string{id}, Try: try, Outcome: w.lost[id][i].Outcome})
	}
	return i >= 0
}

// running returns a minion's slot if it has been sent a try, and has not ended it.
func (m *minion) running(try Try) *slot {
	if m == nil || m.slot == nil || !m.slot.sent || m.slot.try != try {
		return nil
	}
	return m.slot
}

// Awaits reports whether the return of an execution would be news.
func (w *Window) Awaits(id string, try Try) bool {
	if w.minion(id).running(try) != nil {
		return true
	}
	return slices.ContainsFunc(w.lost[id], func(c Change) bool { return c.Try == try })
}

// AwaitsLate reports whether any execution was written off and may yet return.
func (w *Window) AwaitsLate() bool { return len(w.lost) > 0 }

// Foresees reports whether a try has not been sent to a minion, and still may be.
func (w *Window) Foresees(id string, try Try) bool {
	m := w.minion(id)
	if m == nil || m.slot == nil {
		return m != nil && m.outcome == Pending
	}
	return try.After(m.slot.try) || try == m.slot.try && !m.slot.sent
}
