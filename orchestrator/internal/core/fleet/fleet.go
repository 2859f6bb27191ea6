// Package fleet knows the minions: their keys, their grains, and who is there.
//
// It does no I/O and reads no clock. One goroutine owns a [Fleet], tells it
// what happens, and calls [Fleet.Step] before it carries out the turn.
package fleet

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/time/rate"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/access"
	"github.com/brine/brine/orchestrator/internal/core/effects"
	"github.com/brine/brine/orchestrator/internal/journal"
	"github.com/brine/brine/orchestrator/internal/uplink"
	"github.com/brine/brine/orchestrator/internal/wire"
)

// Subjects matches all that the fleet stores, and KeySubjects the part that [ReadKey] reads.
// The users have subjects among both.
const (
	Subjects    = "fleet.>"
	KeySubjects = "fleet." + keysKind + ".*"
)

// The kinds of record, each the second token of its subject. An empty record is a deleted one.
const (
	keysKind   = "keys"
	grainsKind = "grains"
	tokenKind  = "token"
	eventKind  = "event"
)

// Options are a fleet's settings.
type Options struct {
	AutoAccept bool
	// Grace is how long minions are expected back after a master has started or was lost.
	Grace time.Duration
	// GracePace, if set, lengthens that to so much for each minion that has no site.
	GracePace time.Duration
	// Linked reports whether a relay's link stands. That ends no later than its minions vanish.
	Linked func(uplink.Link) bool
	// Connected reports whether an agent of a minion, or with none named any, is subscribed right now.
	Connected func(id, agent string) bool
	// Masters returns how many masters are connected. It falls no later than their minions vanish.
	Masters func() int
	// Invited reports whether a secret is the token of a machine that a provider
	// made under an id, and whether that machine is still to join.
	Invited func(id, secret string) (invited, awaited bool)
	// Trusted are the grains that count only where they are pinned.
	Trusted []string
	// Refused is told of a token that was used for an id which it is not for.
	Refused func(now time.Time, entry bus.AuditEntry)
}

// A Fleet is not safe for concurrent use.
type Fleet struct {
	opts    Options
	turn    *effects.Turn
	records effects.Records

	minions map[string]*minion
	owners  map[string]string // The id of each accepted key.
	pending int
	direct  int // How many of the accepted have no site.
	sites   map[string]*site
	tokens  joinTokens

	nodegroups map[string][]string
	members    Members
	selected   map[string][]string // What targets name among members.
	altered    []string            // Ids for which members is out of date.
	changed    []string            // Ids whose member has changed since [Fleet.TakeChanged].
	suspects   map[string]bool     // Ids that may have a clone.

	serial int64   // That of the last event.
	events []Event // Of the turn.

	masters      int
	grace        grace
	nextRollCall time.Time // The first of any site's, or of the rest.

	surveyed       time.Time
	surveyInterval time.Duration // Since then.
	expiry         expiry
}

type minion struct {
	keys
	member   *Member // Nil unless it is accepted.
	agents   []*agent
	admitted time.Time // When this leader accepted it.
	silent   bool      // It has failed to answer, and has said nothing since.
	seen     time.Time // When a survey first found it away. It is stored as LastSeen once it is no longer expected.

	lastEvent   *Event // The last of its own.
	eventBudget *rate.Limiter
}

// New returns an empty fleet that puts what it decides in turn.
func New(opts Options, turn *effects.Turn) *Fleet {
	f := &Fleet{opts: opts, turn: turn, minions: map[string]*minion{}, owners: map[string]string{}}
	f.sites = map[string]*site{}
	f.tokens = joinTokens{byHash: map[string]*token{}, records: &f.records}
	return f
}

// IsKeySubject reports whether a subject is among [KeySubjects].
func IsKeySubject(s string) bool { return strings.HasPrefix(s, subject(keysKind, "")) }

func subject(kind, name string) string { return "fleet." + kind + "." + bus.Escape(name) }

func parseSubject(s string) (kind, name string) {
	kind, name, _ = strings.Cut(strings.TrimPrefix(s, "fleet."), ".")
	return kind, bus.Unescape(name)
}

// Load takes the records that are its own from those of [Subjects], in any order.
func (f *Fleet) Load(records []journal.Record) error {
	told := told{facts: map[string]*Facts{}, events: map[string]*Event{}}
	for _, record := range records {
		if err := f.load(record, told); err != nil {
			return fmt.Errorf("record %s: %w", record.Subject, err)
		}
	}
	for id, m := range f.minions {
		f.index(id, m)
		m.lastEvent = told.events[id]
		if known := told.facts[id]; m.member != nil && known != nil && known.Key == m.Key {
			f.setMember(id, m, f.newMember(id, *known, m.keys))
		}
	}
	return nil
}

// told has the records of what minions have said, by id, until all the keys have been read.
type told struct {
	facts  map[string]*Facts
	events map[string]*Event
}

func (f *Fleet) load(record journal.Record, told told) error {
	kind, name := parseSubject(record.Subject)
	_, ofUser := access.GrantName(name)
	if ofUser || !slices.Contains([]string{keysKind, grainsKind, tokenKind, eventKind}, kind) {
		return nil
	}
	f.records.Found(record.Subject, record.Data)
	if len(record.Data) == 0 {
		return nil
	}
	if name, isSite := access.SiteName(name); isSite {
		f.sites[name] = new(site)
		return bus.Decode(record.Data, f.sites[name])
	}
	switch kind {
	case keysKind:
		f.minions[name] = new(minion)
		return bus.Decode(record.Data, &f.minions[name].keys)
	case grainsKind:
		told.facts[name] = new(Facts)
		return bus.Decode(record.Data, told.facts[name])
	case eventKind:
		told.events[name] = new(Event)
		return bus.Decode(record.Data, told.events[name])
	default:
		f.tokens.byHash[name] = new(token)
		return bus.Decode(record.Data, f.tokens.byHash[name])
	}
}

// ReadKey returns the id in a minion's or a site's record of [KeySubjects], and its grant if it is accepted.
func ReadKey(record journal.Record) (id, key string, err error) {
	_, id = parseSubject(record.Subject)
	var stored keys
	if len(record.Data) > 0 {
		err = bus.Decode(record.Data, &stored)
	}
	if stored.State != bus.KeyAccepted {
		return id, "", err
	}
	return id, access.MinionGrant(stored.Key, stored.Site), err
}

// Step adds the fleet's writes and pings to the turn.
func (f *Fleet) Step(now time.Time) {
	f.records.Flush(f.turn) // Tokens come first, so a crash cannot keep an accepted key and lose its token's use.
	f.countMasters(now)
	f.callRoll(now)
}

// Expire drops the tokens that have expired, and the keys that were deleted before a time.
// A deleted key stays for as long as a token from before its deletion could let it back in.
func (f *Fleet) Expire(now, deletedBefore time.Time) {
	f.tokens.expire(now)
	for _, t := range f.tokens.byHash {
		deletedBefore = effects.Earliest(deletedBefore, t.Created)
	}
	for id, m := range f.minions {
		if m.State == bus.KeyDeleted && len(m.Denied) == 0 && m.Since.Before(deletedBefore) {
			delete(f.minions, id)
			f.records.Delete(subject(keysKind, id))
		}
	}
}

// TakeDeleted is [effects.Records.TakeDeleted] for the fleet's subjects.
func (f *Fleet) TakeDeleted() []string { return f.records.TakeDeleted() }

// WakeAt returns when to step again, if ever.
func (f *Fleet) WakeAt() time.Time { return f.nextRollCall }

func (f *Fleet) emit(now time.Time, tag, id string, data bus.MinionData) {
	data.Stamp = bus.Stamp{Time: now}
	f.turn.Emit(bus.FleetOwner, bus.Event{Tag: tag, ID: id, Data: wire.Encode(data)})
}
