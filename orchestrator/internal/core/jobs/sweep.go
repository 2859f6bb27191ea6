package jobs

import (
	"context"
	"iter"
	"slices"

	"github.com/brine/brine/orchestrator/internal/journal"
)

// Finding the next record of one subject among those of thousands costs the
// store far more than handing over the next of any. So a long queue is read in one sweep.
const (
	leastSwept = 50
	// sweptShare is how many jobs a sweep may pass for each that it is after.
	sweptShare = 10
)

// swept is a reader that has some jobs' records at hand, by the subject that they are asked for with.
type swept struct {
	Reader
	records map[string][]journal.Record
}

func (s swept) Read(ctx context.Context, subject string, from uint64) iter.Seq2[journal.Record, error] {
	records, atHand := s.records[subject]
	if !atHand {
		return s.Reader.Read(ctx, subject, from)
	}
	return func(yield func(journal.Record, error) bool) {
		for _, record := range records {
			if !yield(record, nil) {
				return
			}
		}
	}
}

// sweep reads ahead the records of the unfinished jobs, from where on they are many.
func (x *index) sweep(ctx context.Context, from Store, unfinished []string) (Reader, error) {
	for len(unfinished) > 0 {
		if i, _ := slices.BinarySearch(x.jids, unfinished[0]); len(x.jids)-i <= sweptShare*len(unfinished) {
			break
		}
		unfinished = unfinished[1:]
	}
	if len(unfinished) < leastSwept {
		return from, nil
	}
	s, start := swept{from, map[string][]journal.Record{}}, uint64(0)
	for record, err := range from.Read(ctx, SubmissionSubject(unfinished[0]), 0) {
		if err != nil {
			return nil, err
		}
		start = record.First
	}
	for _, jid := range unfinished {
		s.records[SubmissionSubject(jid)], s.records[LogSubject(jid)] = nil, nil
	}
	records, err := from.ReadAll(ctx, Subjects, start, func(subject string) bool {
		_, wanted := s.records[LogSubject(JIDOf(subject))]
		return wanted
	})
	for _, record := range records {
		subject := record.Subject
		if jid := JIDOf(subject); subject != LogSubject(jid) {
			subject = SubmissionSubject(jid)
		}
		s.records[subject] = append(s.records[subject], record)
	}
	return s, err
}
