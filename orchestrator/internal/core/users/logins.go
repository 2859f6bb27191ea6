package users

import (
	"fmt"
	"slices"
	"time"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/access"
	"github.com/brine/brine/orchestrator/internal/core/effects"
	"github.com/brine/brine/orchestrator/internal/wire"
)

const (
	linkLife     = 15 * time.Minute
	sessionLife  = 12 * time.Hour
	maxAPITokens = 10
)

// APITokens lists a user's API tokens, without their secrets.
func (u *Users) APITokens(now time.Time, user bus.User) (tokens []bus.APIToken) {
	for _, c := range u.credentials(now, user) {
		if c.Kind == tokenKind {
			tokens = append(tokens, c.shown(""))
		}
	}
	return tokens
}

// AddAPIToken makes a secret a password of a user.
func (u *Users) AddAPIToken(now time.Time, user bus.User, secret string, expires time.Time) (bus.APIToken, error) {
	if len(u.APITokens(now, user)) >= maxAPITokens {
		const text = "user %s has %d tokens already; end one with `brine users revoke %[1]s ID`"
		return bus.APIToken{}, wire.Refuse(bus.CodeInvalid, text, user.Name, maxAPITokens)
	}
	if user.Person != nil && !now.Before(user.Person.Until.Time) {
		const text = "the tokens of %s end with its login, and that has ended; add a local user for a program"
		return bus.APIToken{}, wire.Refuse(bus.CodeInvalid, text, user.Name)
	}
	token := credential{Kind: tokenKind, Hash: wire.HashSecret(secret), Expires: expires}
	return u.addCredential(now, user, token).shown(secret), nil
}

// AddLink makes a secret good for opening one session.
func (u *Users) AddLink(now time.Time, user bus.User, secret string) bus.APIToken {
	link := credential{Kind: linkKind, Hash: wire.HashSecret(secret), Expires: now.Add(linkLife)}
	return u.addCredential(now, user, link).shown(secret)
}

// RevokeAPITokens ends a token and its sessions or, with no id, all the tokens, links and logins of a user.
func (u *Users) RevokeAPITokens(now time.Time, user bus.User, id string) error {
	if id == "" {
		u.endLogins(now, user)
	} else if !u.dropCredentials(now, user, func(c credential) bool { return c.id() == id || c.Token == id }) {
		const text = "user %s has no token with that id; `brine users list` shows the ids"
		return wire.Refuse(bus.CodeNotFound, text, user.Name)
	}
	return nil
}

// Login answers a request. The answer names no user unless the request's secret is valid.
func (u *Users) Login(now time.Time, r access.LoginRequest) access.Login {
	user, session, isOpen := u.findCredential(now, sessionKind, r.Session)
	if isOpen && session.Dashboard == r.Dashboard {
		if r.Op == access.Close {
			u.dropCredentials(now, user, session.is)
		} else {
			u.markUsed(user, session)
		}
		return access.Login{User: user, Expires: session.Expires, TokenID: session.Token}
	}
	if r.Op == access.Resume && u.merelyExpired(now, r.Admitted) {
		return r.Admitted
	}
	user, proof, valid := u.findProof(now, r)
	switch {
	case valid && r.Op == access.Verify:
		return access.Login{User: user, Expires: proof.Expires}
	case valid && r.Op == access.Open && r.Session != "":
		return u.openSession(now, user, proof, r)
	default:
		return access.Login{}
	}
}

// merelyExpired reports whether a session's time is up, and the token that opened it is still valid.
func (u *Users) merelyExpired(now time.Time, session access.Login) bool {
	user, err := u.Get(now, session.User.Name)
	if err != nil || now.Before(session.Expires) {
		return false
	}
	openedIt := func(token bus.APIToken) bool { return token.ID == session.TokenID }
	return slices.ContainsFunc(u.APITokens(now, user.User), openedIt)
}

// findProof returns the link or the API token that a request has.
func (u *Users) findProof(now time.Time, r access.LoginRequest) (bus.User, credential, bool) {
	if r.Link != "" && r.Op == access.Open {
		return u.findCredential(now, linkKind, r.Link)
	}
	user, token, found := u.findCredential(now, tokenKind, r.Token)
	return user, token, found && (user.Name == r.Name || r.AnyName)
}

func (u *Users) openSession(now time.Time, user bus.User, proof credential, r access.LoginRequest) access.Login {
	life := sessionLife
	if r.Life > 0 {
		life = min(r.Life, sessionLife)
	}
	session := credential{
		Kind:      sessionKind,
		Hash:      wire.HashSecret(r.Session),
		Dashboard: r.Dashboard,
		Expires:   now.Add(life),
	}
	if proof.Kind == linkKind {
		u.dropCredentials(now, user, proof.is)
	} else {
		session.Token = proof.id()
		session.Expires = effects.Earliest(session.Expires, proof.Expires)
	}
	detail := fmt.Sprintf("from %s by %s %s", r.From, proof.Kind, proof.id())
	u.turn.Note(now, bus.AuditEntry{User: user.Name, Action: "login", Detail: detail})
	return access.Login{User: user, Expires: u.addCredential(now, user, session).Expires}
}
