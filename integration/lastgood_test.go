package integration

import (
	"os"
	"strings"
	"testing"

	"github.com/brine/brine/bus"
)

// startConfigured starts a minion that has all its settings from a file.
func (f *fleet) startConfigured(config string) *process {
	f.minions["a"] = start(f.t, f.command("brine-minion", "--config", f.write("minion.yaml", config)))
	return f.minions["a"]
}

// newConfigured returns a fleet whose minion, a, has run once with a good config, and that config.
func newConfigured(t *testing.T) (f *fleet, good, token string) {
	f = emptyFleet(t)
	f.startMaster("--http", freeAddress())
	token = strings.TrimSpace(f.brine("keys", "token").expect(0))
	f.write("grains.yaml", "role: web")
	f.standIn("mine.mark", "touch "+f.path("ran"))
	good = "id: a\ndata_dir: a\nmaster: " + f.address + "\ntoken: " + token + "\ngrains: grains.yaml\n" +
		"modules_dir: bin\nreturners_dir: bin\nreboot_command: mine.mark\n"
	f.startConfigured(good)
	f.awaitUp("a")
	f.killMinion("a")
	return f, good, token
}

// awaitFault waits until a is up, and the master has this in its config's fault or, given nothing, knows of none.
func (f *fleet) awaitFault(text string) {
	f.t.Helper()
	eventually(f.t, "a is up with the fault "+text, func() bool {
		page, _ := f.client.Minions(f.t.Context(), bus.MinionsRequest{})
		if len(page.Items) != 1 || !page.Items[0].Up {
			return false
		}
		fault := page.Items[0].ConfigFault
		return fault == text || text != "" && strings.Contains(fault, text)
	})
}

func TestMinionWithAFaultyConfigConnectsOnItsLastGoodOne(t *testing.T) {
	t.Parallel()
	f, good, token := newConfigured(t)
	for _, c := range []struct{ config, grains, fault, role string }{
		{strings.Replace(good, "master:", "mastr:", 1), "role: web", `minion.yaml:3: unknown key "mastr"`, "web"},
		{good + "kill_grace: [", "role: db", "minion.yaml: line", "db"},
		{good + "max_output: -1", "role: web", "max_output: write a number", "web"},
		{good + "log_level: loud", "role: web", `log_level: "loud"`, "web"},
		{strings.Replace(good, "token: ", "token:", 1) + "x: 1", "role: web", "minion.yaml: line", "web"},
		{good + token + ": 1", "role: web", `unknown key "..."`, "web"},
		{good, "role: [db", "grains.yaml: line", "web"},
	} {
		f.write("grains.yaml", c.grains)
		minion := f.startConfigured(c.config)
		f.awaitFault(c.fault)
		expectCounts(t, f.run("-G", "role:"+c.role, "cmd.run", "true").record(0), "1 ok")
		minion.awaitLog("running on the last good config")
		f.killMinion("a")
		copied, err := os.ReadFile(f.path("a", "last-good.json"))
		must(t, err)
		if strings.Contains(minion.stderr.String()+f.master.stderr.String()+string(copied), token[:20]) {
			t.Errorf("after the fault %s, the token is in a log or the copy", c.fault)
		}
	}
}

func TestLastGoodConfigIsShownAndRunsNoneOfItsPrograms(t *testing.T) {
	t.Parallel()
	f, good, _ := newConfigured(t)
	f.startConfigured(good + "typo: 1")
	f.awaitFault("typo")
	f.master.awaitLog("a minion runs on its last good config")
	list := f.brine("minions")
	out := list.expect(0)
	fault := `a: ` + f.path("minion.yaml") + `:9: unknown key "typo"`
	if !strings.Contains(out, "misconfigured") || !strings.Contains(list.stderr.String(), fault) {
		t.Errorf("the list is %s%s", out, list.stderr.String())
	}
	notices := f.run("a", "test.ping").record(0).Notices
	if len(notices) != 1 || !strings.Contains(notices[0], "leaves a on the last good one") {
		t.Errorf("a job's notices are %q", notices)
	}
	for _, call := range [][]string{
		{"a", "mine.mark"},
		{"a", "system.reboot"},
		{"--return", "mine.mark", "a", "test.ping"},
	} {
		got := string(f.run(call...).record(1).Minions["a"].Return)
		if !strings.Contains(got, "not run: this minion is on its last good config") {
			t.Errorf("%v returned %s", call, got)
		}
	}
	if _, err := os.Stat(f.path("ran")); err == nil {
		t.Error("a program of the last good config ran")
	}
	start(t, f.command("brine-minion", "--check-config", "--config", "minion.yaml")).expect(64)

	f.master.kill()
	f.startMaster()
	f.awaitFault("typo")

	f.killMinion("a")
	eventually(t, "a is down", func() bool { return strings.Contains(f.brine("minions").expect(0), "down") })
	list = f.brine("minions", "--out", "json")
	if said := list.expect(0) + list.stderr.String(); strings.Contains(said, "typo") {
		t.Errorf("of a minion that is down, the list says %s", said)
	}
	if notices := f.run("--ping-timeout", "0.1", "a", "test.ping").record(3).Notices; len(notices) > 0 {
		t.Errorf("of a minion that is down, a job's notices are %q", notices)
	}
	f.startConfigured(good)
	f.awaitFault("")
	expectCounts(t, f.run("a", "mine.mark").record(0), "1 ok")
}

func TestLastGoodConfigDoesNotReopenWhatAnEditClosed(t *testing.T) {
	t.Parallel()
	f, good, _ := newConfigured(t)
	otherCA := bus.Fingerprint([]byte("other"))
	for config, why := range map[string]string{
		strings.Replace(good, "master:", "#master:", 1):               "its masters are no longer named",
		strings.Replace(good, "master:", "#master:", 1) + "typo: 1":   "its masters are no longer named",
		strings.Replace(good, f.address, "["+freeAddress(), 1):        "its masters are no longer named",
		good + "master_fingerprnt: " + otherCA:                        "another master's fingerprint",
		strings.Replace(good, "data_dir: a", "data_dir: b", 1) + "x:": `unknown key "x"`,
	} {
		minion := f.startConfigured(config)
		minion.expect(64)
		if !strings.Contains(minion.stderr.String(), why) {
			t.Errorf("of %q it says %s; want %q", config, minion.stderr.String(), why)
		}
	}
	start(t, f.command("brine-minion", "--config", "gone.yaml", "--data-dir", "a")).expect(64)
	start(t, f.command("brine-minion", "--config", f.write("minion.yaml", good), "--id", "*")).expect(64)

	f.brine("keys", "delete", "a").expect(0)
	f.startConfigured(good + "typo: 1").awaitLog("key pending")
}

func testDashboardShowsAConfigFaultAsText(t *testing.T) {
	b := newBrowser(t)
	f, good, _ := newConfigured(t)
	f.write("<b>.yaml", good+"typo: 1")
	start(t, f.command("brine-minion", "--config", "<b>.yaml"))
	f.awaitFault("typo")
	b.logIn(f.brine("ui"))
	b.click("nav a", "Minions")
	b.await("td .tag", "on its last good config")
	b.click("td a", "a")
	b.await(".notice", `<b>.yaml:9: unknown key "typo"; the nearest known key is "id"`)
}
