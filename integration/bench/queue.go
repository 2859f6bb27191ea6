package main

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
)

// benchQueue lines jobs up behind one lock, and then lets them run one after another, on 100 swarm agents.
func benchQueue(b *bench) {
	ctx := context.Background()
	f := b.newFleet()
	f.addSwarms(100, f.address)
	submit := func(spec batch.Spec) string {
		spec.Locks = []batch.Lock{"one"}
		return must(f.client.Submit(ctx, spec)).JID
	}
	var holder string
	fill := func(jobs int) func() sample {
		return func() sample {
			// It waits for a minion that does not exist, and so keeps the lock.
			holder = submit(batch.Spec{
				Target: batch.Target{"absent"}, TargetType: "list", Call: batch.Call{Fun: "test.ping"}, Rules: batch.Rules{WaitForDown: batch.Duration(time.Hour)},
			})
			return measure(f.daemons, func() {
				var all errgroup.Group
				all.SetLimit(50)
				for i := range jobs {
					all.Go(func() error {
						submit(batch.Spec{Target: batch.Target{fmt.Sprintf("s0-%03d", i%100+1)}, Call: batch.Call{Fun: "test.echo", Arg: []any{i}}})
						return nil
					})
				}
				check(all.Wait())
			}).per(jobs)
		}
	}
	empty := func(jobs int) func() sample {
		return func() sample {
			queue := must(f.client.Queue(ctx)).Items
			if len(queue) != jobs+1 {
				panic(fmt.Sprint(len(queue), " jobs are in the queue"))
			}
			s := measure(f.daemons, func() {
				must(f.client.Cancel(ctx, holder))
				must(f.client.Watch(ctx, queue[jobs].JID, nil))
			})
			bad := must(f.client.FindJobs(ctx, bus.ListRequest{After: holder, Status: []batch.Status{batch.StatusError, batch.StatusWaiting, batch.StatusQueued}}))
			if len(bad) > 0 {
				panic(fmt.Sprintf("job %s is %s", bad[0].JID, bad[0].Status))
			}
			return s.per(jobs)
		}
	}
	got := alternate(fill(10_000), empty(10_000), fill(1000), empty(1000))
	compare("Queueing each of 10000 jobs behind one lock", got[0], got[2], "each of 1000", 1.5)
	compare("Running each of them in turn", got[1], got[3], "each of 1000", 1.5)
}
