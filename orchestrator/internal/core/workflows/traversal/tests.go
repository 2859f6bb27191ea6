package traversal

import (
	"github.com/brine/brine/batch"
	"github.com/brine/brine/batch/workflow"
)

// whyNotTested says why a test must leave a step out, if it must.
func (t *Traversal) whyNotTested(k *task) (why string) {
	if k.step.Nodes != nil {
		return "not tested, as it borrows machines"
	}
	_, _ = k.step.Resolve(func(ref workflow.Reference) (any, error) { // Only the references matter here.
		other := t.tasks[ref.Step]
		if other != nil && !other.Kept && (ref.Part != "minions" || other.ReasonCode == batch.ReasonNotTested) {
			why = "not tested, as it needs what the step " + ref.Step + " would return"
		}
		return "", nil
	})
	return why
}

// asTests makes a test of each launch.
func asTests(launches []Launch) {
	for i := range launches {
		launches[i].Spec.Test = true
		if plan := launches[i].Plan; plan != nil {
			plan.Test = true
		}
	}
}
