// Package schedules turns each time at which a schedule is due into one job, or one recorded miss.
//
// A schedule's cursor is the last time that has been dealt with. A job's submission is what says that its time has
// fired, and the cursor follows in the same turn. If a crash parts the two, recovering the job moves the cursor.
//
// It does no I/O and reads no clock.
package schedules

import (
	"cmp"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/batch/minheap"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/calendar"
	"github.com/brine/brine/orchestrator/internal/core/catalog"
	"github.com/brine/brine/orchestrator/internal/core/effects"
	"github.com/brine/brine/orchestrator/internal/core/jobs"
	"github.com/brine/brine/orchestrator/internal/wire"
)

const (
	// maxRecent is how many due times of a schedule are listed. The audit trail has the rest.
	maxRecent = 10
	// longestSleep bounds how long a step of the wall clock goes unnoticed.
	longestSleep = 10 * time.Second
	// unscheduled is the timer of what is not among the timers.
	unscheduled = -1
)

// An Outbox takes notifications.
type Outbox interface {
	Post(now time.Time, kind string, data bus.NotificationData) bool
}

// Schedules is not safe for concurrent use.
type Schedules struct {
	turn   *effects.Turn
	jobs   *jobs.Table
	outbox Outbox

	states *effects.Table[state]
	byName map[string]*schedule
	timers *minheap.Heap[*schedule]
	// unfinished has the jids of each schedule's jobs that have not ended.
	unfinished map[string]map[string]bool
	firings    []catalog.Firing

	runs      *effects.Table[run]
	runTimers *minheap.Heap[*run]

	// The misses that the last leader had audited when it crashed: the jids of those with a job, and the others.
	missAudited map[string]bool
	replayed    []bus.AuditEntry
}

// A state is what is stored of a schedule.
type state struct {
	// Created is that of the document which the state belongs to.
	Created bus.Time `json:"created"`
	// Timing is the document's, unless times of an earlier timing are still to be dealt with.
	Timing calendar.Timing `json:"timing"`
	Cursor time.Time       `json:"cursor"`
	// Paused says who or what has paused it. Resumed is when the last pause ended.
	Paused  batch.Reason  `json:"paused,omitzero"`
	Resumed time.Time     `json:"resumed,omitzero"`
	Fired   int           `json:"fired,omitempty"`
	Missed  int           `json:"missed,omitempty"`
	Recent  []bus.DueTime `json:"recent,omitempty"`
	// LastMiss is when a miss was last recorded that no pause had caused.
	LastMiss time.Time `json:"last_miss,omitzero"`
}

type schedule struct {
	*state
	doc  *catalog.Document
	spec *catalog.Schedule
	// earlier is the calendar of the state's timing, while that is not the document's.
	earlier *calendar.Calendar

	firing    time.Time // The due time whose job is being planned.
	justFired bool      // Its job is submitted in this turn.
	obstacle  string    // Why the master could not take that job, and so tries again at retryAt.
	retryAt   time.Time

	wakeAt time.Time
	timer  int
}

// New returns the part with no schedules. The caller makes it a listener of the table.
func New(table *jobs.Table, outbox Outbox, tables *effects.Tables, turn *effects.Turn) *Schedules {
	dueFirst := func(a, b *schedule) int {
		return cmp.Or(a.wakeAt.Compare(b.wakeAt), cmp.Compare(a.doc.Name, b.doc.Name))
	}
	checkFirst := func(a, b *run) int { return cmp.Or(a.checkAt.Compare(b.checkAt), cmp.Compare(a.job.JID, b.job.JID)) }
	return &Schedules{
		turn:        turn,
		jobs:        table,
		outbox:      outbox,
		states:      effects.NewTable[state](tables, "schedules"),
		byName:      map[string]*schedule{},
		timers:      minheap.New(dueFirst, func(s *schedule, index int) { s.timer = index }),
		unfinished:  map[string]map[string]bool{},
		runs:        effects.NewTable[run](tables, "scheduled_jobs"),
		runTimers:   minheap.New(checkFirst, func(r *run, index int) { r.timer = index }),
		missAudited: map[string]bool{},
	}
}

// Follow brings the schedules in line with the catalog. It goes only by what is stored, so recovery can repeat it.
func (ss *Schedules) Follow(view *catalog.View) {
	for _, name := range ss.states.Keys() {
		if !view.StillHas(catalog.KindSchedule, name, ss.states.Get(name).Created) {
			ss.remove(name)
		}
	}
	for doc := range view.All(catalog.KindSchedule) {
		spec := catalog.BodyOf[catalog.Schedule](doc)
		s := cmp.Or(ss.byName[doc.Name], &schedule{state: ss.states.Get(doc.Name), timer: unscheduled})
		if spec == nil || s.doc == doc {
			continue
		}
		ss.byName[doc.Name] = s
		s.doc = doc
		s.spec = spec
		if s.state == nil {
			s.state = &state{Created: doc.Created, Timing: spec.Timing, Cursor: doc.Applied.Time}
			ss.store(s)
		}
		s.earlier = nil
		if s.Timing != spec.Timing {
			s.earlier, _ = calendar.New(s.Timing) // It was read once before.
			ss.advance(s, s.Cursor)
		}
		ss.wake(s, s.next(s.Cursor))
	}
}

func (ss *Schedules) remove(name string) {
	if s := ss.byName[name]; s != nil {
		ss.wake(s, time.Time{})
	}
	delete(ss.byName, name)
	ss.states.Delete(name)
}

func (s *schedule) remember(due bus.DueTime) {
	s.Recent = append(s.Recent, due)
	s.Recent = s.Recent[max(len(s.Recent)-maxRecent, 0):]
}

func (ss *Schedules) store(s *schedule) { ss.states.Put(s.doc.Name, s.state) }

// wake has a schedule stepped at a time. With the zero time, or while it is paused, it is not stepped.
func (ss *Schedules) wake(s *schedule, at time.Time) {
	if s.timer != unscheduled {
		ss.timers.Remove(s.timer)
		s.timer = unscheduled
	}
	s.wakeAt = at
	if !at.IsZero() && s.Paused.Code == "" {
		ss.timers.Push(s)
	}
}

// WakeAt returns when to step again if nothing happens, if ever.
func (ss *Schedules) WakeAt(now time.Time) (at time.Time) {
	if ss.timers.Len() > 0 {
		at = effects.Earliest(ss.timers.First().wakeAt, now.Add(longestSleep))
	}
	if ss.runTimers.Len() > 0 {
		at = effects.Earliest(at, ss.runTimers.First().checkAt)
	}
	return at
}

// TakeFirings returns the firings of the turn that is ending.
func (ss *Schedules) TakeFirings() []catalog.Firing {
	firings := ss.firings
	ss.firings = nil
	return firings
}

// Pause keeps a schedule from firing. Its times are recorded as missed once it is resumed.
func (ss *Schedules) Pause(name string, reason batch.Reason) {
	if stored := ss.states.Get(name); stored != nil && stored.Paused.Code == "" {
		stored.Paused = reason
		ss.states.Put(name, stored)
	}
	if s := ss.byName[name]; s != nil {
		ss.wake(s, time.Time{})
	}
}

// Resume lets a schedule fire again, from now on.
func (ss *Schedules) Resume(now time.Time, name string) {
	stored := ss.states.Get(name)
	if stored == nil || stored.Paused.Code == "" {
		return
	}
	stored.Paused = batch.Reason{}
	stored.Resumed = now.UTC()
	ss.states.Put(name, stored)
	if s := ss.byName[name]; s != nil {
		ss.wake(s, now)
	}
}

// Restored pauses every schedule, since it may have fired after the journal's last record.
func (ss *Schedules) Restored(reason string) {
	for _, name := range ss.states.Keys() {
		ss.Pause(name, batch.Reason{Code: batch.ReasonRestored, Text: reason})
	}
	for _, jid := range ss.runs.Keys() { // Its job may have started since, so it must not be called a miss.
		ss.markBegun(jid)
	}
}

// CheckIdle refuses to fire a schedule by hand beside its last job.
func (ss *Schedules) CheckIdle(name string) error {
	for jid := range ss.unfinished[name] {
		const text = "the schedule's job %s has not ended; wait for it, cancel it, or use `brine runbooks run`"
		return wire.Refuse(bus.CodeUnavailable, text, jid)
	}
	return nil
}

// Describe says how a schedule stands.
func (ss *Schedules) Describe(now time.Time, name string) (_ bus.Schedule, exists bool) {
	s := ss.byName[name]
	if s == nil {
		return bus.Schedule{}, false
	}
	description := bus.Schedule{
		Name:       name,
		Runbook:    s.spec.Runbook,
		Timing:     s.spec.String(),
		Paused:     s.Paused.Code != "",
		Reason:     s.Paused.Text,
		ReasonCode: s.Paused.Code,
		Fired:      s.Fired,
		Missed:     s.Missed,
		Recent:     append([]bus.DueTime{}, s.Recent...),
	}
	if s.Paused.Code == "" {
		description.Next = s.next(effects.Latest(now, s.Cursor))
	}
	return description, true
}

// Figures count the schedules that need attention.
type Figures struct {
	All, Paused int
	// Missed and Failed go by what has become of the latest due time. Missed also counts for [missCountsFor].
	Missed, Failed int
}

// missCountsFor is long enough for an alert, although after an outage the latest time fires right after the misses.
const missCountsFor = time.Hour

// Figures returns the figures as they are now.
func (ss *Schedules) Figures(now time.Time) Figures {
	f := Figures{All: len(ss.byName)}
	for _, s := range ss.byName {
		var last bus.DueTime
		if len(s.Recent) > 0 {
			last = s.Recent[len(s.Recent)-1]
		}
		switch {
		case s.Paused.Code != "":
			f.Paused++
		case last.Missed > 0 && last.ReasonCode != batch.ReasonPaused, now.Sub(s.LastMiss) < missCountsFor:
			f.Missed++
		case last.Status == batch.StatusError:
			f.Failed++
		}
	}
	return f
}
