package jobs

import (
	"cmp"
	"encoding/json"
	"fmt"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/core/workflows/traversal"
	"github.com/brine/brine/orchestrator/internal/wire"
)

// MaxData is the most that an event's data or a page's items take, which leaves a message room for the rest.
const MaxData = 800 << 10

// Events are derived from what is stored and nothing else, so that an event
// that is replayed or emitted again is the same to the byte.

// NewEvent returns a job's first event.
func (s *Submission) NewEvent() bus.Event {
	if s.Flow != nil {
		needs := map[string][]string{}
		for name, step := range s.Flow.Plan.Workflow.Steps {
			if len(step.Needs) > 0 {
				needs[name] = step.Needs
			}
		}
		return s.event(1, "brine/flow", bus.TopicNew, bus.FlowNewData{
			JID: s.JID, User: s.User, Flow: s.Flow.FlowInfo, Lineage: s.Lineage, Spec: s.Spec, RetryOf: s.RetryOf, Notices: s.Notices,
			Steps: list(slices.Concat(s.Flow.Plan.Workflow.Stages()...)), Needs: needs, Stamped: stamped(s.Received),
		})
	}
	counts := batch.Counts{}
	if n := len(s.Plan.Targets); n > 0 {
		counts[batch.Pending] = n
	}
	return s.event(1, "salt/job", bus.TopicNew, bus.NewData{
		JID: s.JID, Target: s.Spec.Target, TargetType: cmp.Or(s.Spec.TargetType, "glob"), Fun: s.Spec.Funs(), Arg: s.Spec.Shown(),
		User: s.User, Minions: list(s.Plan.Targets), Counts: counts, Spec: s.Spec, RetryOf: s.RetryOf,
		Lineage: s.Lineage, Notices: s.Notices, Metadata: s.metadata(), Stamped: stamped(s.Received),
	})
}

func stamped(at time.Time) bus.Stamped { return bus.Stamped{Stamp: bus.Stamp{Time: at}} }

func eventCount(c batch.Change) int {
	switch c.Kind {
	case batch.Joined, batch.Left, batch.Called, batch.Resent, batch.Doubted, batch.Cleared:
		return 0
	case batch.Advanced:
		return min(len(c.Outcome), 1)
	case batch.Done:
		return 2
	default:
		return 1
	}
}

// Events yields the events of an entry.
func (s *Submission) Events(e Entry) iter.Seq[bus.Event] {
	return func(yield func(bus.Event) bool) {
		if e.Kind == batch.Done {
			end := bus.StatusData{Status: e.Status, Reason: e.Reason, Stamped: stamped(e.At)}
			if !yield(s.event(e.Seq-1, "brine/job", string(e.Status), end)) {
				return
			}
		}
		if e.Seq > 0 {
			yield(s.lastEvent(e))
		}
	}
}

func (s *Submission) lastEvent(e Entry) bus.Event {
	stamp := stamped(e.At)
	status := func(status batch.Status) bus.StatusData {
		return bus.StatusData{Status: status, Reason: e.Reason, Obstacle: e.Obstacle, Stamped: stamp}
	}
	switch {
	case e.Kind == traversal.Begun:
		return s.event(e.Seq, "brine/flow", bus.TopicStart, stamp)
	case e.Kind == traversal.Stepped:
		step := bus.NamedStep{Name: e.Flow.Step, StepRecord: e.Flow.Record}
		return dated(e, s.event(e.Seq, "brine/flow", bus.TopicStep, bus.StepData{NamedStep: step, Stamped: stamp}))
	case e.Kind == batch.Done && s.Flow != nil:
		return s.event(e.Seq, "brine/flow", bus.TopicDone, bus.FlowDoneData{
			Status: e.Status, Reason: e.Reason, Counts: maps.Collect(maps.All(e.Flow.Record.Counts)), Unconfirmed: e.Flow.Unconfirmed, Stamped: stamp,
		})
	case e.Kind == batch.Started:
		return s.event(e.Seq, "salt/batch", bus.TopicStart, bus.BatchData{
			Available: list(e.Minions), Down: list(e.Down), Window: e.Slots,
			Counts: batch.Counts{batch.Pending: len(e.Minions) + len(e.Down)}, Metadata: s.metadata(), Stamped: stamp,
		})
	// A minion has one return event, so a late return gets it only if the minion ends without any.
	case e.Kind == batch.Returned, e.Kind == batch.Late && e.Outcome != batch.Failed && !s.Plan.OnFailure(e.Call):
		return s.returnEvent(e)
	case e.Kind == batch.Advanced, e.Kind == batch.Late:
		return s.callEvent(e)
	case e.Status == batch.StatusPaused, e.Kind == batch.Paused:
		return s.recurring(e, bus.TopicPaused, status(batch.StatusPaused))
	case e.Kind == batch.Resumed: // Its status is the queue's to say.
		return s.recurring(e, bus.TopicNotice, bus.NoticeData{Text: "resumed", Stamped: stamp})
	case e.Kind == batch.Enlisted:
		return s.event(e.Seq, "brine/job", bus.TopicNodes, bus.NodesData{Minions: e.Minions, Provider: e.Provider, Stamped: stamp})
	case e.Kind == placed:
		return s.recurring(e, string(e.Status), status(e.Status))
	case e.Kind == prioritized:
		return s.recurring(e, bus.TopicPriority, bus.PriorityData{Priority: e.Priority, Reason: e.Reason, Stamped: stamp})
	case e.Kind == batch.Stopped && e.Status == batch.StatusCanceled:
		return s.event(e.Seq, "brine/job", bus.TopicCanceling, status(batch.StatusCanceling))
	case e.Kind == batch.Stopped:
		return s.recurring(e, bus.TopicStopping, status(batch.StatusRunning))
	case e.Kind == batch.Passed, e.Kind == batch.Lingering, e.Kind == batch.Blocked, e.Kind == batch.Killed, e.Kind == traversal.Escalated, e.Kind == traversal.Failing:
		return s.recurring(e, bus.TopicNotice, bus.NoticeData{Text: e.Reason, Stamped: stamp})
	case e.Kind == batch.Resized:
		return s.recurring(e, bus.TopicResized, bus.ResizedData{Batch: e.Size, Window: e.Slots, Stamped: stamp})
	case e.Kind == batch.Done:
		return s.event(e.Seq, "salt/batch", bus.TopicDone, s.doneData(e, stamp))
	default:
		return s.recurring(e, bus.TopicOutcome, bus.OutcomeData{Minions: e.Minions, Outcome: cmp.Or(e.Outcome, batch.Running), Stamped: stamp})
	}
}

func (s *Submission) returnEvent(e Entry) bus.Event {
	id, call := e.Minions[0], s.Plan.Calls[e.From.Call]
	event := s.event(e.Seq, "salt/job", bus.TopicReturn+"/"+id, bus.ReturnData{
		ID: id, JID: s.JID, Fun: call.Fun, FunArgs: call.Shown(), Return: e.Result.Return, Cut: e.Result.Cut, Reason: e.reasonBeside(),
		Retcode: e.Result.Retcode, Success: e.Result.Retcode == 0, Outcome: e.Outcome, Late: e.Kind == batch.Late,
		User: s.User, Metadata: s.metadata(), Stamped: stamped(e.At),
	})
	if e.Result.Size > 0 {
		event.ID, event.Truncated = s.JID+"/"+bus.TopicReturn+"/"+ReturnName(id, e.From), []string{"return"}
	}
	return event
}

func (s *Submission) callEvent(e Entry) bus.Event {
	id, call, try := e.Minions[0], s.Plan.Calls[e.Call], e.Try
	if e.Overdue {
		try = e.From
	}
	data := bus.CallData{
		ID: id, Index: e.Call, OnFailure: s.Plan.OnFailure(e.Call), Late: e.Kind == batch.Late, Stamped: stamped(e.At),
		CallRecord: bus.CallRecord{
			Name: call.Name, Fun: call.Fun, RunOn: call.RunOn, Outcome: e.Outcome, Attempts: s.Plan.Runs(try), Ended: bus.Time{Time: e.At},
		},
	}
	if data.OnFailure {
		data.Index -= len(s.Plan.Calls) - s.Plan.Cleanup
	}
	if e.Result != nil {
		data.Returned = &bus.Returned{Retcode: e.Result.Retcode, Return: e.Result.Return, Cut: e.Result.Cut, Reason: e.reasonBeside()}
	}
	event := s.event(e.Seq, "brine/job", bus.TopicCall+"/"+id, data)
	event.ID = s.JID + "/" + map[bool]string{false: bus.TopicCall, true: "late"}[data.Late] + "/" + ReturnName(id, try)
	if e.Result != nil && e.Result.Size > 0 {
		event.Truncated = []string{"return"}
	}
	return event
}

// reasonBeside returns the reason of an entry with a result, unless that stands in for the return.
func (e Entry) reasonBeside() string {
	if !e.Overdue {
		return ""
	}
	return e.Reason
}

// outputEvent is not stored.
func (s *Submission) outputEvent(now time.Time, r Report) bus.Event {
	event := s.event(0, "brine/job", bus.TopicOutput+"/"+r.target(), bus.OutputData{ID: r.target(), Try: r.Try, Output: *r.Output, Stamped: stamped(now)})
	event.ID += fmt.Sprintf("/%d-%d/%t/%d", r.Call, r.Attempt, r.Output.Stderr, r.Output.To)
	return event
}

// recurring returns an event of which a job may have many.
func (s *Submission) recurring(e Entry, topic string, data any) bus.Event {
	return dated(e, s.event(e.Seq, "brine/job", topic, data))
}

// dated adds to an event's id its number, and the time, which tells it from the one with that number that a restored master has forgotten.
func dated(e Entry, event bus.Event) bus.Event {
	event.ID += fmt.Sprintf("/%d/%d", e.Seq, e.At.UnixMicro())
	return event
}

func (s *Submission) event(seq int, family, topic string, data any) bus.Event {
	return bus.Event{Tag: family + "/" + s.JID + "/" + topic, ID: s.JID + "/" + topic, Seq: seq, Data: wire.Encode(data)}
}

func (s *Submission) doneData(e Entry, stamp bus.Stamped) bus.DoneData {
	of := func(outcomes ...batch.Outcome) []string {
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
	return bus.DoneData{
		BatchData: bus.BatchData{
			Available: of(batch.OK, batch.Failed, batch.Interrupted, batch.TimedOut, batch.Skipped), Down: of(batch.Down),
			Counts: counts, Metadata: s.metadata(), Stamped: stamp,
		},
		Done: of(batch.OK, batch.Failed), Failed: of(batch.Failed), TimedOut: of(batch.TimedOut),
		Interrupted: of(batch.Interrupted), Skipped: of(batch.Skipped), Status: e.Status, Reason: e.Reason,
	}
}

func (s *Submission) metadata() map[string]any {
	metadata := make(map[string]any, len(s.Spec.Metadata)+2)
	maps.Copy(metadata, s.Spec.Metadata)
	metadata["batch_jid"], metadata["ping_jid"] = s.JID, s.PingJID
	return metadata
}

func list(ids []string) []string { return append([]string{}, ids...) }

// Fields returns the fields of an event's data.
func Fields(e bus.Event) (fields map[string]json.RawMessage) {
	_ = json.Unmarshal(e.Data, &fields) // It was made from a struct.
	return fields
}

// Fit leaves out an event's largest fields, and names them, until it fits in a message.
func Fit(e bus.Event) bus.Event {
	if len(e.Data) <= MaxData {
		return e
	}
	fields := Fields(e)
	bySize := slices.SortedFunc(maps.Keys(fields), func(a, b string) int {
		return cmp.Or(len(fields[b])-len(fields[a]), cmp.Compare(a, b))
	})
	for size := len(e.Data); size > MaxData; bySize = bySize[1:] {
		size -= len(fields[bySize[0]])
		delete(fields, bySize[0])
		e.Truncated = append(e.Truncated, bySize[0])
	}
	e.Data = wire.Encode(fields)
	return e
}
