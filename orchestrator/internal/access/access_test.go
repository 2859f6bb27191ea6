package access

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nkeys"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/batch/document"
	"github.com/brine/brine/bus"
)

func publicKey(t *testing.T) string {
	t.Helper()
	pair, err := nkeys.CreateUser()
	if err != nil {
		t.Fatal(err)
	}
	key, err := pair.PublicKey()
	if err != nil {
		t.Fatal(err)
	}
	return key
}

// newUser returns a valid user whose name is ann.
func newUser(t *testing.T, role bus.Role, rules ...string) User {
	t.Helper()
	user, err := New(bus.User{Name: "ann", Role: role, Allow: rules, Key: publicKey(t)})
	if err != nil {
		t.Fatal(err)
	}
	return user
}

func specOf(t *testing.T, fields string) (spec batch.Spec) {
	t.Helper()
	if err := document.Decode("spec", []byte("{"+fields+"}"), &spec); err != nil {
		t.Fatal(err)
	}
	return spec
}

// expectForbidden checks that err forbids ann to do something or, if that is empty, that err is nil.
func expectForbidden(t *testing.T, err error, what string) {
	t.Helper()
	if what == "" {
		if err != nil {
			t.Errorf("got %v, want no refusal", err)
		}
		return
	}
	want := "user ann may not " + what + "; an admin can add a user who may, with `brine users add`"
	refusal, ok := errors.AsType[*bus.Error](err)
	if !ok || refusal.Code != bus.CodeForbidden || refusal.Message != want {
		t.Errorf("got %v, want %s", err, want)
	}
}

func TestNewNamesEveryFault(t *testing.T) {
	key := publicKey(t)
	const ruleCount = "allow: a restricted user needs from 1 to 100 rules, like 'web*:service.*,test.*', " +
		"or runbooks; or give a role"
	tooMany := slices.Repeat([]string{"a:b"}, 101)
	longName := strings.Repeat("a", 65)
	for _, test := range []struct {
		user bus.User
		want string
	}{
		{
			bus.User{Name: "a b", Role: "root", Key: "U"},
			`name: "a b" is not a user's name; write up to 64 letters, digits, . - and _` + "\n" +
				"key: it is not the public half of a user's nkey; `brine users add` makes one\n" +
				`role: "root" is unknown; write admin, read-only or restricted`,
		},
		{
			bus.User{Name: longName, Role: bus.RoleAdmin, Key: key},
			`name: "` + longName + `" is not a user's name; write up to 64 letters, digits, . - and _`,
		},
		{
			bus.User{Name: "ann", Role: bus.RoleReadOnly, Key: key, Allow: []string{"a:b"}},
			"allow: rules are for a restricted user, and would not limit the role read-only; drop one of the two",
		},
		{bus.User{Name: "ann", Role: bus.RoleRestricted, Key: key}, ruleCount},
		{bus.User{Name: "ann", Role: bus.RoleRestricted, Key: key, Allow: tooMany}, ruleCount},
		{bus.User{Name: longName[:64], Role: bus.RoleRestricted, Key: key, Allow: tooMany[:100]}, "<nil>"},
	} {
		if _, err := New(test.user); fmt.Sprint(err) != test.want {
			t.Errorf("got\n%v\nwant\n%s", err, test.want)
		}
	}
}

func TestRuleIsGlobsAndNothingElse(t *testing.T) {
	for _, rule := range []string{
		"web*",
		"web*:",
		":test.ping",
		"web*:test.ping,",
		"G@role:web:test.ping",
		"web1,web2:test.ping",
		"web1 or web2:test.ping",
		"web*:" + strings.Repeat("a,", 500) + "a",
	} {
		_, err := New(bus.User{Name: "ann", Role: bus.RoleRestricted, Key: publicKey(t), Allow: []string{rule}})
		want := fmt.Sprintf("allow: %.80q is not a rule; "+
			"write a glob of minion ids, a colon, and globs of functions, like 'web*:service.*,test.*'", rule)
		if fmt.Sprint(err) != want {
			t.Errorf("%.40q gives %v", rule, err)
		}
	}
}

func TestOnlyAStoredUserMayHaveARangeInARule(t *testing.T) {
	err := newUser(t, bus.RoleRestricted, "n[10-16]:test.*").CheckNew()
	if text := fmt.Sprint(err); !strings.HasPrefix(text, "allow: ") || !strings.Contains(text, "[10-16] is a range") {
		t.Errorf("a range gives %v", err)
	}
	if err := newUser(t, bus.RoleRestricted, "n*:test.*").CheckNew(); err != nil {
		t.Errorf("a glob gives %v", err)
	}
}

func TestRoleDecidesWhatAUserSeesAndRuns(t *testing.T) {
	for _, test := range []struct {
		user      User
		seesAll   bool
		forbidden string
	}{
		{newUser(t, bus.RoleAdmin), true, ""},
		{newUser(t, bus.RoleReadOnly), true, "use cmd.run"},
		{newUser(t, bus.RoleRestricted, "web*:test.*"), false, "use cmd.run"},
		{User{User: bus.User{Name: "ann", Role: "unknown"}}, false, "use cmd.run"},
	} {
		t.Run(string(test.user.Role), func(t *testing.T) {
			u := test.user
			got := []bool{u.Restricted(), u.Sees("ann"), u.Sees("bob"), u.SeesMinion("db1")}
			if want := []bool{!test.seesAll, true, test.seesAll, test.seesAll}; !slices.Equal(got, want) {
				t.Errorf("restricted, and sees its own, bob's and db1: got %v, want %v", got, want)
			}
			expectForbidden(t, u.May("cmd.run", []string{"web1"}), test.forbidden)
			expectForbidden(t, u.Permit(specOf(t, "fun: cmd.run"), []string{"web1"}), test.forbidden)
		})
	}
}

func TestOneRuleMustHaveBothTheFunctionAndTheMinion(t *testing.T) {
	ann := newUser(t, bus.RoleRestricted, "web*: service.*, test.ping", "db1:test.*")
	for _, test := range []struct{ fun, minions, forbidden string }{
		{"service.restart", "web1 web2", ""},
		{"test.ping", "web1 db1", ""},
		{"service.restart", "", ""},
		{"cmd.run", "", "use cmd.run"},
		{"service.restart", "web1 db1", "use service.restart on db1"},
		{"test.echo", "db1 web1", "use test.echo on web1"},
		{"test.ping", "db10", "use test.ping on a minion that its rules do not name"},
	} {
		expectForbidden(t, ann.May(test.fun, strings.Fields(test.minions)), test.forbidden)
	}
}

func TestBatchNeedsAPermissionForAllThatItCouldCause(t *testing.T) {
	for _, test := range []struct{ spec, needs string }{
		{"calls: [{fun: test.ping}, {fun: service.stop}]", "test.ping service.stop"},
		{"fun: test.ping, on_failure: [{fun: service.stop}]", "test.ping service.stop"},
		{"fun: test.ping, onlyif: 'true'", "test.ping cmd.run"},
		{"fun: test.ping, unless: 'true'", "test.ping cmd.run"},
		{"fun: pkg.install, arg: [vim]", "pkg.install"},
		{"fun: pkg.install, kwarg: {sources: [{a: /a.deb}]}", "pkg.install cmd.run"},
		{"fun: pkg.install, words: ['sources=/a.deb']", "pkg.install cmd.run"},
		{
			"fun: pkg.install, kwarg: {sources: [{a: /a.deb}]}, module_executors: [salt_call]",
			"pkg.install executor.salt_call",
		},
		{"fun: test.ping, module_executors: [sudo]", "test.ping executor.sudo"},
		{"fun: test.ping, executor_opts: {sudo_user: app}", "test.ping executor.sudo"},
		{"fun: test.ping, module_executors: [direct_call]", "test.ping executor.direct_call"},
		{"fun: test.ping, module_executors: [splay]", "test.ping executor.splay executor.direct_call"},
		{"fun: test.ping, ret: [log]", "test.ping returner.log"},
		{"fun: test.ping, secrets: [TOKEN]", "test.ping secret.TOKEN"},
		{"fun: cmd.run, secrets: [TOKEN]", "cmd.run"},
	} {
		t.Run(test.spec, func(t *testing.T) {
			permitWith := func(permissions []string) error {
				rule := "web*:" + strings.Join(slices.Concat(permissions, []string{"other.fun"}), ",")
				return newUser(t, bus.RoleRestricted, rule).Permit(specOf(t, test.spec), []string{"web1"})
			}
			needs := strings.Fields(test.needs)
			expectForbidden(t, permitWith(needs), "")
			for i, missing := range needs {
				expectForbidden(t, permitWith(slices.Concat(needs[:i], needs[i+1:])), "use "+missing)
			}
		})
	}
}

func TestRunOnNeedsTheFunctionOnItsHostAndARuleForEachTarget(t *testing.T) {
	ann := newUser(t, bus.RoleRestricted, "web*:test.ping", "lb:service.reload")
	reload := specOf(t, "fun: service.reload, run_on: lb")
	expectForbidden(t, ann.Permit(reload, []string{"web1"}), "")
	expectForbidden(t, ann.Permit(reload, []string{"web1", "db1"}),
		"act on behalf of a minion that its rules do not name")
	expectForbidden(t, ann.Permit(specOf(t, "fun: test.ping, run_on: lb"), nil), "use test.ping on lb")
}

func TestUserExpiresAtItsTime(t *testing.T) {
	end := time.Date(2027, 6, 30, 0, 0, 0, 0, time.UTC)
	ann := User{User: bus.User{Expires: bus.Time{Time: end}}}
	if ann.Expired(end.Add(-time.Nanosecond)) {
		t.Error("the user has expired early")
	}
	if !ann.Expired(end) {
		t.Error("the user has not expired at its time")
	}
	if Admin.Expired(end) {
		t.Error("a user with no expiry has expired")
	}
}
