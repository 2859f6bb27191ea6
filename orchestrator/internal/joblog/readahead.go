package joblog

import (
	"context"
	"iter"
	"slices"

	"github.com/brine/brine/orchestrator/internal/journal"
)

// Finding the next record of one subject among those of thousands costs the
// store far more than handing over the next of any. So a long queue is read in one sweep.
const (
	// leastSwept is the fewest jobs that are worth a sweep.
	leastSwept = 50
	// sweptShare is how many jobs a sweep may pass for each job that it is after.
	sweptShare = 10
)

// ReadAhead returns a reader that has the records of the wanted jobs at hand, from where on those jobs are many.
// Both lists of jids are sorted.
func ReadAhead(ctx context.Context, from journal.Store, all, wanted []string) (journal.Reader, error) {
	for len(wanted) > 0 {
		first, _ := slices.BinarySearch(all, wanted[0])
		if len(all)-first <= sweptShare*len(wanted) {
			break
		}
		wanted = wanted[1:]
	}
	if len(wanted) < leastSwept {
		return from, nil
	}
	var start uint64
	for record, err := range from.Read(ctx, SubmissionSubject(wanted[0]), 0) {
		if err != nil {
			return nil, err
		}
		start = record.First
	}
	ahead := readAhead{from, map[string][]journal.Record{}}
	for _, jid := range wanted {
		ahead.records[SubmissionSubject(jid)] = nil
		ahead.records[LogSubject(jid)] = nil
	}
	records, err := from.ReadAll(ctx, Subjects, start, func(subject string) bool {
		_, isWanted := ahead.records[LogSubject(JIDOf(subject))]
		return isWanted
	})
	for _, record := range records {
		subject := record.Subject
		if _, isSubmission := RequestIn(subject); isSubmission {
			subject = SubmissionSubject(JIDOf(subject))
		}
		ahead.records[subject] = append(ahead.records[subject], record)
	}
	return ahead, err
}

// readAhead has some jobs' records, under the subject that they are asked for with.
type readAhead struct {
	journal.Reader
	records map[string][]journal.Record
}

func (r readAhead) Read(ctx context.Context, subject string, from uint64) iter.Seq2[journal.Record, error] {
	records, atHand := r.records[subject]
	if !atHand {
		return r.Reader.Read(ctx, subject, from)
	}
	return func(yield func(journal.Record, error) bool) {
		for _, record := range records {
			if !yield(record, nil) {
				return
			}
		}
	}
}
