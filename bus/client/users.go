package client

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nkeys"

	"github.com/brine/brine/bus"
)

// NewProfile makes a key for a user, puts its public half in the request, and returns the profile
// that will be good once [Client.AddUser] has been given that, or [Client.RotateUser] the profile.
// The secret half is only in the profile.
func (c *Client) NewProfile(request *bus.UserRequest) (bus.Profile, error) {
	key, err := nkeys.CreateUser()
	if err != nil {
		return bus.Profile{}, err
	}
	request.Key, _ = key.PublicKey() // Neither fails for a key that was just made.
	seed, _ := key.Seed()
	return bus.Profile{
		Masters: c.profile.Masters, CA: c.cas.current(), User: request.Name, Key: string(seed),
		OwnEvents: request.Role == "" || request.Role == bus.RoleRestricted,
	}, nil
}

// AddUser adds a user.
func (c *Client) AddUser(ctx context.Context, request bus.UserRequest) (bus.User, error) {
	return call[bus.User](ctx, c, bus.VerbUserAdd, request)
}

// EditUser changes a user's rules, bounds or expiry.
func (c *Client) EditUser(ctx context.Context, request bus.EditRequest) (bus.User, error) {
	return call[bus.User](ctx, c, bus.VerbUserEdit, request)
}

// RotateUser gives a user the key of a new profile, and ends its old key, its tokens and its sessions.
// If that is this client's own user, the client is of no more use afterwards.
func (c *Client) RotateUser(ctx context.Context, profile bus.Profile) (bus.User, error) {
	endpoint, err := profile.Endpoint()
	if err != nil {
		return bus.User{}, errorf(bus.CodeInvalid, "profile: %v", err)
	}
	request := bus.RotateRequest{Name: profile.User}
	request.Key, _ = endpoint.Key.PublicKey() // It was made from a seed.
	if profile.User != c.profile.User {
		return call[bus.User](ctx, c, bus.VerbUserRotate, request)
	}
	// A success cuts this client off, most often before the reply. Then the new key asks.
	asking, stop := context.WithCancel(ctx)
	defer stop()
	answers := make(chan error, 1)
	go func() {
		_, err := call[bus.User](asking, c, bus.VerbUserRotate, request)
		answers <- err
	}()
	var failure error
	for {
		if user, err := findOwnUser(ctx, profile); err == nil {
			return user, nil
		}
		if failure != nil {
			return bus.User{}, failure
		}
		select {
		case err := <-answers:
			failure = cmp.Or(err, errorf(bus.CodeUncertain, "the key is replaced, but no master takes the new one yet"))
		case <-time.After(time.Second):
		}
	}
}

func findOwnUser(ctx context.Context, profile bus.Profile) (bus.User, error) {
	c, err := Dial(ctx, profile)
	if err != nil {
		return bus.User{}, err
	}
	defer c.Close()
	users, err := c.Users(ctx)
	if i := slices.IndexFunc(users, func(u bus.User) bool { return u.Name == profile.User }); i >= 0 {
		return users[i], nil
	}
	return bus.User{}, err
}

// DisableUser shuts a user out, and cancels its jobs.
func (c *Client) DisableUser(ctx context.Context, name string) (bus.User, error) {
	return call[bus.User](ctx, c, bus.VerbUserDisable, bus.NameRequest{Name: name})
}

// EnableUser lets a disabled user in again.
func (c *Client) EnableUser(ctx context.Context, name string) (bus.User, error) {
	return call[bus.User](ctx, c, bus.VerbUserEnable, bus.NameRequest{Name: name})
}

// RemoveUser removes a user, and cuts its connections. Its batches go on, and its workflows start no more steps.
func (c *Client) RemoveUser(ctx context.Context, name string) (bus.User, error) {
	return call[bus.User](ctx, c, bus.VerbUserRemove, bus.NameRequest{Name: name})
}

// Users lists the users.
func (c *Client) Users(ctx context.Context) ([]bus.User, error) {
	return list[bus.User](ctx, c, bus.VerbUserList)
}

// NewAPIToken makes a password for HTTP. Only an admin may make one for another user.
func (c *Client) NewAPIToken(ctx context.Context, request bus.APITokenRequest) (bus.APIToken, error) {
	return call[bus.APIToken](ctx, c, bus.VerbUserToken, request)
}

// RevokeAPITokens ends tokens and sessions. Only an admin may end another user's.
func (c *Client) RevokeAPITokens(ctx context.Context, request bus.APITokenRevocation) error {
	_, err := call[struct{}](ctx, c, bus.VerbUserRevoke, request)
	return err
}

// NewLink returns a link to the dashboard at a [bus.Master]'s URL, and when the link expires.
// The link logs the profile's user in once.
func (c *Client) NewLink(ctx context.Context, url string) (link string, expires time.Time, err error) {
	once, err := call[bus.APIToken](ctx, c, bus.VerbUserLink, struct{}{})
	if err != nil {
		return "", expires, err
	}
	// A browser sends a fragment to nobody, so it is in no proxy's log.
	return strings.TrimSuffix(url, "/") + "/ui/#/login/" + once.Token, once.Expires.Time, nil
}

// Pin changes a minion's pinned grains, and returns them all.
func (c *Client) Pin(ctx context.Context, request bus.PinRequest) (map[string]any, error) {
	reply, err := call[bus.PinReply](ctx, c, bus.VerbMinionPin, request)
	return reply.Pinned, err
}

// Audit gives each entry of the audit trail that a request asks for, the oldest first. An error from each ends it.
func (c *Client) Audit(ctx context.Context, request bus.AuditRequest, each func(bus.AuditEntry) error) error {
	for {
		page, err := call[bus.Page[bus.AuditEntry]](ctx, c, bus.VerbAudit, request)
		for i := 0; i < len(page.Items) && err == nil; i++ {
			err = each(page.Items[i])
		}
		request.Cursor = page.Next
		if err != nil || page.Next == "" {
			return err
		}
	}
}
