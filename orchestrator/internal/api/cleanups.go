package api

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/core"
	"github.com/brine/brine/orchestrator/internal/core/cleanups"
	"github.com/brine/brine/orchestrator/internal/submit"
	"github.com/brine/brine/orchestrator/internal/wire"
)

// cleanupAPI has the verbs of pending cleanups.
type cleanupAPI struct{ *Options }

func (a cleanupAPI) verbs() verbs {
	return verbs{
		bus.VerbCleanupList:   handle(anyRole, a.list),
		bus.VerbCleanupRun:    handle(operate, a.Submit.Cleanups),
		bus.VerbCleanupForget: handle(administer, a.forget),
	}
}

// list also shows a restricted user what others have left on its minions, since its jobs may wait for that.
func (a cleanupAPI) list(ctx context.Context, by core.Caller, r bus.PageRequest) (bus.Page[bus.Cleanup], error) {
	pending, err := core.Get(ctx, a.Loop, func(c *core.Core) []cleanups.Pending { return c.Cleanups.List() })
	slices.SortFunc(pending, cleanups.InOrderOfPayment)
	var all []bus.Cleanup
	for _, p := range pending {
		if by.SeesMinion(p.Minion) || by.Sees(p.User) {
			all = append(all, p.Cleanup)
		}
	}
	slices.SortStableFunc(all, func(a, b bus.Cleanup) int { return batch.CompareIDs(a.Minion, b.Minion) })
	return pageByID(all, r.Cursor, func(c bus.Cleanup) string { return c.Minion }), err
}

// forget drops only what was pending when it was asked, and not what a job has left in the meantime.
func (a cleanupAPI) forget(ctx context.Context, by core.Caller, r bus.ForgetRequest) (bus.SomeMinions, error) {
	if err := checkReason(r.Reason); err != nil {
		return bus.SomeMinions{}, err
	}
	pending, refusal := a.Submit.PendingCleanups(ctx, r.Target) // A resend must still get its first reply.
	jids := map[string]bool{}
	for _, p := range pending {
		jids[p.JID] = true
	}
	ids := submit.MinionsOf(pending)
	return core.Once(ctx, a.Loop, by, func(now time.Time, c *core.Core) (bus.SomeMinions, error) {
		var forgotten []string
		for _, id := range ids {
			if names := c.Cleanups.Forget(id, jids); len(names) > 0 {
				forgotten = append(forgotten, id)
				c.Audit(now, by, bus.AuditEntry{Name: id, Detail: r.Reason + "; " + strings.Join(names, ", ")})
			}
		}
		return wire.Some(forgotten), refusal
	})
}
