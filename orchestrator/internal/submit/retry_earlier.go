package submit

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/batch/target"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/core"
	"github.com/brine/brine/orchestrator/internal/joblog"
	"github.com/brine/brine/orchestrator/internal/journal"
)

// Retries returns those of a job's [bus.Record].
func (s *Submitter) Retries(ctx context.Context, jid string) ([]bus.Retry, error) {
	summaries, err := core.Get(ctx, s.Loop, func(c *core.Core) []bus.Record { return c.Jobs.Retries(jid) })
	if err != nil {
		return nil, err
	}
	return joblog.Retries(ctx, s.Journal, summaries)
}

// warnOfRetries gives a retry notices of what the earlier retries of the same job have done to its targets.
func (s *Submitter) warnOfRetries(ctx context.Context, job *joblog.Submission) error {
	retries, err := s.Retries(ctx, job.RetryOf)
	if len(retries) == 0 {
		return err
	}
	last := retries[len(retries)-1]
	const text = "job %s has been retried already, last by %s as job %s (%s); to go on from there, retry that one"
	job.Notices = append(job.Notices, fmt.Sprintf(text, job.RetryOf, last.User, last.JID, last.Status))

	mended, underWay := map[string]bool{}, map[string]bool{}
	for _, retry := range retries {
		earlier, err := joblog.ReadSubmission(ctx, s.Jobs, retry.JID)
		if errors.Is(err, journal.ErrNotFound) { // Retention has just taken it.
			continue
		}
		if err != nil {
			return err
		}
		outcomes, err := earlier.ReadOutcomes(ctx, s.Jobs, job.Plan.Targets)
		if err != nil {
			return err
		}
		for id, outcome := range outcomes {
			if outcome == batch.OK {
				mended[id] = true
			} else if outcome == batch.Pending || outcome == batch.Running {
				underWay[id] = true
			}
		}
	}
	job.Notices = slices.Concat(job.Notices,
		naming("these have succeeded in a retry since, and run once more", mended),
		naming("these are still to end in another retry, and run in both", underWay))
	return nil
}

// naming returns a notice that names some minions, if there are any.
func naming(what string, minions map[string]bool) []string {
	if len(minions) == 0 {
		return nil
	}
	return []string{what + ": " + target.Names(slices.SortedFunc(maps.Keys(minions), batch.CompareIDs))}
}
