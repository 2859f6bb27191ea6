package core

import (
	"context"
	"time"

	"github.com/brine/brine/orchestrator/internal/core/cleanups"
	"github.com/brine/brine/orchestrator/internal/core/holds"
	"github.com/brine/brine/orchestrator/internal/core/jobs"
	"github.com/brine/brine/orchestrator/internal/core/policies"
	"github.com/brine/brine/orchestrator/internal/journal"
)

// This file joins the parts that keep the whole fleet safe: cleanups, holds and freezes, and policies.

func (c *Core) addSafetyParts(users jobs.Users) {
	c.Policies = policies.New(c.safety)
	c.Cleanups = cleanups.New(c.safety, c.Batches, c.Policies.OwedChanged)
	c.Holds = holds.New(c.safety, &c.turn, c.Policies)
	c.Policies.Parts = policies.Parts{
		Jobs:     c.Jobs,
		Queue:    c.Queue,
		Users:    users,
		Fleet:    c.Fleet,
		Holds:    c.Holds,
		Window:   c.Batches.Window,
		Owes:     c.Cleanups.Owes,
		Aging:    c.opts.Queue.Aging,
		Defaults: c.opts.Defaults,
	}
	c.Jobs.PendingCleanups = c.Cleanups.LeftBy
	c.Jobs.Listen(c.Cleanups, c.Policies)
}

func (c *Core) recoverSafety(ctx context.Context, now time.Time, store journal.Store) error {
	err := c.safety.Recover(ctx, now, store)
	if err == nil {
		c.Cleanups.Recovered()
		c.Holds.Recovered(now)
	}
	return err
}
