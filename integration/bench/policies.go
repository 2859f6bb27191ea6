package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
)

const (
	policyJobs = 100
	rackSize   = 20
)

// policies returns ten for the whole fleet, and ninety that are each for one row of racks.
// The jobs want twice as many slots as the tightest allows, and each job crosses many rows.
func policies() string {
	const policy = "---\n{kind: policy, name: p%d, tgt: '%s', max_unavailable: {total: %d%%, per: {rack: 2}}, " +
		"windows: [{cron: '* * * * *', for: 1h}]}\n"
	var text strings.Builder
	for i := range 100 {
		if i < 10 {
			fmt.Fprintf(&text, policy, i, "G@kernel:*", 5+i)
		} else {
			fmt.Fprintf(&text, policy, i, fmt.Sprint("G@row:", i-10), 10)
		}
	}
	return text.String()
}

// benchPolicies uses the cheapest function that a policy binds, so that the policies' own cost shows.
func benchPolicies(b *bench) {
	ctx := context.Background()
	f := b.newFleet()
	f.addSwarms(*largeFleet, f.address)
	pins := []byte("id,rack,row\n")
	for i, m := range must(f.client.Minions(ctx, bus.MinionsRequest{})).Items {
		pins = fmt.Appendf(pins, "%s,%d,%d\n", m.ID, i/rackSize, i/rackSize%90)
	}
	path := filepath.Join(f.dir, "pins.csv")
	check(os.WriteFile(path, pins, 0o600))
	finish(f.command("brine", "minions", "pin", "--file", path))

	masterCPU := map[bool][]time.Duration{}
	side := func(bound bool) func() sample {
		return func() sample {
			if bound {
				f.apply(policies())
			} else {
				f.apply("{kind: nodegroup, name: all, tgt: '*'}", "--prune")
			}
			before := f.master().cpu()
			s := measure(f.daemons, func() {
				if waited := f.runSlices(); waited != bound {
					panic(fmt.Sprintf("with policies: %t; a job has waited for room: %t", bound, waited))
				}
			})
			masterCPU[bound] = append(masterCPU[bound], f.master().cpu()-before)
			return s
		}
	}
	got := alternate(side(true), side(false))
	work := fmt.Sprintf("%d jobs under 100 policies on %d minions", policyJobs, *largeFleet)
	compare(work, got[0], got[1], "under none", 2)
	with, without := percentile(masterCPU[true][1:], 50), percentile(masterCPU[false][1:], 50)
	report("The master's CPU in that", round(with).String(), round(without).String(), float64(with)/float64(without), 2)
}

// runSlices runs a job on each hundredth of the fleet, all at once, and reports whether any has waited for room.
func (f *fleet) runSlices() (waited bool) {
	ctx := context.Background()
	var submitters sync.WaitGroup
	for i := range policyJobs {
		spec := batch.Spec{Target: batch.Target{fmt.Sprintf("*%02d", i)}, Batch: "10%"}
		spec.Call = batch.Call{Fun: "test.sleep", Arg: []any{0}}
		submitters.Go(func() { must(f.client.Submit(ctx, spec)) })
	}
	submitters.Wait()
	await("all have ended", func() bool {
		unfinished := must(f.client.FindJobs(ctx, bus.ListRequest{Unfinished: true, Limit: policyJobs}))
		for _, job := range unfinished {
			waited = waited || job.ReasonCode == batch.ReasonWaitingForRoom
		}
		return len(unfinished) == 0
	})
	done := 0
	for _, job := range must(f.client.Jobs(ctx, policyJobs)) {
		done += job.Counts[batch.OK]
	}
	if done != *largeFleet {
		panic(fmt.Sprintf("%d minions are ok", done))
	}
	return waited
}
