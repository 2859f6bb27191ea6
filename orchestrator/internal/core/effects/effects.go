// Package effects is how the parts of the core tell the leader's loop what to do.
package effects

import (
	"cmp"
	"fmt"
	"time"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/journal"
	"github.com/brine/brine/orchestrator/internal/wire"
)

// A Turn is all that one pass of the loop has decided. Nothing else in it is
// done until every write is stored.
type Turn struct {
	Writes []journal.Write
	// Format is what the journal is raised to before the writes.
	Format int
	// Audit goes before the writes, so that nothing is done without its entry.
	Audit []bus.AuditEntry
	// Access has the key that may connect as each minion or user; an empty key cuts it off.
	Access map[string]string
	// Rotated says that the masters have a new order about their CA.
	Rotated bool
	Sends   []Send
	Events  []Event
	Spans   []Span
}

// A Send is a message to publish.
type Send struct {
	Subject string
	Message any
	// Within is how long the loop may hold a ping back, to spread a large round. Other messages go at once.
	Within time.Duration
}

// An Event is an event to emit, and the user whose event it is.
type Event struct {
	Owner string
	bus.Event
}

// Write adds a record to a subject of the journal.
func (t *Turn) Write(subject string, data []byte) {
	t.Writes = append(t.Writes, journal.Write{Subject: subject, Data: data})
}

// Order sends an order to one agent of a minion or, if agent is empty, to all.
func (t *Turn) Order(minion, agent string, order bus.Order) {
	order.Versioned = cmp.Or(order.Versioned, bus.Current())
	t.Sends = append(t.Sends, Send{Subject: bus.OrderSubject(minion, agent), Message: order})
}

// Ping asks all agents of a minion to answer, as part of a round that goes out within the given time.
func (t *Turn) Ping(minion, jid string, within time.Duration) {
	t.Order(minion, "", bus.Order{Kind: bus.KindPing, Execution: bus.Execution{JID: jid}})
	t.Sends[len(t.Sends)-1].Within = within
}

// Emit emits an event, without the fields that would make it too large for a message.
func (t *Turn) Emit(owner string, event bus.Event) {
	t.Events = append(t.Events, Event{owner, wire.Fit(event)})
}

// Grant lets a key connect as a minion or a user. With an empty key, none may.
func (t *Turn) Grant(id, key string) {
	if t.Access == nil {
		t.Access = map[string]string{}
	}
	t.Access[id] = key
}

// Note adds an entry to the audit trail.
func (t *Turn) Note(now time.Time, entry bus.AuditEntry) {
	entry.Time = bus.Time{Time: now}
	entry.Detail = fmt.Sprintf("%.2000s", entry.Detail)
	t.Audit = append(t.Audit, entry)
}

// NoteRefusedStart enters in the audit trail that a job which was accepted may not start something after all.
func (t *Turn) NoteRefusedStart(now time.Time, user, jid string, why error) {
	t.Note(now, bus.AuditEntry{User: user, Action: "start", JID: jid, Refused: bus.CodeForbidden, Detail: why.Error()})
}

// Earliest returns the earliest of some times. The zero time stands for never.
func Earliest(times ...time.Time) time.Time {
	var first time.Time
	for _, t := range times {
		if first.IsZero() || !t.IsZero() && t.Before(first) {
			first = t
		}
	}
	return first
}

// Latest returns the later of two times.
func Latest(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
