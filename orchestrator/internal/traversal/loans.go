package traversal

import (
	"cmp"
	"slices"

	"github.com/brine/brine/batch"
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
		if loan.Provider = cmp.Or(loan.Provider, need.Provider); need.step.Hold && !need.Kept {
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
	return t.state.Steps[k.name].has(digest) && (!k.step.Hold || !slices.ContainsFunc(k.dependents, func(next *task) bool {
		s, err := next.step.Resolve(t.lookUp)
		return err != nil || !t.keeps(next, digestOf(s))
	}))
}
