package integration

import (
	"flag"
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

// Only the masters are upgraded. The minions, and the CLI that follows the batch, are the release's throughout.
func TestReleasedMastersAreUpgradedDuringABatch(t *testing.T) {
	if *releasedDir == "" {
		skip(t, "the tests beside the latest release; `task compatibility` builds that and runs them")
	}
	t.Parallel()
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

	refused := c.run("m001", "cmd.run", "touch ran", "umask=077").record(1)
	got := string(refused.Minions["m001"].Return)
	if !strings.Contains(got, "not run") || !strings.Contains(got, "upgrade it") {
		t.Errorf("a call that needs a newer minion gave %s", got)
	}
}
