package batches

import (
	"cmp"
	"fmt"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/core/jobs"
	"github.com/brine/brine/orchestrator/internal/joblog"
	"github.com/brine/brine/orchestrator/internal/values"
	"github.com/brine/brine/orchestrator/internal/wire"
)

// A runner is the [jobs.Runner] of one batch.
type runner struct {
	*batch.Window
	batches *Batches
	job     *jobs.Job
	now     time.Time // Of the step or the report under way, for the window's questions about presence.

	// agents has, for each target with a slot, the agent that was sent its current try.
	agents map[string]string
	// recovered has the targets that had a slot when the job was read back. It is nil if there were none.
	recovered map[string]bool
	// results have been reported, and the next step will store them.
	results map[targetTry]*bus.Result
	// last has the entry with the last result of a main call, for each target that has more to do.
	last map[string]joblog.Entry
	// streamed says until when each target has used up its share of output.
	streamed map[string]time.Time
	// sent says when each target was sent the try that it runs. It is nil unless calls have spans.
	sent map[string]time.Time

	transfers transfers
	data      values.Cache
	// collected is when the client of a fetch last asked for anything.
	collected time.Time
	// offered are the minions that have been freed for it since its last step.
	offered []string

	provider    string // Has just lent the batch its targets.
	probeEvents int    // How many the batch has had in this term.
}

// A targetTry is one execution of a batch.
type targetTry struct {
	target string
	batch.Try
}

// NewRunner returns the runner of a job that is a batch. Any goroutine may call it.
func (b *Batches) NewRunner(job *jobs.Job) jobs.Runner {
	r := &runner{
		batches:  b,
		job:      job,
		agents:   map[string]string{},
		results:  map[targetTry]*bus.Result{},
		last:     map[string]joblog.Entry{},
		streamed: map[string]time.Time{},
	}
	if b.opts.CallSpans && job.Gate == "" {
		r.sent = map[string]time.Time{}
	}
	r.Window = batch.New(job.Plan, func(id, sentFor string) batch.Presence {
		return b.fleet.Presence(r.now, id, r.agents[sentFor])
	})
	r.Explain(func(id string) string { return b.fleet.WhyAway(r.now, id) })
	if job.IsExclusive() {
		r.Avoid(func(id string) bool { return b.exclusive.isTaken(r, id) })
	}
	return r
}

func (r *runner) Replay(now time.Time, e joblog.Entry) error {
	age := max(now.Sub(e.At), 0) // The stored time is another clock's, and must not lie in this clock's future.
	if err := r.Window.Replay(now.Add(-age), e.Change); err != nil {
		return err
	}
	r.apply(e)
	return nil
}

func (r *runner) Open(now time.Time) {
	r.now = now
	for id := range r.agents {
		if r.recovered == nil {
			r.recovered = map[string]bool{}
		}
		r.recovered[id] = true
	}
	r.batches.open[r.job.JID] = r
	r.batches.activate(r)
}

func (r *runner) Close() {
	b, jid := r.batches, r.job.JID
	if b.active[jid] != nil {
		b.followUps.Closed = append(b.followUps.Closed, jid)
	}
	delete(b.open, jid)
	delete(b.active, jid)
}

func (r *runner) StalledOn() (string, *jobs.Job) {
	minion := r.Stalled()
	return minion, r.batches.exclusive.occupant(r, minion)
}

func (r *runner) Step(now time.Time) time.Time {
	r.now = now
	r.batches.activate(r)
	r.borrow(now)
	r.endAbandonedFetch(now)
	r.Bar(!r.job.Admitted() || r.job.Borrowing())
	fx := r.Window.Step(now)
	r.emitPing(now, fx)
	r.emitProbes(now, fx)
	for _, change := range fx.Changes {
		r.record(now, change)
	}
	r.sendPings(fx.Ping)
	r.sendProbes(fx.Probes)
	r.passOn(fx.Freed)
	return fx.WakeAt
}

// borrow has a step that holds its locks ask for its machines, and then take them or give up.
func (r *runner) borrow(now time.Time) {
	if !r.job.Borrowing() || !r.job.Admitted() || !r.job.WouldRun() {
		return
	}
	minions, provider, err := r.batches.lender.Borrow(now, r.job)
	if err != nil {
		r.AbortFor(now, wire.ReasonFor(err, batch.ReasonNoNodes))
	}
	if minions != nil {
		r.provider = provider
		r.Enlist(now, minions)
	}
}

// record has a change of the window stored, and does what follows from it.
func (r *runner) record(now time.Time, change batch.Change) {
	e := r.batches.jobs.Record(now, r.job, r.entryFor(change))
	r.endCallSpans(e)
	r.apply(e)
	if r.job.IsExclusive() {
		for _, id := range e.Minions {
			r.batches.exclusive.noteIfOccupied(r, id)
		}
	}
	if e.Kind == batch.Dispatched || e.Kind == batch.Called || e.Kind == batch.Resent {
		r.dispatch(now, e.Minions, e.Try)
	}
	if e.Kind == batch.Returned && e.Outcome == batch.OK && r.job.Plan.Reverts {
		r.sendKeep(e.Minions[0])
	}
}

// entryFor adds to a change what its events and the next leader need, and the window does not know.
func (r *runner) entryFor(change batch.Change) joblog.Entry {
	e := joblog.Entry{Change: change}
	switch change.Kind {
	case batch.Dispatched, batch.Called, batch.Adopted:
		for _, id := range change.Minions {
			e.Agents = append(e.Agents, r.batches.fleet.Agent(r.job.Plan.Host(id, change.Try)))
		}
	case batch.Advanced, batch.Late:
		e.Result, e.From = r.takeResult(change)
	case batch.Returned:
		e.Result, e.From = r.takeResult(change)
		e.Recovered = r.recovered[change.Minions[0]]
		if last := r.last[change.Minions[0]]; last.Overdue {
			e.Reason = last.Reason
			e.Overdue = true
		}
	case batch.Enlisted:
		e.Provider = r.provider
	case batch.Done:
		e.Changed = r.job.Changed()
		e.Outcomes = map[batch.Outcome][]string{}
		for id, outcome := range r.Outcomes() {
			e.Outcomes[outcome] = append(e.Outcomes[outcome], id)
		}
	default:
	}
	return e
}

// takeResult returns the result that goes with a change, if any, and the try that gave that result.
func (r *runner) takeResult(c batch.Change) (*bus.Result, batch.Try) {
	plan := &r.job.Plan
	key := targetTry{c.Minions[0], c.Try}
	result := r.results[key]
	last := r.last[key.target]
	if c.Kind == batch.Late || !c.Lost { // The late return of a try may be there by the time that its end is stored.
		delete(r.results, key)
	}
	if result != nil && c.Kind == batch.Advanced && last.From.Call == c.Call && hasChanged(last.Result) {
		result = withEarlierChange(result, last.Result)
	}
	switch {
	case c.Kind == batch.Late, c.Outcome == "" && hasChanged(result) && !plan.OnFailure(c.Call):
		return result, c.Try
	case c.Overdue && result == nil && last.Result != nil:
		failed := *last.Result
		failed.Retcode = cmp.Or(failed.Retcode, 1) // The attempt may have passed, though not yet for long enough.
		return &failed, last.From
	case c.Reason != "" && (!c.Overdue || result == nil):
		return aborted(1, c.Reason), c.Try
	case c.Outcome == "" && plan.SlotDeadline > 0 && plan.Runs(c.Try) > 0 && !plan.OnFailure(c.Call):
		return result, c.Try // It is the call's last result if no time is left for another attempt.
	case c.Outcome == batch.Skipped && result != nil && result.NotTested:
		return result, c.Try
	case c.Outcome != batch.OK && c.Outcome != batch.Failed:
		return nil, batch.Try{}
	case c.Kind == batch.Advanced && plan.Runs(c.Try) == 0:
		const text = "its onlyif or unless could not be judged: it gave %.2000s, with retcode %d"
		return aborted(result.Retcode, fmt.Sprintf(text, result.Return, result.Retcode)), c.Try
	case c.Kind == batch.Advanced || plan.Single():
		return result, c.Try
	default: // If every call was skipped, there is no last result.
		return cmp.Or(last.Result, &bus.Result{Return: bus.Tame(nil)}), last.From
	}
}

// withEarlierChange has an attempt tell of the work that an earlier one has done. If both have passed, that
// one's return says more.
func withEarlierChange(result, earlier *bus.Result) *bus.Result {
	if result.Retcode == 0 && result.Effect() == batch.Unchanged && earlier.Retcode == 0 && earlier.Size == 0 {
		return earlier
	}
	result.Changed = earlier.Changed
	return result
}

func hasChanged(r *bus.Result) bool { return r != nil && r.Changed != nil && *r.Changed }

// aborted returns a result that has a reason in place of a return.
func aborted(retcode int, reason string) *bus.Result {
	return &bus.Result{Retcode: retcode, Return: wire.Encode(reason), Aborted: true}
}

// apply keeps what the window does not keep of an entry, new or replayed.
func (r *runner) apply(e joblog.Entry) {
	r.noteSent(e)
	if endsTry(e) {
		r.transfers.forget(e.Minions)
	}
	switch e.Kind {
	case batch.Dispatched, batch.Called, batch.Adopted:
		for i := range min(len(e.Agents), len(e.Minions)) {
			r.agents[e.Minions[i]] = e.Agents[i]
		}
	case batch.Advanced:
		isAside := e.Outcome == batch.Skipped || r.job.Plan.IsCleanup(e.Call) && e.Outcome != batch.Failed
		hidesEarlier := isAside && r.last[e.Minions[0]].Result != nil
		if e.Result != nil && !r.job.Plan.OnFailure(e.Call) && !hidesEarlier {
			r.last[e.Minions[0]] = e
		}
	case batch.Returned, batch.Ended:
		for _, id := range e.Minions {
			delete(r.agents, id)
			delete(r.last, id)
			delete(r.streamed, id)
		}
	default:
	}
}
