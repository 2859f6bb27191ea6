package main

import (
	"fmt"
	"strings"
	"syscall"
)

// These suites have no yardstick. They fail unless every minion is ok, and are run once.

// benchFlood has 2,000 swarm agents return 64 KiB at once, while one watcher is frozen.
func benchFlood(b *bench) {
	const minions = 2000
	f := b.newFleet()
	f.addSwarms(minions, f.address)
	stalled := f.command("brine", "events")
	ready := must(stalled.StderrPipe())
	b.start(stalled)
	must(ready.Read(make([]byte, 1)))
	check(stalled.Process.Signal(syscall.SIGSTOP))
	before := f.master().memory("VmRSS")
	var peaks []string
	var took sample
	for range 3 {
		took = f.run("*", "test.echo", strings.Repeat("x", 64<<10))
		peaks = append(peaks, fmt.Sprintf("%.0f", f.master().memory("VmHWM")))
	}
	report("2000 returns of 64 KiB at once, three times, with a frozen watcher",
		fmt.Sprintf("the last in %s; the master's RSS from %.0f MiB to peaks of %s",
			took, before, strings.Join(peaks, ", ")), "", 0, 0)
}
