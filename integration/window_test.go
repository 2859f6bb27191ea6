package integration

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
)

// expectReturns checks that every minion's return is its own, from a marked command.
func expectReturns(t testing.TB, record *bus.Record) {
	t.Helper()
	expectCounts(t, record, fmt.Sprintf("%d ok", len(record.Minions)))
	for id, m := range record.Minions {
		if want := fmt.Sprintf(`"by %s"`, id); string(m.Return) != want {
			t.Errorf("%s returned %s, want %s", id, m.Return, want)
		}
	}
}

func TestWindowIsReachedAndEachOfAHundredRunsOnce(t *testing.T) {
	t.Parallel()
	ids := names(100)
	f := newFleet(t, ids...)
	run := f.run("-b", "10%", "*", "cmd.run", f.marked(f.held()+"; sleep 0.05"))
	f.awaitMarks(10, 0)
	if first := slices.Sorted(slices.Values(f.marks().started)); !slices.Equal(first, ids[:10]) {
		t.Errorf("the first window is %v", first)
	}
	f.release("all")
	expectReturns(t, run.record(0))
	f.expectRanOnce(10, ids...)
}

func TestSlowMinionHoldsOnlyItsOwnSlot(t *testing.T) {
	t.Parallel()
	ids := names(6)
	f := newFleet(t, ids...)
	f.release(ids[1:]...)
	run := f.run("-b", "2", "*", "cmd.run", f.marked(f.held()))
	f.awaitMarks(6, 5)
	f.release(ids[0])
	expectReturns(t, run.record(0))
	f.expectRanOnce(2, ids...)
}

func TestWavesWaitForTheWholeWindow(t *testing.T) {
	t.Parallel()
	ids := names(4)
	f := newFleet(t, ids...)
	f.release(ids[1:]...)
	run := f.run("-b", "2", "--waves", "*", "cmd.run", f.marked(f.held()))
	// A slot would be refilled in the very turn that stores the return.
	record := f.awaitJob("one has returned", func(r *bus.Record) bool { return r.Counts[batch.OK] > 0 })
	expectCounts(t, record, "1 ok, 1 running, 2 pending")
	f.release("all")
	expectReturns(t, run.record(0))
}

func TestLongJobIsNotTimedOut(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "a", "b")
	run := f.run("-t", "0.2", "--gather-job-timeout", "1", "--ping-timeout", "60", "*", "cmd.run", f.marked("sleep 5"))
	expectReturns(t, run.record(0))
	f.expectRanOnce(2, "a", "b")
}

func TestFrozenMinionTimesOutAndItsLateReturnIsRecorded(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "a", "b", "c")
	run := f.brine("run", "-b", "2", "-t", "0.2", "--gather-job-timeout", "2", "--ping-timeout", "60",
		"*", "cmd.run", f.marked(f.held()))
	f.awaitMarks(2, 0)
	f.minions["a"].freeze()
	f.minions["b"].freeze()
	f.awaitMarks(3, 0) // Only a time-out can have freed a slot for c.
	f.awaitJob("both are timed out", func(r *bus.Record) bool { return r.Counts[batch.TimedOut] == 2 })

	// One comes back while the job runs, and one after the master has restarted.
	f.release("a", "b")
	f.minions["a"].thaw()
	run.awaitLog("a returned late")
	f.release("c")
	const shown = "a:\n    Minion did not return. [timedout]\n    It returned late, with retcode 0:\n        by a\n"
	if out := run.expect(3); !strings.Contains(out, shown) {
		t.Errorf("it printed:\n%s", out)
	}
	f.master.stop()
	f.startMaster()
	f.minions["b"].thaw()
	record := f.awaitJob("b's return is attached", func(r *bus.Record) bool { return r.Minions["b"].Late != nil })
	expectCounts(t, record, "1 ok, 2 timedout")
	if late := string(record.Minions["b"].Late.Return); late != `"by b"` {
		t.Errorf("the late return is %s", late)
	}
	f.expectRanOnce(3, "a", "b", "c")
}

func TestDisconnectedTargetDoesNotDelayTheStartAndCanJoin(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "a", "back", "gone")
	f.killMinion("back")
	f.killMinion("gone")
	run := f.run("-b", "2", "--ping-timeout", "1h", "*", "cmd.run", f.marked(f.held()))
	f.awaitMarks(1, 0)
	f.startMinion("back")
	f.awaitMarks(2, 0)
	f.release("all")
	expectCounts(t, run.record(3), "2 ok, 1 down")
	f.expectRanOnce(2, "a", "back")
}

func TestInterruptCancelsAndShowsWhatWasRunning(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "a", "b", "c")
	run := f.run("-b", "1", "*", "cmd.run", f.marked(f.held()))
	f.awaitMarks(1, 0)
	run.signal(syscall.SIGINT)
	run.awaitLog("was canceled by admin")
	f.release("all")
	record := run.record(4)
	expectCounts(t, record, "1 ok, 2 skipped")
	f.expectRanOnce(1, "a")
}

func TestJobOutlivesItsWatchers(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "a", "b")
	run := f.run("-b", "1", "*", "cmd.run", f.marked(f.held()))
	f.awaitMarks(1, 0)
	run.signal(syscall.SIGHUP)
	run.wait()
	jid := f.awaitJob("there is a job", func(*bus.Record) bool { return true }).JID
	watch := f.brine("jobs", "watch", jid)
	watch.awaitLog("2 up")
	watch.signal(syscall.SIGINT)
	watch.expect(75)
	f.release("all")
	expectReturns(t, f.brine("jobs", "watch", jid, "--out", "record").record(0))
}

func TestSecondInterruptLeavesAtOnce(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "a")
	run := f.brine("run", "a", "cmd.run", f.marked(f.held()))
	f.awaitMarks(1, 0)
	run.signal(syscall.SIGINT)
	run.awaitLog("was canceled by admin")
	run.signal(syscall.SIGINT)
	run.expect(4)
	f.release("all")
	f.awaitJob("it has ended", func(r *bus.Record) bool {
		return r.Status == batch.StatusCanceled && r.Counts[batch.OK] == 1
	})
}

func TestHundredConcurrentBatches(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "a", "b")
	var batches sync.WaitGroup
	for i := range 100 {
		batches.Go(func() {
			spec := batch.Spec{Target: batch.Target{"*"}, Batch: "1", Call: batch.Call{Fun: "test.arg", Arg: []any{i}}}
			reply, err := f.client.Submit(t.Context(), spec)
			var record *bus.Record
			if err == nil {
				record, err = f.client.Watch(t.Context(), reply.JID, nil)
			}
			want := fmt.Sprintf(`{"args":[%d],"kwargs":{}}`, i)
			if err != nil || record.Counts[batch.OK] != 2 || string(record.Minions["b"].Return) != want {
				t.Errorf("batch %d: %+v, %v", i, record, err)
			}
		})
	}
	batches.Wait()

	// They are all read back from the journal, a page at a time.
	f.master.kill()
	f.startMaster()
	jobs, err := f.client.Jobs(t.Context(), 0)
	must(t, err)
	unsuccessful := func(r bus.Record) bool { return r.Status != batch.StatusSuccess }
	if len(jobs) != 100 || slices.ContainsFunc(jobs, unsuccessful) {
		t.Errorf("after a restart there are %d jobs: %+v", len(jobs), jobs)
	}
}
