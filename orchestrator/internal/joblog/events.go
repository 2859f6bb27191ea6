package joblog

import (
	"fmt"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/wire"
)

// The events that batches and workflows share.

// What a tag has before the jid.
const (
	saltJob   = "salt/job"
	saltBatch = "salt/batch"
	brineJob  = "brine/job"
	brineFlow = "brine/flow"
)

func (s *Submission) event(family, topic string, data any) bus.Event {
	id := s.JID + "/" + topic
	return bus.Event{Tag: family + "/" + id, ID: id, Data: wire.Encode(data)}
}

// LiveEvent returns an event that is only for those who watch the job now. It is not stored, and has no number.
func (s *Submission) LiveEvent(topic string, data any) bus.Event {
	return s.event(brineJob, topic, data)
}

// recurring returns an event of which a job may have many. Its id has its number, and also its time,
// which tells it from an event with that number that a restored master has forgotten.
func (s *Submission) recurring(e Entry, family, topic string, data any) bus.Event {
	event := s.event(family, topic, data)
	event.ID += fmt.Sprintf("/%d/%d", e.Seq, e.At.UnixMicro())
	return event
}

func (e Entry) stamp() bus.Stamped { return wire.Stamped(e.At) }

func (e Entry) statusData(status batch.Status) bus.StatusData {
	return bus.StatusData{
		Status:     status,
		Reason:     e.Reason,
		ReasonCode: e.ReasonCode,
		Stage:      e.Stage,
		Obstacle:   e.Obstacle,
		Stamped:    e.stamp(),
	}
}

// NewEvent returns a job's first event.
func (s *Submission) NewEvent() bus.Event {
	var event bus.Event
	if s.Flow != nil {
		event = s.newFlowEvent()
	} else {
		event = s.newBatchEvent()
	}
	event.Seq = 1
	return event
}

func placedEvent(s *Submission, e Entry) bus.Event {
	return s.recurring(e, brineJob, string(e.Status), e.statusData(e.Status))
}

func priorityEvent(s *Submission, e Entry) bus.Event {
	data := bus.PriorityData{Priority: e.Priority, Reason: e.Reason, ReasonCode: e.ReasonCode, Stamped: e.stamp()}
	return s.recurring(e, brineJob, bus.TopicPriority, data)
}

func approvedEvent(s *Submission, e Entry) bus.Event {
	return s.recurring(e, brineJob, bus.TopicApproved, bus.ApprovedData{Approval: e.Approval(), Stamped: e.stamp()})
}

func pausedEvent(s *Submission, e Entry) bus.Event {
	return s.recurring(e, brineJob, bus.TopicPaused, e.statusData(batch.StatusPaused))
}

// resumedEvent is only a notice. The queue says what the job's status is next.
func resumedEvent(s *Submission, e Entry) bus.Event {
	e.Reason = "resumed"
	if e.By != "" {
		e.Reason += " by " + e.By
	}
	if e.Stage > 0 {
		e.Reason += fmt.Sprint(", which approves canary stage ", e.Stage)
	}
	return noticeEvent(s, e)
}

func noticeEvent(s *Submission, e Entry) bus.Event {
	return s.recurring(e, brineJob, bus.TopicNotice, bus.NoticeData{Text: e.Reason, User: e.By, Stamped: e.stamp()})
}

func stoppedEvent(s *Submission, e Entry) bus.Event {
	if e.Status == batch.StatusCanceled {
		return s.event(brineJob, bus.TopicCanceling, e.statusData(batch.StatusCanceling))
	}
	return s.recurring(e, brineJob, bus.TopicStopping, e.statusData(batch.StatusRunning))
}

func endStatusEvent(s *Submission, e Entry) bus.Event {
	return s.event(brineJob, string(e.Status), e.statusData(e.Status))
}

func doneEvent(s *Submission, e Entry) bus.Event {
	if s.Flow != nil {
		return flowDoneEvent(s, e)
	}
	return batchDoneEvent(s, e)
}
