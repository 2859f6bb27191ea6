package api

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/batch/target"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/access"
	"github.com/brine/brine/orchestrator/internal/core"
	"github.com/brine/brine/orchestrator/internal/journal"
	"github.com/brine/brine/orchestrator/internal/wire"
)

const (
	// safetyFormat came with holds, freezes and a user's bounds.
	safetyFormat = 2

	maxReason     = 500
	maxFreezeName = 64
	// maxFreezeTarget keeps all freezes within a status.
	maxFreezeTarget = 2000
)

// holdAPI has the verbs of holds and freezes.
type holdAPI struct{ *Options }

func (a holdAPI) verbs() verbs {
	return verbs{
		bus.VerbHoldAdd:      handle(operate, a.addHold),
		bus.VerbHoldList:     handle(anyRole, a.listHolds),
		bus.VerbHoldRemove:   handle(operate, a.removeHold),
		bus.VerbFreezeAdd:    handle(administer, a.addFreeze),
		bus.VerbFreezeList:   handle(anyRole, a.listFreezes),
		bus.VerbFreezeRemove: handle(administer, a.removeFreeze),
	}
}

func checkReason(reason string) error {
	if strings.TrimSpace(reason) == "" {
		return wire.Refuse(bus.CodeInvalid, "reason: it is missing; say why, for whoever finds this later")
	}
	return checkLine("reason", reason)
}

func checkLine(field, text string) error {
	if len(text) > maxReason || strings.ContainsFunc(text, unicode.IsControl) {
		return wire.Refuse(bus.CodeInvalid, "%s: write one line of up to %d bytes", field, maxReason)
	}
	return nil
}

func restriction(now time.Time, by core.Caller, why batch.Reason, length batch.Duration) bus.Restriction {
	r := bus.Restriction{Reason: why.Text, ReasonCode: why.Code, User: by.Name, Since: bus.Time{Time: now.UTC()}}
	if length > 0 {
		r.Until = bus.Time{Time: now.UTC().Add(time.Duration(length))}
	}
	return r
}

// holdable returns the minions that a user asks to hold, or why it may not.
func (a holdAPI) holdable(ctx context.Context, by core.Caller, r bus.HoldRequest) (ids, notices []string, err error) {
	if err := cmp.Or(by.HasRight(access.Hold, nil), checkReason(r.Reason)); err != nil {
		return nil, nil, err
	}
	request := bus.MatchRequest{Target: batch.Target{r.Target}, TargetType: "compound"}
	members, notices, err := a.Submit.Matcher().Members(ctx, by.User, request)
	for _, m := range members {
		ids = append(ids, m.ID)
	}
	if err == nil && len(ids) == 0 {
		const text = "no minion matches %.80q; `brine minions` lists those that are accepted"
		err = wire.Refuse(bus.CodeNoMatch, text, r.Target)
	}
	feature := journal.Feature{Use: "this is a hold", Format: safetyFormat}
	return ids, notices, cmp.Or(err, by.HasRight(access.Hold, ids), a.Submit.Formats.Check(ctx, feature))
}

func (a holdAPI) addHold(ctx context.Context, by core.Caller, r bus.HoldRequest) (bus.HoldReply, error) {
	ids, notices, refusal := a.holdable(ctx, by, r)
	return core.Once(ctx, a.Loop, by, func(now time.Time, c *core.Core) (reply bus.HoldReply, err error) {
		if refusal != nil {
			return reply, refusal
		}
		hold := restriction(now, by, batch.Reason{Code: batch.ReasonHeld, Text: r.Reason}, r.For)
		if err := c.Holds.Hold(ids, hold); err != nil {
			return reply, err
		}
		c.RequireFormat(safetyFormat)
		c.Audit(now, by, auditOfHolds(r.Target, ids, hold.String()))
		return bus.HoldReply{SomeMinions: wire.Some(ids), Notices: notices}, nil
	})
}

func auditOfHolds(text string, ids []string, more string) bus.AuditEntry {
	entry := bus.AuditEntry{Detail: strings.TrimSpace(fmt.Sprintf("%.200q: %s %s", text, target.Names(ids), more))}
	if len(ids) == 1 {
		entry.Name = ids[0]
	}
	return entry
}

func (a holdAPI) listHolds(ctx context.Context, by core.Caller, r bus.PageRequest) (bus.Page[bus.Hold], error) {
	all, err := core.Get(ctx, a.Loop, func(c *core.Core) (all []bus.Hold) {
		for _, id := range c.Holds.Held() {
			for _, hold := range c.Holds.On(id) {
				all = append(all, bus.Hold{Minion: id, Restriction: hold})
			}
		}
		return all
	})
	all = slices.DeleteFunc(all, func(h bus.Hold) bool { return !by.SeesMinion(h.Minion) })
	slices.SortStableFunc(all, func(a, b bus.Hold) int { return batch.CompareIDs(a.Minion, b.Minion) })
	return pageByID(all, r.Cursor, func(h bus.Hold) string { return h.Minion }), err
}

// removeHold lets a restricted user remove only its own.
func (a holdAPI) removeHold(ctx context.Context, by core.Caller, r bus.TargetRequest) (bus.SomeMinions, error) {
	held, err := core.Peek(ctx, a.Loop, func(c *core.Core) []string { return c.Holds.Held() })
	if err != nil {
		return bus.SomeMinions{}, err
	}
	ids, err := a.Submit.Matcher().Among(ctx, r.Target, held)
	if err != nil {
		return bus.SomeMinions{}, err
	}
	isOwn := func(hold bus.Restriction) bool { return by.Sees(hold.User) }
	return core.Once(ctx, a.Loop, by, func(now time.Time, c *core.Core) (bus.SomeMinions, error) {
		for _, id := range ids {
			if by.SeesMinion(id) && c.Holds.IsHeld(id) && !slices.ContainsFunc(c.Holds.On(id), isOwn) {
				return bus.SomeMinions{}, by.Forbid("remove the hold on %s, which is another user's", id)
			}
		}
		released := c.Holds.Release(ids, isOwn)
		if len(released) == 0 {
			const text = "no minion that matches %.80q is held; `brine holds list` shows those that are"
			return bus.SomeMinions{}, wire.Refuse(bus.CodeNoMatch, text, r.Target)
		}
		c.Audit(now, by, auditOfHolds(r.Target, released, ""))
		return wire.Some(released), nil
	})
}

func (a holdAPI) addFreeze(ctx context.Context, by core.Caller, r bus.FreezeRequest) (bus.Freeze, error) {
	if target.CheckID(r.Name) != nil || len(r.Name) > maxFreezeName {
		const text = "name: %.80q is not a name; write up to %d letters, digits, . - and _, and a target after --tgt"
		return bus.Freeze{}, wire.Refuse(bus.CodeInvalid, text, r.Name, maxFreezeName)
	}
	if len(r.Target) > maxFreezeTarget {
		return bus.Freeze{}, wire.Refuse(bus.CodeInvalid, "tgt: longer than %d bytes; use a nodegroup", maxFreezeTarget)
	}
	feature := journal.Feature{Use: "this is a freeze", Format: safetyFormat}
	if err := cmp.Or(checkReason(r.Reason), a.Submit.Formats.Check(ctx, feature)); err != nil {
		return bus.Freeze{}, err
	}
	text := cmp.Or(r.Target, "*")
	// A freeze with a typo in its target would only seem to stop things.
	request := bus.MatchRequest{Target: batch.Target{text}, TargetType: "compound"}
	members, _, refusal := a.Submit.Matcher().Members(ctx, by.User, request)
	if refusal == nil && len(members) == 0 && r.Target != "" {
		refusal = wire.Refuse(bus.CodeNoMatch, "tgt: no minion matches %.80q; correct it, or leave it out", text)
	}
	return core.Once(ctx, a.Loop, by, func(now time.Time, c *core.Core) (bus.Freeze, error) {
		why := batch.Reason{Code: batch.ReasonFrozen, Text: r.Reason}
		f := bus.Freeze{Name: r.Name, Target: text, Restriction: restriction(now, by, why, r.For)}
		if refusal != nil {
			return f, refusal
		}
		if err := c.Holds.Freeze(f); err != nil {
			return f, err
		}
		c.RequireFormat(safetyFormat)
		c.Audit(now, by, bus.AuditEntry{Name: f.Name, Detail: fmt.Sprintf("%.200q %s", text, f.Restriction)})
		return f, nil
	})
}

func freezesOf(c *core.Core) (all []bus.Freeze) {
	for _, f := range c.Holds.Freezes() {
		all = append(all, f.Freeze)
	}
	slices.SortFunc(all, func(a, b bus.Freeze) int { return batch.CompareIDs(a.Name, b.Name) })
	return all
}

func (a holdAPI) listFreezes(ctx context.Context, _ core.Caller, r bus.PageRequest) (bus.Page[bus.Freeze], error) {
	all, err := core.Get(ctx, a.Loop, freezesOf)
	return pageByID(all, r.Cursor, func(f bus.Freeze) string { return f.Name }), err
}

func (a holdAPI) removeFreeze(ctx context.Context, by core.Caller, r bus.NameRequest) (bus.Freeze, error) {
	return core.Once(ctx, a.Loop, by, func(now time.Time, c *core.Core) (bus.Freeze, error) {
		f, err := c.Holds.Thaw(r.Name)
		if err == nil {
			c.Audit(now, by, bus.AuditEntry{Name: f.Name})
		}
		return f, err
	})
}
