package core

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
)

func TestOutputBeyondAMinionsShareIsDropped(t *testing.T) {
	// In each interval a minion may send a message of stdout and one of stderr, and it may be a burst ahead.
	const interval, perInterval, burst, intervals = 100 * time.Millisecond, 2, 30, 100

	b := newBench(t, roomy(), unpinged(batch.Spec{Stream: true}, "honest", "flooding"))
	output := bus.Report{Output: &bus.Output{Text: "y\n"}}
	for range intervals {
		b.now = b.now.Add(interval)
		b.hear(bus.KindOutput, output, slices.Repeat([]string{"honest"}, perInterval)...)
		b.hear(bus.KindOutput, output, slices.Repeat([]string{"flooding"}, 100)...)
	}

	emitted := map[string]int{}
	for _, event := range b.events {
		if _, id, isOutput := strings.Cut(event.Tag, "/"+bus.TopicOutput+"/"); isOutput {
			emitted[id]++
		}
	}
	if emitted["honest"] != perInterval*intervals || emitted["flooding"] > perInterval*(intervals+burst) {
		t.Errorf("the master passed on %v", emitted)
	}
}
