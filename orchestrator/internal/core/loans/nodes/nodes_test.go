package nodes

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/batch/document"
	"github.com/brine/brine/bus"
)

// A bench is an engine in a world where a target is a list of ids, and every command succeeds at once.
type bench struct {
	*testing.T
	*Engine
	now      time.Time
	presence map[string]batch.Presence
	jids     int
	runs     []string
	awaited  map[string][]Wait
}

func newBench(t *testing.T, config string) *bench {
	var providers Providers
	if err := document.Decode("providers", []byte(config), &providers); err != nil {
		t.Fatal(err)
	}
	return &bench{T: t, Engine: New(providers), now: time.Unix(1e9, 0), presence: map[string]batch.Presence{}}
}

func (b *bench) Presence(id string) batch.Presence {
	if presence, set := b.presence[id]; set {
		return presence
	}
	return batch.Present
}

func (b *bench) Select(target string) []string { return strings.Fields(target) }
func (b *bench) Awaited(r *Request) []Wait     { return b.awaited[r.ID] }
func (b *bench) HasKey(string) bool            { return false }

func (b *bench) NewJID() string {
	b.jids++
	return fmt.Sprintf("%020d", b.jids)
}

func (b *bench) ask(id, nodes string) {
	r := Request{Loan: bus.Loan{ID: id, Requestor: "ann"}}
	err := document.Decode("nodes", []byte("{"+nodes+"}"), &r.Request)
	if err := errors.Join(err, b.Submit(b.now, r)); err != nil {
		b.Fatal(err)
	}
}

// expect steps until nothing changes, and then checks the open requests.
func (b *bench) expect(want string) {
	b.Helper()
	for fx := b.Step(b.now, b); fx.Delta != nil; fx = b.Step(b.now, b) {
		for _, run := range fx.Runs {
			b.runs = append(b.runs, run.Command+" "+run.Label)
			b.Ended(b.now, run.Node, run.JID, batch.OK, "")
		}
	}
	var got []string
	for _, r := range b.Open() {
		got = append(got, strings.TrimSpace(r.ID+" "+strings.Join(r.Nodes, " ")))
	}
	if strings.Join(got, ", ") != want {
		b.Fatalf("the requests are\n%s\nand not\n%s", strings.Join(got, ", "), want)
	}
}

func TestRequestsAreServedByPriorityAsNumbers(t *testing.T) {
	b := newBench(t, "{name: rack, labels: {a: {tgt: m}}}")
	b.ask("1st", "label: a, priority: 100")
	b.ask("2nd", "label: a, priority: 20, relative_priority: 10")
	b.ask("3rd", "label: a, priority: 20, relative_priority: 9")
	b.ask("4th", "label: a, priority: 20, relative_priority: 9")
	b.expect("3rd m, 4th, 2nd, 1st")
	b.Release(b.now, "3rd", batch.ReasonReleased, "released")
	b.expect("4th m, 2nd, 1st")
}

func TestLargeRequestIsNotStarvedAndHoldsUpOnlyWhatItCouldUse(t *testing.T) {
	b := newBench(t, "{name: rack, labels: {a: {tgt: m1 m2}, b: {tgt: m2}, c: {tgt: m3}}}")
	b.ask("1", "label: a")
	b.ask("2", "label: a, count: 2")
	b.ask("3", "label: b")
	b.ask("4", "label: c")
	b.expect("1 m1, 2, 3, 4 m3")
	b.Release(b.now, "1", batch.ReasonReleased, "released")
	b.expect("2 m1 m2, 3, 4 m3")
}

func TestMinionWithTwoLabelsGoesWhereItIsNeeded(t *testing.T) {
	b := newBench(t, "{name: rack, labels: {a: {tgt: m1 m2}, b: {tgt: m1}}}")
	b.ask("1", "labels: {a: 1, b: 1}")
	b.expect("1 m1 m2")
	if b.Request("1").Labels["m1"] != "b" {
		t.Errorf("the labels are %v", b.Request("1").Labels)
	}
}

const cloud = "{name: c, launchers: l, max_nodes: 2, labels: {" +
	"a: {create: make, delete: drop}, " +
	"b: {create: make, delete: drop, min_ready: 1, cores: 4}}}"

func TestFullProviderFreesIdleMachinesAndWarmsUpAgain(t *testing.T) {
	b := newBench(t, cloud)
	b.expect("")
	b.ask("1", "label: a, count: 2")
	b.ask("2", "label: b")
	b.expect("1 c-a-3 c-a-4, 2")
	b.Release(b.now, "1", batch.ReasonReleased, "released")
	b.expect("2 c-b-7")
	if got := strings.Join(b.runs, ", "); got != "make b, drop b, make a, make a, drop a, drop a, make b, make b" {
		t.Errorf("it ran %s", got)
	}
	p := b.Providers(b.now, b).Providers[0]
	if p.Usage != (bus.Usage{Instances: 2, Cores: 8}) || p.Users["ann"] != (bus.Usage{Instances: 1, Cores: 4}) {
		t.Errorf("the provider is %+v", p)
	}
}

func TestOnlyReuseTakesAWarmMachine(t *testing.T) {
	b := newBench(t, cloud)
	b.expect("")
	b.ask("1", "label: b, reuse: false")
	b.ask("2", "label: b")
	b.expect("1 c-b-2, 2 c-b-1")
}

func TestStepIsNotHeldUpByARequestThatWaitsForItsParent(t *testing.T) {
	b := newBench(t, "[{name: rack, labels: {a: {tgt: m1 m2}}}, {name: small, labels: {a: {tgt: m3}}}]")
	b.ask("1", "label: a")
	b.ask("2", "label: a, count: 2")
	b.expect("1 m1, 2")
	b.ask("3", "label: a, provider: rack")
	b.awaited = map[string][]Wait{"1": {{"3"}}}
	b.expect("1 m1, 2, 3 m2")
	b.ask("4", "label: a, provider: rack")
	b.awaited = map[string][]Wait{"1": {{"4"}}, "3": {{"4"}}}
	b.expect("1 m1, 2, 3 m2, 4 m3")
}

func TestRequestFailsOnlyOnceNoLauncherIsExpected(t *testing.T) {
	b := newBench(t, "[{name: rack, labels: {a: {tgt: m}}}, "+cloud+"]")
	b.presence["l"] = batch.Expected
	b.ask("1", "label: a, count: 2")
	b.expect("1")
	b.presence["l"] = batch.Absent
	b.expect("")
	const want = "every launcher that is online has declined; " +
		"rack/master: too few minions match for a=2; c has none online"
	if b.Request("1").Reason != want {
		t.Errorf("it failed for %q", b.Request("1").Reason)
	}
}

func TestRequestOutlastsALaunchersRestart(t *testing.T) {
	b := newBench(t, "[{name: rack, labels: {x: {tgt: m}}}, "+cloud+"]")
	b.ask("1", "label: a, count: 2")
	b.ask("2", "label: a")
	b.expect("1 c-a-1 c-a-2, 2")
	b.presence["l"] = batch.Absent
	b.expect("1 c-a-1 c-a-2, 2")
	b.now = b.now.Add(restartTime)
	b.expect("1 c-a-1 c-a-2")
}

func TestOfWorkflowsInEachOthersWayOnlyTheLastGivesUp(t *testing.T) {
	for other, want := range map[string]string{"b": "1 m1, 2 m2, 3", "a": "1 m1, 2 m2, 3, 4 m3"} {
		b := newBench(t, "[{name: rack, labels: {a: {tgt: m1 m2}}}, {name: other, labels: {"+other+": {tgt: m3}}}]")
		b.ask("1", "label: a")
		b.ask("2", "label: a")
		b.ask("3", "label: a, provider: rack")
		b.ask("4", "label: a, provider: rack")
		b.awaited = map[string][]Wait{"1": {{"3"}}}
		b.expect("1 m1, 2 m2, 3, 4") // The second loan may end without any request being served.
		b.awaited["2"] = []Wait{{"4"}}
		b.expect(want)
	}
}

func TestRequestDoesWithoutItsOwnHeldMachinesThoughASiblingStillWaits(t *testing.T) {
	b := newBench(t, "[{name: p1, labels: {x: {tgt: x1}, y: {tgt: y1}}}, {name: p2, labels: {x: {tgt: x2}}}]")
	b.ask("1", "label: y")
	b.ask("2", "label: x")
	b.expect("1 y1, 2 x1")
	b.ask("3", "label: y, provider: p1")
	b.ask("4", "label: x, provider: p1")
	b.awaited = map[string][]Wait{"2": {{"3"}, {"4"}, {"3", "4"}}}
	b.expect("1 y1, 2 x1, 3, 4 x2")
}

func TestRequestThatIsInItsOwnWayCostsNoOtherItsPlace(t *testing.T) {
	b := newBench(t, "[{name: rack, labels: {z: {tgt: z1 z2}}}]")
	b.ask("1", "label: z")
	b.ask("2", "label: z")
	b.expect("1 z1, 2 z2")
	b.ask("3", "label: z, count: 2")
	b.ask("4", "label: z")
	b.awaited = map[string][]Wait{"1": {{"3"}}, "2": {{"4"}}}
	b.Step(b.now, b)
	delete(b.awaited, "1")
	b.expect("1 z1, 2 z2, 4")
}

func TestWarmMachinesThatDieAreRemadeEverMoreSlowly(t *testing.T) {
	b := newBench(t, cloud)
	for range 1000 {
		b.expect("")
		for id := range b.machines {
			b.presence[id] = batch.Absent
		}
		b.now = b.now.Add(time.Second)
	}
	if made := strings.Count(strings.Join(b.runs, ","), "make"); made != 10 {
		t.Errorf("it made %d", made)
	}
}

func TestPausedProviderIsNotPreferredAndServesNothing(t *testing.T) {
	b := newBench(t, "[{name: paused, max_concurrency: 0, labels: {a: {tgt: m1}, b: {tgt: m1}}}, "+
		"{name: rack, labels: {a: {tgt: m2}}}]")
	b.ask("1", "label: a, provider: paused")
	b.ask("2", "label: b, wait: 60")
	b.expect("1 m2, 2")
	b.now = b.now.Add(time.Minute)
	b.expect("1 m2")
	if !strings.HasPrefix(b.Request("2").Reason, "no provider had the machines within 1m0s") {
		t.Errorf("it failed for %q", b.Request("2").Reason)
	}
}

func TestConfigFaults(t *testing.T) {
	for _, test := range []struct{ config, want string }{
		{
			"{name: p, launchers: l, max_nodes: 1, labels: {a: {tgt: m, create: x, delete: y}}}",
			"providers[0].labels.a: tgt lends",
		},
		{"{name: p, launchers: l, labels: {a: {create: x, delete: y}}}", "providers[0].max_nodes:"},
		{
			"{name: p, launchers: l, max_nodes: 1, labels: {a: {create: x}}}",
			"providers[0].labels.a: it needs tgt, or else",
		},
		{
			"{name: p, launchers: l, max_nodes: 1, labels: {a: {create: x, delete: y, min_ready: 2}}}",
			"providers[0].max_nodes: it is less than",
		},
		{"{name: p, labels: {a: {tgt: 'm and'}}}", "providers[0].labels.a.tgt: target"},
		{"[{name: p, labels: {a: {tgt: m}}}, {name: p, labels: {a: {tgt: m}}}]", "providers[1].name: another"},
	} {
		err := newBench(t, test.config).providers.Validate(nil)
		if !strings.HasPrefix(fmt.Sprint(err), test.want) || strings.Contains(err.Error(), "\n") {
			t.Errorf("%s gives %v", test.config, err)
		}
	}
}
