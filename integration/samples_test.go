package integration

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
)

// testdata/formats has what each released format stored, less its keys: a
// master's folder, a backup of it, and the folder of its minion. A sample is
// never changed; a new format adds one with -write-sample.

const sampleFlow = "{name: app, steps: {s: {tgt: a.b, batch: 1, fun: test.echo, arg: [x], undo: {fun: test.ping}}}}"

// A sample's jobs are as old as its format, and its minion stays away until the other checks are done.
const sampleConfig = "{keep_jobs_seconds: 87600h, keep_audit_seconds: 87600h, reconnect_grace: 1h}"

var sampleToWrite = flag.String("write-sample", "", "store a sample of today's format in this folder")

func TestEveryReleasedFormatOpensWhole(t *testing.T) {
	t.Parallel()
	if *sampleToWrite != "" {
		writeSample(t, *sampleToWrite)
	}
	samples, err := filepath.Glob("testdata/formats/*")
	must(t, err)
	if len(samples) == 0 {
		t.Fatal("there are no samples")
	}
	for _, sample := range samples {
		for _, from := range []string{"folder", "backup"} {
			t.Run(filepath.Base(sample)+"/"+from, func(t *testing.T) {
				t.Parallel()
				f := emptyFleet(t)
				must(t, os.CopyFS(f.dir, os.DirFS(sample)))
				f.maintain("keygen", "master/secret.pem").expect(0)
				if from == "backup" {
					f.restoreSample()
				}
				f.startMaster("--auto-accept", "--config", f.write("master.yaml", sampleConfig))
				f.expectSample()
				if filepath.Base(sample) != "1" {
					f.expectSampleCatalog()
					f.expectSampleSafety()
				}
			})
		}
	}
}

func (f *fleet) read(name string) []byte {
	data, err := os.ReadFile(f.path(name))
	must(f.t, err)
	return data
}

func unzip(t testing.TB, data []byte) string {
	zip, err := gzip.NewReader(bytes.NewReader(data))
	must(t, err)
	whole, err := io.ReadAll(zip)
	must(t, err)
	return string(whole)
}

func zipped(t testing.TB, text string) string {
	var data bytes.Buffer
	zip := gzip.NewWriter(&data)
	_, _ = io.WriteString(zip, text) // Close has its error too.
	must(t, zip.Close())
	return data.String()
}

func (f *fleet) restoreSample() {
	secret := base64.StdEncoding.EncodeToString(f.read("master/secret.pem"))
	backup := zipped(f.t, strings.Replace(string(f.read("backup.jsonl")), "SECRET", secret, 1))
	must(f.t, os.RemoveAll(f.path("master")))
	f.maintain("restore", f.write("backup.gz", backup), "--data-dir", "master").expect(0)
}

func (f *fleet) expectSample() {
	t := f.t
	f.expectKeys("a.b accepted, gone accepted, new pending")
	f.brine("run", "--preview-target", "-G", "rack:7").expect(0)
	f.brine("run", "--preview-target", "-G", "role:db").expect(0)
	f.expectAudit("admin users.add ann", "--action", "users.*")
	if users := f.brine("users", "list").expect(0); !strings.Contains(users, "a*:test.*") {
		t.Errorf("the users are\n%s", users)
	}
	jids := f.jids()
	if len(jids) != 7 {
		t.Fatalf("the jobs are %v", jids)
	}
	failed := f.brine("jobs", "show", jids[5], "--out", "json").record(0)
	expectCounts(t, failed, "1 failed, 1 down")
	if string(failed.Minions["a.b"].Return) != `"oops"` || failed.Spec.RequestID != "sample" {
		t.Errorf("the failed job is %+v", failed)
	}
	again := f.brine("run", "--async", "--request-id", "sample", "*", "cmd.run", "echo oops; exit 3").expect(0)
	if strings.TrimSpace(again) != jids[5] {
		t.Errorf("its request id gives job %s", again)
	}
	large := f.brine("jobs", "show", jids[4], "--out", "json").record(0)
	if len(large.Minions["a.b"].Return) != 270_002 {
		t.Errorf("the large return has %d bytes", len(large.Minions["a.b"].Return))
	}

	f.run("a.b", "test.ping").expect(69)
	f.brine("queue", "undrain").expect(0)
	waiting := f.brine("jobs", "show", jids[1], "--out", "json").record(0)
	if waiting.Priority != -7 || len(waiting.Spec.Locks) != 1 || waiting.Status.Ended() {
		t.Errorf("the waiting job is %+v", waiting)
	}
	plan := f.brine("flow", "plan", f.write("flow.yaml", sampleFlow)).expect(0)
	if !strings.Contains(plan, "unchanged") {
		t.Errorf("the workflow's plan is\n%s", plan)
	}
	if list, err := f.client.Nodes(t.Context()); err != nil || len(list.Nodes) != 1 || list.Nodes[0].ID != "a.b" {
		t.Errorf("the nodes are %+v (%v)", list, err)
	}

	// The last job's command ended while both were down. With a new key, the minion delivers it.
	// No grace covers a minion while it has no key, so a restart first has its silence counted anew.
	f.master.stop()
	f.startMaster()
	f.brine("keys", "delete", "a.b").expect(0)
	f.startMinions("a.b")
	last := f.awaitJob("the last job has ended", func(r *bus.Record) bool {
		return r.JID == jids[0] && r.Status == batch.StatusSuccess
	})
	if got := string(last.Minions["a.b"].Return); got != `"survived"` {
		t.Errorf("it returned %s", got)
	}
	if rack := f.run("a.b", "grains.get", "rack").record(0).Minions["a.b"].Return; string(rack) != "7" {
		t.Errorf("the rack is %s", rack)
	}
}

const sampleCatalog = pingAll + `
{kind: nodegroup, name: all, tgt: '*'}
---
{kind: data, name: all, tgt: N@all, values: {port: 80}}
---
{kind: policy, name: few, tgt: '*', functions: [pkg.*], max_unavailable: {total: 2}, approvals: {from: [ann]}}
---
{kind: schedule, name: rare, cron: '0 2 29 2 *', timezone: Europe/Berlin, runbook: ping}
---
{kind: trigger, name: disk, when: minion.event, tag: disk, runbook: ping}
---
{kind: notifier, name: ops, when: job.failed, url: 'http://127.0.0.1:1/'}`

func (f *fleet) expectSampleCatalog() {
	expectMatch(f.t, f.brine("catalog", "apply", f.write("catalog.yaml", sampleCatalog)).expect(0), "7 unchanged")
	expectMatch(f.t, f.brine("data", "show", "a.b").expect(0), "port +80 +all")
	expectMatch(f.t, f.brine("secrets", "list").expect(0), `WORD +1 .*\nWORD +1 .* G@role:db`)
	expectMatch(f.t, f.brine("schedules", "list").expect(0), `paused \(by admin\)`)
	expectMatch(f.t, f.brine("triggers", "list").expect(0), `paused \(by admin\); last ignored a.b minion.event`)
	// The sample's delivery waits after one attempt. It is tried again, which drops it if the sample is four days old.
	triedAgain := regexp.MustCompile(`job.failed +\d+ +(waiting|dropped) +([2-9]|\d\d) `)
	eventually(f.t, "the sample's delivery is tried again", func() bool {
		return triedAgain.MatchString(f.brine("notifiers", "deliveries", "ops").expect(0))
	})
}

func (f *fleet) expectSampleSafety() {
	expectMatch(f.t, f.brine("users", "list").expect(0), "max-window=1")
	expectMatch(f.t, f.brine("holds", "list").expect(0), "gone .* bad disk")
	expectMatch(f.t, f.brine("freezes", "list").expect(0), "sale .* winter")
	expectMatch(f.t, f.brine("schedules", "approve", "rare", "--dry-run", "--out", "json").expect(0), `"user": "ann"`)
	expectMatch(f.t, f.brine("cleanups", "run", "a.b").expect(0), "enabled")
}

func writeSample(t *testing.T, dir string) {
	f := emptyFleet(t)
	config := f.write("master.yaml", "providers: {name: rack, labels: {any: {tgt: a.b}}}")
	f.startMaster("--name", "sample", "--config", config)
	grains := f.write("grains", "{host: h, nodename: h, localhost: h, kernelrelease: k, kernelversion: k, "+
		"ipv4: [], ipv6: []}")
	token := strings.TrimSpace(f.brine("keys", "token", "--uses", "2").expect(0))
	for _, id := range []string{"a.b", "gone"} {
		f.startMinion(id, "--token", token, "--grains", grains)
		f.awaitUp(id)
	}
	f.startMinion("new").awaitLog("key pending")
	f.killMinion("gone")
	f.addUser("ann", "--allow", "a*:test.*", "--max-window", "1")
	f.apply(sampleCatalog)
	f.as("ann", "schedules", "approve", "-y", "rare").expect(0)
	f.setSecret("WORD", "sesame")
	_, err := f.client.SetSecret(t.Context(), bus.SecretRequest{Name: "WORD", For: "G@role:db", Value: "simsim"})
	must(t, err)
	f.brine("schedules", "pause", "rare").expect(0)
	f.brine("triggers", "pause", "disk").expect(0)
	f.sendEvent("a.b", "disk").expect(0)
	f.brine("minions", "pin", "gone", "role=db").expect(0)
	f.run("-f", f.write("job.yaml", `{tgt: a.b, slot_deadline: 1h, calls: [{fun: grains.setval, arg: [rack, 7]},
		{fun: cmd.run, arg: ['false'], cleanup: {fun: test.echo, arg: [enabled]}}]}`)).record(1)
	f.run("--request-id", "sample", "*", "cmd.run", "echo oops; exit 3").record(1)
	f.run("a.b", "cmd.run", `head -c 270000 /dev/zero | tr '\0' x`).record(0)
	f.brine("holds", "add", "gone", "--reason", "bad disk").expect(0)
	f.brine("freezes", "add", "sale", "--tgt", "gone", "--reason", "winter").expect(0)
	f.flow("apply", sampleFlow).expect(0)
	f.brine("nodes", "request", "--label", "any", "--expiry", "3650d").expect(0)
	waiting := f.brine("run", "--async", "--lock", "db", "--not-before", "3650d",
		"--env-from", "PORT=data.port", "a.b", "test.ping").expect(0)
	f.brine("jobs", "priority", strings.TrimSpace(waiting), "-7").expect(0)
	script := `echo start >marks; until [ -e go-all ]; do sleep 0.05; done; echo survived`
	jid := f.brine("run", "--async", "a.b", "cmd.run", script).expect(0)
	f.awaitMarks(1, 0)
	f.brine("queue", "drain").expect(0)
	f.minions["a.b"].stop()
	f.master.stop()
	f.release("all")
	command := fmt.Sprintf("a.b/commands/%s-0-0/", strings.TrimSpace(jid))
	eventually(t, "the command has ended", func() bool { return f.read(command + "exit")[0] == '{' })
	f.maintain("backup", "backup.gz", "--data-dir", "master").expect(0)

	secret := base64.StdEncoding.AppendEncode(nil, f.read("master/secret.pem"))
	backup := bytes.Replace([]byte(unzip(t, f.read("backup.gz"))), secret, []byte("SECRET"), 1)
	keys := []string{"master/secret.pem", "master/admin.yaml", "a.b/minion.key", "a.b/masters.json"}
	for _, name := range append(keys, "a.b/last-good.json", command+"control") { // Those two hold only on this machine.
		must(t, os.Remove(f.path(name)))
	}
	for _, name := range []string{"master", "a.b"} {
		must(t, os.CopyFS(filepath.Join(dir, name), os.DirFS(f.path(name))))
	}
	must(t, os.WriteFile(filepath.Join(dir, "backup.jsonl"), backup, 0o600))
}
