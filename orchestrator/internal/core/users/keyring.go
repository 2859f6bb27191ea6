package users

import (
	"slices"
	"time"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/core/effects"
	"github.com/brine/brine/orchestrator/internal/wire"
)

const (
	// maxAlike bounds a user's links, and the sessions from one token.
	// Scripts seldom log out, so beyond it the longest unused makes room.
	maxAlike = 200
	idLength = 12
)

// A keyring is the stored record of all that logs one user in over HTTP.
// With one record for a user, sessions leave nothing behind.
type keyring struct {
	// Key is the user's, so that a later user of the same name has none of the credentials.
	Key         string       `json:"key"`
	Credentials []credential `json:"passes"` // The longest unused first.
}

type credential struct {
	Kind credentialKind `json:"kind"`
	// Hash is that of its secret.
	Hash string `json:"hash"`
	// Token is the id of the API token that has opened a session.
	Token     string    `json:"token,omitempty"`
	Dashboard bool      `json:"dashboard,omitempty"`
	Expires   time.Time `json:"expires,omitzero"`
}

type credentialKind string

const (
	tokenKind   credentialKind = "token"
	linkKind    credentialKind = "link"
	sessionKind credentialKind = "session"
	codeKind    credentialKind = "code" // A provider's, which has been used and opens nothing.
)

func (c credential) id() string { return c.Hash[:idLength] }

func (c credential) is(other credential) bool { return c.Hash == other.Hash }

func (c credential) shown(secret string) bus.APIToken {
	return bus.APIToken{ID: c.id(), Token: secret, Expires: bus.Time{Time: c.Expires}}
}

// credentials returns a copy of a user's valid credentials.
func (u *Users) credentials(now time.Time, user bus.User) []credential {
	ring := u.keyrings[user.Name]
	if ring.Key != user.Key {
		return nil
	}
	expired := func(c credential) bool { return !c.Expires.IsZero() && !now.Before(c.Expires) }
	return slices.DeleteFunc(slices.Clone(ring.Credentials), expired)
}

func (u *Users) setCredentials(user bus.User, credentials []credential) {
	ring := keyring{user.Key, credentials}
	u.indexKeyring(user.Name, ring)
	u.records.Put(keyringSubject(user.Name), ring)
}

func (u *Users) indexKeyring(name string, ring keyring) {
	for _, c := range u.keyrings[name].Credentials {
		delete(u.holders, c.Hash)
	}
	for _, c := range ring.Credentials {
		u.holders[c.Hash] = name
	}
	u.keyrings[name] = ring
}

// addCredential adds a credential that lasts no longer than its user, or a person's login, and returns it.
func (u *Users) addCredential(now time.Time, user bus.User, added credential) credential {
	added.Expires = effects.Earliest(added.Expires, user.Expires.Time)
	if user.Person != nil && added.Kind != codeKind {
		added.Expires = effects.Earliest(added.Expires, user.Person.Until.Time)
	}
	credentials := append(u.credentials(now, user), added)
	alike := 0
	for i, c := range slices.Backward(credentials) {
		if c.Kind != added.Kind || c.Token != added.Token {
			continue
		}
		alike++
		if alike > maxAlike {
			credentials = slices.Delete(credentials, i, i+1)
		}
	}
	u.setCredentials(user, credentials)
	return added
}

// dropCredentials reports whether any matched.
func (u *Users) dropCredentials(now time.Time, user bus.User, match func(credential) bool) bool {
	credentials := u.credentials(now, user)
	if !slices.ContainsFunc(credentials, match) {
		return false
	}
	u.setCredentials(user, slices.DeleteFunc(credentials, match))
	return true
}

// markUsed moves a credential to the end of its keyring. The new order is not worth a write of its own.
func (u *Users) markUsed(user bus.User, used credential) {
	ring := u.keyrings[user.Name]
	ring.Credentials = append(slices.DeleteFunc(slices.Clone(ring.Credentials), used.is), used)
	u.keyrings[user.Name] = ring
}

func (u *Users) findCredential(now time.Time, kind credentialKind, secret string) (bus.User, credential, bool) {
	hash := wire.HashSecret(secret)
	user, err := u.Get(now, u.holders[hash])
	if err != nil {
		return bus.User{}, credential{}, false
	}
	for _, c := range u.credentials(now, user.User) {
		if c.Hash == hash && c.Kind == kind {
			return user.User, c, true
		}
	}
	return bus.User{}, credential{}, false
}
