package main

import (
	"fmt"
	"sync"
	"time"
)

// benchManyJobs uses 100 swarm agents, and the client in this process.
func benchManyJobs(b *bench) {
	newFleet := func() *fleet {
		f := b.newFleet()
		f.addSwarms(100, f.address)
		return f
	}
	atOnce := func(f *fleet, jobs int) sample {
		return measure(f.daemons, func() {
			var all sync.WaitGroup
			for i := range jobs {
				all.Go(func() { f.ping(fmt.Sprintf("s0-%03d", i%100+1)) })
			}
			all.Wait()
		}).per(jobs)
	}
	many, few := newFleet(), newFleet()
	got := alternate(func() sample { return atOnce(many, 1000) }, func() sample { return atOnce(many, 100) })
	compare("Each of 1000 small jobs at once", got[0], got[1], "each of 100", 1.5)

	for stored := (1 + trials) * 1100; stored < 10_000; stored += 100 {
		atOnce(many, 100)
	}
	atOnce(few, 1000)
	time.Sleep(5 * time.Second) // For the jobs to leave memory, so that the list is read from the journal.
	list := func(f *fleet) func() sample {
		return func() sample { return measure(f.daemons, func() { finish(f.command("brine", "jobs", "list")) }) }
	}
	got = alternate(list(many), list(few))
	compare("`jobs list` with 10000 stored", got[0], got[1], "with 1000", 1.5)
}
