package fleet

import (
	"slices"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/access"
	"github.com/brine/brine/orchestrator/internal/wire"
)

// Users are stored among the keys, so that every master's copy has them too.

const maxUsers = 10_000

func readUser(data []byte) (access.User, error) {
	var stored bus.User
	if err := bus.Decode(data, &stored); err != nil {
		return access.User{}, err
	}
	return access.New(stored)
}

// User returns the user of a name, unless that is removed or has expired.
func (f *Fleet) User(now time.Time, name string) (access.User, error) {
	switch user, known := f.users[name]; {
	case name == access.Admin.Name:
		return access.Admin, nil
	case !known || user.Expired(now):
		return access.User{}, wire.Refuse(bus.CodeForbidden, "user %s has been removed or has expired; an admin can add it again", name)
	default:
		return user, nil
	}
}

// Users lists them all, in natural order.
func (f *Fleet) Users() []bus.User {
	users := []bus.User{access.Admin.User}
	for _, user := range f.users {
		users = append(users, user.User)
	}
	slices.SortFunc(users, func(a, b bus.User) int { return batch.CompareIDs(a.Name, b.Name) })
	return users
}

// AddUser adds a user, and reports whether that is news. One that has expired is replaced.
func (f *Fleet) AddUser(now time.Time, user access.User) (added bool, err error) {
	known, absent := f.User(now, user.Name)
	switch _, ofMinion := f.owners[user.Key]; {
	case absent == nil && known.Key == user.Key:
		return false, nil
	case absent == nil:
		return false, wire.Refuse(bus.CodeInvalid, "there is a user %s already; choose another name, or remove that one first", user.Name)
	case ofMinion || slices.ContainsFunc(f.Users(), func(other bus.User) bool { return other.Key == user.Key }):
		return false, wire.Refuse(bus.CodeInvalid, "key: it is in use already; make a new one")
	case len(f.users) >= maxUsers:
		return false, wire.Refuse(bus.CodeUnavailable, "there are %d users; remove some", maxUsers)
	}
	f.users[user.Name], f.dirty[subject(keysKind, access.GrantID(user.Name))] = user, user.User
	f.grant(access.GrantID(user.Name), user.Grant())
	return true, nil
}

// RemoveUser removes a user, whose connections are cut before the turn ends.
func (f *Fleet) RemoveUser(name string) (bus.User, error) {
	user, known := f.users[name]
	if name == access.Admin.Name {
		return user.User, wire.Refuse(bus.CodeInvalid, "the user admin is part of the masters' secret, and cannot be removed; keep its profile to yourself")
	} else if !known {
		return user.User, wire.Refuse(bus.CodeNotFound, "there is no user %.80q; `brine users list` shows them", name)
	}
	delete(f.users, name)
	if len(f.keyrings[name].Passes) > 0 {
		f.setPasses(user.User, nil)
	}
	f.dirty[subject(keysKind, access.GrantID(name))] = nil
	f.grant(access.GrantID(name), "")
	return user.User, nil
}
