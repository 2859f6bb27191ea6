package integration

import (
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/brine/brine/bus"
)

func (f *fleet) expectKeys(want string) {
	f.t.Helper()
	keys, err := f.client.Keys(f.t.Context(), bus.KeysRequest{})
	must(f.t, err)
	var got []string
	for _, key := range keys {
		got = append(got, key.ID+" "+string(key.State))
	}
	if strings.Join(got, ", ") != want {
		f.t.Fatalf("the keys are %q, want %q", got, want)
	}
}

func TestKeysArePendingUntilAnOperatorDecides(t *testing.T) {
	t.Parallel()
	f := emptyFleet(t)
	f.startMaster()
	for _, id := range []string{"a.b", "web1", "web2"} {
		f.startMinion(id).awaitLog("key pending")
	}
	f.brine("run", "*", "test.ping").expect(2)
	shown := parse[[]bus.Key](t, f.brine("keys", "list", "a*", "-F", "--out", "json").expect(0))
	f.minions["a.b"].awaitLog(shown[0].Fingerprint)

	f.brine("keys", "accept", "web1", "--fingerprint", shown[0].Fingerprint).expect(2)
	f.brine("keys", "accept", "*", "--fingerprint", shown[0].Fingerprint).expect(0)
	f.brine("keys", "reject", "web2").expect(0)
	f.brine("keys", "accept", "web*").expect(0)
	f.expectKeys("a.b accepted, web1 accepted, web2 rejected")
	expectCounts(t, f.run("*", "test.ping").record(0), "2 ok")
	f.minions["web2"].awaitLog("key rejected")

	f.master.kill()
	f.startMaster()
	f.expectKeys("a.b accepted, web1 accepted, web2 rejected")
	f.awaitUp("a.b", "web1")
}

func TestTokenAdmitsOnlySoManyForSoLong(t *testing.T) {
	t.Parallel()
	f := emptyFleet(t)
	f.startMaster()
	token := func(flags ...string) string {
		return strings.TrimSpace(f.brine(append([]string{"keys", "token"}, flags...)...).expect(0))
	}
	twice := token("--uses", "2")
	expired := token("--ttl", "1ns")
	revoked := token()
	f.brine("keys", "revoke", revoked).expect(0)
	f.startMinion("a", "--token", twice)
	f.awaitUp("a")
	f.master.kill()
	f.startMaster()
	f.startMinion("b", "--token", twice)
	f.awaitUp("b")
	for id, token := range map[string]string{"c": twice, "d": expired, "e": revoked} {
		f.startMinion(id, "--token", token).awaitLog("unknown, expired or used up")
	}
	f.expectKeys("a accepted, b accepted, c pending, d pending, e pending")
}

func TestDeletingAKeyCutsOffThatMinionAlone(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "a", "b")
	run := f.run("b", "cmd.run", f.marked(f.held()))
	f.awaitMarks(1, 0)
	stolen := f.connectAsMinion("a")
	f.brine("keys", "delete", "a").expect(0)
	eventually(t, "every connection with its key is closed", stolen.IsClosed)
	f.minions["a"].awaitLog("key pending") // Auto-accept does not undo a deletion.
	f.brine("run", "a", "test.ping").expect(2)
	f.release("all")
	expectReturns(t, run.record(0))
	if log := f.minions["b"].stderr.String(); strings.Contains(log, "connection lost") {
		t.Errorf("the other minion was disturbed:\n%s", log)
	}
}

func TestSecondKeyForAnIDIsRefusedAndShown(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "a")
	first := f.minions["a"]
	grains := f.write("grains", "role: impostor")
	f.startMinion("a", "--data-dir", f.path("second"), "--grains", grains).awaitLog("another key has the id a")
	f.expectKeys("a accepted, a denied")
	keys := parse[map[string][]string](t, f.brine("keys", "list", "--out", "json").expect(0))
	if !slices.Equal(keys["minions_denied"], []string{"a"}) {
		t.Errorf("the keys are shown as %v", keys)
	}
	if role := f.run("a", "grains.get", "role").record(0).Minions["a"].Return; string(role) != `""` {
		t.Errorf("the role is %s", role)
	}

	// The way to replace a machine.
	first.stop()
	f.brine("keys", "delete", "a").expect(0)
	f.awaitUp("a")
	expectCounts(t, f.run("-G", "role:impostor", "test.ping").record(0), "1 ok")
}

func TestRenamedMinionIsToldWhoseKeyItHas(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "old")
	f.minions["old"].stop()
	renamed := f.startMinion("new", "--data-dir", f.path("old"))
	renamed.awaitLog("this minion enrolled as old, and its config now sets the id new")
	renamed.awaitLog("this key is minion old's")
	f.brine("keys", "delete", "old").expect(0)
	f.awaitUp("new")

	f.killMinion("new")
	f.startUnnamed("old")
	f.awaitUp("new")
}

// startUnnamed starts a minion with no id. To a folder that enrolled under one, that is a host with a new name.
func (f *fleet) startUnnamed(folder string) *process {
	return start(f.t, f.command("brine-minion", "--master", f.address, "--data-dir", folder))
}

func TestRenamedHostKeepsItsIDAndACloneDoesNotTakeIt(t *testing.T) {
	t.Parallel()
	if id, _ := os.ReadFile("/etc/machine-id"); len(id) < 32 {
		t.Skip("this machine has no id by which to know it again")
	}
	f := newFleet(t, "old")
	f.killMinion("old")
	f.master.kill()
	f.startMaster() // Only the folder knows now.

	f.copyFolder("old", "clone")
	f.write("clone/id.json", `{"id": "old", "machine": "another"}`)
	clone := f.startUnnamed("clone")
	clone.awaitLog("enrolled as old on another machine")
	clone.awaitLog("this key is minion old's")

	f.startUnnamed("old").awaitLog("keeps the id old")
	f.awaitUp("old")
	if got := string(f.run("old", "grains.get", "id").record(0).Minions["old"].Return); got != `"old"` {
		t.Errorf("its id grain is %s", got)
	}
}

func TestFolderThatKeptNoIDLearnsItFromTheMaster(t *testing.T) {
	t.Parallel()
	if runtime.GOOS != "linux" {
		t.Skip("only on Linux does an agent keep its name across a restart")
	}
	f := newFleet(t, "old")
	f.killMinion("old")
	must(t, os.Remove(f.path("old", "id.json")))

	f.copyFolder("old", "clone")
	f.startUnnamed("clone").awaitLog("this key is minion old's")

	f.startUnnamed("old").awaitLog("keeps the id old")
	f.awaitUp("old")
	expectCounts(t, f.run("old", "cmd.run", "grep -q old "+f.path("old", "id.json")).record(0), "1 ok")
}

func TestClusterMemberKeepsItsNameOnARenamedHost(t *testing.T) {
	t.Parallel()
	f := emptyFleet(t)
	f.maintain("keygen", "cluster.pem").expect(0)
	flags := []string{"--data-dir", "master", "--listen", f.address,
		"--cluster-key", "cluster.pem", "--cluster-listen", freeAddress(),
		"--peers", freeAddress() + "," + freeAddress()}
	first := f.maintain(append(flags, "--name", "earlier")...)
	first.awaitLog("master started")
	first.stop()
	f.maintain(flags...).awaitLog("master started")
	if status := f.brine("status", "--out", "json").expect(69); !strings.Contains(status, `"earlier"`) {
		t.Errorf("its status is %s", status)
	}
}

func TestMinionTrustsOnlyTheMasterItHasPinned(t *testing.T) {
	t.Parallel()
	f, other := newFleet(t, "a"), newFleet(t)
	status, err := f.client.Status(t.Context())
	must(t, err)
	other.startMinion("c", "--master", freeAddress()).awaitLog("the port is closed")
	other.startMinion("b", "--master-fingerprint", status.Fingerprint).awaitLog("wrong master fingerprint")
	f.minions["a"].stop()
	f.startMinion("a", "--master", other.address).awaitLog("wrong master fingerprint")
	other.expectKeys("")
}

func TestMinionWithUnknownGrainsMatchesNeitherWay(t *testing.T) {
	t.Parallel()
	f := emptyFleet(t)
	f.startMaster()
	f.startMinion("known").awaitLog("key pending")
	f.startMinion("silent").awaitLog("key pending")
	f.minions["silent"].stop()
	f.brine("keys", "accept", "*").expect(0)
	f.awaitUp("known")
	for _, target := range []string{"G@kernel:*", "not G@kernel:none"} {
		run := f.run("-C", target, "test.ping")
		expectCounts(t, run.record(0), "1 ok")
		run.awaitLog("grains are not known yet: silent")
	}
}
