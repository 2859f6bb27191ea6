package effects

import (
	"time"

	"github.com/brine/brine/batch"
)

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
