package client

import (
	"cmp"
	"context"
	"crypto/rand"

	"github.com/brine/brine/bus"
)

// SubmitFlow starts a workflow job, and returns once the master has stored it.
// Its RequestID works as in [Client.Submit].
func (c *Client) SubmitFlow(ctx context.Context, op bus.Op, request bus.FlowRequest) (bus.RunReply, error) {
	request.RequestID = cmp.Or(request.RequestID, rand.Text())
	return call[bus.RunReply](ctx, c, "flow."+string(op), request)
}

// PlanFlow says what a workflow job would do, and runs nothing.
func (c *Client) PlanFlow(ctx context.Context, op bus.Op, request bus.FlowRequest) (bus.FlowPlan, error) {
	return call[bus.FlowPlan](ctx, c, bus.VerbFlowPlan, bus.FlowPlanRequest{FlowRequest: request, Op: op})
}

// Flows lists the named workflows, without their steps.
func (c *Client) Flows(ctx context.Context) ([]bus.Flow, error) {
	return list[bus.Flow](ctx, c, bus.VerbFlowList)
}

// Flow describes a named workflow.
func (c *Client) Flow(ctx context.Context, name string) (bus.Flow, error) {
	return call[bus.Flow](ctx, c, bus.VerbFlowShow, bus.NameRequest{Name: name})
}

// FlowHistory lists the applies of a named workflow that have succeeded, newest first.
func (c *Client) FlowHistory(ctx context.Context, name string) (bus.Page[bus.GoodApply], error) {
	return call[bus.Page[bus.GoodApply]](ctx, c, bus.VerbFlowHistory, bus.NameRequest{Name: name})
}

// Progress returns the steps of an unfinished workflow job in order, with their current counts.
// The steps of its running nested workflows are included.
func (c *Client) Progress(ctx context.Context, jid string) ([]bus.NamedStep, error) {
	page, err := call[bus.Page[bus.NamedStep]](ctx, c, bus.VerbFlowProgress, bus.JobRequest{JID: jid})
	return page.Items, err
}
