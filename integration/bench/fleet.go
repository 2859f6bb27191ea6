package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/bus/client"
)

const agentsPerSwarm = 5000

// A fleet is a master, first among its daemons, and its minions.
type fleet struct {
	*bench
	dir, address string
	flags        []string
	daemons      []*process
	client       *client.Client
}

func (b *bench) newFleet(flags ...string) *fleet {
	f := &fleet{
		bench:   b,
		dir:     must(os.MkdirTemp(b.dir, "")),
		address: freeAddress(),
		flags:   flags,
		daemons: make([]*process, 1),
	}
	f.startMaster()
	return f
}

func (f *fleet) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(f.bin, program), args...)
	cmd.Env = append(os.Environ(), "BRINE_CONFIG="+os.DevNull, "BRINE_LOG_LEVEL=error",
		"BRINE_PROFILE="+filepath.Join(f.dir, "master", "admin.yaml"))
	return cmd
}

func (f *fleet) master() *process { return f.daemons[0] }

func (f *fleet) startMaster() {
	args := []string{"--auto-accept", "--listen", f.address, "--data-dir", filepath.Join(f.dir, "master")}
	args = slices.Concat(f.flags, args)
	f.daemons[0] = f.start(f.command("brine-master", args...))
}

// awaitUp waits until so many minions are up.
func (f *fleet) awaitUp(minions int) (status bus.Status) {
	await(fmt.Sprint(minions, " minions are up"), func() bool {
		profile, err := client.LoadProfile(filepath.Join(f.dir, "master", "admin.yaml"))
		profile.ReconnectInterval = batch.Duration(50 * time.Millisecond)
		profile.ReconnectTries = 12
		if err == nil && f.client == nil {
			f.client, err = client.Dial(context.Background(), profile)
		}
		if err == nil {
			status, err = f.client.Status(context.Background())
		}
		// A status looks at every minion, so asking often would be a load of its own.
		if err != nil || status.MinionsUp < minions {
			time.Sleep(time.Duration(minions) * 40 * time.Microsecond)
		}
		return err == nil && status.MinionsUp == minions
	})
	return status
}

// addSwarms adds agents a swarm at a time, and waits for each.
func (f *fleet) addSwarms(minions int, masters string) {
	for n := 0; n < minions; n += agentsPerSwarm {
		size := min(minions-n, agentsPerSwarm)
		swarm := f.command("swarm", "--master", masters, "--minions", fmt.Sprint(size), "--data-dir", f.dir,
			"--prefix", fmt.Sprintf("s%d-", n/agentsPerSwarm))
		swarm.Stderr = must(os.Create(filepath.Join(f.dir, fmt.Sprintf("swarm-%d.log", n))))
		f.daemons = append(f.daemons, f.start(swarm))
		f.awaitUp(n + size)
	}
}

// addMinions adds real processes, m01 and so on.
func (f *fleet) addMinions(minions int) {
	for i := range minions {
		id := fmt.Sprintf("m%02d", i+1)
		minion := f.command("brine-minion", "--master", f.address, "--id", id, "--data-dir", filepath.Join(f.dir, id))
		f.daemons = append(f.daemons, f.start(minion))
	}
	f.awaitUp(minions)
}

// run times the CLI from its start to its exit. Every target must be ok.
func (f *fleet) run(args ...string) sample {
	return measure(f.daemons, func() { finish(f.command("brine", append([]string{"run"}, args...)...)) })
}

// ping runs test.ping on one minion through the client.
func (f *fleet) ping(id string) {
	spec := batch.Spec{Target: batch.Target{id}, Call: batch.Call{Fun: "test.ping"}}
	job := must(f.client.Submit(context.Background(), spec))
	if record := must(f.client.Watch(context.Background(), job.JID, nil)); record.Status != batch.StatusSuccess {
		panic("a ping failed: " + record.Reason)
	}
}
