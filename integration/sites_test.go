package integration

import (
	"crypto/rand"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/brine/brine/bus"
)

// A remoteSite has relays, each of which reaches the fleet's first master by a link of its own.
type remoteSite struct {
	*fleet
	name, token string
	relays      map[string]*siteRelay
}

type siteRelay struct {
	*process
	address string
	link    *proxy
}

func (f *fleet) addSite(name, ids string) *remoteSite {
	f.brine("sites", "add", name, "--id", ids, "--site-out", name+".yaml").expect(0)
	token := f.joinToken("--site", name, "--uses", "100")
	return &remoteSite{fleet: f, name: name, token: token, relays: map[string]*siteRelay{}}
}

func (s *remoteSite) startRelay(name string, flags ...string) *siteRelay {
	if s.relays[name] == nil {
		s.relays[name] = &siteRelay{address: freeAddress(), link: s.newProxy()}
	}
	r := s.relays[name]
	args := []string{"--site", s.name + ".yaml", "--name", name, "--listen", r.address, "--data-dir", name}
	if flags == nil {
		flags = []string{"--master", r.link.address}
	}
	r.process = start(s.t, s.command("brine-relay", append(args, flags...)...))
	r.awaitLog(`"connected"`)
	return r
}

// join starts minions that know all of the site's relays.
func (s *remoteSite) join(ids ...string) {
	var addresses []string
	for _, r := range s.relays {
		addresses = append(addresses, r.address)
	}
	for _, id := range ids {
		s.startMinion(id, "--master", strings.Join(addresses, ","), "--token", s.token)
	}
	s.awaitUp(ids...)
}

func TestMinionsJoinAndLeaveThroughARelay(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "hq")
	east := f.addSite("east", "east-*")
	relay := east.startRelay("r1")
	east.join("east-1", "east-2")
	expectCounts(t, f.run("-G", "site:east", "cmd.run", "true").record(0), "2 ok")
	if size := len(f.run("east-1", "cmd.run", printing(3<<20)).record(0).Minions["east-1"].Return); size < 3<<20 {
		t.Errorf("a large return has %d bytes", size)
	}
	f.sendEvent("east-1", "hello").expect(0)
	expectMatch(t, f.brine("sites", "list").expect(0), `east +east-\* +2 up, 0 down +r1 up`)
	f.brine("minions", "pin", "east-1", "site=west").expectFailure(64, "comes through the site east")

	// A site's token and its keys work only there, and only for its ids.
	pin := f.rotate("status").New
	secret, sitePin, _ := strings.Cut(east.token, ".")
	plain, _, _ := strings.Cut(f.joinToken(), ".")
	f.startMinion("db1", "--master", relay.address, "--token", east.token).awaitLog("is not for this id")
	f.startMinion("east-3", "--token", secret+"."+pin).awaitLog("minions that come through the site east")
	f.startMinion("east-4", "--master", relay.address, "--token", plain+"."+sitePin).awaitLog("that come directly")
	f.startMinion("east-5", "--master", relay.address).awaitLog("takes only minions with a valid token")
	f.killMinion("east-2")
	f.startMinion("east-2", "--master-fingerprint", pin).awaitLog("it has joined through the site east")
	f.expectKeys("east-1 accepted, east-2 accepted, hq accepted")

	f.master.kill()
	f.startMaster()
	f.awaitUp("east-1", "hq")
	f.brine("keys", "delete", "east-1").expect(0)
	f.minions["east-1"].awaitLog("older than the deletion of this key")

	east.join("east-6")
	f.brine("sites", "remove", "east").expect(0)
	relay.awaitLog("the site has been removed")
	eventually(t, "its minion is down", func() bool { return !slices.Contains(f.up(), "east-6") })
	expectMatch(t, f.brine("minions", "east-6").expect(0), "down .* site east is unreachable")
	f.expectAudit("admin sites.add east, admin sites.remove east", "--action", "sites.*")
}

func TestBatchOutlivesARelayAndTheLeader(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	east := c.addSite("east", "m*")
	masters := []string{"--master", strings.Join(c.profile().Masters, ",")}
	east.startRelay("r1", masters...)
	east.startRelay("r2", masters...)
	ids := names(9)
	east.join(ids...)
	r := c.startRollout(3)
	east.relays["r1"].kill()
	c.release(ids[:3]...)
	c.awaitMarks(6, 3)
	east.startRelay("r1", masters...)
	east.relays["r2"].kill()
	c.masters[c.awaitLeader()].kill()
	r.finish()
}

func TestLostSiteIsNamedAndHoldsUpNobodyElse(t *testing.T) {
	t.Parallel()
	f := emptyFleet(t)
	f.startMaster("--auto-accept", "--config", f.write("master.yaml", "reconnect_grace: 1h"))
	f.startMinions("hq", "gone")
	f.killMinion("gone")
	east := f.addSite("east", "east-*")
	relay := east.startRelay("r1")
	east.join("east-1", "east-2")

	// The link falls silent. A job on the site waits for it, and a minion elsewhere is down at once.
	relay.link.flowing.Lock()
	f.awaitStatus("it warns", func(s bus.Status) bool {
		return strings.Contains(fmt.Sprint(s.Warnings), "site east is unreachable")
	})
	waiting := f.run("east-*", "test.ping")
	expectCounts(t, f.run("-L", "hq,gone", "test.ping").record(3), "1 ok, 1 down")
	relay.link.flowing.Unlock()
	expectCounts(t, waiting.record(0), "2 ok")

	f.master.stop()
	f.write("master.yaml", "reconnect_grace: 0.1")
	relay.kill()
	f.startMaster()
	f.awaitStatus("it warns", func(s bus.Status) bool { return len(s.Warnings) > 0 })
	f.brine("run", "east-*", "test.ping").expectFailure(3, "2 down: east-1 east-2 (site east is unreachable)")
}

func TestMinionsLeaveARelayThatIsCutOff(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	east := f.addSite("east", "m*")
	first := east.startRelay("r1")
	east.relays["r2"] = &siteRelay{address: freeAddress(), link: f.newProxy()}
	east.join(names(4)...)
	east.startRelay("r2")
	r := f.startRollout(2)
	first.link.cut(true)
	r.finish()
}

// sendScript has some minions run a script of random text, which checks itself, 20 at a time.
// It returns how often its size has crossed a link.
func (f *fleet) sendScript(link *proxy, size, minions int) float64 {
	f.t.Helper()
	script := "#!/bin/sh\nexec wc -c <\"$0\"\n"
	for len(script) < size {
		script += strings.Repeat(rand.Text(), 1000)
	}
	return f.runScript(link, f.write("script", script), minions)
}

func (f *fleet) runScript(link *proxy, path string, minions int) float64 {
	f.t.Helper()
	size := len(f.read("script"))
	before := link.fromMaster.bytes() + link.toMaster.bytes()
	record := f.run("-b", "20", "--file", path, "m*", "cmd.script", "script").record(0)
	expectCounts(f.t, record, fmt.Sprint(minions, " ok"))
	for id, m := range record.Minions {
		if !strings.Contains(string(m.Return), fmt.Sprint(size)) {
			f.t.Errorf("%s has run another script: %s", id, m.Return)
		}
	}
	return float64(link.fromMaster.bytes()+link.toMaster.bytes()-before) / float64(size)
}

func TestFileCrossesToASiteOnce(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	east := f.addSite("east", "m*")
	relay := east.startRelay("r1")
	east.join(names(50)...)
	relay.link.slow(40*mbit, 40*time.Millisecond)
	times := f.sendScript(relay.link, 4<<20, 50)
	t.Logf("it has crossed %.3f times", times)
	if times < 1 || times > 1.1 {
		t.Errorf("it has crossed %.2f times", times)
	}
}

func TestRelaysCacheIsBoundedAndNeverTrusted(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	east := f.addSite("east", "m*")
	relay := east.startRelay("r1")
	f.env = []string{"BRINE_CONFIG=" + f.write("minion.yaml", "max_file_cache: 0")}
	east.join(names(3)...)
	f.env = nil
	restart := func() {
		relay.kill()
		config := f.write("relay.yaml", "max_file_cache: 1500000")
		east.startRelay("r1", "--master", relay.link.address, "--config", config)
		f.awaitUp(names(3)...)
	}
	expect := func(what string, times, want float64) {
		t.Helper()
		if times < want || times > want+0.2 {
			t.Errorf("%s has crossed %.2f times, and not %g", what, times, want)
		}
	}
	cached := func() []string {
		paths, _ := filepath.Glob(f.path("r1", "cache", "*"))
		return paths
	}
	expect("a new file", f.sendScript(relay.link, 1<<20, 3), 1)
	restart()
	expect("a file from before a restart", f.runScript(relay.link, f.path("script"), 3), 0)
	restart()
	alter(t, cached()[0], flipMiddle)
	expect("a file that was damaged", f.runScript(relay.link, f.path("script"), 3), 1)
	restart()
	expect("another file", f.sendScript(relay.link, 1<<20, 3), 1)
	expect("one that does not fit", f.sendScript(relay.link, 2<<20, 3), 3)
	if len(cached()) != 1 {
		t.Errorf("the cache has %v", cached())
	}
}

func TestReleasedMinionWorksBehindARelay(t *testing.T) {
	needRelease(t)
	f := newFleet(t)
	east := f.addSite("east", "m*")
	relay := east.startRelay("r1")
	east.startRelay("r2")
	east.relays["r2"].kill()
	f.programs = *releasedDir
	east.join(names(4)...)
	f.programs = ""
	if times := f.sendScript(relay.link, 4<<20, 4); times > 1.1 {
		t.Errorf("a file has crossed %.2f times", times)
	}
	r := f.startRollout(2)
	east.startRelay("r2")
	relay.kill()
	r.finish()
}

func TestRelayFollowsAReplacingOfTheCA(t *testing.T) {
	t.Parallel()
	f, url := newWebFleet(t)
	east := f.addSite("east", "east-*")
	tunnel := []string{"--master", "ws" + strings.TrimPrefix(url, "http")}
	east.startRelay("r1", tunnel...)
	east.startRelay("r2")
	east.join("east-1")
	eventually(t, "both relays are known", func() bool {
		return strings.Count(f.brine("sites", "list").expect(0), " up") == 3
	})
	east.relays["r2"].kill()
	f.rotate("start")
	f.awaitBehind("[{relay east/r2 down}]")
	f.brine("sites", "remove", "east/r1").expectFailure(1, "that relay is connected")
	f.brine("sites", "remove", "east/r2").expect(0)
	f.awaitBehind("[]")
	f.rotate("finish")
	east.relays["r1"].kill()
	east.startRelay("r1", tunnel...) // Its site's file still has only the old CA.
	expectCounts(t, f.run("east-1", "test.ping").record(0), "1 ok")
}
