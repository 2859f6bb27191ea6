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

// benchCluster runs one batch over swarm agents on three masters, and kills the leader half way.
func benchCluster(b *bench) {
	n := *clusterFleet
	key := filepath.Join(b.dir, "cluster.pem")
	finish((&fleet{bench: b}).command("brine-master", "keygen", key))
	routes := []string{freeAddress(), freeAddress(), freeAddress()}
	// On shared cores, the lost master's minions take longer to reconnect than the default grace.
	config := filepath.Join(b.dir, "master.yaml")
	check(os.WriteFile(config, []byte("{reconnect_grace: 5m, batch_presence_ping_timeout: 1m}"), 0o600))
	var masters []*fleet
	var addresses []string
	for i, route := range routes {
		masters = append(masters, b.newFleet("--config", config, "--name", strconv.Itoa(i),
			"--cluster-key", key, "--cluster-listen", route, "--peers", strings.Join(routes, ",")))
		addresses = append(addresses, masters[i].address)
	}
	f := masters[0]
	f.awaitUp(0)
	joined := measure(nil, func() { f.addSwarms(n, strings.Join(addresses, ",")) }).wall
	daemons := append(slices.Clone(f.daemons), masters[1].master(), masters[2].master())
	run := func(each func(client.Update) error) {
		spec := batch.Spec{
			Target: batch.Target{"*"},
			Batch:  batch.Size(strconv.Itoa(window)),
			Call:   batch.Call{Fun: "test.ping"},
		}
		job := must(f.client.Submit(context.Background(), spec))
		if record := must(f.client.Watch(context.Background(), job.JID, each)); record.Counts[batch.OK] != n {
			panic("the batch ended with " + record.Counts.String())
		}
	}
	calm := measure(daemons, func() { run(nil) })
	leader := masters[must(strconv.Atoi(f.awaitUp(n).Leader))].master()
	report(fmt.Sprintf("Three masters, %d minions, `-b %d test.ping`", n, window),
		fmt.Sprintf("%s; enrolled in %s; the leader has %.0f MiB RSS",
			calm, round(joined), leader.memory("VmRSS")), "", 0, 0)

	var last time.Time
	var gap time.Duration
	began, killed := time.Now(), false
	run(func(u client.Update) error {
		if _, topic := u.Event.Job(); topic == bus.TopicReturn {
			if killed {
				gap = max(gap, time.Since(last))
			}
			last = time.Now()
		}
		if !killed && u.Record.Counts[batch.OK] >= n/2 {
			leader.signal(syscall.SIGKILL)
			killed = true
		}
		return nil
	})
	report("The same, with the leader killed half way",
		fmt.Sprintf("%s, with a gap of %s; all ok", round(time.Since(began)), round(gap)), "", 0, 0)
}
