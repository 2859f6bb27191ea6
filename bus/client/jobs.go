package client

import (
	"cmp"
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

// Plan says how a batch would go, and runs nothing.
func (c *Client) Plan(ctx context.Context, spec batch.Spec) (bus.PlanReply, error) {
	spec.RequestID = cmp.Or(spec.RequestID, rand.Text()) // It seeds a random order, so that the pages agree.
	var minions []bus.PlannedMinion
	request := bus.PlanRequest{Spec: spec}
	for {
		reply, err := call[bus.PlanReply](ctx, c, bus.VerbPlan, request)
		minions = append(minions, reply.Items...)
		request.Cursor = reply.Next
		reply.Items = minions
		if err != nil || reply.Next == "" {
			return reply, err
		}
	}
}

// Retry starts a job like one that has ended, on some of its minions. Its RequestID works as in [Client.Submit].
func (c *Client) Retry(ctx context.Context, request bus.RetryRequest) (bus.RunReply, error) {
	request.RequestID = cmp.Or(request.RequestID, rand.Text())
	return call[bus.RunReply](ctx, c, bus.VerbJobRetry, request)
}

// PlanRetry says what a retry would do, and runs nothing.
func (c *Client) PlanRetry(ctx context.Context, retry bus.RetryRequest) (bus.RetryPlan, error) {
	retry.RequestID = cmp.Or(retry.RequestID, rand.Text()) // It seeds a random order, so that the pages agree.
	var minions []bus.PlannedMinion
	request := bus.RetryPlanRequest{RetryRequest: retry}
	for {
		plan, err := call[bus.RetryPlan](ctx, c, bus.VerbJobPlanRetry, request)
		if err != nil || plan.Batch == nil {
			return plan, err
		}
		minions = append(minions, plan.Batch.Items...)
		request.Cursor = plan.Batch.Next
		plan.Batch.Items = minions
		if request.Cursor == "" {
			return plan, nil
		}
	}
}

// Retries returns those of a job's [bus.Record]. A leader of the first release knows of none.
func (c *Client) Retries(ctx context.Context, jid string) ([]bus.Retry, error) {
	jobs, err := c.FindJobs(ctx, bus.ListRequest{JIDs: []string{jid}})
	if isTooNew(err) {
		return nil, nil
	}
	if len(jobs) == 0 {
		return nil, err
	}
	return jobs[0].Retries, err
}

// Cancel lets no more of a job's minions start. Those that have begun finish their calls.
func (c *Client) Cancel(ctx context.Context, jid string) (bus.Record, error) {
	return call[bus.Record](ctx, c, bus.VerbJobCancel, bus.CancelRequest{JID: jid})
}

// Kill cancels a job, ends the calls that run, and lets no more start.
func (c *Client) Kill(ctx context.Context, jid string) (bus.Record, error) {
	return call[bus.Record](ctx, c, bus.VerbJobCancel, bus.CancelRequest{JID: jid, Kill: true})
}

// Pause lets no more of a job's minions start until it is resumed.
func (c *Client) Pause(ctx context.Context, jid string) (bus.Record, error) {
	return call[bus.Record](ctx, c, bus.VerbJobPause, bus.JobRequest{JID: jid})
}

// Resume carries a paused job on, and frees the slots that its failures hold.
func (c *Client) Resume(ctx context.Context, jid string) (bus.Record, error) {
	return c.ResumeAs(ctx, bus.ResumeRequest{JID: jid})
}

// ResumeAs is [Client.Resume] with a say in which canary stages it approves.
func (c *Client) ResumeAs(ctx context.Context, request bus.ResumeRequest) (bus.Record, error) {
	request.RequestID = cmp.Or(request.RequestID, rand.Text())
	return call[bus.Record](ctx, c, bus.VerbJobResume, request)
}

// Resize changes a job's window.
func (c *Client) Resize(ctx context.Context, jid string, window batch.Size) (bus.Record, error) {
	return call[bus.Record](ctx, c, bus.VerbJobResize, bus.ResizeRequest{JID: jid, Batch: window})
}

// Prioritize changes the priority of an unfinished job.
func (c *Client) Prioritize(ctx context.Context, jid string, priority int) (bus.Record, error) {
	return call[bus.Record](ctx, c, bus.VerbJobPriority, bus.PriorityRequest{JID: jid, Priority: &priority})
}

// Jobs returns the newest jobs first, without their minions. A limit of 0 means all.
func (c *Client) Jobs(ctx context.Context, limit int) ([]bus.Record, error) {
	return c.FindJobs(ctx, bus.ListRequest{Limit: limit})
}

// FindJobs is [Client.Jobs] with filters. Its Limit is for all pages together.
func (c *Client) FindJobs(ctx context.Context, request bus.ListRequest) ([]bus.Record, error) {
	return c.appendJobs(ctx, []bus.Record{}, request)
}

// appendJobs reads pages until it has as many jobs as the request's limit, or all.
func (c *Client) appendJobs(ctx context.Context, jobs []bus.Record, request bus.ListRequest) ([]bus.Record, error) {
	for {
		page, err := call[bus.Page[bus.Record]](ctx, c, bus.VerbJobList, request)
		jobs = append(jobs, page.Items...)
		if err != nil || page.Next == "" || request.Limit > 0 && len(page.Items) == request.Limit {
			return jobs, err
		}
		request.Limit = max(request.Limit-len(page.Items), 0)
		request.Cursor = page.Next
	}
}

// Job returns the whole record of a job as it stands, however large.
func (c *Client) Job(ctx context.Context, jid string) (*bus.Record, error) {
	record, err := c.Replay(ctx, jid, nil)
	if err == nil && record.Status.Ended() {
		record.Retries, err = c.Retries(ctx, jid)
	}
	return record, err
}

// Replay is [Client.Watch] for the events that are stored by now.
func (c *Client) Replay(ctx context.Context, jid string, each func(Update) error) (*bus.Record, error) {
	w := newWatcher(c, jid, each)
	return w.record, w.catchUp(ctx)
}
