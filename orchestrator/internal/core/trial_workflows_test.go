package core

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/batch/workflow"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/core/workflows"
	"github.com/brine/brine/orchestrator/internal/core/workflows/traversal"
	"github.com/brine/brine/orchestrator/internal/journal"
)

// TestSimulationOfWorkflows applies, rolls back, destroys, pauses and cancels random graphs, some within a limit,
// on minions that fail at random. A judge reads the journal.
// In the end one more apply must leave just its definition on the machines.
func TestSimulationOfWorkflows(t *testing.T) {
	cases := append([]string{"kept", "nested", "beside"}, flowCases...)
	runTrials(t, "workflows", 0, cases, func(tr *trial) scenario {
		tr.turnLength = 20 * time.Millisecond
		tr.opts.Queue.Places = 2
		tr.opts.AllRead = func(int) bool { return true }
		return &flowTrial{trial: tr, machines: map[string]string{}, jobs: map[string]*judgedJob{}}
	})
}

var flowMinions = []string{"a", "b", "c"}

type flowTrial struct {
	allPresent
	*trial
	// machines has the version of each step that is on each minion, under "STEP on MINION".
	machines map[string]string

	// What the judge has read.
	jobs  map[string]*judgedJob
	roots []string
}

func (tr *flowTrial) arrives() bool                { return tr.IntN(4) > 0 }
func (tr *flowTrial) fleetWrites() []journal.Write { return nil }
func (tr *flowTrial) recovering()                  {}

func (tr *flowTrial) run() {
	for range 150 {
		tr.disturb()
		tr.turn()
	}
	tr.calm = true
	last := tr.graph("", 2)
	want := map[string]string{}
	addExpected(last, want)
	if tr.IntN(2) == 0 {
		tr.applyWithin(last, pick(tr.Rand, flowMinions...), want)
	}
	jid := tr.submit(bus.OpApply, last, nil)
	tr.settle()
	if status := tr.jobs[jid].status; status != batch.StatusSuccess || !maps.Equal(tr.machines, want) {
		tr.failf("the last apply ended as %s, and left\n%v\nand not\n%v", status, tr.machines, want)
	}

	calls := len(tr.ledger)
	tr.recover()
	tr.submit(bus.OpApply, last, nil)
	tr.settle()
	if len(tr.ledger) != calls {
		tr.failf("the same apply again made %d calls", len(tr.ledger)-calls)
	}

	tr.submit(bus.OpDestroy, &workflow.Workflow{}, nil)
	tr.settle()
	if names := tr.core.Workflows.List(); len(tr.machines)+len(names) > 0 {
		tr.failf("the destroy left %v, and %d names", tr.machines, len(names))
	}
}

// applyWithin checks that an apply which is limited to one minion leaves just its definition there.
func (tr *flowTrial) applyWithin(w *workflow.Workflow, id string, want map[string]string) {
	there := func(machines map[string]string) map[string]string {
		machines = maps.Clone(machines)
		maps.DeleteFunc(machines, func(what, _ string) bool { return !strings.HasSuffix(what, " on "+id) })
		return machines
	}
	jid := tr.submit(bus.OpApply, w, traversal.NewScope(batch.Target{id}, nil, []string{id}))
	tr.settle()
	if status := tr.jobs[jid].status; status != batch.StatusSuccess || !maps.Equal(there(tr.machines), there(want)) {
		tr.failf("the limited apply ended as %s, and left\n%v\nand not\n%v", status, there(tr.machines), there(want))
	}
}

func addExpected(w *workflow.Workflow, machines map[string]string) {
	for _, s := range w.Steps {
		if s.Definition != nil {
			addExpected(s.Definition, machines)
		}
		for _, id := range s.Target {
			machines[fmt.Sprint(s.Arg[0], " on ", id)] = fmt.Sprint(s.Arg[1])
		}
	}
}

// settle resumes what is paused, and turns until every job has ended.
func (tr *flowTrial) settle() {
	for range 2000 {
		for _, root := range tr.roots {
			_, _ = tr.core.Jobs.Resume(tr.now, "", bus.ResumeRequest{JID: root}) // For most it is too late.
		}
		tr.turn()
		if tr.core.Queue.Len() == 0 || tr.err != nil {
			return
		}
	}
	unfinished, _ := tr.core.Queue.List("", 100)
	tr.failf("these never end: %+v", unfinished)
}

func (tr *flowTrial) locks() []batch.Lock {
	return pick(tr.Rand, [][]batch.Lock{{"x"}, {"y", "x:shared"}, {"y"}, nil, nil, nil, nil}...)
}

// graph draws from few names, versions and targets, so that one definition has much in common with the next.
func (tr *flowTrial) graph(prefix string, depth int) *workflow.Workflow {
	w := &workflow.Workflow{Name: "shop", Steps: map[string]*workflow.Step{}}
	w.Locks = tr.locks()
	w.RollbackOnFailure = tr.IntN(3) == 0
	var earlier []string
	for _, i := range tr.Perm(5)[:2+tr.IntN(3)] {
		name := fmt.Sprint("s", i)
		s := &workflow.Step{}
		s.Needs = slices.DeleteFunc(slices.Clone(earlier), func(string) bool { return tr.IntN(2) == 0 })
		s.Locks = tr.locks()
		if i == 0 && depth > 1 && tr.IntN(4) > 0 {
			s.Definition = tr.graph(prefix+name+"/", depth-1)
		} else {
			s.Target = flowMinions[tr.IntN(5)/4:][:2]
			s.TargetType = "list"
			s.Batch = []batch.Size{"", "1"}[i%2]
			s.MaxFailures = []batch.Limit{"", "", "1"}[i%3]
			s.Call = batch.Call{Fun: "put", Arg: []any{prefix + name, fmt.Sprint("v", tr.IntN(5)/4)}}
			s.Undo = &batch.Spec{Call: batch.Call{Fun: "remove", Arg: []any{prefix + name}}}
		}
		w.Steps[name] = s
		earlier = append(earlier, name)
	}
	if err := w.Validate(); err != nil {
		tr.t.Fatal(err)
	}
	return w
}

// scope draws none, or one or two minions.
func (tr *flowTrial) scope() *traversal.Scope {
	if tr.IntN(3) > 0 {
		return nil
	}
	first := tr.IntN(len(flowMinions))
	last := min(first+tr.IntN(2), len(flowMinions)-1)
	return traversal.NewScope(batch.Target{"some"}, nil, flowMinions[first:last+1])
}

func (tr *flowTrial) submit(op bus.Op, w *workflow.Workflow, scope *traversal.Scope) string {
	plan := traversal.Plan{Workflow: *w, Scope: scope}
	plan.Reach = pick(tr.Rand, traversal.ReachBehind, traversal.ReachMatching)
	jid, err := tr.submitFlow(bus.FlowInfo{Op: op, Name: "shop"}, plan)
	refusal, refused := errors.AsType[*bus.Error](err)
	if notApplied := refused && refusal.Code == bus.CodeNotFound; tr.calm || !notApplied {
		tr.must(err)
	}
	return jid
}

func (tr *flowTrial) disturb() {
	var jid string
	table := tr.core.Jobs
	if live := table.InMemory(); len(live) > 0 {
		jid = pick(tr.Rand, live...)
	}
	// It may be too late to steer.
	switch n := tr.IntN(200); {
	case n < 6 || jid == "" && n < 100:
		tr.submit(bus.OpApply, tr.graph("", 2), tr.scope())
	case n < 8:
		tr.submit(bus.OpRollback, &workflow.Workflow{}, nil)
	case n < 9:
		tr.submit(bus.OpDestroy, &workflow.Workflow{}, nil)
	case n < 11:
		_ = table.Cancel(tr.now, jid, "steered")
	case n < 12:
		_ = table.Kill(tr.now, jid, "steered")
	case n < 15:
		_ = table.Pause(tr.now, jid, "steered")
	case n < 40:
		_, _ = table.Resume(tr.now, "", bus.ResumeRequest{JID: jid})
	}
}

func (tr *flowTrial) planStep(l workflows.Launch) batch.Plan {
	ids := l.Choose(l.Spec.Target, func(string) bool { return true })
	if l.Only != nil {
		ids = l.Only
	}
	plan, _ := l.Spec.Plan(ids, batch.Tuning{Timeout: batch.Duration(time.Second)}, 1)
	plan.PingTimeout = 0
	return plan
}

// obey is a minion whose calls are instant.
func (tr *flowTrial) obey(id string, order bus.Order) {
	key := order.JID + id
	if order.Dispatch != nil && tr.ledger[key] == nil {
		tr.ledger[key] = tr.execute(id, order.Dispatch.Call)
	}
	state := bus.StateUnseen
	if tr.ledger[key] != nil {
		state = bus.StateFinished
	} else if order.Withdraw {
		state = bus.StateWithdrawn
	}
	tr.report(id, bus.KindProbe, order, state, tr.ledger[key])
}

// execute runs a call. A call that fails may have done its work all the same.
func (tr *flowTrial) execute(id string, call batch.Call) *bus.Result {
	result := &bus.Result{Return: []byte("null")}
	if !tr.calm && tr.IntN(15) == 0 {
		result.Retcode = 1
	}
	if result.Retcode != 0 && tr.IntN(2) == 0 {
		return result
	}
	what := fmt.Sprint(call.Arg[0], " on ", id)
	if call.Fun == "put" {
		tr.machines[what] = fmt.Sprint(call.Arg[1])
	} else {
		delete(tr.machines, what)
	}
	return result
}
