package jobs

import (
	"cmp"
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
	"github.com/brine/brine/orchestrator/internal/core/loans/nodes"
	"github.com/brine/brine/orchestrator/internal/core/workflows/traversal"
	"github.com/brine/brine/orchestrator/internal/journal"
)

// TestSimulationOfNodes borrows and releases at random, for people and for steps, from launchers that fail,
// go offline and return late, and recovers the board from any prefix of its last writes.
// It judges the journal and the machines that really exist. In the end only the warm ones may.
func TestSimulationOfNodes(t *testing.T) {
	reached, transcript := map[string]int{}, newTranscript()
	for seed := range *seeds {
		tr := &lendingTrial{
			Rand: rand.New(rand.NewPCG(seed, 1)), t: t, now: time.Unix(1e9, 0), reached: reached, transcript: transcript, offline: map[string]bool{},
			machines: map[string]string{}, keys: map[string]bool{}, ledger: map[string]*bus.Result{}, requests: map[string]*nodes.Request{},
		}
		if tr.run(); tr.err != nil {
			t.Fatalf("seed %d: %v", seed, tr.err)
		}
		transcript.endSeed(seed)
	}
	transcript.check(t, "nodes")
	for _, want := range lendingCases {
		if reached[want] == 0 {
			t.Errorf("no trial reaches %s", want)
		}
	}
}

var (
	made          = bus.Label{Create: "create", Delete: "delete", LaunchTimeout: batch.Duration(20 * time.Second)}
	warm          = bus.Label{Create: "create", Delete: "delete", LaunchTimeout: made.LaunchTimeout, MinReady: 1}
	testProviders = nodes.Providers{
		{Name: "east", Launchers: "e1 e2", MaxNodes: 3, MaxConcurrency: new(2), Labels: map[string]bus.Label{"a": made, "b": warm}},
		{Name: "west", Launchers: "w1", MaxNodes: 2, Labels: map[string]bus.Label{"a": made}},
		{Name: "rack", Labels: map[string]bus.Label{"a": {Target: "r1 r2"}, "c": {Target: "r2 r3"}}},
	}
	// lendingCases are texts in the journal that show that a case was reached.
	lendingCases = []string{
		`"fulfilled"`, `"canceled"`, "has declined", "launches failed", "it expired", "room is needed", "did not join",
		"may still be running", "its step has ended", "the master stopped", `"beside"`, "delete failed",
	}
	launchers = []string{"e1", "e2", "w1"}
)

type lendingTrial struct {
	allPresent
	*rand.Rand
	t          *testing.T
	now        time.Time
	journal    records
	board      *Board
	decided    effects.Turn
	transcript *transcript
	pending    []func()
	calm       bool

	offline  map[string]bool
	machines map[string]string // Those that really exist, with their providers.
	keys     map[string]bool
	expelled []string // Their keys go with the next turn's writes.
	ledger   map[string]*bus.Result
	running  []func() // Commands, which go on whatever becomes of the master.

	requests map[string]*nodes.Request // As they are stored.
	flows    []string
	reached  map[string]int
	err      error
}

func (tr *lendingTrial) Presence(_ time.Time, id, _ string) batch.Presence {
	if tr.offline[id] || strings.Contains(id, "-") && (!tr.HasKey(id) || tr.machines[id] == "") {
		return batch.Absent
	}
	return batch.Present
}

func (tr *lendingTrial) Select(target string) []string { return strings.Fields(target) }
func (tr *lendingTrial) HasKey(id string) bool {
	return tr.keys[id] && !slices.Contains(tr.expelled, id)
}
func (tr *lendingTrial) Expel(_ time.Time, id string) { tr.expelled = append(tr.expelled, id) }

func (tr *lendingTrial) failf(format string, args ...any) {
	if tr.err == nil {
		tr.err = fmt.Errorf(format, args...)
	}
}

func (tr *lendingTrial) run() {
	tr.recover()
	for range 200 {
		tr.disturb()
		tr.turn()
	}
	tr.calm = true
	clear(tr.offline)
	for range 400 {
		tr.now = tr.now.Add(2 * time.Second)
		tr.turn()
	}
	list := tr.board.Nodes()
	if len(tr.machines) != 1 || len(tr.keys) != 1 || len(list.Nodes) != 1 || tr.board.nodes.Lends() || tr.board.queue.Len() > 0 {
		tr.failf("it leaves the machines %v, the keys %v, %d jobs and %+v", tr.machines, tr.keys, tr.board.queue.Len(), list.Nodes)
	}
}

func (tr *lendingTrial) wanted() batch.Nodes {
	return batch.Nodes{
		Labels:   []map[string]batch.Count{{"a": 1}, {"a": 1}, {"a": 2}, {"a": 3}, {"b": 1}, {"a": 1, "b": 1}, {"a": 2, "c": 1}, {"c": 3}}[tr.IntN(8)],
		Provider: []string{"", "", "east", "west", "rack", "unknown"}[tr.IntN(6)],
		Priority: new(tr.IntN(3)), Reuse: new(tr.IntN(4) > 0), Wait: batch.Duration(2 * time.Minute),
	}
}

func (tr *lendingTrial) disturb() {
	var err error
	switch n, ids := tr.IntN(100), slices.Sorted(maps.Keys(tr.requests)); {
	case n < 6:
		_, err = tr.board.Borrow(tr.now, "ann", bus.LoanRequest{Nodes: tr.wanted(), Expiry: batch.Duration(10 * time.Second)})
	case n < 9:
		work := batch.Spec{Call: batch.Call{Fun: "work"}}
		var jid string
		jid, err = tr.board.SubmitFlow(tr.now, RequestOf("", "", nil), Submission{Flow: &Flow{bus.FlowInfo{Op: bus.OpRun}, traversal.Plan{
			Workflow: workflow.Workflow{Steps: map[string]*workflow.Step{
				"first":  {Spec: work, Nodes: new(tr.wanted()), Hold: tr.IntN(2) == 0},
				"second": {Spec: work, Nodes: &batch.Nodes{Label: "a", Wait: batch.Duration(time.Minute)}, Needs: []string{"first"}},
			}},
		}}}, "")
		tr.flows = append(tr.flows, jid)
	case n < 13 && len(ids) > 0:
		_, _ = tr.board.Release(tr.now, "ann", bus.ReleaseRequest{ID: ids[len(ids)-1-tr.IntN(min(len(ids), 3))]}) // It may be a step's.
	case n < 14 && len(tr.flows) > 0:
		_ = tr.board.Steer(tr.flows[len(tr.flows)-1], func(c Course) bool { return c.Cancel(tr.now, "canceled") }) // It may be too late.
	case n < 18:
		id := launchers[tr.IntN(len(launchers))]
		tr.offline[id] = !tr.offline[id]
	case n < 40:
		tr.now = tr.now.Add(3 * time.Second)
	}
	if err != nil {
		tr.failf("%v", err)
	}
}

func (tr *lendingTrial) recover() {
	tr.decided, tr.pending, tr.expelled = effects.Turn{}, nil, nil
	opts := roomy
	opts.Providers, opts.Invite = testProviders, func(id string) (string, string) { return id + ".fingerprint", "master" }
	tr.board = New(opts, tr, &tr.decided)
	if err := tr.board.Recover(tr.t.Context(), tr.now, tr.journal); err != nil {
		tr.failf("%v", err)
	}
}

// some runs a random part of some functions, and returns the others.
func (tr *lendingTrial) some(all []func()) []func() {
	return slices.DeleteFunc(all, func(do func()) bool {
		due := tr.calm || tr.IntN(2) == 0
		if due {
			do()
		}
		return due
	})
}

func (tr *lendingTrial) turn() {
	tr.now = tr.now.Add(250 * time.Millisecond)
	tr.running, tr.pending = tr.some(tr.running), tr.some(tr.pending)
	var writes []journal.Write
	for _, id := range tr.expelled { // As the fleet writes them: before all that the board's step does.
		writes = append(writes, journal.Write{Subject: "expelled", Data: []byte(id)})
	}
	expelled := len(writes)
	chores, decided := tr.board.Step(tr.now), tr.decided
	tr.transcript.add(decided)
	tr.decided, tr.expelled, writes = effects.Turn{}, tr.expelled[expelled:], append(writes, decided.Writes...)
	crash := !tr.calm && len(writes) > 0 && tr.IntN(10) == 0
	if crash {
		writes = writes[:tr.IntN(len(writes)+1)]
	}
	for _, w := range writes {
		if tr.journal = append(tr.journal, w); w.Subject == "expelled" {
			delete(tr.keys, string(w.Data))
		} else if strings.HasPrefix(w.Subject, "nodes.") {
			tr.judge(w.Data)
		}
	}
	if crash {
		tr.recover()
		return
	}
	for _, send := range decided.Sends {
		if id := strings.Split(send.Subject, ".")[2]; !tr.offline[id] {
			tr.obey(id, send.Message.(bus.Order))
		}
	}
	for _, l := range chores.Launch {
		plan, _ := l.Spec.Plan(nil, batch.Tuning{}, 1)
		tr.pending = append(tr.pending, func() { tr.board.SubmitStep(tr.now, l, Submission{Spec: l.Spec, Plan: plan}, nil) })
	}
}

func (tr *lendingTrial) obey(id string, order bus.Order) {
	key := order.JID + id
	report := Report{Minion: id, Kind: order.Kind, Report: bus.Report{Execution: order.Execution, Agent: "X", State: bus.StateUnseen}}
	result, seen := tr.ledger[key]
	switch {
	case order.Kind == bus.KindReturn:
		return
	case result != nil:
		report.State, report.Result = bus.StateFinished, result
	case seen:
		report.State = bus.StateRunning
	case order.Dispatch != nil:
		tr.ledger[key], report.State = nil, bus.StateRunning
		tr.running = append(tr.running, func() {
			tr.ledger[key] = tr.execute(id, order)
			if !tr.offline[id] {
				tr.pending = append(tr.pending, func() {
					tr.board.Report(tr.now, Report{Minion: id, Kind: bus.KindReturn, Report: bus.Report{
						Execution: order.Execution, Agent: "X", State: bus.StateFinished, Result: tr.ledger[key],
					}})
				})
			}
		})
	case order.Withdraw:
		report.State = bus.StateWithdrawn
	}
	tr.pending = append(tr.pending, func() { tr.board.Report(tr.now, report) })
}

// execute runs a command. A create that fails may have made its machine, and one that succeeds may make one that never joins.
func (tr *lendingTrial) execute(host string, order bus.Order) *bus.Result {
	env, result := order.Dispatch.Env, &bus.Result{Return: []byte(`""`)}
	if !tr.calm && tr.IntN(4) == 0 {
		result.Retcode = 1
	}
	node, provider := env["BRINE_NODE_ID"], env["BRINE_NODE_PROVIDER"]
	switch {
	case node == "":
		if r := tr.requests[order.JID]; r == nil || !slices.Contains(r.Nodes, host) {
			tr.failf("job %s runs on %s, which it was not lent", order.JID, host)
		}
		result.Retcode = 0
	case order.Dispatch.Secrets["BRINE_TOKEN"] == "":
		if result.Retcode == 0 {
			delete(tr.machines, node)
		}
	case tr.machines[node] != "":
		tr.failf("%s is made twice", node)
	case result.Retcode == 0 || tr.IntN(2) == 0:
		tr.machines[node] = provider
		if _, awaited := tr.board.Invited(node, node); awaited && (tr.calm || tr.IntN(8) > 0) {
			tr.keys[node] = true
		}
	}
	for _, p := range testProviders {
		if existing := slices.DeleteFunc(slices.Collect(maps.Values(tr.machines)), func(name string) bool { return name != p.Name }); len(existing) > int(p.MaxNodes) {
			tr.failf("%s has %d machines", p.Name, len(existing))
		}
	}
	return result
}

func (tr *lendingTrial) judge(record []byte) {
	for _, text := range lendingCases {
		tr.reached[text] += strings.Count(string(record), text)
	}
	var delta nodes.Delta
	if err := bus.Decode(record, &delta); err != nil {
		tr.failf("%v", err)
	}
	for id, r := range delta.Requests {
		if was := tr.requests[id]; r != nil && r.Provider != "" && (was == nil || was.Provider != r.Provider) {
			tr.judgePreference(r)
		}
		if tr.requests[id] = r; r == nil {
			delete(tr.requests, id)
		}
	}
	holders, working := map[string]string{}, 0
	for _, r := range tr.requests {
		if r.State == bus.LoanPending && r.Provider == "east" {
			working++
		}
		if r.State != bus.LoanPending && r.State != bus.LoanFulfilled {
			continue
		}
		have := map[string]batch.Count{}
		for _, id := range r.Nodes {
			if have[r.Labels[id]]++; holders[id] != "" || strings.Contains(id, "-") != strings.HasPrefix(id, r.Provider+"-") {
				tr.failf("%s is held by %s and %s, or is not from %s", id, holders[id], r.ID, r.Provider)
			}
			holders[id] = r.ID
		}
		if r.State == bus.LoanFulfilled && !maps.Equal(have, r.Request.Wanted()) {
			tr.failf("request %s for %s is fulfilled with %v", r.ID, r.Request, have)
		}
	}
	if working > *testProviders[0].MaxConcurrency {
		tr.failf("east works on %d requests", working)
	}
}

func (tr *lendingTrial) judgePreference(r *nodes.Request) {
	for _, p := range testProviders {
		for launcher := range strings.FieldsSeq(cmp.Or(p.Launchers, "master")) {
			if p.Name == r.Request.Provider && p.Name != r.Provider && !tr.offline[launcher] && !slices.Contains(r.DeclinedBy, p.Name+"/"+launcher) {
				tr.failf("%s serves request %s, though %s of its preferred %s is online and has not declined", r.Provider, r.ID, launcher, p.Name)
			}
		}
	}
}
