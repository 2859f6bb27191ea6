package traversal

import (
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/batch/target"
	"github.com/brine/brine/batch/workflow"
	"github.com/brine/brine/orchestrator/internal/wire"
)

// advance begins the next rank of undos, once all that comes before has passed.
func (t *Traversal) advance() {
	if t.left > 0 {
		return
	}
	if !t.undoing {
		t.undoing = true
		if !t.plan.Defer {
			t.undos = t.ranksToUndo()
		}
		t.forget()
	}
	if len(t.undos) > 0 {
		for _, k := range t.undos[0] {
			t.ready = append(t.ready, t.add(k))
		}
		t.left = len(t.undos[0])
		t.undos = t.undos[1:]
	}
}

// obsolete reports whether the plan no longer has what a mark stands for.
func (t *Traversal) obsolete(name string, m Mark) bool {
	return m.Stale || t.plan.Workflow.Steps[name] == nil
}

// toUndo returns the minions that an undo is for.
func (t *Traversal) toUndo(k *task) []string {
	ids := t.state.Steps[k.name].where(func(m Mark) bool { return m.Version == k.version && t.obsolete(k.name, m) })
	return t.plan.Scope.Narrow(ids)
}

// ranksToUndo returns what is obsolete and has an undo, in reverse order of dependency.
func (t *Traversal) ranksToUndo() (ranks [][]*task) {
	var all []*task
	for _, name := range slices.SortedFunc(maps.Keys(t.state.Steps), batch.CompareIDs) {
		a := t.state.Steps[name]
		first := len(all)
		if a.Nested != nil && !t.nests(name) {
			all = append(all, &task{name: name, rank: a.nestedRank(t.plan.Workflow.Steps[name] != nil)})
		} else if a.Owed != nil {
			all = append(all, &task{name: name, rank: *a.Owed})
		}
		for _, version := range slices.Sorted(maps.Keys(a.Versions)) {
			k := &task{name: name, version: version, rank: a.Versions[version].Rank}
			if a.Versions[version].Undo != nil && len(t.toUndo(k)) > 0 {
				all = append(all, k)
			}
		}
		for i, k := range all[first:] {
			k.key = "undo:" + name
			if i > 0 {
				k.key += fmt.Sprint(":", i+1)
			}
		}
	}
	slices.SortStableFunc(all, func(a, b *task) int { return a.rank.undoneBefore(b.rank) })
	for i, k := range all {
		if i == 0 || k.rank != all[i-1].rank {
			ranks = append(ranks, nil)
		}
		ranks[len(ranks)-1] = append(ranks[len(ranks)-1], k)
	}
	return ranks
}

// nestedRank is when to undo all of a nested workflow. If a batch has taken its name, the step's own rank is the
// batch's.
func (a *Applied) nestedRank(replaced bool) Rank {
	if replaced && a.Owed != nil {
		return *a.Owed
	}
	return a.Rank
}

func (t *Traversal) nests(name string) bool {
	s := t.plan.Workflow.Steps[name]
	return s != nil && s.Definition != nil
}

// forget drops what is obsolete and has no undo.
func (t *Traversal) forget() {
	for name, was := range t.state.Steps {
		a := was.clone()
		maps.DeleteFunc(a.Minions, func(id string, m Mark) bool {
			return t.obsolete(name, m) && a.Versions[m.Version].Undo == nil && t.plan.Scope.has(id)
		})
		if t.plan.Scope != nil && t.plan.Workflow.Steps[name] == nil && len(a.Minions) < len(was.Minions) {
			a.pass(false, nil) // The rest stays, and must not be taken for the whole step if that comes back.
		}
		a.prune()
		t.put(name, a)
	}
}

func (t *Traversal) undo(k *task) Launch {
	a := t.state.Steps[k.name]
	if k.version == "" && t.nests(k.name) { // It keeps all its steps, and then does what it had deferred.
		s, _ := t.plan.Workflow.Steps[k.name].Resolve(t.lookUp) // It has passed, so neither of these fails.
		plan, _ := t.nested(s, a)
		plan.Defer = false
		plan.Reach = t.undoingOf(nil).Reach
		return Launch{Step: k.key, Plan: plan, Priority: s.Priority}
	} else if k.version == "" {
		return Launch{Step: k.key, Plan: t.undoingOf(a.Nested)}
	}
	launch := Launch{Step: k.key, Spec: *a.Versions[k.version].Undo, Only: t.toUndo(k)}
	launch.Adopt = t.plan.Reach == ReachAdopt
	if launch.Spec.Priority != 0 {
		launch.Priority = new(launch.Spec.Priority)
	}
	return launch
}

// undone returns what is left of a step after one of its undos.
func (t *Traversal) undone(k *task, r Result) (*Applied, batch.Status) {
	a := t.state.Steps[k.name].clone()
	status := r.Status
	if k.version == "" {
		a.Nested = r.State
		// Within a scope, the other minions may still be owed their undos.
		if status == batch.StatusSuccess && (t.plan.Scope == nil || len(a.Nested.clone().Steps) == 0) {
			a.Owed = nil
			if !t.nests(k.name) {
				a.Nested = nil
			}
		}
	} else {
		gone := r.Outcomes[batch.OK]
		status = r.verdict(a.Versions[k.version].Undo.Rules)
		if len(r.Outcomes[batch.Held]) > 0 && status == batch.StatusSuccess { // Or its undo would be forgotten.
			status = batch.StatusError
		}
		if status == batch.StatusSuccess {
			gone = t.toUndo(k)
		}
		failed := slices.Concat(r.Outcomes[batch.Failed], r.Outcomes[batch.TimedOut], r.Outcomes[batch.Interrupted])
		for _, id := range failed {
			a.Minions[id] = Mark{Version: k.version, Stale: a.Minions[id].Stale} // It may be half undone.
		}
		for _, id := range gone {
			delete(a.Minions, id)
		}
		a.prune()
	}
	if t.plan.Workflow.Steps[k.name] == nil {
		a.pass(false, nil) // If a later definition has the step again, it must run where it has been undone.
	}
	return a, status
}

// explainFailure says why the traversal did not succeed and, if it was to take something back, what is left.
func (t *Traversal) explainFailure() string {
	parts := []string{t.failure.Text}
	if t.halt > 0 {
		parts = append(parts, t.reason.Text)
	}
	switch k := t.tasks[rollbackKey]; {
	case k == nil || k.JID == "":
	case k.Status == batch.StatusSuccess:
		parts = append(parts, "it was rolled back")
	default:
		parts = append(parts, "the rollback did not finish: "+k.Reason)
	}
	if t.begun && (t.plan.Rollback || t.undoing) && t.tasks[rollbackKey] == nil {
		parts = append(parts, t.remains()...)
	}
	if ids := wire.SortedIDs(t.unconfirmed); len(ids) > 0 {
		parts = append(parts, "the kill was not confirmed by "+target.Names(ids))
	}
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), "; ")
}

func (t *Traversal) remains() (parts []string) {
	const named = 10
	var steps, undos []string
	for _, k := range t.order {
		if k.step != nil && k.Status != batch.StatusSuccess {
			steps = append(steps, k.name)
		}
	}
	for _, k := range slices.Concat(t.ranksToUndo()...) {
		undos = append(undos, k.name)
		if k.version != "" {
			undos[len(undos)-1] += " on " + target.Names(t.toUndo(k))
		}
	}
	if len(undos) > named {
		undos = append(undos[:named], fmt.Sprintf("and %d more", len(undos)-named))
	}
	if len(steps) > 0 {
		parts = append(parts, "left to roll back: "+target.Names(steps))
	}
	if len(undos) > 0 {
		parts = append(parts, "left to undo: "+strings.Join(undos, "; "))
	}
	return parts
}

// RemovedUndos yields the undos of the steps that the plan no longer has, each with the minions that it is for.
func (p *Plan) RemovedUndos() iter.Seq2[batch.Spec, []string] {
	return func(yield func(batch.Spec, []string) bool) {
		for path, a := range p.Base.Applied() {
			name, _, _ := strings.Cut(path, "/")
			for _, version := range slices.Sorted(maps.Keys(a.Versions)) {
				undo := a.Versions[version].Undo
				if undo == nil || p.Workflow.Steps[name] != nil {
					continue
				}
				if !yield(*undo, p.Scope.Narrow(a.where(func(m Mark) bool { return m.Version == version }))) {
					return
				}
			}
		}
	}
}

// InheritedUndos returns every undo that a plan could run and that its own file does not show:
// those of its state, and those that some earlier plans, which have not ended, may yet add to that.
func (p *Plan) InheritedUndos(earlier ...*Plan) (undos []batch.Spec) {
	seen := map[string]bool{}
	add := func(undo *batch.Spec) {
		if key := string(wire.Encode(undo)); undo != nil && !seen[key] {
			seen[key] = true
			undos = append(undos, *undo)
		}
	}
	for _, a := range p.Base.Applied() {
		for _, version := range slices.Sorted(maps.Keys(a.Versions)) {
			add(a.Versions[version].Undo)
		}
	}
	for _, other := range earlier {
		for ; other != nil; other = other.Fallback {
			// Each was checked when it was submitted.
			_ = other.Workflow.Rehearse(other.Inputs, func(step workflow.Step, _ bool) { add(UndoOf(step)) })
		}
	}
	return undos
}
