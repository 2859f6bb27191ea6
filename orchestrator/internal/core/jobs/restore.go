package jobs

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/core/workflows/traversal"
	"github.com/brine/brine/orchestrator/internal/journal"
)

// unsent is how much of the end of a job's log its last leader may have stored and not emitted.
const unsent = 2 * linger

// A Reader reads the journal, as [journal.Journal] does.
type Reader interface {
	Read(ctx context.Context, subject string, from uint64) iter.Seq2[journal.Record, error]
}

// A Store is all of a [journal.Journal] that recovery needs.
type Store interface {
	Reader
	ReadAll(ctx context.Context, filter string, from uint64, keep func(subject string) bool) ([]journal.Record, error)
	Subjects(ctx context.Context, filter string) ([]string, error)
}

// Recover reads the drain, the named workflows, the nodes and every unfinished job into an empty board.
func (b *Board) Recover(ctx context.Context, now time.Time, from Store) error {
	subjects, err := from.Subjects(ctx, Subjects)
	if err := errors.Join(err, b.loadDrain(ctx, from), b.loadNames(ctx, from), b.loadNodes(ctx, from)); err != nil {
		return err
	}
	unfinished := b.load(subjects)
	swept, err := b.sweep(ctx, from, unfinished)
	if err != nil {
		return err
	}
	for _, jid := range unfinished { // In order, so a workflow comes before its steps and its successor.
		switch job, err := b.Rebuild(ctx, now, swept, jid); {
		case errors.Is(err, journal.ErrNotFound): // A crash tore its submission, so it was never acknowledged.
			b.Forget(jid)
		case err != nil:
			return err
		default:
			b.Restore(now, job)
		}
	}
	b.resumeLending(now)
	return nil
}

// ReadSubmission returns a job's submission, or [journal.ErrNotFound].
func ReadSubmission(ctx context.Context, from Reader, jid string) (s Submission, err error) {
	for record, err := range from.Read(ctx, SubmissionSubject(jid), 0) {
		if err == nil {
			err = bus.Decode(record.Data, &s)
		}
		return s, err
	}
	return s, journal.ErrNotFound
}

// A Rebuilt is a job that has been read back from the journal.
type Rebuilt struct {
	job    *job
	tail   []Entry
	damage error
}

// Rebuild reads a job back. It touches nothing of the board's, so any goroutine may call it.
func (b *Board) Rebuild(ctx context.Context, now time.Time, from Reader, jid string) (Rebuilt, error) {
	s, err := ReadSubmission(ctx, from, jid)
	if err != nil {
		return Rebuilt{}, fmt.Errorf("job %s: %w", jid, err)
	}
	r := Rebuilt{job: b.newJob(s)}
	for record, err := range from.Read(ctx, LogSubject(jid), 0) {
		if err != nil {
			return r, fmt.Errorf("job %s: %w", jid, err)
		}
		for entry, err := range Entries(record.Data) {
			if err == nil {
				err = r.replay(now, entry)
			}
			if err != nil {
				r.damage = err
			}
		}
	}
	return r, nil
}

func (r *Rebuilt) replay(now time.Time, entry Entry) error {
	if first := entry.Seq - eventCount(entry.Change) + 1; first > r.job.seq+1 {
		r.damage = fmt.Errorf("events %d to %d are missing from its log", r.job.seq+1, first-1)
	}
	var err error
	switch {
	case entry.Kind == placed || entry.Kind == prioritized:
	case r.job.flow != nil:
		err = r.job.flow.Replay(traversal.Change{Change: entry.Change, Detail: entry.Flow})
	default: // The stored time is another clock's, and must not lie in this one's future.
		err = r.job.window.Replay(now.Add(-max(now.Sub(entry.At), 0)), entry.Change)
	}
	if err != nil {
		return err
	}
	r.job.note(entry)
	if entry.Seq > 0 {
		r.tail = append(r.tail, entry)
		r.tail = r.tail[slices.IndexFunc(r.tail, func(e Entry) bool { return entry.At.Sub(e.At) <= unsent }):]
	}
	return nil
}

// Restore carries on a job, and emits again what its last leader may not have.
// A job whose log is damaged starts nothing more, and ends as an error.
func (b *Board) Restore(now time.Time, r Rebuilt) {
	j := r.job
	known := b.known[j.JID]
	if known == nil || b.live[j.JID] != nil {
		return
	}
	if !known.ended {
		if len(r.tail) == 0 || r.tail[0].Seq == 2 {
			b.emit(j, j.NewEvent())
		}
		for _, entry := range r.tail {
			for event := range j.Events(entry) {
				b.emit(j, event)
			}
		}
	}
	if r.damage != nil {
		j.course.Abort(now, "internal error: "+r.damage.Error())
	}
	j.changed, j.unchecked = now, true
	b.open(now, j)
}
