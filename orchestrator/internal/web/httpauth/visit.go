package httpauth

import (
	"context"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/bus/client"
	"github.com/brine/brine/orchestrator/internal/access"
	"github.com/brine/brine/orchestrator/internal/wire"
)

// recheck is how long a visit may outlast its session or token.
const recheck = 2 * time.Second

// A Visit is one request's connection, which may do what its user may and no more.
// Each request has its own, so that a slow reader holds up nobody else.
type Visit struct {
	*client.Client
	User access.User

	auth     *Authenticator
	proof    access.LoginRequest
	patience time.Duration
	admitted access.Login
	outlasts atomic.Bool
}

// Admit calls use for the user that proof proves. The context that use gets ends, with that cause, soon after the
// proof does.
func (a *Authenticator) Admit(
	r *http.Request,
	patience time.Duration,
	proof access.LoginRequest,
	use func(context.Context, *Visit) error,
) error {
	login, err := a.Ask(r, patience, proof)
	if err != nil {
		return err
	}
	if !a.requests.take(login.User.Name) {
		return wire.Refuse(CodeTooMany, "user %s has %d requests under way on this master; wait for some to end",
			login.User.Name, maxRequests)
	}
	defer a.requests.release(login.User.Name)
	ctx, end := context.WithCancelCause(r.Context())
	defer end(nil)
	c, err := client.Dial(ctx, a.opts.Profile(login.User))
	if err != nil { // Its own message would speak of a profile.
		return wire.Refuse(bus.CodeUnavailable, "this master cannot take the request just now; try again")
	}
	defer c.Close()
	v := &Visit{
		Client:   c,
		User:     access.User{User: login.User},
		auth:     a,
		proof:    proof,
		patience: patience,
		admitted: login,
	}
	go func() { end(v.guard(ctx)) }()
	return use(ctx, v)
}

// Check has the leader say that the visit's session or token still holds.
func (v *Visit) Check(ctx context.Context) error { return v.check(ctx, v.proof) }

func (v *Visit) check(ctx context.Context, proof access.LoginRequest) error {
	ctx, cancel := context.WithTimeout(ctx, v.patience)
	defer cancel()
	_, err := v.auth.ask(ctx, proof)
	return err
}

// Outlast lets the visit go on when its session merely expires, as a wait for a job that it has begun should.
func (v *Visit) Outlast() { v.outlasts.Store(true) }

// Announce sends an event that the user owns to the subscribers on every master. Nothing stores the event.
// It goes by the master's own connection, since no user may publish one.
func (v *Visit) Announce(ctx context.Context, event bus.Event) error {
	ctx, cancel := context.WithTimeout(ctx, v.patience)
	defer cancel()
	conn := v.auth.opts.Conn
	err := conn.Publish(bus.EventSubject(v.User.Name, event.Tag), wire.Encode(event))
	if err == nil {
		err = conn.FlushWithContext(ctx)
	}
	if err != nil {
		return wire.Refuse(bus.CodeUnavailable, "this master cannot send the event just now; try again")
	}
	return nil
}

// guard returns why the visit must end.
func (v *Visit) guard(ctx context.Context) error {
	return Every(ctx, recheck, func() error {
		if v.auth.opts.Conn.IsClosed() {
			return wire.Refuse(bus.CodeUnavailable, "this master is restarting; try again")
		}
		proof := v.proof
		if v.outlasts.Load() {
			proof.Admitted = v.admitted
		}
		if err := v.check(ctx, proof); Is(err, CodeUnauthenticated) {
			return err
		}
		return nil // With no leader to ask there is nothing new to see.
	})
}
