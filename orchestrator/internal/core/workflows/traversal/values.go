package traversal

import (
	"slices"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/batch/workflow"
	"github.com/brine/brine/orchestrator/internal/wire"
)

// A minion is outdated in a step if the step would now give it other data or secrets than it had then.
// An apply runs the step there again, and so does the retry of a step that has failed.
// A rollback does not, since it has only the new values, which may be the fault.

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

func stepReadsValues(step *workflow.Step) bool {
	if step.Definition != nil {
		return anyReadsValues(step.Definition)
	}
	return readsValues(&step.Spec)
}

// watchesValues reports whether a step is launched even if it has passed, since only the catalog can tell.
func (t *Traversal) watchesValues(k *task) bool {
	was := t.state.Steps[k.name]
	isRetried := was != nil && !was.Passed && was.PassedWithin == ""
	if t.plan.Rollback || t.plan.Reach == ReachNone && !isRetried {
		return false
	}
	return stepReadsValues(k.step) && !t.usesBorrowed(k)
}

// usesBorrowed reports whether a step refers to machines that another has borrowed, and may have given back.
func (t *Traversal) usesBorrowed(k *task) (uses bool) {
	_, _ = k.step.Resolve(func(ref workflow.Reference) (any, error) { // Only the references matter here.
		uses = uses || ref.Part == "minions" && t.plan.Workflow.Steps[ref.Step].Nodes != nil
		return "", nil
	})
	return uses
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
		l.Among = wire.SortedIDs(slices.Concat(l.Among, outdated))
	}
	if l.Spec.Subset > 0 {
		l.First = wire.SortedIDs(slices.Concat(l.First, outdated))
	}
	return l, outdated
}

// keepOutdated has the minions stay behind that are so for their values, which a rollback has not given them.
func (a *Applied) keepOutdated(was *Applied, reached map[string]bool) {
	isMended := func(id string) bool { return reached[id] || !a.Minions[id].OK || a.Minions[id].Values == "" }
	if was == nil || was.Digest != a.Digest {
		return
	}
	if outdated := slices.DeleteFunc(was.behind(nil), isMended); len(outdated) > 0 {
		a.Behind = wire.SortedIDs(append(a.behind(nil), outdated...))
	}
}
