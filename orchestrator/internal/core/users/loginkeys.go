package users

import (
	"maps"
	"slices"
	"time"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/access"
)

// A login key is one that `brine login` has made. Each is stored like a user, with its person's name and role and its
// own end. So each has a grant of its own, and one login leaves another's connections alone.

// maxLoginKeys bounds a person's. Beyond it the oldest makes room.
const maxLoginKeys = 20

func (u *Users) addLoginKey(now time.Time, person bus.User, key string) {
	var others []bus.User
	for _, other := range u.loginKeys {
		if other.Name == person.Name {
			others = append(others, other)
		}
	}
	slices.SortFunc(others, func(a, b bus.User) int { return b.Expires.Compare(a.Expires.Time) })
	u.dropLoginKeys(func(other bus.User) bool {
		isOldest := len(others) >= maxLoginKeys && other.Key == others[maxLoginKeys-1].Key
		return isOldest || access.User{User: other}.Expired(now)
	})
	id := access.LoginID(person.Name, key)
	added := bus.User{Name: person.Name, Role: person.Role, Key: key, Expires: person.Person.Until}
	u.loginKeys[id] = added
	u.records.Put(grantSubject(id), added)
	u.turn.Grant(id, access.User{User: added}.Grant())
}

// dropLoginKeys cuts their connections before the turn ends.
func (u *Users) dropLoginKeys(match func(bus.User) bool) {
	maps.DeleteFunc(u.loginKeys, func(id string, key bus.User) bool {
		if !match(key) {
			return false
		}
		u.records.Delete(grantSubject(id))
		u.turn.Grant(id, "")
		return true
	})
}

func (u *Users) dropLoginKeysOf(name string) {
	u.dropLoginKeys(func(key bus.User) bool { return key.Name == name })
}

// SignOff ends the login of a key, if that has one.
// With a person's last key go the API tokens that its keys have made.
func (u *Users) SignOff(now time.Time, key string) {
	var name string
	for _, login := range u.loginKeys {
		if login.Key == key {
			name = login.Name
		}
	}
	if name == "" {
		return
	}
	u.dropLoginKeys(func(login bus.User) bool { return login.Key == key || access.User{User: login}.Expired(now) })
	u.turn.Note(now, bus.AuditEntry{User: name, Action: "logout", Detail: "of the key " + key})
	isOwn := func(login bus.User) bool { return login.Name == name }
	if !slices.ContainsFunc(slices.Collect(maps.Values(u.loginKeys)), isOwn) {
		isOfToken := func(c credential) bool { return c.Kind == tokenKind || c.Token != "" }
		u.dropCredentials(now, u.users[name].User, isOfToken)
	}
}
