package joblog

import (
	"context"
	"errors"
	"slices"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/orchestrator/internal/journal"
)

// WithOutcome returns the targets of a finished batch that had one of some outcomes, in their order.
// It leaves out a target whose late return shows that it did all of its calls.
func (s *Submission) WithOutcome(ctx context.Context, from journal.Reader, outcomes []batch.Outcome) ([]string, error) {
	chosen := map[string]bool{}
	recovered := map[string]bool{}
	done := false
	for e, err := range ReadLog(ctx, from, s.JID) {
		if errors.Is(err, ErrDamaged) { // The job's reason tells of it.
			continue
		}
		if err != nil {
			return nil, err
		}
		if s.finishedLate(e) {
			recovered[e.Minions[0]] = true
		}
		for _, outcome := range outcomes {
			for _, id := range e.Outcomes[outcome] {
				chosen[id] = true
			}
		}
		done = done || e.Kind == batch.Done
	}
	if !done {
		return nil, NotEnded(s.JID)
	}
	unwanted := func(id string) bool { return !chosen[id] || recovered[id] }
	return slices.DeleteFunc(slices.Clone(s.Plan.Targets), unwanted), nil
}

// finishedLate reports whether an entry is the late success of a target's last main call.
func (s *Submission) finishedLate(e Entry) bool {
	lastCall := len(s.Plan.Calls) - s.Plan.Cleanup - 1
	return e.Kind == batch.Late && e.Call == lastCall && s.Plan.Runs(e.Try) > 0 && e.Result.Retcode == 0
}
