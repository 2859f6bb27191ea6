package api

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/core"
	"github.com/brine/brine/orchestrator/internal/joblog"
	"github.com/brine/brine/orchestrator/internal/wire"
)

// policyAPI has the verbs of policies and their approvals. Who may approve is for a policy to say, whatever the role.
type policyAPI struct{ *Options }

func (a policyAPI) verbs() verbs {
	return verbs{
		bus.VerbPolicyList:      handle(readAll, a.list),
		bus.VerbJobReview:       a.ofVisibleJob(handle(anyRole, a.review)),
		bus.VerbJobApprove:      a.ofVisibleJob(handle(anyRole, a.approve)),
		bus.VerbJobReject:       a.ofVisibleJob(handle(anyRole, a.reject)),
		bus.VerbScheduleReview:  handle(anyRole, a.reviewSchedule),
		bus.VerbScheduleApprove: handle(anyRole, a.approveSchedule),
	}
}

func (a policyAPI) list(ctx context.Context, _ core.Caller, r bus.PageRequest) (bus.Page[bus.Policy], error) {
	all, err := core.Ask(ctx, a.Loop, func(now time.Time, c *core.Core) ([]bus.Policy, error) {
		return c.Policies.List(now), nil
	})
	return pageByID(all, r.Cursor, func(p bus.Policy) string { return p.Name }), err
}

// awaitingApprover returns the jobs of others that a restricted user may see, since they wait for its approval.
func awaitingApprover(c *core.Core, by core.Caller) map[string]bool {
	if !by.Restricted() {
		return nil
	}
	return c.Policies.Awaiting(by.User)
}

// isApprover reports whether a job waits for a user's approval, or has had that or its rejection.
func (o *Options) isApprover(ctx context.Context, by core.Caller, jid string) (bool, error) {
	awaited, err := core.Get(ctx, o.Loop, func(c *core.Core) bool {
		reply, _ := c.Receipts.Find(by.Request()) // A resend must get its first reply.
		return reply != nil || c.Policies.Awaits(jid, by.User)
	})
	if awaited || err != nil {
		return awaited, err
	}
	record, err := o.summary(ctx, jid)
	isOwn := func(a bus.Approval) bool { return a.User == by.Name && !a.Time.Before(by.Added.Time) }
	return slices.ContainsFunc(record.Approvals, isOwn), err
}

func (a policyAPI) review(ctx context.Context, _ core.Caller, r bus.ReviewRequest) (bus.Review, error) {
	if _, err := joblog.Find(ctx, a.Jobs, r.JID); err != nil {
		return bus.Review{}, err
	}
	review, err := core.Ask(ctx, a.Loop, func(_ time.Time, c *core.Core) (bus.Review, error) {
		return c.Policies.Review(r.JID)
	})
	if err != nil {
		return review, err
	}
	ids := after(review.Items, r.Cursor, func(id string) string { return id })
	review.Items = nil
	used := budget(len(wire.Encode(review)))
	if used > wire.MaxData*9/10 {
		return bus.Review{}, wire.Refuse(bus.CodeInvalid, "job %s is too large to show; submit it in parts", r.JID)
	}
	review.Items = fitting(&used, "minions", ids, new([]string))
	if n := len(review.Items); n < len(ids) {
		review.Next = ids[n-1]
	}
	return review, nil
}

func (a policyAPI) approve(ctx context.Context, by core.Caller, r bus.ApprovalRequest) (bus.Record, error) {
	return a.decide(ctx, by, r, func(now time.Time, c *core.Core) (string, error) {
		digest, err := c.Policies.Approve(now, by.User, r)
		return "approved sha256:" + digest, err
	})
}

func (a policyAPI) reject(ctx context.Context, by core.Caller, r bus.ApprovalRequest) (bus.Record, error) {
	return a.decide(ctx, by, r, func(now time.Time, c *core.Core) (string, error) {
		return "rejected", c.Policies.Reject(now, by.User, r)
	})
}

// A decision changes a job, and says what it has done.
type decision func(time.Time, *core.Core) (done string, err error)

// decide approves or rejects a job, audits what was done, and returns the job's summary.
func (a policyAPI) decide(
	ctx context.Context, by core.Caller, r bus.ApprovalRequest, change decision,
) (bus.Record, error) {
	_, err := joblog.Find(ctx, a.Jobs, r.JID)
	if err := cmp.Or(err, checkLine("comment", r.Comment)); err != nil {
		return bus.Record{}, err
	}
	_, err = core.Once(ctx, a.Loop, by, func(now time.Time, c *core.Core) (string, error) {
		done, err := change(now, c)
		if err == nil {
			c.Audit(now, by, bus.AuditEntry{JID: r.JID, Detail: strings.TrimSuffix(done+": "+r.Comment, ": ")})
		}
		return done, err
	})
	if err != nil {
		return bus.Record{}, err
	}
	return a.summary(ctx, r.JID)
}

func (a policyAPI) reviewSchedule(ctx context.Context, by core.Caller, r bus.NameRequest) (bus.ScheduleReview, error) {
	return core.Ask(ctx, a.Loop, func(_ time.Time, c *core.Core) (bus.ScheduleReview, error) {
		if by.Restricted() && !c.Policies.IsApprover(by.User) {
			return bus.ScheduleReview{}, by.Forbid("use %s", by.Verb)
		}
		return c.Policies.ReviewSchedule(r.Name)
	})
}

func (a policyAPI) approveSchedule(
	ctx context.Context, by core.Caller, r bus.ScheduleApprovalRequest,
) (bus.ScheduleReview, error) {
	if err := checkLine("comment", r.Comment); err != nil {
		return bus.ScheduleReview{}, err
	}
	return core.Once(ctx, a.Loop, by, func(now time.Time, c *core.Core) (bus.ScheduleReview, error) {
		review, err := c.Policies.ApproveSchedule(now, by.User, r)
		if err != nil {
			return review, err
		}
		detail := strings.TrimSuffix("approved sha256:"+review.Digest+": "+r.Comment, ": ")
		c.Audit(now, by, bus.AuditEntry{Name: r.Name, Detail: detail})
		review.Schedule.DocumentContent = bus.DocumentContent{} // The reply must fit in a receipt.
		review.Runbook.DocumentContent = bus.DocumentContent{}
		return review, nil
	})
}
