package schedules

import (
	"fmt"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/core/catalog"
	"github.com/brine/brine/orchestrator/internal/wire"
)

const missAction = "schedules.miss"

// recordMiss deals with some times that have no job.
func (ss *Schedules) recordMiss(now time.Time, s *schedule, miss bus.DueTime) {
	if miss.Missed > 0 {
		ss.auditMiss(now, s.doc.Name, miss)
		ss.applyMiss(now, s, miss)
	}
}

// ReplayAudit takes the audit entries that a crash has parted from the tables. A miss that is audited stands.
func (ss *Schedules) ReplayAudit(entry bus.AuditEntry) {
	switch {
	case entry.Action != missAction || entry.Miss == nil:
	case entry.JID != "":
		ss.missAudited[entry.JID] = true
	default:
		ss.replayed = append(ss.replayed, entry)
	}
}

// applyReplayed comes after the jobs are recovered, as those may be of earlier times that the cursor has still to pass.
func (ss *Schedules) applyReplayed(now time.Time) {
	for _, entry := range ss.replayed {
		if s := ss.byName[entry.Name]; s != nil && entry.Miss.Until.After(s.Cursor) {
			ss.applyMiss(now, s, *entry.Miss)
		}
	}
	ss.replayed = nil
}

func (ss *Schedules) auditMiss(now time.Time, name string, miss bus.DueTime) {
	ss.turn.Note(now, bus.AuditEntry{
		User:   bus.FleetOwner,
		Action: missAction,
		Name:   name,
		JID:    miss.JID,
		Detail: describeMiss(name, miss),
		Miss:   &miss,
	})
}

// applyMiss moves the cursor past some times that have no job.
func (ss *Schedules) applyMiss(now time.Time, s *schedule, miss bus.DueTime) {
	s.Missed += miss.Missed
	last := len(s.Recent) - 1
	if last >= 0 && s.Recent[last].JID == "" && s.Recent[last].ReasonCode == miss.ReasonCode {
		s.Recent[last].Missed += miss.Missed
		s.Recent[last].Until = miss.Until
	} else {
		s.remember(miss)
	}
	ss.advance(s, miss.Until.Time)
	ss.announceMiss(now, s.doc.Name, miss)
}

func (ss *Schedules) announceMiss(now time.Time, name string, miss bus.DueTime) {
	ss.turn.Emit(bus.FleetOwner, bus.Event{
		Tag:  "brine/schedule/" + name + "/missed",
		ID:   fmt.Sprintf("schedule/%s/%d", name, miss.At.Unix()),
		Data: wire.Encode(bus.MissData{Schedule: name, DueTime: miss, Stamped: wire.Stamped(now)}),
	})
	if miss.ReasonCode == batch.ReasonPaused {
		return
	}
	ss.outbox.Post(now, catalog.ScheduleMissed, bus.NotificationData{
		Text: describeMiss(name, miss),
		Name: name,
		Miss: &miss,
	})
	if s := ss.byName[name]; s != nil {
		s.LastMiss = now.UTC()
		ss.store(s)
	}
}

func describeMiss(name string, miss bus.DueTime) string {
	when := miss.At.UTC().Format(time.RFC3339)
	if miss.Missed > 1 {
		when = fmt.Sprintf("%d times, from %s to %s", miss.Missed, when, miss.Until.UTC().Format(time.RFC3339))
	}
	return fmt.Sprintf("The schedule %s has missed %s: %s", name, when, miss.Reason)
}
