package traversal

import (
	"slices"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/orchestrator/internal/wire"
)

const onlyWithin = "applied only within a limit"

// A Scope keeps a traversal, with all that it nests and undoes, to some minions. Nil is the whole fleet.
//
// It is no part of a step's version. A step that passes within a scope has not passed for any
// other traversal, and the marks of the minions outside the scope are left as they are.
type Scope struct {
	Limit   batch.Target `json:"limit,omitempty"`
	Exclude batch.Target `json:"exclude,omitempty"`
	// Digest is that of Minions.
	Digest string `json:"digest"`
	// Minions are those that the limit and the exclude left when the job was accepted, in natural order.
	// They are fixed, so that a step which changes a grain moves no minion in or out half way.
	Minions []string `json:"minions"`
}

// NewScope returns the scope of the minions that a limit and an exclude have left.
func NewScope(limit, exclude batch.Target, ids []string) *Scope {
	ids = wire.SortedIDs(ids)
	return &Scope{Limit: limit, Exclude: exclude, Digest: digest(ids), Minions: ids}
}

func (s *Scope) has(id string) bool {
	if s == nil {
		return true
	}
	_, found := slices.BinarySearchFunc(s.Minions, id, batch.CompareIDs)
	return found
}

// Narrow returns those of some minions that are within the scope. It may reuse the slice.
func (s *Scope) Narrow(ids []string) []string {
	return slices.DeleteFunc(ids, func(id string) bool { return !s.has(id) })
}

// Touches reports whether any step of a state has run on a minion within the scope.
func (s *Scope) Touches(state *State) bool {
	for _, a := range state.Applied() {
		for id := range a.Minions {
			if s.has(id) {
				return true
			}
		}
	}
	return false
}

// pass notes whether a step has passed, in a traversal that has a scope or none.
func (a *Applied) pass(passed bool, scope *Scope) {
	a.Passed = passed && scope == nil
	a.PassedWithin = ""
	if passed && scope != nil {
		a.PassedWithin = scope.Digest
	}
}

// has reports whether a version of a step is the last that was tried, and has passed as far as a scope reaches.
func (a *Applied) has(digest string, scope *Scope) bool {
	return a != nil && a.Digest == digest && (a.Passed || scope != nil && a.PassedWithin == scope.Digest)
}

// leftOut reports whether a step has passed within a scope that had none of its minions.
func (a *Applied) leftOut() bool {
	return a != nil && a.PassedWithin != "" && len(a.where(func(m Mark) bool { return m.Version == a.Digest })) == 0
}

// undoingOf returns the plan that undoes all of a nested workflow, within the traversal's scope.
func (t *Traversal) undoingOf(nested *State) *Plan {
	plan := Undoing(nested)
	plan.Scope = t.plan.Scope
	if t.plan.Reach == ReachAdopt {
		plan.Reach = ReachAdopt
	}
	return &plan
}
