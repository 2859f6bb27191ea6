package client

import (
	"cmp"
	"context"
	"crypto/rand"

	"github.com/brine/brine/bus"
)

// RequestNodes asks for machines, and returns once the master has stored the request.
// Its RequestID works as in [Client.Submit].
func (c *Client) RequestNodes(ctx context.Context, request bus.LoanRequest) (bus.Loan, error) {
	request.RequestID = cmp.Or(request.RequestID, rand.Text())
	return call[bus.Loan](ctx, c, bus.VerbNodesRequest, request)
}

// AwaitNodes returns a request once it no longer waits.
func (c *Client) AwaitNodes(ctx context.Context, id string) (bus.Loan, error) {
	tap, err := c.events.Take(ctx, bus.Route{Kinds: []bus.Kind{bus.KindEvent}, JID: id})
	if err != nil {
		return bus.Loan{}, cmp.Or(ctx.Err(), c.unreachable(err))
	}
	defer tap.Release()
	for {
		loan, err := call[bus.Loan](ctx, c, bus.VerbNodesShow, bus.IDRequest{ID: id})
		if err != nil || !loan.State.Waiting() {
			return loan, err
		}
		quiet, cancel := context.WithTimeout(ctx, quietTime)
		_, _ = tap.Next(quiet) // An event only says when to ask, so one that is lost does no harm.
		cancel()
	}
}

// ReleaseNodes ends a loan, or cancels a request that waits.
func (c *Client) ReleaseNodes(ctx context.Context, request bus.ReleaseRequest) (bus.Loan, error) {
	return call[bus.Loan](ctx, c, bus.VerbNodesRelease, request)
}

// Nodes lists the node requests, and the machines that are made or lent.
func (c *Client) Nodes(ctx context.Context) (bus.NodesReply, error) {
	return call[bus.NodesReply](ctx, c, bus.VerbNodesList, struct{}{})
}

// Providers describes the providers, with their usage and the figures of their requests.
func (c *Client) Providers(ctx context.Context) (bus.ProvidersReply, error) {
	return call[bus.ProvidersReply](ctx, c, bus.VerbNodesProviders, struct{}{})
}
