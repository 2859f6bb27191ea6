package core

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/access"
	"github.com/brine/brine/orchestrator/internal/core/catalog"
	"github.com/brine/brine/orchestrator/internal/core/fleet"
	"github.com/brine/brine/orchestrator/internal/core/workflows"
	"github.com/brine/brine/orchestrator/internal/joblog"
	"github.com/brine/brine/orchestrator/internal/journal"
	"github.com/brine/brine/orchestrator/internal/wire"
)

// unattendedCatalog has schedules that overlap, queue and wait for a lock, triggers that would loop, and two notifiers.
const unattendedCatalog = `
{kind: runbook, name: work, job: {tgt: '*', fun: cmd.run, arg: [x], batch: 1, locks: [work]}}
---
{kind: runbook, name: quick, job: {tgt: '*', fun: cmd.run, arg: [x]}}
---
{kind: schedule, name: skips, every: 7s, start_within: 10s, runbook: work}
---
{kind: schedule, name: queues, cron: '* * * * *', start_within: 90s, overlap: queue, runbook: work}
---
{kind: schedule, name: hurried, every: 11s, start_within: 3s, runbook: work}
---
{kind: trigger, name: boot, when: [minion.enrolled, minion.booted], gather: 2s, runbook: quick,
 breaker: {per_minion: 99}}
---
{kind: trigger, name: own, when: minion.event, tag: '*', gather: 0s, runbook: quick, breaker: {per_minion: 99}}
---
{kind: trigger, name: after, when: job.ended, of: [queues, after], gather: 1s, runbook: quick}
---
{kind: notifier, name: ops, when: [job.failed, job.succeeded, schedule.missed], url: 'http://ops'}
---
{kind: notifier, name: trail, when: audit, url: 'http://trail'}
`

// TestSimulationOfUnattendedWork crashes the master around firings and deliveries, at times for minutes. Every due
// time must have one job or one miss, every event one job, and every notification must arrive under one id.
func TestSimulationOfUnattendedWork(t *testing.T) {
	cases := []string{
		"missed: start_within", "missed: overlap", "missed: superseded", "missed: cannot_start",
		"canceled in the queue", "stopped by an outage", "delivered again",
		"job of boot", "job of own", "job of after", "chain ends",
	}
	runTrials(t, "unattended", 5, cases, func(tr *trial) scenario {
		u := &unattendedTrial{trial: tr, minions: map[string]*eventfulMinion{}, jobs: map[string]*storedJob{}}
		u.received = map[string]bus.Delivery{}
		tr.turnLength = time.Second
		tr.followUp = u.followUp
		tr.opts.Fleet.AutoAccept = true
		tr.opts.Fleet.Connected = func(id, _ string) bool { return !u.minions[id].away }
		return u
	})
}

type unattendedTrial struct {
	*trial
	allPresent
	applied  time.Time
	minions  map[string]*eventfulMinion
	jobs     map[string]*storedJob
	audit    []bus.AuditEntry
	received map[string]bus.Delivery // By id.
}

// An eventfulMinion has its next event only once the last has had its job, so that no two may be gathered into one.
type eventfulMinion struct {
	boots, events   int // Its enrolment counts as a boot.
	greeted, heard  int // How many of each the master has acknowledged.
	bootJobs, onOwn int
	away            bool
}

type storedJob struct {
	joblog.Submission
	started time.Time
	end     joblog.Entry
}

var unattendedMinions = []string{"a", "b"}

func (u *unattendedTrial) run() {
	for u.core.Catalog.Current().Get(catalog.KindSchedule, "skips") == nil {
		u.applied = u.now
		applyDocuments(u.t, u.core, u.now, unattendedCatalog)
		u.turn()
	}
	for _, id := range unattendedMinions {
		u.minions[id] = &eventfulMinion{boots: 1}
	}
	for range 150 {
		u.speak(true)
		u.turn()
	}
	u.calm = true
	for range 20 {
		u.speak(false)
		u.turn()
	}
	until := u.now
	for doc := range u.core.Catalog.Current().All(catalog.KindSchedule) {
		u.core.Schedules.Pause(doc.Name, batch.Reason{Code: batch.ReasonPaused})
	}
	for range 200 { // Deliveries may be waiting for minutes.
		u.turn()
		u.turnLength = min(u.turnLength+100*time.Millisecond, 4*time.Second)
	}
	u.judgeSchedules(until)
	u.judgeTriggers()
	u.judgeNotifications()
}

// speak has the minions repeat what is not acknowledged, reconnect, and perhaps have new events.
func (u *unattendedTrial) speak(eventful bool) {
	for _, id := range unattendedMinions {
		m := u.minions[id]
		m.away = eventful && m.away != (u.IntN(15) == 0)
		if m.away {
			continue
		}
		// A boot while a job of the trigger runs there would count as that job's doing.
		if eventful && m.bootJobs == m.boots && u.isIdle("boot") && u.IntN(8) == 0 {
			m.boots++
		}
		if eventful && m.onOwn == m.events && m.heard == m.events && u.IntN(12) == 0 {
			m.events++
		}
		if m.greeted < m.boots || !eventful || u.IntN(10) == 0 {
			u.core.Fleet.Enrol(u.now, fleet.Way{}, "key of "+id, bus.Enrolment{ID: id})
			hello := &bus.Hello{Number: int64(m.boots), Boot: fmt.Sprint("boot ", m.boots), Grains: []byte("{}")}
			u.core.Fleet.Heard(u.now, id, bus.Report{Agent: "X", Hello: hello})
		}
		if m.heard < m.events {
			u.core.Fleet.HearEvent(u.now, id, "sender", bus.MinionEvent{ID: fmt.Sprint(m.events), Tag: "tag"})
		}
	}
}

func (u *unattendedTrial) isIdle(trigger string) bool {
	for _, j := range u.jobs {
		if j.Cause.Name == trigger && j.end.Kind == "" {
			return false
		}
	}
	return true
}

func (u *unattendedTrial) arrives() bool                        { return u.IntN(3) > 0 }
func (u *unattendedTrial) fleetWrites() []journal.Write         { return nil }
func (u *unattendedTrial) planStep(workflows.Launch) batch.Plan { return batch.Plan{} }

func (u *unattendedTrial) recovering() {
	if u.IntN(12) == 0 {
		u.now = u.now.Add(time.Duration(u.IntN(150)) * time.Second)
	}
}

func (u *unattendedTrial) obey(minion string, order bus.Order) {
	switch m := u.minions[minion]; order.Kind {
	case bus.KindHello:
		m.greeted = int(order.Hello)
	case bus.KindMinionEvent:
		if order.Event.Refusal == "" && (u.calm || u.IntN(4) > 0) {
			m.heard, _ = strconv.Atoi(order.Event.ID)
		}
	case bus.KindPing:
		u.report(minion, bus.KindPing, order, "", nil)
	case bus.KindDispatch, bus.KindProbe:
		result := &bus.Result{Retcode: u.IntN(8) / 7, Return: []byte("1")}
		u.running = append(u.running, func() { u.report(minion, bus.KindReturn, order, bus.StateFinished, result) })
	default:
	}
}

// followUp does what the leader does beside its loop.
func (u *unattendedTrial) followUp(turn Turn) {
	for _, f := range turn.Firings {
		book, _, err := catalog.Use[catalog.Runbook](u.core.Catalog.Current(), catalog.KindRunbook, f.Runbook)
		u.must(err)
		ids := unattendedMinions
		if len(f.Limit) > 0 {
			ids = strings.Split(strings.TrimPrefix(f.Limit[0], "L@"), ",")
		}
		job := batchOf(book.Job.Spec, ids...)
		job.User = bus.FleetOwner
		job.Cause = &f.Cause
		var fault error
		if !u.calm && u.IntN(5) == 0 {
			fault = wire.Refuse(bus.CodeUnavailable, "the queue is full")
		}
		u.pending = append(u.pending, func() { u.core.Fire(u.now, f, job, fault) })
	}
	for _, d := range turn.Attempts {
		failure := errors.New("502")
		if u.calm || u.IntN(4) > 0 {
			u.receive(d)
			failure = nil
		}
		u.pending = append(u.pending, func() { u.core.Outbox.Attempted(u.now, d, failure) })
	}
}

func (u *unattendedTrial) receive(d bus.Delivery) {
	if earlier, again := u.received[d.ID]; again {
		u.reached["delivered again"]++
		if !bytes.Equal(wire.Encode(earlier.Notification), wire.Encode(d.Notification)) {
			u.failf("%s is both %+v and %+v", d.ID, earlier.Notification, d.Notification)
		}
	}
	u.received[d.ID] = d
}

func (u *unattendedTrial) judge(w journal.Write) {
	jid := joblog.JIDOf(w.Subject)
	_, isSubmission := joblog.RequestIn(w.Subject)
	switch {
	case journal.Matches(w.Subject, access.AuditSubjects):
		for line := range bytes.Lines(w.Data) {
			u.audit = append(u.audit, bus.AuditEntry{})
			u.must(bus.Decode(line, &u.audit[len(u.audit)-1]))
		}
	case isSubmission:
		j := new(storedJob)
		u.must(bus.Decode(w.Data, &j.Submission))
		if j.Cause.Kind == catalog.KindTrigger && !u.isIdle(j.Cause.Name) {
			u.failf("%s has two jobs at once", j.Cause)
		}
		u.jobs[jid] = j
		u.reached["job of "+j.Cause.Name]++
		for _, id := range j.Plan.Targets {
			switch j.Cause.Name {
			case "boot":
				u.minions[id].bootJobs++
			case "own":
				u.minions[id].onOwn++
			}
		}
	case w.Subject == joblog.LogSubject(jid):
		for e, err := range joblog.Entries(w.Data) {
			switch {
			case err != nil:
				u.t.Fatal(err)
			case e.Kind == batch.Started:
				u.jobs[jid].started = e.At
			case e.Kind == batch.Done:
				u.jobs[jid].end = e
			}
		}
	}
}

func (u *unattendedTrial) judgeSchedules(until time.Time) {
	for doc := range u.core.Catalog.Current().All(catalog.KindSchedule) {
		spec := catalog.BodyOf[catalog.Schedule](doc)
		fates := map[int64][]string{}
		for jid, j := range u.jobs {
			if j.Cause.Name != doc.Name {
				continue
			}
			if j.started.Sub(j.Cause.At.Time) >= time.Duration(spec.StartWithin) {
				u.failf("job %s was due at %s, and started at %s", jid, j.Cause.At, j.started)
			}
			if j.end.ReasonCode == batch.ReasonOutage {
				u.reached["stopped by an outage"]++
			}
			if j.end.ReasonCode != batch.ReasonStartWithin {
				fates[j.Cause.At.Unix()] = append(fates[j.Cause.At.Unix()], jid)
			} else if u.reached["canceled in the queue"]++; !j.started.IsZero() {
				u.failf("job %s has started, and counts as missed", jid)
			}
		}
		for _, miss := range u.missesOf(doc.Name) {
			u.reached["missed: "+string(miss.ReasonCode)]++
			for _, due := range spec.Calendar.NextTimes(miss.At.Add(-time.Second), miss.Missed) {
				fates[due.Unix()] = append(fates[due.Unix()], miss.Reason)
			}
		}
		// A time that is still waiting when the trial ends has no fate yet.
		settled := until.Add(-time.Duration(spec.StartWithin))
		for due := spec.Calendar.Next(u.applied); due.Before(until); due = spec.Calendar.Next(due) {
			if n := len(fates[due.Unix()]); n > 1 || n == 0 && due.Before(settled) {
				u.failf("%s was due at %s, and has %v", doc.Name, due, fates[due.Unix()])
			}
		}
	}
}

// missesOf returns a schedule's misses, on which the audit trail and the notifications must agree.
func (u *unattendedTrial) missesOf(name string) (audited []bus.DueTime) {
	var told []bus.DueTime
	for _, d := range u.received {
		if data := d.Notification.Data; data.Miss != nil && data.Name == name {
			told = append(told, *data.Miss)
		}
	}
	for _, entry := range u.audit {
		if entry.Miss != nil && entry.Name == name {
			audited = append(audited, *entry.Miss)
		}
	}
	byTime := func(a, b bus.DueTime) int { return a.At.Compare(b.At.Time) }
	slices.SortFunc(told, byTime)
	slices.SortFunc(audited, byTime)
	if !bytes.Equal(wire.Encode(told), wire.Encode(audited)) {
		u.failf("the misses of %s were audited as\n%v\nand told of as\n%v", name, audited, told)
	}
	return audited
}

func (u *unattendedTrial) judgeTriggers() {
	for id, m := range u.minions {
		if m.bootJobs != m.boots || m.onOwn != m.events {
			u.failf("minion %s has %+v", id, *m)
		}
	}
	causes := map[string]int{}
	var lastEnd, lastAfter time.Time
	for _, jid := range slices.Sorted(maps.Keys(u.jobs)) {
		switch j := u.jobs[jid]; j.Cause.Name {
		case "queues":
			lastEnd = j.end.At
		case "after":
			lastAfter = j.Received
			causes[j.Cause.Chain[0].JID]++
			if len(j.Cause.Chain) > 1 || causes[j.Cause.Chain[0].JID] > 1 {
				u.failf("job %s comes from %v", jid, j.Cause.Chain)
			}
		}
	}
	if lastAfter.Before(lastEnd) {
		u.failf("no job follows the one that ended at %s", lastEnd)
	}
	if after, _ := u.core.Triggers.Describe("after"); strings.Contains(after.LastIgnored, "chain") {
		u.reached["chain ends"]++
	}
}

func (u *unattendedTrial) judgeNotifications() {
	told := map[string][]batch.Status{}
	audited := 0
	for _, d := range u.received {
		if data := d.Notification.Data; data.Audit != nil {
			audited++
		} else if data.JID != "" {
			told[data.JID] = append(told[data.JID], data.Status)
		}
	}
	if audited != len(u.audit) {
		u.failf("%d audit entries are stored, and %d were delivered", len(u.audit), audited)
	}
	for jid, j := range u.jobs {
		want := []batch.Status{j.end.Status}
		if j.end.Status == batch.StatusCanceled {
			want = nil
		}
		if !slices.Equal(told[jid], want) {
			u.failf("job %s ended as %q, and was told of as %v", jid, j.end.Status, told[jid])
		}
	}
}
