package integration

import (
	"cmp"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"time"
)

var (
	chaosTime = flag.Duration("chaos", 0, "run TestChaos for this long")
	chaosSeed = flag.Uint64("chaos-seed", 0, "choose its faults with this seed, in place of a random one")
)

// chaos is a cluster, and what can go wrong with it.
type chaos struct {
	*splitCluster
	*rand.Rand
	ids []string
	// link is that of the first minion.
	link *proxy
	// site has the second to the ninth, behind two relays.
	site    *remoteSite
	uplinks map[string][]*proxy
}

func (c *chaos) lasting(most time.Duration) { time.Sleep(time.Duration(c.Int64N(int64(most)))) }

// masterFaults each befall one master, and return once they are over.
func (c *chaos) masterFaults() map[string]func(name string) {
	return map[string]func(string){
		"kill": func(name string) {
			c.masters[name].kill()
			c.lasting(10 * time.Second)
			c.startMember(name)
		},
		"stop": func(name string) {
			c.masters[name].stop()
			c.lasting(10 * time.Second)
			c.startMember(name)
		},
		"freeze": func(name string) {
			c.masters[name].freeze()
			c.lasting(15 * time.Second)
			c.masters[name].thaw()
		},
		"isolate": func(name string) {
			c.isolate(name, true)
			c.lasting(20 * time.Second)
			c.isolate(name, false)
		},
		"slow the links of": func(name string) { c.slowDown(2*mbit, c.linksOf(name)...) },
		"replace the disk of": func(name string) {
			c.awaitAllUp()
			c.replaceDisk(name)
			c.awaitAllUp()
		},
	}
}

// otherFaults each befall one minion, or no one process.
func (c *chaos) otherFaults() map[string]func(id string) {
	return map[string]func(string){
		"kill all masters": func(string) {
			for _, name := range c.names {
				c.masters[name].kill()
			}
			for _, name := range c.names {
				c.startMember(name)
			}
		},
		"kill an agent": func(id string) {
			c.minions[id].kill()
			c.lasting(2 * time.Second)
			c.startMinion(id, slices.Clone(c.minions[id].cmd.Args[1:])...)
		},
		"freeze an agent": func(id string) {
			c.minions[id].freeze()
			c.lasting(5 * time.Second)
			c.minions[id].thaw()
		},
		"cut a minion's link": func(string) {
			c.link.cut(true)
			c.lasting(3 * time.Second)
			c.link.cut(false)
		},
		"slow a minion's link": func(string) { c.slowDown(256*kbit, c.link) },
		"kill a relay": func(string) {
			name, relay := c.anyRelay()
			relay.kill()
			c.lasting(15 * time.Second)
			c.startRelay(name)
		},
		"freeze a relay": func(string) {
			_, relay := c.anyRelay()
			relay.freeze()
			c.lasting(15 * time.Second)
			relay.thaw()
		},
		"cut off a relay": func(string) {
			name, _ := c.anyRelay()
			for _, link := range c.uplinks[name] {
				link.cut(true)
			}
			c.lasting(20 * time.Second)
			for _, link := range c.uplinks[name] {
				link.cut(false)
			}
		},
	}
}

func (c *chaos) anyRelay() (string, *siteRelay) {
	name := fmt.Sprint("r", 1+c.IntN(2))
	return name, c.site.relays[name]
}

// startRelay gives a relay a link of its own to each master.
func (c *chaos) startRelay(name string) {
	if c.uplinks[name] == nil {
		for _, address := range c.profile().Masters {
			c.uplinks[name] = append(c.uplinks[name], newProxyTo(c.t, address))
		}
	}
	var addresses []string
	for _, link := range c.uplinks[name] {
		addresses = append(addresses, link.address)
	}
	c.site.startRelay(name, "--master", strings.Join(addresses, ","))
}

func (c *chaos) slowDown(bitsPerSecond float64, links ...*proxy) {
	for _, link := range links {
		link.slow(bitsPerSecond, 200*time.Millisecond)
	}
	c.lasting(10 * time.Second)
	for _, link := range links {
		link.slow(0, 0)
	}
}

// strike brings about one fault, and names it.
func (c *chaos) strike() string {
	faults := c.otherFaults()
	victim := c.ids[c.IntN(len(c.ids))]
	role := ""
	if c.IntN(2) == 0 {
		faults = c.masterFaults()
		victim = c.awaitLeader()
		role = " the leader"
		if c.IntN(3) == 0 {
			victim = c.followers()[c.IntN(2)]
			role = " a follower"
		}
	}
	fault := slices.Sorted(maps.Keys(faults))[c.IntN(len(faults))]
	c.t.Log(time.Now().Format(time.TimeOnly), fault+role, victim)
	faults[fault](victim)
	return fault + role
}

// beginEcho sends the first minion a file, and has it sent back as a return. The function checks that it is intact.
func (c *chaos) beginEcho() (finish func()) {
	content := fmt.Sprintf("%d %x", c.Uint64(), randomText(150<<10))
	spec := fmt.Sprintf("calls: [{fun: cp.get_file, arg: [f, %q]}, {fun: cmd.run, arg: ['cat %[1]s']}]", c.path("copy"))
	run := c.run("-f", c.write("echo.yaml", "tgt: m001\n"+spec), "--file", c.write("f", content),
		"--gather-job-timeout", "80", "--ping-timeout", "80")
	return func() {
		if got := parse[string](c.t, string(run.record(0).Minions["m001"].Return)); got != content {
			c.t.Errorf("a file of %d bytes came back as %d others", len(content), len(got))
		}
	}
}

// TestChaos runs one batch after another, with a transfer beside each, while faults strike at random.
// No fault outlasts the gather timeout, so every batch must succeed, with all the promises kept.
func TestChaos(t *testing.T) {
	if *chaosTime == 0 {
		t.Skip("it takes minutes; `task chaos` runs it")
	}
	seed := cmp.Or(*chaosSeed, rand.Uint64())
	t.Logf("seed %d", seed)
	ids := names(24)
	c := &chaos{splitCluster: newSplitCluster(t, ids[9:]...), Rand: rand.New(rand.NewPCG(seed, 0)), ids: ids}
	c.link = c.newProxy()
	c.startMinion(ids[0], "--master", c.link.address)
	c.site = c.addSite("east", "m*")
	c.uplinks = map[string][]*proxy{}
	c.startRelay("r1")
	c.startRelay("r2")
	c.site.join(ids[1:9]...)
	c.awaitUp(ids...)
	c.retryQuickly()

	faults := map[string]int{}
	batches := 0
	for end := time.Now().Add(*chaosTime); time.Now().Before(end) && !t.Failed(); batches++ {
		c.awaitUp(ids...)
		// The last is held, so that the batch outlasts the faults. If that one is away at its turn, the batch waits.
		body := `sleep 0.$(($$ % 9)); if [ $BRINE_MINION_ID = m024 ]; then ` + c.held() + "; fi"
		r := c.beginRollout(2+c.IntN(5), body, "--gather-job-timeout", "80", "--wait-for-down", "80")
		finishEcho := c.beginEcho()
		c.awaitMarks(1, 0)
		eventually(t, "both jobs are accepted", func() bool { return len(c.jids()) == 2*(batches+1) })
		for range 1 + c.IntN(4) {
			c.lasting(time.Second)
			faults[c.strike()]++
		}
		c.awaitMarks(len(ids), 0)
		r.finish()
		finishEcho()
		must(t, os.Remove(c.path("marks")))
		must(t, os.Remove(c.path("go-all")))
	}
	c.awaitAllUp()
	c.maintain("backup", "backup.gz", "--data-dir", c.awaitLeader()).expect(0)
	expectMatch(t, c.maintain("verify", "backup.gz").expect(0), fmt.Sprintf("jobs: %d,", 2*batches))
	t.Logf("%d batches, with these faults: %v", batches, faults)
}
