package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nkeys"
)

// benchSmallFleet uses 50 real minion processes.
func benchSmallFleet(b *bench) {
	f := b.newFleet()
	f.addMinions(50)
	benchCommands(f)
	benchStragglers(f)
	benchOnePing(f)
	benchIdleMinion(f)
}

// quietTime is long enough for a minion to dismiss its supervisors and give its memory back, as after a quiet hour.
const quietTime = 16 * time.Second

func benchCommands(f *fleet) {
	const work = "`-b 10 cmd.run true` on 50 minion processes"
	pdsh, found := tool("pdsh", "apt-get install pdsh", work)
	if !found {
		return
	}
	byBrine := func() sample { return f.run("-b", "10", "*", "cmd.run", "true") }
	byPdsh := func() sample {
		return measure(nil, func() { finish(exec.Command(pdsh, "-R", "exec", "-f", "10", "-w", "m[01-50]", "true")) })
	}
	got := alternate(func() sample {
		time.Sleep(quietTime)
		return byBrine()
	}, byPdsh, byBrine)
	compare(work+", the first after a quiet time", got[0], got[1], "`pdsh -R exec -f 10`", 1)
	compare("The same, straight after another", got[2], got[1], "the same", 1)
}

// benchStragglers is timed by marks that the commands write. Every tenth minion is slow.
func benchStragglers(f *fleet) {
	slots := make([]time.Duration, 10)
	for i := 1; i <= 50; i++ {
		takes := 200 * time.Millisecond
		if i%10 == 0 {
			takes = 3 * time.Second
		}
		slots[slices.Index(slots, slices.Min(slots))] += takes
	}
	marks := filepath.Join(f.dir, "marks")
	script := strings.ReplaceAll(`MARK; case $BRINE_MINION_ID in *0) sleep 3;; *) sleep 0.2;; esac; MARK`,
		"MARK", "date +%s%N >>"+marks)
	got := alternate(func() sample {
		s := f.run("-b", "10", "*", "cmd.run", script)
		var times []time.Duration
		for line := range strings.Lines(string(must(os.ReadFile(marks)))) {
			times = append(times, must(time.ParseDuration(strings.TrimSpace(line)+"ns")))
		}
		check(os.Remove(marks))
		return sample{slices.Max(times) - slices.Min(times), s.cpu}
	})[0]
	ideal := slices.Max(slots)
	report("45 sleep 0.2 s and 5 sleep 3 s, `-b 10`", got.String(), "the ideal schedule: "+ideal.String(),
		float64(got.wall)/float64(ideal), 1.02)
}

func benchOnePing(f *fleet) {
	const work, repeats = "`test.ping` on one minion", 20
	nats, found := tool("nats", "go install github.com/nats-io/natscli/nats@v0.5.0", work)
	if !found {
		return
	}
	bare := f.newBareFleet(0)
	key := filepath.Join(f.dir, "user.nk")
	check(os.WriteFile(key, must(must(nkeys.CreateUser()).Seed()), 0o600))
	repeat := func(daemons []*process, command func() *exec.Cmd) func() sample {
		return func() sample {
			return measure(daemons, func() {
				for range repeats {
					finish(command())
				}
			}).per(repeats)
		}
	}
	got := alternate(
		repeat(f.daemons[:2], func() *exec.Cmd { return f.command("brine", "run", "m01", "test.ping") }),
		repeat(bare.daemons, func() *exec.Cmd {
			cmd := exec.Command(nats, "--no-context", "-s", "tls://"+bare.address, "--tlsca", bare.keyFile,
				"--nkey", key, "request", "echo", "ping")
			cmd.Env = append(os.Environ(), "XDG_CONFIG_HOME="+f.dir)
			return cmd
		}))
	compare(work, got[0], got[1], "`nats request`", 1)
}

func benchIdleMinion(f *fleet) {
	const calls, idle = 200, 20 * time.Second
	for range calls {
		f.run("m0[1-5]", "cmd.run", "echo hello")
	}
	minions := f.daemons[1:6]
	time.Sleep(15 * time.Second) // A minion shrinks within ten.
	before := cpuOf(minions)
	time.Sleep(idle)
	if children := childrenOf(minions); len(children) > 0 {
		panic(fmt.Sprint("idle minions still have the processes ", children))
	}
	var sizes, own []float64
	for _, minion := range minions {
		sizes = append(sizes, minion.memory("VmRSS"))
		own = append(own, minion.memory("RssAnon"))
	}
	slices.Sort(sizes)
	slices.Sort(own)
	percent := 100 * float64(cpuOf(minions)-before) / float64(idle) / 5
	report(fmt.Sprintf("An idle minion after %d calls", calls),
		fmt.Sprintf("%.1f MiB RSS (%.1f not of its program file), %.3f%% of a core", sizes[2], own[2], percent),
		"the limit: 16 MiB", sizes[2]/16, 1)
}
