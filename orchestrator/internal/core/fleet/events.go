package fleet

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"golang.org/x/time/rate"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/wire"
)

// The types of [Event].
const (
	// Enrolled: a minion has said its first hello under a key.
	Enrolled = "minion.enrolled"
	// Booted: a minion has said hello from another boot of its machine than the last time.
	Booted = "minion.booted"
	// OwnEvent: a minion has sent a [bus.MinionEvent].
	OwnEvent = "minion.event"
)

// A minion may send so many events of its own at once, and then one each interval.
const (
	eventBurst    = 10
	eventInterval = 6 * time.Second
)

// An Event is something that has happened to a minion. Of each minion, the last start and the last own event are
// stored. That is enough, since a minion sends no next one before the turn that has stored the last is over.
type Event struct {
	Type   string `json:"type"`
	Minion string `json:"minion"`
	// Serial orders all events. It is their time in Unix microseconds, unless the clock has gone back.
	Serial int64 `json:"serial"`
	// ID, Tag and JID are those of an own event.
	ID  string `json:"id,omitempty"`
	Tag string `json:"tag,omitempty"`
	JID string `json:"jid,omitempty"`
}

// A boot is how the master knows one boot of a machine from the next.
type boot struct {
	ID string `json:"id,omitempty"`
	// Agent and Seen serve for a minion that tells no id, as those of the first release do.
	Agent string    `json:"agent"`
	Seen  time.Time `json:"seen"`
}

// noteBoot sets the boot and the start of what a minion has just told, by what it had told before.
func (f *Fleet) noteBoot(now time.Time, id string, told *Facts, bootID string) {
	m := f.minions[id]
	before := m.member.Facts
	a := m.agents[0]
	told.Start = before.Start
	told.Boot = before.Boot
	if before.Boot.ID == bootID && (bootID != "" || before.Boot.Agent == a.name) {
		return
	}
	told.Boot = boot{ID: bootID, Agent: a.name, Seen: now.UTC()}
	// An agent's clock counts from its machine's boot, and every boot has a new agent.
	booted := before.Boot.Agent != "" && before.Boot.Agent != a.name && a.clock < now.Sub(before.Boot.Seen)
	if before.Boot.ID != "" && bootID != "" {
		booted = true
	}
	switch {
	case before.Key == "":
		told.Start = f.happen(now, Event{Type: Enrolled, Minion: id}, "enrolled", nil)
	case booted:
		told.Start = f.happen(now, Event{Type: Booted, Minion: id}, "booted", nil)
	}
}

// HearEvent stores a minion's own event, which has been checked, and answers the sender.
// The sender is a process of its own, and so says nothing of the minion's agent.
func (f *Fleet) HearEvent(now time.Time, id, sender string, sent bus.MinionEvent) {
	m := f.minions[id]
	if m == nil || m.member == nil {
		return
	}
	if m.eventBudget == nil {
		m.eventBudget = rate.NewLimiter(rate.Every(eventInterval), eventBurst)
	}
	answer := bus.MinionEvent{ID: sent.ID}
	switch {
	case m.lastEvent != nil && m.lastEvent.ID == sent.ID: // The answer was lost.
	case !m.eventBudget.AllowN(now, 1):
		const text = "this minion has sent too many events; it may send %d at once, and then one every %s"
		answer.Refusal = fmt.Sprintf(text, eventBurst, eventInterval)
	default:
		event := Event{Type: OwnEvent, Minion: id, ID: sent.ID, Tag: sent.Tag, JID: sent.JID}
		m.lastEvent = new(f.happen(now, event, "event/"+sent.Tag, sent.Data))
		f.records.Put(subject(eventKind, id), m.lastEvent)
	}
	f.turn.Order(id, sender, bus.Order{Kind: bus.KindMinionEvent, Event: &answer})
}

// happen numbers an event, and emits it.
func (f *Fleet) happen(now time.Time, e Event, topic string, data map[string]string) Event {
	f.serial = max(f.serial+1, now.UnixMicro())
	e.Serial = f.serial
	f.events = append(f.events, e)
	f.turn.Emit(bus.FleetOwner, bus.Event{
		Tag:  "brine/minion/" + e.Minion + "/" + topic,
		ID:   fmt.Sprintf("minion/%s/%d", e.Minion, e.Serial),
		Data: wire.Encode(bus.MinionEventData{ID: e.Minion, Tag: e.Tag, Data: data, Stamped: wire.Stamped(now)}),
	})
	return e
}

// TakeEvents returns the events of the turn that is ending.
func (f *Fleet) TakeEvents() []Event {
	events := f.events
	f.events = nil
	return events
}

// EventsAfter returns the stored events after a serial, in order. It is for recovery.
func (f *Fleet) EventsAfter(serial int64) (events []Event) {
	for _, m := range f.minions {
		if m.member != nil {
			events = append(events, m.member.Start, *cmp.Or(m.lastEvent, new(Event)))
		}
	}
	f.serial = max(f.serial, serial)
	for _, e := range events {
		f.serial = max(f.serial, e.Serial)
	}
	events = slices.DeleteFunc(events, func(e Event) bool { return e.Serial <= serial })
	slices.SortFunc(events, func(a, b Event) int { return cmp.Compare(a.Serial, b.Serial) })
	return events
}
