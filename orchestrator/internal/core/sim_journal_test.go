package core

import (
	"context"
	"iter"
	"slices"

	"github.com/brine/brine/orchestrator/internal/journal"
)

// simJournal is a journal in memory. A record's position is its index plus one.
type simJournal []journal.Write

func (j simJournal) Read(_ context.Context, filter string, from uint64) iter.Seq2[journal.Record, error] {
	return func(yield func(journal.Record, error) bool) {
		for position := max(from, 1); position <= uint64(len(j)); position++ {
			w := j[position-1]
			record := journal.Record{Subject: w.Subject, Data: w.Data, First: position, Next: position + 1}
			if journal.Matches(w.Subject, filter) && !yield(record, nil) {
				return
			}
		}
	}
}

func (j simJournal) ReadAll(
	ctx context.Context, filter string, from uint64, keep func(string) bool,
) (records []journal.Record, _ error) {
	for record, err := range j.Read(ctx, filter, from) {
		if err != nil {
			return nil, err
		}
		if keep == nil || keep(record.Subject) {
			records = append(records, record)
		}
	}
	return records, nil
}

func (j simJournal) Subjects(_ context.Context, filter string) (subjects []string, _ error) {
	for _, w := range j {
		if journal.Matches(w.Subject, filter) {
			subjects = append(subjects, w.Subject)
		}
	}
	slices.Sort(subjects)
	return slices.Compact(subjects), nil
}
