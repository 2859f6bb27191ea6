package integration

import (
	"fmt"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nkeys"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
)

func (f *fleet) dial(key nkeys.KeyPair, role string, opts ...nats.Option) (*nats.Conn, error) {
	endpoint, err := f.profile().Endpoint()
	must(f.t, err)
	endpoint.Role = role
	if key != nil {
		endpoint.Key = key
	}
	ignoreErrors := nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {})
	nc, err := endpoint.Dial(f.t.Context(), append(opts, nats.NoReconnect(), ignoreErrors)...)
	f.t.Cleanup(nc.Close)
	return nc, err
}

func (f *fleet) connectAsAdmin() *nats.Conn {
	nc, err := f.dial(nil, "", nats.CustomInboxPrefix(bus.InboxPrefix("admin")))
	must(f.t, err)
	return nc
}

func (f *fleet) minionKey(id string) nkeys.KeyPair {
	seed, err := os.ReadFile(f.path(id, "minion.key"))
	must(f.t, err)
	key, err := nkeys.FromSeed(seed)
	must(f.t, err)
	return key
}

func (f *fleet) connectAsMinion(id string) *nats.Conn {
	nc, err := f.dial(f.minionKey(id), bus.RoleMinion)
	must(f.t, err)
	return nc
}

func request(t testing.TB, nc *nats.Conn, verb, body string) string {
	t.Helper()
	reply, err := nc.Request(bus.APISubject("admin", verb), []byte(body), patience)
	must(t, err)
	return string(reply.Data)
}

func report(minion string, kind bus.Kind, jid, data string) *nats.Msg {
	return &nats.Msg{
		Subject: bus.ReportSubject(minion, kind),
		Header:  nats.Header{bus.JobHeader: {jid}},
		Data:    []byte(data),
	}
}

// expectRefused checks that the server has refused what was just done with a subject.
func expectRefused(t *testing.T, nc *nats.Conn, subject string) {
	t.Helper()
	must(t, nc.Flush())
	err := nc.LastError()
	if err == nil || !strings.Contains(err.Error(), "Permissions Violation") ||
		!strings.Contains(err.Error(), fmt.Sprintf("%q", subject)) {
		t.Errorf("%s was allowed; the last error is %v", subject, err)
	}
}

func TestMinionsKeyReachesOnlyItsOwnSubjects(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "web", "web.example") // The one id is a prefix of the other.
	run := f.run("web.example", "cmd.run", f.marked(f.held()))
	f.awaitMarks(1, 0)
	jid := f.awaitJob("there is a job", func(*bus.Record) bool { return true }).JID
	otherKey, err := f.minionKey("web.example").PublicKey()
	must(t, err)
	otherAsk, otherAnswer := bus.EnrolSubjects(otherKey)
	forged := []byte(`{"v": 1, "agent": "X", "state": "finished", "result": {"retcode": 0, "return": "forged"}, ` +
		`"id": "web.example"}`)

	for _, role := range []string{bus.RoleMinion, bus.RoleEnrol, "STORE", "admin"} {
		nc, err := f.dial(f.minionKey("web"), role)
		must(t, err)
		for _, subject := range []string{
			">", "brine.>", "brine.to.*.*", bus.OrderSubject("web.example", ""), bus.OrderSubject("web.example", "*"),
			bus.AllReports, bus.AllEvents, bus.AllEnrolments, otherAnswer,
			"brine.api.>", "brine.inbox.>", "_INBOX.>", "$SYS.>", "$JS.>", "journal.>",
		} {
			_, err := nc.SubscribeSync(subject)
			must(t, err)
			expectRefused(t, nc, subject)
		}
		for _, subject := range []string{
			bus.ReportSubject("web.example", bus.KindReturn), "brine.from.web.example.return",
			bus.OrderSubject("web.example", ""), bus.EventSubject("admin", "salt/batch/"+jid+"/done"),
			bus.APISubject("admin", bus.VerbRun), bus.APISubject("web", bus.VerbRun), otherAsk,
			"$JS.API.STREAM.LIST", "$JS.API.STREAM.PURGE.JOURNAL", "journal.leader",
			"$SYS.REQ.SERVER.PING", "$SRV.INFO",
		} {
			must(t, nc.Publish(subject, forged))
			expectRefused(t, nc, subject)
		}
	}

	// On its own subject it can say anything, and that counts for itself alone.
	own := f.connectAsMinion("web")
	acks, err := own.SubscribeSync(bus.OrderSubject("web", "X"))
	must(t, err)
	must(t, own.PublishMsg(report("web", bus.KindReturn, jid, string(forged))))
	_, err = acks.NextMsg(patience)
	must(t, err)
	f.release("all")
	expectReturns(t, run.record(0))
}

func TestReplySubjectsSteerNothing(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "a", "b")
	victim := f.connectAsMinion("b")
	admin := f.connectAsAdmin()
	attacker := f.connectAsMinion("a")
	bait := bus.OrderSubject("b", "bait")
	steered, err := victim.SubscribeSync(bait)
	must(t, err)
	must(t, victim.Flush())

	answers, err := attacker.SubscribeSync(bus.OrderSubject("a", "X"))
	must(t, err)
	steering := report("a", bus.KindReturn, "20270101000000000000", `{"v": 1, "agent": "X", "state": "interrupted"}`)
	steering.Reply = bait
	must(t, attacker.PublishMsg(steering))
	_, err = answers.NextMsg(patience) // The master has answered, where it should.
	must(t, err)

	stranger, err := nkeys.CreateUser()
	must(t, err)
	enrolling, err := f.dial(stranger, bus.RoleEnrol)
	must(t, err)
	public, _ := stranger.PublicKey()
	ask, answer := bus.EnrolSubjects(public)
	admissions, err := enrolling.SubscribeSync(answer)
	must(t, err)
	for _, id := range []string{"*", "../x", "b.>", ""} {
		must(t, enrolling.PublishRequest(ask, bait, fmt.Appendf(nil, `{"v": 1, "id": %q}`, id)))
		reply, err := admissions.NextMsg(patience)
		must(t, err)
		if admission := parse[bus.Admission](t, string(reply.Data)); admission.State != bus.KeyRejected {
			t.Errorf("the id %q is %s", id, admission.State)
		}
	}
	f.expectKeys("a accepted, b accepted")

	must(t, admin.PublishRequest(bus.APISubject("admin", bus.VerbStatus), bait, nil))
	f.master.awaitLog("not to be answered in its user's inbox")
	must(t, victim.Flush())
	if n, _, _ := steered.Pending(); n > 0 {
		t.Errorf("the master sent %d messages to a subject that a client chose", n)
	}
}

func TestStrangersCannotConnect(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "a")
	stranger, err := nkeys.CreateUser()
	must(t, err)
	public, _ := f.minionKey("a").PublicKey()
	for name, opts := range map[string][]nats.Option{
		"an unknown key":                 nil,
		"a known key, signed by another": {nats.Nkey(public, stranger.Sign)},
		"no key":                         {nats.Nkey("", nil), nats.Name("STORE")},
		"a guessed token":                {nats.Nkey("", nil), nats.Token("guess")},
	} {
		_, err := f.dial(stranger, bus.RoleMinion, opts...)
		if err == nil || !strings.Contains(err.Error(), "Authorization Violation") {
			t.Errorf("with %s: %v", name, err)
		}
	}
}

func TestGarbageStopsNoDaemon(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "a", "b")
	run := f.run("-t", "1h", "*", "cmd.run", f.marked(f.held()))
	f.awaitMarks(2, 0)
	jid := f.awaitJob("there is a job", func(*bus.Record) bool { return true }).JID
	admin := f.connectAsAdmin()
	minion := f.connectAsMinion("b")
	deep := strings.Repeat("[", 9990) + strings.Repeat("]", 9990)
	for _, garbage := range []string{
		"", "null", "[]", "\xff\x00", deep, `{"v": 99}`, `{"v": 1}`, `{"v": 1, "agent": "*"}`,
		`{"jid": 5, "cursor": "x", "limit": -1}`,
		`{"jid": "*"}`, `{"jid": "` + jid + `", "id": "x", "cursor": "99"}`, strings.Repeat("x", 600<<10),
		`{"v": 1, "agent": "X", "state": "finished"}`,
		`{"v": 1, "agent": "X", "state": "finished", "result": {"size": -1}}`,
		`{"v": 1, "agent": "X", "hello": {"grains": ` + deep + `}}`, `{"v": 1, "agent": "X", "hello": {"grains": 7}}`,
	} {
		for _, kind := range []bus.Kind{
			bus.KindHello, bus.KindPing, bus.KindProbe, bus.KindReturn, bus.KindChunk, bus.KindResync, "what",
		} {
			for _, on := range []string{"", jid, "x"} {
				must(t, minion.PublishMsg(report("b", kind, on, garbage)))
			}
		}
		for _, verb := range []string{
			bus.VerbRun, bus.VerbMatch, bus.VerbJobList, bus.VerbJobShow, bus.VerbJobEvents, bus.VerbJobField,
			bus.VerbJobCancel, bus.VerbKeyList, bus.VerbKeyDelete, bus.VerbKeyRevoke, bus.VerbMinionList,
			bus.VerbStatus,
		} {
			if reply := request(t, admin, verb, garbage); strings.Contains(reply, string(bus.CodeInternal)) {
				t.Errorf("%s with %.40q: %s", verb, garbage, reply)
			}
		}
	}
	must(t, minion.FlushTimeout(time.Minute))
	f.release("all")
	if record := run.record(0); record.Counts[batch.OK] != 2 {
		t.Errorf("the job ended as %v", record.Counts)
	}
	f.brine("minions").expect(0)
	f.master.kill()
	f.startMaster() // Nothing that was stored keeps it from starting.
	f.brine("run", "--preview-target", "-G", "id:a").expect(0)
}

func TestLogsHoldNoArgumentsOutputsOrSecrets(t *testing.T) {
	t.Parallel()
	f := emptyFleet(t)
	f.startMaster()
	token := strings.TrimSpace(f.brine("keys", "token").expect(0))
	f.startMinion("a", "--token", token)
	f.awaitUp("a")
	f.run("a", "cmd.run", "echo hunter2; exit 1").record(1)
	f.master.awaitLog("job ended")
	logs := f.master.stderr.String() + f.minions["a"].stderr.String()
	for line := range strings.Lines(logs) {
		parse[map[string]any](t, line)
	}
	for _, secret := range []string{"hunter2", token[:20], f.profile().Key} {
		if strings.Contains(logs, secret) {
			t.Errorf("%s is in the logs:\n%s", secret, logs)
		}
	}
}

func TestMoreConnectionsThanDescriptorsLeaveTheStoreSome(t *testing.T) {
	t.Parallel()
	const descriptors = 200
	f := emptyFleet(t)
	cmd := f.command("brine-master", "--data-dir", f.path("master"), "--listen", f.address, "--auto-accept")
	cmd.Path = "/bin/sh"
	cmd.Args = append([]string{"sh", "-c", fmt.Sprintf(`ulimit -n %d && exec "$@"`, descriptors), "sh"}, cmd.Args...)
	f.master = start(t, cmd)
	f.master.awaitLog("master started")
	f.connect()
	f.startMinions("a")
	for range 2 * descriptors {
		conn, err := net.Dial("tcp", f.address)
		must(t, err)
		t.Cleanup(func() { _ = conn.Close() })
		must(t, conn.SetDeadline(time.Now().Add(patience)))
		_, _ = conn.Read(make([]byte, 1)) // It is greeted or dropped, and not left waiting to be accepted.
	}
	// The first large return needs a new file in the store.
	spec := batch.Spec{Target: batch.Target{"a"}, Call: batch.Call{Fun: "cmd.run", Arg: []any{"seq 100000"}}}
	job, err := f.client.Submit(t.Context(), spec)
	must(t, err)
	record, err := f.client.Watch(t.Context(), job.JID, nil)
	must(t, err)
	expectCounts(t, record, "1 ok")
	if strings.Contains(f.master.stderr.String(), "too many open files") {
		t.Error("the master ran out of descriptors")
	}
}
