package api

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/access"
	"github.com/brine/brine/orchestrator/internal/core"
	"github.com/brine/brine/orchestrator/internal/wire"
)

func (s *Server) addUser(ctx context.Context, by caller, r bus.UserRequest) (bus.User, error) {
	now := time.Now()
	stored := bus.User{Name: r.Name, Role: cmp.Or(r.Role, bus.RoleRestricted), Allow: r.Allow, Key: r.Key, Added: bus.Time{Time: now}, AddedBy: by.Name}
	if r.Expires != "" {
		stored.Expires.Time, _ = r.Expires.At(now) // It has been read as a moment.
	}
	user, err := access.New(stored)
	if err == nil {
		err = user.CheckNew()
	}
	if user.Expired(now) {
		err = errors.Join(err, errors.New("expires: that time has passed; write a later one"))
	}
	if err != nil {
		return stored, wire.Invalid(err)
	}
	return ask(ctx, s.Loop, func(now time.Time, st *core.Core) (bus.User, error) {
		added, err := st.Fleet.AddUser(now, user)
		if added {
			by.did(now, st, bus.AuditEntry{Name: user.Name, Detail: string(wire.Encode(stored))})
		}
		return stored, err
	})
}

func (s *Server) removeUser(ctx context.Context, by caller, r bus.NameRequest) (bus.User, error) {
	return ask(ctx, s.Loop, func(now time.Time, st *core.Core) (bus.User, error) {
		user, err := st.Fleet.RemoveUser(r.Name)
		if err == nil {
			by.did(now, st, bus.AuditEntry{Name: user.Name})
		}
		return user, err
	})
}

func (s *Server) listUsers(ctx context.Context, _ caller, r bus.PageRequest) (bus.Page[bus.User], error) {
	users, err := ask(ctx, s.Loop, func(now time.Time, st *core.Core) ([]bus.User, error) {
		users := st.Fleet.Users()
		for i, user := range users {
			users[i].Tokens = st.Fleet.APITokens(now, user)
		}
		return users, nil
	})
	return pageByID(users, r.Cursor, func(u bus.User) string { return u.Name }), err
}

func (s *Server) pin(ctx context.Context, by caller, r bus.PinRequest) (bus.PinReply, error) {
	for _, name := range slices.AppendSeq(slices.Clone(r.Unpin), maps.Keys(r.Pin)) {
		if name == "" || strings.Contains(name, ":") {
			return bus.PinReply{}, wire.Invalid(fmt.Errorf("%.40q is not the name of a whole grain; for one that is nested, pin a map, like app='{tier: web}'", name))
		}
	}
	return ask(ctx, s.Loop, func(now time.Time, st *core.Core) (bus.PinReply, error) {
		pinned, err := st.Fleet.Pin(r)
		if err == nil {
			by.did(now, st, bus.AuditEntry{Name: r.ID, Detail: string(wire.Encode(pinned))})
		}
		return bus.PinReply{Pinned: pinned}, err
	})
}
