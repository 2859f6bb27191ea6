package integration

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/brine/brine/bus"
)

const signingSecret = "whsec_YSBzZWNyZXQgb2YgdGhlIHRlc3RzIGFsb25l" //nolint:gosec // It signs nothing else.

func (f *fleet) apply(documents string, args ...any) {
	f.t.Helper()
	f.brine("catalog", "apply", f.write("catalog.yaml", fmt.Sprintf(documents, args...))).expect(0)
}

func (f *fleet) setSecret(name, value string) {
	_, err := f.client.SetSecret(f.t.Context(), bus.SecretRequest{Name: name, Value: value})
	must(f.t, err)
}

// A receiver notes every request that is signed rightly, and answers it with a status. With 0 it does not answer.
type receiver struct {
	t      testing.TB
	url    string
	status atomic.Int32

	mu       sync.Mutex
	requests []notification
}

type notification struct {
	bus.Notification
	id, body string
	taken    bool
}

func checkSignature(t testing.TB, header http.Header, body []byte) {
	verifier, err := standardwebhooks.NewWebhook(signingSecret)
	if err = cmp.Or(err, verifier.Verify(body, header)); err != nil {
		t.Errorf("%v in %v", err, header)
	}
}

// newReceiver also stores the secret HOOK, with which a notifier must sign.
func (f *fleet) newReceiver(status int32) *receiver {
	f.setSecret("HOOK", signingSecret)
	r := &receiver{t: f.t}
	r.status.Store(status)
	server := httptest.NewServer(r)
	f.t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	r.url = server.URL
	return r
}

func (r *receiver) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	body, err := io.ReadAll(request.Body)
	if err != nil { // Its master was killed.
		return
	}
	checkSignature(r.t, request.Header, body)
	status := int(r.status.Load())
	n := notification{id: request.Header.Get("Webhook-Id"), body: string(body), taken: status == http.StatusOK}
	_ = json.Unmarshal(body, &n.Notification) // Slack's format has none of its fields.
	r.mu.Lock()
	r.requests = append(r.requests, n)
	r.mu.Unlock()
	if status == 0 {
		<-request.Context().Done()
		return
	}
	w.Header().Set("Location", "/elsewhere")
	w.WriteHeader(status)
}

func (r *receiver) all() []notification {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.requests)
}

func (r *receiver) awaitRequests(count int) {
	r.t.Helper()
	eventually(r.t, fmt.Sprint(count, " requests have come"), func() bool { return len(r.all()) >= count })
}

// await returns the first notification that was taken, and has a text in its body.
func (r *receiver) await(text string) (found notification) {
	r.t.Helper()
	eventually(r.t, "a notification has "+text, func() bool {
		all := r.all()
		i := slices.IndexFunc(all, func(n notification) bool { return n.taken && strings.Contains(n.body, text) })
		if i >= 0 {
			found = all[i]
		}
		return i >= 0
	})
	return found
}

func TestNotificationOutlastsABadGatewayADeadReceiverAndAFailover(t *testing.T) {
	t.Parallel()
	c, urls := newWebCluster(t)
	c.startMinions("a", "b")
	ops, stuck, prompt := c.newReceiver(http.StatusBadGateway), c.newReceiver(0), c.newReceiver(http.StatusOK)
	const notifier = "---\n{kind: notifier, name: %s, when: job.failed, secret: HOOK, url: '%s'}\n"
	c.apply(strings.Repeat(notifier, 3), "ops", ops.url, "a-stuck", stuck.url, "prompt", prompt.url)
	job := c.run("*", "cmd.run", `echo private; [ $BRINE_MINION_ID = a ]`).record(1)
	stuck.awaitRequests(1)
	prompt.await(job.JID)
	ops.awaitRequests(2)
	c.awaitStatus("it warns", func(s bus.Status) bool { return strings.Contains(fmt.Sprint(s.Warnings), "502") })

	ops.status.Store(0)
	ops.awaitRequests(len(ops.all()) + 1)
	leader := c.awaitLeader()
	c.masters[leader].kill()
	ops.status.Store(http.StatusOK)
	got := ops.await(job.JID)
	want := fmt.Sprint("job.failed 1 ok, 1 failed [{b  failed }] ", urls[c.awaitLeader(leader)], "/ui/#/jobs/", job.JID)
	said := fmt.Sprint(got.Type, " ", got.Data.Counts, " ", got.Data.FailedMinions, " ", got.Data.Link)
	if said != want {
		t.Errorf("got  %s\nwant %s", said, want)
	}
	for _, n := range ops.all() {
		if n.id != got.id || strings.Contains(n.body, "private") {
			t.Errorf("beside %s came %s: %s", got.id, n.id, n.body)
		}
	}

	eventually(t, "it is listed", func() bool {
		return strings.Contains(c.brine("notifiers", "deliveries", "ops").expect(0), "delivered")
	})
	before := len(ops.all())
	c.brine("notifiers", "redeliver", got.id).expect(0)
	ops.awaitRequests(before + 1)
	if again := ops.all()[before]; again.id != got.id {
		t.Errorf("%s came again as %s", got.id, again.id)
	}
}

func TestOverflowOfABacklogIsReported(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "a")
	ops := f.newReceiver(http.StatusServiceUnavailable)
	const notifier = "{kind: notifier, name: ops, when: job.succeeded, secret: HOOK, url: '%s', max_backlog: 2}\n# %s"
	f.apply(notifier, ops.url, "")
	var last string
	for range 6 {
		last = f.run("a", "test.ping").record(0).JID
	}
	ops.status.Store(http.StatusOK)
	f.apply(notifier, ops.url, "A change ends the back-off.")
	ops.await(last)
	eventually(t, "each job is delivered or reported", func() bool {
		accounted := 0
		for _, n := range ops.all() {
			if n.taken {
				accounted += max(n.Data.Dropped, 1)
			}
		}
		return accounted == 6
	})
	expectMatch(t, f.brine("notifiers", "list").expect(0), `ops +webhook +job.succeeded +\d +\d +4\n`)
	expectMatch(t, f.brine("audit", "--action", "notifiers.drop").expect(0), "has dropped")
}

func TestNotifierFollowsNoRedirectAndKeepsItsURLToItself(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	ops := f.newReceiver(http.StatusTemporaryRedirect)
	f.setSecret("URL", ops.url+"/hidden")
	f.apply("{kind: notifier, name: ops, when: key.pending, secret: HOOK, url_secret: URL}")
	for _, want := range []string{"no redirect is followed", "connection refused"} {
		test := f.brine("notifiers", "test", "ops")
		test.expect(1)
		if said := test.stderr.String(); !strings.Contains(said, want) || strings.Contains(said, "hidden") {
			t.Errorf("the test said %s", said)
		}
		f.setSecret("URL", "http://"+freeAddress()+"/hidden")
	}
	if n := len(ops.all()); n != 1 {
		t.Errorf("the receiver got %d requests", n)
	}
	if _, err := f.client.SetSecret(t.Context(), bus.SecretRequest{Name: "HOOK", Value: "no base64"}); err == nil {
		t.Error("the notifier has got a secret that cannot sign")
	}
	f.setSecret("URL", ops.url)
	ops.status.Store(http.StatusOK)
	f.brine("notifiers", "test", "ops").expect(0)
	f.master.stop()
	f.startMaster("--log-level", "info")
	f.startMinion("new")
	ops.await("The key of new waits")
}

func TestSlackGetsOnlyText(t *testing.T) {
	t.Parallel()
	f, url := newWebFleet(t, "a")
	chat := f.newReceiver(http.StatusOK)
	f.apply(`
{kind: notifier, name: chat, when: [job.failed, job.needs_approval], of: shout, format: slack, output: true,
 secret: HOOK, url: '%s'}
---
{kind: runbook, name: shout, job: {steps: {
  ask: {tgt: a, fun: test.ping},
  yell: {tgt: a, needs: ask, fun: cmd.run, arg: ['echo "<!channel> *a* <http://x|y> &"; false']}}}}`, chat.url)
	f.run("a", "cmd.run", "false").record(1)
	job := f.brine("runbooks", "run", "shout", "--out", "record").record(1)
	var got []string
	type block struct{ Text struct{ Type, Text string } }
	for _, b := range parse[struct{ Blocks []block }](t, chat.await(job.JID).body).Blocks[1:] {
		got = append(got, b.Text.Type+" "+b.Text.Text)
	}
	want := []string{
		"plain_text 1 ok, 1 failed",
		"plain_text yell/a: failed\n&lt;!channel&gt; *a* &lt;http://x|y&gt; &amp;",
		"mrkdwn <" + url + "/ui/#/jobs/" + job.JID + "|Open the job>",
	}
	if !slices.Equal(got, want) || len(chat.all()) != 1 {
		t.Errorf("the last of %d messages has\n%q\nwant\n%q", len(chat.all()), got, want)
	}
}
