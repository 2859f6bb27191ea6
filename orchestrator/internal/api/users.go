package api

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/access"
	"github.com/brine/brine/orchestrator/internal/core"
	"github.com/brine/brine/orchestrator/internal/wire"
)

var errExpiryPassed = errors.New("expires: that time has passed; write a later one")

// userAPI has the verbs of users, and of what logs them in.
type userAPI struct{ *Options }

func (a userAPI) verbs() verbs {
	return verbs{
		bus.VerbUserAdd:     handle(administer, a.add),
		bus.VerbUserList:    handle(readAll, a.list),
		bus.VerbUserRemove:  handle(administer, a.remove),
		bus.VerbUserEdit:    handle(administer, a.edit),
		bus.VerbUserRotate:  handle(administer, a.rotate),
		bus.VerbUserDisable: handle(administer, a.disable),
		bus.VerbUserEnable:  handle(administer, a.enable),
		bus.VerbUserToken:   handle(anyRole, a.newToken),
		bus.VerbUserRevoke:  handle(anyRole, a.revokeTokens),
		bus.VerbUserLink:    handle(anyRole, a.newLink),
	}
}

// expiryOf returns the time of a moment that has been decoded, or the zero time if there is no moment.
func expiryOf(moment batch.Moment, now time.Time) time.Time {
	if moment == "" {
		return time.Time{}
	}
	at, _ := moment.At(now) // Decoding has checked it.
	return at
}

func (a userAPI) add(ctx context.Context, by core.Caller, r bus.UserRequest) (bus.User, error) {
	now := time.Now()
	stored := bus.User{
		Name:          r.Name,
		Role:          cmp.Or(r.Role, bus.RoleRestricted),
		Allow:         r.Allow,
		AllowRunbooks: r.AllowRunbooks,
		Bounds:        r.Bounds,
		Key:           r.Key,
		Added:         bus.Time{Time: now},
		AddedBy:       by.Name,
		Expires:       bus.Time{Time: expiryOf(r.Expires, now)},
	}
	user, err := access.New(stored)
	if r.Name == access.Admin.Name {
		err = errors.New("there is a user admin already; choose another name")
	}
	if err == nil {
		err = user.CheckNew()
	}
	if user.Expired(now) {
		err = errors.Join(err, errExpiryPassed)
	}
	if err != nil {
		return stored, wire.Invalid(err)
	}
	feature := featureOf(stored)
	if err := a.Submit.Formats.Check(ctx, feature); err != nil {
		return stored, err
	}
	return core.Once(ctx, a.Loop, by, func(now time.Time, c *core.Core) (bus.User, error) {
		added, err := c.Users.Add(now, user)
		if added {
			c.RequireFormat(feature.Format)
			c.Audit(now, by, bus.AuditEntry{Name: user.Name, Detail: string(wire.Encode(stored))})
		}
		return stored, err
	})
}

func (a userAPI) remove(ctx context.Context, by core.Caller, r bus.NameRequest) (bus.User, error) {
	return core.Once(ctx, a.Loop, by, func(now time.Time, c *core.Core) (bus.User, error) {
		user, err := c.Users.Remove(r.Name)
		if err == nil {
			c.Audit(now, by, bus.AuditEntry{Name: user.Name})
			c.Policies.UsersChanged(now)
		}
		return user, err
	})
}

func (a userAPI) list(ctx context.Context, _ core.Caller, r bus.PageRequest) (bus.Page[bus.User], error) {
	all, err := core.Ask(ctx, a.Loop, func(now time.Time, c *core.Core) ([]bus.User, error) {
		all := c.Users.List()
		for i, user := range all {
			all[i].Tokens = c.Users.APITokens(now, user)
		}
		return all, nil
	})
	return pageByID(all, r.Cursor, func(u bus.User) string { return u.Name }), err
}

// tokenHolder returns the user whose tokens a caller wants to change.
func tokenHolder(now time.Time, c *core.Core, by core.Caller, name string) (bus.User, error) {
	if name == "" {
		return bus.User{}, wire.Refuse(bus.CodeInvalid, "name: no user is named; give one")
	}
	if by.Role != bus.RoleAdmin && name != by.Name {
		return bus.User{}, by.Forbid("change another user's tokens")
	}
	user, err := c.Users.Get(now, name)
	if err != nil && !c.Users.IsDisabled(name) {
		const text = "there is no user %.80q, or it has expired; add it with `brine users add`"
		return bus.User{}, wire.Refuse(bus.CodeNotFound, text, name)
	}
	return user.User, err
}

func (a userAPI) newToken(ctx context.Context, by core.Caller, r bus.APITokenRequest) (bus.APIToken, error) {
	expires := expiryOf(r.Expires, time.Now())
	if r.Expires != "" && time.Now().After(expires) {
		return bus.APIToken{}, wire.Invalid(errExpiryPassed)
	}
	return core.Once(ctx, a.Loop, by, func(now time.Time, c *core.Core) (bus.APIToken, error) {
		user, err := tokenHolder(now, c, by, r.Name)
		if err != nil {
			return bus.APIToken{}, err
		}
		token, err := c.Users.AddAPIToken(now, user, rand.Text(), expires)
		if err == nil {
			c.Audit(now, by, bus.AuditEntry{Name: user.Name, Detail: "token " + token.ID})
		}
		return token, err
	})
}

func (a userAPI) revokeTokens(ctx context.Context, by core.Caller, r bus.APITokenRevocation) (struct{}, error) {
	entry := bus.AuditEntry{Name: r.Name, Detail: r.ID}
	return struct{}{}, core.Change(ctx, a.Loop, by, entry, func(now time.Time, c *core.Core) error {
		user, err := tokenHolder(now, c, by, r.Name)
		if err != nil {
			return err
		}
		return c.Users.RevokeAPITokens(now, user, r.ID)
	})
}

// newLink makes no entry in the audit trail. The use of the link does.
func (a userAPI) newLink(ctx context.Context, by core.Caller, _ struct{}) (bus.APIToken, error) {
	return core.Once(ctx, a.Loop, by, func(now time.Time, c *core.Core) (bus.APIToken, error) {
		user, err := tokenHolder(now, c, by, by.Name)
		if err != nil {
			return bus.APIToken{}, err
		}
		return c.Users.AddLink(now, user, rand.Text()), nil
	})
}
