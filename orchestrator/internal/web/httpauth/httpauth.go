// Package httpauth says who is behind an HTTP request, and connects to the API as that user.
//
// It keeps no sessions. The leader does, in the journal, so any master takes
// any session, and a logout or a revocation holds on all of them at once.
package httpauth

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"net/http"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/nats-io/nats.go"
	"github.com/rs/zerolog"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/access"
	"github.com/brine/brine/orchestrator/internal/wire"
)

const (
	askTime        = 3 * time.Second
	askAgain       = 200 * time.Millisecond
	maxProofLength = 1024
)

// Options are an [Authenticator]'s settings.
type Options struct {
	// Conn is the master's own, in the account of minions and users.
	Conn *nats.Conn
	// Profile returns the profile with which the master acts for a user.
	Profile  func(bus.User) bus.Profile
	Standing func() bus.Standing
	// URL is where users reach this master.
	URL string
	Log zerolog.Logger
}

// An Authenticator is safe for concurrent use.
type Authenticator struct {
	opts     Options
	attempts attempts
	requests requestCounts
	refusals zerolog.BurstSampler
}

// New returns an Authenticator, which works for as long as its connection does.
func New(opts Options) *Authenticator {
	return &Authenticator{opts: opts, refusals: zerolog.BurstSampler{Burst: 100, Period: time.Minute}}
}

// NewSession returns the secret of a session that is yet to be opened. Salt's clients expect hex.
func NewSession() string {
	secret := make([]byte, 32)
	_, _ = rand.Read(secret) // It never fails.
	return hex.EncodeToString(secret)
}

// Ask has the leader judge a request's secrets, and waits so long for there to be a leader.
func (a *Authenticator) Ask(
	r *http.Request, patience time.Duration, request access.LoginRequest,
) (login access.Login, err error) {
	ctx, cancel := context.WithTimeout(r.Context(), patience)
	defer cancel()
	request.From = r.RemoteAddr
	if request.Op != access.Open && request.Op != access.Verify {
		return a.ask(ctx, request)
	}
	if request.Link != "" {
		request.Name = ""
		request.Token = ""
	}
	tried := a.attempts.try(time.Now, originOf(r, request.Name), func() (cost int) {
		login, err = a.ask(ctx, request)
		if Is(err, CodeUnauthenticated) {
			// The name is not logged, since it may be a misplaced secret.
			log := a.opts.Log.Sample(&a.refusals)
			log.Warn().Str("from", r.RemoteAddr).Msg("login refused")
			return failureCost
		}
		if err == nil && request.Op == access.Open {
			return 1
		}
		return 0
	})
	if !tried {
		err = wire.Refuse(CodeTooMany, "there have been too many such logins from this address; "+
			"wait a few seconds, and check the user and its token")
	}
	return login, err
}

// unauthenticated returns the refusal of a request that proves nobody.
func unauthenticated(request access.LoginRequest) error {
	switch {
	case request.Link != "":
		return wire.Refuse(CodeUnauthenticated, "this link has been used or has expired; `brine ui` makes another")
	case request.Op == access.Open || request.Op == access.Verify:
		return wire.Refuse(CodeUnauthenticated, "the user or its token is wrong, or has ended; "+
			"the password is a token from `brine users token NAME`")
	default:
		return wire.Refuse(CodeUnauthenticated, "there is no such session, or it has ended; log in again")
	}
}

// ask returns a user, or an error.
func (a *Authenticator) ask(ctx context.Context, request access.LoginRequest) (login access.Login, err error) {
	secrets := request.Session + request.Token + request.Link
	if secrets == "" || len(request.Name)+len(secrets) > maxProofLength {
		return login, unauthenticated(request)
	}
	login, err = a.Tell(ctx, request)
	if err == nil && login.User.Name == "" {
		err = unauthenticated(request)
	}
	return login, err
}

// Tell gives the leader a request, and tries until the context ends.
func (a *Authenticator) Tell(ctx context.Context, request access.LoginRequest) (login access.Login, err error) {
	askOnce := func() error {
		attempt, cancel := context.WithTimeout(ctx, askTime)
		defer cancel()
		msg, err := a.opts.Conn.RequestWithContext(attempt, access.LoginSubject, wire.Encode(request))
		if err != nil {
			return err
		}
		return bus.Decode(msg.Data, &login)
	}
	if backoff.Retry(askOnce, backoff.WithContext(backoff.NewConstantBackOff(askAgain), ctx)) == nil {
		return login, nil
	}
	if reason := a.opts.Standing().Reason; reason != "" {
		return login, wire.Refuse(bus.CodeUnavailable, "no master is leading: %s", reason)
	}
	return login, wire.Refuse(bus.CodeUnavailable, "the leader does not answer; try again, and check `brine status`")
}

// SetCookie sets a cookie that no script can read and no other site can send. An empty value removes the cookie.
func (a *Authenticator) SetCookie(w http.ResponseWriter, r *http.Request, name, value string, expires time.Time) {
	cookie := http.Cookie{ //nolint:gosec // On loopback there may be no TLS.
		Name:     name,
		Value:    value,
		Path:     "/",
		Expires:  expires,
		HttpOnly: true,
		SameSite: http.SameSiteStrictMode,
		Secure:   r.TLS != nil || strings.HasPrefix(a.opts.URL, "https:"),
	}
	if value == "" {
		cookie.MaxAge = -1
	}
	http.SetCookie(w, &cookie)
}

// Cookie returns the value of a request's cookie, if it has it.
func Cookie(r *http.Request, name string) string {
	if cookie, err := r.Cookie(name); err == nil {
		return cookie.Value
	}
	return ""
}
