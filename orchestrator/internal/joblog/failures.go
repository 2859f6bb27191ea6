package joblog

import (
	"context"
	"errors"
	"path"
	"slices"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/orchestrator/internal/core/workflows/traversal"
	"github.com/brine/brine/orchestrator/internal/journal"
)

// A Failure is a target that has failed, was interrupted, has timed out or was down.
type Failure struct {
	// JID is the batch, and Step its name within the job that was asked about, if it is a step.
	JID, Step string
	Entry     Entry
	Minion    string
}

var failures = []batch.Outcome{batch.Failed, batch.Interrupted, batch.TimedOut, batch.Down}

// ReadFailures returns the first few failures of a job and of its failed steps, in the order in which they came.
func ReadFailures(ctx context.Context, from journal.Reader, jid string, most int) (found []Failure, err error) {
	for e, err := range ReadLog(ctx, from, jid) {
		step := e.Flow.Record
		switch {
		case errors.Is(err, ErrDamaged): // The job's reason tells of it.
		case err != nil:
			return nil, err
		case (e.Kind == batch.Returned || e.Kind == batch.Ended) && slices.Contains(failures, e.Outcome):
			for _, id := range e.Minions[:min(len(e.Minions), most-len(found))] {
				found = append(found, Failure{JID: jid, Entry: e, Minion: id})
			}
		case e.Kind == traversal.Stepped && step.Status == batch.StatusError && step.JID != "":
			ofStep, err := ReadFailures(ctx, from, step.JID, most-len(found))
			if err != nil {
				return nil, err
			}
			for _, f := range ofStep {
				f.Step = path.Join(e.Flow.Step, f.Step)
				found = append(found, f)
			}
		}
		if len(found) == most {
			break
		}
	}
	return found, nil
}
