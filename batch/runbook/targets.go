package runbook

import (
	"maps"
	"slices"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/batch/document"
	"github.com/brine/brine/batch/workflow"
)

// freeText has a workflow's inputs that a user can give any text, each with the runbook's input that it comes from.
type freeText map[string]string

// checkTargets refuses a target that a user could turn into any other.
func (r *Runbook) checkTargets() error {
	free := freeText{}
	for name, input := range r.Inputs {
		if input.takesAnyText() {
			free[name] = name
		}
	}
	var faults document.FaultList
	free.checkTarget(&faults, "job.", &r.Job.Spec)
	free.checkSteps(&faults, "job.", r.Job.Steps)
	return faults.Err()
}

func (free freeText) checkSteps(faults *document.FaultList, path string, steps map[string]*workflow.Step) {
	for _, name := range slices.Sorted(maps.Keys(steps)) {
		step, stepPath := steps[name], path+"steps."+name+"."
		if step == nil {
			continue
		}
		free.checkTarget(faults, stepPath, &step.Spec)
		if step.Undo != nil {
			free.checkTarget(faults, stepPath+"undo.", step.Undo)
		}
		if step.Definition != nil {
			free.passedBy(step).checkSteps(faults, stepPath+"definition.", step.Definition.Steps)
		}
	}
}

func (free freeText) checkTarget(faults *document.FaultList, path string, spec *batch.Spec) {
	origin := free.originIn(workflow.Step{Spec: batch.Spec{Target: spec.Target, TargetType: spec.TargetType}})
	faults.Check(origin == "",
		"%stgt: the input %s takes any text, and so could name any minion; give it a pattern", path, origin)
}

// passedBy returns the free text of the workflow that a step nests.
func (free freeText) passedBy(step *workflow.Step) freeText {
	nested := freeText{}
	for name, value := range step.With {
		nested[name] = free.originIn(workflow.Step{With: map[string]any{name: value}})
	}
	return nested
}

// originIn returns an input of the runbook whose free text stands in a step, if any does.
func (free freeText) originIn(step workflow.Step) (origin string) {
	_, _ = step.Resolve(func(ref workflow.Reference) (any, error) { // Its faults have been named.
		origin = max(origin, free[ref.Input])
		return "", nil
	})
	return origin
}
