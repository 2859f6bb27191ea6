package integration

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/bus/client"
)

// rotate takes a step that is to succeed.
func (f *fleet) rotate(step string, flags ...string) bus.Rotation {
	f.t.Helper()
	args := append([]string{"ca", "rotate", step, "--out", "json"}, flags...)
	return parse[bus.Rotation](f.t, f.brine(args...).expect(0))
}

func (f *fleet) awaitBehind(want string) {
	f.t.Helper()
	eventually(f.t, "those behind are "+want, func() bool {
		rotation, err := f.client.Rotation(f.t.Context())
		return err == nil && fmt.Sprint(rotation.Behind) == want
	})
}

func (p *process) expectFailure(code int, text string) {
	p.t.Helper()
	p.expect(code)
	if !strings.Contains(p.stderr.String(), text) {
		p.t.Errorf("%v does not say %q, but: %s", p.cmd.Args, text, &p.stderr)
	}
}

// expectSecretWorks checks that a minion is given the stored secret DB, which is hunter2.
func (f *fleet) expectSecretWorks(id string) {
	f.t.Helper()
	expectCounts(f.t, f.run("--stored-secret", "DB", id, "cmd.run", `test "$DB" = hunter2`).record(0), "1 ok")
}

func TestCAIsReplacedOnThreeMastersUnderABatch(t *testing.T) {
	t.Parallel()
	ids := names(9)
	c := newCluster(t, ids...)
	c.startMinions("away")
	c.killMinion("away")
	delete(c.minions, "away")
	c.setSecret("DB", "hunter2")
	c.brine("users", "add", "desk", "--role", "read-only", "--profile-out", "desk.yaml").expect(0)
	stale := c.write("stale.yaml", string(c.read("desk.yaml")))
	must(t, os.Mkdir(c.path("stolen"), 0o700))
	for _, name := range []string{"secret.pem", "admin.yaml"} {
		c.write("stolen/"+name, string(c.read("master/"+name)))
	}
	r := c.startRollout(3, "--exclude", "away")

	// The leader dies as soon as it has stored the start.
	leader := c.awaitLeader()
	started, err := c.client.StartRotation(t.Context())
	must(t, err)
	c.masters[leader].kill()
	c.release(ids[:3]...)
	c.awaitLeader(leader)
	c.startMember(leader)
	c.awaitBehind("[{minion away down} {user admin unused} {user desk unused}]")
	c.awaitMarks(6, 3)
	c.brine("ca", "rotate", "start").expectFailure(64, "is being replaced already")
	c.brine("ca", "rotate", "finish").expectFailure(64, "would lock out minion away, user desk;")

	c.brine("status", "--profile", "desk.yaml").expect(0)
	c.startMinions("away")
	c.awaitBehind("[]")
	c.killMinion("away") // It is down at the finish too.
	delete(c.minions, "away")
	c.release(ids[:5]...)
	if finished := c.rotate("finish"); finished.State != bus.RotationFinished {
		t.Errorf("it ends as %+v", finished)
	}
	r.finish()
	c.awaitBehind("[{minion away trusts_old}]")

	c.startMinions("away")
	c.awaitBehind("[]")
	c.expectSecretWorks("away")
	c.brine("status", "--profile", "desk.yaml").expect(0)
	c.brine("status", "--profile", stale).expectFailure(69, "wrong master fingerprint")
	const trail = "admin ca.start CA, admin ca.learnt CA, desk ca.learnt CA, admin ca.finish CA, _fleet ca.reseal CA"
	c.expectAudit(strings.ReplaceAll(trail, "CA", started.New), "--action", "ca.*", "--name", started.New)

	// The old secret reaches no leader, and no cluster. A master starts with the old cluster key in its config.
	c.maintain("regain", "loot.yaml", "--data-dir", c.path("stolen")).expectFailure(1, "wrong master fingerprint")
	c.awaitAllUp()
	c.masters["second"].stop()
	c.startMember("second")
	c.awaitAllUp()
	c.replaceDisk("third")
	c.masters["third"].awaitLog("TLS route handshake error")
	c.masters["third"].stop()
	c.maintain("keygen", "new.pem", "--data-dir", c.path("second")).expect(0)
	c.startMember("third", "--cluster-key", "new.pem")
	c.awaitAllUp()
}

func TestForcedFinishLocksOutWhoeverIsBehindAndNobodyElse(t *testing.T) {
	t.Parallel()
	f, address := emptyFleet(t), freeAddress()
	f.startMaster("--auto-accept", "--http", address, "--config", f.write("master.yaml", "reconnect_grace: 1h"))
	f.startMinions("away")
	token := strings.TrimSpace(f.brine("keys", "token", "--uses", "2").expect(0))
	f.startMinion("a", "--token", token)
	f.awaitUp("a")
	f.killMinion("away")
	f.setSecret("DB", "hunter2")
	f.brine("ca", "rotate", "finish").expectFailure(64, "is not being replaced")
	f.maintain("backup", "before.gz", "--data-dir", f.path("master")).expect(0)
	f.env = []string{"PW=swordfish"}
	failed := f.run("--secret", "PW", "a", "cmd.run", `test "$PW" = swordfish -a -e `+f.path("mended")).record(1)

	started := f.rotate("start")
	if notices := fmt.Sprint(started.Notices); !strings.Contains(notices, "1 are still valid") ||
		!strings.Contains(notices, "users rotate admin") {
		t.Errorf("the notices are %s", notices)
	}
	f.startMinion("b", "--token", strings.TrimSpace(f.brine("keys", "token").expect(0)))
	f.awaitUp("a", "b")
	f.awaitBehind("[{minion away down}]")
	f.maintain("backup", "during.gz", "--data-dir", f.path("master")).expect(0)
	both := f.profile()
	expectServed(t, address, both.CA)
	f.brine("ca", "rotate", "finish", "--force").expectFailure(64, "minions are still reconnecting")
	f.master.stop()
	f.write("master.yaml", "reconnect_grace: 0.001")
	f.startMaster()
	f.awaitUp("a", "b")
	f.addUser("idle", "--role", "read-only")
	finished := f.rotate("finish", "--force")
	if notices := fmt.Sprint(finished.Notices); !strings.Contains(notices, "to have the new CA for user idle;") {
		t.Errorf("the notices are %s", notices)
	}
	f.brine("users", "remove", "idle").expect(0)
	f.awaitBehind("[{minion away down}]")
	expectServed(t, address, f.profile().CA)
	f.awaitUp("a", "b")
	f.write("mended", "")
	f.brine("jobs", "retry", failed.JID).expect(0) // Its secret is sealed by the old CA.

	// The token in its config pins the old CA.
	f.killMinion("a")
	f.startMinion("a", "--token", token)
	f.startMinion("away").awaitLog("wrong master fingerprint")
	f.minions["away"].kill()
	f.startMinion("away", "--master-fingerprint", finished.New)
	f.awaitUp("a", "away", "b")
	f.awaitBehind("[]")

	// No minion goes back to a master with the old secret. With the present one, older backups work.
	present := string(f.read("master/secret.pem"))
	for _, backup := range []string{"before.gz", "during.gz"} {
		f.maintain("verify", backup).expect(0)
		f.master.stop()
		must(t, os.RemoveAll(f.path("master")))
		f.maintain("restore", backup, "--data-dir", f.path("master")).expect(0)
		if backup == "before.gz" {
			f.startMaster()
			f.minions["a"].awaitLog("that CA has been replaced")
			f.master.stop()
		}
		f.write("master/secret.pem", present)
		f.startMaster()
		f.awaitUp("a")
		f.expectSecretWorks("a")
		if rotation := f.rotate("status"); rotation.State == bus.RotationStarted || rotation.New != finished.New {
			t.Errorf("after %s it stands as %+v", backup, rotation)
		}
	}

	// A second rotation keeps what the first has.
	f.rotate("start")
	f.awaitUp("a", "away", "b")
	f.awaitBehind("[]")

	// A backup from before its start does not hide it.
	next := f.rotate("status").New
	present = string(f.read("master/secret.pem"))
	f.master.stop()
	must(t, os.RemoveAll(f.path("master")))
	f.maintain("restore", "during.gz", "--data-dir", f.path("master")).expect(0)
	f.write("master/secret.pem", present)
	f.startMaster()
	if rotation := f.rotate("status"); rotation.State != bus.RotationStarted || rotation.New != next {
		t.Errorf("after a restore it stands as %+v", rotation)
	}
	f.awaitBehind("[]")
	f.rotate("finish")
	f.awaitUp("a")
	f.expectSecretWorks("a")
	if _, err := client.Dial(t.Context(), both); err == nil {
		t.Error("a profile from two CAs ago still connects")
	}
}

// expectServed checks that a stock TLS client which trusts a profile's CA reaches the HTTP port.
func expectServed(t *testing.T, address, ca string) {
	t.Helper()
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(ca))
	browser := http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}}
	response, err := browser.Get("https://" + address + "/healthz")
	must(t, err)
	must(t, response.Body.Close())
}

func TestReleasedMinionWorksThroughARotationAndIsNamed(t *testing.T) {
	needRelease(t)
	f := newFleet(t)
	f.programs = *releasedDir
	f.startMinions("old")
	f.programs = ""
	f.rotate("start")
	f.awaitUp("old")
	f.awaitBehind("[{minion old too_old}]")
	f.programs = *releasedDir // The released CLI reads a profile with two CAs.
	expectCounts(t, f.run("old", "test.ping").record(0), "1 ok")
	f.programs = ""
	f.brine("ca", "rotate", "finish").expectFailure(64, "would lock out minion old")

	f.killMinion("old")
	f.startMinions("old")
	f.awaitBehind("[]")
	f.rotate("finish")
	f.awaitUp("old")
	f.killMinion("old")
	f.programs = *releasedDir // A minion that has seen the finish can be downgraded.
	f.startMinions("old")
}
