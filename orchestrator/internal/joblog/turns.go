package joblog

import (
	"context"
	"errors"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/orchestrator/internal/journal"
)

// A Turn is one target's part in a batch, so far.
type Turn struct {
	ID      string
	Outcome batch.Outcome
	// Began is when it took its slot, and zero if it has had none.
	Began time.Time
	// FinishedLate says that it was written off, and that its late return shows that it did all of its calls.
	FinishedLate bool
	called       bool // Not all of its calls were skipped.
}

// Failed reports whether it has failed, timed out or was interrupted, and has not finished late.
func (t Turn) Failed() bool {
	failed := t.Outcome == batch.Failed || t.Outcome == batch.TimedOut || t.Outcome == batch.Interrupted
	return failed && !t.FinishedLate
}

// Succeeded reports whether it has done all of its calls, and those were not all skipped.
func (t Turn) Succeeded() bool { return t.Outcome == batch.OK && t.called || t.FinishedLate }

// ReadTurns returns the turns of a batch's targets, in the order of its plan. The batch need not have ended.
func (s *Submission) ReadTurns(ctx context.Context, from journal.Reader) ([]Turn, error) {
	ids := s.Plan.Targets
	turns := pendingTurns(ids)
	for e, err := range ReadLog(ctx, from, s.JID) {
		switch {
		case errors.Is(err, ErrDamaged): // The job's reason tells of it.
		case err != nil:
			return nil, err
		case ctx.Err() != nil:
			return nil, ctx.Err()
		case e.Kind == batch.Enlisted:
			ids = e.Minions
			turns = pendingTurns(ids)
		case e.Kind == batch.Started: // A subset leaves some out.
			turns = pendingTurns(append(e.Minions, e.Down...))
		default:
			for _, id := range e.Minions {
				if turn := turns[id]; turn != nil {
					s.applyToTurn(turn, e)
				}
			}
		}
	}
	ordered := make([]Turn, 0, len(turns))
	for _, id := range ids {
		if turn := turns[id]; turn != nil {
			ordered = append(ordered, *turn)
		}
	}
	return ordered, nil
}

func pendingTurns(ids []string) map[string]*Turn {
	turns := make(map[string]*Turn, len(ids))
	for _, id := range ids {
		turns[id] = &Turn{ID: id, Outcome: batch.Pending}
	}
	return turns
}

func (s *Submission) applyToTurn(turn *Turn, e Entry) {
	switch e.Kind {
	case batch.Dispatched, batch.Seated, batch.Adopted:
		turn.Outcome = batch.Running
		turn.Began = e.At
	case batch.Advanced:
		turn.called = turn.called || e.Outcome == batch.OK
	case batch.Returned, batch.Ended:
		turn.Outcome = e.Outcome
		turn.called = turn.called || s.Plan.Single()
	case batch.Late:
		turn.FinishedLate = turn.FinishedLate || s.finishedLate(e)
	default:
	}
}
