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
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/nats-io/nats.go"

	"github.com/brine/brine/batch/document"
	"github.com/brine/brine/bus"
)

const (
	dialTimeout = 10 * time.Second
	// A request that a dying leader swallows is repeated soon, and then with more patience.
	firstTimeout, longestTimeout = 4 * time.Second, 16 * time.Second
	// askAgain is the pause between requests while the connection is good and nobody leads.
	askAgain = 200 * time.Millisecond
	// errorHeader marks an error reply, as in every NATS micro service.
	errorHeader = "Nats-Service-Error-Code"
)

// A Client is one connection to the masters. It is safe for concurrent use.
type Client struct {
	// Waiting, if set before any request, is told why one is being held up.
	Waiting func(reason string)
	// MaxReturn, if set while no request is under way, is the size beyond which a return that has to be fetched in chunks is left out and named in Truncated.
	MaxReturn int

	profile bus.Profile
	link    *bus.Link
	events  *bus.Channel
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
	c := &Client{profile: profile}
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
	if c.events = bus.NewChannel(c.link, bus.AllEvents); profile.OwnEvents {
		c.events = bus.NewChannel(c.link, bus.EventsOf(profile.User))
	}
	if _, err := c.link.Conn(ctx); err != nil {
		return nil, cmp.Or(ctx.Err(), unreachable(err))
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

// patience is how long all the retries take, and so how long the client waits for a leader.
func (c *Client) patience() (total time.Duration) {
	pauses := c.retries()
	for pause := pauses.NextBackOff(); pause != backoff.Stop && total < 24*time.Hour; pause = pauses.NextBackOff() {
		total += pause
	}
	return total
}

func unreachable(err error) error {
	switch {
	case errors.Is(err, nats.ErrAuthorization):
		return &bus.Error{Code: bus.CodeForbidden, Message: fmt.Sprintf("the master does not know this profile's key, or its user has expired (%v); get a new profile", err)}
	case errors.Is(err, bus.ErrWrongMaster):
		return &bus.Error{Code: bus.CodeUnavailable, Message: fmt.Sprintf("%v; use the profile that this master wrote", err)}
	default:
		return &bus.Error{Code: bus.CodeUnavailable, Message: fmt.Sprintf("no master answers (%v); start brine-master, or check the profile's addresses", err)}
	}
}

// call makes a request that is safe to repeat, and repeats it until a leader answers.
func call[Reply any](ctx context.Context, c *Client, verb string, request any) (reply Reply, err error) {
	uncertain, told, began := false, false, time.Now()
	timeout := firstTimeout
	if strings.HasPrefix(verb, "keys.") { // Its repeat would report that nothing changed.
		timeout = longestTimeout
	}
	for again := true; again; {
		reply, again, err = callOnce[Reply](ctx, c, verb, request, timeout)
		if code(err) == bus.CodeUncertain {
			uncertain, timeout = true, min(2*timeout, longestTimeout)
		}
		if !again {
			break
		}
		if code(err) == bus.CodePreparing { // The leader is there, and at work.
			if began = time.Now(); !told && c.Waiting != nil {
				c.Waiting(err.Error())
			}
			told = true
		} else if waited := time.Since(began); waited > c.patience() {
			_, err = c.explain(ctx, err)
			break
		} else if waited > time.Second && !told && c.Waiting != nil {
			_, why := c.explain(ctx, err)
			told = true
			c.Waiting(why.Error())
		}
		select {
		case <-time.After(askAgain):
		case <-ctx.Done():
			return reply, ctx.Err()
		}
	}
	if uncertain && (code(err) == bus.CodeUnavailable || code(err) == bus.CodeForbidden) {
		err = &bus.Error{Code: bus.CodeUncertain, Message: "contact was lost after the request was sent: " + err.Error()}
	}
	return reply, err
}

// explain asks any master why no leader has answered, and returns its view with the better error.
func (c *Client) explain(ctx context.Context, silence error) (bus.Standing, error) {
	standing, _, err := callOnce[bus.Standing](ctx, c, bus.VerbStanding, struct{}{}, time.Second)
	if err != nil || standing.Reason == "" {
		return standing, silence
	}
	return standing, &bus.Error{Code: bus.CodeUnavailable, Message: "no master is leading: " + standing.Reason}
}

// callOnce makes a request, and says whether making it again might do better.
func callOnce[Reply any](ctx context.Context, c *Client, verb string, request any, timeout time.Duration) (reply Reply, again bool, err error) {
	data, err := bus.Encode(request)
	if err == nil && len(data) > bus.MaxRequest {
		err = fmt.Errorf("it is %d KiB and the limit is %d KiB; shorten the target or the arguments", len(data)>>10, bus.MaxRequest>>10)
	}
	if err != nil {
		return reply, false, &bus.Error{Code: bus.CodeInvalid, Message: "the request cannot be sent: " + err.Error()}
	}
	conn, err := c.link.Conn(ctx)
	if err != nil { // The link has used up the retries.
		return reply, false, cmp.Or(ctx.Err(), unreachable(err))
	}
	attempt, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	msg, err := conn.RequestWithContext(attempt, bus.APISubject(c.profile.User, verb), data)
	switch {
	case err != nil && ctx.Err() != nil:
		return reply, false, ctx.Err()
	case errors.Is(err, nats.ErrNoResponders):
		return reply, true, &bus.Error{Code: bus.CodeUnavailable, Message: "no master is leading yet, or the leader is too old for " + verb + "; try again, and check `brine status`"}
	case err != nil:
		return reply, true, &bus.Error{Code: bus.CodeUncertain, Message: fmt.Sprintf("the master did not answer (%v); check `brine status`", err)}
	case msg.Header.Get(errorHeader) != "":
		refusal := &bus.Error{Code: bus.CodeInternal, Message: "the master's refusal cannot be read"}
		_ = bus.Decode(msg.Data, refusal)
		refusal.Message = adviseUpgrade(refusal.Message)
		return reply, refusal.Code == bus.CodeUncertain || refusal.Code == bus.CodePreparing, refusal
	}
	if err := bus.Decode(msg.Data, &reply); err != nil {
		return reply, false, &bus.Error{Code: bus.CodeInternal, Message: "the master's reply cannot be read: " + err.Error()}
	}
	return reply, false, nil
}

var unknownKey = regexp.MustCompile(`(?m)^(request:\d+: .*unknown key "\w+"); the nearest known key is .*$`)

// adviseUpgrade corrects a master's advice on a key that it does not know. A client misspells none.
func adviseUpgrade(message string) string {
	return unknownKey.ReplaceAllString(message, "$1; the leader is too old for it, so upgrade brine-master")
}

func code(err error) bus.Code {
	if refusal, ok := errors.AsType[*bus.Error](err); ok {
		return refusal.Code
	}
	return ""
}

// allPages joins the pages of a list. The cursor points into the request.
func allPages[T any](ctx context.Context, c *Client, verb string, request any, cursor *string) (bus.Page[T], error) {
	all := bus.Page[T]{Items: []T{}}
	for {
		page, err := call[bus.Page[T]](ctx, c, verb, request)
		all.Items, all.Notices = append(all.Items, page.Items...), page.Notices
		if *cursor = page.Next; err != nil || page.Next == "" {
			return all, err
		}
	}
}
