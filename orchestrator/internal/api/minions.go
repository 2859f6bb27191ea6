package api

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/core"
	"github.com/brine/brine/orchestrator/internal/core/fleet"
	"github.com/brine/brine/orchestrator/internal/core/holds"
	"github.com/brine/brine/orchestrator/internal/wire"
)

// minionAPI has the verbs of the accepted minions, and the status of the whole.
type minionAPI struct{ *Options }

func (a minionAPI) verbs() verbs {
	return verbs{
		bus.VerbMatch:      handle(anyRole, a.match),
		bus.VerbMinionList: handle(anyRole, a.list),
		bus.VerbMinionPin:  handle(administer, a.pin),
		bus.VerbMinionPins: handle(administer, a.pinMany),
		bus.VerbDataShow:   handle(anyRole, a.data),
		bus.VerbStatus:     handle(anyRole, a.status),
	}
}

func (a minionAPI) match(ctx context.Context, by core.Caller, r bus.MatchRequest) (bus.Page[string], error) {
	members, notices, err := a.Submit.Matcher().Members(ctx, by.User, r)
	ids := make([]string, len(members))
	for i, member := range members {
		ids[i] = member.ID
	}
	page := pageByID(ids, r.Cursor, func(id string) string { return id })
	page.Notices = notices
	return page, err
}

func (a minionAPI) list(ctx context.Context, by core.Caller, r bus.MinionsRequest) (bus.Page[bus.Minion], error) {
	if len(r.Target) == 0 {
		r.Target = batch.Target{"*"}
		r.TargetType = ""
	}
	members, notices, err := a.Submit.Matcher().Members(ctx, by.User, r.MatchRequest)
	if err != nil {
		return bus.Page[bus.Minion]{}, err
	}
	members = after(members, r.Cursor, func(m *fleet.Member) string { return m.ID })
	var freezes []holds.Freeze
	var listed fleet.Members
	minions, err := core.Peek(ctx, a.Loop, func(c *core.Core) (minions []bus.Minion) {
		freezes = c.Holds.Freezes()
		now := time.Now()
		for _, member := range members {
			m := c.Fleet.Describe(member)
			m.LastSeen = bus.Time{Time: c.Fleet.LastSeen(now, m.ID)}
			if now.Sub(m.LastSeen.Time) < time.Duration(r.NotSeen) {
				continue
			}
			listed = append(listed, member)
			m.SiteUnreachable = !m.Up && c.Fleet.IsUnreachable(now, m.Site)
			m.Holds = c.Holds.On(m.ID)
			m.Cleanups = c.Cleanups.CountOf(m.ID)
			minions = append(minions, m)
		}
		return minions
	})
	if err != nil {
		return bus.Page[bus.Minion]{}, err
	}
	for i := range minions {
		for _, f := range freezes {
			if f.Covers(listed[i].ID, listed[i]) {
				minions[i].Freezes = append(minions[i].Freezes, f.Name)
			}
		}
	}
	if r.Grains {
		addGrains(minions, listed)
	}
	page := pageByID(minions, r.Cursor, func(m bus.Minion) string { return m.ID })
	page.Notices = notices
	return page, err
}

// addGrains stops where the grains alone would fill a page.
func addGrains(minions []bus.Minion, members fleet.Members) {
	size := 0
	for i := 0; i < len(minions) && size <= wire.MaxData; i++ {
		if grains := members[i].Decoded(); grains != nil {
			minions[i].Grains = wire.Encode(grains)
		}
		size += len(minions[i].Grains)
	}
}

func (a minionAPI) pin(ctx context.Context, by core.Caller, r bus.PinRequest) (bus.PinReply, error) {
	return core.Once(ctx, a.Loop, by, func(now time.Time, c *core.Core) (bus.PinReply, error) {
		pinned, err := pinAll(now, c, by, r)
		if err != nil {
			return bus.PinReply{}, err
		}
		return bus.PinReply{Pinned: pinned[0]}, nil
	})
}

// maxPins bounds the minions of one request, for which the loop stands still.
const maxPins = 1000

func (a minionAPI) pinMany(ctx context.Context, by core.Caller, r bus.PinsRequest) (bus.CountReply, error) {
	if len(r.Minions) == 0 || len(r.Minions) > maxPins {
		return bus.CountReply{}, wire.Refuse(bus.CodeInvalid, "minions: give from 1 to %d in one request", maxPins)
	}
	return core.Once(ctx, a.Loop, by, func(now time.Time, c *core.Core) (bus.CountReply, error) {
		pinned, err := pinAll(now, c, by, r.Minions...)
		return bus.CountReply{Count: len(pinned)}, err
	})
}

func checkGrainNames(names []string) error {
	for _, name := range names {
		if name == "" || strings.Contains(name, ":") {
			const text = "%.40q is not the name of a whole grain; " +
				"for one that is nested, pin a map, like app='{tier: web}'"
			return wire.Refuse(bus.CodeInvalid, text, name)
		}
	}
	return nil
}

func pinAll(now time.Time, c *core.Core, by core.Caller, requests ...bus.PinRequest) ([]map[string]any, error) {
	for _, r := range requests {
		if err := checkGrainNames(slices.AppendSeq(slices.Clone(r.Unpin), maps.Keys(r.Pin))); err != nil {
			return nil, err
		}
	}
	all, err := c.Fleet.Pin(requests...)
	if err != nil {
		return nil, err
	}
	for i, r := range requests {
		c.Audit(now, by, bus.AuditEntry{Name: r.ID, Detail: string(wire.Encode(all[i]))})
	}
	return all, nil
}

// data shows a restricted user only what it could ask the minion for.
func (a minionAPI) data(ctx context.Context, by core.Caller, r bus.IDRequest) (bus.MinionValues, error) {
	if by.Restricted() {
		if err := by.May("data.items", []string{r.ID}); err != nil {
			return bus.MinionValues{}, err
		}
	}
	return a.Submit.DataOf(ctx, r.ID)
}

func (a minionAPI) status(ctx context.Context, by core.Caller, _ struct{}) (bus.Status, error) {
	status := bus.Status{Standing: a.Standing(ctx), Release: bus.Release(), Fingerprint: a.CAs[0]}
	status.Warnings = a.Warnings()
	status.Leader = a.Name
	status.LeadingSince = bus.Time{Time: a.Began}
	status.Reason = ""
	status.ReasonCode = ""
	if err := a.Submit.Room(); err != nil {
		status.Refusing = err.Error()
	}
	var census fleet.Census
	var accepted int
	err := a.Loop.Do(ctx, func(now time.Time, c *core.Core) error {
		census = c.Fleet.Census()
		accepted = len(c.Fleet.Members())
		status.KeysPending = c.Fleet.Pending()
		status.MinionsHeld = c.Holds.Count()
		status.CleanupsPending = c.Cleanups.Count()
		status.Freezes = freezesOf(c)
		if !by.Restricted() {
			status.Warnings = append(status.Warnings, c.Warnings(now)...)
		}
		counts := c.Queue.State().Counts
		status.JobsRunning = counts[batch.StatusRunning] + counts[batch.StatusCanceling]
		status.JobsWaiting = counts[batch.StatusQueued] + counts[batch.StatusWaiting] + counts[batch.StatusPaused]
		if err := c.Queue.Refusal(nil); err != nil {
			status.Refusing = err.Error()
		}
		return nil
	})
	if err != nil {
		return bus.Status{}, err
	}
	status.MinionsUp = len(census())
	status.MinionsDown = accepted - status.MinionsUp
	return status, nil
}
