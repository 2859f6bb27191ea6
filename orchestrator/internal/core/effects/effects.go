// Package effects is how the master's pure parts tell its loop what to do.
package effects

import (
	"fmt"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/journal"
)

// A Turn is all that one pass of the loop has decided. Nothing else in it is
// done until every write is stored.
type Turn struct {
	Writes []journal.Write
	// Format is what the journal is raised to before the writes.
	Format int
	// Audit goes before the writes, so that nothing is done without its entry.
	Audit []bus.AuditEntry
	// Access has the key that may connect as each minion or user; an empty one cuts it off.
	Access map[string]string
	Sends  []Send
	Events []Event
	Spans  []Span
}

// A Span is a piece of work that has ended. Metrics and traces are both made of these.
type Span struct {
	Kind SpanKind
	// Root is the jid of the outermost job. ID is unique, and Parent is that of the span which it is part of, if any.
	Root, ID, Parent string
	Start, End       time.Time
	// Name is what it ran or asked for, and Status a job's status, a call's outcome or a request's state.
	Name, Status            string
	Failed                  bool
	JID, User, Step, Minion string
	Counts                  batch.Counts // Of a batch.
}

// A SpanKind is what a span is of.
type SpanKind string

// The kinds of span.
const (
	OfWorkflow SpanKind = "workflow"
	OfBatch    SpanKind = "batch"
	OfWait     SpanKind = "queue" // A job's wait for its locks and its first place.
	OfCall     SpanKind = "call"
	OfRequest  SpanKind = "nodes"
)

// A Send is a message to publish.
type Send struct {
	Subject string
	Message any
}

// An Event is one to emit.
type Event struct {
	Owner string
	bus.Event
}

// Order sends an order to one agent of a minion or, if agent is empty, to all.
func (t *Turn) Order(minion, agent string, order bus.Order) {
	order.Versioned = bus.Current()
	t.Sends = append(t.Sends, Send{bus.OrderSubject(minion, agent), order})
}

// Note adds an entry to the audit trail.
func (t *Turn) Note(now time.Time, entry bus.AuditEntry) {
	entry.Time, entry.Detail = bus.Time{Time: now}, fmt.Sprintf("%.2000s", entry.Detail)
	t.Audit = append(t.Audit, entry)
}
