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
	_ context.Context, filter string, _ uint64, keep func(string) bool,
) (records []journal.Record, _ error) {
	for _, w := range j {
		if journal.Matches(w.Subject, filter) && (keep == nil || keep(w.Subject)) {
			records = append(records, journal.Record{Subject: w.Subject, Data: w.Data})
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
