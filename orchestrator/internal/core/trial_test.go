package core

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/core/batches"
	"github.com/brine/brine/orchestrator/internal/core/workflows"
	"github.com/brine/brine/orchestrator/internal/core/workflows/traversal"
	"github.com/brine/brine/orchestrator/internal/joblog"
	"github.com/brine/brine/orchestrator/internal/journal"
)

// seedsPerTrial is how many seeds of TestSimulation take about as long as one trial.
const seedsPerTrial = 15

// A scenario is what a trial is about: what happens to the core, how minions answer, and what must hold.
type scenario interface {
	model
	// run plays the whole trial.
	run()
	// arrives draws whether something that is on its way arrives in this turn.
	arrives() bool
	// fleetWrites returns what the real fleet would write before all else in this turn.
	fleetWrites() []journal.Write
	// recovering says that a new core is about to read the journal.
	recovering()
	judge(stored journal.Write)
	obey(minion string, order bus.Order)
	planStep(workflows.Launch) batch.Plan
}

// A trial steps a core at fixed times, and now and then recovers it from any prefix of its last writes.
type trial struct {
	*rand.Rand
	t          *testing.T
	scenario   scenario
	opts       Options
	turnLength time.Duration
	// calm ends the crashes, the delays and the scenario's own faults.
	calm bool
	// followUp, if set, is shown each turn that is stored.
	followUp func(Turn)

	now     time.Time
	journal simJournal
	core    *Core
	pending []func()               // What is on its way to this core.
	running []func()               // Commands, which go on whatever becomes of the core.
	ledger  map[string]*bus.Result // What the minions have run, by jid and minion.

	transcript *transcript
	reached    map[string]int // How often all trials so far have reached each case.
	err        error
}

// runTrials plays a scenario with many seeds, which together must reach some cases and match a recording.
func runTrials(t *testing.T, name string, stream uint64, cases []string, newScenario func(*trial) scenario) {
	t.Helper()
	reached := map[string]int{}
	transcript := newTranscript()
	for seed := range *seeds / seedsPerTrial {
		tr := &trial{
			Rand:       rand.New(rand.NewPCG(seed, stream)),
			t:          t,
			opts:       roomy(),
			now:        epoch,
			ledger:     map[string]*bus.Result{},
			transcript: transcript,
			reached:    reached,
		}
		tr.scenario = newScenario(tr)
		tr.recover()
		tr.scenario.run()
		if tr.err != nil {
			t.Fatalf("seed %d: %v", seed, tr.err)
		}
		transcript.endSeed(seed)
	}
	transcript.check(t, name)
	for _, want := range cases {
		if reached[want] == 0 {
			t.Errorf("no trial reaches %q", want)
		}
	}
}

func (tr *trial) failf(format string, args ...any) {
	if tr.err == nil {
		tr.err = fmt.Errorf(format, args...)
	}
}

func (tr *trial) must(err error) {
	if err != nil {
		tr.failf("%v", err)
	}
}

func (tr *trial) recover() {
	tr.pending = nil
	tr.scenario.recovering()
	tr.core = recoverWith(tr.t, tr.now, tr.journal, tr.opts, tr.scenario)
}

// turn delivers some of what is on its way, steps the core, and stores what it wrote or, in a crash, a part of that.
func (tr *trial) turn() {
	tr.now = tr.now.Add(tr.turnLength)
	tr.running = tr.runSome(tr.running)
	tr.pending = tr.runSome(tr.pending)

	writes := tr.scenario.fleetWrites()
	turn := tr.core.Step(tr.now)
	tr.transcript.add(turn.Turn)
	writes = append(writes, turn.Writes...)
	if crash := !tr.calm && len(writes) > 0 && tr.IntN(10) == 0; crash {
		tr.store(writes[:tr.IntN(len(writes)+1)])
		tr.recover()
		return
	}
	tr.store(writes)

	for _, send := range turn.Sends {
		if order, isOrder := send.Message.(bus.Order); isOrder {
			tr.scenario.obey(strings.Split(send.Subject, ".")[2], order)
		}
	}
	if tr.followUp != nil {
		tr.followUp(turn)
	}
	for _, launch := range turn.Launches {
		step := joblog.Submission{Spec: launch.Spec, Plan: tr.scenario.planStep(launch)}
		tr.pending = append(tr.pending, func() { tr.core.Workflows.SubmitStep(tr.now, launch, step, nil) })
	}
}

// runSome runs a random part of some functions, and returns the others.
func (tr *trial) runSome(all []func()) []func() {
	return slices.DeleteFunc(all, func(do func()) bool {
		due := tr.calm || tr.scenario.arrives()
		if due {
			do()
		}
		return due
	})
}

func (tr *trial) store(writes []journal.Write) {
	for _, w := range writes {
		tr.journal = append(tr.journal, w)
		tr.scenario.judge(w)
	}
}

// report sends the core a minion's report on the execution of an order.
func (tr *trial) report(minion string, kind bus.Kind, order bus.Order, state bus.State, result *bus.Result) {
	report := batches.Report{
		Minion: minion,
		Kind:   kind,
		Report: bus.Report{Execution: order.Execution, Agent: "X", State: state, Result: result},
	}
	tr.pending = append(tr.pending, func() { tr.core.Batches.Hear(tr.now, report) })
}

func (tr *trial) submitFlow(info bus.FlowInfo, plan traversal.Plan) (jid string, err error) {
	flow := joblog.Submission{Flow: &joblog.Flow{FlowInfo: info, Plan: plan}}
	return tr.core.Submit(tr.now, joblog.NoRequest, flow, "")
}

// pick draws one of some choices.
func pick[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

// conflict reports whether two jobs must not hold their locks at the same time.
func conflict(these, those []batch.Lock) bool {
	for _, a := range these {
		for _, b := range those {
			if a.Name() == b.Name() && (!a.Shared() || !b.Shared()) {
				return true
			}
		}
	}
	return false
}
