package main

import (
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"time"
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
	batch := func(f *fleet) sample { return f.run("-b", strconv.Itoa(window), "s*", "test.ping") }
	largeBatch := func() sample {
		defer func() { sizes = append(sizes, large.master().memory("VmRSS")) }()
		return batch(large)
	}
	bareBatch := func() sample { return measure(bare.daemons, func() { bare.order("batch") }) }
	got := alternate(largeBatch, bareBatch, func() sample { return batch(tenth) })
	compare(fmt.Sprintf("`-b %d test.ping` on %d", window, n), got[0], got[1],
		"a bare ping round and window round", 1.5)
	compare("The same", got[0], got[2], fmt.Sprint("on ", n/10), 12)

	withGarbage := bare.daemons[0].memory("VmRSS")
	bare.order("collect")
	floor := bare.daemons[0].memory("VmRSS")
	for len(sizes) < 30 {
		largeBatch()
	}
	peak := slices.Max(sizes)
	report("The master at its largest, in 30 such batches", fmt.Sprintf("%.0f MiB RSS", peak),
		fmt.Sprintf("the bare server once its garbage is collected: %.0f MiB (%.0f before)", floor, withGarbage),
		peak/floor, 2)
	fifth := slices.Max(sizes[:5])
	report("The same", fmt.Sprintf("%.0f MiB RSS", peak),
		fmt.Sprintf("in the first five: %.0f MiB", fifth), peak/fifth, 1.03)
	report(fmt.Sprint("The master of ", n/10), fmt.Sprintf("%.0f MiB RSS", tenth.master().memory("VmRSS")), "", 0, 0)

	benchPingUnderLoad(large, n, func() { batch(large) })
}

// benchPingUnderLoad times one job after another through the client, from its submission to its end.
// Its minion is a process of its own, since a swarm's agent would wait for the rest of its swarm.
func benchPingUnderLoad(f *fleet, agents int, batch func()) {
	const id, batches = "lone", 15
	f.start(f.command("brine-minion", "--master", f.address, "--id", id, "--data-dir", filepath.Join(f.dir, id)))
	f.awaitUp(agents + 1)
	pings := func(while func()) (times []time.Duration) {
		done := make(chan struct{})
		go func() {
			defer close(done)
			while()
		}()
		for {
			select {
			case <-done:
				return times
			case <-time.After(10 * time.Millisecond):
				times = append(times, measure(nil, func() { f.ping(id) }).wall)
			}
		}
	}
	describe := func(times []time.Duration) string {
		p50, p99 := round(percentile(times, 50)), round(percentile(times, 99))
		return fmt.Sprintf("p50 %s, p99 %s, of %d", p50, p99, len(times))
	}
	busy := pings(func() {
		for range batches {
			batch()
		}
	})
	idle := pings(func() { time.Sleep(10 * time.Second) })
	report("A one-minion ping during such batches", describe(busy), "when idle: "+describe(idle),
		float64(percentile(busy, 99))/float64(percentile(idle, 99)), 5)
}

// benchRestart times from the start of a killed master until every minion is up.
func benchRestart(b *bench) {
	f := b.newFleet()
	f.addSwarms(*largeFleet, f.address)
	bare := b.newBareFleet(*largeFleet)
	bare.connect()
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
