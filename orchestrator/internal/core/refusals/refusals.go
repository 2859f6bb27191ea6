// Package refusals puts refusals in the audit trail, at a rate at which nobody can fill the disk with them.
// What goes beyond that rate is counted, so the trail has no gap that it does not tell of.
//
// It does no I/O and reads no clock.
package refusals

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"golang.org/x/time/rate"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/core/effects"
)

// countTime is how long refusals are only counted, before their count is stored.
const countTime = time.Minute

// A budget is how many refusals of one source are stored: a burst, and then one every so often.
type budget struct {
	burst int
	every time.Duration
}

var (
	ofUser = budget{burst: 200, every: time.Second}
	// Anyone who reaches a port can use up these, so each way in has its own.
	ofStrangers = budget{burst: 50, every: 10 * time.Second}
)

// A source is a user, or else the strangers who try one action.
type source struct{ user, action string }

type tally struct {
	left *rate.Limiter
	// counted are the refusals that have not been stored.
	counted int
}

// Refusals is not safe for concurrent use.
type Refusals struct {
	turn    *effects.Turn
	tallies map[source]*tally
	due     map[source]time.Time // When each count is to be stored.
}

// New returns the part. It puts the entries in turn.
func New(turn *effects.Turn) *Refusals {
	return &Refusals{turn: turn, tallies: map[source]*tally{}, due: map[source]time.Time{}}
}

// OfUser notes that the entry's user, who has proved itself, was refused.
func (r *Refusals) OfUser(now time.Time, entry bus.AuditEntry) {
	r.note(now, source{user: entry.User}, ofUser, entry)
}

// OfStranger notes that somebody has failed to prove who they are.
func (r *Refusals) OfStranger(now time.Time, entry bus.AuditEntry) {
	entry.User = bus.FleetOwner
	entry.Refused = bus.CodeForbidden
	r.note(now, source{entry.User, entry.Action}, ofStrangers, entry)
}

func (r *Refusals) note(now time.Time, from source, b budget, entry bus.AuditEntry) {
	t := r.tallies[from]
	if t == nil {
		t = &tally{left: rate.NewLimiter(rate.Every(b.every), b.burst)}
		r.tallies[from] = t
	}
	if t.left.AllowN(now, 1) {
		r.turn.Note(now, entry)
		return
	}
	if t.counted == 0 { // This mark is stored at once, as a crash would lose the count.
		r.due[from] = now.Add(countTime)
		r.mark(now, from, 0, "refusals come too fast; those that are left out are counted, and the count follows")
	}
	t.counted += max(entry.Count, 1)
}

func (r *Refusals) mark(now time.Time, from source, count int, detail string) {
	r.turn.Note(now, bus.AuditEntry{
		User:    from.user,
		Action:  "audit.drop",
		Name:    from.action,
		Refused: bus.CodeUnavailable,
		Count:   count,
		Detail:  detail,
	})
}

// Step stores the counts that are due.
func (r *Refusals) Step(now time.Time) {
	if wakeAt := r.WakeAt(); wakeAt.IsZero() || now.Before(wakeAt) {
		return
	}
	byTime := func(a, b source) int { return r.due[a].Compare(r.due[b]) }
	for _, from := range slices.SortedFunc(maps.Keys(r.due), byTime) {
		if t := r.tallies[from]; !now.Before(r.due[from]) {
			r.mark(now, from, t.counted, fmt.Sprintf("%d refusals of the last minute are left out", t.counted))
			t.counted = 0
			delete(r.due, from)
		}
	}
}

// WakeAt returns when the next count is due, if any is.
func (r *Refusals) WakeAt() (first time.Time) {
	for _, at := range r.due {
		first = effects.Earliest(first, at)
	}
	return first
}
