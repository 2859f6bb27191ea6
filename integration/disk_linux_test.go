package integration

import (
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/brine/brine/bus"
)

// limitFiles makes a process's writes fail beyond a size, as on a failing disk.
func (p *process) limitFiles(size uint64) {
	must(p.t, unix.Prlimit(p.cmd.Process.Pid, unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: size, Max: unix.RLIM_INFINITY}, nil))
}

func TestFailingDiskRefusesJobsAndLosesNothing(t *testing.T) {
	t.Parallel()
	f := newFleet(t, names(6)...)
	impatient := f.profile()
	impatient.ReconnectTries = 1
	f.retryQuickly()
	r := f.startRollout(2)
	f.master.limitFiles(1)
	f.release("all")
	eventually(t, "the status blames the disk", func() bool {
		_, err := f.client.Status(t.Context())
		return err != nil && strings.Contains(err.Error(), "is full or failing")
	})
	refused := f.brine("run", "--profile", f.writeProfile("impatient.json", impatient), "*", "test.ping")
	refused.expect(69)
	refused.awaitLog("is full or failing")
	if started := f.marks().started; len(started) != 3 {
		t.Errorf("with nothing stored, these have started: %v", started)
	}
	f.master.limitFiles(unix.RLIM_INFINITY)
	r.finish()
}

func TestMemberWhoseDiskFailedSaysSoAndComesBack(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "a")
	followers := c.followers()
	hasFault := func(s bus.Status) bool {
		return slices.ContainsFunc(s.Masters, func(m bus.Master) bool {
			return m.Name == followers[0] && strings.Contains(m.Fault, "full or failing")
		})
	}
	c.masters[followers[0]].limitFiles(1)
	expectCounts(t, c.run("a", "test.ping").record(0), "1 ok")
	c.awaitStatus("the fault is shown", hasFault)
	c.masters[followers[0]].limitFiles(unix.RLIM_INFINITY)
	c.awaitStatus("the fault is gone", func(s bus.Status) bool { return !hasFault(s) })
	c.masters[followers[1]].kill()
	c.retryQuickly()
	expectCounts(t, c.run("--ping-timeout", "60", "a", "test.ping").record(0), "1 ok")
}

func TestMinionThatCannotWriteItsLedgerRunsNothing(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "a")
	f.minions["a"].limitFiles(1)
	out := f.brine("run", "a", "cmd.run", f.marked("true")).expect(1)
	if !strings.Contains(out, "not run: the minion cannot write its ledger") {
		t.Errorf("it printed:\n%s", out)
	}
	f.minions["a"].limitFiles(unix.RLIM_INFINITY)
	expectReturns(t, f.run("a", "cmd.run", f.marked("true")).record(0))
	f.expectRanOnce(1, "a")
}
