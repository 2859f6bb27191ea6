package render

import (
	"strings"
	"testing"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/bus/client"
)

func TestOnlyOneIsSingular(t *testing.T) {
	expectText(t, Count(0, "step"), "0 steps")
	expectText(t, Count(1, "step"), "1 step")
	expectText(t, Count(21, "step"), "21 steps")
}

func TestWorkflowOfOneStepIsAnnouncedInTheSingular(t *testing.T) {
	out := tempFile(t)
	record := &bus.Record{Steps: map[string]bus.StepRecord{"build": {}}}
	record.JID = "1"
	record.Flow = &bus.FlowInfo{Op: "run", Name: "shop"}
	NewView(out, out, Options{Format: "nested"}).tellStart(client.Update{Record: record})
	expectText(t, readFile(t, out.Name()), "Job 1: flow run shop, 1 step\n")
}

func TestOneMinionIsPingedInTheSingular(t *testing.T) {
	p := progress{status: batch.StatusRunning, counts: batch.Counts{batch.Pending: 1}}
	expectText(t, strings.Join(p.lines(time.Time{}, 80, false), "\n"), "Pinging 1 minion")
}

func TestOneEndedStepIsCountedInTheSingular(t *testing.T) {
	steps := []bus.NamedStep{
		{Name: "build", StepRecord: bus.StepRecord{Status: batch.StatusSuccess}},
		{Name: "web", StepRecord: bus.StepRecord{Status: batch.StatusRunning}},
	}
	expectText(t, strings.Join(tree(steps, 80, 1, false), "\n"), "1 of 2 steps has ended")
}

func TestOneMissingByteIsToldInTheSingular(t *testing.T) {
	got := watch(t, Options{Format: "nested"}, []event{
		{"new", `{"jid": "1", "minions": ["a"], "counts": {"pending": 1}}`},
		{"output/a", `{"id": "a", "from": 1, "to": 5, "text": "end\n"}`},
	})
	first, _, _ := strings.Cut(got, "\n")
	expectText(t, first, "a: [1 byte of output is left out here]")
}
