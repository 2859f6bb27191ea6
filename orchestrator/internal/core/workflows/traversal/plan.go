package traversal

import (
	"maps"
	"slices"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/batch/workflow"
)

// A Plan is what a traversal converges to, and from where. It never changes.
type Plan struct {
	// Workflow has no steps if all is to be undone.
	Workflow workflow.Workflow `json:"workflow"`
	Inputs   map[string]any    `json:"inputs,omitempty"`
	// Base is the state at the start, unless [Traversal.Begin] is given one.
	Base *State `json:"base,omitempty"`
	// Rollback says that the definition is an old one, whose times no longer hold.
	Rollback bool `json:"rollback,omitempty"`
	// Defer leaves the undos to a later traversal, which the outer workflow starts when their turn has come.
	Defer bool `json:"defer,omitempty"`
	// Fallback is what to converge to if a step fails.
	Fallback *Plan `json:"fallback,omitempty"`
	// Scope keeps it to some minions. It holds for the fallback too.
	Scope *Scope `json:"scope,omitempty"`
	// Reach says where a step that has passed runs again. It does not hold for the fallback.
	Reach Reach `json:"reach,omitempty"`
	// Test makes a test of every batch.
	Test bool `json:"test,omitempty"`
}

// Version names the plan's definition and inputs.
func (p *Plan) Version() string { return digest(Plan{Workflow: p.Workflow, Inputs: p.Inputs})[:12] }

// Undoing returns the plan that undoes all of a state, under the locks that made it.
func Undoing(s *State) Plan {
	return Plan{Workflow: workflow.Workflow{Locks: s.clone().Locks}, Base: s}
}

// AddFiles adds the SHA-256 of every file that the plan could need to a set.
func (p *Plan) AddFiles(to map[string]bool) {
	for _, spec := range p.batches() {
		for _, digest := range spec.Files {
			to[digest] = true
		}
	}
}

// Secrets returns the names of all that the plan could need.
func (p *Plan) Secrets() (names []string) {
	for _, spec := range p.batches() {
		names = append(names, spec.Secrets...)
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

// batches returns every spec that the plan could run.
func (p *Plan) batches() (specs []*batch.Spec) {
	for ; p != nil; p = p.Fallback {
		for _, spec := range p.Workflow.Batches() {
			specs = append(specs, spec)
		}
		for _, a := range p.Base.Applied() {
			for _, v := range a.Versions {
				if v.Undo != nil {
					specs = append(specs, v.Undo)
				}
			}
		}
	}
	return specs
}

// Locks returns every lock that anything in some plans could ask for, each in the strongest mode that any does.
func Locks(plans ...*Plan) []batch.Lock {
	locks := map[string]batch.Lock{}
	add := func(more []batch.Lock) {
		for _, lock := range more {
			if known, named := locks[lock.Name()]; !named || known.Shared() {
				locks[lock.Name()] = lock
			}
		}
	}
	for _, p := range plans {
		for _, spec := range p.batches() {
			add(spec.Locks)
		}
		for ; p != nil; p = p.Fallback {
			for _, level := range p.Workflow.Levels() {
				add(level.Locks)
				for _, name := range slices.Sorted(maps.Keys(level.Steps)) {
					add(level.Steps[name].Locks)
				}
			}
			add(p.Base.clone().Locks)
			for _, a := range p.Base.Applied() {
				add(a.Nested.clone().Locks)
			}
		}
	}
	return slices.Sorted(maps.Values(locks))
}
