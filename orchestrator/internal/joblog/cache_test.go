package joblog

import (
	"context"
	"fmt"
	"iter"
	"testing"

	"github.com/brine/brine/orchestrator/internal/journal"
)

// marked is a journal whose every subject has one record of seven bytes.
type marked struct{}

func (marked) Read(context.Context, string, uint64) iter.Seq2[journal.Record, error] {
	return func(yield func(journal.Record, error) bool) { yield(journal.Record{Data: make([]byte, 7)}, nil) }
}

func TestAJobIsCachedWholeOrNotAtAll(t *testing.T) {
	const fromJournal = "7;"
	cache := NewCache(marked{}, func(Closed) {})
	write := func(subject string, size int) {
		cache.Stored([]journal.Write{{Subject: subject, Data: make([]byte, size)}})
	}
	expect := func(jid, want string) {
		t.Helper()
		var got string
		for record, err := range cache.Read(t.Context(), LogSubject(jid), 0) {
			if err != nil {
				t.Fatal(err)
			}
			got += fmt.Sprint(len(record.Data), ";")
		}
		if got != want {
			t.Errorf("the log of job %s is %q, want %q", jid, got, want)
		}
	}
	for _, jid := range []string{"small", "large", "closed"} {
		write(NoRequest.Subject(jid), 100)
		write(LogSubject(jid), 1)
	}
	write(LogSubject("large"), maxCachedJob)
	write(EndSubject("closed"), 1)
	write("audit.1", 1)
	write(LogSubject("small"), 2)
	expect("small", "1;2;")
	for _, jid := range []string{"large", "closed", "inherited"} {
		write(LogSubject(jid), 2)
		expect(jid, fromJournal)
	}

	const fit = maxCached / maxCachedJob
	for i := range fit {
		write(NoRequest.Subject(fmt.Sprint(i)), maxCachedJob)
	}
	expect("0", "")
	expect(fmt.Sprint(fit-1), fromJournal)
}
