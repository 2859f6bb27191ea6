package batches

import (
	"fmt"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/orchestrator/internal/core/effects"
	"github.com/brine/brine/orchestrator/internal/joblog"
)

func endsTry(e joblog.Entry) bool {
	return e.Kind == batch.Advanced || e.Kind == batch.Returned || e.Kind == batch.Ended
}

// noteSent keeps when each try was sent, from the log, so that a span may have begun under another leader.
func (r *runner) noteSent(e joblog.Entry) {
	if r.sent == nil {
		return
	}
	for _, id := range e.Minions {
		if endsTry(e) {
			delete(r.sent, id)
		} else if e.Kind == batch.Dispatched || e.Kind == batch.Called {
			r.sent[id] = e.At
		}
	}
}

// endCallSpans adds the spans of the tries that end with a new entry.
func (r *runner) endCallSpans(e joblog.Entry) {
	if r.sent == nil || !endsTry(e) {
		return
	}
	for _, id := range e.Minions {
		sentAt, wasSent := r.sent[id]
		if !wasSent {
			continue
		}
		span := r.job.Span(effects.OfCall, fmt.Sprint(r.job.JID, "/", id, "/", e.Try), e.At)
		span.Start = sentAt
		span.Minion = id
		span.Name = r.job.Plan.Calls[e.Call].Fun
		span.Status = string(e.Outcome)
		span.Failed = e.Outcome != "" && e.Outcome != batch.OK && e.Outcome != batch.Skipped
		r.batches.turn.Spans = append(r.batches.turn.Spans, span)
	}
}
