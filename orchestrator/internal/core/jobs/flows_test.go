package jobs

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/batch/workflow"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/core/effects"
	"github.com/brine/brine/orchestrator/internal/core/workflows/traversal"
)

var seeds = flag.Uint64("seeds", 200, "how many seeds to simulate")

// TestSimulationOfWorkflows applies, rolls back, destroys, pauses and cancels random graphs, some within a limit,
// on minions that fail at random, and recovers the board from any prefix of its last writes.
// A judge reads the journal. In the end one more apply must leave just its definition on the machines.
func TestSimulationOfWorkflows(t *testing.T) {
	reached, transcript := map[string]int{}, newTranscript()
	for seed := range *seeds {
		tr := &flowTrial{
			Rand: rand.New(rand.NewPCG(seed, 0)), t: t, now: time.Unix(1e9, 0), reached: reached, transcript: transcript,
			jobs: map[string]*judgedJob{}, machines: map[string]string{}, ledger: map[string]*bus.Result{},
		}
		if tr.run(); tr.err != nil {
			t.Fatalf("seed %d: %v", seed, tr.err)
		}
		transcript.endSeed(seed)
	}
	transcript.check(t, "workflows")
	for _, want := range []string{"kept", "undo", "rolled back", "superseded", "preceding step failed", "nested", "no minion is left", "waiting", "paused", "within a limit"} {
		if reached[want] == 0 {
			t.Errorf("no trial reaches %q", want)
		}
	}
}

var flowMinions = []string{"a", "b", "c"}

type flowTrial struct {
	*rand.Rand
	t          *testing.T
	now        time.Time
	journal    records
	board      *Board
	decided    effects.Turn
	transcript *transcript
	pending    []func() // Answers that are on their way to this board.
	calm       bool

	// machines has the version of each step that is on each minion, under "STEP on MINION".
	machines map[string]string
	ledger   map[string]*bus.Result

	jobs    map[string]*judgedJob
	roots   []string
	reached map[string]int
	err     error
}

type judgedJob struct {
	Submission
	status   batch.Status
	admitted bool
	stopped  bool
	undoing  bool
	children map[string]bool
	passed   map[string]bool
}

func (tr *flowTrial) failf(format string, args ...any) {
	if tr.err == nil {
		tr.err = fmt.Errorf(format, args...)
	}
}

func (tr *flowTrial) run() {
	tr.recover()
	for range 150 {
		tr.disturb()
		tr.turn()
	}
	tr.calm = true
	last := tr.graph("", 2)
	want := map[string]string{}
	expected(last, want)
	if tr.IntN(2) == 0 {
		tr.applyWithin(last, flowMinions[tr.IntN(len(flowMinions))], want)
	}
	jid := tr.submit(bus.OpApply, last)
	tr.settle()
	if status := tr.jobs[jid].status; status != batch.StatusSuccess || !maps.Equal(tr.machines, want) {
		tr.failf("the last apply ended as %s, and left\n%v\nand not\n%v", status, tr.machines, want)
	}
	calls := len(tr.ledger)
	tr.recover()
	if tr.submit(bus.OpApply, last); tr.settle() && len(tr.ledger) != calls {
		tr.failf("the same apply again made %d calls", len(tr.ledger)-calls)
	}
	if tr.submit(bus.OpDestroy, &workflow.Workflow{}); tr.settle() && len(tr.machines)+len(tr.board.named) > 0 {
		tr.failf("the destroy left %v, and %d names", tr.machines, len(tr.board.named))
	}
}

// applyWithin checks that an apply which is limited to one minion leaves just its definition there.
func (tr *flowTrial) applyWithin(w *workflow.Workflow, id string, want map[string]string) {
	there := func(machines map[string]string) map[string]string {
		machines = maps.Clone(machines)
		maps.DeleteFunc(machines, func(what, _ string) bool { return !strings.HasSuffix(what, " on "+id) })
		return machines
	}
	jid := tr.submitWithin(bus.OpApply, w, traversal.NewScope(batch.Target{id}, nil, []string{id}))
	tr.settle()
	if status := tr.jobs[jid].status; status != batch.StatusSuccess || !maps.Equal(there(tr.machines), there(want)) {
		tr.failf("the limited apply ended as %s, and left\n%v\nand not\n%v", status, there(tr.machines), there(want))
	}
}

func expected(w *workflow.Workflow, machines map[string]string) {
	for _, s := range w.Steps {
		if s.Definition != nil {
			expected(s.Definition, machines)
		}
		for _, id := range s.Target {
			machines[fmt.Sprint(s.Arg[0], " on ", id)] = fmt.Sprint(s.Arg[1])
		}
	}
}

func (tr *flowTrial) settle() bool {
	for range 2000 {
		for _, root := range tr.roots {
			_ = tr.board.Resume(tr.now, bus.ResumeRequest{JID: root}) // For most it is too late.
		}
		if tr.turn(); tr.board.queue.Len() == 0 || tr.err != nil {
			return tr.err == nil
		}
	}
	items, _ := tr.board.Queue("", 100)
	tr.failf("these never end: %+v", items)
	return false
}

// graph draws from few names, versions and targets, so that one definition has much in common with the next.
func (tr *flowTrial) graph(prefix string, depth int) *workflow.Workflow {
	locks := func() []batch.Lock {
		return [][]batch.Lock{{"x"}, {"y", "x:shared"}, {"y"}, nil, nil, nil, nil}[tr.IntN(7)]
	}
	w := &workflow.Workflow{Name: "shop", Steps: map[string]*workflow.Step{}, Locks: locks(), RollbackOnFailure: tr.IntN(3) == 0}
	var earlier []string
	for _, i := range tr.Perm(5)[:2+tr.IntN(3)] {
		name := fmt.Sprint("s", i)
		s := &workflow.Step{Needs: slices.DeleteFunc(slices.Clone(earlier), func(string) bool { return tr.IntN(2) == 0 })}
		if s.Locks = locks(); i == 0 && depth > 1 && tr.IntN(4) > 0 {
			s.Definition = tr.graph(prefix+name+"/", depth-1)
		} else {
			s.Target, s.TargetType, s.Batch = flowMinions[tr.IntN(5)/4:][:2], "list", []batch.Size{"", "1"}[i%2]
			s.Call = batch.Call{Fun: "put", Arg: []any{prefix + name, fmt.Sprint("v", tr.IntN(5)/4)}}
			s.Undo = &batch.Spec{Call: batch.Call{Fun: "remove", Arg: []any{prefix + name}}}
		}
		w.Steps[name], earlier = s, append(earlier, name)
	}
	if err := w.Validate(); err != nil {
		tr.t.Fatal(err)
	}
	return w
}

func (tr *flowTrial) submit(op bus.Op, w *workflow.Workflow) string {
	return tr.submitWithin(op, w, nil)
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

func (tr *flowTrial) submitWithin(op bus.Op, w *workflow.Workflow, scope *traversal.Scope) string {
	flow := &Flow{bus.FlowInfo{Op: op, Name: "shop"}, traversal.Plan{Workflow: *w, Scope: scope}}
	jid, err := tr.board.SubmitFlow(tr.now, RequestOf("", "", nil), Submission{Flow: flow}, "")
	if refusal, refused := errors.AsType[*bus.Error](err); err != nil && (tr.calm || !refused || refusal.Code != bus.CodeNotFound) {
		tr.failf("%s: %v", op, err)
	}
	return jid
}

func (tr *flowTrial) disturb() {
	var jid string
	if live := slices.Sorted(maps.Keys(tr.board.live)); len(live) > 0 {
		jid = live[tr.IntN(len(live))]
	}
	steer := func(how func(Course, time.Time, string) bool) {
		_ = tr.board.Steer(jid, func(c Course) bool { return how(c, tr.now, "steered") }) // It may be too late.
	}
	switch n := tr.IntN(200); {
	case n < 6 || jid == "" && n < 100:
		tr.submitWithin(bus.OpApply, tr.graph("", 2), tr.scope())
	case n < 8:
		tr.submit(bus.OpRollback, &workflow.Workflow{})
	case n < 9:
		tr.submit(bus.OpDestroy, &workflow.Workflow{})
	case n < 11:
		steer(Course.Cancel)
	case n < 12:
		steer(Course.Kill)
	case n < 15:
		steer(Course.Pause)
	case n < 40:
		_ = tr.board.Resume(tr.now, bus.ResumeRequest{JID: jid})
	}
}

func (tr *flowTrial) recover() {
	tr.decided, tr.pending = effects.Turn{}, nil
	opts := roomy
	opts.Places = 2
	tr.board = New(opts, allPresent{}, &tr.decided)
	if err := tr.board.Recover(tr.t.Context(), tr.now, tr.journal); err != nil {
		tr.failf("%v", err)
	}
}

// turn delivers some of the answers, steps the board, and stores what it wrote or, in a crash, a part of that.
func (tr *flowTrial) turn() {
	tr.now = tr.now.Add(20 * time.Millisecond)
	tr.pending = slices.DeleteFunc(tr.pending, func(deliver func()) bool {
		due := tr.calm || tr.IntN(4) > 0
		if due {
			deliver()
		}
		return due
	})
	chores, decided := tr.board.Step(tr.now), tr.decided
	tr.transcript.add(decided)
	tr.decided = effects.Turn{}
	crash := !tr.calm && len(decided.Writes) > 0 && tr.IntN(10) == 0
	if crash {
		decided.Writes = decided.Writes[:tr.IntN(len(decided.Writes)+1)]
	}
	for _, w := range decided.Writes {
		tr.journal = append(tr.journal, w)
		tr.judge(w.Subject, w.Data)
	}
	if crash {
		tr.recover()
		return
	}
	for _, send := range decided.Sends {
		tr.obey(strings.Split(send.Subject, ".")[2], send.Message.(bus.Order))
	}
	for _, l := range chores.Launch {
		ids := slices.DeleteFunc(slices.Clone(l.Spec.Target), func(id string) bool { return slices.Contains(l.Except, id) })
		ids = l.Scope.Narrow(ids)
		if l.Only != nil {
			ids = l.Only
		}
		plan, _ := l.Spec.Plan(ids, batch.Tuning{Timeout: batch.Duration(time.Second)}, 1)
		plan.PingTimeout = 0
		tr.pending = append(tr.pending, func() { tr.board.SubmitStep(tr.now, l, Submission{Spec: l.Spec, Plan: plan}, nil) })
	}
}

// obey is a minion whose calls are instant. One that fails may have done its work all the same.
func (tr *flowTrial) obey(id string, order bus.Order) {
	key := order.JID + id
	if d := order.Dispatch; d != nil && tr.ledger[key] == nil {
		result, what := &bus.Result{Return: []byte("null")}, fmt.Sprint(d.Arg[0], " on ", id)
		if !tr.calm && tr.IntN(15) == 0 {
			result.Retcode = 1
		}
		switch tr.ledger[key] = result; {
		case result.Retcode != 0 && tr.IntN(2) == 0:
		case d.Fun == "put":
			tr.machines[what] = fmt.Sprint(d.Arg[1])
		default:
			delete(tr.machines, what)
		}
	}
	report := Report{Minion: id, Kind: bus.KindProbe, Report: bus.Report{Execution: order.Execution, Agent: "X", State: bus.StateUnseen}}
	if report.Result = tr.ledger[key]; report.Result != nil {
		report.State = bus.StateFinished
	} else if order.Withdraw {
		report.State = bus.StateWithdrawn
	}
	tr.pending = append(tr.pending, func() { tr.board.Report(tr.now, report) })
}

func (tr *flowTrial) judge(subject string, data []byte) {
	jid := JIDOf(subject)
	if strings.Contains(subject, ".new.") {
		j := &judgedJob{children: map[string]bool{}, passed: map[string]bool{}}
		if err := bus.Decode(data, &j.Submission); err != nil {
			tr.failf("%v", err)
		}
		if tr.jobs[jid] = j; j.Parent == "" {
			tr.roots = append(tr.roots, jid)
		} else {
			tr.judgeStart(j, tr.jobs[j.Parent])
		}
	} else if subject == LogSubject(jid) {
		for e, err := range Entries(data) {
			if err != nil {
				tr.failf("%v", err)
			}
			tr.judgeEntry(tr.jobs[jid], e)
		}
	}
}

func (tr *flowTrial) superseded(j *judgedJob) bool {
	for j.Parent != "" {
		j = tr.jobs[j.Parent]
	}
	return j.JID != tr.roots[len(tr.roots)-1]
}

// rootOf returns the workflow that a step converges with: the outermost, or its rollback.
func (tr *flowTrial) rootOf(j *judgedJob) *judgedJob {
	for j.Parent != "" && j.Step != "(rollback)" {
		j = tr.jobs[j.Parent]
	}
	return j
}

func (tr *flowTrial) judgeStart(j, parent *judgedJob) {
	if parent.children[j.Step] || parent.stopped || parent.status.Ended() || !parent.admitted || tr.superseded(j) {
		tr.failf("step %s of job %s starts twice, or while its workflow may not run", j.Step, parent.JID)
	}
	parent.children[j.Step] = true
	tr.judgeLimit(j)
	needs := slices.Collect(maps.Keys(parent.Flow.Plan.Workflow.Steps)) // An undo comes after them all.
	if s := parent.Flow.Plan.Workflow.Steps[j.Step]; s != nil {
		needs = s.Needs
	} else if !strings.HasPrefix(j.Step, "undo:") {
		needs = nil
	}
	if slices.ContainsFunc(needs, func(need string) bool { return !parent.passed[need] }) {
		tr.failf("step %s of job %s starts before its needs %v", j.Step, parent.JID, needs)
	}
	if j.Flow != nil {
		tr.reached["nested"]++
	} else if root := tr.rootOf(j); j.Spec.Fun == "remove" {
		root.undoing = true
	} else if root.undoing {
		tr.failf("step %s of job %s starts after an undo", j.Step, parent.JID)
	}
}

// judgeLimit holds a step, at any depth, against the limit of the outermost workflow.
func (tr *flowTrial) judgeLimit(j *judgedJob) {
	outermost := j
	for outermost.Parent != "" {
		outermost = tr.jobs[outermost.Parent]
	}
	scope := outermost.Flow.Plan.Scope
	for _, id := range j.Plan.Targets {
		if scope != nil && !slices.Contains(scope.Minions, id) {
			tr.failf("step %s of job %s is for %s, which is outside the limit", j.Step, j.Parent, id)
		}
	}
}

func (tr *flowTrial) judgeEntry(j *judgedJob, e Entry) {
	for _, text := range []string{"undo", "rolled back", "superseded", "preceding step failed", "no minion is left", "waiting", "paused", "within a limit"} {
		if strings.Contains(fmt.Sprint(e.Kind, e.Status, e.Reason, e.Flow.Step, e.Flow.Record.Reason), text) {
			tr.reached[text]++
		}
	}
	switch e.Kind {
	case placed:
		if e.Status == batch.StatusRunning && !j.admitted {
			j.admitted = true
			tr.judgeAdmission(j)
		}
	case batch.Stopped:
		j.stopped = true
	case batch.Done:
		j.status = e.Status
		for _, other := range tr.jobs {
			if other.Parent == j.JID && !other.status.Ended() {
				tr.failf("job %s ends before its step %s", j.JID, other.Step)
			}
		}
	case traversal.Stepped:
		if j.passed[e.Flow.Step] = e.Flow.Record.Status == batch.StatusSuccess; e.Flow.Record.Kept {
			tr.reached["kept"]++
		}
	default:
	}
}

func (tr *flowTrial) judgeAdmission(j *judgedJob) {
	if tr.superseded(j) {
		tr.failf("job %s leaves the queue though it is superseded", j.JID)
	}
	within := func(inner, outer *judgedJob) bool {
		for inner != nil && inner != outer {
			inner = tr.jobs[inner.Parent]
		}
		return inner != nil
	}
	for _, other := range tr.jobs {
		if within(j, other) || !other.admitted || other.status.Ended() {
			continue
		}
		if j.Parent == "" || slices.ContainsFunc(j.Spec.Locks, func(a batch.Lock) bool {
			return slices.ContainsFunc(other.Spec.Locks, func(b batch.Lock) bool { return a.Name() == b.Name() && (!a.Shared() || !b.Shared()) })
		}) {
			tr.failf("job %s runs beside job %s", j.JID, other.JID)
		}
	}
	if scope := tr.jobs[j.Scope]; scope != nil {
		for _, lock := range j.Spec.Locks {
			if !slices.Contains(scope.Spec.Locks, batch.Lock(lock.Name())) && !slices.Contains(scope.Spec.Locks, lock) {
				tr.failf("job %s takes %s, which its workflow does not hold for it", j.JID, lock)
			}
		}
	}
}
