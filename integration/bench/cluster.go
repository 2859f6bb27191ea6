package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/bus/client"
)

// A cluster is three masters. Its fleet is that of the first.
type cluster struct {
	*fleet
	masters   []*fleet
	addresses []string
}

func (b *bench) newCluster(flags ...string) *cluster {
	key := filepath.Join(b.dir, "cluster.pem")
	finish((&fleet{bench: b}).command("brine-master", "keygen", key))
	routes := []string{freeAddress(), freeAddress(), freeAddress()}
	c := new(cluster)
	for i, route := range routes {
		own := []string{
			"--name", strconv.Itoa(i), "--cluster-key", key,
			"--cluster-listen", route, "--peers", strings.Join(routes, ","),
		}
		c.masters = append(c.masters, b.newFleet(slices.Concat(flags, own)...))
		c.addresses = append(c.addresses, c.masters[i].address)
	}
	c.fleet = c.masters[0]
	c.awaitUp(0)
	return c
}

func (c *cluster) leader(minions int) *process {
	return c.masters[must(strconv.Atoi(c.awaitUp(minions).Leader))].master()
}

// pingAll panics unless so many minions are ok.
func (c *cluster) pingAll(minions, window int, each func(client.Update) error) sample {
	spec := batch.Spec{
		Target: batch.Target{"*"},
		Batch:  batch.Size(strconv.Itoa(window)),
		Call:   batch.Call{Fun: "test.ping"},
	}
	return measure(append(slices.Clone(c.daemons), c.masters[1].master(), c.masters[2].master()), func() {
		job := must(c.client.Submit(context.Background(), spec))
		if record := must(c.client.Watch(context.Background(), job.JID, each)); record.Counts[batch.OK] != minions {
			panic("the batch ended with " + record.Counts.String())
		}
	})
}

// killLeaderHalfWay returns how long a batch takes so, and the longest gap between its returns.
// That is by the masters' own stamps, since a watcher that reads the journal gets returns in bursts.
func (c *cluster) killLeaderHalfWay(minions, window int) (took, gap time.Duration) {
	leader := c.leader(minions)
	var last *bus.Record
	killed := false
	began := time.Now()
	c.pingAll(minions, window, func(u client.Update) error {
		last = u.Record
		if !killed && u.Record.Counts[batch.OK] >= minions/2 {
			leader.signal(syscall.SIGKILL)
			killed = true
		}
		return nil
	})
	took = time.Since(began)
	var ends []time.Time
	for _, m := range last.Minions {
		ends = append(ends, m.Ended.Time)
	}
	slices.SortFunc(ends, time.Time.Compare)
	for i := 1; i < len(ends); i++ {
		gap = max(gap, ends[i].Sub(ends[i-1]))
	}
	return took, gap
}

// benchCluster runs one batch over swarm agents on three masters, and kills the leader half way.
func benchCluster(b *bench) {
	n := *clusterFleet
	c := b.newCluster()
	joined := measure(nil, func() { c.addSwarms(n, strings.Join(c.addresses, ",")) }).wall
	calm := c.pingAll(n, window, nil)
	report(fmt.Sprintf("Three masters, %d minions, `-b %d test.ping`", n, window),
		fmt.Sprintf("%s; enrolled in %s; the leader has %.0f MiB RSS",
			calm, round(joined), c.leader(n).memory("VmRSS")), "", 0, 0)
	took, gap := c.killLeaderHalfWay(n, window)
	report("The same, with the leader killed half way",
		fmt.Sprintf("%s, with a gap of %s; all ok", round(took), round(gap)), "", 0, 0)
}

// benchSites has light agents behind ten relays. The yardstick is the first site alone.
func benchSites(b *bench) {
	const sites, window = 10, 2000
	each := *siteFleet / sites
	c := b.newCluster()
	idle := c.leader(0).memory("VmRSS")
	var enrolled []time.Duration
	var relay *process
	var alone sample
	for site := range sites {
		enrolled = append(enrolled, measure(nil, func() {
			relay = c.addSite(site, each)
			c.awaitUp((site + 1) * each)
		}).wall)
		fmt.Fprintf(os.Stderr, "Site %d has enrolled in %s\n", site+1, round(enrolled[site]))
		if site == 0 {
			c.pingAll(each, window, nil)
			alone = c.pingAll(each, window, nil)
		}
	}
	n := sites * each
	var total time.Duration
	for _, took := range enrolled {
		total += took
	}
	report(fmt.Sprintf("%d minions enrol behind %d relays", n, sites), round(total).String(),
		fmt.Sprintf("the first %d: %s", each, round(enrolled[0])), float64(total)/float64(enrolled[0]), 0)

	reportMemory := func(when string) {
		rss := c.leader(n).memory("VmRSS")
		perMinion := (rss - idle) * 1024 / float64(n)
		report("The leader's memory "+when, fmt.Sprintf("%.0f MiB, or %.1f KiB a minion", rss, perMinion),
			"10 KiB a minion", perMinion/10, 1)
	}
	reportMemory("then")
	c.pingAll(n, window, nil)
	all := c.pingAll(n, window, nil)
	report(fmt.Sprintf("`-b %d test.ping` on all", window), all.String(),
		fmt.Sprintf("on %d: %s", each, alone), float64(all.wall)/float64(alone.wall), sites)
	reportMemory("after two of those")
	report(fmt.Sprintf("A relay with %d minions", each), fmt.Sprintf("%.0f MiB", relay.memory("VmRSS")), "", 0, 0)
	took, gap := c.killLeaderHalfWay(n, window)
	report("The same batch, with the leader killed half way",
		fmt.Sprintf("%s, with a gap of %s; all ok", round(took), round(gap)), "15 s", gap.Seconds()/15, 1)
}

// addSite returns its relay. The sites begin with different masters.
func (c *cluster) addSite(number, minions int) *process {
	name := fmt.Sprint("site", number)
	file := filepath.Join(c.dir, name+".yaml")
	finish(c.command("brine", "sites", "add", name, "--id", name+"-*", "--site-out", file))
	request := bus.TokenRequest{Uses: batch.Count(minions), Terms: &bus.TokenTerms{Site: name}}
	token := must(c.client.NewToken(context.Background(), request))
	first := number % len(c.addresses)
	address := freeAddress()
	relay := c.start(c.command("brine-relay", "--site", file, "--listen", address,
		"--data-dir", filepath.Join(c.dir, name),
		"--master", strings.Join(slices.Concat(c.addresses[first:], c.addresses[:first]), ",")))
	swarm := c.command("swarm", "--light", "--master", address, "--minions", fmt.Sprint(minions), "--prefix", name+"-")
	swarm.Env = append(swarm.Env, "BRINE_TOKEN="+token.Token)
	c.daemons = append(c.daemons, relay, c.start(swarm))
	return relay
}
