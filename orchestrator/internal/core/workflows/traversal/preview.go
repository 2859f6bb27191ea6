package traversal

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/batch/workflow"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/wire"
)

// minionsNamed bounds the minions of a [bus.PlannedStep].
const minionsNamed = 10

var errUnknown = errors.New("not known yet")

// A Fleet is what a preview knows of the minions as they are now.
type Fleet struct {
	Match    func(batch.Spec) []string
	Enrolled func(id string) time.Time
	// Values returns the digest of what a batch on some minions would give each.
	Values func(batch.Spec, []string) func(id string) string
}

// Preview says what the plan would do if every step passed.
func (p Plan) Preview(fleet Fleet) []bus.PlannedStep {
	steps, undos := p.preview(fleet, nil)
	steps = append(steps, undos...)
	for i := range steps {
		if p.Reach == ReachAdopt && steps[i].Action != "keep" {
			steps[i].Action = "adopt"
		}
	}
	return steps
}

// A previewer takes a traversal through its steps without running any.
type previewer struct {
	*Traversal
	fleet Fleet
	// unknown has the inputs whose values a step of an outer workflow will decide, and that step.
	unknown map[string]string
	kept    map[string]bool
	// deferred has the undos of each nested workflow.
	deferred map[string][]bus.PlannedStep
}

func (p Plan) preview(fleet Fleet, unknown map[string]string) (steps, undos []bus.PlannedStep) {
	v := previewer{
		Traversal: New(p),
		fleet:     fleet,
		unknown:   unknown,
		kept:      map[string]bool{},
		deferred:  map[string][]bus.PlannedStep{},
	}
	v.state = p.Base.clone()
	v.state.Generation++
	for _, k := range v.order {
		steps = append(steps, v.step(k)...)
	}
	for _, k := range slices.Concat(v.ranksToUndo()...) {
		reason := batch.Reason{Code: batch.ReasonReplaced, Text: "replaced"}
		if p.Workflow.Steps[k.name] == nil {
			reason = batch.Reason{Code: batch.ReasonRemoved, Text: "removed"}
		}
		switch {
		case k.version != "":
			undos = append(undos, planned(k.name, "undo", reason, v.toUndo(k)))
		case v.nests(k.name):
			undos = append(undos, v.deferred[k.name]...)
		default:
			inner := v.undoingOf(v.state.Steps[k.name].Nested).Preview(fleet)
			undos = append(undos, planned(k.name, "undo", reason, nil))
			undos = append(undos, within(k.name, inner)...)
		}
	}
	return steps, undos
}

func planned(name, action string, reason batch.Reason, ids []string) bus.PlannedStep {
	return bus.PlannedStep{
		Name:       name,
		Action:     action,
		Reason:     reason.Text,
		ReasonCode: reason.Code,
		Minions:    ids[:min(len(ids), minionsNamed)],
		Count:      len(ids),
	}
}

func within(name string, steps []bus.PlannedStep) []bus.PlannedStep {
	for i := range steps {
		steps[i].Name = name + "/" + steps[i].Name
	}
	return steps
}

// resolve resolves what can be yet, and names a step on whose return the rest depends.
func (v *previewer) resolve(step *workflow.Step) (s workflow.Step, awaited string, err error) {
	s, err = step.Resolve(func(ref workflow.Reference) (any, error) {
		if from := cmp.Or(v.unknown[ref.Input], ref.Step); from != "" && !v.kept[ref.Step] {
			awaited = cmp.Or(awaited, from)
			return nil, errUnknown
		}
		return v.lookUp(ref)
	})
	return s, awaited, err
}

func (v *previewer) step(k *task) []bus.PlannedStep {
	s, awaited, err := v.resolve(k.step)
	_, target, _ := v.resolve(&workflow.Step{Spec: batch.Spec{Target: k.step.Target, TargetType: k.step.TargetType}})
	was := v.state.Steps[k.name]
	action := "run"
	reason := v.whyRun(was, s, err == nil, target == "")
	switch {
	case err != nil && awaited == "":
		reason = batch.Reason{Code: batch.ReasonCannotStart, Text: "it would fail: " + brief(err.Error())}
		return []bus.PlannedStep{planned(k.name, action, reason, nil)}
	case err == nil && was.has(digestOf(s), v.plan.Scope) && !v.mustHoldAgain(k):
		return v.passedStep(k, s, was)
	case err != nil && reason.Code == batch.ReasonChanged && was.Passed:
		action = "depends"
		reason = batch.Reason{Code: batch.ReasonAwaitsReturn, Text: "on the return of " + awaited}
	}
	var ids []string
	if s.Nodes != nil {
		reason.Text += "; it borrows " + s.Nodes.String()
	} else if target == "" {
		ids = v.predictMinions(k, s)
		if len(ids) == 0 && s.Definition == nil && len(was.okWith(digestOf(s))) == 0 {
			reason.Text += "; no minion matches yet"
			if v.plan.Scope != nil {
				reason.Text += " within the limit"
			}
		}
	}
	steps := []bus.PlannedStep{planned(k.name, action, reason, ids)}
	if s.Definition != nil {
		steps = append(steps, v.nestedSteps(k, s, was)...)
	}
	return steps
}

var unchanged = batch.Reason{Code: batch.ReasonUnchanged, Text: "unchanged"}

// passedStep is step for one whose version has passed.
func (v *previewer) passedStep(k *task, s workflow.Step, was *Applied) []bus.PlannedStep {
	steps := []bus.PlannedStep{planned(k.name, "keep", unchanged, nil)}
	switch {
	case s.Definition != nil:
		inner := v.nestedSteps(k, s, was)
		runs := func(p bus.PlannedStep) bool { return p.Action != "keep" }
		if i := slices.IndexFunc(inner, runs); i >= 0 {
			reason := batch.Reason{Code: inner[i].ReasonCode, Text: "some of its steps are to run"}
			steps[0] = planned(k.name, "run", reason, nil)
		}
		if slices.ContainsFunc(inner, func(p bus.PlannedStep) bool { return runs(p) || p.Newcomers.Count > 0 }) {
			steps = append(steps, inner...)
		}
	case s.Nodes == nil:
		steps[0] = v.passedBatch(k, s, was)
	}
	v.kept[k.name] = steps[0].Action == "keep"
	return steps
}

// launchNow returns a step's launch as it would be planned, its matches, and those of them that are outdated.
func (v *previewer) launchNow(k *task, s workflow.Step) (launch Launch, matches, outdated []string) {
	launch = v.launchFor(k, s).WithoutRebuilt(v.fleet.Enrolled)
	matches = v.fleet.Match(s.Spec)
	if launch.WatchesValues {
		launch, outdated = launch.WithOutdated(matches, v.fleet.Values(s.Spec, matches))
	}
	return launch, matches, outdated
}

func (v *previewer) passedBatch(k *task, s workflow.Step, was *Applied) bus.PlannedStep {
	launch, matches, outdated := v.launchNow(k, s)
	launch.Among = nil
	wasTarget := setOf(slices.Concat(was.behind(v.plan.Scope), outdated))
	notOK := wire.SortedIDs(launch.Choose(matches, allUp))
	behind := slices.DeleteFunc(slices.Clone(notOK), func(id string) bool { return !wasTarget[id] })
	newcomers := slices.DeleteFunc(slices.Clone(notOK), func(id string) bool { return wasTarget[id] })
	if v.seeksNewcomers(k) && len(newcomers) > 0 {
		return planned(k.name, "run", batch.Reason{Code: batch.ReasonNewlyMatched, Text: "more minions match"}, notOK)
	}
	step := planned(k.name, "keep", unchanged, nil)
	if v.mends(k) && len(behind) > 0 {
		step = planned(k.name, "run", batch.Reason{Code: batch.ReasonBehind, Text: "some targets are not ok"}, behind)
	}
	if len(v.plan.Scope.Narrow(outdated)) > 0 {
		step = planned(k.name, "run", batch.Reason{Code: batch.ReasonChanged, Text: "data or secrets changed"}, behind)
	}
	step.Newcomers = wire.Some(newcomers)
	return step
}

func allUp(string) bool { return true }

func (v *previewer) nestedSteps(k *task, s workflow.Step, was *Applied) []bus.PlannedStep {
	unknown := map[string]string{}
	for input, value := range k.step.With {
		_, unknown[input], _ = v.resolve(&workflow.Step{With: map[string]any{input: value}})
	}
	plan, _ := v.nested(s, was) // A missing value shows in the step that needs it.
	steps, undos := plan.preview(v.fleet, unknown)
	v.deferred[k.name] = within(k.name, undos)
	if len(undos) > 0 && was != nil {
		a := v.state.Steps[k.name].clone()
		a.Owed = cmp.Or(a.Owed, &was.Rank)
		v.state.Steps[k.name] = a
	}
	return within(k.name, steps)
}

func (v *previewer) whyRun(was *Applied, s workflow.Step, resolved, targetKnown bool) batch.Reason {
	switch {
	case was == nil:
		return batch.Reason{Code: batch.ReasonNew, Text: "new"}
	case resolved && was.has(digestOf(s), v.plan.Scope):
		return batch.Reason{Code: batch.ReasonMachinesNeeded, Text: "a step that needs its machines is to run"}
	case was.PassedWithin != "" && (!resolved || was.Digest == digestOf(s)):
		return batch.Reason{Code: batch.ReasonOnlyWithinLimit, Text: onlyWithin}
	case !was.Passed && (!resolved || was.Digest == digestOf(s)):
		return batch.Reason{Code: batch.ReasonNotYetSuccessful, Text: "not yet successful"}
	}
	if last, ran := was.Versions[was.Digest]; ran && targetKnown && last.Target != versionOf(s).Target {
		return batch.Reason{Code: batch.ReasonTargetChanged, Text: "its target changed"}
	}
	return batch.Reason{Code: batch.ReasonChanged, Text: "changed"}
}

// predictMinions returns the minions on which a step would run, and marks those that it would no longer cover.
// For a subset it supposes that all are up, and takes them in order of id.
func (v *previewer) predictMinions(k *task, s workflow.Step) (ids []string) {
	a := v.state.Steps[k.name].stamped(v.stampOf(k, s))
	if s.Definition == nil {
		launch, matches, _ := v.launchNow(k, s)
		ids = launch.Choose(matches, allUp)
	}
	targets := map[string]bool{}
	for _, id := range ids {
		targets[id] = true
	}
	a.cover(targets, v.plan.Scope)
	v.state.Steps[k.name] = a
	return ids
}
