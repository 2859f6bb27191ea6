package integration

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/brine/brine/batch"
)

// newRebooter has one minion, a, whose reboot command only leaves a mark.
func newRebooter(t *testing.T) (f *fleet, boot func()) {
	f = emptyFleet(t)
	f.startMaster("--auto-accept")
	config := f.write("minion.yaml", fmt.Sprintf("{boot_id_file: %s, reboot_command: 'echo start a >>%s'}",
		f.write("boot", "first"), f.path("marks")))
	boot = func() {
		f.startMinion("a", "--config", config)
		f.awaitUp("a")
	}
	boot()
	return f, boot
}

func TestRebootHoldsItsSlotThroughSilenceAndRestarts(t *testing.T) {
	t.Parallel()
	f, boot := newRebooter(t)
	run := f.run("-t", "0.1", "--gather-job-timeout", "2", "a", "system.reboot")
	f.awaitMarks(1, 0)
	f.killMinion("a")
	boot() // The agent is back, and the machine has not rebooted.
	f.killMinion("a")
	f.master.kill()
	f.startMaster("--auto-accept", "--config", f.write("master.yaml", "reconnect_grace: 0.1"))
	// A job that waits for the minion far longer than the reboot's gather timeout.
	f.run("--wait-for-down", "4", "a", "test.ping").record(3)
	if run.over() {
		t.Fatalf("the reboot ended early: %s", run.stdout.String())
	}
	f.write("boot", "second")
	// A real reboot also gives the agent a new name, as a copy of its folder does.
	f.copyFolder("a", "copy")
	must(t, errors.Join(os.RemoveAll(f.path("a")), os.Rename(f.path("copy"), f.path("a"))))
	boot()
	if got := string(run.record(0).Minions["a"].Return); !strings.Contains(got, "second") {
		t.Errorf("it returned %s", got)
	}
	f.expectRanOnce(1, "a")
}

func TestRebootFailsAtItsDeadline(t *testing.T) {
	t.Parallel()
	f, _ := newRebooter(t)
	got := string(f.run("--deadline", "0.5", "a", "system.reboot").record(1).Minions["a"].Return)
	if !strings.Contains(got, "old boot id") {
		t.Errorf("a machine that stays up returned %s", got)
	}
	run := f.run("--deadline", "6", "-t", "0.1", "--gather-job-timeout", "2", "a", "system.reboot")
	f.awaitMarks(2, 0)
	f.killMinion("a")
	a := run.record(1).Minions["a"]
	if a.Outcome != batch.Failed || !strings.Contains(string(a.Return), "not back") ||
		a.Ended.Sub(a.Started.Time) < 6*time.Second {
		t.Errorf("a machine that stays away is %+v, with %s", a, a.Return)
	}
}
