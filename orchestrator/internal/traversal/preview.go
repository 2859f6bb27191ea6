package traversal

import (
	"cmp"
	"errors"
	"slices"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/batch/workflow"
	"github.com/brine/brine/bus"
)

// minionsNamed bounds the minions of a [bus.PlannedStep].
const minionsNamed = 10

var errUnknown = errors.New("not known yet")

// Preview says what the plan would do if every step passed. match returns a spec's targets as of now.
func (p Plan) Preview(match func(batch.Spec) []string) (steps []bus.PlannedStep) {
	t := New(p)
	t.state = p.Base.clone()
	add := func(name, action, reason string, ids []string, nested *Plan) {
		steps = append(steps, bus.PlannedStep{Name: name, Action: action, Reason: reason, Minions: ids[:min(len(ids), minionsNamed)], Count: len(ids)})
		if nested != nil {
			for _, inner := range nested.Preview(match) {
				inner.Name = name + "/" + inner.Name
				steps = append(steps, inner)
			}
		}
	}
	kept := map[string]bool{}
	for _, k := range t.order {
		var awaited string
		s, err := k.step.Resolve(func(ref workflow.Reference) (any, error) {
			if ref.Step != "" && !kept[ref.Step] {
				awaited = cmp.Or(awaited, ref.Step)
				return nil, errUnknown
			}
			return t.lookUp(ref)
		})
		was, digest := t.state.Steps[k.name], digestOf(s)
		var ids []string
		var nested *Plan
		if s.Definition != nil && err == nil {
			nested, err = t.nested(s, was)
		}
		action, reason := "run", whyRun(was, s, err == nil)
		switch {
		case err != nil && awaited == "":
			reason, nested = "it would fail: "+brief(err.Error()), nil
		case err == nil && was.has(digest):
			action, reason, nested, kept[k.name] = "keep", "unchanged", nil, true
		case err != nil && reason == "changed" && was.Passed:
			action, reason = "depends", "on the return of "+awaited
		}
		if action != "keep" && (err == nil || !workflow.HasReference(k.step.Target.String())) {
			ids = t.foresee(k, s, match)
		}
		add(k.name, action, reason, ids, nested)
	}
	for _, k := range slices.Concat(t.ranksToUndo()...) {
		reason := "removed"
		if p.Workflow.Steps[k.name] != nil {
			reason = "replaced"
		}
		launch := t.undo(k)
		add(k.name, "undo", reason, launch.Only, launch.Plan)
	}
	return steps
}

func whyRun(was *Applied, s workflow.Step, resolved bool) string {
	switch {
	case was == nil:
		return "new"
	case !was.Passed && (!resolved || was.Digest == digestOf(s)):
		return "not yet successful"
	}
	if v, ran := was.Versions[was.Digest]; ran && v.Target != versionOf(s).Target && (resolved || !slices.Contains(s.Target, "?")) {
		return "its target changed"
	}
	return "changed"
}

// foresee returns the minions on which a step would run, and marks those that it would no longer cover.
func (t *Traversal) foresee(k *task, s workflow.Step, match func(batch.Spec) []string) (ids []string) {
	if s.Definition == nil {
		ids = match(s.Spec)
	}
	a, targets := t.stamp(k, s), map[string]bool{}
	for _, id := range ids {
		targets[id] = true
	}
	a.cover(targets)
	t.state.Steps[k.name] = a
	return slices.DeleteFunc(ids, func(id string) bool { return a.Minions[id].OK && a.Minions[id].Version == a.Digest })
}
