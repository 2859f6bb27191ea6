package integration

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/chromedp"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
)

// longID is the start of ids that differ only after it, and that are too long for a phone's line.
const longID = "production_europe_west_checkout_application_server_"

const pagesCatalog = `kind: runbook
name: configure
description: Set the number of workers.
inputs:
  workers: {type: integer, min: 1, max: 64, description: how many to start}
  mode: {type: enum, values: [fast, safe], default: safe}
job:
  tgt: web1
  fun: file.managed
  kwarg: {name: %q, contents: "workers ${{ inputs.workers }}\nmode ${{ inputs.mode }}\n"}
---
kind: runbook
name: slow
job: {tgt: web10, fun: cmd.run, arg: [%q]}
---
kind: schedule
name: often
every: 1s
runbook: slow
---
kind: policy
name: prod
tgt: web1
functions: ['file.*']
approvals: {count: 1, from: [dba]}
`

func testDashboardRunsARunbookThroughItsTestAndApproval(t *testing.T) {
	b := newBrowser(t)
	f, _ := newWebFleet(t, "web1", "web10")
	f.addUser("ann", "--allow-runbook", "configure")
	f.addUser("dba", "--role", "read-only")
	f.write("marks", "")
	config := f.write("app.conf", "workers 2\nmode safe\n")
	f.apply(pagesCatalog, config, f.held())

	b.logIn(f.as("ann", "ui"))
	b.await("nav a", "Jobs|Queue|Approvals|Runbooks|Safety|Minions|Providers")
	b.click("nav a", "Minions")
	b.await(".empty strong", "No minions for you")
	b.click("nav a", "Runbooks")
	b.await("td:first-child", "configure")
	b.look("runbooks")
	b.click("td a", "configure")
	b.fill("set.workers", "100")
	b.click("form button", "Test")
	b.await("form .fault", "*give a whole number from 1 to 64*")
	b.look("runbook")
	b.fill("set.workers", "8")
	b.click("form button", "Test")
	b.await(".diff :is(.removed, .added)", "-workers 2\n|+workers 8\n")
	b.click(steering, "Run for real")
	b.await("dialog", "*The test has passed: 1 ok; 1 minion would change.*")
	b.look("tested")
	b.confirm("Run")
	b.await(jobStatus, "needs approval")
	b.await(".reason", "*approval*")
	f.expectFile("app.conf", "workers 2\nmode safe\n")

	b.click("nav a", "Jobs")
	b.logIn(f.as("dba", "ui"))
	b.await("#bar button", "Log out dba")
	b.click("nav a", "Approvals")
	b.await(`[data-column="User"]`, "ann")
	b.look("approvals")
	b.click("td a", "Review")
	b.await("pre", `*workers 8\nmode safe*`)
	b.await("section .chips", "web1")
	b.look("approval")
	b.click(".title button", "Approve")
	b.fill("comment", "CHG-1")
	b.confirm("Approve")
	b.await(jobStatus, "success")
	b.await(".notes li", "*Approved by dba: CHG-1.*")
	f.expectFile("app.conf", "workers 8\nmode safe\n")

	b.click("nav a", "Schedules")
	b.await(`[data-column="Last"] .badge`, "missed")
	b.await(`[data-column="Next"]`, "*"+zone+"*")
	b.look("schedules")
	b.click("td a", "often")
	b.await(`[data-column="Result"] .badge`, "missed|unfinished")
	b.look("schedule")

	// What was tested is what runs, or nothing does.
	b.visit("jobs")
	b.logIn(f.brine("ui"))
	b.visit("runbooks/configure?set.workers=9")
	b.click("form button", "Test")
	b.click(steering, "Run for real")
	f.apply(strings.Replace(pagesCatalog, "max: 64", "max: 32", 1), config, f.held())
	b.click("dialog button", "Run")
	b.await("dialog .fault", "*is at version 2 now, and not at 1*")
	b.visit("catalog")
	b.await("td strong", "prod|configure|slow|often")
	b.look("catalog")
	b.click("td a", "configure")
	b.await(`[data-key="Version 2"] .added`, "*max: 32*")
	b.look("document")
	b.visit("audit?action=jobs.approve")
	b.await(`[data-column="User"]`, "dba")
	b.fill("action", "holds.add")
	for _, want := range []string{"admin", "admin|admin"} { // The page adds what is new, and nothing twice.
		f.brine("holds", "add", "web1", "--reason", "why not").expect(0)
		b.await(`[data-column="User"]`, want)
	}
	b.fill("action", "")
	b.await(`tr:first-child [data-column="Action"]`, "*schedules.miss*")
	b.look("audit")
}

func testDashboardShowsTheFleetAndWhatItsFailuresShare(t *testing.T) {
	b := newBrowser(t)
	f := emptyFleet(t)
	f.startMaster("--http", freeAddress())
	token := f.joinToken("--uses", "20")
	ids := []string{"web1", "web10"}
	for i := range 11 {
		ids = append(ids, fmt.Sprint(longID, i+1))
	}
	for i, id := range ids {
		grains := f.write(id+".grains", fmt.Sprintf("kernel: '%s'", map[bool]string{true: "5.4", false: "6.1"}[i < 5]))
		f.startMinion(id, "--token", token, "--grains", grains)
	}
	f.startMinion(longID + "new").awaitLog("key pending")
	f.startMinion("unwanted").awaitLog("key pending")
	f.awaitStatus("all are up", func(s bus.Status) bool { return s.MinionsUp == len(ids) })
	f.startMinion("web1", "--data-dir", f.path("impostor"))
	b.logIn(f.brine("ui"))

	// A target that cannot be read does not stop the keys from being shown.
	b.visit("minions?target=web1")
	b.await(`.results > table td:first-child`, "web1")
	b.fill("target", "web1 and")
	b.await(".results .fault", "*and*")
	b.look("keys")
	b.click(`tr[data-key="unwanted"] button`, "Reject")
	b.confirm("Reject")
	b.await(`[data-key="Pending keys"] td:first-child`, longID+"new")
	b.await(`[data-key="Denied and rejected keys"] :is(strong, .badge)`, "web1|denied|unwanted|rejected")
	b.fill("target", "")
	b.await(".results > .buttons", "13 minions")
	b.look("minions")

	jid := f.submit("-f", f.write("batch.yaml", `{tgt: '*', calls: [
  {name: drain, fun: test.ping, cleanup: {name: enable, fun: test.ping}},
  {fun: cmd.run, arg: ['! grep -q 5.4 $BRINE_MINION_ID.grains']}]}`))
	b.visit("jobs/" + jid)
	b.await(".finding strong", "5 of 5 failures have kernel 5.4, against 0 of 8 successes.")
	b.await(".why", "*correlation*")
	b.await(".finding code", "--exclude 'G@kernel:5.4'")
	b.expectNone("cells too small for their ids", ".grid .cell", "e.scrollWidth > e.clientWidth")
	b.look("why")
	f.run("web10", "test.ping").expect(0)
	b.visit("jobs?minion=web1")
	b.await("td:first-child strong", "drain → cmd.run")
	b.look("jobs")

	f.brine("holds", "add", "*", "--reason", "a bad disk", "--for", "1h").expect(0)
	f.brine("freezes", "add", "sale", "--reason", "the sale", "--tgt", "web*").expect(0)
	b.click("nav a", "Safety")
	b.await(`[data-column="Reason"], [data-column="Cleanup"] strong`, "the sale|a bad disk|enable")
	b.click(`[data-key="Holds"] button`, "and 3 more")
	b.await(`[data-key="Holds"] .chips > :last-child`, "web10")
	b.look("safety")
	b.click(`[data-key="Holds"] a`, "web10")
	b.await(`[data-column="Outcome here"]`, "ok|failed")
	b.await(".notice", "*"+zone+": a bad disk*")
	b.await(".grains", "*kernel5.4*")
	b.look("minion")

	site := f.addSite("east", "east-*")
	b.click("nav a", "Sites")
	b.await(`[data-column="Relays"]`, "none has connected")
	site.startRelay("one")
	b.await(`[data-column="Relays"]`, "*up one*")
	b.look("sites")
}

func testDashboardKeepsItsViewAcrossPagesAndLogins(t *testing.T) {
	b := newBrowser(t)
	f, url := newWebFleet(t, "web1")
	for i := range 51 {
		call := batch.Call{Fun: "test.echo", Words: []string{fmt.Sprint("job-", i)}}
		_, err := f.client.Submit(t.Context(), batch.Spec{Target: batch.Target{"web1"}, Call: call})
		must(t, err)
	}
	const newest = "tr:first-child td:first-child code"
	b.do(chromedp.Navigate(url + "/ui/#/jobs?search=job-7"))
	b.await("h1", "Log in")
	b.logIn(f.brine("ui"))
	b.await("td:first-child code", "job-7")
	b.fill("search", "")
	b.click(".buttons a[href]", "Older")
	b.await(newest, "job-0")
	b.click(".buttons a[href]", "Newer")
	b.await(newest, "job-50")
	b.eval("history.back()")
	b.await(newest, "job-0")

	cookies, err := chromedp.Call(b.ctx, network.GetCookies, network.GetCookiesParams{})
	must(t, err)
	first := http.Header{
		"Cookie":      {cookies.Cookies[0].Name + "=" + cookies.Cookies[0].Value},
		"Brine-Proof": {b.eval("JSON.parse(localStorage.session).proof")},
	}
	statusOfFirst := func() int {
		body := strings.NewReader("{}")
		request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, url+"/ui/do/minions", body)
		must(t, err)
		request.Header = first
		response, err := http.DefaultClient.Do(request)
		must(t, err)
		must(t, response.Body.Close())
		return response.StatusCode
	}
	before := statusOfFirst()
	f.addUser("ann", "--role", "read-only")
	b.logIn(f.as("ann", "ui"))
	b.await("#bar button", "Log out ann")
	b.await(newest, "job-0")
	if after := statusOfFirst(); before != http.StatusOK || after != http.StatusUnauthorized {
		t.Errorf("the first session got %d before the second login, and %d after", before, after)
	}
}
