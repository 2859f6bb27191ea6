package jobs

import (
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/orchestrator/internal/core/effects"
	"github.com/brine/brine/orchestrator/internal/core/queue"
	"github.com/brine/brine/orchestrator/internal/joblog"
)

// A span is made only when it ends, from what is stored, so it may have begun under another leader.

// Span returns a span that is part of the job, and lasts from the job's submission until a time.
func (j *Job) Span(kind effects.SpanKind, id string, end time.Time) effects.Span {
	return effects.Span{
		Kind:   kind,
		Root:   j.RootJID(),
		ID:     id,
		Parent: j.JID,
		Start:  j.Received,
		End:    end,
		JID:    j.JID,
		User:   j.User,
		Step:   j.Step,
	}
}

// endSpan adds the span that ends with a new entry, if any. The job has not applied that entry yet.
func (t *Table) endSpan(j *Job, e joblog.Entry) {
	switch {
	case j.Gate != "":
	case e.Kind == joblog.Placed && e.State == queue.Admitted && !j.HoldsLocks():
		t.turn.Spans = append(t.turn.Spans, j.waitSpan(e.At))
	case e.Kind == batch.Done:
		t.turn.Spans = append(t.turn.Spans, j.wholeSpan(e))
	}
}

func (j *Job) waitSpan(admitted time.Time) effects.Span {
	span := j.Span(effects.OfWait, j.JID+"/queue", admitted)
	if j.Plan.NotBefore.After(span.Start) {
		span.Start = effects.Earliest(j.Plan.NotBefore, admitted)
	}
	return span
}

func (j *Job) wholeSpan(done joblog.Entry) effects.Span {
	span := j.Span(effects.OfBatch, j.JID, done.At)
	span.Parent = j.Parent
	span.Status = string(done.Status)
	span.Failed = done.Status == batch.StatusError
	if j.Flow != nil {
		span.Kind = effects.OfWorkflow
		span.Name = j.Flow.Name
		return span
	}
	span.Name = j.What()
	span.Counts = j.Runner.Counts()
	return span
}
