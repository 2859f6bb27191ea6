// Package users knows the users, and their API tokens, links, sessions and login keys.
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

// Users is not safe for concurrent use.
type Users struct {
	turn        *effects.Turn
	records     effects.Records
	isMinionKey func(key string) bool
	directory   access.Directory

	users     map[string]access.User
	loginKeys map[string]bus.User // By [access.LoginID].
	keyrings  map[string]keyring  // By user.
	holders   map[string]string   // The user of each credential, by its hash.
}

// New returns the part with only the admin. It puts what it decides in turn.
func New(turn *effects.Turn, directory access.Directory, isMinionKey func(key string) bool) *Users {
	return &Users{
		turn:        turn,
		isMinionKey: isMinionKey,
		users:       map[string]access.User{access.Admin.Name: access.Admin},
		directory:   directory,
		loginKeys:   map[string]bus.User{},
		keyrings:    map[string]keyring{},
		holders:     map[string]string{},
	}
}

func grantSubject(id string) string     { return userPrefix + bus.Escape(id) }
func userSubject(name string) string    { return grantSubject(access.GrantID(name)) }
func keyringSubject(name string) string { return keyringPrefix + bus.Escape(name) }

// GrantIn returns the id of the grant that a subject holds, if it holds a user or a login key.
func GrantIn(subject string) (id string, isGrant bool) {
	token, isKey := strings.CutPrefix(subject, userPrefix)
	id = bus.Unescape(token)
	_, ofUser := access.GrantName(id)
	return id, isKey && ofUser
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
	id, isGrant := GrantIn(record.Subject)
	holder, isKeyring := strings.CutPrefix(record.Subject, keyringPrefix)
	if !isGrant && !isKeyring {
		return nil
	}
	u.records.Found(record.Subject, record.Data)
	if len(record.Data) == 0 {
		return nil
	}
	if _, isLogin := access.LoginKey(id); isGrant && isLogin {
		var key bus.User
		err = bus.Decode(record.Data, &key)
		u.loginKeys[id] = key
		return err
	}
	if isGrant {
		name, _ := access.GrantName(id)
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

// ReadGrant returns the grant in the record of a user or a login key. One that is removed has none.
func ReadGrant(data []byte) (string, error) {
	if len(data) == 0 {
		return "", nil
	}
	var user access.User
	err := bus.Decode(data, &user.User)
	return user.Grant(), err
}

// Grants returns those of all users and login keys, by their ids.
func (u *Users) Grants() map[string]string {
	grants := make(map[string]string, len(u.users))
	for name, user := range u.users {
		grants[access.GrantID(name)] = user.Grant()
	}
	for id, key := range u.loginKeys {
		grants[id] = access.User{User: key}.Grant()
	}
	return grants
}

// Step adds the changed records to the turn.
func (u *Users) Step() { u.records.Flush(u.turn) }

// TakeDeleted is [effects.Records.TakeDeleted] for the users' subjects.
func (u *Users) TakeDeleted() []string { return u.records.TakeDeleted() }

// Get returns the user of a name, unless that user is removed, disabled or has expired.
func (u *Users) Get(now time.Time, name string) (access.User, error) {
	user, known := u.users[name]
	switch {
	case user.Person != nil && user.Expired(now):
		const text = "user %s is no longer in a group that has rights here; join one, and log in again"
		return access.User{}, wire.Refuse(bus.CodeForbidden, text, name)
	case !known || user.Expired(now):
		const text = "user %s has been removed or has expired; an admin can add it again"
		return access.User{}, wire.Refuse(bus.CodeForbidden, text, name)
	case user.Disabled:
		const text = "user %s is disabled; an admin can `brine users enable %[1]s`"
		return access.User{}, wire.Refuse(bus.CodeForbidden, text, name)
	default:
		return user, nil
	}
}

// Has reports whether there is a user of a name, who may be disabled or have expired.
func (u *Users) Has(name string) bool { return u.users[name].Name != "" }

// IsPerson reports whether a user comes by single sign-on.
func (u *Users) IsPerson(name string) bool { return u.users[name].Person != nil }

// IsDisabled reports whether a user is.
func (u *Users) IsDisabled(name string) bool { return u.users[name].Disabled }

// List returns all users, in natural order.
func (u *Users) List() (users []bus.User) {
	for _, user := range u.users {
		users = append(users, user.User)
	}
	slices.SortFunc(users, func(a, b bus.User) int { return batch.CompareIDs(a.Name, b.Name) })
	return users
}
