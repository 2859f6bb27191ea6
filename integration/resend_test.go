package integration

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/micro"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/bus/client"
)

// readingVerbs change nothing. An upload is stored under its content's hash, so a second copy changes nothing either.
// The call of a fetch ends only once, however often it is told to.
const readingVerbs = "match minions status plan files.put jobs.list jobs.show jobs.events jobs.field jobs.why " +
	"jobs.plan_retry queue.list queue.state queue.locks flow.plan flow.list flow.show flow.progress flow.history " +
	"nodes.show nodes.list nodes.providers users.list keys.list audit " +
	"catalog.list catalog.show catalog.history files.get runbooks.list runbooks.show secrets.list " +
	"schedules.list triggers.list notifiers.list notifiers.deliveries data.show jobs.collect " +
	"cleanups.list holds.list freezes.list policies.list jobs.review schedules.review ca.status sites.list"

// A resender sends requests that have ids, and remembers them.
type resender struct {
	*fleet
	nc   *nats.Conn
	sent []sentRequest
}

type sentRequest struct{ verb, body, reply string }

func (r *resender) ask(number int, verb, body string) string {
	r.t.Helper()
	header := nats.Header{bus.RequestIDHeader: {fmt.Sprint(number)}}
	msg := &nats.Msg{Subject: bus.APISubject("admin", verb), Data: []byte(body), Header: header}
	reply, err := r.nc.RequestMsg(msg, patience)
	if errors.Is(err, nats.ErrConnectionClosed) { // A step of a rotation restarts the broker, maybe before its reply.
		_, err = r.client.Status(r.t.Context())
		must(r.t, err)
		r.nc = r.connectAsAdmin()
		reply, err = r.nc.RequestMsg(msg, patience)
	}
	must(r.t, err)
	if reply.Header.Get(micro.ErrorHeader) != "" {
		r.t.Fatalf("%s %s is refused: %s", verb, body, reply.Data)
	}
	return string(reply.Data)
}

// send returns the fields of the reply that later requests need.
func (r *resender) send(verb, format string, args ...any) (fields struct{ JID, ID, Token, New string }) {
	r.t.Helper()
	body := fmt.Sprintf(format, args...)
	reply := r.ask(len(r.sent), verb, body)
	r.sent = append(r.sent, sentRequest{verb, body, reply})
	must(r.t, json.Unmarshal([]byte(reply), &fields))
	return fields
}

func (r *resender) await(jid string) {
	_, err := r.client.Watch(r.t.Context(), jid, nil)
	must(r.t, err)
}

// useEveryChangingVerb follows most changes with their opposites, so that a second go would show.
func (r *resender) useEveryChangingVerb() {
	waiting := r.send("run", "{tgt: test1, fun: test.ping, not_before: 1h}").JID
	r.send("jobs.pause", "jid: %q", waiting)
	r.send("jobs.resume", "jid: %q", waiting)
	r.send("jobs.resize", "{jid: %q, batch: 2}", waiting)
	r.send("jobs.priority", "{jid: %q, priority: 5}", waiting)
	r.send("jobs.cancel", "jid: %q", waiting)
	failed := r.send("run", "{tgt: test1, fun: cmd.run, arg: ['false']}").JID
	r.await(failed)
	r.await(r.send("jobs.retry", "jid: %q", failed).JID)

	const flow = "workflow: {name: app, steps: {a: {tgt: test1, fun: test.ping}}}"
	r.await(r.send("flow.run", flow).JID)
	r.await(r.send("flow.apply", flow).JID)
	r.await(r.send("flow.rollback", "name: app").JID)
	r.await(r.send("flow.destroy", "name: app").JID)

	loan := r.send("nodes.request", "label: tester").ID
	_, err := r.client.AwaitNodes(r.t.Context(), loan)
	must(r.t, err)
	r.send("nodes.release", "id: test1")
	r.send("queue.drain", "{}")
	r.send("queue.undrain", "{}")
	r.send("minions.pin", "{id: test1, pin: {rack: 1}}")
	r.send("minions.pins", "{minions: [{id: test1, pin: {rack: 2}}]}")

	var user bus.UserRequest
	_, err = r.client.NewProfile(&user)
	must(r.t, err)
	r.send("users.add", "{name: eve, role: admin, key: %s}", user.Key)
	r.send("users.revoke", "{name: eve, id: %q}", r.send("users.token", "name: eve").ID)
	r.send("users.link", "{}")
	_, err = r.client.NewProfile(&user)
	must(r.t, err)
	r.send("users.rotate", "{name: eve, key: %s}", user.Key)
	r.send("users.edit", "{name: eve, expires: 1d}")
	r.send("users.disable", "name: eve")
	r.send("users.enable", "name: eve")
	r.send("users.remove", "name: eve")

	_, err = r.client.NewProfile(&user)
	must(r.t, err)
	r.send("sites.add", "{name: east, id: 'east-*', key: %s, ca: %q}", user.Key, bus.Fingerprint(nil))
	r.send("sites.remove", "name: east")

	r.send("keys.revoke", "token: %q", r.send("keys.token", "{}").Token)
	for _, id := range []string{"good", "bad"} {
		r.startMinion(id).awaitLog("key pending")
		r.minions[id].kill()
	}
	r.send("keys.accept", "match: good")
	r.startMinion("good", "--data-dir", "anew").awaitLog("key denied")
	r.minions["good"].kill()
	r.send("keys.replace", "id: good")
	r.send("keys.reject", "match: bad")
	r.send("keys.delete", "match: good")
}

func (r *resender) useEveryChangingVerbOfSafety() {
	const owing = "{tgt: test1, fun: cmd.run, arg: ['false'], cleanup: {fun: test.ping}}"
	r.await(r.send("run", owing).JID)
	r.await(r.send("cleanups.run", "tgt: test1").JID)
	r.await(r.send("run", owing).JID)
	r.send("cleanups.forget", "{tgt: test1, reason: gone}")
	r.send("holds.add", "{tgt: test1, reason: sick}")
	r.send("holds.remove", "tgt: test1")
	r.send("freezes.add", "{name: sale, reason: busy}")
	r.send("freezes.remove", "name: sale")

	r.addUser("author", "--role", "admin")
	r.as("author", "catalog", "apply", r.write("approvals.yaml", `
{kind: policy, name: p, tgt: test1, functions: [cmd.run], approvals: {count: 2}}
---
{kind: runbook, name: other, job: {tgt: test1, fun: test.ping}}
---
{kind: schedule, name: other, every: 3650d, runbook: other}`)).expect(0)
	jid := strings.TrimSpace(r.as("author", "run", "--async", "test1", "cmd.run", "true").expect(0))
	r.send("jobs.approve", "jid: %q", jid)
	r.send("jobs.reject", "jid: %q", jid)
	r.send("schedules.approve", "name: other")
}

func (r *resender) useEveryChangingVerbOfTheCatalog() {
	ops := r.newReceiver(http.StatusOK)
	r.send("secrets.set", "{name: WORD, value: sesame}")
	r.send("secrets.delete", "name: WORD")
	r.send("catalog.apply", "documents: [{text: %q}, {text: %q}, {text: %q}, {text: %q}]",
		"{kind: runbook, name: ping, job: {tgt: test1, fun: test.ping}}",
		"{kind: schedule, name: rare, every: 3650d, runbook: ping}",
		"{kind: trigger, name: hook, when: webhook, runbook: ping}",
		"{kind: notifier, name: ops, when: job.succeeded, secret: HOOK, url: '"+ops.url+"'}")
	r.await(r.send("runbooks.run", "name: ping").JID)
	r.await(r.send("schedules.fire", "name: rare").JID)
	r.await(r.send("triggers.hook", "name: hook").JID)
	r.send("schedules.pause", "name: rare")
	r.send("schedules.resume", "name: rare")
	r.send("triggers.pause", "name: hook")
	r.send("triggers.resume", "name: hook")
	r.send("notifiers.redeliver", "id: %s", ops.await("succeeded").id)
	r.send("notifiers.test", "name: ops")
	r.send("catalog.delete", "{kind: notifier, name: ops}")
}

func (r *resender) useEveryChangingVerbOfTheCA() {
	awaitMaster := func(cas int) {
		eventually(r.t, "the master has changed its secret", func() bool {
			status, err := r.client.Status(r.t.Context())
			return err == nil && len(status.Masters[0].CAs) == cas
		})
		r.nc = r.connectAsAdmin()
	}
	next := r.send("ca.start", "{}").New
	awaitMaster(2)
	r.send("ca.learnt", "fingerprint: %q", next)
	r.as("author", "status").expect(0)
	r.awaitBehind("[]")
	r.send("ca.finish", "{}")
	awaitMaster(1)
}

func TestEveryVerbThatChangesAnythingIsSafeToResend(t *testing.T) {
	t.Parallel()
	f := newLender(t, "test1")
	r := &resender{fleet: f, nc: f.connectAsAdmin()}
	r.useEveryChangingVerb()
	r.useEveryChangingVerbOfTheCatalog()
	r.useEveryChangingVerbOfSafety()
	r.useEveryChangingVerbOfTheCA()

	covered := strings.Fields(readingVerbs)
	for _, request := range r.sent {
		covered = append(covered, request.verb)
	}
	for _, verb := range f.servedVerbs() {
		if !slices.Contains(covered, verb) {
			t.Errorf("%s is neither resent nor known to change nothing", verb)
		}
	}

	trail := f.brine("audit", "--out", "json").expect(0)
	for range 2 { // To the same leader, and to its successor.
		for number, request := range r.sent {
			reply := r.ask(number, request.verb, request.body)
			// A summary says how the job or the rotation stands by now.
			isSummary := strings.Contains(reply, `"received"`) || strings.Contains(reply, `"behind"`)
			if reply != request.reply && !isSummary {
				t.Errorf("%s got\n%s\nand then\n%s", request.verb, request.reply, reply)
			}
		}
		if after := f.brine("audit", "--out", "json").expect(0); after != trail {
			t.Errorf("the resends have added to the audit trail:\n%s", after[min(len(trail), len(after)):])
		}
		f.master.kill()
		f.startMaster()
		r.nc = f.connectAsAdmin()
	}
}

func TestReleaseWhoseReplyIsLostLeavesTheNextLoanAlone(t *testing.T) {
	t.Parallel()
	f := newLender(t, "test1")
	borrow := func() bus.Loan {
		return parse[bus.Loan](t, f.brine("nodes", "request", "--label", "tester", "--out", "json").expect(0))
	}
	first := borrow()
	link := f.newProxy()
	profile := f.profile()
	profile.Masters = []string{link.address}
	far, err := client.Dial(t.Context(), profile)
	must(t, err)
	defer far.Close()

	link.fromMaster.set(0, time.Minute)
	var released bus.Loan
	var releasing sync.WaitGroup
	releasing.Go(func() { released, err = far.ReleaseNodes(t.Context(), bus.ReleaseRequest{ID: "test1"}) })
	second := borrow()
	link.fromMaster.set(0, 0)
	link.cut(true)
	link.cut(false)
	releasing.Wait()
	must(t, err)
	now, err := f.client.AwaitNodes(t.Context(), second.ID)
	must(t, err)
	if released.ID != first.ID || now.State != bus.LoanFulfilled {
		t.Errorf("the release of %s has ended %s, and the next loan is %s", first.ID, released.ID, now.State)
	}
}
