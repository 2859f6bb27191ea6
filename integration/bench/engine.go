package main

import (
	"math/rand/v2"
	"runtime"
	"slices"
	"strconv"
	"time"

	"github.com/brine/brine/batch"
)

func benchEngine(*bench) {
	got := alternate(func() sample { return runEngine(1_000_000) }, func() sample { return runEngine(100_000) })
	compare("The engine alone, 1000000 minions", got[0], got[1], "100000", 12)
}

// runEngine takes a window from its ping to its end. Answers come a little out of order, as they do from a network.
func runEngine(minions int) sample {
	ids := make([]string, minions)
	for i := range ids {
		ids[i] = "minion" + strconv.Itoa(i)
	}
	plan, _ := batch.Spec{Batch: batch.Size(strconv.Itoa(window))}.Plan(ids, batch.Tuning{}, 1)
	random := rand.New(rand.NewPCG(1, 1))
	now := time.Now()
	answer := func(ids []string, tell func(id string)) {
		for some := range slices.Chunk(ids, window) {
			for _, i := range random.Perm(len(some)) {
				tell(some[i])
			}
		}
	}
	runtime.GC()
	return measure(nil, func() {
		w := batch.New(plan, func(_, _ string) batch.Presence { return batch.Present })
		answer(w.Step(now).Ping, func(id string) { w.Heard(now, id) })
		for fx := w.Step(now); !fx.WakeAt.IsZero(); fx = w.Step(now) {
			dispatched := fx.Changes[len(fx.Changes)-1].Minions
			answer(dispatched, func(id string) { w.Return(now, id, batch.Try{}, batch.Zero) })
		}
		if w.Counts()[batch.OK] != minions {
			panic("the engine ended with " + w.Counts().String())
		}
	})
}
