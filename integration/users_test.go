package integration

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/micro"
	"github.com/nats-io/nkeys"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/bus/client"
)

func (f *fleet) addUser(name string, flags ...string) {
	f.t.Helper()
	f.brine(append([]string{"users", "add", name, "--profile-out", name + ".yaml"}, flags...)...).expect(0)
}

// as runs a command as a user of [fleet.addUser].
func (f *fleet) as(user string, args ...string) *process {
	cmd := f.command("brine", args...)
	cmd.Env = append(cmd.Env, "BRINE_PROFILE="+f.path(user+".yaml"))
	return start(f.t, cmd)
}

func (f *fleet) keyOf(user string) nkeys.KeyPair {
	profile, err := client.LoadProfile(f.path(user + ".yaml"))
	must(f.t, err)
	key, err := nkeys.FromSeed([]byte(profile.Key))
	must(f.t, err)
	return key
}

func (f *fleet) connectAs(user string) *nats.Conn {
	nc, err := f.dial(f.keyOf(user), "", nats.CustomInboxPrefix(bus.InboxPrefix(user)))
	must(f.t, err)
	return nc
}

// expectShutOut checks that a connection may not ask for a verb in a user's name.
func expectShutOut(t testing.TB, nc *nats.Conn, user, verb string) {
	t.Helper()
	subject := bus.APISubject(user, verb)
	must(t, nc.Publish(subject, []byte("{}")))
	must(t, nc.Flush())
	if !strings.Contains(fmt.Sprint(nc.LastError()), fmt.Sprintf("Permissions Violation for Publish to %q", subject)) {
		t.Errorf("%s is not refused: %v", subject, nc.LastError())
	}
}

// servedVerbs are those that the leader names to NATS's discovery.
func (f *fleet) servedVerbs() (verbs []string) {
	info, err := f.connectAsAdmin().Request("$SRV.INFO", nil, patience)
	must(f.t, err)
	for _, endpoint := range parse[micro.Info](f.t, string(info.Data)).Endpoints {
		verbs = append(verbs, strings.TrimPrefix(endpoint.Subject, bus.APISubject("*", "")))
	}
	return verbs
}

func TestEveryVerbAsEveryKindOfUser(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "web1")
	f.addUser("chief", "--role", "admin")
	f.addUser("restricted", "--allow", "web*:test.*,hold", "--allow-runbook", "*")
	f.addUser("read-only", "--role", "read-only")
	f.addUser("removed", "--role", "admin")
	f.brine("catalog", "apply", f.write("policy.yaml", "{kind: policy, name: p, tgt: db*, approvals: {}}")).expect(0)
	own := f.as("restricted", "run", "--out", "record", "web1", "test.ping").record(0).JID
	others := f.run("web1", "test.ping").record(0).JID

	const both, none = "restricted read-only", ""
	allowed := map[string]string{}
	for who, verbs := range map[string]string{
		both: "match minions status standing jobs.list jobs.show jobs.events jobs.field jobs.why " +
			"queue.list queue.state flow.list flow.show flow.history flow.progress nodes.show nodes.list " +
			"users.token users.revoke users.link runbooks.list runbooks.show " +
			"cleanups.list holds.list freezes.list jobs.review jobs.approve jobs.reject ca.learnt",
		"restricted": "run plan files.put jobs.cancel jobs.pause jobs.resume jobs.resize jobs.retry jobs.priority " +
			"jobs.plan_retry " +
			"flow.run flow.apply flow.plan flow.rollback flow.destroy nodes.request nodes.release " +
			"runbooks.run triggers.hook jobs.collect cleanups.run holds.add holds.remove",
		"read-only": "queue.locks nodes.providers users.list keys.list audit " +
			"catalog.list catalog.show catalog.history files.get secrets.list schedules.list triggers.list " +
			"notifiers.list notifiers.deliveries data.show policies.list schedules.review ca.status sites.list",
		none: "queue.drain queue.undrain users.add users.remove users.edit users.rotate users.disable users.enable " +
			"keys.accept keys.reject keys.delete keys.replace keys.token keys.revoke minions.pin minions.pins " +
			"catalog.apply catalog.delete secrets.set secrets.delete schedules.pause schedules.resume schedules.fire " +
			"triggers.pause triggers.resume notifiers.test notifiers.redeliver " +
			"cleanups.forget freezes.add freezes.remove schedules.approve ca.start ca.finish sites.add sites.remove",
	} {
		for verb := range strings.FieldsSeq(verbs) {
			allowed[verb] = who
		}
	}
	served := append(f.servedVerbs(), bus.VerbStanding)
	verbs := slices.Sorted(maps.Keys(allowed))
	slices.Sort(served)
	if !slices.Equal(slices.Compact(served), verbs) {
		t.Fatalf("the master serves\n%v\nand the table has\n%v", served, verbs)
	}

	users := map[string]*nats.Conn{}
	for _, name := range []string{"chief", "restricted", "read-only", "removed"} {
		users[name] = f.connectAs(name)
	}
	f.brine("users", "remove", "removed").expect(0)
	eventually(t, "the removed user is cut off", users["removed"].IsClosed)
	forbidden := func(user, verb, body string) bool {
		reply, err := users[user].Request(bus.APISubject(user, verb), []byte(body), patience)
		must(t, err)
		var refusal bus.Error
		return json.Unmarshal(reply.Data, &refusal) == nil && refusal.Code == bus.CodeForbidden
	}
	// Any key may connect to ask for enrolment, and that is the most that these two get.
	anonymous, err := nkeys.CreateUser()
	must(t, err)
	for name, key := range map[string]nkeys.KeyPair{"removed": f.keyOf("removed"), "admin": anonymous} {
		if nc, err := f.dial(key, ""); err == nil {
			nc.Close()
			t.Errorf("a stranger connects as %s", name)
		}
		nc, err := f.dial(key, bus.RoleEnrol)
		must(t, err)
		for _, verb := range verbs {
			expectShutOut(t, nc, name, verb)
		}
	}
	for _, verb := range verbs {
		body := "{}"
		// Who may collect from a fetch has a test of its own, as the job must be running.
		takesJID := strings.HasPrefix(verb, "jobs.") && verb != bus.VerbJobList && verb != bus.VerbJobCollect
		if takesJID || verb == bus.VerbFlowProgress {
			body = fmt.Sprintf(`{"jid": %q}`, own)
			if !forbidden("restricted", verb, fmt.Sprintf(`{"jid": %q}`, others)) {
				t.Errorf("a restricted user may use %s on another's job", verb)
			}
		}
		for _, user := range []string{"chief", "restricted", "read-only"} {
			if user == "chief" && verb == bus.VerbCAStart { // That would close every connection.
				continue
			}
			if may := user == "chief" || strings.Contains(allowed[verb], user); forbidden(user, verb, body) == may {
				t.Errorf("that %s may use %s is not %v", user, verb, may)
			}
			expectShutOut(t, users[user], "admin", verb)
		}
	}
}

func TestRulesCoverAllThatAJobCanCause(t *testing.T) {
	t.Parallel()
	f := newLender(t, "web1", "db1", "test1")
	f.addUser("ann", "--allow", "web*:test.*", "--allow", "db*:grains.get", "--allow", "web*:pkg.*")
	const ping = "tgt: web1, fun: test.ping"
	spec := "{tgt: web1, calls: [{fun: test.ping}, {fun: grains.get, arg: [os], run_on: db1}]}"
	f.as("ann", "run", "-f", f.write("batch.yaml", spec)).expect(0)
	refused := func(why string, args ...string) {
		t.Helper()
		if p := f.as("ann", args...); p.expect(77) != "" || !strings.Contains(p.stderr.String(), "may not use "+why) {
			t.Errorf("%v is refused with %s", args, &p.stderr)
		}
	}
	for spec, why := range map[string]string{
		"tgt: '*', fun: test.ping":                                              "test.ping on db1",
		"tgt: web1, fun: cmd.run, arg: ['true']":                                "cmd.run",
		"tgt: web1, calls: [{fun: test.ping}, {fun: grains.get, arg: [os]}]":    "grains.get on web1",
		"tgt: web1, calls: [{fun: test.ping, onlyif: 'true'}]":                  "cmd.run",
		"tgt: web1, fun: pkg.install, kwarg: {sources: /tmp/own.deb}":           "cmd.run",
		"tgt: web1, calls: [{fun: test.ping, unless: 'true'}]":                  "cmd.run",
		"tgt: web1, calls: [{fun: test.ping, run_on: db1}]":                     "test.ping on db1",
		ping + ", on_failure: [{fun: cmd.run, arg: ['true']}]":                  "cmd.run",
		ping + ", module_executors: [sudo], executor_opts: {sudo_user: nobody}": "executor.sudo",
		ping + ", ret: mine": "returner.mine",
	} {
		refused(why, "run", "-f", f.write("batch.yaml", "{"+spec+"}"))
		f.write("inner.yaml", "steps: {s: {"+spec+"}}")
		flow := f.write("flow.yaml", "steps: {first: {"+ping+"}, then: {needs: first, workflow: inner.yaml}}")
		refused(why, "flow", "run", flow)
	}
	refused("cmd.run", "run", "--check", "true", "web1", "test.ping")
	refused("secret.PATH", "run", "--secret", "PATH", "web1", "test.ping")
	refused("cmd.run", "flow", "apply",
		f.write("flow.yaml", "{name: x, steps: {s: {"+ping+", undo: {fun: cmd.run, arg: ['true']}}}}"))
	refused("test.ping on a minion that its rules do not name", "flow", "run",
		f.write("flow.yaml", "steps: {s: {nodes: {label: tester}, fun: test.ping}}"))
	refused("test.ping on a minion that its rules do not name", "flow", "run",
		f.write("flow.yaml", "steps: {s: {nodes: {label: builder}, fun: test.ping}}"))
	refused("nodes.request", "nodes", "request", "--label", "tester")
	if jids := f.jids(); len(jids) != 1 {
		t.Errorf("the jobs are %v", jids)
	}

	// A retry goes by the rules of today.
	f.addUser("bob", "--allow", "web1:cmd.run")
	failed := f.as("bob", "run", "--out", "record", "web1", "cmd.run", "false").record(1)
	withSecret := f.as("bob", "run", "--out", "record", "--secret", "PATH", "web1", "cmd.run", "false").record(1)
	f.brine("users", "remove", "bob").expect(0)
	f.brine("users", "add", "bob", "--allow", "web1:test.*", "--profile-out", "later.yaml").expect(0)
	f.as("later", "jobs", "retry", failed.JID).expect(77)
	f.as("bob", "status").expect(77)
	f.brine("users", "remove", "bob").expect(0)
	f.brine("users", "add", "bob", "--allow", "web1:cmd.run", "--profile-out", "last.yaml").expect(0)
	f.as("last", "jobs", "retry", failed.JID).expect(1)
	f.as("last", "jobs", "retry", withSecret.JID).expect(77)
}

func TestWhatStartsLaterIsCheckedAgain(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "web1", "db1")
	f.addUser("ann", "--allow", "web*:test.*")
	sly := f.as("ann", "flow", "run", "--out", "record", f.write("flow.yaml",
		"steps: {a: {tgt: web1, fun: test.echo, arg: [db1]}, "+
			"b: {needs: a, tgt: '${{ steps.a.return }}', tgt_type: list, fun: test.ping}}")).record(1)
	f.brine("jobs", "retry", sly.JID).expect(1)

	holder := f.run("--lock", "x", "web1", "cmd.run", f.marked(f.held()))
	f.awaitMarks(1, 0)
	waiting := strings.TrimSpace(f.as("ann", "run", "--async", "--lock", "x", "web1", "test.ping").expect(0))
	f.brine("users", "remove", "ann").expect(0)
	f.release("all")
	holder.expect(0)
	expectCounts(t, f.brine("jobs", "watch", waiting, "--out", "record").record(4), "1 skipped")
	f.expectAudit("ann start forbidden, ann start forbidden, ann start forbidden", "--refused")
}

func TestRestrictedUserSeesOnlyItsOwn(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "web1", "db1")
	f.addUser("ann", "--allow", "web*:test.*")
	events := f.as("ann", "events")
	events.awaitLog("Waiting for events")
	others := f.flow("apply", "{name: theirs, steps: {s: {tgt: web1, fun: test.ping}}}").record(0).JID
	own := f.as("ann", "run", "--out", "record", "web1", "test.ping").record(0).JID
	events.awaitOutput(own + "/ret/web1")
	seen := events.stdout.String() +
		f.as("ann", "jobs", "list").expect(0) +
		f.as("ann", "flow", "list").expect(0) +
		f.as("ann", "minions").expect(0)
	if strings.Contains(seen, others) || strings.Contains(seen, "theirs") || strings.Contains(seen, "db1") {
		t.Errorf("it sees\n%s", seen)
	}
	f.as("ann", "flow", "destroy", "theirs").expect(77)
	nc := f.connectAs("ann")
	_, err := nc.SubscribeSync(bus.AllEvents)
	must(t, err)
	must(t, nc.Flush())
	if !strings.Contains(fmt.Sprint(nc.LastError()), "Permissions Violation") {
		t.Errorf("it may hear every event: %v", nc.LastError())
	}
	must(t, nc.PublishRequest("$SRV.PING", "brine.event.admin.forged", nil))
	must(t, nc.Flush())
	if !strings.Contains(fmt.Sprint(nc.LastError()), "$SRV.PING") {
		t.Errorf("it may have the master publish anywhere: %v", nc.LastError())
	}
}

func TestAccessEndsOnEveryMaster(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	c.addUser("ann", "--role", "read-only")
	c.addUser("bob", "--role", "read-only")
	connections := map[string]*nats.Conn{}
	for _, name := range append(c.followers(), c.awaitLeader()) {
		profile, err := client.LoadProfile(c.profileFor(name))
		must(t, err)
		endpoint, err := profile.Endpoint()
		must(t, err)
		endpoint.Key = c.keyOf("ann")
		eventually(t, name+" knows the user", func() bool {
			connections[name], err = endpoint.Dial(t.Context(), nats.NoReconnect())
			return err == nil
		})
	}
	c.brine("users", "remove", "ann").expect(0)
	for name, nc := range connections {
		eventually(t, name+" has cut the connection", nc.IsClosed)
	}
	leader := c.awaitLeader()
	c.masters[leader].kill()
	c.awaitLeader(leader)
	c.as("ann", "jobs", "list").expect(77)
	c.as("bob", "jobs", "list").expect(0)

	c.addUser("brief", "--role", "read-only", "--expires", "3s")
	profile, err := client.LoadProfile(c.path("brief.yaml"))
	must(t, err)
	profile.ReconnectInterval = batch.Duration(10 * time.Millisecond)
	c.writeProfile("brief.yaml", profile)
	c.as("brief", "events").expect(77)
}

func TestPinnedGrainsOverrideClaims(t *testing.T) {
	t.Parallel()
	f := emptyFleet(t)
	f.startMaster("--auto-accept", "--config", f.write("master.yaml", "trusted_grains: [role]"))
	for _, id := range []string{"db1", "liar"} {
		f.startMinion(id, "--grains", f.write("grains", "{role: db, rack: 1}"))
	}
	f.awaitUp("db1", "liar")
	f.brine("minions", "pin", "db1", "role=db", "rack=2").expect(0)
	f.master.kill()
	f.startMaster()
	expect := func(target, want string) {
		t.Helper()
		record := f.run("-G", target, "test.ping").record(0)
		if got := strings.Join(slices.Sorted(maps.Keys(record.Minions)), " "); got != want {
			t.Errorf("%s matches %s", target, got)
		}
	}
	expect("role:db", "db1")
	expect("rack:1", "liar")
	f.brine("minions", "unpin", "db1", "rack").expect(0)
	expect("rack:1", "db1 liar")
}

func TestProfileWithAMistypedUserIsRefusedAtOnce(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "a")
	f.addUser("alice", "--role", "admin")
	alice, err := client.LoadProfile(f.path("alice.yaml"))
	must(t, err)
	for _, profile := range []bus.Profile{f.profile(), alice} {
		profile.User += "e"
		refused := f.run("--profile", f.writeProfile("mistyped.json", profile), "a", "test.ping")
		refused.expect(77)
		refused.awaitLog("check the profile's `user`")
	}
}
