// Package access says who may do what. It does no I/O and reads no clock.
//
// A restricted user has rules, each a glob of minion ids with globs of
// functions. Grains play no part, as a minion chooses its own. [User.Permit] is
// the one check of what a batch can cause, however it comes to be submitted.
package access

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nkeys"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/batch/document"
	"github.com/brine/brine/batch/target"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/wire"
)

const (
	maxNameLength = 64
	maxRules      = 100
	maxRuleLength = 1000
)

// A User never changes, so any goroutine may use it.
type User struct {
	bus.User
	rules    []rule
	runbooks []*target.Target
	locks    []*target.Target
	// person is set while the user acts in a runbook's job, and has the user's own rights.
	person *User
}

// Admin is the user that every master has. Until its key is rotated, that is empty here, and is
// the one in the masters' secret.
var Admin = User{User: bus.User{Name: "admin", Role: bus.RoleAdmin}}

// Master is the user of the jobs that the master starts by itself.
var Master = User{User: bus.User{Name: bus.FleetOwner, Role: bus.RoleAdmin}}

// storedSecret starts the permission to use a stored secret. Only a glob that starts with it grants one, so that
// no rule of *, and none from before there were stored secrets, gives them all away.
const storedSecret = "stored_secret."

type rule struct {
	minions   *target.Target
	functions []*target.Target
	secrets   []*target.Target
	// written has the functions as they were written, among which may be rights.
	written []string
}

// New returns a user, or every fault in its description.
// The rules of a stored user keep the meaning that they had when the user was added.
func New(u bus.User) (User, error) {
	user := User{User: u}
	var faults document.FaultList
	faults.Check(target.CheckID(u.Name) == nil && len(u.Name) <= maxNameLength,
		"name: %.80q is not a user's name; write up to 64 letters, digits, . - and _", u.Name)
	faults.Check(nkeys.IsValidPublicUserKey(u.Key) || u.Name == Admin.Name && u.Key == "",
		"key: it is not the public half of a user's nkey; `brine users add` makes one")
	rules := len(u.Allow) + len(u.AllowRunbooks)
	switch u.Role {
	case bus.RoleRestricted:
		faults.Check(rules > 0 && rules <= maxRules,
			"allow: a restricted user needs from 1 to %d rules, like 'web*:service.*,test.*', or runbooks; "+
				"or give a role", maxRules)
	case bus.RoleAdmin, bus.RoleReadOnly:
		faults.Check(rules == 0,
			"allow: rules are for a restricted user, and would not limit the role %s; drop one of the two", u.Role)
	default:
		faults.Addf("role: %.40q is unknown; write admin, read-only or restricted", u.Role)
	}
	for _, text := range u.Allow[:min(len(u.Allow), maxRules)] {
		r, ok := parseRule(text)
		faults.Check(ok, "allow: %.80q is not a rule; "+
			"write a glob of minion ids, a colon, and globs of functions, like 'web*:service.*,test.*'", text)
		user.rules = append(user.rules, r)
	}
	for _, text := range u.AllowRunbooks[:min(len(u.AllowRunbooks), maxRules)] {
		glob, ok := parseGlob(text)
		faults.Check(ok, "allow_runbooks: %.80q is not a glob of runbooks; write one like 'restart-*' for each", text)
		user.runbooks = append(user.runbooks, glob)
	}
	user.readBounds(&faults)
	return user, faults.Err()
}

// CheckNew refuses a rule that has a plain range in place of a glob. Only a user that is already stored may have one.
func (u User) CheckNew() error {
	var faults document.FaultList
	for _, text := range u.Allow {
		minions, _, _ := strings.Cut(text, ":")
		if _, err := target.Parse(minions, target.Options{}); err != nil {
			faults.Addf("allow: %w", err)
		}
	}
	return faults.Err()
}

func parseRule(text string) (r rule, ok bool) {
	minions, functions, _ := strings.Cut(text, ":")
	for i, part := range append([]string{minions}, strings.Split(functions, ",")...) {
		part = strings.TrimSpace(part)
		glob, ok := parseGlob(part)
		switch {
		case !ok || len(text) > maxRuleLength:
			return r, false
		case i == 0:
			r.minions = glob
		case strings.HasPrefix(part, storedSecret):
			r.secrets = append(r.secrets, glob)
		default:
			r.functions = append(r.functions, glob)
			r.written = append(r.written, part)
		}
	}
	return r, true
}

func parseGlob(text string) (glob *target.Target, ok bool) {
	glob, err := target.ParseStored(text, target.Options{})
	return glob, err == nil && len(text) <= maxRuleLength && !strings.ContainsAny(text, "@:, ")
}

func (r rule) allows(fun string) bool {
	if strings.HasPrefix(fun, storedSecret) {
		return anyMatches(r.secrets, fun)
	}
	return anyMatches(r.functions, fun)
}

func anyMatches(globs []*target.Target, name string) bool {
	return slices.ContainsFunc(globs, func(glob *target.Target) bool { return matches(glob, name) })
}

func matches(glob *target.Target, name string) bool {
	verdict, _ := glob.Match(name, nil) // A glob cannot fail.
	return verdict == target.Yes
}

// Expired reports whether the user's time is over.
func (u User) Expired(now time.Time) bool { return !u.Expires.IsZero() && !now.Before(u.Expires.Time) }

// Restricted reports whether the user may do only what its rules allow, and sees only its own jobs.
func (u User) Restricted() bool { return u.Role != bus.RoleAdmin && u.Role != bus.RoleReadOnly }

// Sees reports whether the user may know of what the owner has done.
func (u User) Sees(owner string) bool { return !u.Restricted() || owner == u.Name }

// SeesMinion reports whether the user may know of a minion.
func (u User) SeesMinion(id string) bool {
	return !u.Restricted() || slices.ContainsFunc(u.rules, func(r rule) bool { return matches(r.minions, id) })
}

// nameOfMinion returns how a refusal refers to a minion, without revealing an id that the user may not know.
func (u User) nameOfMinion(id string) string {
	if u.SeesMinion(id) {
		return id
	}
	return "a minion that its rules do not name"
}

// Forbid returns the refusal of something, such as "use keys.accept".
func (u User) Forbid(format string, args ...any) error {
	remedy := "an admin can add a user who may, with `brine users add`"
	if u.Person != nil {
		remedy = "its rights are those of its groups, under `oidc` in the masters' config"
	}
	return wire.Refuse(bus.CodeForbidden, "user %s may not %s; %s", u.Name, fmt.Sprintf(format, args...), remedy)
}

// May refuses a function unless the rules allow it on every one of the minions.
// With no minions, it is enough that some rule has the function.
func (u User) May(fun string, ids []string) error {
	return u.mayBy(func(r rule) bool { return r.allows(fun) }, fun, ids)
}

func (u User) mayBy(allows func(rule) bool, fun string, ids []string) error {
	if u.Role == bus.RoleAdmin {
		return nil
	}
	rules := slices.DeleteFunc(slices.Clone(u.rules), func(r rule) bool { return !allows(r) })
	if len(rules) == 0 {
		return u.Forbid("use %.80s", fun)
	}
	for _, id := range ids {
		if !slices.ContainsFunc(rules, func(r rule) bool { return matches(r.minions, id) }) {
			return u.Forbid("use %.80s on %s", fun, u.nameOfMinion(id))
		}
	}
	return nil
}

// SeesRunbook reports whether the user may know of a runbook.
func (u User) SeesRunbook(name string) bool { return !u.Restricted() || anyMatches(u.runbooks, name) }

// ForRunbook returns the user as it acts in a job of a runbook: with the rights of the admin who has written that.
// It refuses a user who may not run the runbook.
func (u User) ForRunbook(name string) (User, error) {
	if u.Role != bus.RoleAdmin && !anyMatches(u.runbooks, name) {
		return User{}, u.Forbid("run the runbook %.80s", name)
	}
	return User{User: bus.User{Name: u.Name, Role: bus.RoleAdmin}, person: cmp.Or(u.person, &u)}, nil
}

// Permit refuses a batch unless the user may do all that the batch could cause on its targets.
// The targets are nil if they are not known yet.
func (u User) Permit(spec batch.Spec, targets []string) error {
	if err := u.permitOverridesOf(spec, targets); err != nil || u.Role == bus.RoleAdmin {
		return err
	}
	for _, call := range spec.AllCalls() {
		hosts := targets
		if call.RunOn != "" {
			hosts = []string{call.RunOn}
		}
		for _, fun := range permissionsFor(spec, call) {
			if err := u.May(fun, hosts); err != nil {
				return err
			}
		}
	}
	if i := slices.IndexFunc(targets, func(id string) bool { return !u.SeesMinion(id) }); i >= 0 {
		return u.Forbid("act on behalf of %s", u.nameOfMinion(targets[i]))
	}
	return nil
}

func installsFile(call batch.Call) bool {
	isSources := func(word string) bool { return strings.HasPrefix(word, "sources=") }
	return call.Fun == "pkg.install" && (call.Kwarg["sources"] != nil || slices.ContainsFunc(call.Words, isSources))
}

// permissionsFor returns all that the rules must allow where a call runs.
// Executors, returners and secrets are named like functions, as in "executor.sudo".
func permissionsFor(spec batch.Spec, call batch.Call) []string {
	needed := []string{call.Fun}
	splay, manner := spec.Manner(batch.Tuning{})
	// A package from a file brings its own scripts. If only Salt handles the call, that executor's permission
	// covers it.
	leftToSalt := manner.Salt && !manner.Direct && call.Source() == ""
	validates := call.Fun == "file.managed" && call.Keyword("validate") != ""
	if call.OnlyIf != "" || call.Unless != "" || validates || (installsFile(call) && !leftToSalt) {
		needed = append(needed, "cmd.run")
	}
	// Even direct_call needs a permission, since it replaces the master's default, which may be sudo to a lesser user.
	for name, used := range map[string]bool{
		batch.Splay:      splay > 0,
		batch.SaltCall:   manner.Salt,
		batch.Sudo:       manner.SudoUser != "" || spec.ExecutorOpts.SudoUser != "",
		batch.DirectCall: len(spec.Executors) > 0 && manner.SudoUser == "" && (!manner.Salt || manner.Direct),
	} {
		if used {
			needed = append(needed, "executor."+name)
		}
	}
	for _, name := range manner.Returners {
		needed = append(needed, "returner."+name)
	}
	// A variable such as LD_PRELOAD would turn any program into any other.
	if !strings.HasPrefix(call.Fun, "cmd.") {
		for _, name := range spec.Secrets {
			needed = append(needed, "secret."+name)
		}
		for name := range call.EnvFrom {
			needed = append(needed, "env."+name)
		}
	}
	for _, name := range spec.StoredSecrets {
		needed = append(needed, storedSecret+name)
	}
	slices.Sort(needed[1:])
	return needed
}
