package client

import (
	"context"

	"github.com/brine/brine/bus"
)

// Why says what the failed minions of a job have in common. The job need not have ended.
func (c *Client) Why(ctx context.Context, jid string) (bus.Why, error) {
	return call[bus.Why](ctx, c, bus.VerbJobWhy, bus.JobRequest{JID: jid})
}
