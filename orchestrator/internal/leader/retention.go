package leader

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/brine/brine/orchestrator/internal/access"
	"github.com/brine/brine/orchestrator/internal/core"
	"github.com/brine/brine/orchestrator/internal/core/jobs"
	"github.com/brine/brine/orchestrator/internal/files"
	"github.com/brine/brine/orchestrator/internal/jobindex"
	"github.com/brine/brine/orchestrator/internal/joblog"
	"github.com/brine/brine/orchestrator/internal/journal"
)

// Retention says how much of the past the journal keeps.
type Retention struct {
	// Jobs is how long a job is kept after its end, and Audit how long an entry of the audit trail is.
	Jobs, Audit time.Duration
	// Bytes is the size of all but the audit trail beyond which finished jobs go early. AuditBytes is the trail's.
	Bytes, AuditBytes int64
}

// A sweeper purges what the journal need no longer keep. Other goroutines may read its warnings and timeline.
type sweeper struct {
	keep    Retention
	loop    core.Loop
	journal *journal.Journal
	files   *files.Store
	index   *jobindex.Index
	// allAreCurrent reports whether no master is of the first release.
	allAreCurrent func() bool
	// onCut is told whenever the jobs or the audit trail are cut short.
	onCut    func(what string)
	warnings warnings
	timeline atomic.Pointer[access.Timeline]
	log      zerolog.Logger

	trail       *trailSizes
	sweptKeysAt time.Time
}

func (s *sweeper) run(ctx context.Context) {
	wait := time.Second
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(wait):
		}
		if err := s.sweep(ctx); err != nil && ctx.Err() == nil {
			s.log.Warn().Err(err).Msg("cannot drop old jobs yet")
		}
		wait = min(max(s.keep.Jobs/4, time.Second), 10*time.Second)
	}
}

func (s *sweeper) sweep(ctx context.Context) error {
	cutoff := time.Now().Add(-s.keep.Jobs)
	if err := s.sweepAudit(ctx); err != nil { // Until the trail is measured, it would count against the jobs.
		return err
	}
	return errors.Join(
		s.sweepFiles(ctx, cutoff), // Before the jobs, since a file can be given again and a job's results cannot.
		s.sweepJobs(ctx, cutoff),
		s.sweepOutdated(ctx),
		s.sweepKeys(ctx, time.Now()),
	)
}

// isTooLarge reports whether all but the audit trail takes more than keep_jobs_bytes.
func (s *sweeper) isTooLarge(ctx context.Context) (bool, error) {
	size, err := s.journal.Size(ctx)
	if err != nil || size <= uint64(max(s.keep.Bytes, 0)) {
		return false, err
	}
	if err := s.measureTrail(ctx); err != nil { // It may have grown since the sweep began.
		return false, err
	}
	return size > uint64(max(s.keep.Bytes+s.trail.total(), 0)), nil
}

func (s *sweeper) sweepFiles(ctx context.Context, cutoff time.Time) error {
	inUse, err := core.Get(ctx, s.loop, (*core.Core).FilesInUse)
	if err != nil {
		return err
	}
	return s.files.Sweep(ctx, cutoff, inUse, s.isTooLarge)
}

// sweepOutdated drops the subjects that newer subjects have replaced.
func (s *sweeper) sweepOutdated(ctx context.Context) error {
	outdated, err := core.Get(ctx, s.loop, func(c *core.Core) []string { return c.Outdated.Sorted() })
	if err != nil {
		return err
	}
	for _, subject := range outdated {
		if err := s.journal.Purge(ctx, subject); err != nil {
			return err
		}
		if err := s.tell(ctx, func(c *core.Core) { c.Outdated.Purged(subject) }); err != nil {
			return err
		}
	}
	return nil
}

// keySweepInterval is the least time for which the record of a deletion stays, so that every follower can read it.
const keySweepInterval = 2 * KeyReadTime

// KeyReadTime is how long a follower may go without the changes of keys. After that, it must read all keys anew.
const KeyReadTime = 30 * time.Second

// sweepKeys drops the keys that were deleted long ago, the tokens that have expired, and the records of deletions.
func (s *sweeper) sweepKeys(ctx context.Context, now time.Time) error {
	if now.Sub(s.sweptKeysAt) < keySweepInterval || !s.allAreCurrent() {
		return nil
	}
	s.sweptKeysAt = now
	end := s.journal.End() // A subject may be written again at any time.
	deleted, err := core.Get(ctx, s.loop, func(c *core.Core) []string {
		c.Fleet.Expire(now, now.Add(-s.keep.Jobs))
		return slices.Concat(
			c.Fleet.TakeDeleted(), c.Users.TakeDeleted(), c.Catalog.TakeDeleted(), c.Rotation.TakeDeleted(),
		)
	})
	for _, subject := range deleted {
		if err := s.journal.PurgeBefore(ctx, subject, end); err != nil {
			return err
		}
	}
	return err
}

// sweepJobs drops the finished jobs that are too old, and then the oldest while the journal is too large.
func (s *sweeper) sweepJobs(ctx context.Context, cutoff time.Time) error {
	for jid := ""; ; {
		err := s.purgeForgotten(ctx)
		if err != nil {
			return err
		}
		after := jid
		jid, err = core.Get(ctx, s.loop, func(c *core.Core) string { return c.Jobs.NextFinished(after) })
		if err != nil || jid == "" {
			return err
		}
		more, err := s.forgetIfDue(ctx, jid, cutoff)
		if err != nil || !more {
			return err
		}
	}
}

// forgetIfDue has the core forget a finished job if that is due, and reports whether any later job may be due.
func (s *sweeper) forgetIfDue(ctx context.Context, jid string, cutoff time.Time) (more bool, err error) {
	tooLarge, err := s.isTooLarge(ctx)
	if err != nil || !tooLarge && jobs.TimeOf(jid).After(cutoff) {
		return false, err
	}
	summary, err := joblog.ReadSummary(ctx, s.journal, jid)
	switch {
	case err != nil:
		return true, err
	case summary.Ended.Before(cutoff):
		return true, s.tell(ctx, func(c *core.Core) { c.Jobs.Forget(jid) })
	case tooLarge:
		return true, s.forgetEarly(ctx, jid, summary.Ended.Time)
	default:
		return true, nil
	}
}

// forgetEarly returns once the job's receipt is stored, so that no purge comes before that.
func (s *sweeper) forgetEarly(ctx context.Context, jid string, ended time.Time) error {
	keptID, err := core.Get(ctx, s.loop, func(c *core.Core) bool { return c.ForgetEarly(jid, ended.Add(s.keep.Jobs)) })
	if err != nil {
		return err
	}
	age := time.Since(ended).Round(time.Second)
	text := fmt.Sprintf("finished jobs are dropped after %s, before keep_jobs_seconds; raise keep_jobs_bytes", age)
	if !keptID {
		text += "; their request ids are too many to be kept"
	}
	s.warn("jobs", text)
	return nil
}

// purgeForgotten harms nobody, since a job that the core has forgotten can no longer be revived.
func (s *sweeper) purgeForgotten(ctx context.Context) error {
	forgotten, err := core.Get(ctx, s.loop, func(c *core.Core) []string { return c.Jobs.Forgotten() })
	if err != nil {
		return err
	}
	for _, jid := range forgotten {
		if err := joblog.Purge(ctx, s.journal, jid); err != nil {
			return err
		}
		s.index.Drop(jid)
		if err := s.tell(ctx, func(c *core.Core) { c.Jobs.Purged(jid) }); err != nil {
			return err
		}
	}
	return nil
}

// tell makes a change to the core that is not stored.
func (s *sweeper) tell(ctx context.Context, change func(*core.Core)) error {
	return s.loop.Peek(ctx, func(_ time.Time, c *core.Core) error {
		change(c)
		return nil
	})
}
