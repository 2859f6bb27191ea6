package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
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
				Target:     batch.Target{"absent"},
				TargetType: "list",
				Call:       batch.Call{Fun: "test.ping"},
				Rules:      batch.Rules{WaitForDown: batch.Duration(time.Hour)},
			})
			return measure(f.daemons, func() {
				var all errgroup.Group
				all.SetLimit(50)
				for i := range jobs {
					all.Go(func() error {
						submit(batch.Spec{
							Target: batch.Target{fmt.Sprintf("s0-%03d", i%100+1)},
							Call:   batch.Call{Fun: "test.echo", Arg: []any{i}},
						})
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
			unfinished := []batch.Status{batch.StatusError, batch.StatusWaiting, batch.StatusQueued}
			bad := must(f.client.FindJobs(ctx, bus.ListRequest{After: holder, Status: unfinished}))
			if len(bad) > 0 {
				panic(fmt.Sprintf("job %s is %s", bad[0].JID, bad[0].Status))
			}
			return s.per(jobs)
		}
	}
	got := alternate(fill(10_000), empty(10_000), fill(1000), empty(1000))
	compare("Queueing each of 10000 jobs behind one lock", got[0], got[2], "each of 1000", 1.5)
	compare("Running each of them in turn", got[1], got[3], "each of 1000", 1.5)

	// Aging gives each job 19 more records, all of which a new leader reads.
	config := filepath.Join(b.dir, "aging.yaml")
	check(os.WriteFile(config, []byte("aging_interval: 0.1"), 0o600))
	restart := func(jobs int) func() sample {
		f = b.newFleet("--config", config)
		f.addSwarms(100, f.address)
		fill(jobs)()
		own := f
		await("all have aged", func() bool {
			time.Sleep(time.Second)
			return must(own.client.Jobs(ctx, 1))[0].Priority == -19
		})
		return func() sample {
			own.master().kill()
			s := measure(nil, func() {
				own.startMaster()
				own.awaitUp(100)
			})
			return sample{s.wall, own.master().cpu()}
		}
	}
	got = alternate(restart(10_000), restart(1000))
	compare("A restart with 10000 jobs that have aged to -19", got[0], got[1], "with 1000", 12)
}

// benchExclusive runs exclusive jobs that all want the same 100 swarm agents.
func benchExclusive(b *bench) {
	ctx := context.Background()
	f := b.newFleet()
	f.addSwarms(100, f.address)
	spec := batch.Spec{Target: batch.Target{"*"}, Call: batch.Call{Fun: "test.echo", Arg: []any{1}}, Batch: "10"}
	spec.Exclusive = true
	run := func(jobs int) func() sample {
		return func() sample {
			return measure([]*process{f.master()}, func() {
				var jids []string
				for range jobs {
					jids = append(jids, must(f.client.Submit(ctx, spec)).JID)
				}
				await("all have ended", func() bool {
					return len(must(f.client.FindJobs(ctx, bus.ListRequest{Unfinished: true, Limit: 1}))) == 0
				})
				if last := must(f.client.Job(ctx, jids[jobs-1])); last.Status != batch.StatusSuccess {
					panic("the last job is " + last.Status)
				}
			}).per(jobs)
		}
	}
	got := alternate(run(300), run(30))
	compare("Each of 300 exclusive jobs on 100 minions", got[0], got[1], "each of 30", 1.5)
}
