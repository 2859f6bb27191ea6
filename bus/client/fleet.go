package client

import (
	"context"

	"github.com/brine/brine/bus"
)

// Status asks once how the masters and the fleet stand. If none leads it fails
// with the reason, and the status holds only what any master can say.
func (c *Client) Status(ctx context.Context) (bus.Status, error) {
	r := attempt{verb: bus.VerbStatus, body: struct{}{}, timeout: firstTimeout}
	status, again, err := callOnce[bus.Status](ctx, c, r)
	if again && c.leaveIfCutOff(ctx) {
		status, again, err = callOnce[bus.Status](ctx, c, r)
	}
	if again {
		status.Standing, err = c.explain(ctx, &bus.Error{Code: bus.CodeUnavailable, Message: err.Error()})
	}
	return status, err
}

// Match lists the accepted minions that a target names, and runs nothing.
func (c *Client) Match(ctx context.Context, request bus.MatchRequest) (bus.Page[string], error) {
	return allPages[string](ctx, c, bus.VerbMatch, &request, &request.Cursor)
}

// Minions describes accepted minions.
func (c *Client) Minions(ctx context.Context, request bus.MinionsRequest) (bus.Page[bus.Minion], error) {
	return allPages[bus.Minion](ctx, c, bus.VerbMinionList, &request, &request.Cursor)
}

// Keys lists minions' keys.
func (c *Client) Keys(ctx context.Context, request bus.KeysRequest) ([]bus.Key, error) {
	return c.keys(ctx, bus.VerbKeyList, request)
}

// AcceptKeys accepts the pending keys that match, and returns them.
func (c *Client) AcceptKeys(ctx context.Context, request bus.KeysRequest) ([]bus.Key, error) {
	return c.keys(ctx, bus.VerbKeyAccept, request)
}

// RejectKeys rejects the pending keys that match, and returns them.
func (c *Client) RejectKeys(ctx context.Context, request bus.KeysRequest) ([]bus.Key, error) {
	return c.keys(ctx, bus.VerbKeyReject, request)
}

// DeleteKeys forgets the keys that match, cuts their minions off, and returns them.
func (c *Client) DeleteKeys(ctx context.Context, request bus.KeysRequest) ([]bus.Key, error) {
	return c.keys(ctx, bus.VerbKeyDelete, request)
}

// ReplaceKey accepts a denied key in place of the one that its id has.
func (c *Client) ReplaceKey(ctx context.Context, request bus.ReplaceRequest) (bus.Key, error) {
	return call[bus.Key](ctx, c, bus.VerbKeyReplace, request)
}

func (c *Client) keys(ctx context.Context, verb string, request bus.KeysRequest) ([]bus.Key, error) {
	all, err := allPages[bus.Key](ctx, c, verb, &request, &request.Cursor)
	return all.Items, err
}

// NewToken makes a join token.
func (c *Client) NewToken(ctx context.Context, request bus.TokenRequest) (bus.Token, error) {
	return call[bus.Token](ctx, c, bus.VerbKeyToken, request)
}

// RevokeToken ends a join token. Minions that have joined with it stay.
func (c *Client) RevokeToken(ctx context.Context, token string) error {
	_, err := call[struct{}](ctx, c, bus.VerbKeyRevoke, bus.RevokeRequest{Token: token})
	return err
}

// PinMany changes the pinned grains of up to a thousand minions: of all of them, or of none.
func (c *Client) PinMany(ctx context.Context, r bus.PinsRequest) (bus.CountReply, error) {
	return call[bus.CountReply](ctx, c, bus.VerbMinionPins, r)
}
