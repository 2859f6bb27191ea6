package traversal

import (
	"slices"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/batch/workflow"
)

// A minion is outdated in a step if the step would now give it other data or secrets than it had then.
// An apply runs the step there again. A rollback does not, since it has only the new values, which may be the fault.

func readsValues(spec *batch.Spec) bool {
	reads := func(c batch.Call) bool { return c.ReadsData() || len(c.EnvFrom) > 0 }
	return slices.ContainsFunc(spec.MainCalls(), reads)
}

func anyReadsValues(w *workflow.Workflow) bool {
	for _, spec := range w.Batches() {
		if readsValues(spec) {
			return true
		}
	}
	return false
}

// watchesValues reports whether a step is launched even if it has passed, since only the catalog can tell.
func (t *Traversal) watchesValues(k *task) bool {
	switch {
	case t.plan.Reach == ReachNone || t.plan.Rollback:
		return false
	case k.step.Definition != nil:
		return anyReadsValues(k.step.Definition)
	default:
		return readsValues(&k.step.Spec)
	}
}

// WithOutdated has a launch also run on those of its matches that are outdated, and returns those.
func (l Launch) WithOutdated(matches []string, valuesNow func(id string) string) (_ Launch, outdated []string) {
	isMatch := setOf(matches)
	var upToDate []string
	for _, id := range l.Except {
		had := l.was.Minions[id].Values // The first release has noted none.
		if isMatch[id] && had != "" && had != valuesNow(id) {
			outdated = append(outdated, id)
		} else {
			upToDate = append(upToDate, id)
		}
	}
	l.Except = upToDate
	if l.Among != nil && outdated != nil {
		l.Among = sortedIDs(slices.Concat(l.Among, outdated))
	}
	if l.Spec.Subset > 0 {
		l.First = sortedIDs(slices.Concat(l.First, outdated))
	}
	return l, outdated
}
