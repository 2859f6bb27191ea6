package integration

import (
	"bytes"
	"context"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/brine/brine/batch"
)

// A splitCluster has a link of its own from each master to each other.
type splitCluster struct {
	*cluster
	links map[[2]string]*proxy
}

// newSplitCluster has the masters listen for each other on a second loopback address, which only Linux has.
// They tell each other of the first, and so cannot get around the links.
func newSplitCluster(t testing.TB, ids ...string) *splitCluster {
	c := &splitCluster{cluster: emptyFleet(t).asCluster(), links: map[[2]string]*proxy{}}
	for _, name := range c.names {
		c.routes[name] = strings.Replace(c.routes[name], "127.0.0.1", "127.0.0.2", 1)
	}
	for _, from := range c.names {
		for _, to := range c.names {
			if from != to {
				link := newProxyTo(t, c.routes[to])
				c.links[[2]string{from, to}] = link
				c.peers[from] = append(c.peers[from], link.address)
			}
		}
	}
	c.startFleet(ids...)
	return c
}

// linksOf returns those between a master and the others.
func (c *splitCluster) linksOf(name string) (links []*proxy) {
	for ends, link := range c.links {
		if ends[0] == name || ends[1] == name {
			links = append(links, link)
		}
	}
	return links
}

func (c *splitCluster) isolate(name string, isolated bool) {
	for _, link := range c.linksOf(name) {
		link.cut(isolated)
	}
}

func TestBackupOfADistantFollowerEndsUnderLoad(t *testing.T) {
	t.Parallel()
	c := newSplitCluster(t, "a")
	submit := func(ctx context.Context) {
		ping := batch.Spec{Target: batch.Target{"a"}, Call: batch.Call{Fun: "test.ping"}}
		if _, err := c.client.Submit(ctx, ping); err != nil && ctx.Err() == nil {
			t.Error(err)
		}
	}
	for range 300 {
		submit(t.Context())
	}
	large := c.run("a", "cmd.run", largeOutput).record(0)
	before := c.jids()
	follower := c.followers()[0]
	for _, link := range c.linksOf(follower) {
		link.slow(0, 40*time.Millisecond)
	}
	loading, stop := context.WithCancel(t.Context())
	var load sync.WaitGroup
	load.Go(func() {
		for loading.Err() == nil {
			submit(loading)
			time.Sleep(20 * time.Millisecond) // That is many more records than one a round trip.
		}
	})
	c.maintain("backup", "backup.gz", "--data-dir", follower).expect(0)
	stop()
	load.Wait()

	restored := emptyFleet(t)
	restored.maintain("restore", c.path("backup.gz"), "--data-dir", "master").expect(0)
	restored.startMaster("--auto-accept")
	for _, jid := range []string{before[0], before[len(before)-1]} {
		restored.brine("jobs", "show", jid).expect(0)
	}
	back := restored.brine("jobs", "show", large.JID, "--out", "json").record(0)
	if !bytes.Equal(back.Minions["a"].Return, large.Minions["a"].Return) {
		t.Error("a large return differs")
	}
}

func TestMinionsAndTheCLILeaveAMasterThatIsCutOff(t *testing.T) {
	t.Parallel()
	ids := names(6)
	c := newSplitCluster(t, ids...)
	leader := c.awaitLeader()
	r := c.startRollout(2, "--profile", c.profileFor(leader))
	c.isolate(leader, true)
	r.finish()

	// These two begin at the master that is cut off.
	c.killMinion("m001")
	c.startMinion("m001", "--master", c.addresses[leader]).awaitLog("cannot reach its peers")
	c.awaitUp(ids...)
	profile := c.profile()
	profile.Masters = append([]string{c.addresses[leader]}, profile.Masters...)
	first := []string{"--profile", c.writeProfile("first.json", profile)}
	expectCounts(t, c.run(append(first, "*", "test.ping")...).record(0), "6 ok")
	c.brine(append(first, "status")...).expect(0)
}

func TestWithNoMajorityAnywhereMinionsMoveEverLess(t *testing.T) {
	t.Parallel()
	c := newSplitCluster(t, "a")
	for _, name := range c.names {
		c.isolate(name, true)
	}
	var moves []time.Time
	eventually(t, "the minion has moved three times", func() bool {
		moves = nil
		for line := range strings.Lines(c.minions["a"].stderr.String()) {
			if strings.Contains(line, "moving to another master") {
				moves = append(moves, parse[struct{ Time time.Time }](t, line).Time)
			}
		}
		return len(moves) >= 3
	})
	first := moves[1].Sub(moves[0])
	second := moves[2].Sub(moves[1])
	if first < 2*time.Second || second < 4*time.Second {
		t.Errorf("the moves were %s and %s apart", first, second)
	}
	for _, name := range c.names {
		c.isolate(name, false)
	}
	c.awaitUp("a")
}

// killPeersUntilWarned kills all masters but the first, and returns their names once that one has warned its minion.
func (c *cluster) killPeersUntilWarned(minion *process) (peers []string) {
	c.t.Helper()
	peers = c.names[1:]
	for _, name := range peers {
		c.masters[name].kill()
	}
	minion.awaitLog("cannot reach its peers")
	return peers
}

// A move would make the minion absent for a moment, and a batch that ended then would count it as down.
func TestMinionStaysWithAMasterThatHasFoundItsPeersAgain(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "a")
	minion := c.minions["a"]
	peers := c.killPeersUntilWarned(minion)
	minion.freeze() // So it finds the peers only once they have a quorum.
	for _, name := range peers {
		c.startMember(name)
	}
	c.awaitLeader()
	minion.thaw()
	// After a long freeze, the connection may be lost instead.
	decided := regexp.MustCompile("reaches its peers again|moving to another master|connection lost")
	eventually(t, "the minion has decided", func() bool { return decided.MatchString(minion.stderr.String()) })
	if strings.Contains(minion.stderr.String(), "moving to another master") {
		t.Error("the minion has moved")
	}
	c.awaitUp("a")
}

func TestMinionLeavesAMasterThatWarnsAndThenFreezes(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "a")
	minion := c.minions["a"]
	peers := c.killPeersUntilWarned(minion)
	c.masters["master"].freeze()
	c.startMember(peers[0])
	minion.awaitLog("moving to another master")
}

// BenchmarkCutOff times how long after a master is cut off all minions answer a CLI that dials that master first.
// The links stall, so that nobody is told. Its yardstick is NATS's own election, which takes 4 to 9 s.
func BenchmarkCutOff(b *testing.B) {
	ids := names(9)
	c := newSplitCluster(b, ids...)
	var times []float64
	for b.Loop() {
		c.awaitAllUp()
		leader := c.awaitLeader()
		for _, id := range ids {
			c.killMinion(id)
			c.startMinion(id, "--master", c.addresses[leader])
		}
		c.awaitUp(ids...)
		profile := c.profile()
		profile.Masters = append([]string{c.addresses[leader]}, profile.Masters...)
		first := c.writeProfile("first.json", profile)
		for _, link := range c.linksOf(leader) {
			link.flowing.Lock()
		}
		began := time.Now()
		eventually(b, "all answer", func() bool {
			return c.run("--ping-timeout", "0.5", "--profile", first, "*", "test.ping").wait() == 0
		})
		times = append(times, time.Since(began).Seconds())
		for _, link := range c.linksOf(leader) {
			link.flowing.Unlock()
		}
	}
	reportSpread(b, times)
}
