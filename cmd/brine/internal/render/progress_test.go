package render

import (
	"strings"
	"testing"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
)

func TestProgressFollowsAJob(t *testing.T) {
	p := progress{running: map[string]underWay{}}
	record := &bus.Record{
		Status: batch.StatusQueued,
		Reason: "behind 2 jobs",
		Spec:   batch.Spec{Calls: []batch.Call{{Name: "drain"}, {Fun: "pkg.upgrade"}}},
		Counts: batch.Counts{batch.Pending: 4},
	}
	var got strings.Builder
	draw := func(width int, changed ...string) {
		p.update(record, changed)
		got.WriteString(strings.Join(p.lines(epoch.Add(12*time.Second), width, false), "\n") + "\n--\n")
	}
	draw(80)

	record.Status = batch.StatusRunning
	draw(80)

	record.Window = 2
	record.Counts = batch.Counts{batch.Running: 2, batch.Pending: 2}
	record.Minions = map[string]*bus.MinionRecord{
		"a": {Outcome: batch.Running, Started: at(0)},
		"b": {Outcome: batch.Running, Started: at(time.Second), Calls: []bus.CallRecord{{Outcome: batch.OK}}},
	}
	draw(80, "a", "b")

	record.Counts = batch.Counts{batch.OK: 1, batch.Running: 2, batch.Pending: 1}
	record.Minions["a"] = &bus.MinionRecord{Outcome: batch.OK, Ended: at(10 * time.Second)}
	record.Minions["c"] = &bus.MinionRecord{
		Outcome: batch.Running,
		Started: at(10 * time.Second),
		Calls:   []bus.CallRecord{{Outcome: batch.Failed}},
	}
	draw(80, "a", "c")
	draw(36) // No line may wrap.

	record.Status = batch.StatusPaused
	draw(80)
	expectGolden(t, "progress", got.String())
}

func TestBarColoursEachOutcome(t *testing.T) {
	counts := batch.Counts{batch.OK: 2, batch.Failed: 1, batch.Down: 1, batch.Pending: 1}
	expectText(t, bar(counts, 5, true), "\x1b[32m██\x1b[0m\x1b[31m█\x1b[0m\x1b[33m█\x1b[0m\x1b[2m░\x1b[0m")
}
