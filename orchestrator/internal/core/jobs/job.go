package jobs

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/core/queue"
	"github.com/brine/brine/orchestrator/internal/core/workflows/traversal"
	"github.com/brine/brine/orchestrator/internal/joblog"
)

// An Engine is what a batch's window and a workflow's traversal have in common.
// Its steering methods report whether they came in time.
type Engine interface {
	Status() (batch.Status, string)
	ReasonCode() batch.ReasonCode
	Counts() batch.Counts
	Pause(now time.Time, reason string) bool
	ResumeBy(now time.Time, user string) bool
	CancelFor(now time.Time, reason batch.Reason) bool
	Kill(now time.Time, reason string) bool
	AbortFor(now time.Time, reason batch.Reason)
	Restored(now time.Time, reason string)
}

// A Runner does the work of one job: of a batch, or of a workflow.
type Runner interface {
	Engine
	// Replay applies a stored entry, before Open. It may be called outside the loop, so it touches only its own job.
	Replay(now time.Time, e joblog.Entry) error
	// Open and Close say that the job has come into memory, and that it has left.
	Open(now time.Time)
	Close()
	// Step gives the job's new entries to [Table.Record]. It returns when to step again if nothing happens, if ever.
	Step(now time.Time) (wakeAt time.Time)
	// AwaitsLate reports whether a return may still come after the job's end.
	AwaitsLate() bool
	// StalledOn returns the minion for want of which nothing runs, if any, and the job that has that minion.
	StalledOn() (minion string, holder *Job)
}

// A Job is a job that is in memory.
type Job struct {
	joblog.Submission
	Runner Runner
	// Follows is a job that must end before this one may ask for its locks.
	Follows string

	// What its log says so far.
	seq            int // Of its last event.
	milestone      int // The seq of its last pause, or of its end.
	window         int
	started, ended time.Time
	seated         time.Time // When a minion first took a slot.
	stages         int       // How many canary stages have passed.
	approvals      []joblog.Entry
	cleanups       bus.SomeMinions
	told           batch.Reason // Why it waits, as its log last said.
	resumedBy      string       // The id of the last request to resume.
	pausedStage    int          // The canary stage at which it was last paused, until it is resumed.
	queued         queueEntry
	result         Result
	altered        map[string]bool // The minions that a call has changed; nil until a call can tell.

	sleep *Sleep // Set while a policy, a freeze or a hold keeps it out of the queue.

	children map[string]*Job // Its unfinished steps, by name.
	pending  []joblog.Entry  // Entries that its next step records first.
	changed  time.Time       // When its last entry was recorded.

	wakeAt  time.Time // Zero for at once.
	timer   int       // Its index among the timers, or unscheduled.
	touched bool      // It got news during its own step.
}

// A queueEntry is where a job stands in the queue.
type queueEntry struct {
	priority   int
	given      int // The priority before any aging.
	state      queue.State
	holdsLocks bool      // It has been admitted, and so has its locks until it ends.
	since      time.Time // From when it ages.
}

// A Result is what a job hands to whoever started it. Only steps and the master's own jobs keep Outcomes and Returns.
type Result struct {
	// Provider has lent the job its targets.
	Provider string
	// Outcomes are set once the job has ended.
	Outcomes map[batch.Outcome][]string
	// Returns is nil once the returns are too large.
	Returns     map[string]json.RawMessage
	returnBytes int
}

// Result returns the job's result so far. The caller must not change it.
func (j *Job) Result() Result { return j.result }

// Changed is that of [bus.Record].
func (j *Job) Changed() *int {
	if j.altered == nil {
		return nil
	}
	return new(len(j.altered))
}

func (j *Job) noteChange(e joblog.Entry) {
	if e.Result == nil || e.Result.Changed == nil || e.Outcome == "" {
		return
	}
	if j.altered == nil {
		j.altered = map[string]bool{}
	}
	if *e.Result.Changed {
		j.altered[e.Minions[0]] = true
	}
}

// Ended reports whether the job's end has been recorded.
func (j *Job) Ended() bool { return !j.ended.IsZero() }

// Started reports whether the job's start has been recorded.
func (j *Job) Started() bool { return !j.started.IsZero() }

// Begun returns when a batch first gave a minion a slot, or a workflow started. Until then it is zero.
func (j *Job) Begun() time.Time {
	if j.Flow != nil {
		return j.started
	}
	return j.seated
}

// Approvals returns the job's entries of the kind [joblog.Approved]. The caller must not change them.
func (j *Job) Approvals() []joblog.Entry { return j.approvals }

// Cleanups is that of [bus.Record].
func (j *Job) Cleanups() bus.SomeMinions { return j.cleanups }

// Stage returns the canary stage that waits for approval, or 0.
func (j *Job) Stage() int {
	if j.Runner.ReasonCode() != batch.ReasonNeedsApproval {
		return 0
	}
	return j.pausedStage
}

// Window returns how many slots the job has, or 0 before its start.
func (j *Job) Window() int { return j.window }

// Priority returns the job's priority as it is now.
func (j *Job) Priority() int { return j.queued.priority }

// Admitted reports whether the queue lets the job run now.
func (j *Job) Admitted() bool { return j.queued.state == queue.Admitted }

// HoldsLocks reports whether the job has been admitted, and has not given its locks back since.
func (j *Job) HoldsLocks() bool { return j.queued.holdsLocks }

// Borrowing reports whether the job is still to get its targets from a provider.
func (j *Job) Borrowing() bool { return j.Loan != nil && j.result.Provider == "" }

// Children returns a workflow's unfinished steps, by name. The caller must not change the map.
func (j *Job) Children() map[string]*Job { return j.children }

// WouldRun reports whether nothing but the queue can be keeping the job from going on.
func (j *Job) WouldRun() bool {
	status, reason := j.Runner.Status()
	return status == batch.StatusRunning && reason == ""
}

// Status returns the job's status as users see it, and the reason.
func (j *Job) Status() (batch.Status, batch.Reason) {
	if j.WouldRun() {
		return j.statusIn(j.queued.state)
	}
	status, text := j.Runner.Status()
	return status, batch.Reason{Code: j.Runner.ReasonCode(), Text: text}
}

// statusIn names nothing that may change during the wait, so that a long queue is not rewritten as it moves.
func (j *Job) statusIn(state queue.State) (batch.Status, batch.Reason) {
	waiting := func(code batch.ReasonCode, what string) batch.Reason {
		return batch.Reason{Code: code, Text: "waiting " + what}
	}
	switch {
	case j.sleep != nil:
		return batch.StatusWaiting, j.sleep.Reason
	case j.Follows != "":
		what := "for the running steps of job " + j.Follows + ", which it supersedes"
		return batch.StatusWaiting, waiting(batch.ReasonWaitingForJob, what)
	case state == queue.Admitted && j.Borrowing():
		return batch.StatusWaiting, waiting(batch.ReasonWaitingForNodes, "for nodes "+j.Loan.String())
	case state == queue.Admitted:
		return batch.StatusRunning, batch.Reason{}
	case state == queue.ForTime:
		return batch.StatusWaiting, waiting(batch.ReasonWaitingForTime, "until "+j.Plan.NotBefore.Format(time.RFC3339))
	case state == queue.ForLocks:
		return batch.StatusWaiting, waiting(batch.ReasonWaitingForLocks, "for "+describeLocks(j.Spec.Locks))
	default:
		what := "for a place, as max_running_jobs are running"
		return batch.StatusQueued, waiting(batch.ReasonWaitingForCapacity, what)
	}
}

func describeLocks(locks []batch.Lock) string {
	names := make([]string, len(locks))
	for i, lock := range locks {
		names[i] = lock.Name()
	}
	if len(names) == 1 {
		return "lock " + names[0]
	}
	return "locks " + strings.Join(names, ", ")
}

// SuspendedBy reports whether an entry takes the job out of its place, or out of the wait for one.
// A job that stops while it has a place keeps the place until it ends.
func (j *Job) SuspendedBy(e joblog.Entry) bool {
	fallsAsleep := e.Kind == joblog.Placed && e.State == queue.Suspended && j.sleep != nil
	return isPause(e) || fallsAsleep || e.Kind == batch.Stopped && !j.Admitted()
}

func isPause(e joblog.Entry) bool {
	return e.Kind == batch.Paused || e.Kind == batch.Passed && e.Status == batch.StatusPaused
}

func isMilestone(e joblog.Entry) bool {
	return isPause(e) || e.Kind == batch.Done || e.ReasonCode == batch.ReasonWaitingForApproval
}

// apply keeps what all jobs keep of an entry, new or replayed.
func (j *Job) apply(e joblog.Entry) {
	j.seq = max(j.seq, e.Seq)
	j.noteChange(e)
	if isMilestone(e) {
		j.milestone = e.Seq
	}
	if isPause(e) || e.Kind == batch.Resumed {
		j.pausedStage = 0
	}
	if j.SuspendedBy(e) {
		j.queued.state = queue.Suspended
	}
	switch e.Kind {
	case joblog.Placed:
		j.queued.state = e.State
		j.queued.holdsLocks = j.queued.holdsLocks && !e.Unlocked || e.State == queue.Admitted
		j.told = batch.Reason{Code: e.ReasonCode, Text: e.Reason}
	case joblog.Approved:
		j.approvals = append(j.approvals, e)
	case batch.Dispatched, batch.Seated, batch.Adopted:
		j.seated = cmp.Or(j.seated, e.At)
	case batch.Passed:
		j.stages++
		if isPause(e) {
			j.pausedStage = j.stages
		}
	case joblog.Prioritized:
		j.queued.priority = e.Priority
		if e.ReasonCode != batch.ReasonAged {
			j.queued.given = e.Priority
		}
		j.queued.since = e.At
	case batch.Enlisted:
		j.queued.state = queue.Suspended // It asks again, now for a place.
		j.result.Provider = e.Provider
	case batch.Started, traversal.Begun:
		j.started = e.At
		j.window = e.Slots
	case batch.Resized:
		j.window = e.Slots
	case batch.Resumed:
		j.queued.since = e.At
		j.resumedBy = e.Request
		j.told = batch.Reason{}
	case batch.Returned:
		j.result.addReturn(e.Minions[0], e.Result)
	case batch.Done:
		j.ended = e.At
		j.cleanups = e.Cleanups
		if j.keepsResult() {
			j.result.Outcomes = e.Outcomes
		}
	default:
	}
}

func (j *Job) keepsResult() bool { return j.Parent != "" || j.IsMastersOwn() }

func (r *Result) addReturn(minion string, result *bus.Result) {
	if r.Returns == nil {
		return
	}
	r.Returns[minion] = result.Return
	r.returnBytes += len(result.Return) + result.Size
	if r.returnBytes > traversal.MaxReturns {
		r.Returns = nil
	}
}

// OutcomeOf returns the outcome of one target of a job that has ended.
func (r Result) OutcomeOf(minion string) batch.Outcome {
	for outcome, ids := range r.Outcomes {
		if slices.Contains(ids, minion) {
			return outcome
		}
	}
	return ""
}

// weight stands for the memory that a job takes, in targets.
func (j *Job) weight() int {
	if j.Flow != nil {
		return 10 * len(j.Flow.Plan.Workflow.Steps)
	}
	return max(len(j.Plan.Targets), 1)
}

// ByPriority is the queue's order.
func ByPriority(a, b *Job) int {
	return cmp.Or(cmp.Compare(a.Priority(), b.Priority()), cmp.Compare(a.JID, b.JID))
}

func (j *Job) ref() bus.JobOf { return bus.JobOf{JID: j.JID, User: j.User} }

func (j *Job) summary() bus.Record {
	status, reason := j.Status()
	var approvals []bus.Approval
	for _, e := range j.approvals {
		approvals = append(approvals, e.Approval())
	}
	return bus.Record{
		JID:        j.JID,
		Status:     status,
		Reason:     reason.Text,
		ReasonCode: reason.Code,
		User:       j.User,
		Priority:   j.Priority(),
		Spec:       j.Spec,
		Notices:    j.Notices,
		RetryOf:    j.RetryOf,
		Received:   bus.Time{Time: j.Received},
		Started:    bus.Time{Time: j.started},
		Ended:      bus.Time{Time: j.ended},
		Seq:        j.seq,
		Window:     j.window,
		Counts:     j.Runner.Counts(),
		Changed:    j.Changed(),
		Stage:      j.Stage(),
		Approvals:  approvals,
		Cleanups:   j.cleanups,
		Flow:       j.FlowInfo(),
		Lineage:    j.Lineage,
	}
}
