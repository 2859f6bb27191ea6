package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
)

// step is a step on minion m that marks its start and end under a name, and is held until that is released.
func (f *fleet) step(name, more string) string {
	return fmt.Sprintf("{tgt: m, fun: cmd.run, arg: [%q], %s}", "BRINE_MINION_ID="+name+"; "+f.marked(f.held()), more)
}

// flow starts a workflow job, whose record is printed at its end.
func (f *fleet) flow(verb, text string, flags ...string) *process {
	file, err := os.CreateTemp(f.dir, "*.yaml")
	must(f.t, err)
	must(f.t, file.Close())
	path := f.write(filepath.Base(file.Name()), text)
	return f.brine(append([]string{"flow", verb, path, "--out", "record"}, flags...)...)
}

func (f *fleet) expectStarted(want string) {
	f.t.Helper()
	if got := strings.Join(f.marks().started, " "); got != want {
		f.t.Errorf("these started: %s\nwant: %s", got, want)
	}
}

func expectSteps(t testing.TB, record *bus.Record, want string) {
	t.Helper()
	var steps []string
	for name, step := range record.Steps {
		steps = append(steps, name+" "+map[bool]string{true: "kept", false: string(step.Status)}[step.Kept])
	}
	slices.Sort(steps)
	if strings.Join(steps, ", ") != want {
		t.Errorf("the steps are %v (%s)\nwant %s", steps, record.Reason, want)
	}
}

// root returns the newest workflow job that is no step.
func (f *fleet) root() string {
	jobs, err := f.client.Jobs(f.t.Context(), 0)
	must(f.t, err)
	return jobs[slices.IndexFunc(jobs, func(r bus.Record) bool { return r.Flow != nil && r.Parent == "" })].JID
}

func TestApplyInMidRunWaitsAndThenKeepsOrRunsAgain(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "m")
	definition := func(changed, last string) string {
		return fmt.Sprintf("{name: app, steps: {same: %s, changed: %s, last: %s}}",
			f.step("same", ""), f.step(changed, "needs: []"), f.step(last, "needs: [same, changed]"))
	}
	first := f.flow("apply", definition("old", "old-last"))
	f.awaitMarks(2, 0)
	second := f.flow("apply", definition("lost", "lost-last"))
	second.awaitLog("which it supersedes")
	third := f.flow("apply", definition("new", "new-last"))
	expectSteps(t, second.record(4), "changed canceled, last canceled, same canceled")
	f.master.kill()
	f.startMaster()
	f.release("all")
	superseded := first.record(4)
	expectSteps(t, superseded, "changed success, last canceled, same success")
	if !strings.Contains(superseded.Reason, "superseded") {
		t.Errorf("the first ended for %q", superseded.Reason)
	}
	current := third.record(0)
	expectSteps(t, current, "changed success, last success, same kept")
	if started := f.marks().started; strings.Join(started[2:], " ") != "new new-last" {
		t.Errorf("these started: %v", started)
	}

	// Of two that each expect to follow the same traversal, one does.
	racing := []*process{
		f.flow("apply", definition("a", "a-last"), "--if-current", current.JID),
		f.flow("apply", definition("b", "b-last"), "--if-current", current.JID),
	}
	eventually(t, "both have ended", func() bool { return racing[0].over() && racing[1].over() })
	if racing[0].stdout.String() == "" {
		slices.Reverse(racing)
	}
	racing[1].expect(1)
	if flow, err := f.client.Flow(t.Context(), "app"); err != nil || flow.Current != racing[0].record(0).JID {
		t.Errorf("the workflow is %+v (%v)", flow, err)
	}
}

func TestPauseAndCancelReachNestedSteps(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "m", "n")
	f.write("inner.yaml", fmt.Sprintf("steps: {first: {tgt: '*', batch: 1, fun: cmd.run, arg: [%q]}, second: %s}",
		f.marked(f.held()), f.step("second", "needs: first")))
	outer := fmt.Sprintf("steps: {inner: {workflow: inner.yaml}, after: %s}", f.step("after", "needs: inner"))
	run := f.flow("run", outer)
	f.awaitMarks(1, 0)
	for _, c := range []struct {
		verb   string
		status batch.Status
	}{{"pause", batch.StatusPaused}, {"resume", batch.StatusRunning}, {"cancel", batch.StatusCanceling}} {
		f.brine("jobs", c.verb, f.root()).expect(0)
		if state, err := f.client.QueueState(t.Context()); err != nil || state.Counts[c.status] != 3 {
			t.Errorf("after %s the jobs are %v (%v)", c.verb, state.Counts, err)
		}
	}
	f.release("all")
	record := run.record(4)
	expectSteps(t, record, "after canceled, inner canceled")
	inner, err := f.client.Job(t.Context(), record.Steps["inner"].JID)
	must(t, err)
	expectSteps(t, inner, "first canceled, second canceled")
	if m := f.marks(); !slices.Equal(m.started, []string{"m"}) || !slices.Equal(m.ended, m.started) {
		t.Errorf("the commands ran as %+v", m)
	}
}

func TestKillNamesWhoDidNotConfirm(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "m", "frozen")
	inner := fmt.Sprintf("steps: {work: {tgt: '*', gather_job_timeout: 3, fun: cmd.run, arg: [%q]}}",
		f.marked(f.held()))
	f.write("inner.yaml", inner)
	run := f.flow("run", "steps: {inner: {workflow: inner.yaml}}")
	f.awaitMarks(2, 0)
	f.minions["frozen"].freeze()
	kill := f.brine("jobs", "cancel", "--kill", f.root())
	kill.expect(3)
	if !strings.Contains(kill.stderr.String(), "not confirmed by frozen;") {
		t.Errorf("the kill said %s", &kill.stderr)
	}
	if record := run.record(4); record.Counts.String() != "1 failed, 1 timedout" || len(f.marks().ended) > 0 {
		t.Errorf("the workflow ended as %+v", record)
	}
}

func TestLeaderKilledBetweenTwoSteps(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "m")
	c.release("second")
	run := c.flow("apply", fmt.Sprintf("{name: app, steps: {first: %s, second: %s}}",
		c.step("first", ""), c.step("second", "needs: first")))
	c.awaitMarks(1, 0)
	// The first step's return is stored while the workflow is paused, so the second is certain not to have started.
	root := c.root()
	c.brine("jobs", "pause", root).expect(0)
	c.release("first")
	eventually(t, "the first step has passed", func() bool {
		record, err := c.client.Job(t.Context(), root)
		return err == nil && record.Steps["first"].Status == batch.StatusSuccess
	})
	leader := c.awaitLeader()
	c.masters[leader].kill()
	c.awaitLeader(leader)
	c.brine("jobs", "resume", root).expect(0)
	expectSteps(t, run.record(0), "first success, second success")
	c.expectStarted("first second")
}

func TestWorkflowTakesItsStepsLocksAndOutlastsADrain(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "m")
	// Step by step, each of the two would wait for the lock that the other has.
	first := f.flow("run", fmt.Sprintf("{locks: x, steps: {a: %s, b: %s, c: %s}}",
		f.step("a", ""), f.step("b", "needs: a, locks: y"), f.step("c", "needs: a, locks: y")))
	f.awaitMarks(1, 0)
	second := f.flow("run", fmt.Sprintf("{locks: y, steps: {d: %s}}", f.step("d", "locks: x")))
	second.awaitLog("waiting for locks x, y")
	f.brine("queue", "drain").expect(0)
	f.flow("run", "steps: {e: {tgt: m, fun: saltutil.running}}").expect(69)
	f.release("all")
	first.expect(0)
	second.expect(0)
	f.expectStarted("a b c d")
	if f.marks().peak != 1 {
		t.Error("steps with one lock ran side by side")
	}
}

func TestNamedStateOutlivesRetentionAndABackup(t *testing.T) {
	t.Parallel()
	f := emptyFleet(t)
	f.startMaster("--auto-accept", "--config", f.write("master.yaml", "keep_jobs_seconds: 1"))
	f.startMinions("m")
	const definition = `{name: app, inputs: {n: null}, steps: {
		a: {tgt: m, fun: test.echo, arg: [kept], undo: {fun: cmd.run, arg: [touch undone]}},
		b: {needs: a, tgt: m, fun: test.echo, arg: ['${{ steps.a.return }} ${{ inputs.n }}']}}}`
	text := strings.ReplaceAll(definition, "\t", " ")
	f.flow("apply", text, "--set", "n=1").expect(0)
	f.flow("apply", text, "--set", "n=2").expect(0)
	eventually(t, "the jobs are dropped", func() bool { return len(f.jids()) == 0 })
	f.maintain("backup", "backup.gz", "--data-dir", "master").expect(0)
	f.master.kill()
	must(t, os.RemoveAll(f.path("master")))
	f.maintain("restore", "backup.gz", "--data-dir", "master").expect(0)
	f.startMaster("--auto-accept")
	f.awaitUp("m")

	expectSteps(t, f.flow("apply", text, "--set", "n=2").record(0), "a kept, b kept")
	b, err := f.client.Job(t.Context(), f.flow("apply", text, "--set", "n=3").record(0).Steps["b"].JID)
	must(t, err)
	if string(b.Minions["m"].Return) != `"kept 3"` {
		t.Errorf("b returned %s", b.Minions["m"].Return)
	}
	f.brine("flow", "destroy", "app").expect(0)
	f.read("undone")
	f.master.kill()
	f.startMaster()
	f.brine("flow", "show", "app").expect(64)
}

func TestReleaseExampleRollsABadVersionBack(t *testing.T) {
	t.Parallel()
	f := emptyFleet(t)
	f.standIn("shopctl", `echo "$BRINE_MINION_ID $*" >>log
		case $1 in
		build) echo "shop-$2.tar";;
		install) echo "$2" >"on-$BRINE_MINION_ID";;
		check) ! grep -q bad "on-$BRINE_MINION_ID";;
		remove) rm "on-$BRINE_MINION_ID";;
		esac`)
	f.startMaster("--auto-accept")
	f.startMinions("builder", "db01", "web1", "web2", "worker1")
	example, err := filepath.Abs("../examples/release/shop.yaml")
	must(t, err)
	apply := func(version string, code int) *bus.Record {
		f.write("log", "")
		return f.brine("flow", "apply", example, "--set", "version="+version, "--out", "record").record(code)
	}
	expectSteps(t, apply("1.10", 0), "build success, migrate success, web success, workers success")
	bad := apply("bad", 1)
	log := string(f.read("log"))
	if bad.Steps["(rollback)"].Status != batch.StatusSuccess || strings.Contains(log, "web2 install") ||
		!strings.Contains(log, "db01 migrate shop-1.10.tar") {
		t.Errorf("it ended for %q, after\n%s", bad.Reason, log)
	}
	for _, id := range []string{"web1", "web2", "worker1"} {
		if got := string(f.read("on-" + id)); got != "shop-1.10.tar\n" {
			t.Errorf("%s has %s", id, got)
		}
	}
	expectSteps(t, apply("1.10", 0), "build kept, migrate kept, web kept, workers kept")
	f.brine("flow", "destroy", "shop").expect(0)
	log = string(f.read("log"))
	if strings.Count(log, " remove\n") != 3 || !strings.HasSuffix(log, "db01 migrate --down\n") {
		t.Errorf("the destroy ran\n%s", log)
	}
}
