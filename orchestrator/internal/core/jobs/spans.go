package jobs

import (
	"cmp"
	"fmt"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/core/effects"
	"github.com/brine/brine/orchestrator/internal/core/queue"
)

// A span is made only when it ends, from what is stored, so it may have begun under another leader.

func (s *Submission) root() string { return cmp.Or(s.Root, s.JID) }

func endsTry(e Entry) bool {
	return e.Kind == batch.Advanced || e.Kind == batch.Returned || e.Kind == batch.Ended
}

func (j *job) noteSent(e Entry) {
	for i := 0; j.sent != nil && i < len(e.Minions); i++ {
		if endsTry(e) {
			delete(j.sent, e.Minions[i])
		} else if e.Kind == batch.Dispatched || e.Kind == batch.Called {
			j.sent[e.Minions[i]] = e.At
		}
	}
}

// endSpans adds the spans that end with a new entry, which the job has not noted yet.
func (b *Board) endSpans(j *job, e Entry) {
	span := effects.Span{Root: j.root(), Parent: j.JID, Start: j.Received, End: e.At, JID: j.JID, User: j.User, Step: j.Step}
	switch {
	case e.Kind == placed && e.State == queue.Admitted && !j.holds:
		if span.Kind, span.ID = effects.OfWait, j.JID+"/queue"; j.Plan.NotBefore.After(span.Start) {
			span.Start = earliest(j.Plan.NotBefore, e.At)
		}
		b.turn.Spans = append(b.turn.Spans, span)
	case e.Kind == batch.Done:
		span.Kind, span.ID, span.Parent, span.Status, span.Failed = effects.OfBatch, j.JID, j.Parent, string(e.Status), e.Status == batch.StatusError
		if j.flow != nil {
			span.Kind, span.Name = effects.OfWorkflow, j.Flow.Name
		} else {
			span.Name, span.Counts = j.What(), j.window.Counts()
		}
		b.turn.Spans = append(b.turn.Spans, span)
	case endsTry(e) && j.sent != nil:
		for _, id := range e.Minions {
			if sent, was := j.sent[id]; was {
				span.Kind, span.ID, span.Start, span.Minion = effects.OfCall, fmt.Sprint(j.JID, "/", id, "/", e.Try), sent, id
				span.Name, span.Status, span.Failed = j.Plan.Calls[e.Call].Fun, string(e.Outcome), e.Outcome != "" && e.Outcome != batch.OK && e.Outcome != batch.Skipped
				b.turn.Spans = append(b.turn.Spans, span)
			}
		}
	}
}

func (b *Board) endRequestSpan(loan bus.Loan) {
	span := effects.Span{
		Kind: effects.OfRequest, Root: loan.ID, ID: loan.ID + "/nodes", Start: loan.Requested.Time, End: loan.Completed.Time,
		Name: loan.Request.String(), Status: string(loan.State), Failed: loan.State == bus.LoanFailed, User: loan.Requestor, Step: loan.Step,
	}
	if j := b.live[loan.ID]; j != nil {
		span.Root, span.Parent, span.JID = j.root(), j.JID, j.JID
	}
	b.turn.Spans = append(b.turn.Spans, span)
}
