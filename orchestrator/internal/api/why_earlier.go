package api

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/core"
	"github.com/brine/brine/orchestrator/internal/core/policies"
	"github.com/brine/brine/orchestrator/internal/joblog"
	"github.com/brine/brine/orchestrator/internal/journal"
	"github.com/brine/brine/orchestrator/internal/why"
)

const (
	// shortlyBefore is how long before a job's first turn another may have been submitted, and still be a guess.
	shortlyBefore = 24 * time.Hour
	// The search goes back through searchLimit jobs, until it has so many guesses, or for so long.
	maxEarlierJobs = 100
	earlierTime    = 3 * time.Second
)

// addEarlierJobs adds the jobs that could have changed a target before its turn, the latest first.
func (a whyAPI) addEarlierJobs(ctx context.Context, q *inquiry) error {
	first, last := q.span()
	records, err := core.Ask(ctx, a.Loop, func(now time.Time, c *core.Core) ([]bus.Record, error) {
		ages := bus.ListRequest{
			NewerThan: batch.Duration(now.Sub(first) + shortlyBefore),
			OlderThan: batch.Duration(now.Sub(last)),
		}
		return c.Jobs.List(now, ages, searchLimit+1), nil
	})
	if err != nil {
		return err
	}
	searching, cancel := context.WithTimeout(ctx, earlierTime)
	defer cancel()
	whole, err := newEarlierSearch(q, a.Jobs).through(searching, records)
	if !whole {
		q.notices = append(q.notices, "the search was cut short, and left out the earliest jobs")
	}
	return cmp.Or(ctx.Err(), err)
}

// span returns when the first and the last of the targets took their slots.
func (q *inquiry) span() (first, last time.Time) {
	first, last = time.Now(), q.job.Received
	for _, turn := range q.turns {
		if !turn.Began.IsZero() && turn.Began.Before(first) {
			first = turn.Began
		}
		if turn.Began.After(last) {
			last = turn.Began
		}
	}
	return first, last
}

type earlierSearch struct {
	*inquiry
	jobs    journal.Reader
	places  map[string]int    // Of the targets, among the inquiry's turns.
	origins map[string]string // By jid.
}

func newEarlierSearch(q *inquiry, jobs journal.Reader) *earlierSearch {
	s := &earlierSearch{inquiry: q, jobs: jobs, places: map[string]int{}, origins: map[string]string{}}
	for i, turn := range q.turns {
		s.places[turn.ID] = i
	}
	return s
}

// through considers some jobs in turn, and reports whether it came to their end within its bounds.
func (s *earlierSearch) through(ctx context.Context, records []bus.Record) (whole bool, err error) {
	for i, record := range records {
		if i == searchLimit || len(s.Earlier) == maxEarlierJobs {
			return false, nil
		}
		err := s.consider(ctx, record.JID)
		if ctx.Err() != nil {
			return false, nil
		}
		if err != nil && !errors.Is(err, journal.ErrNotFound) { // Retention may just have taken it.
			return false, fmt.Errorf("reading job %s: %w", record.JID, err)
		}
	}
	return true, nil
}

// consider adds a job to the evidence, if it is a guess.
func (s *earlierSearch) consider(ctx context.Context, jid string) error {
	other, err := joblog.ReadSubmission(ctx, s.jobs, jid)
	if err != nil || !s.mayHaveChanged(&other) {
		return err
	}
	ours, err := s.origin(ctx, s.job.JID)
	if err != nil {
		return err
	}
	theirs, err := s.origin(ctx, jid)
	if err != nil || theirs == ours { // An earlier try at the same work has chosen our targets, and is no cause.
		return err
	}
	turns, err := other.ReadTurns(ctx, s.jobs)
	if err != nil {
		return err
	}
	job := why.Job{JID: jid, What: other.What()}
	for _, turn := range turns {
		i, isOurs := s.places[turn.ID]
		if isOurs && ranBefore(turn, s.turns[i]) {
			job.On = append(job.On, i)
		}
	}
	if len(job.On) > 0 {
		s.Earlier = append(s.Earlier, job)
	}
	return nil
}

// mayHaveChanged reports whether a job is a batch that the user may see, and that can change one of the targets.
func (s *earlierSearch) mayHaveChanged(other *joblog.Submission) bool {
	isOurs := func(id string) bool {
		_, found := s.places[id]
		return found
	}
	sharesTargets := other.Loan != nil || slices.ContainsFunc(other.Plan.Targets, isOurs)
	return s.user.Sees(other.User) && sharesTargets && policies.ReachesOf(&other.Plan) != nil
}

// ranBefore goes by the one minion's two turns, so that a look at a failure does not pass for its cause.
func ranBefore(other, ours joblog.Turn) bool {
	ran := other.Succeeded() || other.Failed() || other.Outcome == batch.Running
	return ran && (ours.Began.IsZero() || other.Began.Before(ours.Began))
}

// origin names the work that a job is a try at. Its retries have the same, and so has its step in a retried workflow.
func (s *earlierSearch) origin(ctx context.Context, jid string) (string, error) {
	origin, known := s.origins[jid]
	if known {
		return origin, nil
	}
	job, err := joblog.ReadSubmission(ctx, s.jobs, jid)
	switch {
	case errors.Is(err, journal.ErrNotFound):
		origin, err = jid, nil
	case err != nil:
	case job.RetryOf != "":
		origin, err = s.origin(ctx, job.RetryOf)
	case job.Parent != "":
		origin, err = s.origin(ctx, job.Parent)
		origin += "/" + job.Step
	default:
		origin = jid
	}
	if err == nil {
		s.origins[jid] = origin
	}
	return origin, err
}
