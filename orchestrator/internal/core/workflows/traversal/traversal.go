// Package traversal decides which steps of a workflow run next.
//
// A [Traversal] takes the machines from one [State] to a [Plan]: it runs each
// step that is new, changed or has not passed, once, when all that it needs has
// passed, and then undoes what the plan no longer has. Running a workflow afresh,
// retrying, rolling back and destroying differ only in their state and plan.
//
// It does no I/O and reads no clock. The caller tells it what has become of its
// steps' jobs, calls [Traversal.Step], stores the changes, and only then launches.
// One that is rebuilt from any prefix of its changes carries on.
package traversal

import (
	"fmt"
	"iter"
	"maps"
	"slices"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/batch/target"
	"github.com/brine/brine/batch/workflow"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/wire"
)

// rollbackKey names the task that converges to the fallback. No step can have it.
const rollbackKey = "(rollback)"

// NothingToRollBack explains a rollback that keeps every step.
const NothingToRollBack = "there is nothing to roll back, as the machines have this version; " +
	"for an earlier one see `brine flow history`, and give `--to previous` or `--to JID`"

// Effects are what a step asks of the caller: store Changes, then answer each launch
// with [Traversal.Launched] or, if it makes no job, with [Traversal.Ended].
type Effects struct {
	Changes  []Change
	Launches []Launch
}

// A Launch asks for a child job: a batch by Spec, or a workflow by Plan.
type Launch struct {
	Step string
	Spec batch.Spec
	// Except are left out of the spec's targets. Only, if set, stands in place of them.
	Except, Only []string
	// First are those that a subset must have, however many they are, since an earlier version is on them.
	First []string
	// Among, if set, are the only matches that it is for.
	Among []string
	// Loan stands in place of the spec's target.
	Loan *batch.Nodes
	Plan *Plan
	// Priority is nil if it is the workflow's.
	Priority *int
	// Scope narrows the spec's targets, before a subset is chosen from them.
	Scope *Scope
	// WatchesValues says that [Launch.WithOutdated] applies.
	WatchesValues bool
	// Rollback says that the spec is an old one, whose target is to mean what it did.
	Rollback bool
	// Adopt says that the spec is not to be run, and that its targets are to be reported as ok.
	Adopt bool

	was *Applied
}

// Unfinished returns the minions on which the step has run and not succeeded.
func (l Launch) Unfinished() []string { return l.was.where(func(m Mark) bool { return !m.OK }) }

// Choose returns those of the matches that a step is to run on. If it has a subset, it completes that with the
// first that are up.
func (l Launch) Choose(matches []string, up func(id string) bool) (ids []string) {
	among := func(sorted []string, id string) bool {
		_, found := slices.BinarySearchFunc(sorted, id, batch.CompareIDs)
		return found
	}
	room := int(l.Spec.Subset) - len(l.Except) - len(l.First)
	for _, id := range matches {
		switch {
		case among(l.Except, id), !l.Scope.has(id), l.Among != nil && !among(l.Among, id):
		case l.Spec.Subset == 0 || among(l.First, id):
			ids = append(ids, id)
		case room > 0 && up(id):
			ids = append(ids, id)
			room--
		}
	}
	return ids
}

// A Traversal is not safe for concurrent use. Its work per step does not grow with the number of steps.
type Traversal struct {
	plan       Plan
	state      *State
	referenced map[string]bool

	tasks   map[string]*task
	order   []*task
	ready   []*task   // May have some that have started since.
	left    int       // The tasks of this phase that have not passed: the steps, or one rank of undos.
	undos   [][]*task // The ranks that are still to come, once the steps have passed.
	undoing bool
	running int
	changes []Change
	toRun   map[*task]bool // What is known of that since a step last ended.
	overlap

	begun, paused, closed bool
	halt                  Halt
	ending                batch.Status // What it will end as, if it has halted.
	reason                batch.Reason // Why it has halted, paused or ended.
	failure               batch.Reason // The first that happened.
	failedStep            string       // The step in which it did.
	done                  bool
	counts                batch.Counts
	unconfirmed           []string
}

// A task is a step, the undoing of one version of a step, or the rollback.
type task struct {
	key, name string
	step      *workflow.Step // Nil unless it is a step.
	version   string         // To be undone; empty for a nested workflow.
	depth     int
	rank      Rank // Of an undo.

	needs      int // That have not passed.
	dependents []*task
	needFailed bool // One that it needs has failed.
	bus.StepRecord
}

// New returns the traversal for a plan.
func New(plan Plan) *Traversal {
	t := &Traversal{
		plan:       plan,
		state:      plan.Base,
		referenced: plan.Workflow.Referenced(),
		tasks:      map[string]*task{},
		toRun:      map[*task]bool{},
		counts:     batch.Counts{},
	}
	for depth, stage := range plan.Workflow.Stages() {
		for _, name := range stage {
			k := t.add(&task{key: name, name: name, step: plan.Workflow.Steps[name], depth: depth})
			for _, need := range k.step.Needs {
				k.needs++
				t.tasks[need].dependents = append(t.tasks[need].dependents, k)
			}
			if k.needs == 0 {
				t.ready = append(t.ready, k)
			}
		}
	}
	t.left = len(t.order)
	return t
}

func (t *Traversal) add(k *task) *task {
	k.Status = bus.StepPending
	t.tasks[k.key] = k
	t.order = append(t.order, k)
	return k
}

// Begin lets the steps start, from a state or, with nil, from the plan's. Only the first call counts.
func (t *Traversal) Begin(base *State) {
	if !t.begun && t.halt == 0 {
		t.record(Change{Change: batch.Change{Kind: Begun}, Detail: Detail{State: base}})
	}
}

// Step acts on all that the traversal has been told.
func (t *Traversal) Step() (fx Effects) {
	for len(t.ready) > 0 && t.mayStart(t.ready[0]) {
		k := t.ready[0]
		t.ready = t.ready[1:]
		if k.Status == bus.StepPending {
			fx.Launches = append(fx.Launches, t.start(k)...)
		}
	}
	stopped := t.halt > 0 || t.failed()
	if stopped && !t.closed {
		t.closePending()
	}
	closed := func(l Launch) bool { return t.tasks[l.Step].Status != bus.StepPending }
	fx.Launches = slices.DeleteFunc(fx.Launches, closed)
	switch k := t.tasks[rollbackKey]; {
	case t.done || t.running+len(t.awaited) > 0:
	case k != nil && k.Status == bus.StepPending && t.halt == 0:
		if !t.paused {
			fallback := *t.plan.Fallback
			fallback.Base = t.State()
			fallback.Scope = t.plan.Scope
			fx.Launches = append(fx.Launches, Launch{Step: rollbackKey, Plan: &fallback})
		}
	case stopped || t.begun && t.left == 0:
		t.finish()
	}
	if t.plan.Test {
		asTests(fx.Launches)
	}
	fx.Changes = t.changes
	t.changes = nil
	return fx
}

func (t *Traversal) mayStart(k *task) bool {
	return t.begun && !t.paused && t.halt == 0 && (!t.failed() || k.key == rollbackKey)
}

// Wants reports whether a launch may still be made. If it only has to wait, it is asked for again.
func (t *Traversal) Wants(step string) bool {
	k := t.tasks[step]
	if k == nil || k.Status != bus.StepPending {
		return false
	}
	if !t.mayStart(k) {
		t.ready = append(t.ready, k)
	}
	return t.mayStart(k)
}

// Launched tells the traversal that a step has a job. It may be told again, as after a restart.
func (t *Traversal) Launched(step, jid string) {
	if k := t.tasks[step]; k != nil && k.Status == bus.StepPending {
		t.record(k.change(bus.StepRecord{JID: jid, Status: batch.StatusRunning}))
	}
}

// closePending ends the tasks that will not start, but for a rollback that still may.
func (t *Traversal) closePending() {
	t.closed = true
	for _, k := range t.order { // Each comes after those that it needs.
		record := recordOf(batch.StatusCanceled, batch.ReasonOtherStepFailed, "not started, as another step failed")
		switch {
		case k.Status != bus.StepPending, k.key == rollbackKey && t.halt == 0:
			continue
		case k.needFailed:
			record = recordOf(batch.StatusError, batch.ReasonNeedFailed, "preceding step failed")
		case t.halt > 0:
			record = recordOf(batch.StatusCanceled, t.reason.Code, "not started: "+t.reason.Text)
		}
		t.record(k.change(record))
	}
}

func (t *Traversal) finish() {
	var done Change
	switch {
	case t.halt > 0:
		done = changeFor(batch.Done, batch.Reason{Code: t.reason.Code, Text: t.explainFailure()})
		done.Status = t.ending
	case t.failed():
		done = changeFor(batch.Done, batch.Reason{Code: t.failure.Code, Text: t.explainFailure()})
		done.Status = batch.StatusError
	default:
		done = changeFor(batch.Done, batch.Reason{Code: batch.ReasonAllOK, Text: t.tally()})
		done.Status = batch.StatusSuccess
	}
	done.Record.Counts = t.Counts()
	done.Unconfirmed = wire.SortedIDs(t.unconfirmed)
	t.record(done)
}

func (t *Traversal) tally() string {
	var ran, kept, undone, untested int
	for _, k := range t.order {
		switch {
		case k.step == nil:
			undone++
		case k.Kept:
			kept++
		case k.ReasonCode == batch.ReasonNotTested:
			untested++
		default:
			ran++
		}
	}
	tally := fmt.Sprintf("%d run, %d kept, %d undone", ran, kept, undone)
	if t.plan.Reach == ReachAdopt {
		tally = fmt.Sprintf("%d adopted, %d kept, nothing run", ran+undone, kept)
	}
	if t.plan.Test {
		tally = fmt.Sprintf("%d tested, %d not tested, %d kept, nothing changed", ran+undone, untested, kept)
	}
	if t.plan.Scope != nil {
		tally += ", within a limit"
	}
	if t.plan.Rollback && anyReadsValues(&t.plan.Workflow) {
		tally += "; data and secrets are not rolled back"
	}
	if behind := t.state.behind(t.plan.Scope); len(behind) > 0 {
		tally += "; not ok on " + target.Names(behind)
	} else if t.plan.Rollback && !t.plan.Defer && ran+undone == 0 {
		tally += "; " + NothingToRollBack
	}
	return tally
}

// State returns what is on the machines, as far as the steps that have ended say.
func (t *Traversal) State() *State { return t.state.clone() }

// Begun reports whether any step may have started.
func (t *Traversal) Begun() bool { return t.begun }

// Counts adds up the minions of the steps that have ended.
func (t *Traversal) Counts() batch.Counts { return maps.Clone(t.counts) }

// Steps yields the steps in an order in which they could run, and then the undos so far.
func (t *Traversal) Steps() iter.Seq[bus.NamedStep] {
	return func(yield func(bus.NamedStep) bool) {
		for _, k := range t.order {
			if !yield(bus.NamedStep{Name: k.key, StepRecord: k.StepRecord}) {
				return
			}
		}
	}
}
