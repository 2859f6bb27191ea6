// Package client drives a Brine master: it submits batches, follows them, and
// manages keys. The brine command uses nothing else.
//
// A [Client] rides out a master's restart or failover, within the retries of
// its profile. Every failure of a request is a [*bus.Error] or the context's
// error. [bus.CodeUnavailable] means that nothing was done, and
// [bus.CodeUncertain] that contact was lost after it may have been.
package client

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/nats-io/nats.go"

	"github.com/brine/brine/batch/document"
	"github.com/brine/brine/bus"
)

const dialTimeout = 10 * time.Second

// A Client is one connection to the masters. It is safe for concurrent use.
type Client struct {
	// Waiting, if set before any request, is told why one is being held up.
	Waiting func(reason string)
	// Transferring, if set before any request, is told how far each upload and each download of a large field has come.
	Transferring func(moved, size int64)
	// MaxReturn is the size beyond which a return that has to be fetched in chunks is left out, and named in
	// Truncated. Set it only while no request is under way. Zero is no limit.
	MaxReturn int
	// LargeReturn, if set, is offered each return that would be fetched in chunks, and gives the JSON that stands in
	// for it in the event and the record. With nil the return is fetched as usual. Set it as MaxReturn is set.
	//
	// The download writes the return as the minion sent it, without [bus.Tame]. It may be called any number of times,
	// until the context of the watch ends.
	LargeReturn func(download func(io.Writer) error) (json.RawMessage, error)

	profile  bus.Profile
	endpoint bus.Endpoint
	cas      *learntCAs
	link     *bus.Link
	events   *bus.Channel
}

// LoadProfile reads a profile, such as the admin.yaml in a master's data folder.
func LoadProfile(path string) (bus.Profile, error) {
	var profile bus.Profile
	data, err := os.ReadFile(path)
	if err != nil {
		return profile, err
	}
	if err := document.Decode(path, data, &profile); err != nil {
		return profile, err
	}
	if _, err := profile.Endpoint(); err != nil {
		return profile, fmt.Errorf("%s: %w", path, err)
	}
	return profile, nil
}

// Dial connects to one of the profile's masters, and fails at once if none answers.
func Dial(ctx context.Context, profile bus.Profile) (*Client, error) {
	endpoint, err := profile.Endpoint()
	if err != nil {
		return nil, &bus.Error{Code: bus.CodeInvalid, Message: "profile: " + err.Error()}
	}
	endpoint.Role = bus.RoleUser + " " + profile.User
	cas := &learntCAs{pem: profile.CA}
	cas.follow(&endpoint)
	c := &Client{profile: profile, endpoint: endpoint, cas: cas}
	first := true // The link lets one caller dial at a time.
	c.link = bus.NewLink(func(ctx context.Context, opts ...nats.Option) (*nats.Conn, error) {
		nc, err := endpoint.Dial(ctx, append(opts, nats.CustomInboxPrefix(bus.InboxPrefix(profile.User)),
			nats.Timeout(dialTimeout), nats.PingInterval(4*time.Second))...)
		if err != nil && first {
			return nil, backoff.Permanent(err)
		}
		first = false
		return nc, err
	}, c.retries())
	c.events = bus.NewChannel(c.link, bus.AllEvents)
	if profile.OwnEvents {
		c.events = bus.NewChannel(c.link, bus.EventsOf(profile.User))
	}
	if _, err := c.link.Conn(ctx); err != nil {
		return nil, cmp.Or(ctx.Err(), c.unreachable(err))
	}
	return c, nil
}

// Close ends the connection. Jobs go on without it.
func (c *Client) Close() { c.link.Close() }

func (c *Client) retries() backoff.BackOff {
	return backoff.WithMaxRetries(backoff.NewExponentialBackOff(
		backoff.WithInitialInterval(cmp.Or(time.Duration(c.profile.ReconnectInterval), time.Second)),
		backoff.WithMultiplier(2), backoff.WithRandomizationFactor(0), backoff.WithMaxElapsedTime(0),
	), uint64(max(cmp.Or(c.profile.ReconnectTries, 5), 0)))
}

// leaderTimeout is how long all the retries take, and so how long the client waits for a leader.
func (c *Client) leaderTimeout() (total time.Duration) {
	pauses := c.retries()
	for pause := pauses.NextBackOff(); pause != backoff.Stop && total < 24*time.Hour; pause = pauses.NextBackOff() {
		total += pause
	}
	return total
}

func errorf(code bus.Code, format string, args ...any) error {
	return &bus.Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

func (c *Client) unreachable(err error) error {
	// A user may expire during the handshake. That refusal matches no error value of nats.go.
	expired := strings.Contains(strings.ToLower(err.Error()), nats.AUTHENTICATION_EXPIRED_ERR)
	refused := errors.Is(err, nats.ErrAuthorization) || expired
	switch {
	case refused && c.profile.LoginURL != "":
		return errorf(bus.CodeForbidden, "this login has ended; run `brine login`")
	case refused:
		return errorf(bus.CodeForbidden,
			"the master does not know this profile's key as its user's, or the user has expired or is disabled (%v); "+
				"check the profile's `user`, or get a new profile", err)
	case errors.Is(err, bus.ErrWrongMaster) && c.profile.LoginURL != "":
		return errorf(bus.CodeUnavailable, "%v; if the masters' CA was replaced, run `brine login`", err)
	case errors.Is(err, bus.ErrWrongMaster):
		return errorf(bus.CodeUnavailable, "%v; use the profile that this master wrote or, "+
			"if its CA was replaced, copy `ca` from a profile that works", err)
	default:
		return errorf(bus.CodeUnavailable,
			"no master answers (%v); start brine-master, or check the profile's addresses", err)
	}
}
