package render

import (
	"strings"
	"testing"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
)

func sampleSteps() map[string]bus.StepRecord {
	return map[string]bus.StepRecord{
		"migrate":   {JID: "1", Status: batch.StatusSuccess, Kept: true},
		"build":     {JID: "2", Status: batch.StatusSuccess, Counts: batch.Counts{batch.OK: 2}, Provider: "cloud"},
		"web":       {JID: "3", Status: batch.StatusRunning, Counts: batch.Counts{batch.OK: 1, batch.Running: 1}},
		"web/check": {JID: "4", Status: batch.StatusError, Reason: "1 failed", Counts: batch.Counts{batch.Failed: 1}},
		"announce":  {Status: bus.StepPending},
	}
}

func TestFlowListsStepsInTheOrderOfTheirJobs(t *testing.T) {
	var got strings.Builder
	must(t, Flow(&got, bus.Flow{
		Name:    "shop",
		Current: "9",
		Op:      "apply",
		User:    "ann",
		Status:  batch.StatusRunning,
		Inputs:  map[string]any{"version": "1.10", "hosts": []any{"a"}},
		Steps:   sampleSteps(),
	}))
	expectGolden(t, "flow", got.String())
}

func TestFlowPlan(t *testing.T) {
	var got strings.Builder
	must(t, FlowPlan(&got, bus.FlowPlan{Steps: []bus.PlannedStep{
		{Name: "migrate", Action: "keep", Reason: "unchanged"},
		{Name: "web", Action: "run", Reason: "new", Minions: []string{"web1", "web2"}, Count: 5},
	}}))
	expectGolden(t, "flow-plan", got.String())
}

func TestStepLines(t *testing.T) {
	var got strings.Builder
	for _, step := range InOrder(sampleSteps()) {
		got.WriteString(stepLine(step) + "\n")
	}
	expectGolden(t, "flow-lines", got.String())
}

func TestTreeLeavesOutPassedStepsToFit(t *testing.T) {
	steps := InOrder(sampleSteps())
	expectGolden(t, "flow-tree", strings.Join(tree(steps, 60, 10, false), "\n")+"\n")
	expectGolden(t, "flow-tree-small", strings.Join(tree(steps, 30, 3, false), "\n")+"\n")
}
