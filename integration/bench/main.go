// Command bench measures Brine beside a yardstick for each kind of work, on
// this machine, over loopback, with TLS, per-minion keys and the synced journal on.
//
//	go run ./integration/bench [SUITE...]
//
// The two sides of a row take turns, and each figure is the median of five.
// CPU time is that of every process on its side. It needs Linux, and installs
// nothing: a row whose yardstick is not on the PATH is reported as not measured.
package main

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
)

var suites = []struct {
	name string
	run  func(*bench)
}{
	{"engine", benchEngine},
	{"small", benchSmallFleet},
	{"peers", benchPeers},
	{"jobs", benchManyJobs},
	{"history", benchHistory},
	{"queue", benchQueue},
	{"exclusive", benchExclusive},
	{"flow", benchFlow},
	{"schedules", benchSchedules},
	{"triggers", benchTriggers},
	{"large", benchLargeFleet},
	{"restart", benchRestart},
	{"templates", benchTemplates},
	{"policies", benchPolicies},
	{"churn", benchChurn},
	{"flood", benchFlood},
	{"bulk", benchBulk},
	{"cluster", benchCluster},
	{"sites", benchSites},
	{"soak", benchSoak},
}

// onlyByName is the suite that is too long to run with the others.
const onlyByName = "soak"

var (
	largeFleet   = flag.Int("minions", 10_000, "the size of the large fleet")
	clusterFleet = flag.Int("cluster-minions", 5000, "the size of the fleet of three masters")
	siteFleet    = flag.Int("site-minions", 10_000, "the size of the fleet behind ten relays")
)

// A bench is one suite's folder and processes.
type bench struct {
	bin, dir  string
	mu        sync.Mutex // An interrupt stops the processes from another goroutine.
	processes []*process
}

func main() {
	if len(os.Args) > 1 && bareRoles[os.Args[1]] != nil {
		bareRoles[os.Args[1]](os.Args[2:])
		return
	}
	flag.Parse()
	var names []string
	for _, suite := range suites {
		names = append(names, suite.name)
	}
	for _, name := range flag.Args() {
		if !slices.Contains(names, name) {
			fmt.Fprintf(os.Stderr, "bench: there is no suite %q; name some of %v, or none for all but %s\n",
				name, names, onlyByName)
			os.Exit(64)
		}
	}
	root := must(os.MkdirTemp("", "brine-bench-"))
	defer func() { _ = os.RemoveAll(root) }()
	var current atomic.Pointer[bench]
	go func() {
		interrupts := make(chan os.Signal, 1)
		signal.Notify(interrupts, os.Interrupt, syscall.SIGTERM)
		<-interrupts
		if b := current.Load(); b != nil {
			b.killAll()
		}
		_ = os.RemoveAll(root)
		os.Exit(130)
	}()
	const module = "github.com/brine/brine"
	build := exec.Command("go", "build", "-tags", "grpcnotrace", "-o", root,
		module+"/cmd/...", module+"/integration/swarm")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	build.Stderr = os.Stderr
	check(build.Run())

	fmt.Printf("%s on %d cores\n\n", runtime.Version(), runtime.NumCPU())
	fmt.Println("| Work | Brine | Yardstick | Ratio | Target |\n|---|---|---|---|---|")
	for _, suite := range suites {
		if flag.NArg() == 0 && suite.name != onlyByName || slices.Contains(flag.Args(), suite.name) {
			b := &bench{bin: root, dir: must(os.MkdirTemp(root, suite.name))}
			current.Store(b)
			func() {
				defer b.stopAll()
				suite.run(b)
			}()
		}
	}
}

// A benchmark that goes wrong has no figure to give, so it stops.
func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func report(work, brine, yardstick string, ratio, target float64) {
	verdict, times := "", ""
	if ratio > 0 {
		times = fmt.Sprintf("%.2f", ratio)
	}
	if target > 0 {
		verdict = fmt.Sprintf("%g: %s", target, map[bool]string{true: "met", false: "MISSED"}[ratio <= target])
	}
	fmt.Printf("| %s | %s | %s | %s | %s |\n",
		work, brine, cmp.Or(yardstick, "-"), cmp.Or(times, "-"), cmp.Or(verdict, "-"))
}

// tool finds a yardstick's program, or says that its row is not measured.
func tool(name, how, work string) (path string, found bool) {
	path, err := exec.LookPath(name)
	if err != nil {
		report(work, "not measured", fmt.Sprintf("%s is missing: `%s`", name, how), 0, 0)
	}
	return path, err == nil
}
