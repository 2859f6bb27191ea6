package leader

import (
	"context"
	"errors"
	"time"

	"github.com/rs/zerolog"

	"github.com/brine/brine/orchestrator/internal/access"
	"github.com/brine/brine/orchestrator/internal/core"
	"github.com/brine/brine/orchestrator/internal/core/jobs"
	"github.com/brine/brine/orchestrator/internal/files"
	"github.com/brine/brine/orchestrator/internal/joblog"
	"github.com/brine/brine/orchestrator/internal/journal"
)

// Retention says how much of the past the journal keeps.
type Retention struct {
	// Jobs is how long a job is kept after its end, and Audit how long an entry of the audit trail is.
	Jobs, Audit time.Duration
	// Bytes is the journal's size beyond which finished jobs go early.
	Bytes int64
}

// A sweeper purges what the journal need no longer keep.
type sweeper struct {
	keep    Retention
	loop    core.Loop
	journal *journal.Journal
	files   *files.Store
	log     zerolog.Logger
}

func (s sweeper) run(ctx context.Context) {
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

func (s sweeper) sweep(ctx context.Context) error {
	cutoff := time.Now().Add(-s.keep.Jobs)
	return errors.Join(
		s.sweepFiles(ctx, cutoff), // First, since a file can be given again and a job's results cannot.
		s.sweepJobs(ctx, cutoff),
		s.sweepOutdated(ctx),
		s.sweepAudit(ctx),
	)
}

func (s sweeper) sweepFiles(ctx context.Context, cutoff time.Time) error {
	inUse, err := core.Get(ctx, s.loop, (*core.Core).FilesInUse)
	if err != nil {
		return err
	}
	return s.files.Sweep(ctx, cutoff, inUse)
}

// sweepOutdated drops the subjects that newer subjects have replaced.
func (s sweeper) sweepOutdated(ctx context.Context) error {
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

// sweepAudit drops the audit trail a whole day at a time.
func (s sweeper) sweepAudit(ctx context.Context) error {
	firstKept := access.AuditSubject(time.Now().Add(-s.keep.Audit))
	days, err := s.journal.Subjects(ctx, access.AuditSubjects)
	for _, day := range days {
		if day < firstKept {
			err = errors.Join(err, s.journal.Purge(ctx, day))
		}
	}
	return err
}

// sweepJobs drops the finished jobs that are too old, and then the oldest while the journal is too large.
func (s sweeper) sweepJobs(ctx context.Context, cutoff time.Time) error {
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
func (s sweeper) forgetIfDue(ctx context.Context, jid string, cutoff time.Time) (more bool, err error) {
	size, err := s.journal.Size(ctx)
	tooLarge := size > uint64(max(s.keep.Bytes, 0))
	if err != nil || !tooLarge && jobs.TimeOf(jid).After(cutoff) {
		return false, err
	}
	summary, err := joblog.ReadSummary(ctx, s.journal, jid)
	if err == nil && (tooLarge || summary.Ended.Before(cutoff)) {
		err = s.tell(ctx, func(c *core.Core) { c.Jobs.Forget(jid) })
	}
	return true, err
}

// purgeForgotten harms nobody, since a job that the core has forgotten can no longer be revived.
func (s sweeper) purgeForgotten(ctx context.Context) error {
	forgotten, err := core.Get(ctx, s.loop, func(c *core.Core) []string { return c.Jobs.Forgotten() })
	if err != nil {
		return err
	}
	for _, jid := range forgotten {
		if err := joblog.Purge(ctx, s.journal, jid); err != nil {
			return err
		}
		if err := s.tell(ctx, func(c *core.Core) { c.Jobs.Purged(jid) }); err != nil {
			return err
		}
	}
	return nil
}

// tell makes a change to the core that is not stored.
func (s sweeper) tell(ctx context.Context, change func(*core.Core)) error {
	return s.loop.Peek(ctx, func(_ time.Time, c *core.Core) error {
		change(c)
		return nil
	})
}
