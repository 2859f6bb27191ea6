// Package fleet knows the minions: their keys, their grains, and who is there.
//
// It does no I/O and reads no clock. One goroutine owns a [Fleet], tells it
// what happens, and calls [Fleet.Step] before it carries out the turn.
package fleet

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/access"
	"github.com/brine/brine/orchestrator/internal/core/effects"
	"github.com/brine/brine/orchestrator/internal/journal"
	"github.com/brine/brine/orchestrator/internal/wire"
)

// Subjects matches all that a fleet stores, and KeySubjects the part that [ReadAccess] reads.
const (
	Subjects    = "fleet.>"
	KeySubjects = "fleet." + keysKind + ".*"
)

// The kinds of record, each the second token of its subject. An empty record is a deleted one.
const (
	keysKind    = "keys"
	grainsKind  = "grains"
	tokenKind   = "token"
	keyringKind = "keyring"
)

// Options are a fleet's settings.
type Options struct {
	AutoAccept bool
	// Grace is how long minions are expected back after a master has started or was lost.
	Grace time.Duration
	// Connected reports whether an agent of a minion, or with none named any, is subscribed right now.
	Connected func(id, agent string) bool
	// Masters returns how many masters are connected. It falls no later than their minions vanish.
	Masters func() int
	// Invited reports whether a secret is the token of a machine that a provider made under an id, and whether that is still to join.
	Invited    func(id, secret string) (invited, awaited bool)
	Nodegroups map[string][]string
	// Trusted are the grains that count only where they are pinned.
	Trusted []string
}

// A Fleet is not safe for concurrent use.
type Fleet struct {
	opts Options
	turn *effects.Turn

	minions  map[string]*minion
	owners   map[string]string // The id of each accepted key.
	pending  int
	tokens   map[string]*token // By the hash of the secret.
	users    map[string]access.User
	keyrings map[string]keyring // By user.
	holders  map[string]string  // The user of each pass, by its hash.
	members  Members
	selected map[string][]string // What targets name among members.
	altered  []string            // Ids for which members is out of date.
	suspects map[string]bool     // Ids that may have a clone.

	stored map[string]bool // Subjects that have a record.
	dirty  map[string]any  // Records to be written, by subject.

	masters  int
	graces   []time.Time // When each began, oldest first. Of those that have ended, only the last is kept.
	nextRoll time.Time
}

type minion struct {
	keys
	member   *Member // Nil unless it is accepted.
	agents   []*agent
	admitted time.Time // When this leader accepted it.
}

// New returns an empty fleet that puts what it decides in t.
func New(opts Options, t *effects.Turn) *Fleet {
	return &Fleet{
		opts: opts, turn: t, minions: map[string]*minion{}, owners: map[string]string{}, users: map[string]access.User{},
		tokens: map[string]*token{}, keyrings: map[string]keyring{}, holders: map[string]string{}, stored: map[string]bool{}, dirty: map[string]any{},
	}
}

func subject(kind, name string) string { return "fleet." + kind + "." + bus.Escape(name) }

func parseSubject(s string) (kind, name string) {
	kind, name, _ = strings.Cut(strings.TrimPrefix(s, "fleet."), ".")
	return kind, bus.Unescape(name)
}

// Load rebuilds the fleet from its records, in any order.
func (f *Fleet) Load(records []journal.Record) error {
	facts := map[string]*Facts{}
	for _, r := range records {
		if f.stored[r.Subject] = true; len(r.Data) == 0 {
			continue
		}
		var err error
		kind, name := parseSubject(r.Subject)
		switch user, ofUser := access.GrantName(name); {
		case kind == keysKind && ofUser:
			f.users[user], err = readUser(r.Data)
		case kind == keysKind:
			f.minions[name] = new(minion)
			err = bus.Decode(r.Data, &f.minions[name].keys)
		case kind == grainsKind:
			facts[name] = new(Facts)
			err = bus.Decode(r.Data, facts[name])
		case kind == tokenKind:
			f.tokens[name] = new(token)
			err = bus.Decode(r.Data, f.tokens[name])
		case kind == keyringKind:
			var ring keyring
			err = bus.Decode(r.Data, &ring)
			f.indexKeyring(name, ring)
		}
		if err != nil {
			return fmt.Errorf("record %s: %w", r.Subject, err)
		}
	}
	for id, m := range f.minions {
		f.index(id, m, +1)
		if known := facts[id]; m.member != nil && known != nil && known.Key == m.Key {
			f.setMember(id, m, f.newMember(id, *known, m.Pinned))
		}
	}
	return nil
}

// ReadAccess returns what a record of [KeySubjects] grants: a minion's id and its accepted key, or a user's and its grant, if it has one.
func ReadAccess(r journal.Record) (id, key string, err error) {
	_, id = parseSubject(r.Subject)
	if _, ofUser := access.GrantName(id); ofUser && len(r.Data) > 0 {
		user, err := readUser(r.Data)
		return id, user.Grant(), err
	}
	var k keys
	if len(r.Data) > 0 {
		err = bus.Decode(r.Data, &k)
	}
	if k.State != bus.KeyAccepted {
		return id, "", err
	}
	return id, k.Key, err
}

// Step adds the fleet's writes to the turn, and returns when to step again, if ever.
func (f *Fleet) Step(now time.Time) time.Time {
	// In reverse, so that a crash cannot keep an accepted key and lose its token's use.
	for _, s := range slices.Backward(slices.Sorted(maps.Keys(f.dirty))) {
		w := journal.Write{Subject: s, Replace: f.stored[s]}
		if value := f.dirty[s]; value != nil {
			w.Data = wire.Encode(value)
		}
		f.turn.Writes, f.stored[s] = append(f.turn.Writes, w), true
	}
	if len(f.dirty) > 0 { // Clearing it would keep its size, and every later step would pay for that.
		f.dirty = map[string]any{}
	}
	f.countMasters(now)
	return f.callRoll(now)
}

func (f *Fleet) emit(now time.Time, tag, id string, data bus.MinionData) {
	data.Stamp = bus.Stamp{Time: now}
	f.turn.Events = append(f.turn.Events, effects.Event{Owner: bus.FleetOwner, Event: bus.Event{Tag: tag, ID: id, Data: wire.Encode(data)}})
}
