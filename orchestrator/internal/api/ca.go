package api

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/access"
	"github.com/brine/brine/orchestrator/internal/core"
	"github.com/brine/brine/orchestrator/internal/core/fleet"
	"github.com/brine/brine/orchestrator/internal/core/rotation"
)

// caAPI has the verbs that replace the CA.
type caAPI struct{ *Options }

func (a caAPI) verbs() verbs {
	return verbs{
		bus.VerbCAStart:  handle(administer, a.start),
		bus.VerbCAStatus: handle(readAll, a.status),
		bus.VerbCAFinish: handle(administer, a.finish),
		bus.VerbCALearnt: handle(anyRole, a.learnt),
	}
}

func (a caAPI) start(ctx context.Context, by core.Caller, _ struct{}) (bus.Rotation, error) {
	if err := a.Submit.Formats.Check(ctx, rotation.Feature); err != nil {
		return bus.Rotation{}, err
	}
	order, err := a.NewRotation()
	if err != nil {
		return bus.Rotation{}, err
	}
	return a.step(ctx, by, func(now time.Time, c *core.Core, all rotation.Everyone) error {
		return c.Rotation.Start(now, by.Name, order, all.Masters)
	})
}

func (a caAPI) finish(ctx context.Context, by core.Caller, r bus.FinishRequest) (bus.Rotation, error) {
	return a.step(ctx, by, func(now time.Time, c *core.Core, all rotation.Everyone) error {
		return c.Rotation.Finish(now, by.Name, r.Force, all)
	})
}

func (a caAPI) step(
	ctx context.Context, by core.Caller, take func(time.Time, *core.Core, rotation.Everyone) error,
) (bus.Rotation, error) {
	everyone, err := a.everyone(ctx)
	if err != nil {
		return bus.Rotation{}, err
	}
	_, err = core.Once(ctx, a.Loop, by, func(now time.Time, c *core.Core) (struct{}, error) {
		return struct{}{}, take(now, c, everyone(c))
	})
	if err != nil {
		return bus.Rotation{}, err
	}
	return a.describe(ctx, everyone, "")
}

// everyone does the slow part of looking round, and returns what does the rest in the loop.
func (a caAPI) everyone(ctx context.Context) (func(*core.Core) rotation.Everyone, error) {
	var census fleet.Census
	var inGrace bool
	err := a.Loop.Peek(ctx, func(now time.Time, c *core.Core) error {
		census = c.Fleet.Census()
		inGrace = c.Fleet.IsInGrace(now)
		return nil
	})
	if err != nil {
		return nil, err
	}
	masters := a.Standing(ctx)
	up := census()
	return func(c *core.Core) rotation.Everyone {
		return rotation.Everyone{
			Masters: masters,
			Minions: c.Fleet.Members(),
			Up:      up,
			InGrace: inGrace,
			Sites:   c.Fleet.Sites(time.Now()),
			Users:   c.Users.List(),
		}
	}, nil
}

func (a caAPI) status(ctx context.Context, _ core.Caller, r bus.PageRequest) (bus.Rotation, error) {
	everyone, err := a.everyone(ctx)
	if err != nil {
		return bus.Rotation{}, err
	}
	return a.describe(ctx, everyone, r.Cursor)
}

func (a caAPI) describe(
	ctx context.Context, everyone func(*core.Core) rotation.Everyone, cursor string,
) (bus.Rotation, error) {
	described, err := core.Ask(ctx, a.Loop, func(now time.Time, c *core.Core) (bus.Rotation, error) {
		described := c.Rotation.Describe()
		// After a restore under a later secret, the journal's rotation is not the last one.
		if !slices.Contains(a.CAs, described.Old) && !slices.Contains(a.CAs, described.New) {
			described = bus.Rotation{State: bus.RotationNone, New: a.CAs[0]}
			if a.FirstCA != a.CAs[0] {
				described.Notices = rotationNotices(0, c.Users.List())
			}
			return described, nil
		}
		all := everyone(c)
		described.Behind = c.Rotation.Behind(now, all)
		oldTokens := c.Fleet.TokensFromBefore(now, described.Started.Time)
		described.Notices = append(described.Notices, rotationNotices(oldTokens, all.Users)...)
		if all.InGrace && slices.ContainsFunc(described.Behind, rotation.MayBeReconnecting) {
			const text = "minions are still reconnecting, so some that are listed will catch up in a moment"
			described.Notices = append(described.Notices, text)
		}
		return described, nil
	})
	page := pageByID(described.Behind, cursor, func(l bus.Laggard) string { return l.Kind + " " + l.Name })
	described.Behind = page.Items
	described.Next = page.Next
	return described, err
}

// rotationNotices name what a rotation does not replace.
func rotationNotices(oldTokens int, users []bus.User) (notices []string) {
	if oldTokens > 0 {
		const text = "join tokens from before the start pin the old CA, and %d are still valid; " +
			"after the finish no new minion can join with one, so make new ones"
		notices = append(notices, fmt.Sprintf(text, oldTokens))
	}
	hasFirstKey := func(u bus.User) bool { return u.Name == access.Admin.Name && u.Key == "" && !u.Disabled }
	if slices.ContainsFunc(users, hasFirstKey) {
		notices = append(notices, "the user admin still has the key that is in the old secret; "+
			"if that was stolen, run `brine users rotate admin`")
	}
	return notices
}

func (a caAPI) learnt(ctx context.Context, by core.Caller, r bus.LearntRequest) (struct{}, error) {
	return struct{}{}, a.Loop.Do(ctx, func(now time.Time, c *core.Core) error {
		user, err := c.Users.Get(now, by.Name) // The admin's key is not in by.
		if err == nil {
			c.Rotation.Learnt(now, user.User, r.Fingerprint)
		}
		return err
	})
}
