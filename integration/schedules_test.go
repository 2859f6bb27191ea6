package integration

import (
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
)

// jobsOf returns the jobs that a schedule or a trigger has made, the oldest first.
func (f *fleet) jobsOf(name string) []bus.Record {
	f.t.Helper()
	jobs, err := f.client.Jobs(f.t.Context(), 10_000)
	must(f.t, err)
	slices.Reverse(jobs)
	return slices.DeleteFunc(jobs, func(r bus.Record) bool { return r.Cause == nil || r.Cause.Name != name })
}

// awaitJobsOf waits until so many of them have ended, and returns all.
func (f *fleet) awaitJobsOf(name string, count int) (jobs []bus.Record) {
	f.t.Helper()
	eventually(f.t, fmt.Sprintf("%d jobs of %s have ended", count, name), func() bool {
		jobs = f.jobsOf(name)
		return len(jobs) >= count && jobs[count-1].Status.Ended()
	})
	return jobs
}

func (f *fleet) schedule() bus.Schedule {
	schedules, err := f.client.Schedules(f.t.Context())
	must(f.t, err)
	return schedules[0]
}

func TestEachDueTimeHasOneJobOrOneMissAcrossAFailover(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "a")
	ops := c.newReceiver(http.StatusOK)
	c.apply(`
{kind: runbook, name: mark, job: {tgt: a, fun: cmd.run, arg: ['echo start $BRINE_JID >>%s']}}
---
{kind: schedule, name: often, every: 1s, runbook: mark}
---
{kind: notifier, name: ops, when: schedule.missed, secret: HOOK, url: '%s'}`, c.path("marks"), ops.url)
	c.awaitJobsOf("often", 2)
	leader := c.awaitLeader()
	c.masters[leader].kill()
	c.awaitLeader(leader)
	c.awaitJobsOf("often", len(c.jobsOf("often"))+2)
	c.brine("schedules", "pause", "oft*").expect(0)

	schedule := c.schedule()
	jobs := c.awaitJobsOf("often", schedule.Fired)
	fates := map[int64]map[string]bool{}
	note := func(due int64, fate string) {
		fates[due] = maps.Collect(maps.All(fates[due]))
		fates[due][fate] = true
	}
	for _, job := range jobs {
		note(job.Cause.At.Unix(), job.JID)
	}
	eventually(t, "every miss has been told of", func() bool {
		for _, n := range ops.all() {
			for due := n.Data.Miss.At.Unix(); due <= n.Data.Miss.Until.Unix(); due++ {
				note(due, n.id)
			}
		}
		return len(fates) == schedule.Fired+schedule.Missed
	})
	times := slices.Sorted(maps.Keys(fates))
	for due := times[0]; due <= times[len(times)-1]; due++ {
		if len(fates[due]) != 1 {
			t.Errorf("the time %d has %v", due, fates[due])
		}
	}
	started := c.marks().started
	if schedule.Missed == 0 || len(slices.Compact(slices.Clone(started))) != len(started) {
		t.Errorf("it has missed %d times, and these have run: %v", schedule.Missed, started)
	}
}

func TestScheduledJobDoesNotStartLateFromTheQueue(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "a")
	holder := f.run("--lock", "db", "a", "cmd.run", f.marked(f.held()))
	f.awaitMarks(1, 0)
	f.apply(`
{kind: runbook, name: night, job: {steps: {s: {tgt: a, locks: db, fun: cmd.run, arg: ['echo start night >>%s']}}}}
---
{kind: schedule, name: nightly, every: 1s, start_within: 4s, runbook: night}`, f.path("marks"))
	eventually(t, "its step waits", func() bool { return len(f.jobsOf("nightly")) >= 2 })
	deadline := f.jobsOf("nightly")[0].Cause.At.Add(4 * time.Second)
	_, err := f.client.PauseSchedules(t.Context(), "nightly") // A CLI might not start before that deadline.
	must(t, err)
	f.master.kill()
	f.release("all")
	eventually(t, "it is morning", func() bool { return time.Now().After(deadline) })
	f.startMaster()
	holder.record(0)

	job := f.awaitJobsOf("nightly", 1)[0]
	missed := f.schedule().Recent[0]
	if job.ReasonCode != batch.ReasonStartWithin || missed.JID != job.JID || missed.Missed != 1 {
		t.Errorf("the job has ended as %q, and the schedule has %+v", job.Reason, missed)
	}
	f.expectRanOnce(1, "a")
	f.brine("schedules", "fire", "nightly").expect(0)
	f.expectStarted("a night")
}

func TestCatalogIsRestoredWithItsSchedulesAndTriggersPaused(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "a")
	f.setSecret("WORD", "sesame")
	f.write("script", "#!/bin/sh\ntest $WORD = sesame")
	f.apply(`
{kind: runbook, name: open, job: {tgt: a, fun: cmd.script, arg: [script], stored_secrets: WORD}}
---
{kind: schedule, name: often, every: 1s, runbook: open}
---
{kind: trigger, name: new, when: minion.enrolled, runbook: open}`)
	f.maintain("backup", "backup.gz", "--data-dir", "master").expect(0)
	f.maintain("verify", "backup.gz").expect(0)
	f.master.stop()
	must(t, os.RemoveAll(f.path("master")))
	f.maintain("restore", "backup.gz", "--data-dir", "master").expect(0)
	f.startMaster()

	if s := f.schedule(); s.ReasonCode != batch.ReasonRestored || f.trigger("new").ReasonCode != batch.ReasonRestored {
		t.Errorf("the schedule is %+v, and the trigger %+v", s, f.trigger("new"))
	}
	expectMatch(t, f.brine("status").expect(0), "schedules that are paused: 1")
	f.brine("runbooks", "run", "open").expect(0)
	for _, job := range f.jobsOf("often") { // One may have been running.
		f.brine("jobs", "cancel", job.JID).wait()
	}
	before := len(f.jobsOf("often"))
	f.brine("schedules", "resume", "*").expect(0)
	if last := f.awaitJobsOf("often", before+1)[before]; last.Status != batch.StatusSuccess {
		t.Errorf("its next job is %+v", last)
	}
}

func (f *fleet) storeExampleSecrets(url string) {
	f.setSecret("BACKUP_PASSWORD", "sesame")
	f.setSecret("OPS_URL", url)
	f.setSecret("OPS_HOOK", signingSecret)
}

// The tests on real hosts run its jobs.
func TestExampleCatalogApplies(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	example, err := filepath.Abs("../examples/catalog")
	must(t, err)
	f.storeExampleSecrets("http://" + freeAddress())
	apply := f.brine("catalog", "apply", example)
	expectMatch(t, apply.expect(0), "12 created")
	if notices := apply.stderr.String(); notices != "" {
		t.Error(notices)
	}
}

// It runs alone. Under the race detector, beside other tests, the master can need longer than a request may take.
func TestCatalogLargerThanARequestIsAppliedWhole(t *testing.T) {
	f := newFleet(t)
	const schedules = 3000
	documents := "{kind: runbook, name: ping, job: {tgt: a, fun: test.ping}}\n"
	for i := range schedules {
		documents += fmt.Sprintf("---\n# %0200d\n{kind: schedule, name: s%[1]d, every: 3650d, runbook: ping}\n", i)
	}
	f.apply("%s", documents)
	f.master.kill()
	f.startMaster()
	if all, err := f.client.Schedules(t.Context()); len(all) != schedules {
		t.Errorf("%d schedules are listed (%v)", len(all), err)
	}
	expectMatch(t, f.brine("catalog", "export", "out").expect(0), "3001 documents")
}

func TestRetryOfARunbookIsAsItIsWritten(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "a")
	f.apply(`
{kind: runbook, name: steps, job: {locks: [prod], steps: {fail: {tgt: a, fun: cmd.run, arg: ['false']}}}}
---
{kind: runbook, name: bounded, job: {tgt: a, fun: cmd.run, arg: ['false'], not_after: 1h}}`)
	f.brine("users", "add", "desk", "--allow-runbook", "*", "--profile-out", "desk.yaml").expect(0)
	desk := "--profile=" + f.path("desk.yaml")

	flow := f.brine(desk, "runbooks", "run", "steps", "--out", "record").record(1)
	f.brine(desk, "jobs", "retry", flow.Steps["fail"].JID).expect(77)
	f.brine(desk, "jobs", "retry", flow.JID).expect(1)

	first := f.brine(desk, "runbooks", "run", "bounded", "--out", "record").record(1)
	if retry := f.brine(desk, "jobs", "retry", first.JID, "--out", "record").record(1); retry.Spec.NotAfter != "1h" {
		t.Errorf("the retry has not_after %q", retry.Spec.NotAfter)
	}
}
