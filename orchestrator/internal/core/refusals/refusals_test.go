package refusals

import (
	"testing"
	"time"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/core/effects"
)

func TestEveryRefusalIsStoredOrCountedAndTheTrailStaysSmall(t *testing.T) {
	var turn effects.Turn
	r := New(&turn)
	now := time.Unix(1e9, 0)
	const flood = 36_000
	for range flood {
		now = now.Add(time.Hour / flood)
		r.OfStranger(now, bus.AuditEntry{Action: "login", Count: 2})
		r.Step(now)
	}
	r.OfStranger(now, bus.AuditEntry{Action: "keys.enrol"})
	r.OfUser(now, bus.AuditEntry{User: "ann", Action: "run"})
	r.Step(r.WakeAt())

	counts := map[string]int{}
	entries := map[string]int{}
	for _, entry := range turn.Audit {
		counts[entry.Action] += entry.Count
		entries[entry.Action]++
	}
	if counts["login"]+counts["audit.drop"] != 2*flood || len(turn.Audit) > 550 || !r.WakeAt().IsZero() {
		t.Errorf("%d entries account for %v", len(turn.Audit), counts)
	}
	if entries["keys.enrol"] != 1 || entries["run"] != 1 {
		t.Errorf("the flood has crowded out other refusals: %v", entries)
	}
}
