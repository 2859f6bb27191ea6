package client

import (
	"cmp"
	"context"
	"crypto/rand"

	"github.com/brine/brine/bus"
)

// Cleanups lists the pending cleanups by minion, and those of one minion in the order of payment.
func (c *Client) Cleanups(ctx context.Context) ([]bus.Cleanup, error) {
	return list[bus.Cleanup](ctx, c, bus.VerbCleanupList)
}

// RunCleanups starts a job that pays pending cleanups. Its RequestID works as in [Client.Submit].
func (c *Client) RunCleanups(ctx context.Context, request bus.CleanupRequest) (bus.RunReply, error) {
	request.RequestID = cmp.Or(request.RequestID, rand.Text())
	return call[bus.RunReply](ctx, c, bus.VerbCleanupRun, request)
}

// ForgetCleanups drops pending cleanups without running them.
func (c *Client) ForgetCleanups(ctx context.Context, request bus.ForgetRequest) (bus.SomeMinions, error) {
	return call[bus.SomeMinions](ctx, c, bus.VerbCleanupForget, request)
}

// AddHold holds the minions that match now.
func (c *Client) AddHold(ctx context.Context, request bus.HoldRequest) (bus.HoldReply, error) {
	return call[bus.HoldReply](ctx, c, bus.VerbHoldAdd, request)
}

// Holds lists the holds by minion.
func (c *Client) Holds(ctx context.Context) ([]bus.Hold, error) {
	return list[bus.Hold](ctx, c, bus.VerbHoldList)
}

// RemoveHolds removes those of the minions that a compound target names.
func (c *Client) RemoveHolds(ctx context.Context, target string) (bus.SomeMinions, error) {
	return call[bus.SomeMinions](ctx, c, bus.VerbHoldRemove, bus.TargetRequest{Target: target})
}

// AddFreeze adds a freeze.
func (c *Client) AddFreeze(ctx context.Context, request bus.FreezeRequest) (bus.Freeze, error) {
	return call[bus.Freeze](ctx, c, bus.VerbFreezeAdd, request)
}

// Freezes lists the freezes.
func (c *Client) Freezes(ctx context.Context) ([]bus.Freeze, error) {
	return list[bus.Freeze](ctx, c, bus.VerbFreezeList)
}

// RemoveFreeze removes a freeze.
func (c *Client) RemoveFreeze(ctx context.Context, name string) (bus.Freeze, error) {
	return call[bus.Freeze](ctx, c, bus.VerbFreezeRemove, bus.NameRequest{Name: name})
}

// Policies says how each policy stands.
func (c *Client) Policies(ctx context.Context) ([]bus.Policy, error) {
	return list[bus.Policy](ctx, c, bus.VerbPolicyList)
}

// Review returns what an approval of a job would be for, with all its minions.
func (c *Client) Review(ctx context.Context, jid string) (bus.Review, error) {
	request := bus.ReviewRequest{JID: jid}
	review, err := call[bus.Review](ctx, c, bus.VerbJobReview, request)
	for err == nil && review.Next != "" { // If the job changes meanwhile, the first page's digest no longer fits.
		var more bus.Review
		request.Cursor = review.Next
		more, err = call[bus.Review](ctx, c, bus.VerbJobReview, request)
		review.Items = append(review.Items, more.Items...)
		review.Next = more.Next
	}
	return review, err
}

// Approve approves a job that a policy keeps waiting.
func (c *Client) Approve(ctx context.Context, request bus.ApprovalRequest) (bus.Record, error) {
	return call[bus.Record](ctx, c, bus.VerbJobApprove, request)
}

// Reject cancels a job that waits for the user's approval.
func (c *Client) Reject(ctx context.Context, request bus.ApprovalRequest) (bus.Record, error) {
	return call[bus.Record](ctx, c, bus.VerbJobReject, request)
}

// ReviewSchedule returns what an approval of a schedule would be for.
func (c *Client) ReviewSchedule(ctx context.Context, name string) (bus.ScheduleReview, error) {
	return call[bus.ScheduleReview](ctx, c, bus.VerbScheduleReview, bus.NameRequest{Name: name})
}

// ApproveSchedule approves every job of a schedule, until that or its runbook changes. The reply has no texts.
func (c *Client) ApproveSchedule(ctx context.Context, request bus.ScheduleApprovalRequest) (bus.ScheduleReview, error) {
	return call[bus.ScheduleReview](ctx, c, bus.VerbScheduleApprove, request)
}
