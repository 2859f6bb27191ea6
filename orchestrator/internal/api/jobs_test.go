package api

import (
	"fmt"
	"testing"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/wire"
)

// An estimate above the true size would withhold a record that fits.
func TestTargetsSizeIsThatOfTheSmallestRecord(t *testing.T) {
	var plan batch.Plan
	minions := map[string]*bus.MinionRecord{}
	for i := range 200 {
		id := fmt.Sprint("web", i)
		plan.Targets = append(plan.Targets, id)
		minions[id] = &bus.MinionRecord{Outcome: batch.OK}
	}
	bracesAndCommas := len(minions) + 1
	if got, want := targetsSize(plan), len(wire.Encode(minions))-bracesAndCommas; got != want {
		t.Errorf("the targets take %d bytes, want %d", got, want)
	}
	plan.Subset = 1
	if got, most := targetsSize(plan), len(`{"web0":{"outcome":"ok"}}`); got > most {
		t.Errorf("a subset of one takes %d bytes, want at most %d", got, most)
	}
}
