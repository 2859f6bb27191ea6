package users

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/access"
	"github.com/brine/brine/orchestrator/internal/wire"
)

// A person is a user whom a provider vouches for. It outlives its logins, and so do its jobs.

// codeLife is far longer than a provider lets a code live.
const codeLife = time.Hour

// SignOn logs a person in, with a session or a key. Its error is a refusal, and the login then names any known user.
func (u *Users) SignOn(now time.Time, r access.LoginRequest) (access.Login, error) {
	who := r.Identity
	if who.Issuer != u.directory.Issuer {
		const text = "the leader's config does not have this provider under `oidc`; give all masters the same"
		return access.Login{}, wire.Refuse(bus.CodeUnavailable, text)
	}
	stored, isKnown := u.findPerson(who)
	refuse := func(format string, args ...any) (access.Login, error) {
		return access.Login{User: stored}, wire.Refuse(bus.CodeForbidden, format, args...)
	}
	if login, isResent := u.findSignOn(now, stored, r); isResent {
		return login, nil
	}
	_, groups := u.directory.Rights(who.Groups)
	switch {
	case stored.Disabled:
		return refuse("user %s is disabled; an admin can `brine users enable %[1]s`", stored.Name)
	case u.holders[who.Code] != "":
		return refuse("this code has been used; log in again")
	case r.Key != "" && u.isInUse(r.Key):
		return refuse("the key is in use already; log in again")
	case !isKnown && len(u.users) > maxUsers:
		return refuse("there are %d users; an admin can remove some", maxUsers)
	case groups == nil:
		if isKnown {
			_ = u.setGroups(now, stored, nil) // No rights are valid rights.
		}
		return refuse("%.80q is in no group that has rights here; by oidc.groups_claim, its groups are %.300s",
			cmp.Or(who.Name, who.Subject), fmt.Sprintf("%q", who.Groups))
	case !isKnown && who.Name == "":
		return refuse("the provider has sent no name; an admin can check oidc.name_claim and oidc.scopes")
	case !isKnown:
		stored = bus.User{Name: u.freeName(who), Key: r.SpareKey, Added: bus.Time{Time: now}, AddedBy: bus.FleetOwner}
	}
	until := now.Add(u.directory.Lifetime)
	stored.Person = &bus.Person{Issuer: who.Issuer, Subject: who.Subject, Until: bus.Time{Time: until}}
	if err := u.setGroups(now, stored, groups); err != nil {
		return refuse("the groups %q cannot be joined: %v", groups, err)
	}
	user := u.users[stored.Name].User
	u.addCredential(now, user, credential{Kind: codeKind, Hash: who.Code, Expires: now.Add(codeLife)})
	detail := "from " + r.From + " by single sign-on"
	if r.Key != "" {
		u.addLoginKey(now, user, r.Key)
		detail += ", with the key " + r.Key
	} else {
		session := credential{Kind: sessionKind, Hash: wire.HashSecret(r.Session), Dashboard: true}
		u.addCredential(now, user, session)
	}
	u.turn.Note(now, bus.AuditEntry{User: user.Name, Action: "login", Detail: detail})
	return access.Login{User: user, Expires: until}, nil
}

func (u *Users) findPerson(who access.Identity) (bus.User, bool) {
	for _, user := range u.users {
		if p := user.Person; p != nil && p.Issuer == who.Issuer && p.Subject == who.Subject {
			return user.User, true
		}
	}
	return bus.User{}, false
}

// findSignOn returns the login that a request has made before.
func (u *Users) findSignOn(now time.Time, user bus.User, r access.LoginRequest) (access.Login, bool) {
	if user.Name == "" || u.holders[r.Identity.Code] != user.Name {
		return access.Login{}, false
	}
	if key, isThere := u.loginKeys[access.LoginID(user.Name, r.Key)]; isThere {
		return access.Login{User: user, Expires: key.Expires.Time}, true
	}
	_, session, isOpen := u.findCredential(now, sessionKind, r.Session)
	return access.Login{User: user, Expires: session.Expires}, isOpen
}

var notInName = regexp.MustCompile(`[^A-Za-z0-9._-]+`)

// freeName returns the provider's name for a person, with _ for @. If no user can have that, or another has it,
// it gets a suffix. So what is left of an odd name is never that of somebody else, whom a policy may name.
func (u *Users) freeName(who access.Identity) string {
	wanted := strings.ReplaceAll(who.Name, "@", "_")
	stem := strings.TrimLeft(notInName.ReplaceAllString(wanted, "_"), "._-")
	stem = cmp.Or(fmt.Sprintf("%.50s", stem), "person")
	if stem == wanted && !u.Has(stem) {
		return stem
	}
	for salt := wire.HashSecret(who.Issuer + " " + who.Subject); ; salt = wire.HashSecret(salt) {
		if name := stem + "-" + salt[:6]; !u.Has(name) {
			return name
		}
	}
}

// setGroups stores a person with the rights of some groups, and audits any change of those.
// A person who is left with none expires, until it next logs in.
func (u *Users) setGroups(now time.Time, stored bus.User, memberOf []string) error {
	rights, groups := u.directory.Rights(memberOf)
	stored.Person = new(*stored.Person)
	stored.Person.Groups = groups
	if groups == nil {
		stored.Expires = cmp.Or(stored.Expires, bus.Time{Time: now})
	} else {
		stored.Expires = bus.Time{}
		stored.Role = rights.Role
		stored.Allow = rights.Allow
		stored.AllowRunbooks = rights.AllowRunbooks
		stored.Bounds = rights.Bounds
	}
	user, err := access.New(stored)
	was, isKnown := u.users[stored.Name]
	if err != nil || string(wire.Encode(stored)) == string(wire.Encode(was.User)) {
		return err
	}
	if stored.Role != was.Role || groups == nil { // A profile is made for one role.
		u.endLogins(now, was.User)
	}
	u.put(user)
	entry := bus.AuditEntry{User: bus.FleetOwner, Action: bus.VerbUserAdd, Name: stored.Name}
	if isKnown {
		entry.Action = bus.VerbUserEdit
		was.Person = new(*was.Person)
		was.Person.Until = stored.Person.Until
	}
	entry.Detail = string(wire.Encode(stored))
	if entry.Detail != string(wire.Encode(was.User)) {
		u.turn.Note(now, entry)
	}
	return nil
}

// FollowDirectory comes at each recovery, as the config may have changed. It gives each person what its groups
// have now. It also ends the keys that a crash has left behind, in the middle of a change of their person.
func (u *Users) FollowDirectory(now time.Time) {
	for _, user := range u.List() {
		switch {
		case user.Person == nil:
		case user.Disabled || user.Person.Issuer != u.directory.Issuer:
			u.endLogins(now, user)
		case u.setGroups(now, user, user.Person.Groups) != nil:
			_ = u.setGroups(now, user, nil) // Its next login is told what is wrong.
		}
	}
	u.dropLoginKeys(func(key bus.User) bool {
		user, err := u.Get(now, key.Name)
		return err != nil || user.Person == nil || user.Role != key.Role
	})
}

// endLogins ends all that lets a user in, but for its own key. The codes that it has used stay used.
func (u *Users) endLogins(now time.Time, user bus.User) {
	u.dropCredentials(now, user, func(c credential) bool { return c.Kind != codeKind })
	u.dropLoginKeysOf(user.Name)
}

func refuseIfPerson(was, changed bus.User) error {
	changed.Disabled = was.Disabled
	if was.Person == nil || slices.Equal(wire.Encode(was), wire.Encode(changed)) {
		return nil
	}
	const text = "user %s comes by single sign-on, and has the rights of its groups; " +
		"change those, or end its logins with `brine users revoke %[1]s`"
	return wire.Refuse(bus.CodeInvalid, text, was.Name)
}
