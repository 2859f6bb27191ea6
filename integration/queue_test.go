package integration

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
)

// queuedJobs submits jobs to one minion. Each job has a name, marks its start and end under that name,
// and is held until that name is released.
type queuedJobs struct {
	*fleet
	jids map[string]string
}

func newQueuedJobs(t *testing.T, config string) *queuedJobs {
	t.Helper()
	f := emptyFleet(t)
	f.startMaster("--auto-accept", "--config", f.write("master.yaml", config))
	f.startMinions("m")
	return &queuedJobs{f, map[string]string{}}
}

func (l *queuedJobs) submit(name string, priority int, locks ...batch.Lock) {
	l.t.Helper()
	job, err := l.client.Submit(l.t.Context(), batch.Spec{
		Target:   batch.Target{"m"},
		Call:     batch.Call{Fun: "cmd.run", Arg: []any{"BRINE_MINION_ID=" + name + "; " + l.marked(l.held())}},
		Queueing: batch.Queueing{Priority: priority, Locks: locks},
	})
	must(l.t, err)
	l.jids[name] = job.JID
}

// listed returns the queue as "NAME STATUS PRIORITY, ...".
func (l *queuedJobs) listed() string {
	queue, err := l.client.Queue(l.t.Context())
	must(l.t, err)
	var lines []string
	for _, job := range queue.Items {
		for name, jid := range l.jids {
			if jid == job.JID {
				lines = append(lines, fmt.Sprint(name, " ", job.Status, " ", job.Priority))
			}
		}
	}
	return strings.Join(lines, ", ")
}

func (l *queuedJobs) expect(want string) {
	l.t.Helper()
	if got := l.listed(); got != want {
		l.t.Fatalf("the queue is\n%s\nand not\n%s", got, want)
	}
}

func (l *queuedJobs) await(want string) {
	l.t.Helper()
	eventually(l.t, "the queue is "+want, func() bool { return l.listed() == want })
}

// finish releases all, and checks the order in which they started and how many ran at once.
func (l *queuedJobs) finish(order string, peak int) {
	l.t.Helper()
	l.release("all")
	l.await("")
	if m := l.marks(); strings.Join(m.started, " ") != order || m.peak != peak {
		l.t.Errorf("they started as %v, %d at once; want %s, %d at once", m.started, m.peak, order, peak)
	}
}

func TestJobsRunByPriorityAndThenSubmission(t *testing.T) {
	t.Parallel()
	l := newQueuedJobs(t, "max_running_jobs: 1")
	l.submit("first", 19)
	for i, name := range []string{"low", "usual1", "urgent", "usual2", "raised"} {
		l.submit(name, []int{10, 0, -20, 0, 19}[i])
	}
	_, err := l.client.Prioritize(t.Context(), l.jids["raised"], -1)
	must(t, err)
	l.expect("first running 19, urgent queued -20, raised queued -1, usual1 queued 0, usual2 queued 0, low queued 10")
	l.finish("first urgent raised usual1 usual2 low", 1)
}

func TestPausedJobKeepsItsLocksAndNotItsPlace(t *testing.T) {
	t.Parallel()
	l := newQueuedJobs(t, "{max_running_jobs: 1, aging_interval: 1h}")
	l.submit("holder", 0, "db")
	l.awaitMarks(1, 0)
	l.submit("waiter", -5, "db")
	l.submit("other", 5)
	_, err := l.client.Pause(t.Context(), l.jids["holder"])
	must(t, err)
	l.expect("other running 5, waiter waiting -5, holder paused 0")
	_, err = l.client.Resume(t.Context(), l.jids["holder"])
	must(t, err)
	l.expect("other running 5, holder queued 0, waiter waiting -5")
	l.awaitMarks(2, 0)
	l.finish("holder other waiter", 2)
}

func TestAgedJobIsOvertakenOnlyByTheMostUrgent(t *testing.T) {
	t.Parallel()
	l := newQueuedJobs(t, "aging_interval: 0.05")
	l.submit("reader1", 0, "db:shared")
	l.awaitMarks(1, 0)
	l.submit("writer", -10, "db")
	l.await("reader1 running 0, writer waiting -19")
	l.submit("reader2", -19, "db:shared")
	l.submit("urgent", -20, "db:shared")
	l.expect("urgent running -20, reader1 running 0, writer waiting -19, reader2 waiting -19")
	l.awaitMarks(2, 0)
	l.finish("reader1 urgent writer reader2", 2)
}

func TestLocksOrderAndDrainOutliveTheMaster(t *testing.T) {
	t.Parallel()
	l := newQueuedJobs(t, "{max_running_jobs: 1, aging_interval: 0.05}")
	l.submit("holder", 0, "db")
	l.awaitMarks(1, 0)
	l.submit("usual1", 0)
	l.submit("usual2", 0)
	l.submit("aged", -15, "db")
	const want = "holder running 0, aged waiting -19, usual1 queued 0, usual2 queued 0"
	l.await(want)
	l.brine("queue", "drain").expect(0)
	before, err := l.client.Jobs(t.Context(), 0)
	must(t, err)

	l.master.kill()
	l.startMaster("--auto-accept", "--config", l.write("master.yaml", "{max_running_jobs: 1, aging_interval: 1h}"))
	l.expect(want)
	l.run("m", "test.ping").expect(69)
	l.awaitUp("m")
	after, err := l.client.Jobs(t.Context(), 0)
	must(t, err)
	if !slices.EqualFunc(before, after, func(a, b bus.Record) bool { return a.Seq == b.Seq }) {
		t.Errorf("nothing changed, and yet the jobs went from\n%+v\nto\n%+v", before, after)
	}
	l.finish("holder aged usual1 usual2", 1)

	l.brine("queue", "undrain").expect(0)
	l.master.kill()
	l.startMaster()
	l.run("m", "test.ping").expect(0)
}

func TestDrainAndLocksOutliveAFailover(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "m")
	l := &queuedJobs{c.fleet, map[string]string{}}
	l.submit("holder", 0, "db")
	l.awaitMarks(1, 0)
	l.submit("waiter", -20, "db")
	l.brine("queue", "drain").expect(0)
	c.masters[c.awaitLeader()].kill()
	l.await("holder running 0, waiter waiting -20")
	l.run("m", "test.ping").expect(69)
	l.finish("holder waiter", 1)
}

// The cancel of a waiting job races with that of the holder, which frees the lock in the very turn in which it is read.
func TestJobThatWasCanceledInTheQueueNeverStarts(t *testing.T) {
	t.Parallel()
	l := newQueuedJobs(t, "{}")
	l.release("all")
	var spared []string
	for i := range 40 {
		// A listed minion that does not exist is waited for, so the job holds its lock and runs nothing.
		holder, err := l.client.Submit(t.Context(), batch.Spec{
			Target:     batch.Target{"absent"},
			TargetType: "list",
			Call:       batch.Call{Fun: "test.ping"},
			Rules:      batch.Rules{WaitForDown: batch.Duration(patience)},
			Queueing:   batch.Queueing{Locks: []batch.Lock{"db"}},
		})
		must(t, err)
		name := fmt.Sprint("waiter", i)
		l.submit(name, 0, "db")
		var both sync.WaitGroup
		var answer bus.Record
		var freeing error
		cancels := []func(){
			func() { _, freeing = l.client.Cancel(t.Context(), holder.JID) },
			func() { answer, err = l.client.Cancel(t.Context(), l.jids[name]) },
		}
		both.Go(cancels[i%2])
		both.Go(cancels[1-i%2])
		both.Wait()
		if refusal, ok := errors.AsType[*bus.Error](err); ok && refusal.Code == bus.CodeTooLate {
			err = nil
		}
		must(t, errors.Join(freeing, err))
		if answer.Status == batch.StatusCanceled && answer.Counts[batch.Skipped] == 1 {
			spared = append(spared, name)
		}
		l.await("")
	}
	started := l.marks().started
	hasStarted := func(name string) bool { return slices.Contains(started, name) }
	if len(spared) == 0 || slices.ContainsFunc(spared, hasStarted) {
		t.Errorf("these were canceled before their start: %v\nand these started: %v", spared, started)
	}
}

func TestExclusiveJobsTakeOtherMinionsAndNeverShareOne(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "a", "b")
	first := f.run("--exclusive", "a", "cmd.run", f.marked(f.held()))
	f.awaitMarks(1, 0)
	second := f.run("--exclusive", "-b", "1", "*", "cmd.run", f.marked("true"))
	second.awaitLog("waiting for a, on which another exclusive job is running")
	f.run("a", "cmd.run", "true").expect(0)

	f.master.kill()
	f.startMaster()
	f.awaitUp("a", "b")
	if listed := f.brine("queue", "list").expect(0); !strings.Contains(listed, "minion a, held by") {
		t.Errorf("the queue is\n%s", listed)
	}
	f.release("a")
	first.expect(0)
	second.expect(0)
	if marks := string(f.read("marks")); marks != "start a\nstart b\nend b\nend a\nstart a\nend a\n" {
		t.Errorf("the commands ran as\n%s", marks)
	}
}

// So many are read back in one sweep, past jobs that have ended.
func TestLongQueueComesBackWhole(t *testing.T) {
	t.Parallel()
	l := newQueuedJobs(t, "aging_interval: 0.05")
	l.submit("holder", 0, "db")
	l.awaitMarks(1, 0)
	want := "holder running 0"
	for i := range 120 {
		name := fmt.Sprint("waiter", i)
		l.submit(name, -16, "db")
		if i%3 == 0 {
			_, err := l.client.Cancel(t.Context(), l.jids[name])
			must(t, err)
		} else {
			want += ", " + name + " waiting -19"
		}
	}
	l.await(want)
	l.master.kill()
	l.startMaster("--auto-accept")
	l.expect(want)
}

func TestMinionRefusesAnExclusiveCallBesideOneThatWasTimedOut(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	link := f.behind("a")
	first := f.run("--exclusive", "-t", "0.2", "--gather-job-timeout", "1", "a", "cmd.run", f.marked(f.held()))
	f.awaitMarks(1, 0)
	link.cut(true)
	jid := first.record(3).JID
	link.cut(false)
	for range 2 { // The next agent knows it too.
		f.awaitUp("a")
		second := f.run("--exclusive", "a", "cmd.run", f.marked("true")).record(1)
		got := string(second.Minions["a"].Return)
		if !strings.Contains(got, "not run: a call of the exclusive job "+jid) {
			t.Errorf("the second job got %s", got)
		}
		f.killMinion("a")
		f.startMinion("a")
	}
	f.awaitUp("a")
	f.run("a", "cmd.run", "true").record(0)
	f.release("all")
	eventually(t, "the late return has come", func() bool {
		record, err := f.client.Job(t.Context(), jid)
		return err == nil && record.Minions["a"].Late != nil
	})
	f.run("--exclusive", "a", "cmd.run", f.marked("true")).record(0)
	f.expectRanOnce(1, "a", "a")
}
