package traversal

import (
	"cmp"
	"fmt"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
)

// A Change is one fact about a traversal. Paused, Resumed, Stopped and Done mean what they do for a batch.
type Change struct {
	batch.Change
	Detail
}

// The kinds of change that only a traversal has.
const (
	// Begun: steps may start, from State if that is set.
	Begun batch.ChangeKind = "begun"
	// Stepped: Step stands as Record. If it has left anything new, that is Applied or, for the rollback, State.
	// If it is kept, it is only stamped as Kept.
	Stepped batch.ChangeKind = "stepped"
	// Failing: Step still runs and will fail, as Reason says.
	Failing batch.ChangeKind = "failing"
	// Escalated: it had stopped, and is now to Halt more firmly, for Reason.
	Escalated batch.ChangeKind = "escalated"
)

// Detail is what a change has beyond those of a batch.
type Detail struct {
	Step    string         `json:"step,omitempty"`
	Record  bus.StepRecord `json:"record,omitzero"`
	Applied *Applied       `json:"applied,omitempty"`
	Kept    *Stamp         `json:"kept,omitempty"`
	State   *State         `json:"state,omitempty"`
	Halt    Halt           `json:"halt,omitempty"`
	// Awaited and Upstream go with a beginning beside an earlier traversal.
	Awaited  []string `json:"awaited,omitempty"`
	Upstream []string `json:"upstream,omitempty"`
	// Unconfirmed are the minions that did not confirm a kill.
	Unconfirmed []string `json:"unconfirmed,omitempty"`
}

func changeFor(kind batch.ChangeKind, reason batch.Reason) Change {
	return Change{Change: batch.Change{Kind: kind, Reason: reason.Text, ReasonCode: reason.Code}}
}

func (c Change) reason() batch.Reason { return batch.Reason{Code: c.ReasonCode, Text: c.Reason} }

func recordOf(status batch.Status, code batch.ReasonCode, reason string) bus.StepRecord {
	return bus.StepRecord{Status: status, Reason: reason, ReasonCode: code}
}

func (k *task) change(record bus.StepRecord) Change {
	return Change{batch.Change{Kind: Stepped}, Detail{Step: k.key, Record: record}}
}

// Replay applies a stored change to a traversal that has not stepped yet.
func (t *Traversal) Replay(c Change) error {
	if (c.Kind == Stepped || c.Kind == Failing) && t.tasks[c.Step] == nil {
		return fmt.Errorf("a change names %q, which is not a step", c.Step)
	}
	if !t.apply(c) {
		return fmt.Errorf("unknown change %q", c.Kind)
	}
	return nil
}

// record makes a change. Whatever must survive a restart is altered only this way.
func (t *Traversal) record(c Change) {
	t.apply(c)
	t.changes = append(t.changes, c)
}

func (t *Traversal) apply(c Change) (known bool) {
	switch c.Kind {
	case Begun:
		t.begun = true
		t.state = cmp.Or(c.State, t.state).clone()
		t.state.Generation++
		t.awaited = setOf(c.Awaited)
		t.upstream = setOf(c.Upstream)
		if len(t.order) > 0 {
			t.state.Locks = t.plan.Workflow.Locks
		}
		t.advance()
	case Stepped:
		t.applyStep(t.tasks[c.Step], c.Detail)
	case Inherited:
		t.applyInherited(c.Detail)
	case Failing:
		t.fail(t.tasks[c.Step], true, c.reason())
	case batch.Paused, batch.Resumed:
		t.paused = c.Kind == batch.Paused
		t.reason = c.reason()
	case batch.Stopped, Escalated:
		t.halt = c.Halt
		t.ending = c.Status
		t.reason = c.reason()
		t.paused = false
		t.closed = false
	case batch.Done:
		t.done = true
		t.ending = c.Status
		t.reason = c.reason()
		t.unconfirmed = c.Unconfirmed
	default:
		return false
	}
	return true
}

func (t *Traversal) applyStep(k *task, d Detail) {
	if k.Status == batch.StatusRunning {
		t.running--
	}
	k.StepRecord = d.Record
	t.unconfirmed = append(t.unconfirmed, d.Unconfirmed...)
	for outcome, n := range k.Counts {
		t.counts[outcome] += n
	}
	switch {
	case d.State != nil:
		t.state = d.State
	case d.Applied != nil:
		t.put(k.name, d.Applied)
	case d.Kept != nil:
		t.put(k.name, t.state.Steps[k.name].stamped(d.Kept))
	}
	switch {
	case k.Status == batch.StatusRunning:
		t.running++
	case k.key == rollbackKey:
	case k.Status == batch.StatusSuccess:
		for _, next := range k.dependents {
			next.needs--
			if next.needs == 0 {
				t.ready = append(t.ready, next)
			}
		}
		t.left--
		t.advance()
	default:
		// A step that was canceled has failed too, unless it never started or the whole traversal was halted.
		failed := k.Status == batch.StatusError || (k.JID != "" && t.halt == 0)
		t.fail(k, failed, failureOf(k.key, batch.Reason{Code: k.ReasonCode, Text: k.Reason}))
	}
}

// put sets what a step has left. Of one that is removed and wholly undone, nothing stays.
func (t *Traversal) put(name string, a *Applied) {
	t.state.Steps[name] = a
	if t.plan.Workflow.Steps[name] == nil && len(a.Minions) == 0 && a.Nested == nil {
		delete(t.state.Steps, name)
	}
}

// fail notes that a task has not passed, and whether that is why those that need it will not start.
func (t *Traversal) fail(k *task, dooms bool, failure batch.Reason) {
	for _, next := range k.dependents {
		next.needFailed = next.needFailed || dooms
	}
	if t.failed() || t.halt > 0 {
		return
	}
	t.failure = failure
	t.failedStep = k.key
	if t.plan.Fallback != nil {
		t.add(&task{key: rollbackKey})
	}
}
