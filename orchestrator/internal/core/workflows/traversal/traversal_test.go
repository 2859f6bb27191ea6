package traversal

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/orchestrator/internal/wire"
)

const shop = `
db:   {tgt: db1, fun: migrate, undo: {fun: unmigrate}}
web:  {tgt: web1 web2, fun: deploy, needs: [db], undo: {fun: remove}}
jobs: {tgt: job1, fun: deploy, needs: [db], undo: {fun: remove}}
lb:   {tgt: lb1, fun: reload, needs: [web, jobs]}
`

func deployedShop(t *testing.T) *State { return converge(t, planOf(t, nil, shop)).State() }

// shopWith returns the shop with some text replaced, given as pairs of old and new.
func shopWith(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(shop) }

func TestStepStartsOnceAllThatItNeedsHasPassed(t *testing.T) {
	r := converge(t, planOf(t, nil, shop))
	r.expectRounds("db: migrate on db1", "jobs: deploy on job1; web: deploy on web1 web2", "lb: reload on lb1")
	r.expectStatus(batch.StatusSuccess, "4 run, 0 kept, 0 undone")
	r.expectApplied("db [db1]", "jobs [job1]", "lb [lb1]", "web [web1 web2]")
}

func TestFailureStopsAllThatHasNotStarted(t *testing.T) {
	r := converge(t, planOf(t, nil, shop+"mail: {tgt: job1, fun: send, needs: [jobs]}"), "deploy on web2")
	r.expectRounds("db: migrate on db1", "jobs: deploy on job1; web: deploy on web1 web2")
	r.expectStatus(batch.StatusError, "step web failed (web2 failed)")
	r.expectSteps(
		"db success",
		"jobs success",
		"web error web2 failed",
		"lb error preceding step failed",
		"mail canceled not started, as another step failed",
	)
}

func TestStepPassesWithinItsFailureBudget(t *testing.T) {
	r := converge(t, planOf(t, nil, shopWith("web2,", "web2, max_failures: 1,")), "deploy on web2")
	r.expectStatus(batch.StatusSuccess, "4 run, 0 kept, 0 undone; not ok on web2")
}

func TestRetryRunsOnlyWhereAStepHasNotPassed(t *testing.T) {
	failed := converge(t, planOf(t, nil, shop), "deploy on web2")
	r := converge(t, planOf(t, failed.State(), shop))
	r.expectRounds("web: deploy on web2", "lb: reload on lb1")
	r.expectStatus(batch.StatusSuccess, "2 run, 2 kept, 0 undone")
}

func TestOnlyAChangedStepRunsAgain(t *testing.T) {
	// A step's undo is no part of its version.
	steps := shopWith("web2, fun: deploy", "web2, fun: upgrade", "unmigrate", "drop")
	r := converge(t, planOf(t, deployedShop(t), steps))
	r.expectRounds("web: upgrade on web1 web2")
	r.expectStatus(batch.StatusSuccess, "1 run, 3 kept, 0 undone")

	converge(t, Undoing(r.State())).expectRounds(
		"undo:jobs: remove on job1; undo:web: remove on web1 web2",
		"undo:db: drop on db1",
	)
}

func TestStepRunsAgainWhenAReturnThatItUsesChanges(t *testing.T) {
	const use = "\nuse: {tgt: web1, fun: fetch, arg: ['${{ steps.build.return }}'], needs: [build]}"
	first := converge(t, planOf(t, nil, "build: {tgt: ci1, fun: make}"+use))
	first.expectRounds("build: make on ci1", "use: fetch[ci1] on web1")

	sameReturn := converge(t, planOf(t, first.State(), "build: {tgt: ci1, fun: remake}"+use))
	sameReturn.expectRounds("build: remake on ci1")

	otherReturn := converge(t, planOf(t, first.State(), "build: {tgt: ci2, fun: make}"+use))
	otherReturn.expectRounds("build: make on ci2", "use: fetch[ci2] on web1")
}

func TestUndoingGoesInReverseOrderAndLeavesNothing(t *testing.T) {
	r := converge(t, Undoing(deployedShop(t)))
	r.expectRounds("undo:jobs: remove on job1; undo:web: remove on web1 web2", "undo:db: unmigrate on db1")
	r.expectStatus(batch.StatusSuccess, "0 run, 0 kept, 3 undone")
	r.expectApplied()
}

func TestMinionThatATargetDropsIsUndoneAfterTheSteps(t *testing.T) {
	r := converge(t, planOf(t, deployedShop(t), shopWith("web1 web2", "web2 web3", "reload", "restart")))
	r.expectRounds("web: deploy on web2 web3", "lb: restart on lb1", "undo:web: remove on web1")
	r.expectApplied("db [db1]", "jobs [job1]", "lb [lb1]", "web [web2 web3]")
}

func TestFailedUndoSaysWhatIsLeftAndCanBeRetried(t *testing.T) {
	failed := converge(t, Undoing(deployedShop(t)), "remove on web2")
	failed.expectStatus(batch.StatusError, "step undo:web failed (web2 failed); left to undo: web on web2; db on db1")
	failed.expectApplied("db [db1]", "web [web2]")

	converge(t, Undoing(failed.State())).expectRounds("undo:web: remove on web2", "undo:db: unmigrate on db1")
}

func TestNestedWorkflowDefersItsUndosUntilTheOuterStepsHavePassed(t *testing.T) {
	first := converge(t, planOf(t, nil, `
app: {definition: {steps: {old: {tgt: web1, fun: start, undo: {fun: stop}}}}}
`))
	r := converge(t, planOf(t, first.State(), `
app: {definition: {steps: {new: {tgt: web2, fun: start}}}}
lb:  {tgt: lb1, fun: reload, needs: [app]}
`))
	r.expectRounds("app: [new: start on web2]", "lb: reload on lb1", "undo:app: [undo:old: stop on web1]")
	r.expectApplied("app []", "app/new [web2]", "lb [lb1]")
}

// upgradePlan adds a step to the deployed shop and changes another. It falls back to the shop as it was.
func upgradePlan(t *testing.T) Plan {
	steps := shopWith("web2, fun: deploy", "web2, fun: upgrade") + "cache: {tgt: c1, fun: fill, undo: {fun: flush}}"
	plan := planOf(t, deployedShop(t), steps)
	plan.Fallback = new(planOf(t, nil, shop))
	plan.Fallback.Rollback = true
	return plan
}

func TestFailureRollsBackToTheFallback(t *testing.T) {
	r := converge(t, upgradePlan(t), "upgrade on web2")
	r.expectRounds(
		"cache: fill on c1; web: upgrade on web1 web2",
		"(rollback): [web: deploy on web1 web2 | undo:cache: flush on c1]",
	)
	r.expectStatus(batch.StatusError, "step web failed (web2 failed); it was rolled back")
	r.expectApplied("db [db1]", "jobs [job1]", "lb [lb1]", "web [web1 web2]")
}

func TestFailedRollbackSaysWhatIsLeft(t *testing.T) {
	r := converge(t, upgradePlan(t), "upgrade on web2", "deploy on web1")
	r.expectStatus(batch.StatusError, "step web failed (web2 failed); the rollback did not finish: "+
		"step web failed (web1 failed); left to roll back: web, lb; left to undo: cache on c1")
}

func TestCancelStartsNoMoreStepsAndNoRollback(t *testing.T) {
	r := begin(t, upgradePlan(t), "upgrade on web2")
	r.launch()
	r.Stop(Cancel, batch.Reason{Code: batch.ReasonCanceled, Text: "canceled by ann"})
	r.expectStatus(batch.StatusCanceling, "canceled by ann")
	r.runToEnd()
	r.expectRounds("cache: fill on c1; web: upgrade on web1 web2")
	r.expectStatus(batch.StatusCanceled, "canceled by ann")
}

func TestPauseHoldsTheNextStepsUntilResume(t *testing.T) {
	r := begin(t, planOf(t, nil, shop))
	r.launch()
	r.Pause(time.Time{}, "paused by ann")
	r.endJobs()
	r.launch()
	r.expectRounds("db: migrate on db1")
	r.expectStatus(batch.StatusPaused, "paused by ann")

	r.ResumeBy(time.Time{}, "")
	r.runToEnd()
	r.expectStatus(batch.StatusSuccess, "4 run, 0 kept, 0 undone")
}

func TestStepThatPassedWithinAScopeIsKeptOnlyForThatScope(t *testing.T) {
	const steps = "web: {tgt: web1 web2, fun: deploy}"
	scoped := planOf(t, nil, steps)
	scoped.Scope = NewScope(nil, nil, []string{"web1"})
	first := converge(t, scoped)
	first.expectRounds("web: deploy on web1")

	scoped.Base = first.State()
	converge(t, scoped).expectStatus(batch.StatusSuccess, "0 run, 1 kept, 0 undone, within a limit")
	converge(t, planOf(t, first.State(), steps)).expectRounds("web: deploy on web2")
}

func TestUndoingWithinAScopeLeavesTheOtherMinions(t *testing.T) {
	plan := Undoing(deployedShop(t))
	plan.Scope = NewScope(nil, nil, []string{"web1"})
	r := converge(t, plan)
	r.expectRounds("undo:web: remove on web1")
	r.expectApplied("db [db1]", "jobs [job1]", "lb [lb1]", "web [web2]")

	converge(t, planOf(t, r.State(), shop)).expectRounds("web: deploy on web1")
}

func TestPreviewSaysWhatWouldRunAndWhy(t *testing.T) {
	steps := shopWith("web1 web2", "web2 web3", "reload", "restart", "jobs", "cron")
	var got []string
	fleet := Fleet{Match: minionsOf, Enrolled: func(string) time.Time { return time.Time{} }}
	for _, s := range planOf(t, deployedShop(t), steps).Preview(fleet) {
		got = append(got, fmt.Sprintf("%s %s %v: %s", s.Action, s.Name, s.Minions, s.Reason))
	}
	expectLines(t, got,
		"keep db []: unchanged",
		"run cron [job1]: new",
		"run web [web2 web3]: its target changed",
		"run lb [lb1]: changed",
		"undo jobs [job1]: removed",
		"undo web [web1]: replaced",
	)
}

func TestReplayOfAnyPrefixCarriesOnToTheSameEnd(t *testing.T) {
	for name, whole := range map[string]*run{
		"first run": converge(t, planOf(t, nil, shop)),
		"undo":      converge(t, planOf(t, deployedShop(t), shopWith("web1 web2", "web2 web3", "jobs", "cron"))),
		"failure":   converge(t, planOf(t, nil, shop), "deploy on web2"),
		"rollback":  converge(t, upgradePlan(t), "upgrade on web2"),
	} {
		want := string(wire.Encode(whole.Result()))
		for n := range len(whole.stored) + 1 {
			r := whole.replay(n)
			r.Begin(nil)
			// The jobs that were launched before the restart end as they did.
			for s := range r.Steps() {
				if s.Status == batch.StatusRunning {
					r.running[s.Name] = whole.results[s.Name]
				}
			}
			r.launch()
			r.runToEnd()
			if got := string(wire.Encode(r.Result())); got != want {
				t.Errorf("%s, from %d changes: got\n%s\nwant\n%s", name, n, got, want)
			}
		}
	}
}

func TestReplayRefusesAChangeThatDoesNotFit(t *testing.T) {
	stepped := Change{Change: batch.Change{Kind: Stepped}, Detail: Detail{Step: "mail"}}
	unknown := Change{Change: batch.Change{Kind: "merged"}}
	traversal := New(planOf(t, nil, shop))
	got := []string{fmt.Sprint(traversal.Replay(stepped)), fmt.Sprint(traversal.Replay(unknown))}
	expectLines(t, got, `a change names "mail", which is not a step`, `unknown change "merged"`)
}
