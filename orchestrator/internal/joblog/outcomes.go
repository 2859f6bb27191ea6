package joblog

import (
	"context"
	"errors"
	"slices"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/orchestrator/internal/journal"
)

// An Ending is how a batch has ended.
type Ending struct {
	// Window is the last that it was resized to, if it was.
	Window batch.Size

	targets  []string
	outcomes map[string]batch.Outcome
	// finishedLate has the targets whose late return shows that they did all of their calls.
	finishedLate map[string]bool
}

// ReadEnding reads how the batch has ended, or refuses if it has not.
func (s *Submission) ReadEnding(ctx context.Context, from journal.Reader) (Ending, error) {
	ending := Ending{targets: s.Plan.Targets, outcomes: map[string]batch.Outcome{}, finishedLate: map[string]bool{}}
	done := false
	for e, err := range ReadLog(ctx, from, s.JID) {
		switch {
		case errors.Is(err, ErrDamaged): // The job's reason tells of it.
		case err != nil:
			return ending, err
		case s.finishedLate(e):
			ending.finishedLate[e.Minions[0]] = true
		case e.Kind == batch.Resized:
			ending.Window = e.Size
		case e.Kind == batch.Done:
			done = true
			for outcome, ids := range e.Outcomes {
				for _, id := range ids {
					ending.outcomes[id] = outcome
				}
			}
		}
	}
	if !done {
		return ending, NotEnded(s.JID)
	}
	return ending, nil
}

// With returns the targets that had one of some outcomes, in their order, but for those that have finished late.
func (e Ending) With(outcomes ...batch.Outcome) []string {
	unwanted := func(id string) bool { return !slices.Contains(outcomes, e.outcomes[id]) || e.finishedLate[id] }
	return slices.DeleteFunc(slices.Clone(e.targets), unwanted)
}

// FinishedLate returns the targets that [Ending.With] has left out.
func (e Ending) FinishedLate(outcomes ...batch.Outcome) []string {
	unwanted := func(id string) bool { return !slices.Contains(outcomes, e.outcomes[id]) || !e.finishedLate[id] }
	return slices.DeleteFunc(slices.Clone(e.targets), unwanted)
}

// finishedLate reports whether an entry is the late success of a target's last main call.
func (s *Submission) finishedLate(e Entry) bool {
	lastCall := len(s.Plan.Calls) - s.Plan.Cleanup - 1
	return e.Kind == batch.Late && e.Call == lastCall && s.Plan.Runs(e.Try) > 0 && e.Result.Retcode == 0
}
