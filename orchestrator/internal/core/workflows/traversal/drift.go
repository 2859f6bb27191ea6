package traversal

import (
	"slices"
	"sort"
	"strconv"
	"strings"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/batch/workflow"
	"github.com/brine/brine/orchestrator/internal/wire"
)

// A step may pass though some of its targets are down or have failed. Those minions are behind.
// Others may come to match its target later. Those are newcomers.

// A Reach says on which minions a traversal runs a step that has passed.
type Reach string

// The reaches.
const (
	ReachNone     Reach = ""
	ReachBehind   Reach = "behind"
	ReachMatching Reach = "matching" // Those that are behind, and the newcomers.
	// ReachAdopt is ReachMatching, but every step and undo is only recorded as done.
	ReachAdopt Reach = "adopt"
)

func (r Reach) takesNewcomers() bool { return r == ReachMatching || r == ReachAdopt }

// behind returns the targets of the last version that are not ok, within a scope.
func (a *Applied) behind(scope *Scope) []string {
	if a == nil {
		return nil
	}
	if a.Behind == nil && a.Provider == "" { // The marks are all that the first release has left to go by.
		return scope.Narrow(a.notUpToDate(a.Digest, a.Versions[a.Digest]))
	}
	return scope.Narrow(slices.Clone(a.Behind))
}

// behind returns the minions that are behind in any step, within a scope.
func (s *State) behind(scope *Scope) (ids []string) {
	for _, a := range s.Applied() {
		if a.Passed || a.PassedWithin != "" {
			ids = append(ids, a.behind(scope)...)
		}
	}
	return wire.SortedIDs(ids)
}

// noteBehind takes the outcomes of a job, which say nothing of the minions outside its scope.
func (a *Applied) noteBehind(was *Applied, outcomes map[batch.Outcome][]string, scope *Scope) {
	var ids []string
	if was != nil && was.Digest == a.Digest {
		ids = slices.DeleteFunc(was.behind(nil), scope.has)
	}
	for outcome, targets := range outcomes {
		if outcome != batch.OK && a.Provider == "" { // Borrowed machines have been given back.
			ids = append(ids, targets...)
		}
	}
	ids = wire.SortedIDs(ids)
	a.Behind = nil
	if !slices.Equal(a.behind(nil), ids) {
		a.Behind = append([]string{}, ids...)
	}
}

// mends reports whether a step that has passed is to run again, on minions that are behind.
func (t *Traversal) mends(k *task) bool {
	if t.plan.Reach == ReachNone {
		return false
	}
	a := t.state.Steps[k.name]
	if k.step.Definition != nil {
		return len(a.Nested.behind(t.plan.Scope)) > 0
	}
	return len(a.behind(t.plan.Scope)) > 0
}

// seeksNewcomers reports whether a step is launched even if it has passed, since only its target can tell.
func (t *Traversal) seeksNewcomers(k *task) bool {
	return t.plan.Reach.takesNewcomers() && k.step.Nodes == nil
}

// launchFor returns the launch of a resolved step that has a target.
func (t *Traversal) launchFor(k *task, s workflow.Step) Launch {
	was := t.state.Steps[k.name]
	digest := digestOf(s)
	launch := t.newLaunch(k, s)
	launch.Spec = s.Spec
	launch.was = was
	launch.Except = was.okWith(digest)
	if s.Subset > 0 {
		launch.First = was.notUpToDate(digest, versionOf(s))
	}
	launch.WatchesValues = t.watchesValues(k)
	if was.has(digest, t.plan.Scope) && !t.seeksNewcomers(k) && (t.mends(k) || launch.WatchesValues) {
		launch.Among = append([]string{}, was.behind(t.plan.Scope)...)
	}
	return launch
}

// WithoutRebuilt takes for a newcomer each minion that has enrolled anew since the step ran on it.
func (l Launch) WithoutRebuilt(enrolled func(id string) time.Time) Launch {
	l.Except = slices.DeleteFunc(slices.Clone(l.Except), func(id string) bool {
		ran := l.was.Minions[id].At
		return ran != 0 && enrolled(id).UnixMicro() > ran
	})
	return l
}

// Budgets returns the spec's rules for a job on so many targets. A percent also counts the minions
// that are ok already, so a step is judged the same whether it runs on all its targets or on the last few.
func (l Launch) Budgets(targets int) batch.Rules {
	rules := l.Spec.Rules
	all := targets + len(l.Scope.Narrow(slices.Clone(l.Except)))
	settle := func(limit *batch.Limit, outcome batch.Outcome) {
		if !strings.HasSuffix(string(*limit), "%") {
			return
		}
		isTooMany := func(n int) bool { return !l.Spec.Passes(batch.Counts{outcome: n, batch.OK: all - n}) }
		*limit = batch.Limit(strconv.Itoa(sort.Search(all+1, isTooMany) - 1))
	}
	settle(&rules.MaxFailures, batch.Failed)
	settle(&rules.MaxDown, batch.Down)
	return rules
}
