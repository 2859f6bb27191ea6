package joblog

import (
	"cmp"
	"slices"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/wire"
)

func (s *Submission) newBatchEvent() bus.Event {
	counts := batch.Counts{}
	if n := len(s.Plan.Targets); n > 0 {
		counts[batch.Pending] = n
	}
	return s.event(saltJob, bus.TopicNew, bus.NewData{
		JID:        s.JID,
		Target:     s.Spec.Target,
		TargetType: cmp.Or(s.Spec.TargetType, "glob"),
		Fun:        s.Spec.Funs(),
		Arg:        s.Spec.Shown(),
		User:       s.User,
		Minions:    wire.List(s.Plan.Targets),
		Counts:     counts,
		Spec:       s.Spec,
		RetryOf:    s.RetryOf,
		Lineage:    s.Lineage,
		Notices:    s.Notices,
		Metadata:   s.Metadata(),
		Stamped:    wire.Stamped(s.Received),
	})
}

func nodesEvent(s *Submission, e Entry) bus.Event {
	data := bus.NodesData{Minions: e.Minions, Provider: e.Provider, Stamped: e.stamp()}
	return s.event(brineJob, bus.TopicNodes, data)
}

func batchStartEvent(s *Submission, e Entry) bus.Event {
	return s.event(saltBatch, bus.TopicStart, bus.BatchData{
		Available: wire.List(e.Minions),
		Down:      wire.List(e.Down),
		Window:    e.Slots,
		Counts:    batch.Counts{batch.Pending: len(e.Minions) + len(e.Down)},
		Metadata:  s.Metadata(),
		Stamped:   e.stamp(),
	})
}

func passedEvent(s *Submission, e Entry) bus.Event {
	if e.Status == batch.StatusPaused {
		return pausedEvent(s, e)
	}
	return noticeEvent(s, e)
}

func resizedEvent(s *Submission, e Entry) bus.Event {
	data := bus.ResizedData{Batch: e.Size, Window: e.Slots, User: e.By, Stamped: e.stamp()}
	return s.recurring(e, brineJob, bus.TopicResized, data)
}

// outcomeEvent tells of minions that have taken a slot, or have ended without a return.
func outcomeEvent(s *Submission, e Entry) bus.Event {
	data := bus.OutcomeData{Minions: e.Minions, Outcome: cmp.Or(e.Outcome, batch.Running), Stamped: e.stamp()}
	return s.recurring(e, brineJob, bus.TopicOutcome, data)
}

// lateEvent is a minion's one return event only if the minion has ended without any.
func lateEvent(s *Submission, e Entry) bus.Event {
	if e.Outcome == batch.Failed || s.Plan.OnFailure(e.Call) {
		return callEvent(s, e)
	}
	return returnEvent(s, e)
}

func returnEvent(s *Submission, e Entry) bus.Event {
	id := e.Minions[0]
	call := s.Plan.Calls[e.From.Call]
	event := s.event(saltJob, bus.TopicReturn+"/"+id, &bus.ReturnData{
		ID:         id,
		JID:        s.JID,
		Fun:        call.Fun,
		FunArgs:    call.Shown(),
		Return:     e.Result.Return,
		Changed:    e.Result.Changed,
		Cut:        e.Result.Cut,
		Reason:     e.reasonBeside().Text,
		ReasonCode: e.reasonBeside().Code,
		Retcode:    e.Result.Retcode,
		Success:    e.Result.Retcode == 0,
		Outcome:    e.Outcome,
		Late:       e.Kind == batch.Late,
		Recovered:  e.Recovered,
		User:       s.User,
		Metadata:   s.Metadata(),
		Stamped:    e.stamp(),
	})
	if e.Result.Size > 0 {
		event.ID = s.JID + "/" + bus.TopicReturn + "/" + ReturnName(id, e.From)
		event = wire.LeaveOut(event, "return", e.Result.Size)
	}
	return event
}

func callEvent(s *Submission, e Entry) bus.Event {
	id := e.Minions[0]
	call := s.Plan.Calls[e.Call]
	try := e.Try
	if e.Overdue {
		try = e.From
	}
	data := bus.CallData{
		ID:        id,
		Index:     e.Call,
		OnFailure: s.Plan.OnFailure(e.Call),
		Late:      e.Kind == batch.Late,
		Stamped:   e.stamp(),
		CallRecord: bus.CallRecord{
			Name:     call.Name,
			Fun:      call.Fun,
			RunOn:    call.RunOn,
			Cleanup:  s.Plan.IsCleanup(e.Call),
			Outcome:  e.Outcome,
			Attempts: s.Plan.Runs(try),
			Ended:    bus.Time{Time: e.At},
		},
	}
	if e.Outcome == batch.Skipped {
		data.Attempts = 0
	}
	if data.OnFailure {
		data.Index -= len(s.Plan.Calls) - s.Plan.Cleanup
	}
	if e.Result != nil {
		data.Returned = &bus.Returned{
			Retcode:    e.Result.Retcode,
			Return:     e.Result.Return,
			Changed:    e.Result.Changed,
			Cut:        e.Result.Cut,
			Reason:     e.reasonBeside().Text,
			ReasonCode: e.reasonBeside().Code,
		}
	}
	idTopic := bus.TopicCall
	if data.Late {
		idTopic = "late"
	}
	event := s.event(brineJob, bus.TopicCall+"/"+id, data)
	event.ID = s.JID + "/" + idTopic + "/" + ReturnName(id, try)
	if e.Result != nil && e.Result.Size > 0 {
		event = wire.LeaveOut(event, "return", e.Result.Size)
	}
	return event
}

// reasonBeside returns the reason of an entry with a result, unless the reason stands in for the return.
func (e Entry) reasonBeside() batch.Reason {
	if !e.Overdue {
		return batch.Reason{}
	}
	return batch.Reason{Code: batch.ReasonSlotDeadline, Text: e.Reason}
}

func batchDoneEvent(s *Submission, e Entry) bus.Event {
	with := func(outcomes ...batch.Outcome) []string {
		ids := []string{}
		for _, outcome := range outcomes {
			ids = append(ids, e.Outcomes[outcome]...)
		}
		slices.SortFunc(ids, batch.CompareIDs)
		return ids
	}
	counts := batch.Counts{}
	for outcome, ids := range e.Outcomes {
		counts[outcome] = len(ids)
	}
	return s.event(saltBatch, bus.TopicDone, bus.DoneData{
		BatchData: bus.BatchData{
			Available: with(batch.OK, batch.Failed, batch.Interrupted, batch.TimedOut, batch.Skipped),
			Down:      with(batch.Down),
			Counts:    counts,
			Metadata:  s.Metadata(),
			Stamped:   e.stamp(),
		},
		Done:        with(batch.OK, batch.Failed),
		Failed:      with(batch.Failed),
		TimedOut:    with(batch.TimedOut),
		Interrupted: with(batch.Interrupted),
		Skipped:     with(batch.Skipped),
		Held:        with(batch.Held),
		Cleanups:    e.Cleanups,
		Changed:     e.Changed,
		Status:      e.Status,
		Reason:      e.Reason,
		ReasonCode:  e.ReasonCode,
	})
}
