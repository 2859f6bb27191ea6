package traversal

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/batch/workflow"
	"github.com/brine/brine/bus"
)

const (
	// MaxReturns is the most that is kept of a step's returns in all, if another step refers to them.
	MaxReturns = 256 << 10
	// spareReturns is the most that is kept in case a later definition does.
	spareReturns = 16 << 10

	maxReason = 300
)

// A Result is how a step's job ended, or why it had none.
type Result struct {
	JID     string
	Status  batch.Status
	Reason  batch.Reason
	Counts  batch.Counts
	Changed *int
	// At is when it ended, in Unix microseconds.
	At int64
	// Outcomes and Returns are a batch's. Returns is nil if they came to more than [MaxReturns].
	Outcomes map[batch.Outcome][]string
	Returns  map[string]json.RawMessage
	Provider string
	// Values, if set, returns the digest of the values that the job had for a minion.
	Values func(id string) string `json:"-"`
	// State and Unconfirmed are a workflow's.
	State       *State
	Unconfirmed []string
	// Owes says that it has deferred undos, and Recent that some are of what its last traversal still had.
	Owes, Recent bool
}

// Result returns how a traversal that is done has ended.
func (t *Traversal) Result() Result {
	r := Result{Status: t.ending, Reason: t.reason, Counts: t.Counts(), State: t.State(), Unconfirmed: t.unconfirmed}
	if t.plan.Defer && t.begun {
		for _, k := range slices.Concat(t.ranksToUndo()...) {
			r.Owes = true
			r.Recent = r.Recent || k.rank.Generation == t.state.Generation-1
		}
	}
	return r
}

func (t *Traversal) lookUp(ref workflow.Reference) (any, error) {
	if ref.Input != "" {
		return t.plan.Inputs[ref.Input], nil
	}
	value, err := t.state.Steps[ref.Step].returned(ref)
	if err != nil && t.state.Steps[ref.Step].leftOut() {
		return nil, fmt.Errorf("step %s has no return, as the limit or exclude left out its minions; take them in",
			ref.Step)
	}
	return value, err
}

// start returns a task's launch, or else settles it.
func (t *Traversal) start(k *task) []Launch {
	if k.step == nil {
		return []Launch{t.undo(k)}
	}
	if t.awaited[k.name] || t.upstream[k.name] && k.step.Hold { // Whether it is kept depends on the earlier steps.
		t.parked = append(t.parked, k)
		return nil
	}
	if t.plan.Test {
		if why := t.whyNotTested(k); why != "" {
			t.record(k.change(recordOf(batch.StatusSuccess, batch.ReasonNotTested, why)))
			return nil
		}
	}
	s, err := k.step.Resolve(t.lookUp)
	digest := digestOf(s)
	was := t.state.Steps[k.name]
	launch := t.newLaunch(k, s)
	switch {
	case err != nil:
	case t.keeps(k, digest) && !t.seeksNewcomers(k) && !t.watchesValues(k):
		c := k.change(was.keptRecord())
		c.Kept = t.stampOf(k, s)
		t.record(c)
		return nil
	case t.upstream[k.name]:
		t.parked = append(t.parked, k)
		return nil
	case s.Definition != nil:
		launch.Plan, err = t.nested(s, was)
	case s.Nodes != nil && t.plan.Scope != nil: // Only a fallback can have such a step.
		err = errors.New("it borrows machines, for which a limit or an exclude cannot hold; use `brine flow rollback`")
	case s.Nodes != nil:
		launch.Spec = s.Spec
		launch.Loan = t.loan(k)
	default:
		launch = t.launchFor(k, s)
	}
	if t.plan.Rollback {
		launch.Spec.NotBefore = ""
		launch.Spec.NotAfter = ""
	}
	if err != nil {
		t.record(k.change(recordOf(batch.StatusError, batch.ReasonCannotStart, brief(err.Error()))))
		return nil
	}
	return []Launch{launch}
}

func (t *Traversal) newLaunch(k *task, s workflow.Step) Launch {
	return Launch{
		Step:     k.key,
		Priority: s.Priority,
		Scope:    t.plan.Scope,
		Rollback: t.plan.Rollback,
		Adopt:    t.plan.Reach == ReachAdopt,
	}
}

func (a *Applied) keptRecord() bus.StepRecord {
	return bus.StepRecord{JID: a.JID, Provider: a.Provider, Status: batch.StatusSuccess, Kept: true}
}

func (a *Applied) okWith(digest string) []string {
	return a.where(func(m Mark) bool { return m.OK && m.Version == digest })
}

// notUpToDate returns the minions that a step has had with this target, and that are not ok with this version.
func (a *Applied) notUpToDate(digest string, v Version) []string {
	return a.where(func(m Mark) bool {
		upToDate := m.OK && m.Version == digest
		return a.Versions[m.Version].Target == v.Target && !upToDate
	})
}

// nested returns the plan of a resolved step that is a workflow.
func (t *Traversal) nested(s workflow.Step, was *Applied) (*Plan, error) {
	plan := &Plan{Workflow: *s.Definition, Rollback: t.plan.Rollback, Defer: true, Scope: t.plan.Scope}
	plan.Reach = t.plan.Reach
	plan.Workflow.Locks = slices.Concat(plan.Workflow.Locks, s.Locks)
	if was != nil {
		plan.Base = was.Nested
	}
	var err error
	plan.Inputs, err = s.Definition.Bind(s.With)
	return plan, err
}

// A Stamp is what a traversal notes of every step that it reaches: where that stands, and its undo as it is now.
type Stamp struct {
	Digest string `json:"digest"`
	Rank   Rank   `json:"rank"`
	// Version is nil for a nested workflow.
	Version *Version `json:"version,omitempty"`
}

func (t *Traversal) stampOf(k *task, s workflow.Step) *Stamp {
	stamp := &Stamp{Digest: digestOf(s), Rank: Rank{t.state.Generation, k.depth}}
	if s.Definition == nil {
		stamp.Version = new(versionOf(s))
		stamp.Version.Rank = stamp.Rank
	}
	return stamp
}

func (a *Applied) stamped(stamp *Stamp) *Applied {
	a = a.clone()
	a.Digest = stamp.Digest
	a.Rank = stamp.Rank
	if stamp.Version != nil {
		a.Versions[a.Digest] = *stamp.Version
	}
	return a
}

// Failing tells the traversal that a step which is a workflow will fail, so that nothing new starts while that
// winds down. It reports whether that is news.
func (t *Traversal) Failing(step string, reason batch.Reason) bool {
	k := t.tasks[step]
	news := k != nil && k.Status == batch.StatusRunning && !t.failed() && t.halt == 0
	if news {
		reason.Text = brief(reason.Text)
		c := changeFor(Failing, failureOf(step, reason))
		c.Step = step
		t.record(c)
	}
	return news
}

// Failure returns the first failure of a step, if there has been one.
func (t *Traversal) Failure() batch.Reason { return t.failure }

func (t *Traversal) failed() bool { return t.failedStep != "" }

// failureOf returns the reason of a workflow whose step has failed. That a target matched nobody shows at any depth.
func failureOf(step string, reason batch.Reason) batch.Reason {
	failure := batch.Reason{Code: batch.ReasonStepFailed, Text: fmt.Sprintf("step %s failed (%s)", step, reason.Text)}
	if reason.Code == batch.ReasonNoMatch {
		failure.Code = reason.Code
	}
	return failure
}

// Ended tells the traversal how a step ended. It may be told again, as after a restart.
func (t *Traversal) Ended(step string, r Result) {
	k := t.tasks[step]
	if k == nil || k.Status.Ended() || k.JID != r.JID {
		return
	}
	c := k.change(bus.StepRecord{
		JID:        r.JID,
		Status:     r.Status,
		Reason:     brief(r.Reason.Text),
		ReasonCode: r.Reason.Code,
		Counts:     r.Counts,
		Changed:    r.Changed,
		Provider:   r.Provider,
	})
	clear(t.toRun)
	if t.halt == Kill {
		c.Unconfirmed = slices.Concat(r.Unconfirmed, r.Outcomes[batch.TimedOut])
	}
	switch {
	case k.key == rollbackKey:
		c.State = r.State
		c.Record.Reason = r.Reason.Text
	case k.step == nil:
		c.Applied, c.Record.Status = t.undone(k, r)
	case r.JID != "" || r.Status == batch.StatusSuccess:
		was := t.state.Steps[k.name]
		c.Applied, c.Record.Status = t.applied(k, r)
		if was.has(c.Applied.Digest, t.plan.Scope) && t.foundNothingToDo(r) {
			c.Record = c.Applied.keptRecord()
		}
	}
	t.record(c)
}

// foundNothingToDo reports whether a step has passed without reaching any minion.
func (t *Traversal) foundNothingToDo(r Result) bool {
	mayHaveAdopted := t.plan.Reach == ReachAdopt && r.JID != "" // It is a nested workflow.
	return r.Status == batch.StatusSuccess && len(r.Counts)+len(r.Outcomes) == 0 && !mayHaveAdopted
}

// verdict is the status of a step: a success if its job has kept within its budgets.
func (r Result) verdict(rules batch.Rules) batch.Status {
	switch {
	case len(r.Outcomes) == 0 || r.Reason.Code == batch.ReasonInternalError:
		return r.Status
	case r.Status == batch.StatusCanceled: // What a kill has ended is no failure to be put up with.
		rules = batch.Rules{}
	}
	if rules.Passes(r.Counts) {
		return batch.StatusSuccess
	}
	return r.Status
}

// applied returns what a step has left on the machines once its job has ended, and the step's status.
func (t *Traversal) applied(k *task, r Result) (*Applied, batch.Status) {
	s, _ := k.step.Resolve(t.lookUp) // It could be when the step started, and what it needs has not changed.
	was := t.state.Steps[k.name]
	a := was.stamped(t.stampOf(k, s))
	if s.Nodes == nil { // The budgets are those of all the version's targets.
		r.Counts = maps.Collect(maps.All(r.Counts))
		again := setOf(slices.Concat(slices.Collect(maps.Values(r.Outcomes))...))
		others := slices.DeleteFunc(was.okWith(a.Digest), func(id string) bool { return again[id] })
		r.Counts[batch.OK] += len(t.plan.Scope.Narrow(others))
	}
	status := r.verdict(s.Rules)
	a.JID = cmp.Or(r.JID, a.JID)
	if mended := was.has(a.Digest, nil) && status == batch.StatusSuccess; !mended {
		a.pass(status == batch.StatusSuccess, t.plan.Scope)
	}
	if s.Definition != nil {
		a.Nested = r.State
		if r.Owes && was != nil && (r.Recent || a.Owed == nil) {
			a.Owed = &was.Rank
		} else if !r.Owes && a.Passed {
			a.Owed = nil
		}
	} else if a.Nested != nil && a.Owed == nil {
		a.Owed = &was.Rank
	}
	a.Provider = r.Provider
	if s.Nodes != nil { // Those that it borrowed before have been given back.
		maps.DeleteFunc(a.Minions, func(_ string, m Mark) bool { return a.hasLastTarget(m) })
	}
	targets := a.markMinions(r, t.referenced[k.name])
	if status == batch.StatusSuccess {
		a.cover(targets, t.plan.Scope)
	}
	a.prune()
	a.noteBehind(was, r.Outcomes, t.plan.Scope)
	if t.plan.Rollback {
		a.keepOutdated(was, targets)
	}
	return a, status
}

// markMinions notes the last version on each minion that has run it, and returns all the job's targets.
// More of the returns are kept if another step refers to them.
func (a *Applied) markMinions(r Result, referenced bool) (targets map[string]bool) {
	size := 0
	for _, value := range r.Returns {
		size += len(value)
	}
	keepReturns := r.Returns != nil && (referenced || size <= spareReturns)
	targets = map[string]bool{}
	for outcome, ids := range r.Outcomes {
		for _, id := range ids {
			targets[id] = true
			if outcome == batch.Down || outcome == batch.Skipped || outcome == batch.Held {
				continue
			}
			mark := Mark{Version: a.Digest, OK: outcome == batch.OK, At: r.At, Large: !keepReturns}
			if r.Values != nil {
				mark.Values = r.Values(id)
			}
			if keepReturns {
				mark.Return = r.Returns[id]
			}
			a.Minions[id] = mark
		}
	}
	return targets
}

// hasLastTarget reports whether a mark's version has the same target as the version last tried.
func (a *Applied) hasLastTarget(m Mark) bool {
	return a.Versions[m.Version].Target == a.Versions[a.Digest].Target
}

// cover marks the minions that an earlier target had, and that the last version's leaves out.
// The targets say nothing of a minion outside the scope.
func (a *Applied) cover(targets map[string]bool, scope *Scope) {
	for id, mark := range a.Minions {
		if !scope.has(id) {
			continue
		}
		mark.Stale = !a.hasLastTarget(mark) && !targets[id]
		a.Minions[id] = mark
	}
}

func brief(reason string) string {
	return fmt.Sprintf("%.*s", maxReason, strings.ReplaceAll(reason, "\n", "; "))
}
