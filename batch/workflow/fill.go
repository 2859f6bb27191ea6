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
	return filled.Spec, err
}

func noSuchInput(name string, inputs map[string]any) error {
	known := slices.Sorted(maps.Keys(inputs))
	return fmt.Errorf("there is no input %.40q; %s", name, nearest(name, known, "declare it under inputs"))
}
