package api

import (
	"context"
	"iter"
	"slices"
	"strings"
	"sync"

	"github.com/brine/brine/orchestrator/internal/core/jobs"
	"github.com/brine/brine/orchestrator/internal/journal"
)

const maxYoungJob, maxYoung = 16 << 10, 16 << 20

// young has all the records of the small jobs that this term has stored and not yet closed. Nearly every
// job is watched just after its submission, and reading it back would be a fifth of a small one's cost.
type young struct {
	mu   sync.Mutex
	jobs map[string]history
	size int
}

// A history is a job's submission and then its log. Its records have no positions, so a reader always starts from the first.
type history []journal.Record

// Stored must be told of all writes, in order, before anyone else hears of them.
func (s *Server) Stored(writes []journal.Write) {
	y := &s.young
	y.mu.Lock()
	defer y.mu.Unlock()
	if y.jobs == nil {
		y.jobs = map[string]history{}
	}
	for _, w := range writes {
		jid := jobs.JIDOf(w.Subject)
		if jid == "" {
			continue
		}
		known := y.jobs[jid]
		y.size -= known.size()
		delete(y.jobs, jid)
		continues := known != nil && w.Subject == jobs.LogSubject(jid) || within(w.Subject, jobs.SubmissionSubject(jid))
		if size := known.size() + len(w.Data); continues && size <= maxYoungJob && y.size+size <= maxYoung {
			y.jobs[jid], y.size = append(known, journal.Record{Subject: w.Subject, Data: slices.Clone(w.Data)}), y.size+size
		}
	}
}

// records returns where to read a job's submission and log.
func (s *Server) records(jid string) jobs.Reader {
	s.young.mu.Lock()
	defer s.young.mu.Unlock()
	if known := s.young.jobs[jid]; known != nil {
		return known
	}
	return s.Journal
}

func (h history) size() (size int) {
	for _, record := range h {
		size += len(record.Data)
	}
	return size
}

// Read implements [jobs.Reader].
func (h history) Read(_ context.Context, filter string, _ uint64) iter.Seq2[journal.Record, error] {
	return func(yield func(journal.Record, error) bool) {
		for _, record := range h {
			if within(record.Subject, filter) && !yield(record, nil) {
				return
			}
		}
	}
}

func within(subject, filter string) bool {
	return strings.HasPrefix(subject, strings.TrimSuffix(filter, ">"))
}
