package submit

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/batch/target"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/access"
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
func (s *Submitter) warnOfRetries(ctx context.Context, user access.User, job *joblog.Submission) error {
	retries, err := s.Retries(ctx, job.RetryOf)
	if len(retries) == 0 {
		return err
	}
	last := retries[len(retries)-1]
	text := "job %s has been retried already, last by %s as job %s (%s)"
	if user.Sees(last.User) && last.Status.Ended() && last.Status != batch.StatusSuccess {
		text += "; to go on from there, retry that one"
	}
	job.Notices = append(job.Notices, fmt.Sprintf(text, job.RetryOf, last.User, last.JID, last.Status))
	if job.Flow != nil {
		job.Notices = append(job.Notices, "what has passed only in a retry runs once more")
		return nil
	}

	mended, underWay := map[string]bool{}, map[string]bool{}
	for _, retry := range retries {
		earlier, err := joblog.ReadSubmission(ctx, s.Jobs, retry.JID)
		if errors.Is(err, journal.ErrNotFound) { // Retention has just taken it.
			continue
		}
		if err != nil {
			return err
		}
		turns, err := earlier.ReadTurns(ctx, s.Jobs)
		if err != nil {
			return err
		}
		for _, turn := range turns {
			if turn.Outcome == batch.OK || turn.FinishedLate {
				mended[turn.ID] = true
			} else if turn.Outcome == batch.Pending || turn.Outcome == batch.Running {
				underWay[turn.ID] = true
			}
		}
	}
	warn := func(what string, minions map[string]bool) {
		ids := slices.DeleteFunc(slices.Clone(job.Plan.Targets), func(id string) bool { return !minions[id] })
		if len(ids) > 0 {
			job.Notices = append(job.Notices, what+": "+target.Names(ids))
		}
	}
	warn("these have succeeded in a retry since, and run once more", mended)
	warn("these are still to end in another retry, and run in both", underWay)
	return nil
}

// warnOfStepRetries gives a workflow's retry a notice for each of its steps that has been retried alone.
func (s *Submitter) warnOfStepRetries(ctx context.Context, job *joblog.Submission) error {
	const mostFailures = 10_000
	failures, err := joblog.ReadFailures(ctx, s.Jobs, job.RetryOf, mostFailures)
	if err != nil {
		return err
	}
	for _, f := range slices.CompactFunc(failures, func(a, b joblog.Failure) bool { return a.JID == b.JID }) {
		retries, err := s.Retries(ctx, f.JID)
		if err != nil {
			return err
		}
		if len(retries) > 0 {
			const text = "the step %s has been retried alone, last as job %s (%s); those minions run once more"
			last := retries[len(retries)-1]
			job.Notices = append(job.Notices, fmt.Sprintf(text, f.Step, last.JID, last.Counts))
		}
	}
	return nil
}
