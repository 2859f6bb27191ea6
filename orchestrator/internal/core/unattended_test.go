package core

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/batch/document"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/core/catalog"
	"github.com/brine/brine/orchestrator/internal/core/fleet"
	"github.com/brine/brine/orchestrator/internal/journal"
)

// A loneCore has a catalog and no minions, and stores whatever it decides.
type loneCore struct {
	*Core
	t       *testing.T
	now     time.Time
	journal simJournal
}

func newLoneCore(t *testing.T, documents string) *loneCore {
	c := &loneCore{t: t, now: time.Date(2027, 1, 1, 0, 30, 0, 0, time.UTC)}
	c.recoverFrom(nil)
	applyDocuments(t, c.Core, c.now, "{kind: runbook, name: ping, job: {tgt: a, fun: test.ping}}\n---\n"+documents)
	c.step(0)
	return c
}

func applyDocuments(t *testing.T, c *Core, now time.Time, text string) {
	var sources []bus.DocumentSource
	for _, part := range document.Split(text) {
		sources = append(sources, bus.DocumentSource{DocumentContent: bus.DocumentContent{Text: part.Text}})
	}
	change, err := c.Catalog.Current().Apply(catalog.Author{Name: "admin", At: now}, sources, false)
	if err == nil {
		err = c.ChangeCatalog(now, change)
	}
	if err != nil {
		t.Fatal(err)
	}
}

func (c *loneCore) recoverFrom(stored simJournal) {
	opts := Options{Fleet: fleet.Options{
		AutoAccept: true,
		Masters:    func() int { return 1 },
		Connected:  func(_, _ string) bool { return true },
	}}
	var err error
	c.Core, err = Recover(c.t.Context(), c.now, stored, opts)
	if err != nil {
		c.t.Fatal(err)
	}
}

// recoverWithUnknownKeys is as if a later release had applied the documents that have `description: known`.
func (c *loneCore) recoverWithUnknownKeys() {
	var stored simJournal
	for _, w := range c.journal {
		data := bytes.ReplaceAll(w.Data, []byte("description: known"), []byte("unknown: key"))
		stored = append(stored, journal.Write{Subject: w.Subject, Data: data})
	}
	c.recoverFrom(stored)
}

func (c *loneCore) step(later time.Duration) Turn {
	c.now = c.now.Add(later)
	turn := c.Step(c.now)
	c.journal = append(c.journal, turn.Writes...)
	return turn
}

func TestMasterThatCannotReadADocumentKeepsItsState(t *testing.T) {
	c := newLoneCore(t, `
{kind: schedule, name: s, every: 1h, runbook: ping, description: known}
---
{kind: trigger, name: t, when: minion.enrolled, runbook: ping, description: known}
---
{kind: notifier, name: n, when: job.failed, url: 'http://n', description: known}`)
	c.Schedules.Pause("s", batch.Reason{Code: batch.ReasonPaused})
	c.Outbox.Post(c.now, catalog.JobFailed, bus.NotificationData{})
	c.Fleet.Enrol(c.now, fleet.Way{}, "key", bus.Enrolment{ID: "a"})
	c.Fleet.Heard(c.now, "a", bus.Report{Agent: "X", Hello: &bus.Hello{Number: 1, Grains: []byte("{}")}})
	c.step(0)

	c.recoverWithUnknownKeys()
	if warnings := c.Warnings(c.now); len(warnings) != 3 {
		t.Fatalf("the warnings are %q", warnings)
	}
	c.step(time.Second)

	c.recoverFrom(c.journal)
	schedule, _ := c.Schedules.Describe(c.now, "s")
	trigger, _ := c.Triggers.Describe("t")
	if notifier := c.Outbox.List()[0]; !schedule.Paused || trigger.Gathered != 1 || notifier.Waiting != 1 {
		t.Errorf("it has left %+v, %+v and %+v", schedule, trigger, notifier)
	}
}

func TestMasterThatCannotReadADocumentStillResumesIt(t *testing.T) {
	c := newLoneCore(t, `
{kind: schedule, name: s, every: 1h, runbook: ping, description: known}
---
{kind: trigger, name: t, when: minion.enrolled, runbook: ping, description: known}`)
	c.Restored(c.now, "restored")
	c.step(0)

	c.recoverWithUnknownKeys()
	c.Schedules.Resume(c.now, "s")
	c.Triggers.Resume("t")
	c.step(time.Second)

	c.recoverFrom(c.journal)
	if warnings := c.Warnings(c.now); len(warnings) > 0 {
		t.Errorf("the warnings are %q", warnings)
	}
}

func TestMissCountsAlthoughALaterTimeFires(t *testing.T) {
	c := newLoneCore(t, "{kind: schedule, name: s, every: 1h, runbook: ping}")
	firing := c.step(5 * time.Hour).Firings[0]
	job := batchOf(batch.Spec{Call: batch.Call{Fun: "test.ping"}}, "a")
	job.Cause = &firing.Cause
	if c.Fire(c.now, firing, job, nil) == "" {
		t.Fatal("the latest time has not fired")
	}
	atOnce, later := c.Schedules.Figures(c.now), c.Schedules.Figures(c.now.Add(time.Hour))
	if atOnce.Missed != 1 || later.Missed != 0 {
		t.Errorf("the figures are %+v, and an hour later %+v", atOnce, later)
	}
}

func TestNotificationsThatAreAlwaysRefusedBlockNoOthers(t *testing.T) {
	c := newLoneCore(t, "{kind: notifier, name: n, when: [job.failed, job.succeeded], url: 'http://n'}")
	deliverFor := func(period time.Duration) (taken []string) {
		for range period / time.Second {
			for _, d := range c.step(time.Second).Attempts {
				failure := errors.New("400")
				if d.Notification.Type == catalog.JobFailed {
					taken = append(taken, d.Notification.Data.Text)
					failure = nil
				}
				c.Outbox.Attempted(c.now, d, failure)
			}
		}
		return taken
	}
	for range 30 {
		c.Outbox.Post(c.now, catalog.JobSucceeded, bus.NotificationData{})
	}
	deliverFor(3 * time.Hour)
	c.Outbox.Post(c.now, catalog.JobFailed, bus.NotificationData{Text: "first"})
	c.Outbox.Post(c.now, catalog.JobFailed, bus.NotificationData{Text: "second"})
	if taken := deliverFor(2 * time.Minute); !slices.Equal(taken, []string{"first", "second"}) {
		t.Errorf("the receiver has taken %q", taken)
	}
}

func TestDropsAreAuditedWhileTheReceiverIsDown(t *testing.T) {
	c := newLoneCore(t, "{kind: notifier, name: n, when: job.failed, url: 'http://n', max_backlog: 2}")
	var audit []bus.AuditEntry
	for range 8 {
		c.Outbox.Post(c.now, catalog.JobFailed, bus.NotificationData{})
		audit = append(audit, c.step(time.Second).Audit...)
	}
	audit = append(audit, c.step(time.Minute).Audit...)
	if len(audit) != 2 || !strings.HasSuffix(audit[0].Detail, ": 1") || !strings.HasSuffix(audit[1].Detail, ": 5") {
		t.Errorf("the trail has %+v", audit)
	}
}

func TestBootOfAReleasedMinionIsToldByItsUptime(t *testing.T) {
	c := newLoneCore(t, "{kind: trigger, name: t, when: minion.booted, runbook: ping, gather: 0s}")
	c.Fleet.Enrol(c.now, fleet.Way{}, "key", bus.Enrolment{ID: "a"})
	for _, hello := range []struct {
		what, agent string
		uptime      time.Duration
		firings     int
	}{
		{"an enrolment", "X", time.Minute, 0},
		{"a reconnect", "X", time.Hour + time.Minute, 0},
		{"a restart of the agent", "Y", 2*time.Hour + time.Minute, 0},
		{"a boot", "Z", time.Minute, 1},
	} {
		report := bus.Report{Agent: hello.agent, Clock: hello.uptime, Hello: &bus.Hello{Grains: []byte("{}")}}
		c.Fleet.Heard(c.now, "a", report)
		if firings := c.step(0).Firings; len(firings) != hello.firings {
			t.Errorf("%s has fired %v", hello.what, firings)
		}
		c.step(time.Hour)
	}
}
