// Package holds keeps the holds and the freezes, and ends those whose time is up.
//
// It does no I/O and reads no clock.
package holds

import (
	"slices"
	"time"

	"github.com/brine/brine/batch/target"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/core/effects"
	"github.com/brine/brine/orchestrator/internal/core/fleet"
	"github.com/brine/brine/orchestrator/internal/wire"
)

const (
	maxFreezes = 100
	// maxHolds bounds those of one minion, which has one for each user at most.
	maxHolds = 20
)

// A Listener is told of what may let a waiting job go on.
type Listener interface {
	// HoldsChanged says that a minion has come to be held, or no longer is.
	HoldsChanged(minion string)
	FreezeEnded(name string)
}

// Holds is not safe for concurrent use.
type Holds struct {
	turn     *effects.Turn
	listener Listener

	holds   *effects.Table[[]bus.Restriction] // By minion.
	stored  *effects.Table[bus.Freeze]
	freezes []Freeze // In order of name. The slice is replaced, and never changed.
	parse   func(text string) (*target.Target, error)
	nextEnd time.Time
}

// A Freeze is one whose target has been read. Any goroutine may use it.
type Freeze struct {
	bus.Freeze
	target *target.Target
}

// Covers reports whether the freeze is for a minion. In any doubt it is, as when its nodegroup has been deleted.
func (f Freeze) Covers(id string, m *fleet.Member) bool {
	if f.target == nil {
		return true
	}
	verdict, err := fleet.Match(f.target, id, m)
	return err != nil || verdict != target.No
}

// New returns the part with no holds and no freezes.
func New(tables *effects.Tables, turn *effects.Turn, listener Listener) *Holds {
	return &Holds{
		turn:     turn,
		listener: listener,
		holds:    effects.NewTable[[]bus.Restriction](tables, "holds"),
		stored:   effects.NewTable[bus.Freeze](tables, "freezes"),
	}
}

// Follow reads the freezes' targets anew, since the nodegroups may have changed.
func (h *Holds) Follow(parse func(text string) (*target.Target, error)) {
	h.parse = parse
	h.readFreezes()
}

func (h *Holds) readFreezes() {
	h.freezes = nil
	for _, name := range h.stored.Keys() {
		f := Freeze{Freeze: *h.stored.Get(name)}
		f.target, _ = h.parse(f.Target)
		h.freezes = append(h.freezes, f)
	}
}

// Recovered comes once the tables have been read.
func (h *Holds) Recovered(now time.Time) { h.nextEnd = now }

// Hold holds some minions. It replaces the same user's earlier hold, and leaves those of others.
func (h *Holds) Hold(ids []string, hold bus.Restriction) error {
	others := func(id string) []bus.Restriction {
		return slices.DeleteFunc(slices.Clone(h.On(id)), func(r bus.Restriction) bool { return r.User == hold.User })
	}
	if i := slices.IndexFunc(ids, func(id string) bool { return len(others(id)) >= maxHolds }); i >= 0 {
		return wire.Refuse(bus.CodeInvalid, "%s has %d holds already; remove those first", ids[i], maxHolds)
	}
	for _, id := range ids {
		h.put(id, append(others(id), hold))
	}
	h.nextEnd = effects.Earliest(h.nextEnd, hold.Until.Time)
	return nil
}

// Release removes the chosen holds of some minions, and returns the minions that had any.
func (h *Holds) Release(ids []string, chosen func(bus.Restriction) bool) (released []string) {
	for _, id := range ids {
		if slices.ContainsFunc(h.On(id), chosen) {
			h.put(id, slices.DeleteFunc(slices.Clone(h.On(id)), chosen))
			released = append(released, id)
		}
	}
	return released
}

func (h *Holds) put(id string, holds []bus.Restriction) {
	wasHeld := h.IsHeld(id)
	if len(holds) == 0 {
		h.holds.Delete(id)
	} else {
		h.holds.Put(id, &holds)
	}
	if wasHeld != h.IsHeld(id) {
		h.listener.HoldsChanged(id)
	}
}

// IsHeld reports whether a minion has any hold.
func (h *Holds) IsHeld(id string) bool { return h.holds.Get(id) != nil }

// On returns a minion's holds, the oldest first. The caller must not change them.
func (h *Holds) On(id string) []bus.Restriction {
	if holds := h.holds.Get(id); holds != nil {
		return *holds
	}
	return nil
}

// Held returns the minions that are held, sorted as text.
func (h *Holds) Held() []string { return h.holds.Keys() }

// Count returns how many minions are held.
func (h *Holds) Count() int { return h.holds.Len() }

// Freeze adds a freeze.
func (h *Holds) Freeze(f bus.Freeze) error {
	if _, err := h.parse(f.Target); err != nil {
		return wire.Invalid(err)
	}
	if other := h.stored.Get(f.Name); other != nil { // Replacing it could end it early, or narrow it.
		const text = "there is a freeze %s already, by %s; choose another name, or remove that one"
		return wire.Refuse(bus.CodeInvalid, text, f.Name, other.User)
	}
	if h.stored.Len() >= maxFreezes {
		return wire.Refuse(bus.CodeInvalid, "there are %d freezes; remove some", maxFreezes)
	}
	h.stored.Put(f.Name, &f)
	h.readFreezes()
	h.nextEnd = effects.Earliest(h.nextEnd, f.Until.Time)
	return nil
}

// Thaw removes a freeze.
func (h *Holds) Thaw(name string) (bus.Freeze, error) {
	f := h.stored.Get(name)
	if f == nil {
		const text = "there is no freeze %.80q; `brine freezes list` shows those that there are"
		return bus.Freeze{}, wire.Refuse(bus.CodeNotFound, text, name)
	}
	h.stored.Delete(name)
	h.readFreezes()
	h.listener.FreezeEnded(name)
	return *f, nil
}

// Freezes returns the freezes in order of name. The caller must not change them.
func (h *Holds) Freezes() []Freeze { return h.freezes }

// Step ends the holds and the freezes whose time is up.
func (h *Holds) Step(now time.Time) {
	if h.nextEnd.IsZero() || now.Before(h.nextEnd) {
		return
	}
	h.nextEnd = time.Time{}
	isOver := func(r bus.Restriction) bool { return !r.Until.IsZero() && !now.Before(r.Until.Time) }
	if released := h.Release(h.Held(), isOver); len(released) > 0 {
		detail := "the time is up for " + target.Names(wire.SortedIDs(released))
		h.turn.Note(now, bus.AuditEntry{User: bus.FleetOwner, Action: bus.VerbHoldRemove, Detail: detail})
	}
	for _, holds := range h.holds.All() {
		for _, hold := range *holds {
			h.nextEnd = effects.Earliest(h.nextEnd, hold.Until.Time)
		}
	}
	for _, f := range h.freezes {
		if !isOver(f.Restriction) {
			h.nextEnd = effects.Earliest(h.nextEnd, f.Until.Time)
			continue
		}
		_, _ = h.Thaw(f.Name) // It exists.
		entry := bus.AuditEntry{User: bus.FleetOwner, Action: bus.VerbFreezeRemove, Name: f.Name}
		entry.Detail = "its time is up"
		h.turn.Note(now, entry)
	}
}

// WakeAt returns when to step again, if ever.
func (h *Holds) WakeAt() time.Time { return h.nextEnd }
