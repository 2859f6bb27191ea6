package core

import (
	"testing"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/access"
	"github.com/brine/brine/orchestrator/internal/core/batches"
	"github.com/brine/brine/orchestrator/internal/core/effects"
	"github.com/brine/brine/orchestrator/internal/core/fleet"
	"github.com/brine/brine/orchestrator/internal/core/jobs"
	"github.com/brine/brine/orchestrator/internal/core/queue"
	"github.com/brine/brine/orchestrator/internal/joblog"
)

// epoch is when the tests that use a model of the fleet begin.
var epoch = time.Unix(1e9, 0)

// A model stands in for the fleet and the users.
type model interface {
	minions
	jobs.Users
}

// allPresent is a model in which every minion is there, and every user is the admin.
type allPresent struct{}

func (allPresent) Presence(time.Time, string, string) batch.Presence { return batch.Present }
func (allPresent) Agent(string) string                               { return "X" }
func (allPresent) Clock(string, string, time.Time) time.Duration     { return 0 }
func (allPresent) Select(string) []string                            { return nil }
func (allPresent) HasKey(string) bool                                { return false }
func (allPresent) Expel(time.Time, string)                           {}
func (allPresent) Get(time.Time, string) (access.User, error)        { return access.Admin, nil }

// roomy returns options whose queue keeps no job waiting.
func roomy() Options {
	return Options{
		Fleet: fleet.Options{Masters: func() int { return 1 }},
		Queue: jobs.QueueOptions{Options: queue.Options{Places: 100, Aging: time.Minute}, Length: 100},
	}
}

// recoverWith is [Recover] for a core whose jobs know only a model.
func recoverWith(t *testing.T, now time.Time, from simJournal, opts Options, m model) *Core {
	t.Helper()
	c := newCore(opts)
	c.addJobParts(opts, m, m)
	if err := c.recover(t.Context(), now, from); err != nil {
		t.Fatal(err)
	}
	return c
}

// A bench is a core with one batch, which has been stepped once.
type bench struct {
	*Core
	t       *testing.T
	now     time.Time
	jid     string
	journal simJournal
	events  []effects.Event
	orders  []bus.Order
}

func newBench(t *testing.T, opts Options, s joblog.Submission) *bench {
	t.Helper()
	b := &bench{Core: recoverWith(t, epoch, nil, opts, allPresent{}), t: t, now: epoch}
	jid, err := b.Submit(b.now, joblog.NoRequest, s, "")
	if err != nil {
		t.Fatal(err)
	}
	b.jid = jid
	b.step()
	return b
}

// batchOf returns a batch of the user ann.
func batchOf(spec batch.Spec, ids ...string) joblog.Submission {
	plan, _ := spec.Plan(ids, batch.Tuning{}, 1)
	return joblog.Submission{User: "ann", Spec: spec, Plan: plan}
}

// unpinged is [batchOf] for a batch that starts at once.
func unpinged(spec batch.Spec, ids ...string) joblog.Submission {
	s := batchOf(spec, ids...)
	s.Plan.PingTimeout = 0
	return s
}

func (b *bench) step() {
	turn := b.Step(b.now)
	b.journal = append(b.journal, turn.Writes...)
	b.events = append(b.events, turn.Events...)
	for _, send := range turn.Sends {
		b.orders = append(b.orders, send.Message.(bus.Order))
	}
}

func (b *bench) wait(d time.Duration) {
	for end := b.now.Add(d); b.now.Before(end); {
		b.now = b.now.Add(500 * time.Millisecond)
		b.step()
	}
}

// hear has some minions send the same report on the batch, and steps.
func (b *bench) hear(kind bus.Kind, report bus.Report, ids ...string) {
	report.Agent = "X"
	report.JID = b.jid
	for _, id := range ids {
		b.Batches.Hear(b.now, batches.Report{Minion: id, Kind: kind, Report: report})
	}
	b.step()
}

func (allPresent) WhyAway(time.Time, string) string { return "" }
