package integration

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/bus/client"
)

var (
	firstPort = rand.Int32N(10_000)
	lastPort  = new(atomic.Int32)
)

// freeAddress returns a loopback address below the ephemeral ports, so that
// no connection takes it while its master restarts.
func freeAddress() string {
	for {
		address := fmt.Sprint("127.0.0.1:", 20_000+(firstPort+lastPort.Add(1))%10_000)
		if listener, err := net.Listen("tcp", address); err == nil && listener.Close() == nil {
			return address
		}
	}
}

// A fleet is a master and its minions, each a process with a folder under dir.
type fleet struct {
	t       testing.TB
	dir     string
	address string
	flags   []string // The master's.
	env     []string // Every command's, beyond the usual.
	// programs, if set, is the folder from which commands are started in place of this build.
	programs string
	master   *process
	minions  map[string]*process
	client   *client.Client
}

func emptyFleet(t testing.TB) *fleet {
	t.Helper()
	must(t, build())
	return &fleet{t: t, dir: tempDir(t), address: freeAddress(), minions: map[string]*process{}}
}

// newFleet starts a master that accepts every key and the named minions, and returns once they are up.
func newFleet(t testing.TB, ids ...string) *fleet {
	t.Helper()
	f := emptyFleet(t)
	f.startMaster("--auto-accept")
	f.startMinions(ids...)
	return f
}

func names(n int) (ids []string) {
	for i := range n {
		ids = append(ids, fmt.Sprintf("m%03d", i+1))
	}
	return ids
}

func (f *fleet) path(names ...string) string {
	return filepath.Join(append([]string{f.dir}, names...)...)
}

func (f *fleet) write(name, text string) string {
	must(f.t, os.WriteFile(f.path(name), []byte(text), 0o600))
	return f.path(name)
}

// standIn writes a shell script that the fleet's commands find first.
func (f *fleet) standIn(name, script string) {
	must(f.t, os.MkdirAll(f.path("bin"), 0o700))
	must(f.t, os.WriteFile(f.path("bin", name), []byte("#!/bin/sh\n"+script), 0o700)) //nolint:gosec // It is to be run.
}

func (f *fleet) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(cmp.Or(f.programs, binDir), program), args...)
	cmd.Dir = f.dir
	cmd.Env = append(environment(f.dir), "BRINE_PROFILE="+f.path("master", "admin.yaml"))
	cmd.Env = append(cmd.Env, f.env...)
	return cmd
}

// startMaster starts the master with these flags or, given none, its earlier ones. It returns once it serves.
func (f *fleet) startMaster(flags ...string) {
	f.t.Helper()
	if len(flags) > 0 {
		f.flags = flags
	}
	args := append([]string{"--data-dir", f.path("master"), "--listen", f.address}, f.flags...)
	f.master = start(f.t, f.command("brine-master", args...))
	f.master.awaitLog("master started")
	f.connect()
}

func (f *fleet) profile() bus.Profile {
	profile, err := client.LoadProfile(f.path("master", "admin.yaml"))
	must(f.t, err)
	return profile
}

func (f *fleet) writeProfile(name string, profile bus.Profile) string {
	data, err := bus.Encode(profile)
	must(f.t, err)
	return f.write(name, string(data))
}

// connect gives the fleet a new client, and waits for a leader.
func (f *fleet) connect() {
	f.t.Helper()
	profile := f.profile()
	profile.ReconnectInterval = batch.Duration(patience / 1024)
	profile.ReconnectTries = 10
	c, err := client.Dial(f.t.Context(), profile)
	must(f.t, err)
	f.t.Cleanup(c.Close)
	f.client = c
	f.awaitStatus("a master leads", func(bus.Status) bool { return true })
}

func (f *fleet) awaitStatus(what string, holds func(bus.Status) bool) {
	f.t.Helper()
	eventually(f.t, what, func() bool {
		status, err := f.client.Status(f.t.Context())
		return err == nil && holds(status)
	})
}

// startMinion starts a minion, and does not wait for it. Flags override its master, id and folder.
func (f *fleet) startMinion(id string, flags ...string) *process {
	cmd := f.command("brine-minion", flags...)
	cmd.Env = append(cmd.Env, "BRINE_MASTER="+f.address, "BRINE_ID="+id, "BRINE_DATA_DIR="+f.path(id))
	f.minions[id] = start(f.t, cmd)
	return f.minions[id]
}

func (f *fleet) startMinions(ids ...string) {
	f.t.Helper()
	for _, id := range ids {
		f.startMinion(id)
	}
	f.awaitUp(ids...)
}

func (f *fleet) up() (ids []string) {
	page, _ := f.client.Minions(f.t.Context(), bus.MinionsRequest{}) // With no leader nobody is up.
	for _, m := range page.Items {
		if m.Up {
			ids = append(ids, m.ID)
		}
	}
	return ids
}

func (f *fleet) awaitUp(ids ...string) {
	f.t.Helper()
	eventually(f.t, fmt.Sprintf("%.80v are up", ids), func() bool {
		up := f.up()
		return !slices.ContainsFunc(ids, func(id string) bool { return !slices.Contains(up, id) })
	})
}

// awaitSavedKey waits until a master's copy of the keys has a minion's key, or lacks it.
// That copy reaches the master's folder a little after a change.
func (f *fleet) awaitSavedKey(folder, id string, want bool) {
	f.t.Helper()
	eventually(f.t, fmt.Sprintf("%s has the key of %s: %t", folder, id, want), func() bool {
		saved, err := os.ReadFile(f.path(folder, "keys.json")) // It may not be there yet.
		return err == nil && strings.Contains(string(saved), `"`+id+`"`) == want
	})
}

// killMinion returns once the master has noticed.
func (f *fleet) killMinion(id string) {
	f.t.Helper()
	f.minions[id].kill()
	eventually(f.t, id+" is down", func() bool { return !slices.Contains(f.up(), id) })
}

// brine starts the CLI.
func (f *fleet) brine(args ...string) *process { return start(f.t, f.command("brine", args...)) }

// run starts a job whose record is printed at its end.
func (f *fleet) run(args ...string) *process {
	return f.brine(append([]string{"run", "--out", "record"}, args...)...)
}

func parse[T any](t testing.TB, text string) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Fatalf("%v in %.500q", err, text)
	}
	return value
}

// record waits for a run's exit code, and returns the record that it printed.
func (p *process) record(code int) *bus.Record {
	p.t.Helper()
	return parse[*bus.Record](p.t, p.expect(code))
}

// awaitJob waits until the newest job's record satisfies a condition.
func (f *fleet) awaitJob(what string, holds func(*bus.Record) bool) (record *bus.Record) {
	f.t.Helper()
	eventually(f.t, what, func() bool {
		jobs, err := f.client.Jobs(f.t.Context(), 1)
		if err == nil && len(jobs) == 1 {
			record, err = f.client.Job(f.t.Context(), jobs[0].JID)
		}
		return err == nil && record != nil && holds(record)
	})
	return record
}

func expectCounts(t testing.TB, record *bus.Record, want string) {
	t.Helper()
	recount := batch.Counts{}
	for _, m := range record.Minions {
		recount[m.Outcome]++
	}
	if record.Counts.String() != want || recount.String() != want {
		t.Fatalf("the job counts %s and its minions are %s; want %s", record.Counts, recount, want)
	}
}
