package jobs

import (
	"context"
	"slices"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/wire"
)

// WithOutcome returns the targets of a finished job that had some outcomes, in
// their order. It leaves out those whose late return shows that they did all of their calls.
func (s *Submission) WithOutcome(ctx context.Context, from Reader, outcomes []batch.Outcome) ([]string, error) {
	chosen, recovered, done := map[string]bool{}, map[string]bool{}, false
	lastCall := len(s.Plan.Calls) - s.Plan.Cleanup - 1
	for record, err := range from.Read(ctx, LogSubject(s.JID), 0) {
		if err != nil {
			return nil, err
		}
		for e, err := range Entries(record.Data) {
			if err != nil { // The job's reason tells of it.
				break
			}
			if e.Kind == batch.Late && e.Call == lastCall && s.Plan.Runs(e.Try) > 0 && e.Result.Retcode == 0 {
				recovered[e.Minions[0]] = true
			}
			for _, outcome := range outcomes {
				for _, id := range e.Outcomes[outcome] {
					chosen[id] = true
				}
			}
			done = done || e.Kind == batch.Done
		}
	}
	if !done {
		return nil, notEnded(s.JID)
	}
	return slices.DeleteFunc(slices.Clone(s.Plan.Targets), func(id string) bool { return !chosen[id] || recovered[id] }), nil
}

func notEnded(jid string) error {
	return wire.Refuse(bus.CodeInvalid, "job %s has not ended; wait for it with `brine jobs watch %[1]s`, or cancel it", jid)
}
