package api

import (
	"cmp"
	"context"
	"time"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/access"
	"github.com/brine/brine/orchestrator/internal/core"
	"github.com/brine/brine/orchestrator/internal/journal"
	"github.com/brine/brine/orchestrator/internal/wire"
)

// usersFormat has all of a user but its rules, its role, its key and its times. It also has a record of the admin.
const usersFormat = 2

// featureOf returns what an older master would misread in a user's record.
func featureOf(user bus.User) journal.Feature {
	var use string
	switch {
	case user.Name == access.Admin.Name:
		use = "this changes the user admin"
	case user.Disabled:
		use = "this disables a user"
	case access.User{User: user}.HasBounds():
		use = "the user has bounds"
	case len(user.AllowRunbooks) > 0:
		use = "the user has runbooks"
	default:
		return journal.Feature{}
	}
	return journal.Feature{Use: use, Format: usersFormat}
}

// change changes a stored user in place.
func (a userAPI) change(ctx context.Context, by core.Caller, name string, change func(*bus.User)) (bus.User, error) {
	changed := bus.User{Name: name}
	change(&changed)
	feature := featureOf(changed)
	refusal := a.Submit.Formats.Check(ctx, feature)
	return core.Once(ctx, a.Loop, by, func(now time.Time, c *core.Core) (bus.User, error) {
		if refusal != nil {
			return bus.User{}, refusal
		}
		user, err := c.Users.Change(now, name, change)
		if err != nil {
			return user, err
		}
		c.RequireFormat(feature.Format)
		c.Audit(now, by, bus.AuditEntry{Name: name, Detail: string(wire.Encode(user))})
		c.CancelJobsOfDisabled(now)
		c.Policies.UsersChanged(now)
		return user, nil
	})
}

func (a userAPI) rotate(ctx context.Context, by core.Caller, r bus.RotateRequest) (bus.User, error) {
	if r.Key == "" { // For the admin, that would stand for the first key.
		return bus.User{}, wire.Refuse(bus.CodeInvalid, "key: it is missing; `brine users rotate` makes one")
	}
	return a.change(ctx, by, r.Name, func(user *bus.User) { user.Key = r.Key })
}

func (a userAPI) disable(ctx context.Context, by core.Caller, r bus.NameRequest) (bus.User, error) {
	if r.Name == by.Name {
		const text = "user %s cannot disable itself, so that some admin is left; add another admin, and ask as that one"
		return bus.User{}, wire.Refuse(bus.CodeInvalid, text, by.Name)
	}
	return a.change(ctx, by, r.Name, func(user *bus.User) { user.Disabled = true })
}

func (a userAPI) enable(ctx context.Context, by core.Caller, r bus.NameRequest) (bus.User, error) {
	return a.change(ctx, by, r.Name, func(user *bus.User) { user.Disabled = false })
}

// clearUserField has what [bus.EditRequest.Clear] may name.
var clearUserField = map[string]func(*bus.User){
	"allow":          func(u *bus.User) { u.Allow = nil },
	"allow_runbooks": func(u *bus.User) { u.AllowRunbooks = nil },
	"allow_locks":    func(u *bus.User) { u.AllowLocks = nil },
	"min_priority":   func(u *bus.User) { u.MinPriority = nil },
	"max_window":     func(u *bus.User) { u.MaxWindow = "" },
	"expires":        func(u *bus.User) { u.Expires = bus.Time{} },
}

func (a userAPI) edit(ctx context.Context, by core.Caller, r bus.EditRequest) (bus.User, error) {
	expires := bus.Time{Time: expiryOf(r.Expires, time.Now())}
	switch {
	case r.Name == access.Admin.Name:
		const text = "the user admin has no rules and does not expire; rotate its key, or disable it"
		return bus.User{}, wire.Refuse(bus.CodeInvalid, text)
	case r.Expires != "" && time.Now().After(expires.Time):
		return bus.User{}, wire.Invalid(errExpiryPassed)
	}
	for _, field := range r.Clear {
		if clearUserField[field] == nil {
			const text = "clear: %.40q is unknown; " +
				"write allow, allow_runbooks, allow_locks, min_priority, max_window or expires"
			return bus.User{}, wire.Refuse(bus.CodeInvalid, text, field)
		}
	}
	return a.change(ctx, by, r.Name, func(user *bus.User) {
		for _, field := range r.Clear {
			clearUserField[field](user)
		}
		replaceIfGiven(&user.Allow, r.Allow)
		replaceIfGiven(&user.AllowRunbooks, r.AllowRunbooks)
		replaceIfGiven(&user.AllowLocks, r.AllowLocks)
		user.MinPriority = cmp.Or(r.MinPriority, user.MinPriority)
		user.MaxWindow = cmp.Or(r.MaxWindow, user.MaxWindow)
		user.Expires = cmp.Or(expires, user.Expires)
	})
}

func replaceIfGiven(list *[]string, given []string) {
	if given != nil {
		*list = given
	}
}
