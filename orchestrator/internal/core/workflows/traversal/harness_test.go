package traversal

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/batch/document"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/wire"
)

// planOf returns the plan that goes from a state to some steps, which are in YAML.
func planOf(t *testing.T, base *State, steps string) Plan {
	t.Helper()
	plan := Plan{Base: base}
	if err := document.Decode("steps", []byte(steps), &plan.Workflow.Steps); err != nil {
		t.Fatal(err)
	}
	return plan
}

// minionsOf takes a target for a list of ids with spaces between them.
func minionsOf(spec batch.Spec) []string { return strings.Fields(spec.Target[0]) }

// A run plays the caller of a traversal. The jobs of one round all end before the next round begins.
type run struct {
	*Traversal
	t *testing.T
	// failing are the calls that fail, like "migrate on db1". Every call returns its minion's id.
	failing []string
	// rounds has a line for each round that launched anything, like "db: migrate on db1; web: restart on web1".
	rounds []string
	// stored are the changes so far, in JSON.
	stored [][]byte
	// results has how the job of each launched step ends. running has those that have not ended yet.
	results, running map[string]Result
}

func newRun(t *testing.T, plan Plan, failing []string) *run {
	return &run{
		Traversal: New(plan),
		t:         t,
		failing:   failing,
		results:   map[string]Result{},
		running:   map[string]Result{},
	}
}

func begin(t *testing.T, plan Plan, failing ...string) *run {
	r := newRun(t, plan, failing)
	r.Begin(nil)
	return r
}

// converge runs a plan to its end.
func converge(t *testing.T, plan Plan, failing ...string) *run {
	t.Helper()
	r := begin(t, plan, failing...)
	r.runToEnd()
	return r
}

func (r *run) runToEnd() {
	r.t.Helper()
	for range 100 {
		r.endJobs()
		r.launch()
		if status, _ := r.Status(); status.Ended() {
			return
		}
	}
	r.t.Fatalf("the traversal does not end, after %q", r.rounds)
}

// launch steps once, and gives each launch a job whose jid is the step's name.
func (r *run) launch() {
	fx := r.Step()
	for _, c := range fx.Changes {
		r.stored = append(r.stored, wire.Encode(c))
	}
	var round []string
	for _, l := range fx.Launches {
		result, what := r.execute(l)
		result.JID = l.Step
		r.results[l.Step] = result
		r.running[l.Step] = result
		r.Launched(l.Step, result.JID)
		round = append(round, l.Step+": "+what)
	}
	if len(round) > 0 {
		r.rounds = append(r.rounds, strings.Join(round, "; "))
	}
}

func (r *run) endJobs() {
	for _, step := range slices.Sorted(maps.Keys(r.running)) {
		r.Ended(step, r.running[step])
	}
	clear(r.running)
}

// execute returns how a launch's job ends, and describes the job. A workflow's rounds are in brackets.
func (r *run) execute(l Launch) (Result, string) {
	if l.Plan != nil {
		inner := converge(r.t, *l.Plan, r.failing...)
		return inner.Result(), "[" + strings.Join(inner.rounds, " | ") + "]"
	}
	ids := l.Only
	if ids == nil {
		ids = l.Choose(minionsOf(l.Spec), func(string) bool { return true })
	}
	result := Result{
		Status:   batch.StatusSuccess,
		Counts:   batch.Counts{},
		Outcomes: map[batch.Outcome][]string{},
		Returns:  map[string]json.RawMessage{},
	}
	for _, id := range ids {
		outcome := batch.OK
		if slices.Contains(r.failing, l.Spec.Fun+" on "+id) {
			outcome = batch.Failed
			result.Status = batch.StatusError
			result.Reason = batch.Reason{Code: batch.ReasonNotAllOK, Text: id + " failed"}
		}
		result.Counts[outcome]++
		result.Outcomes[outcome] = append(result.Outcomes[outcome], id)
		result.Returns[id] = wire.Encode(id)
	}
	call := l.Spec.Fun
	if len(l.Spec.Arg) > 0 {
		call += fmt.Sprint(l.Spec.Arg)
	}
	return result, call + " on " + strings.Join(ids, " ")
}

// replay returns a run that is rebuilt from the first n stored changes.
func (r *run) replay(n int) *run {
	r.t.Helper()
	again := newRun(r.t, r.plan, r.failing)
	for _, data := range r.stored[:n] {
		var c Change
		if err := bus.Decode(data, &c); err != nil {
			r.t.Fatal(err)
		}
		if err := again.Replay(c); err != nil {
			r.t.Fatal(err)
		}
	}
	return again
}

func expectLines(t *testing.T, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("got\n\t%s\nwant\n\t%s", strings.Join(got, "\n\t"), strings.Join(want, "\n\t"))
	}
}

func (r *run) expectRounds(want ...string) {
	r.t.Helper()
	expectLines(r.t, r.rounds, want...)
}

func (r *run) expectStatus(want batch.Status, wantReason string) {
	r.t.Helper()
	if status, reason := r.Status(); status != want || reason != wantReason {
		r.t.Errorf("got %s (%s), want %s (%s)", status, reason, want, wantReason)
	}
}

func (r *run) expectSteps(want ...string) {
	r.t.Helper()
	var got []string
	for s := range r.Steps() {
		got = append(got, strings.TrimSpace(fmt.Sprintf("%s %s %s", s.Name, s.Status, s.Reason)))
	}
	expectLines(r.t, got, want...)
}

// expectApplied checks which minions have a mark of each step.
func (r *run) expectApplied(want ...string) {
	r.t.Helper()
	var got []string
	for name, a := range r.State().Applied() {
		got = append(got, fmt.Sprint(name, " ", slices.Sorted(maps.Keys(a.Minions))))
	}
	expectLines(r.t, got, want...)
}
