package jobs

import (
	"testing"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/core/effects"
)

func TestOutputBeyondAMinionsShareIsDropped(t *testing.T) {
	var decided effects.Turn
	now, spec := time.Unix(1e9, 0), batch.Spec{Stream: true}
	plan, _ := spec.Plan([]string{"honest", "flooding"}, batch.Tuning{}, 1)
	plan.PingTimeout = 0
	board := New(roomy, allPresent{}, &decided)
	jid, _ := board.Submit(now, RequestOf("", "", nil), Submission{Spec: spec, Plan: plan})
	board.Step(now)
	emitted := map[string]int{}
	for range 100 {
		now = now.Add(streamEvery)
		for id, messages := range map[string]int{"honest": 2, "flooding": 100} {
			decided.Events = nil
			for range messages {
				board.Report(now, Report{Minion: id, Kind: bus.KindOutput, Report: bus.Report{Execution: bus.Execution{JID: jid}, Output: &bus.Output{Text: "y\n"}}})
			}
			emitted[id] += len(decided.Events)
		}
	}
	if emitted["honest"] != 200 || emitted["flooding"] > 200+2*streamBurst {
		t.Errorf("the master passed on %v", emitted)
	}
}
