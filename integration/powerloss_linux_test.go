package integration

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/brine/brine/batch"
)

// A disk is an ext4 image, mounted only in a mount namespace of its own.
type disk struct {
	t     *testing.T
	image string
	// holder keeps the namespace alive.
	holder *process
}

func newDisk(t *testing.T) *disk {
	d := &disk{t: t, image: filepath.Join(t.TempDir(), "image")}
	must(t, exec.Command(tool(t, "mkfs.ext4"), "-q", d.image, "256M").Run())
	d.mount()
	return d
}

func (d *disk) mountPoint() string { return filepath.Dir(d.image) + "/mount" }

// path returns how any process reaches a file on the disk. It changes with each mount.
func (d *disk) path(name string) string {
	return fmt.Sprintf("/proc/%d/root%s/%s", d.holder.cmd.Process.Pid, d.mountPoint(), name)
}

func (d *disk) mount() {
	// With so long a commit interval, only a sync writes anything.
	const script = `mkdir -p "$1"; mount -o loop,commit=600 "$0" "$1"; echo mounted >&2; exec cat`
	d.holder = tethered(d.t, "unshare", "--mount", "--propagation", "private", "sh", "-ec", script,
		d.image, d.mountPoint())
	d.holder.awaitLog("mounted")
}

// cutPower drops all that is not synced, and fails every later write.
func (d *disk) cutPower() {
	const shutdown, withoutFlush = 0x8004587d, 2 // EXT4_IOC_SHUTDOWN, EXT4_GOING_FLAGS_NOLOGFLUSH
	root, err := os.Open(d.path(""))
	must(d.t, err)
	defer root.Close()
	must(d.t, unix.IoctlSetPointerInt(int(root.Fd()), shutdown, withoutFlush))
}

// boot mounts a copy of what has reached the image.
func (d *disk) boot() {
	must(d.t, exec.Command("cp", "--sparse=always", d.image, d.image+".next").Run())
	must(d.t, os.Rename(d.image+".next", d.image))
	d.mount()
}

func TestHostLosesPowerAndNothingThatWasAcknowledged(t *testing.T) {
	needHosts(t)
	d := newDisk(t)
	f := emptyFleet(t)
	start := func() {
		_ = os.Remove(f.path("master")) // The first time there is none.
		must(t, os.MkdirAll(d.path("master"), 0o700))
		must(t, os.Symlink(d.path("master"), f.path("master")))
		f.startMaster("--auto-accept")
		f.startMinion("a", "--data-dir", d.path("a"))
		f.awaitUp("a")
	}
	start()
	random := rand.New(rand.NewPCG(1, 0))
	var acknowledged []string
	for round := range 5 {
		loading, stop := context.WithCancel(t.Context())
		var load sync.WaitGroup
		var submitted atomic.Int32
		load.Go(func() {
			for n := 0; loading.Err() == nil; n++ {
				command := fmt.Sprintf("echo $BRINE_JID >>%s; %s", f.path("runs"), printing(n%3*200<<10))
				call := batch.Call{Fun: "cmd.run", Arg: []any{command}}
				reply, err := f.client.Submit(loading, batch.Spec{Target: batch.Target{"a"}, Call: call})
				if err == nil {
					acknowledged = append(acknowledged, reply.JID)
					submitted.Add(1)
				}
				time.Sleep(10 * time.Millisecond)
			}
		})
		enough := 3 + random.Int32N(20)
		eventually(t, "enough jobs are submitted", func() bool { return submitted.Load() >= enough })
		must(t, os.WriteFile(d.path("unsynced"), []byte("lost"), 0o600))
		d.cutPower()
		f.master.kill()
		f.minions["a"].kill()
		stop()
		load.Wait()
		d.boot()
		if data, _ := os.ReadFile(d.path("unsynced")); len(data) > 0 {
			t.Fatalf("in round %d the disk has kept a write that was not synced", round)
		}
		start()
	}

	outcomes := batch.Counts{}
	for _, jid := range acknowledged {
		record, err := f.client.Watch(t.Context(), jid, nil)
		must(t, err)
		outcome := record.Minions["a"].Outcome
		outcomes[outcome]++
		if ran := bytes.Count(f.read("runs"), []byte(jid)); ran > 1 || outcome == batch.OK && ran == 0 {
			t.Errorf("job %s is %s, and ran %d times", jid, outcome, ran)
		}
	}
	t.Logf("%d jobs: %s", len(acknowledged), outcomes)
	f.master.stop()
	f.maintain("verify", "--data-dir", d.path("master")).expect(0)
}

// ext4 syncs a new file's name along with the file, and other file systems need not. So this looks at the calls.
func TestHostSyncsTheNameOfAReturnBeforeTheLedgerNamesIt(t *testing.T) {
	needHosts(t)
	f := newFleet(t, "a")
	pid := fmt.Sprint(f.minions["a"].cmd.Process.Pid)
	trace := start(t, exec.Command(tool(t, "strace"), "-f", "-y", "-e", "trace=fsync,fdatasync", "-p", pid))
	trace.awaitLog("attached")
	f.run("a", "cmd.run", largeOutput).record(0)
	trace.signal(syscall.SIGINT)
	trace.wait()
	expectMatch(t, trace.stderr.String(), `(?s)sync\(\d+<[^>]*/returns/\d.*sync\(\d+<[^>]*/returns>.*/ledger.db>`)
}
