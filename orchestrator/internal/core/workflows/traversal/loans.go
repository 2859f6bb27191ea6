package traversal

import (
	"cmp"
	"slices"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
)

// loan returns what a step borrows. It prefers the provider of the first step that it needs and that has had one.
func (t *Traversal) loan(k *task) *batch.Nodes {
	wanted := *k.step.Nodes
	for _, name := range k.step.Needs {
		wanted.Provider = cmp.Or(wanted.Provider, t.tasks[name].Provider)
	}
	return &wanted
}

// HeldFor returns the steps for which a step that has ended is to keep its machines, if any.
func (t *Traversal) HeldFor(step string) (dependents []bus.StepRecord) {
	k := t.tasks[step]
	if k == nil || k.step == nil || !k.step.Hold || k.Status != batch.StatusSuccess {
		return nil
	}
	for _, next := range k.dependents {
		if !next.Status.Ended() {
			dependents = append(dependents, next.StepRecord)
		}
	}
	return dependents
}

// keeps reports whether a step has done its work.
func (t *Traversal) keeps(k *task, digest string) bool {
	return t.state.Steps[k.name].has(digest, t.plan.Scope) && !t.mends(k) && !t.mustHoldAgain(k)
}

// mustHoldAgain reports whether a step holds its machines for others, of which any, as things stand, is to run.
// It has given the machines back since it passed.
func (t *Traversal) mustHoldAgain(k *task) bool {
	return k.step.Hold && slices.ContainsFunc(k.dependents, t.isToRun)
}

func (t *Traversal) isToRun(k *task) bool {
	if _, known := t.toRun[k]; !known {
		s, err := k.step.Resolve(t.lookUp)
		t.toRun[k] = err != nil || !t.keeps(k, digestOf(s))
	}
	return t.toRun[k]
}

// AwaitsSteps reports whether nothing more can start until a step that has a job ends.
func (t *Traversal) AwaitsSteps() bool {
	ready := func(k *task) bool { return k.Status == bus.StepPending && k.needs == 0 }
	return t.running > 0 && !slices.ContainsFunc(t.order, ready)
}
