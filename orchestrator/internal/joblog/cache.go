package joblog

import (
	"context"
	"iter"
	"slices"
	"sync"

	"github.com/brine/brine/orchestrator/internal/journal"
)

// The most bytes that a cache holds of one job, and of all.
const (
	maxCachedJob = 16 << 10
	maxCached    = 16 << 20
)

// A Cache reads jobs from a journal, but keeps the records of small jobs from their submission until they close.
// Nearly every job is watched just after its submission, and reading it back would be a fifth of a small job's cost.
// It is safe for concurrent use.
type Cache struct {
	journal journal.Reader
	onClose func(Closed)

	mu   sync.Mutex
	jobs map[string]cachedJob
	size int
}

// A cachedJob is a job's submission and then its log.
type cachedJob []journal.Record

// NewCache returns an empty cache in front of a journal. Each job that closes goes to onClose, which must not block.
func NewCache(j journal.Reader, onClose func(Closed)) *Cache {
	return &Cache{journal: j, onClose: onClose, jobs: map[string]cachedJob{}}
}

// Stored must be told of all writes, in order, before anyone else hears of them.
func (c *Cache) Stored(writes []journal.Write) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, w := range writes {
		if jid := JIDOf(w.Subject); jid != "" && RetriedIn(w.Subject) == "" {
			c.add(jid, w)
		}
	}
}

// add keeps a job whole or not at all.
func (c *Cache) add(jid string, w journal.Write) {
	earlier := c.jobs[jid]
	c.size -= earlier.size()
	delete(c.jobs, jid)
	if w.Subject == EndSubject(jid) {
		closed := Closed{JID: jid}
		if earlier != nil {
			closed.submission = earlier[0].Data
			closed.summary = slices.Clone(w.Data)
		}
		c.onClose(closed)
		return
	}

	begins := journal.Matches(w.Subject, SubmissionSubject(jid))
	continues := earlier != nil && w.Subject == LogSubject(jid)
	size := earlier.size() + len(w.Data)
	if (begins || continues) && size <= maxCachedJob && c.size+size <= maxCached {
		c.jobs[jid] = append(earlier, journal.Record{Subject: w.Subject, Data: slices.Clone(w.Data)})
		c.size += size
	}
}

// Read yields the records of one job's submission or log.
// Cached records have no positions, so those of a cached job always start from the first.
func (c *Cache) Read(ctx context.Context, subject string, from uint64) iter.Seq2[journal.Record, error] {
	c.mu.Lock()
	job := c.jobs[JIDOf(subject)]
	c.mu.Unlock()
	if job == nil {
		return c.journal.Read(ctx, subject, from)
	}
	return func(yield func(journal.Record, error) bool) {
		for _, record := range job {
			if journal.Matches(record.Subject, subject) && !yield(record, nil) {
				return
			}
		}
	}
}

func (j cachedJob) size() int {
	size := 0
	for _, record := range j {
		size += len(record.Data)
	}
	return size
}
