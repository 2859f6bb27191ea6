package client_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/bus/client"
	"github.com/brine/brine/minion"
	"github.com/brine/brine/orchestrator"
)

// Run a command on one minion at a time, and print each return as it comes.
func Example() {
	ctx := context.Background()
	profile, stop := startFleet(ctx, "web1", "web2") // With a real master: client.LoadProfile("admin.yaml").
	defer stop()

	c, err := client.Dial(ctx, profile)
	check(err)
	defer c.Close()

	job, err := c.Submit(ctx, batch.Spec{
		Target: batch.Target{"web*"},
		Call:   batch.Call{Fun: "cmd.run", Arg: []any{"echo hi from $BRINE_MINION_ID"}},
		Batch:  "1",
	})
	check(err)
	record, err := c.Watch(ctx, job.JID, func(u client.Update) error {
		for _, id := range u.Minions {
			if m := u.Record.Minions[id]; m.Returned != nil {
				fmt.Printf("%s %s %s\n", id, m.Outcome, m.Return)
			}
		}
		return nil
	})
	check(err)
	fmt.Println(record.Status, record.Counts)
	// Output:
	// web1 ok "hi from web1"
	// web2 ok "hi from web2"
	// success 2 ok
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// startFleet runs a master and minions in this process, and returns once they are all up.
func startFleet(ctx context.Context, ids ...string) (profile bus.Profile, stop func()) {
	dir, err := os.MkdirTemp("", "brine-example-")
	check(err)
	ctx, cancel := context.WithCancel(ctx)
	var daemons sync.WaitGroup
	ready := make(chan bus.Profile)
	daemons.Go(func() {
		check(orchestrator.Run(ctx, orchestrator.Config{
			DataDir: dir, Listen: "127.0.0.1:0", AutoAccept: true, Ready: func(p bus.Profile) { ready <- p },
		}))
	})
	profile = <-ready
	for _, id := range ids {
		daemons.Go(func() {
			check(minion.Run(ctx, minion.Config{Masters: profile.Masters, ID: id, DataDir: filepath.Join(dir, id)}))
		})
	}
	c, err := client.Dial(ctx, profile)
	check(err)
	defer c.Close()
	for status := (bus.Status{}); status.MinionsUp < len(ids); time.Sleep(10 * time.Millisecond) {
		status, err = c.Status(ctx)
		check(err)
	}
	return profile, func() {
		cancel()
		daemons.Wait()
		check(os.RemoveAll(dir))
	}
}
