package core

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/access"
	"github.com/brine/brine/orchestrator/internal/core/fleet"
	"github.com/brine/brine/orchestrator/internal/core/users"
	"github.com/brine/brine/orchestrator/internal/journal"
)

// This file says who may connect, and what follows when that changes.

// Login answers a master that asks who is behind a request, or that tells of what it has refused.
func (c *Core) Login(now time.Time, r access.LoginRequest) access.Login {
	if r.Op == access.SignOn {
		return c.signOn(now, r)
	}
	if r.Op == access.SignOff {
		c.Users.SignOff(now, r.Key)
		return access.Login{}
	}
	login := c.Users.Login(now, r)
	if login.User.Name == "" && r.Op != access.Resume && r.Op != access.Close {
		c.auditFailedLogin(now, r)
	}
	return login
}

func (c *Core) signOn(now time.Time, r access.LoginRequest) access.Login {
	login, err := c.Users.SignOn(now, r)
	c.Policies.UsersChanged(now)
	if refusal, isRefused := errors.AsType[*bus.Error](err); isRefused {
		r.Name = login.User.Name
		r.Cause = refusal.Message
		c.auditFailedLogin(now, r)
		return access.Login{Refusal: refusal}
	}
	c.RequireFormat(access.SignOnFeature.Format)
	return login
}

func (c *Core) auditFailedLogin(now time.Time, r access.LoginRequest) {
	proof := "token"
	switch {
	case r.Cause != "":
		proof = "single sign-on: " + r.Cause
	case r.Op == access.Refused:
		proof = "key"
	case r.Link != "":
		proof = "link"
	}
	entry := bus.AuditEntry{Action: "login.fail", Detail: fmt.Sprintf("from %s by %s", r.From, proof), Count: r.Count}
	if c.Users.Has(r.Name) { // Any other name may be a misplaced secret.
		entry.Name = r.Name
	}
	c.Refusals.OfStranger(now, entry)
}

// CancelJobsOfDisabled comes with the change, and at each recovery, as a crash may have kept only the user's record.
func (c *Core) CancelJobsOfDisabled(now time.Time) {
	for _, jid := range c.Jobs.InMemory() {
		if j := c.Jobs.Get(jid); c.Users.IsDisabled(j.User) {
			_ = c.Jobs.Cancel(now, jid, "canceled, as user "+j.User+" is disabled") // It may be stopping already.
		}
	}
}

// Access returns who may connect: the accepted keys and the users' grants, by id.
func (c *Core) Access() map[string]string {
	granted := c.Fleet.AcceptedKeys()
	maps.Copy(granted, c.Users.Grants())
	return granted
}

// RevokeAllBut removes the users and deletes the keys that a later [Core.Access] does not have, and names them.
func (c *Core) RevokeAllBut(now time.Time, later map[string]string) (names []string) {
	granted := c.Access()
	for _, id := range slices.Sorted(maps.Keys(granted)) {
		name, isUser := access.GrantName(id)
		loginKey, isLogin := access.LoginKey(id)
		site, isSite := access.SiteName(id)
		disable := func(user *bus.User) { user.Disabled = true }
		switch {
		case later[id] == granted[id]:
		case isLogin:
			c.Users.SignOff(now, loginKey)
		case isSite:
			_, _ = c.Fleet.RemoveSite(site) // It exists.
			names = append(names, "site "+site)
		case !isUser:
			c.Fleet.Expel(now, id)
			names = append(names, "minion "+id)
		case name == access.Admin.Name:
			_, _ = c.Users.Change(now, name, disable) // It always exists.
			names = append(names, "user admin, until `brine-master regain`")
		case c.Users.IsPerson(name): // Once removed, it could log in again.
			_, _ = c.Users.Change(now, name, disable)
			names = append(names, "user "+name+", until `brine users enable`")
		default:
			_, _ = c.Users.Remove(name) // It exists.
			names = append(names, "user "+name)
		}
	}
	return names
}

// ReadAccess returns what one record of [fleet.KeySubjects] changes in [Core.Access]. An empty key grants nothing.
func ReadAccess(record journal.Record) (id, key string, err error) {
	id, isGrant := users.GrantIn(record.Subject)
	if !isGrant {
		return fleet.ReadKey(record)
	}
	grant, err := users.ReadGrant(record.Data)
	return id, grant, err
}
