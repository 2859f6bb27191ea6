package workflow

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/brine/brine/batch"
)

// Fill returns a batch with the value of an input in place of each reference.
// A reference may stand where it may in a step, and so never in shell text.
func Fill(spec batch.Spec, inputs map[string]any) (batch.Spec, error) {
	step := Step{Spec: spec}
	filled, err := step.Resolve(func(ref Reference) (any, error) {
		value, declared := inputs[ref.Input]
		switch {
		case ref.Step != "":
			return nil, errors.New("a batch has no steps; refer to inputs.NAME, or write a workflow")
		case !declared:
			return nil, noSuchInput(ref.Input, inputs)
		default:
			return value, nil
		}
	})
	addTemplateInputs(&filled.Spec, inputs)
	return filled.Spec, err
}

// ShowInputsToTemplates has each step with a template refer to all the inputs of its workflow.
// So the step's version changes with them, as it does with any other reference.
func (w *Workflow) ShowInputsToTemplates() {
	for _, level := range w.Levels() {
		references := map[string]any{}
		for name := range level.Inputs {
			references[name] = "${{ inputs." + name + " }}"
		}
		for _, step := range level.Steps {
			addTemplateInputs(&step.Spec, references)
			if step.Undo != nil {
				addTemplateInputs(step.Undo, references)
			}
		}
	}
}

func addTemplateInputs(spec *batch.Spec, inputs map[string]any) {
	hasTemplate := false
	for _, call := range spec.AllCalls() {
		hasTemplate = hasTemplate || call.IsTemplate()
	}
	if len(inputs) == 0 || !hasTemplate {
		return
	}
	all := maps.Clone(inputs)
	maps.Copy(all, spec.TemplateInputs)
	spec.TemplateInputs = all
}

func noSuchInput(name string, inputs map[string]any) error {
	known := slices.Sorted(maps.Keys(inputs))
	return fmt.Errorf("there is no input %.40q; %s", name, nearest(name, known, "declare it under inputs"))
}
