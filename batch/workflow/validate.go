package workflow

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/batch/document"
	"github.com/brine/brine/batch/target"
)

const maxFaults = 100

func isPlainName(name string) bool {
	const allowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-"
	return name != "" && len(name) <= 64 && name[0] != '-' && strings.Trim(name, allowed) == ""
}

var (
	errTooMany = fmt.Errorf("there are more than %d steps, with those that are nested; split the workflow", maxSteps)
	errTooDeep = fmt.Errorf("workflows are nested more than %d deep; move some steps up", maxDepth)
)

// CheckName refuses what cannot name a workflow.
func CheckName(name string) error {
	if !isPlainName(strings.ReplaceAll(name, ".", "-")) {
		return fmt.Errorf("name: %.80q is not a workflow's name; write up to 64 letters, digits, . - and _", name)
	}
	return nil
}

// Validate returns every fault of the workflow and of those that it nests, one
// a line, each starting with its path. Nodegroups are left to the master.
func (w *Workflow) Validate() error {
	steps := 0
	for path, level := range w.Levels() {
		steps += len(level.Steps)
		if steps > maxSteps {
			return fmt.Errorf("steps: %w", errTooMany)
		}
		if strings.Count(path, ".definition.") >= maxDepth {
			return fmt.Errorf("%ssteps: %w", path, errTooDeep)
		}
	}
	var f document.FaultList
	for path, level := range w.Levels() {
		f.AddLines(path, level.check(false))
	}
	return joinFaults(f)
}

// joinFaults returns the first maxFaults faults as one error.
func joinFaults(f document.FaultList) error { return errors.Join(f[:min(len(f), maxFaults)]...) }

// check returns the faults of one level. While loading, a nested workflow that is missing has had its own fault.
func (w *Workflow) check(loading bool) error {
	var f document.FaultList
	if w.Name != "" {
		f.AddLines("", CheckName(w.Name))
	}
	f.AddLines("", batch.Queueing{Priority: w.Priority, Locks: w.Locks}.Validate())
	for _, name := range slices.Sorted(maps.Keys(w.Inputs)) {
		f.Check(isPlainName(name), "inputs: %.80q is not a name; write up to 64 letters, digits, - and _", name)
	}
	f.Check(len(w.Steps) > 0, "steps: there are none; add some, each under its name")
	g := w.graph()
	names := w.names()
	for _, cycle := range g.cycles {
		f.Addf("steps.%s.needs: the steps need each other in a cycle: %.1000s; remove one of these needs",
			cycle[0], strings.Join(cycle, " -> "))
	}
	for _, name := range names {
		s := w.Steps[name]
		path := "steps." + name + "."
		f.Check(isPlainName(name), "steps: %.80q is not a step's name; write up to 64 letters, digits, - and _", name)
		f.Check(s != nil, "steps.%.80s: it is blank; give it tgt and fun, or a workflow", name)
		if s == nil || len(f) > maxFaults {
			continue
		}
		for i, need := range s.Needs {
			if _, exists := w.Steps[need]; !exists && len(f) <= maxFaults {
				f.Addf("%sneeds[%d]: there is no step %.80q; %s", path, i, need, nearest(need, names, ""))
			}
		}
		r := resolver{lookUp: func(ref Reference) (any, error) { return "x", w.checkReference(g, name, ref) }}
		resolved := r.step(path, *s)
		f = append(f, r.faults...)
		if s.Priority != nil {
			resolved.Spec.Priority = *s.Priority
		}
		if s.nests() {
			f.AddLines(path, resolved.checkNesting(loading))
		} else {
			f.AddLines(path, resolved.checkBatch(!HasReference(s.Target.String())))
		}
	}
	return joinFaults(f)
}

func (w *Workflow) checkReference(g *graph, from string, ref Reference) error {
	_, declared := w.Inputs[ref.Input]
	switch other, exists := w.Steps[ref.Step]; {
	case ref.Input != "" && !declared:
		return noSuchInput(ref.Input, w.Inputs)
	case ref.Input != "":
		return nil
	case !exists:
		return fmt.Errorf("there is no step %.40q; %s", ref.Step, nearest(ref.Step, w.names(), ""))
	case ref.Step == from:
		return errors.New("a step cannot refer to its own return; refer to a step that it needs")
	case !g.needs(from, ref.Step):
		return fmt.Errorf("step %s is not needed first, so it may not have run; add it to needs", ref.Step)
	case other != nil && other.nests():
		return fmt.Errorf("step %s is a workflow, and has no return; "+
			"move the step whose return you need out of it", ref.Step)
	default:
		return nil
	}
}

func (s *Step) checkNesting(loading bool) error {
	var f document.FaultList
	allowed := batch.Spec{Queueing: batch.Queueing{Priority: s.Spec.Priority, Locks: s.Locks}}
	f.Check(reflect.DeepEqual(s.Spec, allowed) && s.Undo == nil && s.Nodes == nil && !s.Hold,
		"workflow: such a step takes only needs, with, priority and locks; "+
			"move the rest to a step of the nested workflow")
	f.AddLines("", allowed.Queueing.Validate())
	f.Check(s.Definition != nil || loading,
		"workflow: the master reads no files; put the workflow itself under definition, as `brine flow` does")
	if s.Definition != nil {
		if _, err := s.Definition.Bind(s.With); err != nil {
			// Bind starts each fault with "inputs", which a step calls "with".
			renamed := strings.ReplaceAll("\n"+err.Error(), "\ninputs", "\nwith")
			f.AddLines("", errors.New(renamed[1:]))
		}
	}
	return joinFaults(f)
}

func (s *Step) checkBatch(targetKnown bool) error {
	var f document.FaultList
	f.Check(s.Nodes != nil || !s.Hold, "hold: there are no nodes to hold; add nodes, or remove it")
	if s.Nodes != nil {
		f.AddLines("nodes.", s.Nodes.Validate())
		f.Check(s.Target == nil && s.TargetType == "", "nodes: they stand in place of tgt; give one or the other")
		f.Check(s.Subset == 0 && s.Order == "" && s.MaxPer == nil && s.GroupBy == "",
			"nodes: the machines are not known beforehand, "+
				"so subset, order, max_per and group_by do not apply; remove them")
		f.Check(s.CanaryCover == nil,
			"nodes: the machines are not known beforehand, so canary_cover does not apply; use canary")
		f.Check(s.Limit == nil && s.Exclude == nil,
			"nodes: a provider chooses the machines, so limit and exclude do not apply; remove them")
		f.Check(s.Undo == nil, "undo: the step's machines are given back, so there is nowhere to run it; remove it")
		s.Target = batch.Target{"*"}
		s.TargetType = ""
	}
	f.AddLines("", s.Validate())
	f.Check(s.With == nil, "with: only a nested workflow has inputs; add workflow, or write kwarg")
	f.Check(s.SecretValues == nil && (s.Undo == nil || s.Undo.SecretValues == nil),
		"secret_values: a workflow is stored, so it has only their names; use secrets and --secret")
	f.Check(!s.Test && (s.Undo == nil || !s.Undo.Test),
		"test: the step would count as done; remove it, and test the whole workflow with --test")
	f.Check(s.Overrides == batch.Overrides{} && (s.Undo == nil || s.Undo.Overrides == batch.Overrides{}),
		"break_glass: it and include_held are for one run; remove them, and give --break-glass or --include-held")
	f.Check(s.RequestID == "", "request_id: a step is started by its workflow, once; remove it")
	if text := s.Target.String(); targetKnown && strings.TrimSpace(text) != "" {
		f.AddLines("tgt: ", target.Check(text, target.Options{Type: s.TargetType, Delimiter: s.Delimiter}))
	}
	for _, text := range s.Limit {
		f.AddLines("limit: ", target.Check(text, target.Options{Type: "compound", Delimiter: s.Delimiter}))
	}
	for _, text := range s.Exclude {
		f.AddLines("exclude: ", target.Check(text, target.Options{Type: "compound", Delimiter: s.Delimiter}))
	}
	if s.Undo != nil {
		undo := *s.Undo
		f.Check(undo.Limit == nil && undo.Exclude == nil,
			"undo: it runs where the step has run, so it takes no limit or exclude; move them to the step")
		f.Check(undo.Target == nil && undo.TargetType == "" && undo.Subset == 0 && undo.RequestID == "",
			"undo: it runs where the step has run, so it takes no tgt, subset or request_id; "+
				"to run it elsewhere, write run_on")
		undo.Target = batch.Target{"*"}
		undo.TargetType = ""
		f.AddLines("undo.", undo.Validate())
	}
	return joinFaults(f)
}

// Rehearse returns the faults that the values of its inputs would give a valid workflow on the way.
// If visit is not nil, it is shown each step that is a batch, resolved as far as the inputs allow,
// and is told whether the step's target is among what was resolved.
func (w *Workflow) Rehearse(inputs map[string]any, visit func(s Step, targetKnown bool)) error {
	var f document.FaultList
	for _, name := range w.names() {
		s := w.Steps[name]
		path := "steps." + name + "."
		later := 0 // Counts the references whose values are known only when the step starts.
		r := resolver{lookUp: func(ref Reference) (any, error) {
			if _, known := inputs[ref.Input]; !known {
				later++
				return "x", nil
			}
			return descend(inputs[ref.Input], ref.keys)
		}}
		resolved := r.step(path, *s)
		f = append(f, r.faults...)
		if len(f) > maxFaults {
			return joinFaults(f)
		}
		if len(r.faults) > 0 {
			continue
		}
		switch {
		case s.Definition != nil:
			values, _ := s.Definition.Bind(resolved.With) // It is valid.
			for input, value := range s.With {
				before := later
				r.value("", value, anywhere)
				if later > before {
					delete(values, input)
				}
			}
			f.AddLines(path+"definition.", s.Definition.Rehearse(values, visit))
		default:
			if HasReference(s.Target.String()) {
				opts := target.Options{Type: s.TargetType, Delimiter: s.Delimiter}
				f.AddLines(path+"tgt: ", target.Check(resolved.Target.String(), opts))
			}
			before := later
			r.target("", s.Spec)
			if visit != nil {
				visit(resolved, later == before && s.Nodes == nil)
			}
		}
	}
	return joinFaults(f)
}
