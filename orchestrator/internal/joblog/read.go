package joblog

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/journal"
	"github.com/brine/brine/orchestrator/internal/wire"
)

// ErrDamaged marks an entry that cannot be read. The entries of later records still can be.
var ErrDamaged = errors.New("an entry of its log cannot be read")

// NotFound is the refusal for a jid that names no job.
func NotFound(jid string) error {
	return wire.Refuse(bus.CodeNotFound, "there is no job %.40q; `brine jobs list` shows those that are kept", jid)
}

// NotEnded is the refusal for a job that must have ended first.
func NotEnded(jid string) error {
	const text = "job %s has not ended; wait for it with `brine jobs watch %[1]s`, or cancel it"
	return wire.Refuse(bus.CodeInvalid, text, jid)
}

// ReadSubmission returns a job's submission, or [journal.ErrNotFound].
func ReadSubmission(ctx context.Context, from journal.Reader, jid string) (Submission, error) {
	var s Submission
	for record, err := range from.Read(ctx, SubmissionSubject(jid), 0) {
		if err == nil {
			err = bus.Decode(record.Data, &s)
		}
		return s, err
	}
	return s, journal.ErrNotFound
}

// Find is [ReadSubmission] for a jid that a user has given. If there is no such job, the error is a refusal.
func Find(ctx context.Context, from journal.Reader, jid string) (Submission, error) {
	if !bus.IsJID(jid) {
		return Submission{}, NotFound(jid)
	}
	s, err := ReadSubmission(ctx, from, jid)
	if errors.Is(err, journal.ErrNotFound) {
		return s, NotFound(jid)
	}
	return s, err
}

// ReadSummary returns the record, without minions, of a job that has left memory, or [journal.ErrNotFound].
func ReadSummary(ctx context.Context, from *journal.Journal, jid string) (bus.Record, error) {
	data, err := from.Last(ctx, EndSubject(jid))
	if err != nil {
		return bus.Record{}, err
	}
	return decodeSummary(data)
}

func decodeSummary(data []byte) (summary bus.Record, err error) {
	err = bus.Decode(data, &summary)
	summary.ReasonCode = summary.ReasonCode.Or(summary.Reason)
	return summary, err
}

// Complete reads the summary of a job that is out of memory, of which the core gives only the jid.
func Complete(ctx context.Context, from *journal.Journal, summary bus.Record) (bus.Record, error) {
	if summary.Status != "" {
		return summary, nil
	}
	return ReadSummary(ctx, from, summary.JID)
}

// Retries completes the summaries of some retries. It leaves out those that retention has just taken.
func Retries(ctx context.Context, from *journal.Journal, summaries []bus.Record) (retries []bus.Retry, err error) {
	for _, summary := range summaries {
		r, err := Complete(ctx, from, summary)
		if errors.Is(err, journal.ErrNotFound) {
			continue
		}
		if err != nil {
			return nil, err
		}
		job := bus.JobOf{JID: r.JID, User: r.User}
		retries = append(retries, bus.Retry{JobOf: job, Status: r.Status, Counts: r.Counts})
	}
	return retries, nil
}

// ReadLog yields a job's entries. It goes on after an [ErrDamaged], and ends with any other error.
func ReadLog(ctx context.Context, from journal.Reader, jid string) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		for record, err := range from.Read(ctx, LogSubject(jid), 0) {
			if err != nil {
				yield(Entry{}, err)
				return
			}
			for entry, err := range Entries(record.Data) {
				if !yield(entry, err) {
					return
				}
			}
		}
	}
}

// Entries yields the entries in one record of a job's log, up to the first [ErrDamaged].
func Entries(record []byte) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		for line := range bytes.Lines(record) {
			var entry Entry
			if err := bus.Decode(line, &entry); err != nil {
				yield(entry, fmt.Errorf("%w: %w", ErrDamaged, err))
				return
			}
			entry.upgrade()
			if !yield(entry, nil) {
				return
			}
		}
	}
}

// upgrade gives an entry of an earlier release what this release would have written. Every reader comes through here.
func (e *Entry) upgrade() {
	if e.Kind == Prioritized && e.Reason == "aged" {
		e.ReasonCode = batch.ReasonAged
	}
	e.ReasonCode = e.ReasonCode.Or(e.Reason)
	step := &e.Flow.Record
	step.ReasonCode = step.ReasonCode.Or(step.Reason)
}

// A Position is just after an event of a job.
type Position struct {
	// Seq is the event's number.
	Seq int
	// From is where in the journal to look for the next event.
	From uint64
}

// A StoredEvent is an event that has been read back, and the position after it.
type StoredEvent struct {
	Event bus.Event
	After Position
}

// ReadEvents yields the job's events after a position, whole however large they are.
// It passes over a damaged entry, which the job's reason tells of.
func (s *Submission) ReadEvents(
	ctx context.Context, from journal.Reader, after Position,
) iter.Seq2[StoredEvent, error] {
	return func(yield func(StoredEvent, error) bool) {
		if after.Seq == 0 && !yield(StoredEvent{s.NewEvent(), Position{Seq: 1}}, nil) {
			return
		}
		for record, err := range from.Read(ctx, LogSubject(s.JID), after.From) {
			if err != nil {
				yield(StoredEvent{}, err)
				return
			}
			for entry, err := range Entries(record.Data) {
				if err != nil || entry.Seq <= after.Seq {
					continue
				}
				for event := range s.Events(entry) {
					stored := StoredEvent{event, Position{Seq: event.Seq, From: record.First}}
					if event.Seq > after.Seq && !yield(stored, nil) {
						return
					}
				}
			}
		}
	}
}
