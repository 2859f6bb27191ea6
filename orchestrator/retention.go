package orchestrator

import (
	"context"
	"errors"
	"time"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/access"
	"github.com/brine/brine/orchestrator/internal/core"
	"github.com/brine/brine/orchestrator/internal/core/jobs"
)

// retain drops finished jobs that are too old, and then the oldest while the journal is too large.
func (t *term) retain(ctx context.Context) {
	age := time.Duration(t.cfg.KeepJobsSeconds)
	for wait := time.Second; pause(ctx, wait); wait = min(max(age/4, time.Second), 10*time.Second) {
		cutoff := time.Now().Add(-age)
		if err := errors.Join(t.sweepFiles(ctx, cutoff), t.sweep(ctx, cutoff), t.sweepOutdated(ctx), t.sweepAudit(ctx)); err != nil && ctx.Err() == nil {
			t.log.Warn().Err(err).Msg("cannot drop old jobs yet")
		}
	}
}

// sweepFiles goes first, since a file can be given again and a job's results cannot.
func (t *term) sweepFiles(ctx context.Context, cutoff time.Time) error {
	var inUse map[string]bool
	if err := t.Do(ctx, func(_ time.Time, s *core.Core) error {
		inUse = s.Board.FilesInUse()
		return nil
	}); err != nil {
		return err
	}
	return t.files.Sweep(ctx, cutoff, inUse)
}

// sweepOutdated drops the states of named workflows and of nodes that newer ones have replaced.
func (t *term) sweepOutdated(ctx context.Context) error {
	var outdated []string
	if err := t.Do(ctx, func(_ time.Time, s *core.Core) error {
		outdated = s.Board.Outdated()
		return nil
	}); err != nil {
		return err
	}
	for _, subject := range outdated {
		if err := t.journal.Purge(ctx, subject); err != nil {
			return err
		}
		t.post(ctx, func(time.Time) { t.state.Board.Dropped(subject) })
	}
	return nil
}

// sweepAudit drops the audit trail a whole day at a time.
func (t *term) sweepAudit(ctx context.Context) error {
	days, err := t.journal.Subjects(ctx, access.AuditSubjects)
	for _, day := range days {
		if day < access.AuditSubject(time.Now().Add(-time.Duration(t.cfg.KeepAuditSeconds))) {
			err = errors.Join(err, t.journal.Purge(ctx, day))
		}
	}
	return err
}

func (t *term) sweep(ctx context.Context, cutoff time.Time) error {
	for after := ""; ; {
		// A job that the board has forgotten can no longer be revived, so purging it harms nobody.
		var forgotten []string
		if err := t.Do(ctx, func(_ time.Time, s *core.Core) error {
			forgotten, after = s.Board.Forgotten(), s.Board.NextFinished(after)
			return nil
		}); err != nil {
			return err
		}
		for _, jid := range forgotten {
			if err := t.purge(ctx, jid); err != nil {
				return err
			}
		}
		size, err := t.journal.Size(ctx)
		tooLarge := size > uint64(max(t.cfg.KeepJobsBytes, 0))
		if err != nil || after == "" || !tooLarge && jobs.TimeOf(after).After(cutoff) {
			return err
		}
		var summary bus.Record
		data, err := t.journal.Last(ctx, jobs.EndSubject(after))
		if err := errors.Join(err, bus.Decode(data, &summary)); err != nil {
			return err
		}
		if jid := after; tooLarge || summary.Ended.Before(cutoff) {
			if err := t.Do(ctx, func(_ time.Time, s *core.Core) error {
				s.Board.Forget(jid)
				return nil
			}); err != nil {
				return err
			}
		}
	}
}

// purge takes the submission first. A crash then leaves remains that the next
// leader clears away, and never a job that has lost its end and looks unfinished.
func (t *term) purge(ctx context.Context, jid string) error {
	err := t.journal.Purge(ctx, jobs.SubmissionSubject(jid))
	if err == nil {
		err = t.journal.PurgeChunks(ctx, jid+".>")
	}
	if err == nil {
		err = t.journal.Purge(ctx, jobs.JobSubjects(jid))
	}
	if err != nil {
		return err
	}
	return t.Peek(ctx, func(_ time.Time, s *core.Core) error {
		s.Board.Purged(jid)
		return nil
	})
}
