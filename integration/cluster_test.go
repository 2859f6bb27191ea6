package integration

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/brine/brine/bus"
)

// A cluster is a fleet with three masters. The first has the folder and the address of a lone one.
type cluster struct {
	*fleet
	names     []string
	masters   map[string]*process
	addresses map[string]string
	routes    map[string]string
	// peers has the addresses at which a master dials the others, if those are not their routes.
	peers map[string][]string
}

func (f *fleet) asCluster() *cluster {
	c := &cluster{
		fleet:     f,
		names:     []string{"master", "second", "third"},
		masters:   map[string]*process{},
		addresses: map[string]string{},
		routes:    map[string]string{},
		peers:     map[string][]string{},
	}
	for _, name := range c.names {
		c.addresses[name] = freeAddress()
		c.routes[name] = freeAddress()
	}
	c.addresses["master"] = f.address
	return c
}

func newCluster(t testing.TB, ids ...string) *cluster {
	c := emptyFleet(t).asCluster()
	c.startFleet(ids...)
	return c
}

// startFleet starts three masters, and minions that are each told the address of just one.
// It returns once any master would admit them. A master that is cut off before it hears of a key never does.
func (c *cluster) startFleet(ids ...string) {
	start(c.t, c.command("brine-master", "keygen", "cluster.pem")).expect(0)
	c.startAll()
	for i, id := range ids {
		c.startMinion(id, "--master", c.addresses[c.names[i%3]])
	}
	c.awaitUp(ids...)
	for _, name := range c.names {
		for _, id := range ids {
			c.awaitSavedKey(name, id, true)
		}
	}
}

func (c *cluster) startMember(name string, flags ...string) {
	peers := c.peers[name]
	if peers == nil {
		for _, peer := range c.names {
			peers = append(peers, c.routes[peer])
		}
	}
	c.masters[name] = start(c.t, c.command("brine-master", append([]string{
		"--name", name, "--data-dir", c.path(name), "--listen", c.addresses[name], "--auto-accept",
		"--cluster-key", "cluster.pem",
		"--cluster-listen", c.routes[name],
		"--peers", strings.Join(peers, ","),
	}, flags...)...))
	c.masters[name].awaitLog("master started")
}

func (c *cluster) startAll(flags ...string) {
	for _, name := range c.names {
		c.startMember(name, flags...)
	}
	eventually(c.t, "the profile has every master", func() bool { return len(c.profile().Masters) == 3 })
	c.connect()
}

// awaitLeader waits until a master serves that is not one of those named.
func (c *cluster) awaitLeader(not ...string) (leader string) {
	c.t.Helper()
	c.awaitStatus(fmt.Sprint("a master leads that is none of ", not), func(s bus.Status) bool {
		leader = s.Leader
		return !slices.Contains(not, leader)
	})
	return leader
}

// awaitAllUp waits as the manual says to before another master is stopped.
func (c *cluster) awaitAllUp() {
	c.t.Helper()
	eventually(c.t, "all masters are up", func() bool { return c.brine("status", "--all-up").wait() == 0 })
}

// replaceDisk starts a master again with an empty folder.
func (c *cluster) replaceDisk(name string, flags ...string) {
	profile := c.read("master/admin.yaml")
	c.masters[name].kill()
	must(c.t, os.RemoveAll(c.path(name)))
	must(c.t, os.MkdirAll(c.path("master"), 0o700))
	c.write("master/admin.yaml", string(profile)) // The tests' commands read it there.
	c.startMember(name, flags...)
}

func (c *cluster) followers() []string {
	leader := c.awaitLeader()
	return slices.DeleteFunc(slices.Clone(c.names), func(name string) bool { return name == leader })
}

// profileFor returns a profile with the address of one master.
func (c *cluster) profileFor(name string) string {
	profile := c.profile()
	profile.Masters = []string{c.addresses[name]}
	return c.writeProfile(name+".json", profile)
}

func TestLeaderKilled(t *testing.T) {
	t.Parallel()
	c := newCluster(t, names(9)...)
	leader := c.awaitLeader()
	r := c.startRollout(3, "--profile", c.profileFor(leader))
	c.masters[leader].kill()
	r.finish()
	c.awaitLeader(leader)

	// It comes back as a follower, and is needed for the next quorum.
	c.startMember(leader)
	c.awaitAllUp()
	second := c.awaitLeader()
	c.masters[second].stop()
	c.awaitLeader(second)
	c.awaitUp(names(9)...)
	expectCounts(t, c.run("*", "test.ping").record(0), "9 ok")
}

func TestLeaderFrozenReplacedAndWoken(t *testing.T) {
	t.Parallel()
	c := newCluster(t, names(9)...)
	leader := c.awaitLeader()
	r := c.startRollout(3)
	c.masters[leader].freeze()
	c.awaitLeader(leader)
	c.release(names(9)[:6]...)
	c.masters[leader].thaw()
	c.masters[leader].awaitLog("not leading")
	r.finish()
}

func TestFollowerFrozen(t *testing.T) {
	t.Parallel()
	c := newCluster(t, names(9)...)
	r := c.startRollout(3)
	c.masters[c.followers()[0]].freeze() // Its minions are silent for far longer than the gather timeout.
	r.finish()
}

func TestFollowerStoppedCostsNoMinionItsTurn(t *testing.T) {
	t.Parallel()
	c := newCluster(t, names(9)...)
	r := c.startRollout(3)
	follower := c.masters[c.followers()[0]]
	c.release("all")
	follower.stop()
	r.finish()
}

func TestWithoutAQuorumNothingStartsAndStatusSaysWhy(t *testing.T) {
	t.Parallel()
	c := newCluster(t, names(9)...)
	r := c.startRollout(3)
	leader := c.awaitLeader()
	followers := c.followers()
	for _, name := range followers {
		c.masters[name].kill()
	}
	c.release("all")
	c.masters[leader].awaitLog("there is no quorum")
	status := c.brine("status", "--out", "json")
	got := parse[bus.Standing](t, status.expect(69))
	if got.Leader != "" || !strings.Contains(got.Reason, "reaches 1 of 3 masters") {
		t.Errorf("the status is %+v", got)
	}

	// It admits its fleet from its own copy of the keys, even after a restart.
	c.masters[leader].kill()
	c.startMember(leader)
	if _, err := c.dial(c.minionKey("m001"), bus.RoleMinion); err != nil {
		t.Errorf("a minion is refused: %v", err)
	}
	c.awaitMarks(4, 4)
	if started := c.marks().started; len(started) != 4 {
		t.Errorf("with no quorum these have started: %v", started)
	}
	c.startMember(followers[0])
	r.finish()
}

func TestDeletedKeyIsCutOffAtEveryMaster(t *testing.T) {
	t.Parallel()
	c := newCluster(t, names(3)...)
	c.brine("keys", "delete", "*").expect(0)
	for _, minion := range c.minions {
		minion.awaitLog("key pending")
	}
}

func TestMasterWithAnotherKeyCannotJoin(t *testing.T) {
	t.Parallel()
	c := emptyFleet(t).asCluster()
	for _, file := range []string{"cluster.pem", "other.pem"} {
		start(t, c.command("brine-master", "keygen", file)).expect(0)
	}
	c.startMember("master")
	c.startMember("second")
	c.startMember("third", "--cluster-key", "other.pem")
	c.masters["third"].awaitLog("TLS route handshake error")
	eventually(t, "the two have met", func() bool { return len(c.profile().Masters) == 2 })
	status := c.brine("status", "--out", "json")
	if got := parse[bus.Standing](t, status.expect(69)); len(got.Masters) != 2 {
		t.Errorf("the status is %+v", got)
	}
}

func TestTwoMastersWithOneNameSaySo(t *testing.T) {
	t.Parallel()
	c := emptyFleet(t).asCluster()
	c.maintain("keygen", "cluster.pem").expect(0)
	c.startMember("master")
	c.startMember("second")
	c.startMember("third", "--name", "second")
	eventually(t, "one of them says so", func() bool {
		logs := c.masters["second"].stderr.String() + c.masters["third"].stderr.String()
		return strings.Contains(logs, "two masters are named second")
	})
}

// BenchmarkFailover times the gap in a batch, from the leader's end to the next command's start.
// Its yardstick is NATS's own election, which takes 4 to 9 s after a crash.
func BenchmarkFailover(b *testing.B) {
	for name, end := range map[string]func(*process){"kill": (*process).kill, "stop": (*process).stop} {
		b.Run(name, func(b *testing.B) {
			c := newCluster(b, names(9)...)
			var gaps []float64
			for b.Loop() {
				leader := c.awaitLeader()
				r := c.startRollout(3)
				began := time.Now()
				end(c.masters[leader])
				c.release("all")
				c.awaitMarks(5, 0)
				gaps = append(gaps, time.Since(began).Seconds())
				r.finish()
				c.startMember(leader)
				c.awaitAllUp()
				for _, name := range []string{"marks", "go-all", "go-m001"} {
					must(b, os.Remove(c.path(name)))
				}
			}
			reportSpread(b, gaps)
		})
	}
}

func reportSpread(b *testing.B, seconds []float64) {
	slices.Sort(seconds)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(seconds[0], "least-s")
	b.ReportMetric(seconds[len(seconds)/2], "median-s")
	b.ReportMetric(seconds[len(seconds)-1], "most-s")
}
