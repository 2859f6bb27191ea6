package integration

import (
	"crypto/rand"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/brine/brine/bus"
)

var releasedDir = flag.String("released", "", "the folder with the programs of the latest release, to test beside them")

// upgrade restarts a master as this build, and returns once the cluster is whole again.
func (c *cluster) upgrade(name string) {
	isDown := func(m bus.Master) bool { return !m.Up }
	c.masters[name].stop()
	// Its last heartbeat counts for a while, and must not pass for the new build's first.
	c.awaitStatus(name+" is down", func(s bus.Status) bool { return slices.ContainsFunc(s.Masters, isDown) })
	c.programs = ""
	c.startMember(name)
	c.programs = *releasedDir
	c.awaitStatus("all masters are up", func(s bus.Status) bool { return !slices.ContainsFunc(s.Masters, isDown) })
}

// expectRefusedForNow gives this build's CLI a job that a master of the release would misread.
func (c *cluster) expectRefusedForNow(args ...string) {
	c.programs = ""
	p := c.brine(args...)
	c.programs = *releasedDir
	if p.wait() == 0 || !strings.Contains(p.stderr.String(), "upgrade") {
		c.t.Errorf("%v is not refused with a word of upgrading: %s", args, &p.stderr)
	}
}

// expectBulkPasses sends a minion a file, and has it sent back as a return, with the CLI of some programs.
func (f *fleet) expectBulkPasses(id, programs string) {
	f.t.Helper()
	defer func(usual string) { f.programs = usual }(f.programs)
	f.programs = programs
	content := fmt.Sprintf("%s %x", rand.Text(), randomText(350<<10))
	f.run("--file", f.write("f", content), id, "cp.get_file", "f", f.path("copy")).record(0)
	back := f.run(id, "cmd.run", "cat "+f.path("copy")).record(0)
	if got := parse[string](f.t, string(back.Minions[id].Return)); got != content {
		f.t.Errorf("a file of %d bytes came back as %d others", len(content), len(got))
	}
}

func needRelease(t *testing.T) {
	if *releasedDir == "" {
		skip(t, "the tests beside the latest release; `task compatibility` builds that and runs them")
	}
	t.Parallel()
}

func TestReleasedAndCurrentProgramsPassBulkInEveryMix(t *testing.T) {
	needRelease(t)
	f := emptyFleet(t)
	for _, master := range []string{*releasedDir, "", *releasedDir, ""} { // Each opens what the other has left.
		f.programs = master
		f.startMaster("--auto-accept")
		for id, minion := range map[string]string{"released": *releasedDir, "current": ""} {
			f.programs = minion
			f.startMinions(id)
			f.expectBulkPasses(id, *releasedDir)
			f.expectBulkPasses(id, "")
			f.killMinion(id)
		}
		f.master.kill()
	}
}

// Only the masters are upgraded. The minions, and the CLI that follows the batch, are the release's throughout.
func TestReleasedMastersAreUpgradedDuringABatch(t *testing.T) {
	needRelease(t)
	ids := names(12)
	c := emptyFleet(t).asCluster()
	c.programs = *releasedDir
	c.startFleet(ids...)
	flow := c.write("flow.yaml", strings.Replace(sampleFlow, "a.b", "m001", 1))
	c.brine("flow", "apply", flow).expect(0)

	const window = 3
	r := c.startRollout(window)
	// The leader goes first, so that a released master may lead beside an upgraded one.
	for i, name := range append([]string{c.awaitLeader()}, c.followers()...) {
		c.expectRefusedForNow("run", "--slot-deadline", "1h", "m001", "test.ping")
		c.expectRefusedForNow("run", "--test", "m001", "test.ping")
		c.expectRefusedForNow("users", "add", "desk", "--allow-runbook", "*", "--profile-out", "desk.yaml")
		if i == len(c.names)-1 && c.awaitLeader() != name { // A released leader has no such verb.
			c.expectRefusedForNow("catalog", "apply", c.write("catalog.yaml", pingAll))
		}
		c.upgrade(name)
		ended := 1 + 2*(i+1)
		c.release(ids[:ended]...)
		c.awaitMarks(ended+window, ended)
	}
	r.finish()

	expectCounts(t, c.run("*", "test.ping").record(0), "12 ok")
	if jobs := c.jids(); len(jobs) != 4 { // The workflow, its step and two batches.
		t.Errorf("the jobs are %v", jobs)
	}
	// A step that the release has applied is not run again.
	if plan := c.brine("flow", "plan", flow).expect(0); !strings.Contains(plan, "unchanged") {
		t.Errorf("the workflow's plan is\n%s", plan)
	}
	c.programs = ""
	expectCounts(t, c.run("--slot-deadline", "1h", "--exclude", "m001", "*", "cmd.run", "cmd=true").record(0), "11 ok")

	for _, newer := range []string{"umask=077", "--test"} {
		got := string(c.run("m001", "cmd.run", "touch "+c.path("ran"), newer).record(1).Minions["m001"].Return)
		_, err := os.Stat(c.path("ran"))
		if err == nil || !strings.Contains(got, "not run") || !strings.Contains(got, "upgrade it") {
			t.Errorf("a call with %s gave %s on the released minion", newer, got)
		}
	}
	c.run("-f", c.write("revert.yaml", `
tgt: m001
calls: [{fun: file.managed, kwarg: {name: /nowhere/x, contents: x, revert_on_failure: true}}]
on_failure: [{fun: cmd.run, arg: echo >`+c.path("undrained")+`}]`)).record(1)
	c.expectFile("undrained", "\n")
	fromGrains := c.run("--env-from", "WHO=grains.id", "m001", "cmd.run", "echo $WHO").record(0)
	if got := string(fromGrains.Minions["m001"].Return); got != `"m001"` {
		t.Errorf("env_from gave %s on the released minion", got)
	}
}
