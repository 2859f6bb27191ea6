package jobs

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/turn"
)

// MaxData is the most that an event's data or a page's items take, which leaves a message room for the rest.
const MaxData = 800 << 10

// Events are derived from what is stored and nothing else, so that an event
// that is replayed or emitted again is the same to the byte.

// NewEvent returns a job's first event.
func (s *Submission) NewEvent() bus.Event {
	return s.event(1, "salt/job", bus.TopicNew, bus.NewData{
		JID: s.JID, Target: s.Spec.Target, TargetType: cmp.Or(s.Spec.TargetType, "glob"), Fun: s.Spec.Fun, Arg: s.Spec.Shown(),
		User: s.User, Minions: s.Plan.Targets, Counts: batch.Counts{batch.Pending: len(s.Plan.Targets)}, Spec: s.Spec,
		Notices: s.Notices, Metadata: s.metadata(), Stamped: bus.Stamped{Stamp: bus.Stamp{Time: s.Received}},
	})
}

func hasEvent(c batch.Change) bool {
	switch c.Kind {
	case batch.Started, batch.Dispatched, batch.Adopted, batch.Returned, batch.Ended, batch.Late, batch.Paused, batch.Resumed, batch.Done:
		return true
	default:
		return c.Status == batch.StatusCanceled
	}
}

// Event returns the event of an entry that has a Seq.
func (s *Submission) Event(e Entry) bus.Event {
	stamp := bus.Stamped{Stamp: bus.Stamp{Time: e.At}}
	switch e.Kind {
	case batch.Started:
		return s.event(e.Seq, "salt/batch", bus.TopicStart, bus.BatchData{
			Available: list(e.Minions), Down: list(e.Down), Window: e.Slots,
			Counts: batch.Counts{batch.Pending: len(e.Minions) + len(e.Down)}, Metadata: s.metadata(), Stamped: stamp,
		})
	case batch.Returned, batch.Late:
		event := s.event(e.Seq, "salt/job", bus.TopicReturn+"/"+e.Minions[0], bus.ReturnData{
			ID: e.Minions[0], JID: s.JID, Fun: s.Spec.Fun, FunArgs: s.Spec.Shown(), Return: e.Result.Return,
			Retcode: e.Result.Retcode, Success: e.Result.Retcode == 0, Outcome: e.Outcome, Late: e.Kind == batch.Late,
			User: s.User, Metadata: s.metadata(), Stamped: stamp,
		})
		if e.Result.Size > 0 {
			event.Truncated = []string{"return"}
		}
		return event
	case batch.Stopped:
		return s.event(e.Seq, "brine/job", bus.TopicCanceling, bus.StatusData{Status: batch.StatusCanceling, Reason: e.Reason, Stamped: stamp})
	case batch.Paused:
		return s.recurring(e, bus.TopicPaused, bus.StatusData{Status: batch.StatusPaused, Reason: e.Reason, Stamped: stamp})
	case batch.Resumed:
		return s.recurring(e, bus.TopicRunning, bus.StatusData{Status: batch.StatusRunning, Stamped: stamp})
	case batch.Done:
		return s.event(e.Seq, "salt/batch", bus.TopicDone, s.doneData(e, stamp))
	default:
		return s.recurring(e, bus.TopicOutcome, bus.OutcomeData{Minions: e.Minions, Outcome: cmp.Or(e.Outcome, batch.Running), Stamped: stamp})
	}
}

// recurring returns an event of which a job may have many. The time in its id
// tells it from the event with this number that a restored master has forgotten.
func (s *Submission) recurring(e Entry, topic string, data any) bus.Event {
	event := s.event(e.Seq, "brine/job", topic, data)
	event.ID += fmt.Sprintf("/%d/%d", e.Seq, e.At.UnixMicro())
	return event
}

func (s *Submission) event(seq int, family, topic string, data any) bus.Event {
	return bus.Event{Tag: family + "/" + s.JID + "/" + topic, ID: s.JID + "/" + topic, Seq: seq, Data: turn.Encode(data)}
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
	e.Data = turn.Encode(fields)
	return e
}
