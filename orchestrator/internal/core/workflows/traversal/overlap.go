package traversal

import (
	"cmp"
	"maps"
	"slices"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/batch/workflow"
)

// A traversal may begin beside the one that it supersedes, while that one's last steps are running.
// Those steps are awaited: a step of the same name waits for its namesake, and then inherits what that has left.
// The steps that they need, in either definition, are upstream: those wait for all of them, unless they are kept.

// Inherited says that the earlier traversal's Step has ended, and has left Applied.
const Inherited batch.ChangeKind = "inherited"

// overlap is what a traversal still has to do with the one before it.
type overlap struct {
	awaited, upstream map[string]bool
	parked            []*task // They were ready, and have to wait.
}

func setOf(names []string) map[string]bool {
	set := make(map[string]bool, len(names))
	for _, name := range names {
		set[name] = true
	}
	return set
}

// runningSteps returns the names of the tasks that are running, undos too.
func (t *Traversal) runningSteps() (names []string) {
	for _, k := range t.order {
		if k.Status == batch.StatusRunning {
			names = append(names, k.key)
		}
	}
	return names
}

// upstreamOf returns the steps that some steps need in any of some definitions, directly or not.
func upstreamOf(names []string, definitions ...*workflow.Workflow) map[string]bool {
	upstream := map[string]bool{}
	for todo := slices.Clone(names); len(todo) > 0; todo = todo[1:] {
		for _, w := range definitions {
			for _, need := range cmp.Or(w.Steps[todo[0]], new(workflow.Step)).Needs {
				if !upstream[need] {
					upstream[need] = true
					todo = append(todo, need)
				}
			}
		}
	}
	return upstream
}

// LeavesRoomFor reports whether the next plan has any step that is independent of all that are running.
// If that plan lacks a step that is running, it may have the same work under another name, and so has none.
func (t *Traversal) LeavesRoomFor(next *Plan) bool {
	running := t.runningSteps()
	isGone := func(name string) bool { return next.Workflow.Steps[name] == nil }
	if len(running) == 0 || slices.ContainsFunc(running, isGone) {
		return false
	}
	upstream := upstreamOf(running, &t.plan.Workflow, &next.Workflow)
	downstream := setOf(running)
	for _, name := range slices.Concat(next.Workflow.Stages()...) {
		isDownstream := func(need string) bool { return downstream[need] }
		downstream[name] = downstream[name] || slices.ContainsFunc(next.Workflow.Steps[name].Needs, isDownstream)
		if !downstream[name] && !upstream[name] {
			return true
		}
	}
	return false
}

// BeginBeside is [Traversal.Begin] from the state of a traversal that has halted and [Traversal.LeavesRoomFor] this.
// It does nothing if that has no step running, and so is about to end.
func (t *Traversal) BeginBeside(earlier *Traversal) {
	running := earlier.runningSteps()
	if t.begun || t.halt > 0 || len(running) == 0 {
		return
	}
	upstream := slices.Sorted(maps.Keys(upstreamOf(running, &earlier.plan.Workflow, &t.plan.Workflow)))
	t.record(Change{batch.Change{Kind: Begun}, Detail{State: earlier.State(), Awaited: running, Upstream: upstream}})
}

// InheritEnded takes over what the awaited steps that have ended have left. It leaves the last of them to
// [Traversal.InheritRest], so that this traversal cannot end before the earlier one.
func (t *Traversal) InheritEnded(earlier *Traversal) {
	if earlier.running > 0 {
		t.inherit(earlier.state, func(name string) bool { return earlier.tasks[name].Status.Ended() })
	}
}

// InheritRest takes over the rest from the state that the earlier traversal has ended with.
func (t *Traversal) InheritRest(left *State) {
	if len(t.awaited) > 0 {
		t.inherit(left.clone(), func(string) bool { return true })
	}
}

func (t *Traversal) inherit(from *State, hasEnded func(name string) bool) {
	for _, name := range slices.Sorted(maps.Keys(t.awaited)) {
		if hasEnded(name) {
			t.record(Change{batch.Change{Kind: Inherited}, Detail{Step: name, Applied: from.Steps[name]}})
		}
	}
}

func (t *Traversal) applyInherited(d Detail) {
	if d.Applied != nil {
		t.put(d.Step, d.Applied)
	}
	clear(t.toRun)
	delete(t.awaited, d.Step)
	if len(t.awaited) == 0 {
		t.upstream = nil
	}
	t.ready = append(t.ready, t.parked...)
	t.parked = nil
}
