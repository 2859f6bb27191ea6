package main

import (
	"fmt"
	"strings"
	"syscall"
)

const floodBytes = 64 << 10

// benchFlood has 2,000 swarm agents get and return 64 KiB at once, while one watcher is frozen.
// The bare fleet carries the same bytes out and back, and neither parses, stores nor shows them.
func benchFlood(b *bench) {
	const minions, mostGrowth = 2000, 200
	f := b.newFleet()
	f.addSwarms(minions, f.address)
	bare := b.newBareFleet(minions)
	bare.connect()
	stalled := f.command("brine", "events")
	ready := must(stalled.StderrPipe())
	b.start(stalled)
	must(ready.Read(make([]byte, 1)))
	check(stalled.Process.Signal(syscall.SIGSTOP))
	before := f.master().memory("VmRSS")
	got := alternate(
		func() sample { return f.run("*", "test.echo", strings.Repeat("x", floodBytes)) },
		func() sample { return measure(bare.daemons, func() { bare.order("flood") }) })
	compare("2000 returns of 64 KiB at once, with a frozen watcher", got[0], got[1], "bare NATS", 2)
	growth := f.master().memory("VmHWM") - before
	report("The master's peak in all those rounds", fmt.Sprintf("%.0f MiB above %.0f MiB", growth, before),
		fmt.Sprintf("the limit: %d MiB", mostGrowth), growth/mostGrowth, 1)
}
