// Package users knows the users, and their API tokens, links and sessions.
//
// It does no I/O and reads no clock.
package users

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/access"
	"github.com/brine/brine/orchestrator/internal/core/effects"
	"github.com/brine/brine/orchestrator/internal/journal"
	"github.com/brine/brine/orchestrator/internal/wire"
)

// A user is stored among the minions' keys, so that every master's copy of those has it too.
const (
	userPrefix    = "fleet.keys."
	keyringPrefix = "fleet.keyring."
)

const maxUsers = 10_000

// Users is not safe for concurrent use.
type Users struct {
	turn        *effects.Turn
	records     effects.Records
	isMinionKey func(key string) bool

	users    map[string]access.User
	keyrings map[string]keyring // By user.
	holders  map[string]string  // The user of each credential, by its hash.
}

// New returns the part with only the admin. It puts what it decides in turn.
func New(turn *effects.Turn, isMinionKey func(key string) bool) *Users {
	return &Users{
		turn:        turn,
		isMinionKey: isMinionKey,
		users:       map[string]access.User{},
		keyrings:    map[string]keyring{},
		holders:     map[string]string{},
	}
}

func userSubject(name string) string    { return userPrefix + bus.Escape(access.GrantID(name)) }
func keyringSubject(name string) string { return keyringPrefix + bus.Escape(name) }

// NameIn returns the user whose record a subject holds, if it holds a user's.
func NameIn(subject string) (name string, isUser bool) {
	id, isKey := strings.CutPrefix(subject, userPrefix)
	name, isUser = access.GrantName(bus.Unescape(id))
	return name, isKey && isUser
}

// Load takes the records that are its own from those under fleet.>, in any order.
func (u *Users) Load(records []journal.Record) error {
	for _, record := range records {
		if err := u.load(record); err != nil {
			return fmt.Errorf("record %s: %w", record.Subject, err)
		}
	}
	return nil
}

func (u *Users) load(record journal.Record) (err error) {
	name, isUser := NameIn(record.Subject)
	holder, isKeyring := strings.CutPrefix(record.Subject, keyringPrefix)
	if !isUser && !isKeyring {
		return nil
	}
	u.records.Found(record.Subject, record.Data)
	if len(record.Data) == 0 {
		return nil
	}
	if isUser {
		u.users[name], err = decode(record.Data)
		return err
	}
	var ring keyring
	err = bus.Decode(record.Data, &ring)
	u.indexKeyring(bus.Unescape(holder), ring)
	return err
}

func decode(data []byte) (access.User, error) {
	var stored bus.User
	if err := bus.Decode(data, &stored); err != nil {
		return access.User{}, err
	}
	return access.New(stored)
}

// ReadGrant returns the grant in a user's record. A removed user has none.
func ReadGrant(data []byte) (string, error) {
	if len(data) == 0 {
		return "", nil
	}
	user, err := decode(data)
	return user.Grant(), err
}

// Grants returns every user's grant, by [access.GrantID].
func (u *Users) Grants() map[string]string {
	grants := make(map[string]string, len(u.users))
	for name, user := range u.users {
		grants[access.GrantID(name)] = user.Grant()
	}
	return grants
}

// Step adds the changed records to the turn.
func (u *Users) Step() { u.records.Flush(u.turn) }

// TakeDeleted is [effects.Records.TakeDeleted] for the users' subjects.
func (u *Users) TakeDeleted() []string { return u.records.TakeDeleted() }

// Get returns the user of a name, unless that user is removed or has expired.
func (u *Users) Get(now time.Time, name string) (access.User, error) {
	if name == access.Admin.Name {
		return access.Admin, nil
	}
	user, known := u.users[name]
	if !known || user.Expired(now) {
		const text = "user %s has been removed or has expired; an admin can add it again"
		return access.User{}, wire.Refuse(bus.CodeForbidden, text, name)
	}
	return user, nil
}

// List returns all users, in natural order.
func (u *Users) List() []bus.User {
	users := []bus.User{access.Admin.User}
	for _, user := range u.users {
		users = append(users, user.User)
	}
	slices.SortFunc(users, func(a, b bus.User) int { return batch.CompareIDs(a.Name, b.Name) })
	return users
}

// Add adds a user, and reports whether that is news. A user who has expired is replaced.
func (u *Users) Add(now time.Time, user access.User) (added bool, err error) {
	known, err := u.Get(now, user.Name)
	exists := err == nil
	hasKey := func(other bus.User) bool { return other.Key == user.Key }
	switch {
	case exists && known.Key == user.Key:
		return false, nil
	case exists:
		const text = "there is a user %s already; choose another name, or remove that one first"
		return false, wire.Refuse(bus.CodeInvalid, text, user.Name)
	case u.isMinionKey(user.Key) || slices.ContainsFunc(u.List(), hasKey):
		return false, wire.Refuse(bus.CodeInvalid, "key: it is in use already; make a new one")
	case len(u.users) >= maxUsers:
		return false, wire.Refuse(bus.CodeUnavailable, "there are %d users; remove some", maxUsers)
	}
	u.users[user.Name] = user
	u.records.Put(userSubject(user.Name), user.User)
	u.turn.Grant(access.GrantID(user.Name), user.Grant())
	return true, nil
}

// Remove removes a user, whose connections are cut before the turn ends.
func (u *Users) Remove(name string) (bus.User, error) {
	if name == access.Admin.Name {
		const text = "the user admin is part of the masters' secret, and cannot be removed; " +
			"keep its profile to yourself"
		return bus.User{}, wire.Refuse(bus.CodeInvalid, text)
	}
	user, known := u.users[name]
	if !known {
		return bus.User{}, wire.Refuse(bus.CodeNotFound, "there is no user %.80q; `brine users list` shows them", name)
	}
	delete(u.users, name)
	if _, has := u.keyrings[name]; has {
		u.indexKeyring(name, keyring{})
		delete(u.keyrings, name)
		u.records.Delete(keyringSubject(name))
	}
	u.records.Delete(userSubject(name))
	u.turn.Grant(access.GrantID(name), "")
	return user.User, nil
}
