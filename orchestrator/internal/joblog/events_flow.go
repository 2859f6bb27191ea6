package joblog

import (
	"maps"
	"slices"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/wire"
)

func (s *Submission) newFlowEvent() bus.Event {
	definition := &s.Flow.Plan.Workflow
	needs := map[string][]string{}
	for name, step := range definition.Steps {
		if len(step.Needs) > 0 {
			needs[name] = step.Needs
		}
	}
	return s.event(brineFlow, bus.TopicNew, bus.FlowNewData{
		JID:     s.JID,
		User:    s.User,
		Flow:    s.Flow.FlowInfo,
		Lineage: s.Lineage,
		Spec:    s.Spec,
		RetryOf: s.RetryOf,
		Notices: s.Notices,
		Steps:   wire.List(slices.Concat(definition.Stages()...)),
		Needs:   needs,
		Stamped: wire.Stamped(s.Received),
	})
}

func flowStartEvent(s *Submission, e Entry) bus.Event {
	return s.event(brineFlow, bus.TopicStart, e.stamp())
}

func stepEvent(s *Submission, e Entry) bus.Event {
	step := bus.NamedStep{Name: e.Flow.Step, StepRecord: e.Flow.Record}
	return s.recurring(e, brineFlow, bus.TopicStep, bus.StepData{NamedStep: step, Stamped: e.stamp()})
}

func flowDoneEvent(s *Submission, e Entry) bus.Event {
	counts := batch.Counts{}
	maps.Copy(counts, e.Flow.Record.Counts)
	return s.event(brineFlow, bus.TopicDone, bus.FlowDoneData{
		Status:      e.Status,
		Reason:      e.Reason,
		ReasonCode:  e.ReasonCode,
		Counts:      counts,
		Unconfirmed: e.Flow.Unconfirmed,
		Cleanups:    e.Cleanups,
		Stamped:     e.stamp(),
	})
}
