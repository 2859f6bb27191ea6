package integration

import (
	"fmt"
	"strings"
	"testing"

	"github.com/brine/brine/bus"
)

const preview = "dialog .preview"

func testDashboardSaysWhatARetryWillDoAndHasDone(t *testing.T) {
	b := newBrowser(t)
	f, _ := newWebFleet(t, names(4)...)
	b.logIn(f.brine("ui"))
	const work = `; [ -e mended -o $BRINE_MINION_ID = m001 ]`
	jid := f.submit("-b", "4", "*", "cmd.run", f.marked(f.held())+work)
	f.awaitMarks(4, 0)
	f.brine("jobs", "resize", jid, "1").expect(0)
	f.release("all")
	f.write("marks", "")
	b.visit("jobs/" + jid)
	b.click(steering, "Retry")
	b.await(preview+" strong", "It runs on 3 minions, 1 at a time")
	b.look("retry")

	// A colleague is quicker.
	f.write("mended", "")
	retry := f.brine("jobs", "retry", jid, "--out", "record").record(0)
	b.click("dialog button", "Retry")
	b.await("dialog .fault", "*this has changed since you read it*")
	b.await(preview, "*These have succeeded in a retry since, and run once more: m002, m003, m004.*")
	b.confirm("Back")
	b.await(".retried", fmt.Sprintf("Retried by admin as %s success 3 ok", retry.JID))
	b.await(steering, "Retry again")
	b.visit("jobs")
	b.await(`[data-column="Status"]`, "success|errorretry: 3 ok")
	f.expectRanOnce(1, "m002", "m003", "m004")

	// One of two that have timed out returns late.
	f.write("marks", "")
	const slow = `echo start >>marks; until [ -e late -o ! -e marks ]; do sleep 0.05; done; echo at last`
	jid = f.submit("-t", "0.1", "--gather-job-timeout", "4", "--ping-timeout", "80", "m00[12]", "cmd.run", slow)
	b.visit("jobs/" + jid)
	f.awaitMarks(2, 0)
	f.minions["m001"].freeze()
	f.minions["m002"].freeze()
	b.await(jobStatus, "error")
	b.await(legend, "2 timedout")
	f.write("late", "")
	f.minions["m001"].thaw()
	b.await(".folds :is(h3, pre)", "It returned late, with retcode 0|at last")
	b.click(steering, "Retry")
	b.click("dialog label", "2 timedout")
	b.await(preview+" strong", "It runs on 1 minion")
	b.await(preview, "*Left out, since a late return has shown success: m001.*")
}

func testDashboardGroupsAndShowsOutputsAsTheyAre(t *testing.T) {
	b := newBrowser(t)
	f, _ := newWebFleet(t, names(4)...)
	b.logIn(f.brine("ui"))
	f.write("marks", "")

	// All fail with the same output: m001 at its first call, and m004 cannot be rolled back.
	jid := f.submit("-f", f.write("batch.yaml", fmt.Sprintf(`{tgt: '*', calls: [
  {name: drain, fun: cmd.run, arg: ['[ $BRINE_MINION_ID != m001 ]']}, {name: upgrade, fun: cmd.run, arg: ['false']}],
  on_failure: [{name: undo, fun: cmd.run, arg: [%q]}]}`, f.held()+"; [ $BRINE_MINION_ID != m004 ]")))
	b.visit("jobs/" + jid + "?minion=m002")
	b.await(".panel h3", "drainok, cmd.run|upgradefailed, cmd.run, retcode 1|on failure: undorunning, cmd.run")
	f.release("all")
	b.await(".folds :is(.chip, .fault)", "on_failure has not succeeded|m004|m002|m003|m001")
	grouped := f.brine("jobs", "show", jid, "--out", "grouped").expect(0)
	folds := b.eval("document.querySelectorAll('.folds article').length")
	if folds != "3" || strings.Count(grouped, "failed, retcode 1):") != 3 {
		t.Errorf("the page has %s, and the CLI\n%s", b.texts(".folds .chips"), grouped)
	}
	b.look("folds")
	b.visit("jobs?search=UPGRADE")
	b.await("td:first-child strong", "drain → upgrade")

	// Large outputs differ only in their middle, and a command's pid makes no difference.
	const large = `seq 30000; echo $BRINE_MINION_ID | tr 234 x; seq 30000; ` +
		`printf '\033[38:5:1mred\033(B\033[m \033]8;;http://x\033\\link\033]8;;\033\\' >&2; echo the error; exit 3`
	b.visit("jobs/" + f.submit("*", "cmd.run_all", large) + "?minion=m001")
	b.await(".folds strong", "3 minions|1 minion")
	b.await(".panel .part, .panel pre:last-of-type", "stdout|stderr|red link")
	b.await(".panel pre", "*30000\nthe error*")
	b.expectNone("outputs whose end is out of sight", "pre.tail",
		"e.firstChild.getBoundingClientRect().bottom > e.getBoundingClientRect().bottom")
	b.look("outputs")

	const bar = `printf '10%%\r'; until [ -e drawn -o ! -e marks ]; do printf '\r50%% ...'; sleep 0.1; done`
	b.visit("jobs/" + f.submit("--stream", "m001", "cmd.run", bar) + "?minion=m001")
	b.await(".panel .live", "50% ...")
	f.write("drawn", "")
	b.await(jobStatus, "success")
}

func testDashboardKeepsAWorkflowsApprovalsAndRetriesInView(t *testing.T) {
	b := newBrowser(t)
	f, _ := newWebFleet(t, "web1", "web2")
	b.logIn(f.brine("ui"))
	const long = "restart-the-application-servers-of-the-shop-in-"
	f.write("inner.yaml", `{steps: {canaries: {tgt: '*', fun: test.ping, canary: [1], approve: true}}}`)
	run := f.flow("run", fmt.Sprintf(`{steps: {%seurope: {workflow: inner.yaml},
  %[1]sasia: {needs: %[1]seurope, tgt: '*', fun: test.ping}}}`, long))
	b.await(`[data-column="Status"]`, "needs approval|needs approval|needs approval")
	b.click("tr:last-child td a", "flow run")
	b.await(jobStatus+", .step .badge", "needs approval|needs approval|pending")
	b.expectNone("boxes too small for their steps' names", ".step", "e.scrollHeight > e.clientHeight")
	b.look("workflow")
	b.click(steering, "Pause")
	b.confirm("Pause")
	b.await(jobStatus+", .reason button", "paused")
	canaries, err := f.client.FindJobs(t.Context(), bus.ListRequest{Fun: "test.ping"})
	must(t, err)
	f.brine("jobs", "resume", canaries[0].JID, "--stage", "1").expect(64)
	b.click(steering, "Resume")
	b.await("dialog p", "*This does not approve the canaries of "+long+"europe/canaries, which go on waiting.*")
	b.confirm("Resume")
	b.await(steering, "Pause|Cancel")
	b.click(".reason button", "Approve")
	b.await("dialog h2", "Approve canary stage 1 of step "+long+"europe/canaries?")
	b.confirm("Approve")
	run.expect(0)

	const release = `{name: shop, rollback_on_failure: true, steps: {install: {tgt: web1, fun: cmd.run, arg: [%q]}}}`
	f.flow("apply", fmt.Sprintf(release, "[ ! -e marks ] || { "+f.held()+"; }")).expect(0)
	f.write("marks", "")
	apply := f.flow("apply", fmt.Sprintf(release, "false"), "--async", "--out", "txt")
	jid := strings.TrimSpace(apply.expect(0))
	b.visit("jobs/" + jid)
	b.await("h3.reason", "Rolling back, now install. Follow the rollback.")
	b.look("rollback")
	f.release("all")
	b.await(jobStatus, "error")
	b.click(".step", "install")
	b.await(".grid .is-failed", "web1")
	step := strings.TrimPrefix(b.eval("location.hash"), "#/jobs/")
	refused := f.brine("jobs", "retry", step)
	refused.expect(64)
	refused.awaitLog("use `brine jobs retry " + jid + "`")
	b.click(".job-head a", "Retry in its workflow")
	b.await("h1", "flow apply shop ")
	b.click(steering, "Retry")
	b.await(preview+" li strong", "run install")
}
