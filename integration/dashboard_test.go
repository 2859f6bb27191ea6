package integration

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
)

const (
	jobStatus = ".job-head .badge"
	steering  = ".job-head button"
	cells     = ".grid .cell:not([hidden])"
	legend    = ".legend button"
)

func (f *fleet) submit(args ...string) string {
	f.t.Helper()
	return strings.TrimSpace(f.brine(append([]string{"run", "--async"}, args...)...).expect(0))
}

func testDashboardFollowsAndSteersABatch(t *testing.T) {
	b := newBrowser(t)
	f, _ := newWebFleet(t, names(5)...)
	f.brine("minions", "pin", "m001", "rack=7").expect(0)
	b.logIn(f.brine("ui"))
	b.await(".empty strong", "No jobs yet")
	const work = `until [ -e "go-$BRINE_MINION_ID" -o -e go-all -o ! -e marks ]; do echo working; sleep 0.1; done >&2`
	jid := f.submit("-b", "1", "--canary", "1", "--approve", "--stream", "--lock", "db", "*", "cmd.run",
		f.marked(work)+`; [ $BRINE_MINION_ID != m003 ]`)
	waiting := f.submit("--lock", "db", "m001", "test.ping")
	b.click("nav a", "Queue")
	b.await(fmt.Sprintf(`tr[data-key="%s"] [data-column="Waits for"]`, waiting), "lock db, held by"+jid+" of admin")
	b.await(`[data-key="Running"] td:first-child`, "*echo working*")
	b.look("queue")
	b.visit("jobs/" + waiting)
	b.await(`.reason[data-key="wait"]`, "It waits for lock db, held by"+jid+" of admin")
	b.click(".reason a", jid)
	b.await(legend, "1 running|4 pending")
	b.click(cells, "m001")
	b.await(".panel .live", "*working\nworking*")
	b.press(kb.ArrowRight)
	b.await(".panel h2, .panel .badge", "m002|pending")
	b.press(kb.Escape)
	b.await(".panel:not([hidden])", "")

	f.release("m001")
	b.click(steering, "Approve")
	b.confirm("Approve")
	b.await(".grid .is-running", "m002")
	b.click(steering, "Pause")
	b.press(kb.Enter) // That is Back.
	b.await("dialog", "")
	f.expectAudit("admin jobs.resume", "--action", "jobs.*")
	b.click(steering, "Pause")
	b.confirm("Pause")
	b.await(jobStatus, "paused")
	b.await(":focus", "Resume")
	f.release("m002")
	b.await(legend, "2 ok|3 pending")
	b.click(steering, "Resize")
	b.press(kb.End + "x" + kb.Enter)
	b.await("dialog .fault", "*is not a window*")
	b.click("dialog input", "")
	b.press(kb.End + kb.Backspace + kb.Backspace + "2" + kb.Enter)
	b.await(".facts", "*2 at a time*")
	b.click(legend, "3 pending")
	b.await(cells, "m003|m004|m005")
	b.eval(`document.querySelector('.grid [value="m005"]').kept = true`)
	b.click(steering, "Resume")
	b.confirm("Resume")
	b.await(cells, "m005")
	if b.eval("document.querySelector(%q).kept", cells) != "true" {
		t.Error("news has replaced a cell, and so would lose a click on it")
	}
	b.click(legend, "1 pending")
	b.await(".grid .is-running", "m003|m004")
	b.click(steering, "Cancel")
	b.await("dialog :focus", "Back")
	b.click("dialog label", "Also kill")
	b.press(kb.Enter + " ") // Only the space counts.
	b.confirm("Cancel the job")
	f.release("all")
	b.await(jobStatus, "canceled")
	b.await(legend, "3 ok|1 failed|1 skipped")
	b.await(".timeline .faint", "*2 slots.*")
	b.await(".notes li", "*"+zone+"Resumed by admin, which approves canary stage 1.*")
	b.await(".notes li", "*Resized to 2 by admin.*")
	f.expectRanOnce(2, names(4)...)
	f.expectAudit("admin jobs.cancel", "--action", "jobs.[ck]*")

	b.click(`input[name="group"]`, "")
	b.press("rack")
	b.await(".group h3", "rack 71 ok|no rack2 ok, 1 failed, 1 skipped")
	b.click(legend, "1 failed")
	b.await(cells, "m003")
	b.click(cells, "m003")
	b.reload()
	b.await(".group:not([hidden]) h3, .panel h2", "no rack1 failed|m003")
	b.click(steering, "Retry")
	b.await(preview+" strong", "It runs on 1 minion")
	b.click("dialog label", "1 skipped")
	b.await(preview+" p:has(strong)", "It runs on 2 minions, 1 at a time, after canary stages of 1: m003, m005")
	b.confirm("Retry")
	b.await(".facts", "*a retry of "+jid+"*")
	b.await(cells, "m003|m005")
}

func testDashboardAcceptsAKeyAndShowsMarkupAsText(t *testing.T) {
	b := newBrowser(t)
	f := emptyFleet(t)
	f.startMaster("--http", freeAddress())
	const markup = `<script>window.taken = 1</script><img src=x onerror="window.taken = 1">`
	grains := f.write("grains", fmt.Sprintf(`{"os": %q, %[1]q: "value"}`, markup))
	for _, id := range []string{"constructor", "sly"} {
		f.startMinion(id, "--grains", grains).awaitLog("key pending")
	}
	harmless := func() {
		t.Helper()
		if found := b.eval(`window.taken ?? document.querySelectorAll('main script, main img').length`); found != "0" {
			t.Errorf("markup has had an effect on %s", b.eval("location.hash"))
		}
	}
	b.logIn(f.brine("ui"))
	b.click("nav a", "Minions")
	for _, id := range []string{"constructor", "sly"} {
		b.click(fmt.Sprintf(`tr[data-key=%q] button`, id), "Accept")
		b.await("dialog", "*Check that the minion's log shows SHA256:*")
		b.confirm("Accept")
		b.await(fmt.Sprintf(`tr[data-key=%q] button`, id), "")
	}
	f.expectKeys("constructor accepted, sly accepted")
	b.await(`[data-column="System"]`, "*"+markup+"*")
	b.click("td a", "sly")
	b.await(".grains dt", "*"+markup+"*")
	harmless()

	f.awaitUp("constructor", "sly")
	f.write("marks", "")
	command := fmt.Sprintf("echo '%s'; %s", markup, f.held())
	b.visit("jobs/" + f.submit("--stream", "--group-by", "os", "*", "cmd.run", command))
	b.await(".group h3 > :first-child", "os "+markup)
	f.release("all")
	b.await(".folds strong, .folds pre", "2 minions|"+markup)
	b.click(".folds button", "constructor")
	b.await(".panel pre", markup)
	b.await(".panel dd", "*"+markup+"*")
	harmless()
	b.visit("jobs")
	b.await("td code", "*"+markup+"*")
	harmless()

	// What a command leaves running holds its output, and the page says so.
	b.visit("jobs/" + f.submit("sly", "cmd.run", "echo first; while [ -e marks ]; do sleep 0.1; done &"))
	b.await(".folds p.faint", "Its stdout is cut after 6 bytes: a process that it left running may have written more.")
}

func testDashboardShowsAWorkflowAndItsLoans(t *testing.T) {
	b := newBrowser(t)
	f := emptyFleet(t)
	f.startMaster(append(f.provide(), "--auto-accept", "--http", freeAddress())...)
	f.startMinions("test1", "web1")
	f.addUser("viewer", "--role", "read-only")
	run := f.flow("run", fmt.Sprintf(`{steps: {
  first: {tgt: web1, fun: test.ping},
  then: {needs: first, nodes: {label: tester}, fun: cmd.run, arg: [%q]},
  last: {needs: [first, then], tgt: web1, fun: cmd.run, arg: ['false']}}}`, f.marked(f.held())))
	f.awaitMarks(1, 0)
	b.logIn(f.as("viewer", "ui"))
	b.click("nav a", "Providers")
	b.await(`section[data-key="Loans"] :is(strong, .badge, [data-column="Machines"])`, "1 × tester|fulfilled|test1")
	b.visit("jobs?search=nothing")
	b.await(".empty strong", "No job matches")
	b.visit("jobs?status=running")
	b.click("td a", "flow run")
	b.await(".step :is(strong, .badge)", "first|success|then|running|last|pending")
	b.await(`.step[data-key="then"]`, "*1 running*")
	edges := b.eval("document.querySelectorAll('.graph path').length")
	buttons := b.texts(steering)
	if edges != "3" || buttons != "" {
		t.Errorf("it has %s edges, and for a read-only user the buttons %s", edges, buttons)
	}
	f.release("all")
	run.expect(1)
	b.await(".step .badge", "success|success|error")
	b.click(".step", "last")
	b.await(".grid .is-failed", "web1")
	b.visit("jobs/20000101000000000000")
	b.await(".empty strong", "Not found")
	f.brine("users", "remove", "viewer").expect(0)
	b.visit("jobs")
	b.await(".login .fault", "Your session has ended.")
	b.press("admin" + kb.Tab + f.apiToken("admin").Token + kb.Enter)
	b.click("#bar button", "Log out admin")
	b.await("h1", "Log in")
}

func testDashboardBehindNginxOutlivesTheLeader(t *testing.T) {
	b := newBrowser(t)
	c, urls := newWebCluster(t, "--http-url", "https://brine.example.com")
	leader := c.awaitLeader()
	front := freeAddress()
	var upstream []string
	for _, name := range c.names {
		upstream = append(upstream, strings.TrimPrefix(urls[name], "http://"))
	}
	c.startNginx("dashboard.md", front, upstream...)
	for _, id := range names(3) {
		c.startMinion(id, "--master", c.addresses[c.followers()[0]])
	}
	c.awaitUp(names(3)...)
	b.logIn(c.brine("ui", "--url", "https://"+front))
	jid := c.submit("-b", "1", "--canary", "1,2", "--approve", "*", "cmd.run", c.marked(c.held()))
	b.visit("jobs/" + jid)
	c.release("m001")
	b.click(steering, "Approve")
	b.await("dialog h2", "Approve canary stage 1?")

	// The question stays open across the failover, while a colleague approves that stage and the next one passes.
	c.masters[leader].kill()
	c.brine("jobs", "resume", jid).expect(0)
	c.release("m002")
	b.await("main:not(.stale) .reason", "*the canary stage of 2 has passed*")
	b.await("#banner, .job-head button:disabled", "")
	b.click("dialog button", "Approve")
	b.await("dialog .fault", "*waits for the approval of canary stage 2, and not of stage 1*")
	b.confirm("Back")
	c.expectRanOnce(1, names(2)...)

	c.release("all")
	b.click(steering, "Approve")
	b.confirm("Approve")
	b.await(jobStatus, "success")
	b.await(".folds pre", "by m001|by m002|by m003")
}

func testDashboardSaysWhatTheLossOfTheOnlyMasterMeans(t *testing.T) {
	b := newBrowser(t)
	f, _ := newWebFleet(t, names(5)...)
	f.release("m001", "m002", "m003", "m004")
	b.logIn(f.brine("ui"))
	b.visit("jobs/" + f.submit("-b", "1", "*", "cmd.run", f.marked(f.held())))
	b.await(legend, "4 ok|1 running")
	b.await(".timeline .chips", "*1 straggler*")
	b.click(steering, "Cancel")

	f.master.kill()
	b.await("#banner", "*It is the only master, so if it is down no minion starts until it is back.*")
	b.await(steering+":enabled", "")
	b.click("dialog button", "Cancel the job")
	b.await("dialog .fault", "*Nothing was done, as this page is out of date*")
	b.confirm("Back")
	b.look("stale")
	f.release("all")
	f.startMaster()
	b.await(jobStatus, "success")
	b.await("#banner", "")
	b.await(".timeline .chips", "*1 minion held a slot while no master led, and cannot be timed.*")
	if text := b.texts(".timeline .chips"); strings.Contains(text, "m005") {
		t.Errorf("it blames the minion: %s", text)
	}
}

// A browser drops its connections as it goes from page to page, and each write to one of those raises SIGPIPE.
func testDevOutlivesItsDashboardsConnections(t *testing.T) {
	b := newBrowser(t)
	f := emptyFleet(t)
	dev := f.brine("dev", "--minions", "2", "--out", "json")
	dev.awaitOutput("}")
	started := parse[struct{ Link, Profile string }](t, dev.stdout.String())
	f.env = []string{"BRINE_PROFILE=" + started.Profile}
	b.do(chromedp.Navigate(started.Link))
	b.await(".empty strong", "No jobs yet")
	for range 3 {
		for _, page := range []string{"Minions", "Queue", "Jobs"} {
			b.click("nav a", page)
			b.await("nav a[aria-current]", page)
			expectCounts(t, f.run("*", "test.ping").record(0), "2 ok")
		}
	}
	dev.signal(syscall.SIGPIPE)
	expectCounts(t, f.run("*", "test.ping").record(0), "2 ok")
	if dev.over() {
		t.Fatal("brine dev has exited")
	}
	dev.stop()
}
