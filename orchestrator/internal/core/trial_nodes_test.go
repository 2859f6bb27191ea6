package core

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/batch/workflow"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/core/loans"
	"github.com/brine/brine/orchestrator/internal/core/loans/nodes"
	"github.com/brine/brine/orchestrator/internal/core/workflows"
	"github.com/brine/brine/orchestrator/internal/core/workflows/traversal"
	"github.com/brine/brine/orchestrator/internal/journal"
)

// TestSimulationOfNodes borrows and releases at random, for people and for steps, from launchers that fail,
// go offline and return late. It judges the journal and the machines that really exist.
// In the end only the warm machines may.
func TestSimulationOfNodes(t *testing.T) {
	runTrials(t, "nodes", 1, lendingCases, func(tr *trial) scenario {
		tr.turnLength = 250 * time.Millisecond
		tr.opts.Catalog.Providers = testProviders
		tr.opts.Loans = loans.Options{
			Invite: func(id string) (string, string) { return id + ".fingerprint", "master" },
		}
		return &lendingTrial{
			trial:    tr,
			offline:  map[string]bool{},
			machines: map[string]string{},
			keys:     map[string]bool{},
			requests: map[string]*nodes.Request{},
		}
	})
}

var (
	made = bus.Label{Create: "create", Delete: "delete", LaunchTimeout: batch.Duration(20 * time.Second)}
	warm = bus.Label{Create: "create", Delete: "delete", LaunchTimeout: made.LaunchTimeout, MinReady: 1}

	testProviders = nodes.Providers{
		{
			Name: "east", Launchers: "e1 e2", MaxNodes: 3, MaxConcurrency: new(2),
			Labels: map[string]bus.Label{"a": made, "b": warm},
		},
		{Name: "west", Launchers: "w1", MaxNodes: 2, Labels: map[string]bus.Label{"a": made}},
		{Name: "rack", Labels: map[string]bus.Label{"a": {Target: "r1 r2"}, "c": {Target: "r2 r3"}}},
	}
	// lendingCases are texts in the journal that show that a case was reached.
	lendingCases = []string{
		`"fulfilled"`, `"canceled"`, "has declined", "launches failed", "it expired", "room is needed", "did not join",
		"may still be running", "its step has ended", "the master stopped", "held until it is served", "delete failed",
	}
)

// expelledSubject has the model's record that a machine's key is deleted.
const expelledSubject = "expelled"

type lendingTrial struct {
	allPresent
	*trial
	offline  map[string]bool
	machines map[string]string // Those that really exist, with their providers.
	keys     map[string]bool
	expelled []string // Their keys go with the next turn's writes.

	requests map[string]*nodes.Request // As they are stored.
	flows    []string
}

func (tr *lendingTrial) Presence(_ time.Time, id, _ string) batch.Presence {
	isMade := strings.Contains(id, "-")
	if tr.offline[id] || isMade && (!tr.HasKey(id) || tr.machines[id] == "") {
		return batch.Absent
	}
	return batch.Present
}

func (tr *lendingTrial) HasKey(id string) bool {
	return tr.keys[id] && !slices.Contains(tr.expelled, id)
}

func (tr *lendingTrial) Select(target string) []string { return strings.Fields(target) }
func (tr *lendingTrial) Expel(_ time.Time, id string)  { tr.expelled = append(tr.expelled, id) }
func (tr *lendingTrial) arrives() bool                 { return tr.IntN(2) == 0 }
func (tr *lendingTrial) recovering()                   { tr.expelled = nil }

func (tr *lendingTrial) fleetWrites() (writes []journal.Write) {
	for _, id := range tr.expelled {
		writes = append(writes, journal.Write{Subject: expelledSubject, Data: []byte(id)})
	}
	return writes
}

func (tr *lendingTrial) run() {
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
	list := tr.core.Loans.List()
	if len(tr.machines) != 1 || len(tr.keys) != 1 || len(list.Nodes) != 1 {
		tr.failf("it leaves the machines %v, the keys %v and the nodes %+v", tr.machines, tr.keys, list.Nodes)
	}
	isOpen := func(l bus.Loan) bool { return l.State.Waiting() || l.State == bus.LoanFulfilled }
	if slices.ContainsFunc(list.Requests, isOpen) || tr.core.Queue.Len() > 0 {
		tr.failf("it leaves %d jobs, and the requests %+v", tr.core.Queue.Len(), list.Requests)
	}
}

func (tr *lendingTrial) wanted() batch.Nodes {
	labels := []map[string]batch.Count{
		{"a": 1}, {"a": 1}, {"a": 2}, {"a": 3}, {"b": 1}, {"a": 1, "b": 1}, {"a": 2, "c": 1}, {"c": 3},
	}
	return batch.Nodes{
		Labels:   pick(tr.Rand, labels...),
		Provider: pick(tr.Rand, "", "", "east", "west", "rack", "unknown"),
		Priority: new(tr.IntN(3)),
		Reuse:    new(tr.IntN(4) > 0),
		Wait:     batch.Duration(2 * time.Minute),
	}
}

func (tr *lendingTrial) disturb() {
	ids := slices.Sorted(maps.Keys(tr.requests))
	switch n := tr.IntN(100); {
	case n < 6:
		request := bus.LoanRequest{Nodes: tr.wanted(), Expiry: batch.Duration(10 * time.Second)}
		_, err := tr.core.Loans.Request(tr.now, "ann", request)
		tr.must(err)
	case n < 9:
		tr.runFlow()
	case n < 13 && len(ids) > 0:
		recent := ids[len(ids)-1-tr.IntN(min(len(ids), 3))]
		_, _ = tr.core.Loans.Release(tr.now, "ann", bus.ReleaseRequest{ID: recent}) // It may be a step's.
	case n < 14 && len(tr.flows) > 0:
		_ = tr.core.Jobs.Cancel(tr.now, tr.flows[len(tr.flows)-1], "canceled") // It may be too late.
	case n < 18:
		launcher := pick(tr.Rand, "e1", "e2", "w1")
		tr.offline[launcher] = !tr.offline[launcher]
	case n < 40:
		tr.now = tr.now.Add(3 * time.Second)
	}
}

func (tr *lendingTrial) runFlow() {
	work := batch.Spec{Call: batch.Call{Fun: "work"}}
	one := batch.Nodes{Label: "a", Wait: batch.Duration(time.Minute)}
	steps := map[string]*workflow.Step{
		"first":  {Spec: work, Nodes: new(tr.wanted()), Hold: tr.IntN(2) == 0},
		"second": {Spec: work, Nodes: &one, Needs: []string{"first"}},
	}
	jid, err := tr.submitFlow(bus.FlowInfo{Op: bus.OpRun}, traversal.Plan{Workflow: workflow.Workflow{Steps: steps}})
	tr.must(err)
	tr.flows = append(tr.flows, jid)
}

func (tr *lendingTrial) planStep(l workflows.Launch) batch.Plan {
	plan, _ := l.Spec.Plan(nil, batch.Tuning{}, 1)
	return plan
}

func (tr *lendingTrial) obey(id string, order bus.Order) {
	if tr.offline[id] || order.Kind == bus.KindReturn {
		return
	}
	state := bus.StateUnseen
	result, seen := tr.ledger[order.JID+id]
	switch {
	case result != nil:
		state = bus.StateFinished
	case seen:
		state = bus.StateRunning
	case order.Dispatch != nil:
		state = bus.StateRunning
		tr.start(id, order)
	case order.Withdraw:
		state = bus.StateWithdrawn
	}
	tr.report(id, order.Kind, order, state, result)
}

func (tr *lendingTrial) start(id string, order bus.Order) {
	key := order.JID + id
	tr.ledger[key] = nil
	tr.running = append(tr.running, func() {
		tr.ledger[key] = tr.execute(id, order)
		if !tr.offline[id] {
			tr.report(id, bus.KindReturn, order, bus.StateFinished, tr.ledger[key])
		}
	})
}

// execute runs a command. A create that fails may have made its machine,
// and a create that succeeds may make a machine that never joins.
func (tr *lendingTrial) execute(host string, order bus.Order) *bus.Result {
	result := &bus.Result{Return: []byte(`""`)}
	if !tr.calm && tr.IntN(4) == 0 {
		result.Retcode = 1
	}
	env := order.Dispatch.Env
	switch node := env["BRINE_NODE_ID"]; {
	case node == "": // It is a step's call.
		if r := tr.requests[order.JID]; r == nil || !slices.Contains(r.Nodes, host) {
			tr.failf("job %s runs on %s, which it was not lent", order.JID, host)
		}
		result.Retcode = 0
	case order.Dispatch.Secrets["BRINE_TOKEN"] == "": // It is a delete.
		if result.Retcode == 0 {
			delete(tr.machines, node)
		}
	case tr.machines[node] != "":
		tr.failf("%s is made twice", node)
	case result.Retcode == 0 || tr.IntN(2) == 0:
		tr.machines[node] = env["BRINE_NODE_PROVIDER"]
		if _, awaited := tr.core.Loans.Invited(node, node); awaited && (tr.calm || tr.IntN(8) > 0) {
			tr.keys[node] = true
		}
	}
	tr.judgeQuotas()
	return result
}

func (tr *lendingTrial) judgeQuotas() {
	existing := map[string]batch.Count{}
	for _, provider := range tr.machines {
		existing[provider]++
	}
	for _, p := range testProviders {
		if existing[p.Name] > p.MaxNodes {
			tr.failf("%s has %d machines", p.Name, existing[p.Name])
		}
	}
}

func (tr *lendingTrial) judge(stored journal.Write) {
	if stored.Subject == expelledSubject {
		delete(tr.keys, string(stored.Data))
		tr.expelled = tr.expelled[1:]
	}
	if !journal.Matches(stored.Subject, loans.Subjects) {
		return
	}
	for _, text := range lendingCases {
		tr.reached[text] += strings.Count(string(stored.Data), text)
	}
	var delta nodes.Delta
	tr.must(bus.Decode(stored.Data, &delta))
	for id, r := range delta.Requests {
		if r == nil {
			delete(tr.requests, id)
			continue
		}
		if was := tr.requests[id]; r.Provider != "" && (was == nil || was.Provider != r.Provider) {
			tr.judgePreference(r)
		}
		tr.requests[id] = r
	}
	tr.judgeHolders()
}

func (tr *lendingTrial) judgeHolders() {
	holders := map[string]string{}
	working := 0
	for _, r := range tr.requests {
		if r.State == bus.LoanPending && r.Provider == "east" {
			working++
		}
		if r.State != bus.LoanPending && r.State != bus.LoanFulfilled {
			continue
		}
		have := map[string]batch.Count{}
		for _, id := range r.Nodes {
			if holders[id] != "" || strings.Contains(id, "-") != strings.HasPrefix(id, r.Provider+"-") {
				tr.failf("%s is held by %s and %s, or is not from %s", id, holders[id], r.ID, r.Provider)
			}
			have[r.Labels[id]]++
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
		if p.Name != r.Request.Provider || p.Name == r.Provider {
			continue
		}
		for launcher := range strings.FieldsSeq(cmp.Or(p.Launchers, "master")) {
			if !tr.offline[launcher] && !slices.Contains(r.DeclinedBy, p.Name+"/"+launcher) {
				const text = "%s serves request %s, though %s of its preferred %s is online and has not declined"
				tr.failf(text, r.Provider, r.ID, launcher, p.Name)
			}
		}
	}
}
