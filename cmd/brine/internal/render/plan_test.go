package render

import (
	"strings"
	"testing"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
)

func TestPlanShowsStagesAndRounds(t *testing.T) {
	spec := parse[batch.Spec](t, `
tgt: web*
limit: G@os:Debian
canary: 1
approve: true
max_per: {rack: 1}
max_failures: 5%
locks: db
calls:
  - {name: drain, fun: cmd.run, arg: [lb drain], run_on: lb}
  - {fun: http.query, onlyif: 'true', until: {timeout: 30}}
on_failure: {fun: test.ping}
`)
	reply := bus.PlanReply{Window: 2, Stages: []int{1}}
	reply.Items = []bus.PlannedMinion{
		{ID: "web1", Up: true, Place: 2, Stage: 2, Round: 2},
		{ID: "web2", Up: true, Place: 1, Stage: 1, Round: 1},
		{ID: "web3"},
		{ID: "web4", Up: true, Place: 3, Stage: 2, Round: 2},
		{ID: "web5", Up: true, Place: 4, Stage: 2, Round: 3},
	}
	var got strings.Builder
	must(t, Plan(&got, spec, reply, "nested"))
	expectGolden(t, "plan", got.String())

	got.Reset()
	must(t, Plan(&got, batch.Spec{Target: spec.Target}, reply, "json"))
	expectGolden(t, "plan-json", got.String())
}

func TestPlanSaysWhyNothingWouldStart(t *testing.T) {
	reply := bus.PlanReply{Window: 1, Stop: "stopped past max_down of 0"}
	reply.Items = []bus.PlannedMinion{{ID: "a", Up: true}, {ID: "b"}}
	var got strings.Builder
	must(t, Plan(&got, parse[batch.Spec](t, "{fun: test.ping, max_down: 0}"), reply, "nested"))
	expectGolden(t, "plan-stopped", got.String())
}
