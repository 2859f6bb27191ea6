package integration

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
)

const providerExample = "../examples/provider/"

// provide puts the example's command on the fleet's path, where the file fail-PROVIDER fails a create half way,
// and the file slow holds one. It returns the flags of a master with the example's config.
func (f *fleet) provide() []string {
	example, err := filepath.Abs(providerExample)
	must(f.t, err)
	f.write("marks", "")
	f.standIn("local-node", fmt.Sprintf(`echo "$1 $BRINE_NODE_ID" >>runs; echo "$BRINE_TOKEN" >token
		%s/local-node "$1"
		[ "$1" = create ] || exit 0
		while [ -e slow -a -e marks ]; do sleep 0.05; done
		[ ! -e "fail-$BRINE_NODE_PROVIDER" ] || ! echo out of stock`, example))
	f.t.Cleanup(func() { // The machines are no children of the test's.
		for _, dir := range f.machines() {
			remove := exec.Command(example+"/local-node", "delete")
			remove.Env = append(environment(f.dir), "BRINE_NODE_ID="+dir)
			must(f.t, remove.Run())
		}
	})
	return []string{"--config", example + "/master.yaml"}
}

// newLender starts a master that accepts no key without a token, and minions that have one.
func newLender(t *testing.T, ids ...string) *fleet {
	f := emptyFleet(t)
	f.startMaster(f.provide()...)
	token, err := f.client.NewToken(t.Context(), bus.TokenRequest{Uses: batch.Count(len(ids))})
	must(t, err)
	for _, id := range ids {
		f.startMinion(id, "--token", token.Token)
	}
	f.awaitUp(ids...)
	return f
}

func (f *fleet) machines() (ids []string) {
	entries, _ := os.ReadDir(f.path("brine-nodes")) // There may have been none.
	for _, entry := range entries {
		ids = append(ids, entry.Name())
	}
	return ids
}

func (f *fleet) borrow(code int, flags ...string) bus.Loan {
	f.t.Helper()
	args := append([]string{"nodes", "request", "--label", "builder", "--out", "json"}, flags...)
	return parse[bus.Loan](f.t, f.brine(args...).expect(code))
}

// awaitNoLeak waits until no machine is left: on record, on the disk, or as a key.
func (f *fleet) awaitNoLeak() {
	f.t.Helper()
	eventually(f.t, "every machine is deleted", func() bool {
		list, err := f.client.Nodes(f.t.Context())
		return err == nil && len(list.Nodes) == 0
	})
	keys, err := f.client.Keys(f.t.Context(), bus.KeysRequest{Match: "*-builder-*"})
	must(f.t, err)
	if len(keys)+len(f.machines()) > 0 {
		f.t.Errorf("the keys %v and the machines %v are left", keys, f.machines())
	}
}

func expectLoan(t testing.TB, loan bus.Loan, want string) {
	t.Helper()
	provider := cmp.Or(loan.Provider, "none")
	got := fmt.Sprint(loan.State, " ", len(loan.Nodes), " at ", provider, ", declined by ", loan.DeclinedBy)
	if got != want {
		t.Errorf("the request is %s (%s)\nwant %s", got, loan.Reason, want)
	}
}

func TestProvidersAreAskedForByName(t *testing.T) {
	t.Parallel()
	f := newLender(t, "east1", "west1", "test1")
	events := f.brine("events", "brine/nodes/*")
	events.awaitLog("Waiting for events")
	west := f.borrow(0, "--provider", "west", "--count", "2")
	east := f.borrow(0, "--provider", "east")
	expectLoan(t, west, "fulfilled 2 at west, declined by []")
	expectLoan(t, east, "fulfilled 1 at east, declined by []")
	events.awaitOutput("brine/nodes/" + west.ID + "/fulfilled")
	lent := strings.Join(slices.Concat(west.Nodes, east.Nodes), ",")
	expectCounts(t, f.run("-L", lent, "test.ping").record(0), "3 ok")
	shown := f.brine("nodes", "providers").expect(0)
	if !regexp.MustCompile(`\nwest +admin +2 +4 +8192 MiB\nrack +admin +0 +0 +0 MiB`).MatchString(shown) {
		t.Errorf("the providers are\n%s", shown)
	}

	// A machine's token is of no use to another, and the master has not stored it.
	token := strings.TrimSpace(string(f.read("token")))
	f.startMinion("thief", "--token", token).awaitLog("key pending")
	if found := exec.Command("grep", "-rlF", token[:20], f.path("master")); found.Run() == nil {
		t.Error("the token is in the master's folder")
	}

	missing := f.borrow(0, "--provider", "nowhere", "--expiry", "0.5")
	expectLoan(t, missing, "fulfilled 1 at east, declined by []")
	f.brine("nodes", "release", west.ID).expect(0)
	f.brine("nodes", "release", east.Nodes[0]).expect(0)
	f.awaitNoLeak()

	// A machine that comes up after its delete leaves no key to be accepted.
	f.startMinion(east.Nodes[0], "--token", token).awaitLog("no longer awaited")
	f.awaitNoLeak()
}

func TestPreferredProviderDeclinesOrGoesOffline(t *testing.T) {
	t.Parallel()
	f := newLender(t, "east1", "west1")
	expect := func(loan bus.Loan, want string) {
		t.Helper()
		expectLoan(t, loan, want)
		f.brine("nodes", "release", loan.ID).expect(0)
		f.awaitNoLeak()
	}
	expect(f.borrow(0, "--provider", "east", "--count", "4"), "fulfilled 4 at west, declined by [east/east1]")
	expect(f.borrow(1, "--count", "5"), "failed 0 at none, declined by [east/east1 west/west1 rack/master]")

	f.write("fail-east", "")
	f.write("runs", "")
	declined := f.borrow(0, "--provider", "east")
	expect(declined, "fulfilled 1 at west, declined by [east/east1]")
	runs := string(f.read("runs"))
	if strings.Count(runs, "create east") != 3 || strings.Count(runs, "delete east") != 3 ||
		!strings.HasSuffix(declined.Reasons["east/east1"], "out of stock") {
		t.Errorf("east declined for %v, after\n%s", declined.Reasons, runs)
	}

	// While it is only full the others yield, and once it is gone they do not.
	must(t, os.Remove(f.path("fail-east")))
	full := f.borrow(0, "--provider", "east", "--count", "3")
	waiting := f.borrow(0, "--provider", "east", "--async")
	list, err := f.client.Nodes(t.Context())
	if err != nil || len(list.Nodes) != 3 || list.Requests[1].State != bus.LoanRequested {
		t.Errorf("the nodes are %+v (%v)", list, err)
	}
	f.killMinion("east1")
	served, err := f.client.AwaitNodes(t.Context(), waiting.ID)
	must(t, err)
	f.brine("nodes", "release", full.ID).expect(0)
	f.startMinions("east1")
	expect(served, "fulfilled 1 at west, declined by []")
}

func TestRequestThatIsWithdrawnLeaksNothing(t *testing.T) {
	t.Parallel()
	f := newLender(t, "east1")
	f.write("slow", "")
	request := f.brine("nodes", "request", "--label", "builder")
	eventually(t, "the machine is half made", func() bool { return len(f.machines()) == 1 })
	must(t, request.cmd.Process.Signal(os.Interrupt))
	request.expect(4)
	f.master.kill()
	must(t, os.Remove(f.path("slow")))
	f.startMaster()
	f.awaitNoLeak()

	for want, flags := range map[string][]string{
		`no provider has the label "bulider"; the nearest is "builder"`: {"--label", "bulider"},
		"from 1":               {"--label", "builder", "--count", "0"},
		"label: none is given": {},
		"more than 0":          {"--label", "builder", "--expiry", "0"},
	} {
		refused := f.brine(append([]string{"nodes", "request"}, flags...)...)
		if refused.expect(64) != "" || !strings.Contains(refused.stderr.String(), want) {
			t.Errorf("%v is refused with %s", flags, &refused.stderr)
		}
	}
}

func TestStepLandsBesideTheOneThatItNeeds(t *testing.T) {
	t.Parallel()
	f := newLender(t, "east1", "west1", "test1")
	example, err := filepath.Abs(providerExample + "build.yaml")
	must(t, err)
	record := f.brine("flow", "run", example, "--out", "record").record(0)
	f.awaitNoLeak()
	runs := strings.Fields(string(f.read("runs")))
	pack, err := f.client.Job(t.Context(), record.Steps["pack"].JID)
	must(t, err)
	if record.Steps["pack"].Provider != "west" || runs[2] != "create" ||
		!strings.Contains(string(pack.Minions[runs[3]].Return), runs[1]) {
		t.Errorf("the steps are %+v, after %v", record.Steps, runs)
	}

	// Locks come before nodes, and nodes are given back after a cancel or a failure too.
	holder := f.run("--lock", "x", "test1", "cmd.run", f.marked(f.held()))
	f.awaitMarks(1, 0)
	failing := f.flow("run", "steps: {s: {nodes: {label: tester}, locks: x, fun: cmd.run, arg: ['false']}}")
	eventually(t, "the step waits for its lock", func() bool {
		return strings.Contains(f.brine("queue", "list").expect(0), "lock x")
	})
	canceled := f.flow("run", fmt.Sprintf("steps: {s: {nodes: {label: tester}, fun: cmd.run, arg: [%q]}}",
		f.marked(f.held())))
	f.awaitMarks(2, 0)
	f.brine("jobs", "cancel", "--kill", f.root()).expect(0)
	canceled.expect(4)
	f.release("all")
	holder.expect(0)
	failing.expect(1)
	none := f.flow("run", "steps: {s: {nodes: {label: tester, count: 2}, fun: test.ping}}").record(1)
	if !strings.Contains(none.Reason, "no nodes: every launcher") {
		t.Errorf("it ended for %q", none.Reason)
	}
	f.awaitNoLeak()
}

func TestLeaderKilledBetweenFulfilmentAndTheStepsStart(t *testing.T) {
	t.Parallel()
	c := emptyFleet(t).asCluster()
	start(t, c.command("brine-master", "keygen", "cluster.pem")).expect(0)
	c.startAll(c.provide()...)
	c.startMinions("east1")
	c.write("slow", "")
	definition := fmt.Sprintf("steps: {s: {nodes: {label: builder}, fun: cmd.run, arg: [%q]}}", c.marked("true"))
	run := c.flow("run", definition)
	eventually(t, "the machine is half made", func() bool { return len(c.machines()) == 1 })
	// Paused, the step is certain not to have started when its request is fulfilled.
	root := c.root()
	c.brine("jobs", "pause", root).expect(0)
	must(t, os.Remove(c.path("slow")))
	list, err := c.client.Nodes(t.Context())
	must(t, err)
	loan, err := c.client.AwaitNodes(t.Context(), list.Requests[0].ID)
	must(t, err)
	leader := c.awaitLeader()
	events := c.brine("events", "brine/nodes/*", "--profile", c.profileFor(c.followers()[0]))
	events.awaitLog("Waiting for events")
	c.masters[leader].kill()
	c.awaitLeader(leader)
	events.awaitOutput("brine/nodes/" + loan.ID + "/fulfilled")
	c.brine("jobs", "resume", root).expect(0)
	run.expect(0)
	c.expectRanOnce(1, loan.Nodes...)
	c.awaitNoLeak()
}

func TestWorkflowsThatHoldMachinesDoNotDeadlock(t *testing.T) {
	t.Parallel()
	f := newLender(t, "test1", "test2")
	const one, both = "nodes: {label: tester}, fun: test.ping", "nodes: {label: tester, count: 2}, fun: test.ping"
	expectStuck := func(record *bus.Record) {
		t.Helper()
		if !strings.Contains(record.Reason, "held until it is served") {
			t.Errorf("it ended for %q", record.Reason)
		}
	}
	f.write("inner.yaml", "steps: {s: {"+one+"}}")
	expectStuck(f.flow("run", "steps: {a: {hold: true, "+both+"}, b: {hold: true, "+one+"}, "+
		"c: {needs: [a, b], tgt: test1, fun: test.ping}}").record(1))
	expectStuck(f.flow("run", "steps: {a: {hold: true, "+both+"}, b: {needs: [a], workflow: inner.yaml}}").record(1))

	// One holds the machines and waits for a lock, and the other the reverse.
	holder := f.flow("run", fmt.Sprintf("steps: {"+
		"a: {hold: true, nodes: {label: tester, count: 2}, fun: cmd.run, arg: [%q]}, "+
		"b: {needs: [a], locks: x, tgt: test1, fun: test.ping}}", f.marked(f.held())))
	f.awaitMarks(2, 0)
	locker := f.flow("run", "steps: {s: {locks: x, "+one+"}}")
	f.awaitRequest("the second waits for a machine", func(r bus.Loan) bool { return r.State == bus.LoanRequested })
	f.release("all")
	expectStuck(locker.record(1))
	holder.expect(0)
}

func (f *fleet) awaitRequest(what string, match func(bus.Loan) bool) (found bus.Loan) {
	f.t.Helper()
	eventually(f.t, what, func() bool {
		list, err := f.client.Nodes(f.t.Context())
		i := slices.IndexFunc(list.Requests, match)
		if i >= 0 {
			found = list.Requests[i]
		}
		return err == nil && i >= 0
	})
	return found
}

func TestSteeringReachesAStepsRequest(t *testing.T) {
	t.Parallel()
	f := newLender(t, "test1")
	f.brine("nodes", "request", "--label", "tester", "--request-id", "mine").expect(0)
	f.brine("nodes", "request", "--label", "tester", "--request-id", "mine", "--expiry", "1h").expect(64)
	run := f.flow("run", "steps: {s: {nodes: {label: tester}, fun: test.ping}}")
	root := f.awaitRequest("the step waits", func(r bus.Loan) bool { return r.Parent != "" }).Parent
	f.brine("jobs", "priority", root, "7").expect(0)
	f.awaitRequest("it has its job's priority", func(r bus.Loan) bool { return *r.Request.Priority == 7 })
	f.brine("jobs", "pause", root).expect(0)
	f.awaitRequest("it is withdrawn", func(r bus.Loan) bool { return r.State == bus.LoanCanceled })
	f.brine("nodes", "release", "test1").expect(0)
	f.brine("jobs", "resume", root).expect(0)
	run.expect(0)
}

func TestApplyingALadderOfHeldStepsAgain(t *testing.T) {
	t.Parallel()
	f := newLender(t, "test1", "test2", "test3")
	ladder := "name: ladder\nsteps:\n"
	for i := range 60 { // It has some 10^12 paths.
		needs := []string{fmt.Sprint("s", i-1), fmt.Sprint("s", i-2)}[:min(i, 2)]
		ladder += fmt.Sprintf("  s%d: {needs: [%s], nodes: {label: tester}, hold: true, fun: test.ping}\n",
			i, strings.Join(needs, ", "))
	}
	f.flow("apply", ladder).record(0)
	if again := f.flow("apply", ladder).record(0); again.Reason != "0 run, 60 kept, 0 undone" {
		t.Errorf("it ended with %q", again.Reason)
	}
}

func TestEveryMasterForgetsTheKeyOfAReleasedMachine(t *testing.T) {
	t.Parallel()
	c := emptyFleet(t).asCluster()
	c.maintain("keygen", "cluster.pem").expect(0)
	c.startAll(c.provide()...)
	c.startMinions("east1")
	for range 3 {
		loan := c.borrow(0, "--reuse=false")
		expectKey := func(want bool) {
			for _, name := range c.names {
				c.awaitSavedKey(name, loan.Nodes[0], want)
			}
		}
		expectKey(true)
		c.brine("nodes", "release", loan.ID).expect(0)
		c.awaitNoLeak()
		expectKey(false)
	}
}
