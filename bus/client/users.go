package client

import (
	"context"
	"strings"
	"time"

	"github.com/nats-io/nkeys"

	"github.com/brine/brine/bus"
)

// NewProfile makes a key for a user, puts its public half in the request, and returns the profile
// that will be good once [Client.AddUser] has been given that. The secret half is only in the profile.
func (c *Client) NewProfile(request *bus.UserRequest) (bus.Profile, error) {
	key, err := nkeys.CreateUser()
	if err != nil {
		return bus.Profile{}, err
	}
	request.Key, _ = key.PublicKey() // Neither fails for a key that was just made.
	seed, _ := key.Seed()
	return bus.Profile{
		Masters: c.profile.Masters, CA: c.profile.CA, User: request.Name, Key: string(seed),
		OwnEvents: request.Role == "" || request.Role == bus.RoleRestricted,
	}, nil
}

// AddUser adds a user.
func (c *Client) AddUser(ctx context.Context, request bus.UserRequest) (bus.User, error) {
	return call[bus.User](ctx, c, bus.VerbUserAdd, request)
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
