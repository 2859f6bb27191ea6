package fleet

import (
	"slices"
	"time"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/access"
	"github.com/brine/brine/orchestrator/internal/wire"
)

const (
	linkLife, sessionLife = 15 * time.Minute, 12 * time.Hour
	maxAPITokens          = 10
	// Scripts seldom log out, so beyond this many links, or sessions from one token, the longest unused makes room.
	maxAlike = 200
	idLength = 12
)

// A keyring is the stored record of all that logs one user in over HTTP. With one record for a user, sessions leave nothing behind.
type keyring struct {
	// Key is the user's, so that a later user of the same name has none of them.
	Key    string `json:"key"`
	Passes []pass `json:"passes"` // The longest unused first.
}

type pass struct {
	Kind passKind `json:"kind"`
	// Hash is that of its secret, which is random and long enough to need no slow one.
	Hash string `json:"hash"`
	// Token is the id of the one that has opened a session.
	Token     string    `json:"token,omitempty"`
	Dashboard bool      `json:"dashboard,omitempty"`
	Expires   time.Time `json:"expires,omitzero"`
}

type passKind string

const (
	tokenPass   passKind = "token"
	linkPass    passKind = "link"
	sessionPass passKind = "session"
)

func (p pass) id() string { return p.Hash[:idLength] }

func (p pass) expired(now time.Time) bool { return !p.Expires.IsZero() && !now.Before(p.Expires) }

func (p pass) shown(secret string) bus.APIToken {
	return bus.APIToken{ID: p.id(), Token: secret, Expires: bus.Time{Time: p.Expires}}
}

// earliest takes the zero time for never.
func earliest(times ...time.Time) (first time.Time) {
	for _, t := range times {
		if first.IsZero() || !t.IsZero() && t.Before(first) {
			first = t
		}
	}
	return first
}

// passes returns a copy of those of a user that hold.
func (f *Fleet) passes(now time.Time, user bus.User) []pass {
	if ring := f.keyrings[user.Name]; ring.Key == user.Key {
		return slices.DeleteFunc(slices.Clone(ring.Passes), func(p pass) bool { return p.expired(now) })
	}
	return nil
}

func (f *Fleet) setPasses(user bus.User, passes []pass) {
	ring := keyring{user.Key, passes}
	f.indexKeyring(user.Name, ring)
	f.dirty[subject(keyringKind, user.Name)] = ring
}

func (f *Fleet) indexKeyring(name string, ring keyring) {
	for _, p := range f.keyrings[name].Passes {
		delete(f.holders, p.Hash)
	}
	for _, p := range ring.Passes {
		f.holders[p.Hash] = name
	}
	f.keyrings[name] = ring
}

// addPass adds one that lasts no longer than its user, and returns it.
func (f *Fleet) addPass(now time.Time, user bus.User, added pass) pass {
	added.Expires = earliest(added.Expires, user.Expires.Time)
	passes, alike := append(f.passes(now, user), added), 0
	for i, p := range slices.Backward(passes) {
		if p.Kind == added.Kind && p.Token == added.Token {
			if alike++; alike > maxAlike {
				passes = slices.Delete(passes, i, i+1)
			}
		}
	}
	f.setPasses(user, passes)
	return added
}

// dropPasses reports whether there were any.
func (f *Fleet) dropPasses(now time.Time, user bus.User, match func(pass) bool) bool {
	passes := f.passes(now, user)
	if !slices.ContainsFunc(passes, match) {
		return false
	}
	f.setPasses(user, slices.DeleteFunc(passes, match))
	return true
}

func (f *Fleet) findPass(now time.Time, kind passKind, secret string) (bus.User, pass, bool) {
	hash := hashSecret(secret)
	if user, err := f.User(now, f.holders[hash]); err == nil {
		for _, p := range f.passes(now, user.User) {
			if p.Hash == hash && p.Kind == kind {
				return user.User, p, true
			}
		}
	}
	return bus.User{}, pass{}, false
}

// APITokens lists a user's, without their secrets.
func (f *Fleet) APITokens(now time.Time, user bus.User) (tokens []bus.APIToken) {
	for _, p := range f.passes(now, user) {
		if p.Kind == tokenPass {
			tokens = append(tokens, p.shown(""))
		}
	}
	return tokens
}

// AddAPIToken makes a secret a password of a user.
func (f *Fleet) AddAPIToken(now time.Time, user bus.User, secret string, expires time.Time) (bus.APIToken, error) {
	if len(f.APITokens(now, user)) >= maxAPITokens {
		return bus.APIToken{}, wire.Refuse(bus.CodeInvalid, "user %s has %d tokens already; end one with `brine users revoke %[1]s ID`", user.Name, maxAPITokens)
	}
	return f.addPass(now, user, pass{Kind: tokenPass, Hash: hashSecret(secret), Expires: expires}).shown(secret), nil
}

// AddLink makes a secret good for opening one session.
func (f *Fleet) AddLink(now time.Time, user bus.User, secret string) bus.APIToken {
	return f.addPass(now, user, pass{Kind: linkPass, Hash: hashSecret(secret), Expires: now.Add(linkLife)}).shown(secret)
}

// RevokeAPITokens ends a token and its sessions or, with no id, all that a user has.
func (f *Fleet) RevokeAPITokens(now time.Time, user bus.User, id string) error {
	if !f.dropPasses(now, user, func(p pass) bool { return id == "" || p.id() == id || p.Token == id }) && id != "" {
		return wire.Refuse(bus.CodeNotFound, "user %s has no token with that id; `brine users list` shows the ids", user.Name)
	}
	return nil
}

// merelyExpired reports whether a session's time is up, and the token that opened it still holds.
func (f *Fleet) merelyExpired(now time.Time, session access.Login) bool {
	user, err := f.User(now, session.User.Name)
	return err == nil && !now.Before(session.Expires) &&
		slices.ContainsFunc(f.APITokens(now, user.User), func(t bus.APIToken) bool { return t.ID == session.TokenID })
}

// Login answers a request, with nobody unless its secret holds.
func (f *Fleet) Login(now time.Time, r access.LoginRequest) access.Login {
	if user, session, open := f.findPass(now, sessionPass, r.Session); open && session.Dashboard == r.Dashboard {
		same := func(p pass) bool { return p.Hash == session.Hash }
		if ring := f.keyrings[user.Name]; r.Op == access.Close {
			f.dropPasses(now, user, same)
		} else { // The new order is not worth a write of its own.
			f.keyrings[user.Name] = keyring{ring.Key, append(slices.DeleteFunc(slices.Clone(ring.Passes), same), session)}
		}
		return access.Login{User: user, Expires: session.Expires, TokenID: session.Token}
	}
	if r.Op == access.Resume && f.merelyExpired(now, r.Admitted) {
		return r.Admitted
	}
	user, by, holds := f.findPass(now, tokenPass, r.Token)
	if holds = holds && user.Name == r.Name; r.Link != "" && r.Op == access.Open {
		user, by, holds = f.findPass(now, linkPass, r.Link)
	}
	switch {
	case holds && r.Op == access.Verify:
		return access.Login{User: user, Expires: by.Expires}
	case !holds || r.Op != access.Open || r.Session == "":
		return access.Login{}
	}
	session := pass{Kind: sessionPass, Hash: hashSecret(r.Session), Dashboard: r.Dashboard, Expires: now.Add(sessionLife)}
	if r.Life > 0 {
		session.Expires = now.Add(min(r.Life, sessionLife))
	}
	if by.Kind == linkPass {
		f.dropPasses(now, user, func(p pass) bool { return p.Hash == by.Hash })
	} else {
		session.Token, session.Expires = by.id(), earliest(session.Expires, by.Expires)
	}
	f.turn.Note(now, bus.AuditEntry{User: user.Name, Action: "login", Detail: "from " + r.From + " by " + string(by.Kind) + " " + by.id()})
	return access.Login{User: user, Expires: f.addPass(now, user, session).Expires}
}
