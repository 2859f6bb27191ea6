package integration

import (
	"flag"
	"math/rand/v2"
	"os"
	"slices"
	"testing"
	"time"
)

var (
	chaosTime = flag.Duration("chaos", 0, "run TestChaos for this long")
	chaosSeed = flag.Uint64("chaos-seed", 0, "choose its faults with this seed, in place of a random one")
)

// TestChaos runs one batch after another while masters and minions are killed,
// stopped, frozen and cut off at random. No fault outlasts the gather timeout,
// so every batch must succeed, with all the promises kept.
func TestChaos(t *testing.T) {
	if *chaosTime == 0 {
		t.Skip("it takes minutes; `task chaos` runs it")
	}
	seed := *chaosSeed
	if seed == 0 {
		seed = rand.Uint64()
	}
	t.Logf("seed %d", seed)
	random := rand.New(rand.NewPCG(seed, 0))
	ids := names(24)
	c := newCluster(t, ids[1:]...)
	link := c.newProxy()
	c.startMinion(ids[0], "--master", link.address)
	c.awaitUp(ids...)
	c.retryQuickly()
	lasting := func(most time.Duration) { time.Sleep(time.Duration(random.Int64N(int64(most)))) }

	faults, batches := map[string]int{}, 0
	for end := time.Now().Add(*chaosTime); time.Now().Before(end) && !t.Failed(); batches++ {
		c.awaitUp(ids...)
		// The last is held, so that a minion which is away at its turn can still join.
		body := `sleep 0.$(($$ % 9)); if [ $BRINE_MINION_ID = m024 ]; then ` + c.held() + "; fi"
		r := c.beginRollout(2+random.IntN(5), body, "--gather-job-timeout", "80")
		c.awaitMarks(1, 0)
		for range 1 + random.IntN(4) {
			lasting(time.Second)
			master := c.awaitLeader()
			id := ids[random.IntN(len(ids))]
			role := "leader"
			if random.IntN(3) == 0 {
				role = "follower"
				master = c.followers()[random.IntN(2)]
			}
			choices := []string{
				"kill " + role, "stop " + role, "freeze " + role,
				"kill all masters", "kill agent", "freeze agent", "cut link",
			}
			fault := choices[random.IntN(len(choices))]
			t.Log(time.Now().Format(time.TimeOnly), fault, master, id)
			faults[fault]++
			switch fault {
			case "kill " + role:
				c.masters[master].kill()
				lasting(10 * time.Second)
				c.startMember(master)
			case "stop " + role:
				c.masters[master].stop()
				lasting(10 * time.Second)
				c.startMember(master)
			case "freeze " + role:
				c.masters[master].freeze()
				lasting(15 * time.Second)
				c.masters[master].thaw()
			case "kill all masters":
				for _, name := range c.names {
					c.masters[name].kill()
				}
				for _, name := range c.names {
					c.startMember(name)
				}
			case "kill agent":
				c.minions[id].kill()
				lasting(2 * time.Second)
				c.startMinion(id, slices.Clone(c.minions[id].cmd.Args[1:])...)
			case "freeze agent":
				c.minions[id].freeze()
				lasting(5 * time.Second)
				c.minions[id].thaw()
			default:
				link.cut(true)
				lasting(3 * time.Second)
				link.cut(false)
			}
		}
		c.awaitMarks(len(ids), 0)
		r.finish()
		must(t, os.Remove(c.path("marks")))
		must(t, os.Remove(c.path("go-all")))
	}
	t.Logf("%d batches, with these faults: %v", batches, faults)
}
