package integration

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
)

func TestPendingCleanupOutlivesItsJobAndIsInBackups(t *testing.T) {
	t.Parallel()
	f := emptyFleet(t)
	f.startMaster("--auto-accept", "--config", f.write("master.yaml", "keep_jobs_seconds: 1"))
	f.startMinions("a")
	f.setSecret("WORD", "sesame")
	script := f.write("enable.sh", "#!/bin/sh\necho $WORD >"+f.path("enabled"))
	job := f.write("job.yaml",
		"{tgt: a, stored_secrets: [WORD], fun: cmd.run, arg: ['false'], cleanup: {fun: cmd.script, arg: [enable.sh]}}")
	jid := f.run("-f", job, "--file", script).record(1).JID
	f.brine("secrets", "delete", "WORD").expect(0)
	f.brine("holds", "add", "a", "--reason", "bad disk").expect(0)
	f.brine("freezes", "add", "sale", "--reason", "winter").expect(0)
	eventually(t, "the job is dropped", func() bool { return len(f.jids()) == 0 })

	f.maintain("backup", "backup.gz", "--data-dir", "master").expect(0)
	f.master.kill()
	must(t, os.RemoveAll(f.path("master")))
	f.maintain("restore", "backup.gz", "--data-dir", "master").expect(0)
	f.startMaster()
	f.awaitUp("a")
	expectMatch(t, f.brine("cleanups", "list").expect(0), jid)
	expectMatch(t, f.brine("minions").expect(0), `held by admin \(bad disk\).*frozen by sale`)
	f.brine("cleanups", "run", "a", "--include-held", "--break-glass", "a test").expect(0)
	if got := string(f.read("enabled")); got != "sesame\n" {
		t.Errorf("the cleanup has written %q", got)
	}
}

func TestOverridesAndWaitsForApprovalAreNotified(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "a")
	r := f.newReceiver(http.StatusOK)
	f.apply("{kind: policy, name: p, tgt: a, approvals: {}}")
	const types = "[break_glass, job.needs_approval, job.failed]"
	f.apply("{kind: notifier, name: ops, when: %s, url: '%s', secret: HOOK}", types, r.url)
	jid := strings.TrimSpace(f.brine("run", "--async", "a", "cmd.run", "true").expect(0))
	expectMatch(t, r.await(`"job.needs_approval"`).body, "brine jobs approve "+jid)

	job := f.write("job.yaml", "{tgt: a, fun: cmd.run, arg: ['false'], cleanup: {fun: test.ping}}")
	f.run("-f", job, "--break-glass", "an outage", "--include-held").record(1)
	r.await("admin has used include_held")
	expectMatch(t, r.await("admin has used break_glass").body, `"type":"break_glass".*an outage`)
	expectMatch(t, r.await(`"job.failed"`).body, `"pending_cleanups":\{.*"count":1`)
}

func TestSaltAPIObeysHoldsAndFreezes(t *testing.T) {
	t.Parallel()
	f, url := newWebFleet(t, "a", "b")
	api := callerOf(t, url).logIn("admin", f.apiToken("admin"))
	f.brine("holds", "add", "a", "--reason", "bad disk").expect(0)
	const echo = `{"client": "local", "tgt": "*", "fun": "cmd.run", "arg": ["echo ran"], "timeout": 60}`
	api.expect("POST /", echo, 200, `{"return":[{"a":false,"b":"ran"}]}`)

	f.brine("freezes", "add", "sale", "--reason", "winter").expect(0)
	api.expect("POST /", strings.Replace(echo, "local", "local_async", 1), 200, "jid")
	f.awaitJob("the job waits", func(r *bus.Record) bool { return r.ReasonCode == batch.ReasonWaitingForFreeze })
	api.expect("POST /", `{"client": "local", "tgt": "*", "fun": "test.ping"}`, 200, `{"a":true,"b":true}`)
}

func TestAMachineThatHangsTakesRoomThoughItIsStillConnected(t *testing.T) {
	t.Parallel()
	for name, hangsInItsSlot := range map[string]bool{"before the ping": false, "in its slot": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFleet(t, "a", "b")
			f.apply("{kind: policy, name: p, tgt: '*', max_unavailable: {total: 1}}")
			// A signal takes a moment to stop a process, in which the agent could still send the return.
			hang := fmt.Sprintf("{ kill -STOP %d; until ps -o stat= -p %[1]d | grep -q T; do sleep 0.01; done; }",
				f.minions["a"].cmd.Process.Pid)
			if !hangsInItsSlot {
				f.minions["a"].freeze()
				hang = "true"
			}
			run := f.run("-b", "1", "-t", "0.5", "--gather-job-timeout", "3", "*", "cmd.run",
				`[ $BRINE_MINION_ID = b ] || `+hang)
			record := f.awaitJob("the job waits or has ended", func(r *bus.Record) bool {
				return r.ReasonCode == batch.ReasonWaitingForRoom || r.Status.Ended()
			})
			if record.Minions["b"].Outcome != batch.Pending {
				t.Fatalf("b is %s while a hangs", record.Minions["b"].Outcome)
			}
			f.minions["a"].thaw()
			run.wait()
			f.awaitJob("b has run", func(r *bus.Record) bool { return r.Minions["b"].Outcome == batch.OK })
		})
	}
}
