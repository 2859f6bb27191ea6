package workflows

import (
	"fmt"
	"testing"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/core/workflows/traversal"
)

func TestHistoryIsBoundedAndRepeatsPushNoVersionOut(t *testing.T) {
	var h history
	serial := 0
	apply := func(version int) string {
		serial++
		jid := fmt.Sprintf("%020d", serial)
		h.add(bus.GoodApply{JID: jid}, &traversal.Plan{Inputs: map[string]any{"version": version}})
		return jid
	}
	for version := range 30 {
		apply(version)
	}
	var last string
	for range 3 * maxApplies {
		last = apply(30)
	}
	if len(h.Applies) != maxApplies || len(h.Definitions) != maxDefinitions {
		t.Errorf("it keeps %d applies and %d definitions", len(h.Applies), len(h.Definitions))
	}
	if got := h.Definitions[h.before(last).Version].Inputs["version"]; got != 29 {
		t.Errorf("the previous version is %v", got)
	}
}
