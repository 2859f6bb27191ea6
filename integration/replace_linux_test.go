package integration

import (
	"bytes"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/brine/brine/bus"
)

// A keepsake is what a cluster must still have after its masters have been replaced.
type keepsake struct {
	*cluster
	large *bus.Record
	file  string
}

func (c *cluster) newKeepsake() keepsake {
	k := keepsake{cluster: c, file: randomText(2 << 20)}
	c.run("--file", c.write("f", k.file), "a", "cp.get_file", "f", c.path("copy")).record(0)
	k.large = c.run("a", "cmd.run", printing(2<<20)).record(0)
	return k
}

func (k keepsake) expectKept() {
	k.t.Helper()
	back := k.brine("jobs", "show", k.large.JID, "--out", "json").record(0)
	if !bytes.Equal(back.Minions["a"].Return, k.large.Minions["a"].Return) {
		k.t.Error("a large return differs")
	}
	k.maintain("backup", "kept.gz", "--data-dir", k.awaitLeader()).expect(0)
	got := k.maintain("verify", "kept.gz").expect(0)
	if !strings.Contains(got, "jobs: 2, named workflows: 0, files: 1") {
		k.t.Errorf("verify says %q", got)
	}
}

func TestEveryMastersDiskIsReplacedInTurn(t *testing.T) {
	t.Parallel()
	c := newSplitCluster(t, "a")
	keepsake := c.newKeepsake()
	c.awaitAllUp()
	for _, link := range c.links {
		link.slow(16*mbit, 0)
	}
	for _, name := range append(c.followers(), c.awaitLeader()) {
		want := regexp.MustCompile("^" + name + " is catching up")
		if name == c.awaitLeader() { // The first line is about the election, which may outlast the catching up.
			want = regexp.MustCompile("\n" + name + ": catching up")
		}
		address := freeAddress()
		c.replaceDisk(name, "--http", address)
		status := c.brine("status", "--all-up") // It can take as long as the catching up, so it runs meanwhile.
		eventually(t, name+" says that it is catching up", func() bool {
			code, text := get(t, "http://"+address+"/readyz")
			_, metrics := get(t, "http://"+address+"/metrics")
			return code == 503 && want.MatchString(text) &&
				strings.Contains(metrics, fmt.Sprintf("brine_master_catching_up{master=%q} 1", name))
		})
		status.expect(69)
		c.awaitAllUp()
	}
	keepsake.expectKept()
}

func TestMasterIsReplacedUnderANewNameAndAddress(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "a")
	keepsake := c.newKeepsake()
	c.awaitAllUp()
	c.masters["third"].kill()
	c.names[2] = "fourth"
	c.addresses["fourth"] = freeAddress()
	c.routes["fourth"] = freeAddress()
	config := c.write("other.yaml", "{nodegroups: {web: 'web*'}, timeout: 5, min_free_bytes: 1}")
	c.startMember("fourth", "--config", config)
	c.awaitAllUp()
	status := c.brine("status").expect(0)
	if !strings.Contains(status, "fourth up, master up, second up\n") ||
		!strings.Contains(status, "differs from the leader in nodegroups\n") {
		t.Errorf("the status is:\n%s", status)
	}

	// The new master counts for the quorum, and has all that there is.
	c.replaceDisk("second")
	c.awaitAllUp()
	c.masters["master"].kill()
	c.awaitLeader("master")
	keepsake.expectKept()
	if trail := c.brine("audit", "--action", "masters.replace").expect(0); !strings.Contains(trail, "third") {
		t.Errorf("the audit trail has:\n%s", trail)
	}
}

func TestMemberWithADamagedCopySaysSo(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "a")
	for len(c.blocks("master", "RETURNS")) < 2 {
		c.run("a", "cmd.run", printing(4<<20)).record(0)
	}
	c.awaitAllUp()
	name := c.followers()[0]
	c.masters[name].stop()
	alter(t, c.blocks(name, "RETURNS")[0], flipAt("xxxx"))
	c.startMember(name)
	c.masters[name].awaitLog("empty its data folder")
	status := c.brine("status", "--all-up")
	if got := status.expect(69); !strings.Contains(got, name+": its copy of the journal lacks records") {
		t.Errorf("the status is:\n%s", got)
	}
	for range 5 { // NATS would serve one in three from that copy.
		c.maintain("backup", "backup.gz", "--data-dir", name).expect(0)
		c.maintain("verify", "backup.gz").expect(0)
	}
	c.replaceDisk(name)
	c.awaitAllUp()
}

func TestBackupOutlastsAnElection(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "a")
	c.run("a", "cmd.run", largeOutput).record(0)
	c.awaitAllUp()
	survivor := c.followers()[0]
	c.masters[c.awaitLeader()].kill()
	c.maintain("backup", "backup.gz", "--data-dir", survivor).expect(0)
	expectMatch(t, c.maintain("verify", "backup.gz").expect(0), "jobs: 1,")
}
