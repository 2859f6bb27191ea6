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
	"github.com/brine/brine/orchestrator/internal/core/effects"
	"github.com/brine/brine/orchestrator/internal/wire"
)

// Anyone who can reach the port can ask to enrol, so what that stores is bounded.
const (
	maxPending = 50_000
	maxDenied  = 4 // For one id.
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
}

type deniedKey struct {
	Key   string    `json:"key"`
	Since time.Time `json:"since"`
}

func fingerprint(key string) string { return bus.Fingerprint([]byte(key)) }

// Enrol decides on a key that asks for an id, and answers it.
func (f *Fleet) Enrol(now time.Time, key string, request bus.Enrolment) {
	state, reason := f.enrol(now, key, request)
	admission := bus.Admission{State: state, Reason: reason}
	if id, owned := f.owners[key]; owned && id != request.ID && f.minions[id].agent(request.Agent) != nil {
		admission.ID = id
	}
	f.admit(key, admission)
}

func (f *Fleet) admit(key string, admission bus.Admission) {
	_, answer := bus.EnrolSubjects(key)
	admission.Versioned = bus.Current()
	f.turn.Sends = append(f.turn.Sends, effects.Send{Subject: answer, Message: admission})
}

func (f *Fleet) enrol(now time.Time, key string, request bus.Enrolment) (bus.KeyState, string) {
	id := request.ID
	if err := target.CheckID(id); err != nil {
		return bus.KeyRejected, err.Error()
	}
	if owner, ok := f.owners[key]; ok && owner != id {
		return bus.KeyDenied, fmt.Sprintf("this key is minion %s's; set `id: %[1]s` to keep that id, "+
			"or run `brine keys delete %[1]s` to rename the minion, or empty its data folder if it is a clone", owner)
	}
	m := cmp.Or(f.minions[id], &minion{keys: keys{State: bus.KeyDeleted}})
	var deleted time.Time
	if m.Key == key {
		deleted = m.Deleted
	}
	hash, stored := f.checkToken(now, request.Token, deleted)
	// An invitation is for one id, so it is used up once that has had a key.
	var invited, awaited bool
	if request.Token != "" && f.opts.Invited != nil {
		invited, awaited = f.opts.Invited(id, request.Token)
	}
	valid := stored || m.Deleted.IsZero() && awaited
	switch {
	case m.Key == key && m.State == bus.KeyAccepted:
		return m.State, ""
	case m.Key == key && m.State == bus.KeyRejected:
		return m.State, fmt.Sprintf("an operator rejected it; `brine keys delete %s` lets it ask again", id)
	case m.Key != key && m.State != bus.KeyDeleted && (m.State != bus.KeyPending || !valid):
		f.deny(now, id, m, key)
		return bus.KeyDenied, fmt.Sprintf("another key has the id %s; choose another --id, or `brine keys delete %[1]s` if that machine is gone", id)
	case invited && !valid:
		return bus.KeyRejected, "this machine was made for a provider, and is no longer awaited; remove it"
	case valid || f.opts.AutoAccept && deleted.IsZero():
		if m.Key != key && m.State == bus.KeyPending { // A token outranks whoever merely asked first.
			f.deny(now, id, m, m.Key)
		}
		if stored {
			f.useToken(hash)
		}
		f.set(now, bus.FleetOwner, id, m, key, bus.KeyAccepted)
		return m.State, ""
	case m.State == bus.KeyDeleted && f.pending >= maxPending:
		return bus.KeyRejected, fmt.Sprintf("%d keys are pending already; accept or delete some, or use a token", maxPending)
	case m.State == bus.KeyDeleted:
		f.set(now, bus.FleetOwner, id, m, key, bus.KeyPending)
	}
	reason := fmt.Sprintf("check that `brine keys list` shows %s, then run `brine keys accept %s`", fingerprint(key), id)
	if request.Token != "" {
		reason = "the token is unknown, expired or used up; get a new one, or " + reason
	}
	return m.State, reason
}

func (f *Fleet) deny(now time.Time, id string, m *minion, key string) {
	if len(m.Denied) < maxDenied && !slices.ContainsFunc(m.Denied, func(d deniedKey) bool { return d.Key == key }) {
		m.Denied = append(m.Denied, deniedKey{key, now})
		f.dirty[subject(keysKind, id)] = &m.keys
		f.announce(now, bus.FleetOwner, id, key, bus.KeyDenied)
	}
}

// set gives an id a key in a state, on somebody's word.
func (f *Fleet) set(now time.Time, by, id string, m *minion, key string, state bus.KeyState) {
	if state == bus.KeyAccepted {
		f.grant(id, key)
	} else if m.State == bus.KeyAccepted {
		f.grant(id, "")
	}
	f.index(id, m, -1)
	switch {
	case state == bus.KeyDeleted:
		m.Deleted, m.Pinned = now, nil
	case state == bus.KeyAccepted || m.Key != key:
		m.Deleted = time.Time{}
	}
	m.Key, m.State, m.Since, m.admitted = key, state, now, now
	m.Denied = slices.DeleteFunc(m.Denied, func(d deniedKey) bool { return d.Key == key })
	f.index(id, m, +1)
	f.minions[id], f.dirty[subject(keysKind, id)] = m, &m.keys
	f.announce(now, by, id, key, state)
}

func (f *Fleet) grant(id, key string) {
	if f.turn.Access == nil {
		f.turn.Access = map[string]string{}
	}
	f.turn.Access[id] = key
}

// Access returns the accepted keys and the users' grants, by id.
func (f *Fleet) Access() map[string]string {
	granted := make(map[string]string, len(f.owners))
	for key, id := range f.owners {
		granted[id] = key
	}
	for name, user := range f.users {
		granted[access.GrantID(name)] = user.Grant()
	}
	return granted
}

// index adds a minion to all that is derived from its key, or with sign -1 removes it.
func (f *Fleet) index(id string, m *minion, sign int) {
	switch {
	case m.State == bus.KeyPending:
		f.pending += sign
	case m.State == bus.KeyAccepted && sign > 0:
		f.owners[m.Key] = id
		f.setMember(id, m, f.newMember(id, Facts{}, m.Pinned))
	case m.State == bus.KeyAccepted:
		delete(f.owners, m.Key)
		f.setMember(id, m, nil)
		m.agents, f.dirty[subject(grainsKind, id)] = nil, nil
	}
}

var acts = map[bus.KeyState]string{
	bus.KeyPending: "pend", bus.KeyAccepted: "accept", bus.KeyRejected: "reject", bus.KeyDenied: "denied", bus.KeyDeleted: "delete",
}

func (f *Fleet) announce(now time.Time, by, id, key string, state bus.KeyState) {
	f.turn.Note(now, bus.AuditEntry{User: by, Action: "keys." + acts[state], Name: id, Detail: fingerprint(key)})
	f.emit(now, "salt/auth", fmt.Sprintf("auth/%s/%s/%d", id, acts[state], now.UnixNano()),
		bus.MinionData{ID: id, Act: acts[state], Fingerprint: fingerprint(key)})
}

// Keys lists the keys of the ids that match a glob, or of all, in order of id.
func (f *Fleet) Keys(request bus.KeysRequest) ([]bus.Key, error) {
	glob, err := target.Parse(cmp.Or(request.Match, "*"), target.Options{})
	if err != nil {
		return nil, wire.Refuse(bus.CodeInvalid, "%v", err)
	}
	if _, known := acts[request.State]; !known && request.State != "" {
		return nil, wire.Refuse(bus.CodeInvalid, "state: %.40q is unknown; write pending, accepted, rejected or denied", request.State)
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
	for id, m := range f.minions {
		if verdict, _ := glob.Match(id, nil); verdict == target.Yes { // A glob cannot fail.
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
	_, taken := f.owners[m.Key]
	switch {
	case key.State == bus.KeyDenied && to == bus.KeyDeleted:
		m.Denied = slices.DeleteFunc(m.Denied, func(d deniedKey) bool { return fingerprint(d.Key) == key.Fingerprint })
		f.dirty[subject(keysKind, key.ID)] = &m.keys
		f.turn.Note(now, bus.AuditEntry{User: by, Action: "keys.delete", Name: key.ID, Detail: "the denied " + key.Fingerprint})
	case to == bus.KeyDeleted:
		f.set(now, by, key.ID, m, m.Key, to)
	case key.State == bus.KeyPending && (to == bus.KeyRejected || !taken):
		f.set(now, by, key.ID, m, m.Key, to)
		if to == bus.KeyAccepted {
			f.admit(m.Key, bus.Admission{State: to})
		}
	default:
		return false
	}
	return true
}

// HasKey reports whether an id has a key that is not deleted.
func (f *Fleet) HasKey(id string) bool {
	return f.minions[id] != nil && f.minions[id].State != bus.KeyDeleted
}

// Expel deletes an id's key, if it has one. That is written in the next turn.
func (f *Fleet) Expel(now time.Time, id string) {
	if m := f.minions[id]; f.HasKey(id) {
		m.Denied = nil
		f.set(now, bus.FleetOwner, id, m, m.Key, bus.KeyDeleted)
	}
}

// Pending returns how many keys are pending.
func (f *Fleet) Pending() int { return f.pending }
