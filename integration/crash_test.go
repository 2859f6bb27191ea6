package integration

import (
	"crypto/tls"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
)

// retryQuickly makes the CLI's retries suit a test: soon, and for long.
func (f *fleet) retryQuickly() {
	profile, err := os.ReadFile(f.path("master", "admin.yaml"))
	must(f.t, err)
	const retries = "subscriber_reconnect_interval: 0.05\nsubscriber_reconnect_tries: 11\n"
	f.write("master/admin.yaml", string(profile)+retries)
}

func (f *fleet) copyFolder(from, to string) {
	f.t.Helper()
	must(f.t, os.RemoveAll(f.path(to)))
	must(f.t, exec.Command("cp", "-a", f.path(from), f.path(to)).Run())
}

func TestMasterKilledTenTimesInOneBatch(t *testing.T) {
	t.Parallel()
	ids := names(33)
	f := newFleet(t, ids...)
	f.retryQuickly()
	r := f.beginRollout(4, f.held(), "--request-id", "once")
	for i := range 10 {
		f.awaitMarks(3*i+4, 0)
		f.release(ids[3*i : 3*i+3]...)
		time.Sleep(rand.N(70 * time.Millisecond)) // Somewhere among their ends, returns and successors.
		f.master.kill()
		f.startMaster()
	}
	again := f.beginRollout(4, f.held(), "--request-id", "once")
	r.finish()
	again.finish()
	expectOrder(t, f.awaitJob("there is a job", func(*bus.Record) bool { return true }))
}

func TestEventsMissedInARestartAreCaughtUpOn(t *testing.T) {
	t.Parallel()
	f := newFleet(t, names(4)...)
	f.retryQuickly()
	r := f.startRollout(1)
	events := f.brine("events", "--out", "json", "salt/*")
	events.awaitLog("Waiting for events")
	events.freeze()
	f.master.kill()
	f.startMaster()
	r.finish()
	later := f.run("m001", "test.ping").record(0).JID
	events.thaw()
	eventually(t, "both jobs are seen to end", func() bool {
		return strings.Contains(events.stdout.String(), `"id":"`+later+`/done"`)
	})
	var topics []string
	for line := range strings.Lines(events.stdout.String()) {
		if event := parse[bus.Event](t, line); event.Seq > 0 {
			topics = append(topics, event.ID[len(later)+1:])
		}
	}
	if got := strings.Join(topics, " "); got != "ret/m002 ret/m003 ret/m004 done new start ret/m001 done" {
		t.Errorf("it showed %s", got)
	}
}

func TestMastersFolderPutBackToEarlierInTheBatch(t *testing.T) {
	t.Parallel()
	ids := names(12)
	f := newFleet(t, ids...)
	f.retryQuickly()
	r := f.startRollout(3)
	f.master.freeze()
	f.copyFolder("master", "earlier")
	f.master.thaw()
	f.release(ids[:7]...)
	f.awaitMarks(10, 7)
	f.master.kill()
	f.copyFolder("earlier", "master")
	f.startMaster()
	f.awaitJob("it has caught up with the fleet", func(r *bus.Record) bool { return r.Counts[batch.OK] == 7 })
	r.finish()
}

type refuseAll struct{ refused atomic.Int32 }

func (r *refuseAll) Check(server.ClientAuthentication) bool {
	r.refused.Add(1)
	return false
}

func TestBrokerAwayAndThenRefusingEveryone(t *testing.T) {
	t.Parallel()
	f := newFleet(t, names(6)...)
	f.retryQuickly()
	r := f.startRollout(2)
	f.master.kill()
	f.release("all")
	for _, minion := range f.minions {
		minion.awaitLog("connection refused")
	}

	// The CA's own certificate passes for a master's.
	ca, err := tls.LoadX509KeyPair(f.path("master", "secret.pem"), f.path("master", "secret.pem"))
	must(t, err)
	host, port, _ := net.SplitHostPort(f.address)
	gate := new(refuseAll)
	opts := &server.Options{
		Host:                       host,
		NoSigs:                     true,
		AlwaysEnableNonce:          true,
		CustomClientAuthentication: gate,
		TLSTimeout:                 30,
		TLSConfig:                  &tls.Config{Certificates: []tls.Certificate{ca}, MinVersion: tls.VersionTLS13},
	}
	opts.Port, _ = strconv.Atoi(port)
	refuser, err := server.NewServer(opts)
	must(t, err)
	refuser.Start()
	defer refuser.Shutdown()
	for _, minion := range f.minions {
		minion.awaitLog("Authorization Violation")
	}
	eventually(t, "each has been refused again", func() bool { return gate.refused.Load() >= 3*6 })
	refuser.Shutdown()
	f.startMaster()
	r.finish()
}

func TestAgentKilledMidCall(t *testing.T) {
	t.Parallel()
	f := newFleet(t, names(6)...)
	r := f.startRollout(3, "--gather-job-timeout", "60")
	// The first comes back while its command runs, the second after it has ended, and the third was stopped.
	f.killMinion("m002")
	f.killMinion("m003")
	f.minions["m004"].stop()
	f.release("m003")
	f.awaitMarks(4, 2)
	f.startMinions("m002", "m004")
	if running := f.brine("run", "m002", "saltutil.running").expect(0); !strings.Contains(running, "cmd.run") {
		t.Errorf("the new agent runs:\n%s", running)
	}
	f.startMinions("m003")
	r.finish()
}

func TestAgentUnderANewNameKeepsItsSlot(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "a", "b")
	r := f.beginRollout(1, `if [ $BRINE_MINION_ID = a ]; then sleep 8; fi`)
	f.awaitMarks(1, 0)
	f.minions["a"].kill()
	f.copyFolder("a/ledger.db", "ledger.db") // In another file, the ledger proves nothing of the past.
	must(t, os.Rename(f.path("ledger.db"), f.path("a", "ledger.db")))
	f.startMinion("a")
	r.finish()
}

func TestCallWhoseSupervisorDiedIsInterruptedAndNotRunAgain(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "a", "b")
	run := f.run("*", "cmd.run", `echo $PPID >`+f.dir+`/pid-$BRINE_MINION_ID; `+f.marked(f.held()))
	f.awaitMarks(2, 0)
	f.minions["b"].kill() // With its supervisor, that is its whole machine.
	for _, id := range []string{"a", "b"} {
		pid, err := os.ReadFile(f.path("pid-" + id))
		must(t, err)
		must(t, syscall.Kill(parse[int](t, string(pid)), syscall.SIGKILL))
	}
	f.startMinion("b")
	expectCounts(t, run.record(1), "2 interrupted")
	f.expectRanOnce(2, "a", "b")
}

func TestLinkCutAndRestored(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "m001", "m003")
	link := f.newProxy()
	for _, id := range []string{"m002", "m004"} {
		f.startMinion(id, "--master", link.address)
	}
	f.awaitUp("m002", "m004")
	r := f.startRollout(2, "--gather-job-timeout", "60")
	// The cut takes the return of the one, and the dispatch to the other.
	link.flowing.Lock()
	f.release("all")
	f.awaitJob("the last is dispatched", func(r *bus.Record) bool { return r.Minions["m004"].Outcome == batch.Running })
	f.awaitMarks(3, 3)
	link.cut(true)
	link.flowing.Unlock()
	f.minions["m004"].awaitLog("cannot connect")
	link.cut(false)
	r.finish()
}

func TestMinionThatWakesAfterItWasWrittenOffStartsNothing(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "a", "frozen")
	link := f.newProxy()
	f.startMinion("stalled", "--master", link.address)
	f.awaitUp("stalled")
	run := f.run("-b", "1", "-t", "0.5", "--gather-job-timeout", "2", "--ping-timeout", "60",
		"*", "cmd.run", f.marked(f.held()))
	f.awaitMarks(1, 0)
	f.minions["frozen"].freeze()
	link.flowing.Lock()
	f.release("all")
	expectCounts(t, run.record(3), "1 ok, 2 timedout")
	f.minions["frozen"].thaw()
	link.flowing.Unlock()
	for _, id := range []string{"frozen", "stalled"} {
		f.minions[id].awaitLog("not started by its start-by time")
	}
	f.expectRanOnce(1, "a")
}

func TestClonesRunACallOnceBetweenThem(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "a")
	original := f.minions["a"]
	run := f.run("-t", "0.2", "--gather-job-timeout", "4", "a", "cmd.run", f.marked(f.held()))
	f.awaitMarks(1, 0)
	f.copyFolder("a", "clone")
	f.startMinion("a", "--data-dir", f.path("clone"))
	eventually(t, "the conflict is shown", func() bool {
		return strings.Contains(f.brine("minions").expect(0), "conflict")
	})
	f.release("all")
	expectReturns(t, run.record(0)) // The clone's "interrupted" has not counted.

	for range 10 {
		expectReturns(t, f.run("a", "cmd.run", f.marked("true")).record(0))
	}
	if started := len(f.marks().started); started != 11 {
		t.Errorf("11 jobs started %d commands", started)
	}
	run = f.run("a", "test.ping")
	run.expect(0)
	run.awaitLog("several agents hold the key of a, as clones do")

	original.stop()
	eventually(t, "the conflict is over", func() bool {
		return !strings.Contains(f.brine("minions").expect(0), "conflict")
	})
	if notices := f.run("a", "test.ping").record(0).Notices; len(notices) > 0 {
		t.Errorf("with the clone alone, the notices are %q", notices)
	}
}

func TestReinstalledMinionIsInterruptedAndRunsNothing(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "a")
	run := f.run("-t", "0.2", "--gather-job-timeout", "4", "a", "cmd.run", f.marked(f.held()))
	f.awaitMarks(1, 0)
	must(t, os.Mkdir(f.path("fresh"), 0o700))
	f.copyFolder("a/minion.key", "fresh/minion.key")
	original := f.minions["a"]
	f.startMinion("a", "--data-dir", f.path("fresh")).awaitLog("connected")
	original.kill()
	expectCounts(t, run.record(1), "1 interrupted")
	f.expectRanOnce(1, "a")
}
