// Package jobindex keeps in memory what the filters of a list ask of closed jobs, so that a filter need not read them.
//
// The index is a cache of records that never change. It may lack any job, or either half of one,
// and a filter must then read the journal.
package jobindex

import (
	"sync"

	"github.com/brine/brine/bus"
)

const (
	maxJobs = 250_000
	// poolBytes bounds the traits, and the lists of targets as much again.
	poolBytes = 32 << 20
	// maxTraits keeps a few long scripts from taking the room of many jobs.
	maxTraits = 16 << 10
)

// An Index lasts for one term. It is safe for concurrent use.
type Index struct {
	mu      sync.RWMutex
	jobs    map[string]entry
	traits  pool[Traits]
	targets pool[Names]
}

type entry struct {
	traits  *pooled[Traits]
	targets *pooled[Names]
}

// New returns an empty index.
func New() *Index {
	return &Index{jobs: map[string]entry{}, traits: newPool[Traits](poolBytes), targets: newPool[Names](poolBytes)}
}

// Find returns nil for what the index lacks. Jobs with equal values get the same pointer, which is only to be read.
func (x *Index) Find(jid string) (traits *Traits, targets *Names) {
	x.mu.RLock()
	defer x.mu.RUnlock()
	e := x.jobs[jid]
	return e.traits.get(), e.targets.get()
}

// AddSummary takes a closed job's summary, as it was read from the stored bytes.
func (x *Index) AddSummary(summary bus.Record) {
	traits := TraitsOf(summary)
	x.change(summary.JID, func(e *entry) {
		if e.traits == nil && traits.size() <= maxTraits {
			e.traits = x.traits.take(traits)
		}
	})
}

// AddTargets takes the targets of a job's submission.
func (x *Index) AddTargets(jid string, targets []string) {
	names := namesOf(targets)
	x.change(jid, func(e *entry) {
		if e.targets == nil {
			e.targets = x.targets.take(names)
		}
	})
}

func (x *Index) change(jid string, fill func(*entry)) {
	x.mu.Lock()
	defer x.mu.Unlock()
	e, exists := x.jobs[jid]
	if !exists && len(x.jobs) == maxJobs {
		return
	}
	fill(&e)
	if e != (entry{}) {
		x.jobs[jid] = e
	}
}

// Drop forgets a job that has been purged.
func (x *Index) Drop(jid string) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.traits.release(x.jobs[jid].traits)
	x.targets.release(x.jobs[jid].targets)
	delete(x.jobs, jid)
}

// IsFull reports whether there may be no room for another job's traits.
func (x *Index) IsFull() bool {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return len(x.jobs) == maxJobs || x.traits.room < maxTraits+valueOverhead
}
