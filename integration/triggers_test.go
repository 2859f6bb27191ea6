package integration

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/brine/brine/bus"
)

func (f *fleet) trigger(name string) bus.Trigger {
	f.t.Helper()
	all, err := f.client.Triggers(f.t.Context())
	must(f.t, err)
	return all[slices.IndexFunc(all, func(t bus.Trigger) bool { return t.Name == name })]
}

func (f *fleet) awaitOneIgnored(trigger, why string) {
	f.t.Helper()
	eventually(f.t, fmt.Sprintf("%s has ignored one event, for its %s", trigger, why), func() bool {
		t := f.trigger(trigger)
		return t.Ignored == 1 && strings.Contains(t.LastIgnored, why)
	})
}

// boot starts a minion, or starts it again, on a machine whose boot has an id.
func (f *fleet) boot(id, bootID string) {
	if f.minions[id] != nil {
		f.killMinion(id)
	}
	config := fmt.Sprintf("{boot_id_file: %s, reboot_command: 'echo start %s >>%s'}",
		f.write(id+".boot", bootID), id, f.path("marks"))
	f.startMinion(id, "--config", f.write(id+".config", config))
	f.awaitUp(id)
}

// sendEvent runs `brine-minion event` with nothing but the minion's folder.
func (f *fleet) sendEvent(id string, words ...string) *process {
	return start(f.t, f.command("brine-minion", append([]string{"--data-dir", f.path(id), "event"}, words...)...))
}

// expectTargets waits for a trigger's jobs, and checks the minions of each.
func (f *fleet) expectTargets(trigger string, want ...string) {
	f.t.Helper()
	var got []string
	for _, summary := range f.awaitJobsOf(trigger, len(want)) {
		job, err := f.client.Job(f.t.Context(), summary.JID)
		must(f.t, err)
		got = append(got, strings.Join(slices.Sorted(maps.Keys(job.Minions)), " "))
	}
	if !slices.Equal(got, want) {
		f.t.Errorf("the jobs of %s are on %q, want %q", trigger, got, want)
	}
}

const pingAll = "{kind: runbook, name: ping, job: {tgt: '*', fun: test.ping}}\n---\n"

func TestEnrolmentAndBootAreToldFromAReconnect(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	f.boot("old", "1")
	f.apply(pingAll + `
{kind: trigger, name: new, when: minion.enrolled, tgt: web*, runbook: ping, gather: 0s}
---
{kind: trigger, name: boot, when: minion.booted, runbook: ping, gather: 0s, cooldown: 1h}`)
	f.boot("db1", "1")
	f.boot("web1", "1")
	f.expectTargets("new", "web1")

	f.boot("web1", "1") // Only its agent restarts.
	f.master.kill()
	f.startMaster()
	f.awaitUp("old", "db1", "web1")
	f.boot("db1", "2")
	f.expectTargets("boot", "db1")
	f.boot("db1", "3")
	f.awaitOneIgnored("boot", "cooldown")

	// A boot while no master runs is not missed.
	f.master.kill()
	f.minions["old"].kill()
	f.write("old.boot", "2")
	f.startMinion("old", "--config", "old.config")
	f.startMaster()
	f.expectTargets("boot", "db1", "old")
	f.expectTargets("new", "web1")
}

func TestMinionThatIsAwayGetsItsJobOnceItIsBack(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	f.apply(pingAll + "{kind: trigger, name: new, when: minion.enrolled, runbook: ping, gather: 1h}")
	f.boot("away", "1")
	f.boot("stays", "1")
	eventually(t, "both are gathered", func() bool { return f.trigger("new").Gathered == 2 })
	f.killMinion("away")
	f.apply("{kind: trigger, name: new, when: minion.enrolled, runbook: ping, gather: 0s}")
	f.expectTargets("new", "stays")
	f.master.kill()
	f.startMaster()
	f.startMinion("away", "--config", "away.config")
	f.expectTargets("new", "stays", "away")
}

func TestEventsThatComeDuringAJobMakeOneNextJob(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	f.apply(`
{kind: runbook, name: slow, job: {tgt: '*', batch: 2, fun: cmd.run, arg: [%q]}}
---
{kind: trigger, name: new, when: minion.enrolled, runbook: slow, gather: 0.2s}`, f.marked(f.held()))
	ids := names(7)
	f.startMinions(ids[0])
	f.awaitMarks(1, 0)
	f.startMinions(ids[1:]...)
	eventually(t, "six are gathered", func() bool { return f.trigger("new").Gathered == 6 })
	f.master.kill()
	f.startMaster()
	f.release("all")
	f.expectTargets("new", ids[0], strings.Join(ids[1:], " "))
	f.expectRanOnce(2, ids...)
}

func TestTriggerInItsOwnChainDoesNotFire(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	f.boot("a", "1")
	f.apply(pingAll + `
{kind: runbook, name: reboot, job: {tgt: '*', fun: system.reboot}}
---
{kind: trigger, name: again, when: minion.booted, runbook: reboot, gather: 0s}
---
{kind: trigger, name: tick, when: job.ended, of: [again, tock], status: success, runbook: ping, gather: 0s}
---
{kind: trigger, name: tock, when: job.ended, of: tick, runbook: ping, gather: 0s}`)
	f.boot("a", "2")
	f.awaitMarks(1, 0)
	f.boot("a", "3")
	f.awaitOneIgnored("again", "chain")
	f.awaitOneIgnored("tick", "chain")
	last := f.awaitJobsOf("tock", 1)[0]
	if chain := fmt.Sprint(last.Cause.Chain); chain != "[trigger again trigger tick]" || len(f.jids()) != 3 {
		t.Errorf("the last of %v comes from %s", f.jids(), chain)
	}
	expectMatch(t, f.brine("jobs", "show", last.JID).expect(0),
		`Cause: +trigger tock, .* of trigger tick, .* of trigger again`)
}

func TestOwnEventStartsWorkOnlyOnItsMinion(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "a", "b")
	ops := f.newReceiver(http.StatusOK)
	f.apply(pingAll+`
{kind: runbook, name: echo,
 job: {tgt: '*', fun: cmd.run, arg: ['brine-minion --data-dir %s/$BRINE_MINION_ID event disk/again']}}
---
{kind: trigger, name: disk, when: minion.event, tag: 'disk/*', runbook: echo, gather: 0s, breaker: {per_minion: 1}}
---
{kind: trigger, name: then, when: job.ended, of: echo, runbook: ping, gather: 0s}
---
{kind: runbook, name: wide, job: {tgt: '*', calls: [{fun: test.ping, run_on: b}]}}
---
{kind: trigger, name: widen, when: job.ended, of: echo, runbook: wide, gather: 0s}
---
{kind: notifier, name: ops, when: trigger.stopped, secret: HOOK, url: '%s'}`, f.dir, ops.url)
	f.sendEvent("a", "other").expect(0)
	f.sendEvent("a", "bad tag").expect(64)
	f.sendEvent("nobody", "disk/full").expect(64)
	f.sendEvent("a", "disk/full", "id=b", "tgt=*").expect(0)
	f.expectTargets("disk", "a")
	f.awaitOneIgnored("disk", "chain")
	f.expectTargets("then", "a")
	f.awaitOneIgnored("widen", "run_on")

	// The breaker stops one minion's loop, and leaves the other minions alone.
	f.sendEvent("a", "disk/full").expect(0)
	ops.await("has stopped for a,")
	f.sendEvent("b", "disk/full").expect(0)
	f.expectTargets("disk", "a", "b")
	f.brine("triggers", "resume", "disk").expect(0)
	f.sendEvent("a", "disk/full").expect(0)
	f.expectTargets("disk", "a", "b", "a")

	eventually(t, "a flood is refused", func() bool {
		p := f.sendEvent("b", "other")
		return p.wait() == 1 && strings.Contains(p.stderr.String(), "too many events")
	})
	if minions := f.brine("minions").expect(0); strings.Contains(minions, "conflict") {
		t.Errorf("the sender has passed for a clone:\n%s", minions)
	}
}

func TestHookNeedsTheRightToItsRunbookAndRunsOnceForAKey(t *testing.T) {
	t.Parallel()
	f, url := newWebFleet(t, "web1", "web2")
	f.apply(`
{kind: runbook, name: deploy, inputs: {version: {pattern: '[0-9.]+'}, fast: {type: boolean}},
 job: {tgt: web*, fun: test.arg, arg: ['${{ inputs.version }}', '${{ inputs.fast }}']}}
---
{kind: trigger, name: ci, when: webhook, tgt: web1, runbook: deploy, with: {fast: true}, breaker: {jobs: 2}}`)
	f.addUser("ci", "--allow-runbook", "deploy")
	f.addUser("other", "--allow", "*:*")
	nobody := callerOf(t, url)
	ci := nobody.with("Authorization", "Bearer "+f.apiToken("ci").Token)
	const route, body = "POST /hook/ci", `{"version": "1.10"}`
	nobody.expect(route, body, http.StatusUnauthorized, "Bearer")
	nobody.with("Authorization", "Bearer wrong").expect(route, body, http.StatusUnauthorized, "")
	nobody.with("Authorization", "Bearer "+f.apiToken("other").Token).expect(route, body, http.StatusForbidden, "")
	ci.expect("POST /hook/deploy", body, http.StatusNotFound, "no webhook")
	ci.expect(route, `{"version": "1; reboot"}`, http.StatusBadRequest, "is not allowed")
	ci.expect(route, `version=1`, http.StatusBadRequest, "JSON object")

	keyed := ci.with("Idempotency-Key", "build 7")
	first := keyed.expect(route, body, http.StatusAccepted, `"minions":["web1"]`)
	f.master.kill()
	f.startMaster()
	keyed.expect(route, body, http.StatusAccepted, first.body)
	keyed.expect(route, `{"version": "2"}`, http.StatusBadRequest, "differs")
	job := f.awaitJobsOf("ci", 1)[0]
	if got := fmt.Sprintf("%s %#v", job.User, job.Spec.Arg); got != `ci []interface {}{"1.10", true}` {
		t.Errorf("the job is of %s", got)
	}
	ci.expect(route, body, http.StatusAccepted, "")
	ci.expect(route, body, http.StatusServiceUnavailable, "2 jobs within")
	keyed.expect(route, body, http.StatusAccepted, first.body)
	f.brine("triggers", "resume", "ci").expect(0)
	ci.expect(route, body, http.StatusAccepted, "")
}
