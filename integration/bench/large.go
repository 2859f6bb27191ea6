package main

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/brine/brine/bus"
)

const window = 200

// benchLargeFleet uses swarm agents.
func benchLargeFleet(b *bench) {
	n := *largeFleet
	large := b.newFleet()
	tenth := b.newFleet()
	bare := b.newBareFleet(n)
	large.addSwarms(n, large.address)
	tenth.addSwarms(n/10, tenth.address)
	bare.connect()
	var sizes []float64
	batch := func(f *fleet) sample { return f.run("-b", strconv.Itoa(window), "*", "test.ping") }
	largeBatch := func() sample {
		defer func() { sizes = append(sizes, large.master().memory("VmRSS")) }()
		return batch(large)
	}
	bareBatch := func() sample { return measure(bare.daemons, func() { bare.order("batch") }) }
	got := alternate(largeBatch, bareBatch, func() sample { return batch(tenth) })
	compare(fmt.Sprintf("`-b %d test.ping` on %d", window, n), got[0], got[1],
		"a bare ping round and window round", 2.5)
	compare("The same", got[0], got[2], fmt.Sprint("on ", n/10), 12)

	for len(sizes) < 20 {
		largeBatch()
		bareBatch()
	}
	floor := bare.daemons[0].memory("VmRSS")
	report("The master after 20 such batches", fmt.Sprintf("%.0f MiB RSS", sizes[19]),
		fmt.Sprintf("the bare server: %.0f MiB", floor), sizes[19]/floor, 2)
	for len(sizes) < 40 {
		largeBatch()
	}
	report("The master after 40",
		fmt.Sprintf("%.0f MiB RSS (after 5, 10 and 30: %.0f, %.0f, %.0f)", sizes[39], sizes[4], sizes[9], sizes[29]),
		"after 20", sizes[39]/sizes[19], 0)
	report(fmt.Sprint("The master of ", n/10), fmt.Sprintf("%.0f MiB RSS", tenth.master().memory("VmRSS")), "", 0, 0)

	benchPingUnderLoad(large, func() { batch(large) })
	benchRestart(large, bare)
}

// benchPingUnderLoad times one job after another through the client, from its submission to its end.
func benchPingUnderLoad(f *fleet, batch func()) {
	id := must(f.client.Match(context.Background(), bus.MatchRequest{Target: []string{"*"}})).Items[0]
	pings := func(while func()) string {
		var times []time.Duration
		done := make(chan struct{})
		go func() {
			defer close(done)
			while()
		}()
		for {
			select {
			case <-done:
				return fmt.Sprintf("p50 %s, p99 %s, of %d",
					round(percentile(times, 50)), round(percentile(times, 99)), len(times))
			case <-time.After(10 * time.Millisecond):
				times = append(times, measure(nil, func() { f.ping(id) }).wall)
			}
		}
	}
	busy := pings(func() {
		for range trials {
			batch()
		}
	})
	idle := pings(func() { time.Sleep(5 * time.Second) })
	report("A one-minion ping during such batches", busy, "when idle: "+idle, 0, 0)
}

// benchRestart times from the start of a killed master until every minion is up.
func benchRestart(f *fleet, bare *bareFleet) {
	got := alternate(func() sample {
		before := cpuOf(f.daemons[1:])
		f.master().kill()
		s := measure(nil, func() {
			f.startMaster()
			f.awaitUp(bare.size)
		})
		return sample{s.wall, s.cpu + cpuOf(f.daemons) - before}
	}, func() sample {
		for _, p := range bare.daemons {
			p.kill()
		}
		s := measure(nil, func() {
			bare.startServer()
			bare.connect()
		})
		return sample{s.wall, s.cpu + cpuOf(bare.daemons)}
	})
	compare(fmt.Sprint(bare.size, " back after a restart"), got[0], got[1], "the bare server connects them", 3)
}
