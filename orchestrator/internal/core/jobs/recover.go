package jobs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/orchestrator/internal/joblog"
	"github.com/brine/brine/orchestrator/internal/journal"
)

// unsent is how much of the end of a job's log its last leader may have stored and not emitted.
const unsent = 2 * linger

// Recover reads the index and every unfinished job into an empty table.
func (t *Table) Recover(ctx context.Context, now time.Time, from journal.Store) error {
	subjects, err := from.Subjects(ctx, joblog.Subjects)
	if err != nil {
		return err
	}
	unfinished := t.load(subjects)
	reader, err := joblog.ReadAhead(ctx, from, t.jids, unfinished)
	if err != nil {
		return err
	}
	for _, jid := range unfinished { // In order, so a workflow comes before its steps and its successor.
		stored, err := t.Read(ctx, now, reader, jid)
		switch {
		case errors.Is(err, journal.ErrNotFound): // A crash tore its submission, so it was never acknowledged.
			t.Forget(jid)
		case err != nil:
			return err
		default:
			t.Reopen(now, stored)
		}
	}
	return nil
}

// A StoredJob is a job that has been read back from the journal.
type StoredJob struct {
	job    *Job
	tail   []joblog.Entry // Its last entries that have events.
	damage error
}

// Read reads a job back. It changes nothing in the table, so any goroutine may call it.
func (t *Table) Read(ctx context.Context, now time.Time, from journal.Reader, jid string) (StoredJob, error) {
	submission, err := joblog.ReadSubmission(ctx, from, jid)
	if err != nil {
		return StoredJob{}, fmt.Errorf("job %s: %w", jid, err)
	}
	stored := StoredJob{job: t.newJob(submission)}
	for entry, err := range joblog.ReadLog(ctx, from, jid) {
		switch {
		case errors.Is(err, joblog.ErrDamaged):
			stored.damage = err
		case err != nil:
			return stored, fmt.Errorf("job %s: %w", jid, err)
		default:
			stored.replay(now, entry)
		}
	}
	return stored, nil
}

func (s *StoredJob) replay(now time.Time, e joblog.Entry) {
	s.damage = cmp.Or(e.CheckFollows(s.job.seq), s.damage)
	if !e.OfQueue() {
		if err := s.job.Runner.Replay(now, e); err != nil {
			s.damage = err
			return
		}
	}
	s.job.apply(e)
	if e.Seq > 0 {
		s.tail = append(s.tail, e)
		recent := func(earlier joblog.Entry) bool { return e.At.Sub(earlier.At) <= unsent }
		s.tail = s.tail[slices.IndexFunc(s.tail, recent):]
	}
}

// Reopen carries a job on, and emits again what its last leader may not have.
// A job whose log is damaged starts nothing more, and ends as an error.
func (t *Table) Reopen(now time.Time, stored StoredJob) {
	j := stored.job
	known := t.known[j.JID]
	if known == nil || t.live[j.JID] != nil {
		return
	}
	if !known.summarized {
		if len(stored.tail) == 0 || stored.tail[0].Seq == 2 {
			t.Emit(j, j.NewEvent())
		}
		for _, e := range stored.tail {
			t.emit(j, e)
		}
	}
	if stored.damage != nil {
		text := "internal error: " + stored.damage.Error()
		j.Runner.AbortFor(now, batch.Reason{Code: batch.ReasonInternalError, Text: text})
	}
	t.open(now, j)
}

// Restored tells every job that the journal lacks its latest records, as one from a backup does.
func (t *Table) Restored(now time.Time, reason string) {
	for _, j := range t.live {
		if !j.IsMastersOwn() { // A paused task would keep its machine for ever.
			j.Runner.Restored(now, reason)
			t.Touch(j)
		}
	}
}
