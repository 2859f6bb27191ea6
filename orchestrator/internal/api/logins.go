package api

import (
	"context"
	"crypto/rand"
	"errors"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/access"
	"github.com/brine/brine/orchestrator/internal/core"
	"github.com/brine/brine/orchestrator/internal/wire"
)

// holder returns the user whose tokens a caller wants to change.
func holder(now time.Time, st *core.Core, by caller, name string) (bus.User, error) {
	if name == "" {
		return bus.User{}, wire.Invalid(errors.New("name: no user is named; give one"))
	}
	if by.Role != bus.RoleAdmin && name != by.Name {
		return bus.User{}, by.Forbid("change another user's tokens")
	}
	user, err := st.Fleet.User(now, name)
	if err != nil {
		return bus.User{}, wire.Refuse(bus.CodeNotFound, "there is no user %.80q, or it has expired; add it with `brine users add`", name)
	}
	return user.User, nil
}

func (s *Server) newAPIToken(ctx context.Context, by caller, r bus.APITokenRequest) (bus.APIToken, error) {
	var expires time.Time
	if r.Expires != "" {
		if expires, _ = r.Expires.At(time.Now()); time.Now().After(expires) { // It has been read as a moment.
			return bus.APIToken{}, wire.Invalid(errors.New("expires: that time has passed; write a later one"))
		}
	}
	return ask(ctx, s.Loop, func(now time.Time, st *core.Core) (token bus.APIToken, err error) {
		user, err := holder(now, st, by, r.Name)
		if err == nil {
			token, err = st.Fleet.AddAPIToken(now, user, rand.Text(), expires)
		}
		if err == nil {
			by.did(now, st, bus.AuditEntry{Name: user.Name, Detail: "token " + token.ID})
		}
		return token, err
	})
}

func (s *Server) revokeAPITokens(ctx context.Context, by caller, r bus.APITokenRevocation) (struct{}, error) {
	return struct{}{}, s.Loop.Do(ctx, func(now time.Time, st *core.Core) error {
		user, err := holder(now, st, by, r.Name)
		if err == nil {
			err = st.Fleet.RevokeAPITokens(now, user, r.ID)
		}
		if err == nil {
			by.did(now, st, bus.AuditEntry{Name: user.Name, Detail: r.ID})
		}
		return err
	})
}

// newLink makes no entry in the audit trail. Its use does.
func (s *Server) newLink(ctx context.Context, by caller, _ struct{}) (bus.APIToken, error) {
	return ask(ctx, s.Loop, func(now time.Time, st *core.Core) (bus.APIToken, error) {
		return st.Fleet.AddLink(now, by.User.User, rand.Text()), nil
	})
}

// answerLogin is silent if the leader cannot say, and the asking master then tries again.
func (s *Server) answerLogin(term context.Context, msg *nats.Msg) {
	ctx, cancel := context.WithTimeout(term, requestTime)
	defer cancel()
	var request access.LoginRequest
	if bus.Decode(msg.Data, &request) != nil {
		return
	}
	login, err := ask(ctx, s.Loop, func(now time.Time, st *core.Core) (access.Login, error) { return st.Fleet.Login(now, request), nil })
	if err == nil {
		_ = msg.Respond(wire.Encode(login))
	}
}
