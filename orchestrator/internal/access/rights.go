package access

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/batch/document"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/wire"
)

// The rights. A rule grants one only by its very name, so that no rule of * gives them away.
// The first two are also the actions under which their use is audited.
const (
	BreakGlass  = "break_glass"
	IncludeHeld = "include_held"
	Hold        = "hold"
)

// HasRight is [User.May] for a right. A runbook lends none.
func (u User) HasRight(right string, ids []string) error {
	person := cmp.Or(u.person, &u)
	return person.mayBy(func(r rule) bool { return slices.Contains(r.written, right) }, right, ids)
}

// PermitOverrides refuses overrides unless the user has their rights on all of some minions.
func (u User) PermitOverrides(o batch.Overrides, ids []string) (err error) {
	if o.BreakGlass != "" {
		err = u.HasRight(BreakGlass, ids)
	}
	if o.IncludeHeld && err == nil {
		err = u.HasRight(IncludeHeld, ids)
	}
	return err
}

func (u User) permitOverridesOf(spec batch.Spec, targets []string) error {
	if spec.Overrides == (batch.Overrides{}) {
		return nil
	}
	ids := slices.Clone(targets)
	for _, call := range spec.AllCalls() {
		if call.RunOn != "" {
			ids = append(ids, call.RunOn)
		}
	}
	return u.PermitOverrides(spec.Overrides, ids)
}

// HasBounds reports whether the user has any.
func (u User) HasBounds() bool { return !reflect.ValueOf(u.Bounds).IsZero() }

func (u *User) readBounds(faults *document.FaultList) {
	faults.Check(!u.HasBounds() || u.Role == bus.RoleRestricted,
		"min_priority, max_window and allow_locks are for a restricted user; drop them, or the role")
	if u.MinPriority != nil {
		faults.AddLines("min_", batch.CheckPriority(*u.MinPriority))
	}
	faults.Check(u.AllowLocks == nil || len(u.AllowLocks) > 0 && len(u.AllowLocks) <= maxRules,
		"allow_locks: give from 1 to %d globs, or leave it out to allow all", maxRules)
	for _, text := range u.AllowLocks[:min(len(u.AllowLocks), maxRules)] {
		glob, ok := parseGlob(text)
		faults.Check(ok, "allow_locks: %.80q is not a glob of locks; write one like 'web-*' for each", text)
		u.locks = append(u.locks, glob)
	}
}

func (u User) outOfBounds(format string, args ...any) error {
	return wire.Refuse(bus.CodeForbidden, "user %s may not %s", u.Name, fmt.Sprintf(format, args...))
}

// PermitPriority refuses a priority that is more urgent than the user may give.
func (u User) PermitPriority(priority int) error {
	if u.MinPriority != nil && priority < *u.MinPriority {
		return u.outOfBounds("give the priority %d; give one from %d up", priority, *u.MinPriority)
	}
	return nil
}

// PermitLocks refuses a lock that the user may not take.
func (u User) PermitLocks(locks []batch.Lock) error {
	for _, lock := range locks {
		if u.locks != nil && !anyMatches(u.locks, lock.Name()) {
			return u.outOfBounds("take the lock %.80s; take only those that match %q", lock.Name(), u.AllowLocks)
		}
	}
	return nil
}

// PermitWindow refuses a window that would let more of so many targets run at once than the user may.
func (u User) PermitWindow(window batch.Size, targets int) error {
	if u.MaxWindow != "" && min(window.Among(targets), targets) > u.MaxWindow.Among(targets) {
		return u.outOfBounds("run on %d minions at once; give a window of up to %s, with -b",
			min(window.Among(targets), targets), u.MaxWindow)
	}
	return nil
}
