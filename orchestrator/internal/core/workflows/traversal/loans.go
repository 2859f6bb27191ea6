package traversal

import (
	"cmp"
	"slices"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
)

// A Loan is what a step borrows.
type Loan struct {
	batch.Nodes
	// Beside are the jobs of the steps that it needs, which hold their machines until it has ended.
	Beside []string `json:"beside,omitempty"`
}

// loan prefers the provider of the first step that a step needs and that has had one.
func (t *Traversal) loan(k *task) *Loan {
	loan := &Loan{Nodes: *k.step.Nodes}
	for _, name := range k.step.Needs {
		need := t.tasks[name]
		loan.Provider = cmp.Or(loan.Provider, need.Provider)
		if need.step.Hold && !need.Kept {
			loan.Beside = append(loan.Beside, need.JID)
		}
	}
	return loan
}

// Holds reports whether a step that has ended is to keep its machines.
func (t *Traversal) Holds(step string) bool {
	k := t.tasks[step]
	return k != nil && k.step != nil && k.step.Hold && k.Status == batch.StatusSuccess &&
		slices.ContainsFunc(k.dependents, func(next *task) bool { return !next.Status.Ended() })
}

// keeps reports whether a step has done its work. One that holds its machines for others
// has given them back since, so it runs again if any of those, as things stand, is to.
func (t *Traversal) keeps(k *task, digest string) bool {
	if !t.state.Steps[k.name].has(digest, t.plan.Scope) {
		return false
	}
	return !k.step.Hold || !slices.ContainsFunc(k.dependents, t.isToRun)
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
