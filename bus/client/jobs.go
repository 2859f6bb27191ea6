package client

import (
	"context"
	"crypto/rand"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
)

// Submit starts a batch, and returns once the master has stored it.
//
// A spec with no RequestID gets a random one, so that the client's own retries
// cannot start it twice. Set one to be able to repeat a call that ended uncertain.
func (c *Client) Submit(ctx context.Context, spec batch.Spec) (bus.RunReply, error) {
	if spec.RequestID == "" {
		spec.RequestID = rand.Text()
	}
	return call[bus.RunReply](ctx, c, bus.VerbRun, spec)
}

// Cancel lets nothing more of a job start. What is running finishes.
func (c *Client) Cancel(ctx context.Context, jid string) (bus.Record, error) {
	return call[bus.Record](ctx, c, bus.VerbJobCancel, bus.JobRequest{JID: jid})
}

// Pause lets nothing more of a job start until it is resumed.
func (c *Client) Pause(ctx context.Context, jid string) (bus.Record, error) {
	return call[bus.Record](ctx, c, bus.VerbJobPause, bus.JobRequest{JID: jid})
}

// Resume carries a paused job on.
func (c *Client) Resume(ctx context.Context, jid string) (bus.Record, error) {
	return call[bus.Record](ctx, c, bus.VerbJobResume, bus.JobRequest{JID: jid})
}

// Jobs returns the newest jobs first, without their minions. A limit of 0 means all.
func (c *Client) Jobs(ctx context.Context, limit int) ([]bus.Record, error) {
	return c.appendJobs(ctx, []bus.Record{}, bus.ListRequest{Limit: limit})
}

// appendJobs reads pages until it has as many jobs as the request's limit, or all.
func (c *Client) appendJobs(ctx context.Context, jobs []bus.Record, request bus.ListRequest) ([]bus.Record, error) {
	for {
		page, err := call[bus.Page[bus.Record]](ctx, c, bus.VerbJobList, request)
		jobs = append(jobs, page.Items...)
		if err != nil || page.Next == "" || request.Limit > 0 && len(page.Items) == request.Limit {
			return jobs, err
		}
		request.Limit, request.Cursor = max(request.Limit-len(page.Items), 0), page.Next
	}
}

// Job returns the whole record of a job as it stands, however large.
func (c *Client) Job(ctx context.Context, jid string) (*bus.Record, error) {
	w := newWatcher(c, jid, nil)
	return w.record, w.catchUp(ctx)
}
