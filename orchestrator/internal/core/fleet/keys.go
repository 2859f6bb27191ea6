package fleet

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/batch/target"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/access"
	"github.com/brine/brine/orchestrator/internal/wire"
)

// keys is the stored record of an id.
type keys struct {
	Key   string       `json:"key"`
	State bus.KeyState `json:"state"`
	Since time.Time    `json:"since"`
	// Deleted is when an operator deleted this key. If its minion asks again,
	// neither auto-accept nor a token from before then lets it back in.
	Deleted time.Time      `json:"deleted,omitzero"`
	Denied  []deniedKey    `json:"denied,omitempty"`
	Pinned  map[string]any `json:"pinned,omitempty"`
	// Site is the one through which alone it may come.
	Site string `json:"site,omitempty"`
	absence
}

type deniedKey struct {
	Key   string    `json:"key"`
	Since time.Time `json:"since"`
	Site  string    `json:"site,omitempty"`
}

func fingerprint(key string) string { return bus.Fingerprint([]byte(key)) }

// set gives an id a key in a state, on somebody's word.
func (f *Fleet) set(now time.Time, by, id string, m *minion, key string, state bus.KeyState) {
	if state == bus.KeyAccepted {
		f.turn.Grant(id, access.MinionGrant(key, m.Site))
	} else if m.State == bus.KeyAccepted {
		f.turn.Grant(id, "")
	}
	f.unindex(id, m)
	switch {
	case state == bus.KeyDeleted:
		m.Deleted = now
		m.Pinned = nil
		m.Site = ""
		m.Ephemeral = 0
	case state == bus.KeyAccepted || m.Key != key:
		m.Deleted = time.Time{}
	}
	m.Key = key
	m.State = state
	m.Since = now
	m.admitted = now
	m.seen = time.Time{}
	m.absence = absence{Ephemeral: m.Ephemeral}
	m.Denied = slices.DeleteFunc(m.Denied, func(d deniedKey) bool { return d.Key == key })
	f.index(id, m)
	f.minions[id] = m
	f.records.Put(subject(keysKind, id), &m.keys)
	f.announce(now, by, id, key, state)
}

// AcceptedKeys returns the grants of the accepted minions and of the sites, by id.
func (f *Fleet) AcceptedKeys() map[string]string {
	accepted := make(map[string]string, len(f.owners))
	for key, id := range f.owners {
		accepted[id] = access.MinionGrant(key, f.minions[id].Site)
	}
	for name, s := range f.sites {
		accepted[access.SiteID(name)] = s.Key
	}
	return accepted
}

// Accepts reports whether a key is accepted for any id.
func (f *Fleet) Accepts(key string) bool { return f.owners[key] != "" }

// index adds a minion to all that is derived from its key.
func (f *Fleet) index(id string, m *minion) {
	switch m.State {
	case bus.KeyPending:
		f.pending++
	case bus.KeyAccepted:
		f.owners[m.Key] = id
		f.setMember(id, m, f.newMember(id, Facts{}, m.keys))
	default:
	}
}

// unindex undoes index, and drops what the minion has said of itself.
func (f *Fleet) unindex(id string, m *minion) {
	switch m.State {
	case bus.KeyPending:
		f.pending--
	case bus.KeyAccepted:
		delete(f.owners, m.Key)
		f.setMember(id, m, nil)
		m.agents = nil
		f.records.Delete(subject(grainsKind, id))
		if m.lastEvent != nil {
			m.lastEvent = nil
			f.records.Delete(subject(eventKind, id))
		}
	default:
	}
}

// acts are Salt's words for the states.
var acts = map[bus.KeyState]string{
	bus.KeyPending:  "pend",
	bus.KeyAccepted: "accept",
	bus.KeyRejected: "reject",
	bus.KeyDenied:   "denied",
	bus.KeyDeleted:  "delete",
}

func (f *Fleet) announce(now time.Time, by, id, key string, state bus.KeyState) {
	act := acts[state]
	f.turn.Note(now, bus.AuditEntry{User: by, Action: "keys." + act, Name: id, Detail: fingerprint(key)})
	eventID := fmt.Sprintf("auth/%s/%s/%d", id, act, now.UnixNano())
	f.emit(now, "salt/auth", eventID, bus.MinionData{ID: id, Act: act, Fingerprint: fingerprint(key)})
}

// Keys lists the keys of the ids that match a glob, or of all, in order of id.
func (f *Fleet) Keys(now time.Time, request bus.KeysRequest) ([]bus.Key, error) {
	glob, err := target.Parse(cmp.Or(request.Match, "*"), target.Options{})
	if err != nil {
		return nil, wire.Refuse(bus.CodeInvalid, "%v", err)
	}
	if _, known := acts[request.State]; !known && request.State != "" {
		const text = "state: %.40q is unknown; write pending, accepted, rejected or denied"
		return nil, wire.Refuse(bus.CodeInvalid, text, request.State)
	}
	var list []bus.Key
	add := func(id, key string, state bus.KeyState, since time.Time) {
		if state == bus.KeyDeleted || cmp.Or(request.State, state) != state {
			return
		}
		if fp := fingerprint(key); cmp.Or(request.Fingerprint, fp) == fp {
			list = append(list, bus.Key{ID: id, State: state, Fingerprint: fp, Since: bus.Time{Time: since}})
		}
	}
	candidates := f.minions
	if m := f.minions[request.Match]; m != nil { // A client may name thousands of ids, each in a request of its own.
		candidates = map[string]*minion{request.Match: m}
	}
	for id, m := range candidates {
		verdict, _ := glob.Match(id, nil) // A glob cannot fail.
		if verdict == target.Yes && now.Sub(f.LastSeen(now, id)) >= time.Duration(request.NotSeen) {
			add(id, m.Key, m.State, m.Since)
			for _, d := range m.Denied {
				add(id, d.Key, bus.KeyDenied, d.Since)
			}
		}
	}
	slices.SortStableFunc(list, func(a, b bus.Key) int { return batch.CompareIDs(a.ID, b.ID) })
	return list, nil
}

// Change puts one listed key in a new state, and reports whether that applies
// to it: only a pending key can be accepted or rejected, and any deleted.
func (f *Fleet) Change(now time.Time, by string, key bus.Key, to bus.KeyState) bool {
	m := f.minions[key.ID]
	switch {
	case key.State == bus.KeyDenied && to == bus.KeyDeleted:
		isIt := func(d deniedKey) bool { return fingerprint(d.Key) == key.Fingerprint }
		m.Denied = slices.DeleteFunc(m.Denied, isIt)
		f.records.Put(subject(keysKind, key.ID), &m.keys)
		detail := "the denied " + key.Fingerprint
		f.turn.Note(now, bus.AuditEntry{User: by, Action: "keys.delete", Name: key.ID, Detail: detail})
	case to == bus.KeyDeleted:
		f.set(now, by, key.ID, m, m.Key, to)
	case key.State == bus.KeyPending && (to == bus.KeyRejected || !f.Accepts(m.Key)):
		f.set(now, by, key.ID, m, m.Key, to)
		if to == bus.KeyAccepted {
			f.answer(m.Key, "", bus.Admission{State: to})
		}
	default:
		return false
	}
	return true
}

// Replace accepts a denied key in place of an id's accepted one, as for a machine that was installed anew.
// The id keeps its pinned grains. Its error is a refusal.
func (f *Fleet) Replace(now time.Time, by string, r bus.ReplaceRequest) (bus.Key, error) {
	m := f.minions[r.ID]
	if m == nil || m.State != bus.KeyAccepted {
		const text = "no key is accepted for %.80q, so there is none to replace; see `brine keys list`"
		return bus.Key{}, wire.Refuse(bus.CodeNoMatch, text, r.ID)
	}
	asking := slices.DeleteFunc(slices.Clone(m.Denied), func(d deniedKey) bool {
		return f.Accepts(d.Key) || r.Fingerprint != "" && r.Fingerprint != fingerprint(d.Key)
	})
	switch {
	case r.Fingerprint == fingerprint(m.Key):
		return bus.Key{}, wire.Refuse(bus.CodeTooLate, "that is the accepted key of %s already", r.ID)
	case len(asking) == 0:
		const text = "no such key has asked for the id %s; start its new minion, and see `brine keys list %[1]s`"
		return bus.Key{}, wire.Refuse(bus.CodeNoMatch, text, r.ID)
	case len(asking) > 1:
		const text = "%d keys have asked for the id %s; give --fingerprint, with the one in the new minion's log"
		return bus.Key{}, wire.Refuse(bus.CodeInvalid, text, len(asking), r.ID)
	case f.opts.Connected(r.ID, ""):
		const text = "%s is connected with its present key, so the other is another machine's; " +
			"stop one of the two, or give it another --id"
		return bus.Key{}, wire.Refuse(bus.CodeTooLate, text, r.ID)
	}
	key := asking[0].Key
	f.announce(now, by, r.ID, m.Key, bus.KeyDeleted)
	m.moveTo(asking[0].Site)
	f.set(now, by, r.ID, m, key, bus.KeyAccepted)
	f.answer(key, m.Site, bus.Admission{State: bus.KeyAccepted})
	return bus.Key{ID: r.ID, State: m.State, Fingerprint: fingerprint(key), Since: bus.Time{Time: now}}, nil
}

// HasKey reports whether an id has a key that is not deleted.
func (f *Fleet) HasKey(id string) bool {
	return f.minions[id] != nil && f.minions[id].State != bus.KeyDeleted
}

// Expel deletes an id's key, if it has one. That is written in the next turn.
func (f *Fleet) Expel(now time.Time, id string) {
	if f.HasKey(id) {
		m := f.minions[id]
		m.Denied = nil
		f.set(now, bus.FleetOwner, id, m, m.Key, bus.KeyDeleted)
	}
}

// Pending returns how many keys are pending.
func (f *Fleet) Pending() int { return f.pending }
