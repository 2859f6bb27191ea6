package fleet

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/batch/target"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/wire"
)

// Facts is the stored record of what a minion has said of itself.
type Facts struct {
	// Key is the key that said it, so that it never describes a successor.
	Key     string          `json:"key"`
	Release string          `json:"release"`
	Grains  json.RawMessage `json:"grains"`
	// Level is that of its hello.
	Level int `json:"level,omitempty"`
	// ConfigFault is set while the minion runs on its last good config.
	ConfigFault string `json:"config_fault,omitempty"`
	// CA is the newest that it has stored. The first release does not say.
	CA string `json:"ca,omitempty"`
	// OldCA is the one before, while it still trusts that too.
	OldCA string `json:"old_ca,omitempty"`
	// Boot is the boot that it was last heard from, and Start the event of its enrolment or of its last boot.
	Boot  boot  `json:"boot,omitzero"`
	Start Event `json:"start,omitzero"`
}

func (f Facts) differsFrom(other Facts) bool {
	return f.Release != other.Release || f.Level != other.Level || f.ConfigFault != other.ConfigFault ||
		f.CA != other.CA || f.OldCA != other.OldCA || f.Boot != other.Boot || !bytes.Equal(f.Grains, other.Grains)
}

// A Member is an accepted minion. It never changes, so any goroutine may use it.
type Member struct {
	ID string
	// Site is the one whose relays it comes through, if any.
	Site string
	Facts
	// Decoded returns the grains that count, or nil if they are not known. Most jobs never ask.
	Decoded  func() map[string]any
	pinned   map[string]any
	enrolled time.Time
}

func (f *Fleet) newMember(id string, facts Facts, stored keys) *Member {
	trusted := f.opts.Trusted
	pinned := stored.Pinned
	return &Member{id, stored.Site, facts, sync.OnceValue(func() (grains map[string]any) {
		_ = bus.Decode(facts.Grains, &grains) // What is not a map leaves them unknown.
		for _, name := range trusted {
			delete(grains, name)
		}
		if len(pinned) > 0 { // Or a minion could hide from a target by claiming nothing.
			grains = maps.Collect(maps.All(grains))
			maps.Copy(grains, pinned)
		}
		return grains
	}), pinned, stored.Since}
}

var noPins = map[string]any{}

// Pinned returns the grains that the master sets for it. They are never nil, and the caller must not change them.
func (m *Member) Pinned() map[string]any {
	if m.pinned == nil {
		return noPins
	}
	return m.pinned
}

// Pin changes the grains that the master sets for some minions, and returns all those of each. They go with its key.
// With an error nothing has changed.
func (f *Fleet) Pin(requests ...bus.PinRequest) (all []map[string]any, err error) {
	seen := map[string]bool{}
	for _, r := range requests {
		pinned, err := f.pinsAfter(r)
		if err != nil {
			return nil, err
		}
		if seen[r.ID] {
			return nil, wire.Refuse(bus.CodeInvalid, "%s is named twice; name each minion once", r.ID)
		}
		seen[r.ID] = true
		all = append(all, pinned)
	}
	for i, r := range requests {
		m := f.minions[r.ID]
		m.Pinned = all[i]
		f.records.Put(subject(keysKind, r.ID), &m.keys)
		f.setMember(r.ID, m, f.newMember(r.ID, m.member.Facts, m.keys))
	}
	return all, nil
}

func (f *Fleet) pinsAfter(r bus.PinRequest) (map[string]any, error) {
	m := f.minions[r.ID]
	if m == nil || m.member == nil {
		const text = "no key is accepted for %.80q; `brine minions` lists the minions"
		return nil, wire.Refuse(bus.CodeNoMatch, text, r.ID)
	}
	pinned := maps.Collect(maps.All(m.Pinned))
	maps.DeleteFunc(pinned, func(name string, _ any) bool { return slices.Contains(r.Unpin, name) })
	maps.Copy(pinned, r.Pin)
	if m.Site != "" && pinned[siteGrain] != m.Site {
		const text = "%s comes through the site %s, which is its grain site; leave that out"
		return nil, wire.Refuse(bus.CodeInvalid, text, r.ID, m.Site)
	}
	if len(wire.Encode(pinned)) > bus.MaxGrains {
		const text = "the pinned grains of %s would be larger than %d KiB; unpin some"
		return nil, wire.Refuse(bus.CodeInvalid, text, r.ID, bus.MaxGrains>>10)
	}
	return pinned, nil
}

// Members are the accepted minions at one moment, in natural order.
type Members []*Member

// Members returns a snapshot, which the caller must not change.
func (f *Fleet) Members() Members {
	if len(f.altered) == 0 {
		return f.members
	}
	// Merged rather than sorted again, since it may be asked for all the while that a large fleet enrols.
	slices.SortFunc(f.altered, batch.CompareIDs)
	rest := f.members
	merged := make(Members, 0, len(f.owners))
	for _, id := range slices.Compact(f.altered) {
		i, found := rest.search(id)
		merged = append(merged, rest[:i]...)
		rest = rest[i:]
		if found {
			rest = rest[1:]
		}
		if m := f.minions[id]; m != nil && m.member != nil {
			merged = append(merged, m.member)
		}
	}
	f.members = slices.Concat(merged, rest)
	f.altered = nil
	f.selected = nil
	return f.members
}

// Grains returns an accepted minion's grains, or nil if they are not known.
func (f *Fleet) Grains(id string) map[string]any {
	if m := f.minions[id]; m != nil && m.member != nil {
		return m.member.Decoded()
	}
	return nil
}

// SetNodegroups replaces the nodegroups by which [Fleet.Select] reads a target.
func (f *Fleet) SetNodegroups(nodegroups map[string][]string) {
	f.nodegroups = nodegroups
	f.selected = nil
}

// Select returns the members that a provider's compound target names. The caller must not change them.
func (f *Fleet) Select(text string) []string {
	members := f.Members()
	ids, known := f.selected[text]
	if known {
		return ids
	}
	t, err := target.Parse(text, target.Options{Type: "compound", Nodegroups: f.nodegroups})
	if err == nil { // A target from an earlier config may not parse.
		ids, _, _ = members.Resolve(context.Background(), Query{Target: t})
		ids = slices.DeleteFunc(ids, func(id string) bool { return members.Find(id) == nil })
	}
	if f.selected == nil {
		f.selected = map[string][]string{}
	}
	f.selected[text] = ids
	return ids
}

// setMember replaces a minion's member, or with nil removes it.
func (f *Fleet) setMember(id string, m *minion, member *Member) {
	if len(f.altered) > 2*len(f.minions) { // A minion can change its grains without end.
		f.Members()
	}
	if m.member != nil && m.member.Site == "" {
		f.direct--
	}
	if member != nil && member.Site == "" {
		f.direct++
	}
	m.member = member
	f.altered = append(f.altered, id)
	f.changed = append(f.changed, id)
}

// TakeChanged returns the minions that have been accepted or deleted, or have new grains, since the last call.
func (f *Fleet) TakeChanged() []string {
	ids := f.changed
	f.changed = nil
	return ids
}

// Member returns an accepted minion, or nil.
func (f *Fleet) Member(id string) *Member {
	if m := f.minions[id]; m != nil {
		return m.member
	}
	return nil
}

func (ms Members) search(id string) (int, bool) {
	return slices.BinarySearchFunc(ms, id, func(m *Member, id string) int { return batch.CompareIDs(m.ID, id) })
}

// Find returns the member with an id, or nil.
func (ms Members) Find(id string) *Member {
	if i, ok := ms.search(id); ok {
		return ms[i]
	}
	return nil
}

// Has reports whether a minion is accepted.
func (ms Members) Has(id string) bool { return ms.Find(id) != nil }

// Enrolled returns when a minion's key was accepted, or the zero time if it has none.
func (ms Members) Enrolled(id string) time.Time { return cmp.Or(ms.Find(id), new(Member)).enrolled }

// Grains returns a minion's grains, or nil if they are not known.
func (ms Members) Grains(id string) map[string]any {
	if m := ms.Find(id); m != nil {
		return m.Decoded()
	}
	return nil
}
