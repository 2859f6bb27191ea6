package integration

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
)

func (f *fleet) jids() (jids []string) {
	jobs, err := f.client.Jobs(f.t.Context(), 0)
	must(f.t, err)
	for _, job := range jobs {
		jids = append(jids, job.JID)
	}
	return jids
}

func (f *fleet) maintain(args ...string) *process {
	return start(f.t, f.command("brine-master", args...))
}

const largeOutput = `head -c 600000 /dev/zero | tr '\0' x`

func TestRetentionNeverTouchesALiveJob(t *testing.T) {
	t.Parallel()
	for config, kept := range map[string]int{"keep_jobs_seconds: 1": 1, "keep_jobs_bytes: 1000000": 2} {
		t.Run(config, func(t *testing.T) {
			t.Parallel()
			f := emptyFleet(t)
			f.startMaster("--auto-accept", "--config", f.write("master.yaml", config))
			f.startMinions("m001", "m002")
			f.retryQuickly()
			r := f.startRollout(1)
			live := f.jids()[0]
			var last string
			for range 3 {
				last = strings.TrimSpace(f.brine("run", "--async", "m001", "cmd.run", largeOutput).expect(0))
				f.master.awaitLog(`"jid":"` + last + `","status":"success"`)
			}
			want := fmt.Sprint([]string{last, live}[2-kept:])
			eventually(t, "the jobs are "+want, func() bool { return fmt.Sprint(f.jids()) == want })
			f.master.kill()
			f.startMaster()
			eventually(t, "the jobs are still "+want, func() bool { return fmt.Sprint(f.jids()) == want })
			f.release("all")
			r.run.expect(0)
			f.expectRanOnce(1, "m001", "m002")
		})
	}
}

func TestJobThatIsDroppedEarlyIsNotRunAgainAndStatusWarns(t *testing.T) {
	t.Parallel()
	f := emptyFleet(t)
	f.startMaster("--auto-accept", "--config", f.write("master.yaml", "{keep_jobs_bytes: 500000}"))
	f.startMinions("a")
	args := []string{"--request-id", "once", "a", "cmd.run", f.marked(largeOutput)}
	jid := strings.TrimSpace(f.brine(append([]string{"run", "--async"}, args...)...).expect(0))
	eventually(t, "the job is dropped", func() bool { return len(f.jids()) == 0 })
	f.master.awaitLog("raise keep_jobs_bytes")
	if status := f.brine("status").expect(0); !strings.Contains(status, "Warning:") {
		t.Errorf("the status is:\n%s", status)
	}
	f.master.kill()
	f.startMaster()
	again := f.run(args...)
	again.expect(1)
	again.awaitLog("has run as job " + jid)
	f.expectRanOnce(1, "a")
}

func TestAuditTrailHasABudgetOfItsOwn(t *testing.T) {
	t.Parallel()
	f := emptyFleet(t)
	config := "{keep_jobs_bytes: 300000, keep_audit_bytes: 600000}"
	f.startMaster("--auto-accept", "--config", f.write("master.yaml", config))
	f.startMinions("a")
	job := f.run("a", "test.ping").record(0)
	nc := f.connectAsAdmin()
	for n := range 600 {
		request(t, nc, bus.VerbMinionPin, fmt.Sprintf("{id: a, pin: {note: n%04d%s}}", n, strings.Repeat("x", 1500)))
	}
	// The first sweep of a term comes soon.
	f.master.kill()
	f.startMaster()
	f.master.awaitLog("raise keep_audit_bytes")
	eventually(t, "the trail is within its budget", func() bool {
		trail := f.brine("audit", "--out", "json").expect(0)
		return len(trail) < 600000 && len(trail) > 400000 && strings.Contains(trail, "n0599")
	})
	f.master.kill()
	f.startMaster()
	f.brine("jobs", "show", job.JID).expect(0)
	if strings.Contains(f.master.stderr.String(), "keep_jobs_bytes") {
		t.Error("the trail has taken the jobs' room")
	}
}

func TestNearlyFullDiskRefusesNewJobsAndFinishesOld(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "m001", "m002", "m003")
	f.retryQuickly()
	r := f.startRollout(1)
	f.master.stop()
	f.startMaster("--config", f.write("master.yaml", "min_free_bytes: 1000000000000000000"))
	refused := f.brine("run", "*", "test.ping")
	refused.expect(69)
	refused.awaitLog("the master's disk is nearly full")
	if status := f.brine("status").expect(0); !strings.Contains(status, "Refusing jobs:") {
		t.Errorf("the status is:\n%s", status)
	}
	r.finish()
}

func TestBackupRestoresToOneMasterOrToThree(t *testing.T) {
	t.Parallel()
	for _, masters := range []int{1, 3} {
		t.Run(fmt.Sprint(masters), func(t *testing.T) {
			t.Parallel()
			ids := names(6)
			f := newFleet(t, ids...)
			large := f.run("m001", "cmd.run", largeOutput).record(0)
			r := f.startRollout(2)
			r.run.kill()
			if masters == 1 {
				f.master.stop()
			}
			f.maintain("backup", "backup.gz", "--data-dir", "master").expect(0)
			f.release("m002")
			f.awaitMarks(map[int]int{1: 3, 3: 4}[masters], 2) // A running master moves on from its backup.
			f.master.kill()
			started := len(f.marks().started)

			f.maintain("restore", "backup.gz", "--data-dir", "master").expect(1)
			must(t, os.RemoveAll(f.path("master")))
			if masters == 1 {
				f.maintain("restore", "backup.gz", "--data-dir", "master").expect(0)
				f.startMaster("--name", "restored")
			} else {
				f.maintain("restore", "backup.gz", "--data-dir", "third").expect(0)
				f.maintain("keygen", "cluster.pem", "--data-dir", "third").expect(0)
				f.asCluster().startAll()
			}
			f.brine("run", "--preview-target", "-G", "id:m006").expect(0)
			back := f.brine("jobs", "show", large.JID, "--out", "json").record(0)
			if string(back.Minions["m001"].Return) != string(large.Minions["m001"].Return) {
				t.Error("a large return differs")
			}
			f.release("all")
			f.awaitUp(ids...)
			record := f.awaitJob("all that ran, before the backup or after, have returned", func(r *bus.Record) bool {
				return r.Counts[batch.OK] == started
			})
			if record.Status != batch.StatusPaused || record.Counts[batch.Pending] != len(ids)-started ||
				len(f.marks().started) != started {
				t.Fatalf("the job is %s with %s, and these have started: %v",
					record.Status, record.Counts, f.marks().started)
			}
			f.brine("jobs", "resume", record.JID).expect(0)
			r.run = f.brine("jobs", "watch", record.JID, "--out", "raw")
			r.finish()
			f.maintain("backup", "again.gz", "--data-dir", "master").expect(0)
		})
	}
}

func snapshot(t *testing.T, dir string) string {
	var all strings.Builder
	must(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		fmt.Fprintln(&all, path, info.Size(), info.ModTime())
		return err
	}))
	return all.String()
}

func TestStoreThatCannotBeUsedIsRefusedUntouched(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	f.master.stop()
	refused := func(why string, args ...string) {
		t.Helper()
		before := snapshot(t, f.path("master"))
		p := f.maintain(append(args, "--data-dir", "master", "--listen", f.address)...)
		p.expect(1)
		if !strings.Contains(p.stderr.String(), why) || snapshot(t, f.path("master")) != before {
			t.Errorf("the folder has changed, or the reason is not %q: %s", why, p.stderr.String())
		}
	}
	f.maintain("keygen", "cluster.pem", "--data-dir", "master").expect(0)
	refused("is that of a lone master",
		"--cluster-key", "cluster.pem", "--cluster-listen", freeAddress(), "--peers", freeAddress()+","+freeAddress())
	f.maintain("backup", "backup.gz", "--data-dir", "master").expect(0)
	whole, err := os.ReadFile(f.path("backup.gz"))
	must(t, err)
	refused("not a whole backup", "restore", f.write("torn.gz", string(whole[:len(whole)-4])))

	f.copyFolder("master", "intact")
	f.write("master/folder.json", `{"format": 2}`)
	refused("is in format 2")
	refused("is in format 2", "backup", "newer.gz")

	f.copyFolder("intact", "master")
	must(t, os.RemoveAll(f.path("master", "store")))
	damaged := f.maintain("--data-dir", "master", "--listen", f.address)
	damaged.awaitLog("missing or damaged")
	f.brine("status").expect(69)
	damaged.stop()
	refused("is a master's folder already", "restore", "backup.gz")

	f.maintain("restore", "backup.gz", "--data-dir", "restored").expect(0)
	f.maintain("backup", "early.gz", "--data-dir", "restored").awaitLog("has no journal yet")
}
