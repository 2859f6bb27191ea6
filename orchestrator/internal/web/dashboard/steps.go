package dashboard

import (
	"slices"
	"strings"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
)

// A workflow's status is "running" while its steps wait. These find out what it really does.

func isUnderWay(step bus.NamedStep) bool { return step.JID != "" && !step.Status.Ended() }

func isWaiting(step bus.NamedStep) bool {
	return slices.Contains([]batch.Status{batch.StatusPaused, batch.StatusWaiting, batch.StatusQueued}, step.Status)
}

// stalledAt returns the first step that waits, unless another runs.
// The steps are a workflow's progress, in which a nested workflow is followed by its own steps.
func stalledAt(steps []bus.NamedStep) (first *bus.NamedStep) {
	for i, step := range steps {
		isNested := i+1 < len(steps) && strings.HasPrefix(steps[i+1].Name, step.Name+"/")
		switch {
		case !isUnderWay(step):
		case isWaiting(step) && first == nil:
			first = &steps[i]
		case !isWaiting(step) && !isNested:
			return nil
		}
	}
	return first
}

// A stepState is a step that is under way.
type stepState struct {
	bus.NamedStep
	// Stalled is as in a [situation], for a nested workflow.
	Stalled *bus.NamedStep `json:"stalled,omitempty"`
}

func statesOf(steps []bus.NamedStep) (states []stepState) {
	for i, step := range steps {
		if !isUnderWay(step) {
			continue
		}
		inner := steps[i+1:]
		isOuter := func(other bus.NamedStep) bool { return !strings.HasPrefix(other.Name, step.Name+"/") }
		if end := slices.IndexFunc(inner, isOuter); end >= 0 {
			inner = inner[:end]
		}
		states = append(states, stepState{step, stalledAt(inner)})
	}
	return states
}
