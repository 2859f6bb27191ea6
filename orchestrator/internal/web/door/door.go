// Package door says who is behind an HTTP request, and connects to the API as that user.
//
// It keeps no sessions. The leader does, in the journal, so any master takes
// any session, and a logout or a revocation holds on all of them at once.
package door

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
	"github.com/brine/brine/bus/client"
	"github.com/brine/brine/orchestrator/internal/access"
	"github.com/brine/brine/orchestrator/internal/turn"
)

const (
	askTime, askAgain = 3 * time.Second, 200 * time.Millisecond
	// recheck is how long a stream may outlast its session.
	recheck = 2 * time.Second
)

// Options are a door's settings.
type Options struct {
	// Conn is the master's own, in the account of minions and users.
	Conn *nats.Conn
	// Profile returns that with which the master acts for a user.
	Profile  func(bus.User) bus.Profile
	Standing func() bus.Standing
	// URL is where users reach this master.
	URL string
	Log zerolog.Logger
}

// A Door is safe for concurrent use.
type Door struct {
	opts     Options
	attempts attempts
	places   places
}

// New returns a door, which works for as long as its connection does.
func New(opts Options) *Door { return &Door{opts: opts} }

// NewSession returns the secret of a session that is yet to be opened. Salt's clients expect hex.
func NewSession() string {
	secret := make([]byte, 32)
	_, _ = rand.Read(secret) // It never fails.
	return hex.EncodeToString(secret)
}

// Ask has the leader judge a request's secrets, and waits so long for there to be a leader.
func (d *Door) Ask(r *http.Request, patience time.Duration, request access.LoginRequest) (access.Login, error) {
	byPassword := request.Op == access.Open || request.Op == access.Verify
	from := origin(r)
	if byPassword && !d.attempts.allow(time.Now(), from) {
		return access.Login{}, turn.Refuse(CodeTooMany, "there have been too many logins from this address; wait a few seconds, and check the user and its token")
	}
	request.From = r.RemoteAddr
	login, err := d.ask(r.Context(), patience, request)
	switch {
	case err != nil:
	case login.User.Name == "" && byPassword:
		d.attempts.charge(time.Now(), from, failureCost)
		d.opts.Log.Warn().Str("from", r.RemoteAddr).Msg("login refused") // Not its name, which may be a misplaced secret.
		err = turn.Refuse(CodeUnauthenticated, "the user or its token is wrong, or has expired; the password is a token from `brine users token NAME`")
		if request.Link != "" {
			err = turn.Refuse(CodeUnauthenticated, "this link has been used or has expired; `brine ui` makes another")
		}
	case login.User.Name == "":
		err = errNoSession
	case request.Op == access.Open:
		d.attempts.charge(time.Now(), from, 1)
	}
	return login, err
}

var errNoSession = turn.Refuse(CodeUnauthenticated, "there is no such session, or it has ended; log in again")

func (d *Door) ask(ctx context.Context, patience time.Duration, request access.LoginRequest) (login access.Login, err error) {
	if request.Session+request.Token+request.Link == "" || len(request.Name+request.Session+request.Token+request.Link) > 1024 {
		return login, nil
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if backoff.Retry(func() error {
		attempt, cancel := context.WithTimeout(ctx, askTime)
		defer cancel()
		msg, err := d.opts.Conn.RequestWithContext(attempt, access.LoginSubject, turn.Encode(request))
		if err != nil {
			return err
		}
		return bus.Decode(msg.Data, &login)
	}, backoff.WithContext(backoff.NewConstantBackOff(askAgain), ctx)) == nil {
		return login, nil
	}
	if reason := d.opts.Standing().Reason; reason != "" {
		return login, turn.Refuse(bus.CodeUnavailable, "no master is leading: %s", reason)
	}
	return login, turn.Refuse(bus.CodeUnavailable, "the leader does not answer; try again, and check `brine status`")
}

// As calls use with a connection that may do what the user may, and no more.
// Each request has one of its own, so that a slow reader holds up nobody else.
func (d *Door) As(ctx context.Context, user bus.User, use func(*client.Client) error) error {
	if !d.places.take(user.Name) {
		return turn.Refuse(CodeTooMany, "user %s has %d requests under way on this master; wait for some to end", user.Name, maxRequests)
	}
	defer d.places.release(user.Name)
	c, err := client.Dial(ctx, d.opts.Profile(user))
	if err != nil { // Its own message would speak of a profile.
		return turn.Refuse(bus.CodeUnavailable, "this master cannot take the request just now; try again")
	}
	defer c.Close()
	return use(c)
}

// While returns a context that ends, with that cause, soon after a session does.
func (d *Door) While(ctx context.Context, session string) (context.Context, context.CancelFunc) {
	ctx, end := context.WithCancelCause(ctx)
	go func() {
		end(Every(ctx, recheck, func() error {
			// With no leader to ask there is nothing new to see.
			if login, err := d.ask(ctx, askTime, access.LoginRequest{Op: access.Resume, Session: session}); err == nil && login.User.Name == "" {
				return errNoSession
			} else if d.opts.Conn.IsClosed() {
				return turn.Refuse(bus.CodeUnavailable, "this master is restarting; try again")
			}
			return nil
		}))
	}()
	return ctx, func() { end(nil) }
}

// SetCookie sets one that no script can read and no other site can have sent or, with no value, removes it.
func (d *Door) SetCookie(w http.ResponseWriter, r *http.Request, name, value string, expires time.Time) {
	cookie := http.Cookie{ //nolint:gosec // On loopback there may be no TLS.
		Name: name, Value: value, Path: "/", Expires: expires,
		HttpOnly: true, SameSite: http.SameSiteStrictMode, Secure: r.TLS != nil || strings.HasPrefix(d.opts.URL, "https:"),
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
