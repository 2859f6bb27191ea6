package client

import (
	"context"

	"github.com/brine/brine/bus"
)

// Queue lists the unfinished jobs: those that run, and then the others in their order.
// A queue of thousands is read in pages, between which a job may move past the reader.
func (c *Client) Queue(ctx context.Context) (bus.QueueReply, error) {
	jobs := []bus.QueuedJob{}
	var request bus.PageRequest
	for {
		reply, err := call[bus.QueueReply](ctx, c, bus.VerbQueueList, request)
		jobs = append(jobs, reply.Items...)
		request.Cursor = reply.Next
		reply.Items = jobs
		if err != nil || reply.Next == "" {
			return reply, err
		}
	}
}

// QueueState returns how the queue stands as a whole.
func (c *Client) QueueState(ctx context.Context) (bus.QueueState, error) {
	return call[bus.QueueState](ctx, c, bus.VerbQueueState, struct{}{})
}

// Locks lists the locks that unfinished jobs hold or are yet to take.
func (c *Client) Locks(ctx context.Context) ([]bus.LockState, error) {
	return list[bus.LockState](ctx, c, bus.VerbQueueLocks)
}

// Drain has new jobs refused until [Client.Undrain]. Those that were accepted go on.
func (c *Client) Drain(ctx context.Context) (bus.QueueState, error) {
	return call[bus.QueueState](ctx, c, bus.VerbQueueDrain, struct{}{})
}

// Undrain has new jobs taken again.
func (c *Client) Undrain(ctx context.Context) (bus.QueueState, error) {
	return call[bus.QueueState](ctx, c, bus.VerbQueueUndrain, struct{}{})
}
