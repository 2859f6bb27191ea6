package core

import (
	"context"
	"iter"
	"slices"

	"github.com/brine/brine/orchestrator/internal/journal"
)

// simJournal is a journal in memory. Its records have no positions.
type simJournal []journal.Write

func (j simJournal) Read(_ context.Context, filter string, _ uint64) iter.Seq2[journal.Record, error] {
	return func(yield func(journal.Record, error) bool) {
		for _, w := range j {
			if journal.Matches(w.Subject, filter) && !yield(journal.Record{Subject: w.Subject, Data: w.Data}, nil) {
				return
			}
		}
	}
}

func (j simJournal) ReadAll(
	ctx context.Context, filter string, from uint64, keep func(string) bool,
) (records []journal.Record, _ error) {
	for record := range j.Read(ctx, filter, from) {
		if keep == nil || keep(record.Subject) {
			records = append(records, record)
		}
	}
	return records, nil
}

func (j simJournal) Subjects(ctx context.Context, filter string) (subjects []string, _ error) {
	for record := range j.Read(ctx, filter, 0) {
		subjects = append(subjects, record.Subject)
	}
	slices.Sort(subjects)
	return slices.Compact(subjects), nil
}
