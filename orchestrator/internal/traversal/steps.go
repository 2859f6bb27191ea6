package traversal

import (
	"cmp"
	"encoding/json"
	"fmt"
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
	JID    string
	Status batch.Status
	Reason string
	Counts batch.Counts
	// Outcomes and Returns are a batch's. Returns is nil if they came to more than [MaxReturns].
	Outcomes map[batch.Outcome][]string
	Returns  map[string]json.RawMessage
	// State and Unconfirmed are a workflow's.
	State       *State
	Unconfirmed []string
}

// Result returns how a traversal that is done has ended.
func (t *Traversal) Result() Result {
	return Result{Status: t.ending, Reason: t.reason, Counts: t.Counts(), State: t.State(), Unconfirmed: t.unconfirmed}
}

func (t *Traversal) lookUp(ref workflow.Reference) (any, error) {
	if ref.Input != "" {
		return t.plan.Inputs[ref.Input], nil
	}
	return t.state.Steps[ref.Step].returned(ref)
}

// start returns a task's launch, or else settles it.
func (t *Traversal) start(k *task) []Launch {
	if k.step == nil {
		return []Launch{t.undo(k)}
	}
	s, err := k.step.Resolve(t.lookUp)
	digest, was := digestOf(s), t.state.Steps[k.name]
	launch := Launch{Step: k.key, Priority: s.Priority}
	switch {
	case err != nil:
	case was.has(digest):
		c := k.change(bus.StepRecord{JID: was.JID, Status: batch.StatusSuccess, Kept: true})
		c.Applied = t.stamp(k, s)
		t.record(c)
		return nil
	case s.Definition != nil:
		launch.Plan, err = t.nested(s, was)
	default:
		launch.Spec, launch.Except = s.Spec, was.okWith(digest)
		if t.plan.Rollback {
			launch.Spec.NotBefore, launch.Spec.NotAfter = "", ""
		}
	}
	if err != nil {
		t.record(k.change(bus.StepRecord{Status: batch.StatusError, Reason: brief(err.Error())}))
		return nil
	}
	return []Launch{launch}
}

// has reports whether a version of a step is the last that was tried, and has passed.
func (a *Applied) has(digest string) bool { return a != nil && a.Passed && a.Digest == digest }

func (a *Applied) okWith(digest string) []string {
	return a.where(func(m Mark) bool { return m.OK && m.Version == digest })
}

// nested returns the plan of a resolved step that is a workflow.
func (t *Traversal) nested(s workflow.Step, was *Applied) (*Plan, error) {
	plan := &Plan{Workflow: *s.Definition, Rollback: t.plan.Rollback}
	if plan.Workflow.Locks = slices.Concat(plan.Workflow.Locks, s.Locks); was != nil {
		plan.Base = was.Nested
	}
	var err error
	plan.Inputs, err = s.Definition.Bind(s.With)
	return plan, err
}

// stamp returns a copy of what a step has left, as reached by this traversal and with its undo as it is now.
func (t *Traversal) stamp(k *task, s workflow.Step) *Applied {
	a := t.state.Steps[k.name].clone()
	if a.Digest, a.Rank = digestOf(s), (Rank{t.state.Generation, k.depth}); s.Definition == nil {
		a.Versions[a.Digest] = versionOf(s)
	}
	return a
}

// Ended tells the traversal how a step ended. It may be told again, as after a restart.
func (t *Traversal) Ended(step string, r Result) {
	k := t.tasks[step]
	if k == nil || k.Status.Ended() || k.JID != r.JID {
		return
	}
	c := k.change(bus.StepRecord{JID: r.JID, Status: r.Status, Reason: brief(r.Reason), Counts: r.Counts})
	if t.halt == Kill {
		c.Unconfirmed = slices.Concat(r.Unconfirmed, r.Outcomes[batch.TimedOut])
	}
	switch {
	case k.key == rollbackKey:
		c.State, c.Record.Reason = r.State, r.Reason
	case k.step == nil:
		c.Applied, c.Record.Status = t.undone(k, r)
	case r.JID != "" || r.Status == batch.StatusSuccess:
		c.Applied, c.Record.Status = t.applied(k, r)
	}
	t.record(c)
}

// verdict is the status of a step: a success if its job has kept within its budgets.
func (r Result) verdict(rules batch.Rules) batch.Status {
	switch {
	case r.Outcomes == nil || strings.HasPrefix(r.Reason, "internal error"):
		return r.Status
	case r.Status == batch.StatusCanceled: // What a kill has ended is no failure to be put up with.
		rules = batch.Rules{}
	}
	if rules.Passes(r.Counts) {
		return batch.StatusSuccess
	}
	return r.Status
}

func (t *Traversal) applied(k *task, r Result) (*Applied, batch.Status) {
	s, _ := k.step.Resolve(t.lookUp) // It could be when the step started, and what it needs has not changed.
	a, status := t.stamp(k, s), r.verdict(s.Rules)
	if a.JID, a.Passed = cmp.Or(r.JID, a.JID), status == batch.StatusSuccess; s.Definition != nil {
		a.Nested = r.State
	}
	size, targets := 0, map[string]bool{}
	for _, value := range r.Returns {
		size += len(value)
	}
	for outcome, ids := range r.Outcomes {
		for _, id := range ids {
			if targets[id] = true; outcome == batch.Down || outcome == batch.Skipped {
				continue
			}
			mark := Mark{Version: a.Digest, OK: outcome == batch.OK, Return: r.Returns[id]}
			if r.Returns == nil || size > spareReturns && !t.referenced[k.name] {
				mark.Return, mark.Large = nil, true
			}
			a.Minions[id] = mark
		}
	}
	if a.Passed {
		a.cover(targets)
	}
	a.prune()
	return a, status
}

// cover marks the minions that an earlier target had, and that the last version's leaves out.
func (a *Applied) cover(targets map[string]bool) {
	for id, mark := range a.Minions {
		mark.Stale = a.Versions[mark.Version].Target != a.Versions[a.Digest].Target && !targets[id]
		a.Minions[id] = mark
	}
}

func brief(reason string) string {
	return fmt.Sprintf("%.*s", maxReason, strings.ReplaceAll(reason, "\n", "; "))
}
