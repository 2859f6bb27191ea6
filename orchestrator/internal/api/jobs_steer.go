package api

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/core"
	"github.com/brine/brine/orchestrator/internal/core/jobs"
	"github.com/brine/brine/orchestrator/internal/submit"
	"github.com/brine/brine/orchestrator/internal/wire"
)

const maxRequestID = 200

func (a *jobAPI) cancel(ctx context.Context, by core.Caller, r bus.CancelRequest) (bus.Record, error) {
	if r.Kill {
		return a.steer(ctx, by, r.JID, "killed", func(now time.Time, c *core.Core) error {
			return c.Jobs.Kill(now, r.JID, "killed by "+by.Name)
		})
	}
	return a.steer(ctx, by, r.JID, "canceled", func(now time.Time, c *core.Core) error {
		return c.Jobs.Cancel(now, r.JID, "canceled by "+by.Name)
	})
}

func (a *jobAPI) pause(ctx context.Context, by core.Caller, r bus.JobRequest) (bus.Record, error) {
	return a.steer(ctx, by, r.JID, "paused", func(now time.Time, c *core.Core) error {
		return c.Jobs.Pause(now, r.JID, "paused by "+by.Name)
	})
}

func (a *jobAPI) resume(ctx context.Context, by core.Caller, r bus.ResumeRequest) (bus.Record, error) {
	if len(r.RequestID) > maxRequestID {
		return bus.Record{}, wire.Refuse(bus.CodeInvalid, "request_id: longer than %d bytes; shorten it", maxRequestID)
	}
	notices, err := core.Once(ctx, a.Loop, by, func(now time.Time, c *core.Core) ([]string, error) {
		notices, err := c.Jobs.Resume(now, by.Name, r)
		if err == nil {
			done := append([]string{"resumed"}, notices...)
			c.Audit(now, by, bus.AuditEntry{JID: r.JID, Detail: strings.Join(done, "; ")})
		}
		return notices, err
	})
	if err != nil {
		return bus.Record{}, err
	}
	a.Log.Info().Str("jid", r.JID).Str("user", by.Name).Msg("job resumed")
	record, err := a.summary(ctx, r.JID)
	record.Steered = notices
	return record, err
}

func (a *jobAPI) resize(ctx context.Context, by core.Caller, r bus.ResizeRequest) (bus.Record, error) {
	if r.Batch == "" {
		return bus.Record{}, wire.Refuse(bus.CodeInvalid, "batch: no window is given; write one, like 10 or 25%%")
	}
	return a.steer(ctx, by, r.JID, "resized to "+string(r.Batch), func(now time.Time, c *core.Core) error {
		if err := checkAsWritten(c, by, r.JID); err != nil {
			return err
		}
		if job := c.Jobs.Get(r.JID); job != nil && job.Flow == nil {
			if err := submit.PermitWindow(by.User, withTargets(job), r.Batch); err != nil {
				return err
			}
		}
		err := c.Batches.Resize(now, r.JID, r.Batch, by.Name)
		c.Policies.Resized(r.JID)
		return err
	})
}

func (a *jobAPI) prioritize(ctx context.Context, by core.Caller, r bus.PriorityRequest) (bus.Record, error) {
	if r.Priority == nil {
		const text = "priority: none is given; write one from %d to %d"
		return bus.Record{}, wire.Refuse(bus.CodeInvalid, text, batch.FirstPriority, batch.LastPriority)
	}
	if err := batch.CheckPriority(*r.Priority); err != nil {
		return bus.Record{}, wire.Invalid(err)
	}
	if err := by.PermitPriority(*r.Priority); err != nil {
		return bus.Record{}, err
	}
	return a.steer(ctx, by, r.JID, fmt.Sprint("given priority ", *r.Priority), func(now time.Time, c *core.Core) error {
		if err := checkAsWritten(c, by, r.JID); err != nil {
			return err
		}
		return c.Queue.Prioritize(now, r.JID, *r.Priority, "set by "+by.Name)
	})
}

// withTargets returns a job's plan with as many targets as the job has, or will borrow.
func withTargets(job *jobs.Job) *batch.Plan {
	plan := job.Plan
	if job.Loan != nil {
		plan.Targets = make([]string, job.Loan.Total())
	}
	return &plan
}

// checkAsWritten keeps a restricted user from changing how the job of a runbook runs.
func checkAsWritten(c *core.Core, by core.Caller, jid string) error {
	if job := c.Jobs.Get(jid); job != nil && job.Cause != nil && by.Restricted() {
		return by.Forbid("change the window or the priority of a job of the runbook %s", job.Cause.Runbook)
	}
	return nil
}

// steer makes a change to a job, audits and logs what was done, and returns the job's summary.
func (a *jobAPI) steer(
	ctx context.Context, by core.Caller, jid, done string, change func(time.Time, *core.Core) error,
) (bus.Record, error) {
	if err := core.Change(ctx, a.Loop, by, bus.AuditEntry{JID: jid, Detail: done}, change); err != nil {
		return bus.Record{}, err
	}
	a.Log.Info().Str("jid", jid).Str("user", by.Name).Msg("job " + done)
	return a.summary(ctx, jid)
}
