// Package workflow says what a workflow is: a graph of steps, each a batch or
// another workflow, with references to inputs and to earlier steps' returns.
//
// Nothing here does I/O. [Load] reads a workflow with all that it includes, and
// whatever else takes a [Workflow] expects one that [Workflow.Validate] has passed.
package workflow

import (
	"fmt"
	"iter"
	"maps"
	"slices"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/batch/document"
)

// Limits of a workflow with all that it nests.
const (
	maxSteps = 2000
	maxDepth = 5 // The outermost counts as one.
)

// A Workflow is a graph of steps.
type Workflow struct {
	// Name is what an apply converges.
	Name string `json:"name,omitempty"`
	// Inputs has each input's default. Nil makes it required.
	Inputs map[string]any `json:"inputs,omitempty"`
	// Priority is also that of the steps that have none.
	Priority int `json:"priority,omitempty"`
	// Locks, if there are any, are taken at the start together with those of all steps.
	Locks []batch.Lock `json:"locks,omitempty" blank:"refuse"`
	// RollbackOnFailure counts only in the outermost workflow.
	RollbackOnFailure bool             `json:"rollback_on_failure,omitempty" blank:"refuse"`
	Steps             map[string]*Step `json:"steps"`
}

// A Step is a batch or, with Definition, a nested workflow.
type Step struct {
	batch.Spec
	// Priority stands in place of the spec's, so that 0 differs from none.
	Priority *int `json:"priority,omitempty"`
	// Needs are the steps that must have passed before this one starts.
	Needs []string `json:"needs,omitempty" blank:"refuse"`
	// Undo is a batch without a target, which runs where the step has run.
	Undo *batch.Spec `json:"undo,omitempty" blank:"refuse"`

	// Nodes are borrowed machines, in place of a target.
	// With Hold they are kept until the steps that need this one have ended.
	Nodes *batch.Nodes `json:"nodes,omitempty"`
	Hold  bool         `json:"hold,omitempty" blank:"refuse"`

	// Workflow is the path from which [Load] reads Definition, relative to the file that names it.
	Workflow   string    `json:"workflow,omitempty"`
	Definition *Workflow `json:"definition,omitempty"`
	// With gives the nested workflow its inputs.
	With map[string]any `json:"with,omitempty"`
}

func (s *Step) nests() bool { return s.Workflow != "" || s.Definition != nil }

// names returns those of the steps, in natural order.
func (w *Workflow) names() []string { return slices.SortedFunc(maps.Keys(w.Steps), batch.CompareIDs) }

// Batches yields the spec of every step and undo, nested ones too, each with its path, such as "steps.web.undo.".
func (w *Workflow) Batches() iter.Seq2[string, *batch.Spec] {
	return func(yield func(string, *batch.Spec) bool) {
		for path, level := range w.Levels() {
			for _, name := range level.names() {
				s := level.Steps[name]
				if s == nil || s.nests() {
					continue
				}
				stepPath := path + "steps." + name + "."
				if !yield(stepPath, &s.Spec) {
					return
				}
				if s.Undo != nil && !yield(stepPath+"undo.", s.Undo) {
					return
				}
			}
		}
	}
}

// Levels yields the workflow and all that it nests, each with its path, such as "steps.web.definition.".
func (w *Workflow) Levels() iter.Seq2[string, *Workflow] {
	return func(yield func(string, *Workflow) bool) { w.levels("", yield) }
}

func (w *Workflow) levels(path string, yield func(string, *Workflow) bool) bool {
	if !yield(path, w) {
		return false
	}
	for _, name := range w.names() {
		s := w.Steps[name]
		if s == nil || s.Definition == nil {
			continue
		}
		if !s.Definition.levels(path+"steps."+name+".definition.", yield) {
			return false
		}
	}
	return true
}

// Bind returns the value of every input, from those given and the defaults.
func (w *Workflow) Bind(given map[string]any) (map[string]any, error) {
	values := map[string]any{}
	maps.Copy(values, w.Inputs)
	var f document.FaultList
	known := slices.Sorted(maps.Keys(w.Inputs))
	for _, name := range slices.Sorted(maps.Keys(given)) {
		if _, declared := w.Inputs[name]; declared {
			values[name] = given[name]
		} else {
			f.Addf("inputs: %w", noSuchInput(name, w.Inputs))
		}
	}
	for _, name := range known {
		if values[name] == nil {
			f.Addf("inputs.%s: it is required and has no value; give one with --set, or in a step under with", name)
		}
	}
	return values, f.Err()
}

func nearest(name string, known []string, otherwise string) string {
	if len(known) == 0 {
		return otherwise
	}
	return fmt.Sprintf("the nearest is %q", document.Nearest(name, known))
}
