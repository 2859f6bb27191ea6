package integration

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/brine/brine/bus"
)

// A deployment is a workflow whose one step notes, on each web server that it runs on, the version that it is given.
type deployment struct {
	*fleet
	file string
	seen int
}

func (f *fleet) newDeployment(rules string) *deployment {
	f.write("ran", "")
	f.write("inner.yaml", fmt.Sprintf(`
inputs: {version: null}
steps:
  deploy:
    {tgt: 'web*', %s, fun: cmd.run, undo: {fun: cmd.run, arg: ['echo undo >>%s']},
     kwarg: {cmd: 'echo "$BRINE_MINION_ID=$V" >>%[2]s', env: {V: '${{ inputs.version }}'}}}`, rules, f.path("ran")))
	const outer = `{name: app, inputs: {version: null},
  steps: {web: {workflow: inner.yaml, with: {version: '${{ inputs.version }}'}}}}`
	return &deployment{fleet: f, file: f.write("app.yaml", outer)}
}

func (d *deployment) do(verb string, version int, flags ...string) *process {
	return d.brine(append([]string{"flow", verb, d.file, "--set", fmt.Sprint("version=", version)}, flags...)...)
}

// expectRan checks what has run since it was last called.
func (d *deployment) expectRan(want string) {
	d.t.Helper()
	lines := strings.Fields(string(d.read("ran")))
	if got := strings.Join(slices.Sorted(slices.Values(lines[d.seen:])), " "); got != want {
		d.t.Errorf("this has run: %s\nwant: %s", got, want)
	}
	d.seen = len(lines)
}

func expectMatch(t testing.TB, text, pattern string) {
	t.Helper()
	if !regexp.MustCompile(pattern).MatchString(text) {
		t.Errorf("%s is not in:\n%s", pattern, text)
	}
}

func TestApplyRunsWhereATargetIsNotOK(t *testing.T) {
	t.Parallel()
	for _, rules := range []string{"max_down: 1", "max_down: 34%"} {
		t.Run(rules, func(t *testing.T) {
			t.Parallel()
			d := newFleet(t, "web1", "web2", "web3").newDeployment(rules)
			d.do("apply", 1).expect(0)
			d.expectRan("web1=1 web2=1 web3=1")
			d.killMinion("web3")
			for range 2 { // While it is down, the step is within its budget each time.
				expectMatch(t, d.do("apply", 2, "--out", "record").record(0).Reason, "not ok on web3")
			}
			d.expectRan("web1=2 web2=2")
			d.master.kill()
			d.startMaster()
			d.startMinions("web3", "web4")
			d.awaitUp("web1", "web2")

			const newcomer = "newly matched, and left for --catch-up: web4"
			expectMatch(t, d.do("plan", 2).expect(0), `run +web/deploy +some targets are not ok; `+newcomer+` +web3\n`)
			expectMatch(t, d.brine("flow", "show", "app").expect(0), `web/deploy .* not ok on web3; .*`+newcomer)
			d.do("apply", 2).expect(0)
			d.expectRan("web3=2")
			expectMatch(t, d.do("plan", 2).expect(0), `keep +web/deploy +unchanged; `+newcomer)
			expectSteps(t, d.do("apply", 2, "--out", "record").record(0), "web kept")

			expectMatch(t, d.do("plan", 2, "--catch-up").expect(0), `run +web/deploy +more minions match +web4\n`)
			d.do("apply", 2, "--catch-up").expect(0)
			d.expectRan("web4=2")
			expectSteps(t, d.do("apply", 2, "--catch-up", "--out", "record").record(0), "web kept")
			d.expectRan("")

			d.killMinion("web2")
			d.brine("flow", "rollback", "app", "--to", "previous").expect(0)
			d.expectRan("web1=1 web3=1 web4=1")
			d.startMinions("web2")
			d.brine("flow", "rollback", "app").expect(0)
			d.expectRan("web2=1")
		})
	}
}

func TestAdoptRunsNothingAndHistoryLeadsBack(t *testing.T) {
	t.Parallel()
	d := newFleet(t, "web1", "web2").newDeployment("max_down: 0")
	expectMatch(t, d.do("plan", 1, "--adopt").expect(0), `adopt +web/deploy +new +web1 web2\n`)
	first := d.do("apply", 1, "--adopt", "--out", "record").record(0)
	expectSteps(t, d.do("apply", 1, "--out", "record").record(0), "web kept")
	d.expectRan("")
	d.do("apply", 2).expect(0)
	d.do("apply", 3).expect(0)
	d.do("apply", 3).expect(0)
	d.expectRan("web1=2 web1=3 web2=2 web2=3")
	expectMatch(t, d.brine("flow", "rollback", "app", "--out", "record").record(0).Reason, "nothing to roll back.*--to")

	d.maintain("backup", "backup.gz", "--data-dir", "master").expect(0)
	d.master.kill()
	must(t, os.RemoveAll(d.path("master")))
	d.maintain("restore", "backup.gz", "--data-dir", "master").expect(0)
	d.startMaster()
	d.awaitUp("web1", "web2")
	expectHistory := func(want string) {
		t.Helper()
		var got []string
		for _, apply := range parse[[]bus.GoodApply](t, d.brine("flow", "history", "app", "--out", "json").expect(0)) {
			got = append(got, fmt.Sprint(apply.Inputs["version"], map[bool]string{true: "*"}[apply.Current]))
		}
		if strings.Join(got, " ") != want {
			t.Errorf("the history is %v, want %s", got, want)
		}
	}
	expectHistory("3* 3 2 1 1")
	d.brine("flow", "rollback", "app", "--to", "previous").expect(0)
	d.expectRan("web1=2 web2=2")
	expectHistory("3 3 2* 1 1")
	d.brine("flow", "rollback", "app", "--to", first.JID).expect(0)
	d.expectRan("web1=1 web2=1")
	d.brine("flow", "rollback", "app", "--to", "previous").expect(64)

	// What is gone from a definition that is adopted is forgotten, and not undone.
	d.flow("apply", "{name: app, steps: {other: {tgt: web1, fun: test.ping}}}", "--adopt").record(0)
	d.brine("flow", "destroy", "app").expect(0)
	d.expectRan("")
	const usesReturn = `{name: b, steps: {a: {tgt: web1, fun: test.ping},
  b: {needs: a, tgt: web1, fun: test.echo, arg: ['${{ steps.a.return }}']}}}`
	refused := d.flow("apply", usesReturn, "--adopt")
	refused.expect(64)
	refused.awaitLog("another step uses its return")
}

func TestNewApplyWaitsOnlyForTheStepsThatItConflictsWith(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "m")
	definition := func(fix string) string {
		return fmt.Sprintf("{name: app, steps: {build: %s, slow: %s, fix: %s, last: %s}}", f.step("build", ""),
			f.step("slow", "needs: build"), f.step(fix, "needs: build"), f.step("last", "needs: [slow, fix]"))
	}
	f.release("build", "fix1", "fix2", "last")
	first := f.flow("apply", definition("fix1"))
	f.awaitMarks(3, 2)
	second := f.flow("apply", definition("fix2"))
	f.awaitMarks(4, 3)
	f.master.kill()
	f.startMaster()
	f.release("slow")
	expectSteps(t, first.record(4), "build success, fix success, last canceled, slow success")
	expectSteps(t, second.record(0), "build kept, fix success, last success, slow kept")
	if started := f.marks().started; strings.Join(started[3:], " ") != "fix2 last" {
		t.Errorf("these started: %v", started)
	}
	expectSteps(t, f.flow("apply", definition("fix2")).record(0), "build kept, fix kept, last kept, slow kept")
}

func TestRebuiltMachineIsANewcomer(t *testing.T) {
	t.Parallel()
	d := newFleet(t, "web1", "web2").newDeployment("batch: 1")
	d.do("apply", 1).expect(0)
	d.expectRan("web1=1 web2=1")
	d.killMinion("web2")
	d.brine("keys", "delete", "web2").expect(0)
	must(t, os.RemoveAll(d.path("web2")))
	d.startMinions("web2")

	expectMatch(t, d.do("plan", 1).expect(0), `catch-up.*web2|web2.*catch-up`)
	for _, want := range []string{"web2=1", ""} {
		d.do("apply", 1, "--catch-up").expect(0)
		d.expectRan(want)
	}
}

func TestRestoredWorkflowSaysThatItsStateMayBeOld(t *testing.T) {
	t.Parallel()
	d := newFleet(t, "web1").newDeployment("batch: 1")
	d.do("apply", 1).expect(0)
	d.maintain("backup", "backup.gz", "--data-dir", "master").expect(0)
	d.master.stop()
	must(t, os.RemoveAll(d.path("master")))
	d.maintain("restore", "backup.gz", "--data-dir", "master").expect(0)
	d.startMaster()
	for _, step := range []struct {
		verb  string
		warns bool
	}{{"plan", true}, {"apply", true}, {"plan", false}} {
		p := d.do(step.verb, 1)
		said := p.expect(0) + p.stderr.String()
		if strings.Contains(said, "may lack later applies") != step.warns {
			t.Errorf("%v said:\n%s", step, said)
		}
	}
}
