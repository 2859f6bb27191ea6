package core

import (
	"cmp"
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/brine/brine/batch/minheap"
)

var (
	seeds     = flag.Uint64("seeds", 3000, "how many seeds to simulate")
	firstSeed = flag.Uint64("seed", 0, "the first seed; with -seeds 1 its whole story is printed")
)

// TestSimulation runs the real core, with its engines and its recovery, in a world of
// virtual time. Its network drops, repeats, delays and reorders; its masters
// crash, freeze and are deposed; its minions crash, reboot, freeze, lose their
// link and are cloned. The promises are checked after everything that happens.
//
// The journal and the minions are models: see sim_master_test.go and sim_minion_test.go.
func TestSimulation(t *testing.T) {
	simulate(t, "batches", *seeds, newWorld,
		"ok", "failed", "timedout", "interrupted", "down", "skipped", "late", "resent", "joined", "left", "paused",
		"fenced", "expired", "advanced", "passed", "killed", "rebooted", "on failure", "queued", "waiting",
		"prioritized", "blocked", "stopped at not_after")
}

// simulate runs so many worlds, which together must reach some cases and match a recording.
func simulate(t *testing.T, name string, worlds uint64, makeWorld func(uint64, defect) *world, cases ...string) {
	seen, transcript := map[string]int{}, newTranscript()
	for seed := *firstSeed; seed < *firstSeed+worlds; seed++ {
		w := makeWorld(seed, none)
		w.transcript = transcript
		if *seeds == 1 {
			w.trace = t.Logf
		}
		if err := w.run(); err != nil {
			const replay = "go test ./orchestrator/internal/core -run '^%s$' -seeds 1 -seed %d"
			t.Fatalf("seed %d: %v\nreplay it with: "+replay, seed, err, t.Name(), seed)
		}
		for what := range w.oracle.seen {
			seen[what]++
		}
		transcript.endSeed(seed)
	}
	if *firstSeed == 0 {
		transcript.check(t, name)
	}
	t.Logf("seeds that reached each case: %v", seen)
	for _, what := range cases {
		if seen[what] == 0 && *seeds >= 1000 {
			t.Errorf("no seed reached %q", what)
		}
	}
}

// A defect is put into the world on purpose, to show that the checks can fail.
type defect int

const (
	none defect = iota
	actBeforeStoring
	noFence
	ignoreStartBy
	forgetfulLedger
	cleanupAfterDispatch
	laxLimits
)

func TestSimulationCatchesDefects(t *testing.T) {
	expectCaught(t, newWorld, map[defect]string{
		actBeforeStoring: "with no dispatch stored",
		noFence:          "",
		ignoreStartBy:    "after it was written off",
		forgetfulLedger:  "ran twice",
	})
}

func expectCaught(t *testing.T, makeWorld func(uint64, defect) *world, faults map[defect]string) {
	for d, want := range faults {
		caught := false
		for seed := uint64(0); seed < 3000 && !caught; seed++ {
			err := makeWorld(seed, d).run()
			caught = err != nil && strings.Contains(err.Error(), want)
			if caught {
				t.Logf("defect %d, seed %d: %v", d, seed, err)
			}
		}
		if !caught {
			t.Errorf("defect %d was never caught as %q", d, want)
		}
	}
}

func TestSeedReplaysExactly(t *testing.T) {
	story := func(seed uint64) string {
		var out strings.Builder
		w := newWorld(seed, none)
		w.trace = func(format string, args ...any) { fmt.Fprintf(&out, format+"\n", args...) }
		return fmt.Sprint(w.run(), out.String())
	}
	for seed := range uint64(50) {
		if first, second := story(seed), story(seed); first != second {
			t.Fatalf("seed %d went two ways", seed)
		}
	}
}

// The faults last for the storm. After it, every job must end by itself.
const storm, calm = 60 * time.Second, time.Hour

type world struct {
	*rand.Rand
	defect defect
	// mastersOnly spares the minions and the network, so that every target must end ok.
	mastersOnly bool
	trace       func(string, ...any)
	transcript  *transcript

	began, now time.Time
	agenda     *minheap.Heap[happening]
	scheduled  int

	journal simJournal
	masters []*simMaster
	ids     []string
	agents  []*simAgent
	names   int
	jobs    int
	places  int
	oracle  *oracle
	safety  *safety // Nil in a world without policies.
	err     error
}

func newWorld(seed uint64, d defect) *world {
	w := emptyWorld(seed, d)
	w.populate()
	return w
}

func emptyWorld(seed uint64, d defect) *world {
	start := time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)
	w := &world{Rand: rand.New(rand.NewPCG(seed, 0)), defect: d, mastersOnly: seed%4 == 0, began: start, now: start}
	w.agenda = minheap.New(earlier, nil)
	w.oracle = newOracle(w)
	return w
}

func (w *world) populate() {
	for i := range 2 + w.IntN(7) {
		w.ids = append(w.ids, fmt.Sprint("m", i))
		w.addAgent(w.ids[i], nil)
	}
	w.addAgent(balancer, nil)
	w.jobs = 1 + w.IntN(4)
	w.places = 1 + w.IntN(4)
	w.elect()
	for i := range w.jobs {
		w.after(time.Second+w.upTo(storm/3), func() { w.submit(w.newSpec(i)) })
	}
	for range w.IntN(25) {
		w.after(time.Second+w.upTo(storm/2), w.disturb)
	}
}

func (w *world) run() error {
	for w.agenda.Len() > 0 && w.err == nil && w.now.Sub(w.began) < calm {
		next := w.agenda.Pop()
		w.now = next.at
		next.do()
		w.oracle.check()
		w.safety.check()
	}
	w.oracle.checkEnd()
	w.safety.checkEnd()
	return w.err
}

func (w *world) disturb() {
	switch n := w.IntN(20); {
	case n < 8 || w.mastersOnly:
		w.disturbMaster()
	case n < 18:
		w.agents[w.IntN(len(w.agents))].disturb()
	default:
		w.steer()
	}
}

func (w *world) stormy() bool { return w.now.Sub(w.began) < storm }

func (w *world) upTo(d time.Duration) time.Duration { return time.Duration(w.Int64N(int64(d))) }

// send delivers a message once, or in a storm any number of times and in any order.
func (w *world) send(deliver func()) {
	copies, delay := 1, 5*time.Millisecond
	if w.stormy() && !w.mastersOnly {
		copies = []int{0, 0, 2, 1, 1, 1, 1, 1, 1, 1, 1, 1}[w.IntN(12)]
		if w.IntN(10) == 0 {
			delay = 8 * time.Second
		}
	}
	for range copies {
		w.after(w.upTo(delay), deliver)
	}
}

func (w *world) log(format string, args ...any) {
	if w.trace != nil {
		w.trace("%8.3f %s", w.now.Sub(w.began).Seconds(), fmt.Sprintf(format, args...))
	}
}

func (w *world) failf(format string, args ...any) {
	if w.err == nil {
		w.err = fmt.Errorf("at %s: %s", w.now.Sub(w.began), fmt.Sprintf(format, args...))
	}
}

func (w *world) must(err error) {
	if err != nil {
		w.failf("%v", err)
	}
}

func (w *world) after(d time.Duration, do func()) {
	w.scheduled++
	w.agenda.Push(happening{w.now.Add(max(d, 0)), w.scheduled, do})
}

// A freezable puts off all that happens to it while it is frozen.
type freezable struct {
	*world
	thaw time.Time
}

func (f *freezable) awake(do func()) func() {
	return func() {
		if f.thaw.After(f.now) {
			f.after(f.thaw.Sub(f.now), f.awake(do))
		} else {
			do()
		}
	}
}

type happening struct {
	at    time.Time
	order int
	do    func()
}

func earlier(a, b happening) int { return cmp.Or(a.at.Compare(b.at), a.order-b.order) }
