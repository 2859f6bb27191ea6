package integration

import (
	"strings"
	"testing"
)

func TestReleasedMinionOutlivesASlowLinkAndAFaultOfTheCache(t *testing.T) {
	needRelease(t)
	f := newFleet(t)
	east := f.addSite("east", "m*")
	relay := east.startRelay("r1")
	f.programs = *releasedDir
	east.join("m001")
	f.programs = ""
	relay.limitFiles(1 << 20)
	f.sendScript(relay.link, 4<<20, 1)
	relay.awaitLog("cannot cache a file")

	// Its one chunk takes longer than a relay may be silent.
	relay.link.slow(256*kbit, 0)
	expectCounts(t, f.run("m001", "cmd.run", printing(250<<10)).record(0), "1 ok")
	if log := f.master.stderr.String(); strings.Contains(log, "a relay is lost") {
		t.Errorf("the master has given the relay up:\n%s", log)
	}
}
