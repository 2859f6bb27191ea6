package users

import (
	"maps"
	"slices"
	"time"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/access"
	"github.com/brine/brine/orchestrator/internal/wire"
)

const maxUsers = 10_000

// Add adds a user, and reports whether that is news. A user who has expired is replaced, but no person.
func (u *Users) Add(now time.Time, user access.User) (added bool, err error) {
	known, exists := u.users[user.Name]
	exists = exists && (known.Person != nil || !known.Expired(now))
	switch {
	case exists && known.Key == user.Key:
		return false, nil
	case exists:
		const text = "there is a user %s already; choose another name, or change that one with `brine users edit`"
		return false, wire.Refuse(bus.CodeInvalid, text, user.Name)
	case u.isInUse(user.Key):
		return false, errKeyInUse
	case len(u.users) > maxUsers:
		return false, wire.Refuse(bus.CodeUnavailable, "there are %d users; remove some", maxUsers)
	}
	u.put(user)
	return true, nil
}

var errKeyInUse = wire.Refuse(bus.CodeInvalid, "key: it is in use already; make a new one")

func (u *Users) isInUse(key string) bool {
	holders := slices.AppendSeq(u.List(), maps.Values(u.loginKeys))
	return u.isMinionKey(key) || slices.ContainsFunc(holders, func(other bus.User) bool { return other.Key == key })
}

// put stores a user. If its key or its time changes, its connections are cut before the turn ends.
func (u *Users) put(user access.User) {
	u.users[user.Name] = user
	u.turn.Grant(access.GrantID(user.Name), user.Grant())
	if user.Grant() == "" {
		u.records.Delete(userSubject(user.Name))
	} else {
		u.records.Put(userSubject(user.Name), user.User)
	}
}

// Change changes a user, who may be disabled or have expired, and returns it as it then is.
// A new key ends the user's tokens and sessions, since whoever had the old key may have made them.
func (u *Users) Change(now time.Time, name string, change func(*bus.User)) (bus.User, error) {
	was, known := u.users[name]
	if !known {
		return bus.User{}, notFound(name)
	}
	stored := was.User
	change(&stored)
	if err := refuseIfPerson(was.User, stored); err != nil {
		return bus.User{}, err
	}
	user, err := access.New(stored)
	if err == nil && !slices.Equal(user.Allow, was.Allow) {
		err = user.CheckNew()
	}
	if err != nil {
		return bus.User{}, wire.Invalid(err)
	}
	if user.Key != was.Key {
		if u.isInUse(user.Key) {
			return bus.User{}, errKeyInUse
		}
		u.dropKeyring(name)
	}
	if user.Disabled && user.Person != nil { // It has no key to rotate, which would end them.
		u.endLogins(now, stored)
	}
	u.put(user)
	return stored, nil
}

func notFound(name string) error {
	return wire.Refuse(bus.CodeNotFound, "there is no user %.80q; `brine users list` shows them", name)
}

// Remove removes a user, whose connections are cut before the turn ends.
func (u *Users) Remove(name string) (bus.User, error) {
	if name == access.Admin.Name {
		const text = "the user admin cannot be removed; another admin can `brine users disable admin`"
		return bus.User{}, wire.Refuse(bus.CodeInvalid, text)
	}
	user, known := u.users[name]
	if !known {
		return bus.User{}, notFound(name)
	}
	delete(u.users, name)
	u.dropKeyring(name)
	u.dropLoginKeysOf(name)
	u.records.Delete(userSubject(name))
	u.turn.Grant(access.GrantID(name), "")
	return user.User, nil
}

func (u *Users) dropKeyring(name string) {
	if _, has := u.keyrings[name]; has {
		u.indexKeyring(name, keyring{})
		delete(u.keyrings, name)
		u.records.Delete(keyringSubject(name))
	}
}
