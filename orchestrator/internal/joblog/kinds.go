package joblog

import (
	"fmt"
	"iter"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/core/workflows/traversal"
)

// The kinds of entry that the queue makes. A window and a traversal each declare their own.
const (
	// Placed: the job has a new State in the queue, and so a Status and a Reason.
	Placed batch.ChangeKind = "placed"
	// Prioritized: the job has a new Priority, for Reason.
	Prioritized batch.ChangeKind = "prioritized"
	// Approved: the user By has approved the job while its window was Size, with Reason as a comment.
	Approved batch.ChangeKind = "approved"
)

// An eventMaker makes one event of an entry, but for its number.
type eventMaker func(*Submission, Entry) bus.Event

// A kind says what the entries of one kind mean to readers.
type kind struct {
	// events are those of an entry, in order. Only the master cares about a kind that has none.
	events []eventMaker
	// when, if set, picks the entries that have those events.
	when func(Entry) bool
	// ofQueue says that no window or traversal knows of the kind.
	ofQueue bool
}

func emits(events ...eventMaker) kind { return kind{events: events} }

// silent is a kind that has no event, on purpose.
var silent = kind{}

// kinds has every kind of entry. A test fails if a kind is declared anywhere and is missing here.
var kinds = map[batch.ChangeKind]kind{
	Placed:      {events: []eventMaker{placedEvent}, ofQueue: true},
	Prioritized: {events: []eventMaker{priorityEvent}, ofQueue: true},
	Approved:    {events: []eventMaker{approvedEvent}, ofQueue: true},

	// Of all jobs.
	batch.Paused:  emits(pausedEvent),
	batch.Resumed: emits(resumedEvent),
	batch.Stopped: emits(stoppedEvent),
	batch.Done:    emits(endStatusEvent, doneEvent),

	// Of a batch.
	batch.Enlisted:  emits(nodesEvent),
	batch.Started:   emits(batchStartEvent),
	batch.Chosen:    emits(noticeEvent),
	batch.Passed:    emits(passedEvent),
	batch.Resized:   emits(resizedEvent),
	batch.Lingering: emits(noticeEvent),
	batch.Blocked:   emits(noticeEvent),
	batch.Killed:    emits(noticeEvent),

	// Of a batch's minions.
	batch.Joined:     silent,
	batch.Left:       silent,
	batch.Dispatched: emits(outcomeEvent),
	batch.Seated:     emits(outcomeEvent),
	batch.Called:     silent,
	batch.Resent:     silent,
	batch.Advanced:   {events: []eventMaker{callEvent}, when: endsCall},
	batch.Returned:   emits(returnEvent),
	batch.Ended:      emits(outcomeEvent),
	batch.Late:       emits(lateEvent),
	batch.Doubted:    silent,
	batch.Adopted:    emits(outcomeEvent),
	batch.Cleared:    silent,

	// Of a workflow.
	traversal.Begun:     emits(flowStartEvent),
	traversal.Stepped:   emits(stepEvent),
	traversal.Inherited: silent,
	traversal.Failing:   emits(noticeEvent),
	traversal.Escalated: emits(noticeEvent),
}

func endsCall(e Entry) bool { return e.Outcome != "" }

func (e Entry) eventMakers() []eventMaker {
	k := kinds[e.Kind]
	if k.when != nil && !k.when(e) {
		return nil
	}
	return k.events
}

// OfQueue reports whether the entry is the queue's, and so means nothing to a window or a traversal.
func (e Entry) OfQueue() bool { return kinds[e.Kind].ofQueue }

// EventCount returns how many events the entry has.
func (e Entry) EventCount() int { return len(e.eventMakers()) }

// FirstSeq returns the number of the entry's first event.
func (e Entry) FirstSeq() int { return e.Seq - e.EventCount() + 1 }

// CheckFollows returns an error if events are missing between the one of a number and the entry's.
func (e Entry) CheckFollows(seq int) error {
	if e.FirstSeq() > seq+1 {
		return fmt.Errorf("events %d to %d are missing from its log", seq+1, e.FirstSeq()-1)
	}
	return nil
}

// Events yields the events of an entry.
func (s *Submission) Events(e Entry) iter.Seq[bus.Event] {
	return func(yield func(bus.Event) bool) {
		first := e.FirstSeq()
		for i, makeEvent := range e.eventMakers() {
			event := makeEvent(s, e)
			event.Seq = first + i
			if !yield(event) {
				return
			}
		}
	}
}
