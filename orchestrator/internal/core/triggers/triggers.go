// Package triggers turns events into jobs: it gathers them, and keeps a trigger from running in circles.
//
// A trigger has one job at a time, so the runbook's window holds however many events there are. A job's submission
// says which events it has taken. If a crash loses the state of that turn, the job takes them again as it is recovered.
//
// It does no I/O and reads no clock.
package triggers

import (
	"cmp"
	"strings"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/batch/target"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/core/catalog"
	"github.com/brine/brine/orchestrator/internal/core/effects"
	"github.com/brine/brine/orchestrator/internal/core/jobs"
)

// An Outbox takes notifications.
type Outbox interface {
	Post(now time.Time, kind string, data bus.NotificationData) bool
}

// Fleet is what triggers need to know of the minions.
type Fleet interface {
	Grains(id string) map[string]any
	HasKey(id string) bool
	Presence(now time.Time, id, agent string) batch.Presence
}

// Batches is what triggers need to know of the batches.
type Batches interface {
	// WorkingOn returns the batches that may be the cause of what a minion does now.
	WorkingOn(minion string) []*jobs.Job
}

// Parts are the other parts of the core that triggers work with.
type Parts struct {
	Fleet   Fleet
	Batches Batches
	Outbox  Outbox
}

// Triggers is not safe for concurrent use.
type Triggers struct {
	Parts
	turn *effects.Turn

	states  *effects.Table[state]
	sources *effects.Table[source] // By the trigger's name, a slash and the minion's id.
	cursors *effects.Table[int64]

	all     []*trigger // In the catalog's order.
	byName  map[string]*trigger
	firings []catalog.Firing
	wakeAt  time.Time
	swept   time.Time
}

// The keys of the cursors.
const (
	fleetCursor  = "fleet"  // The serial of the fleet's last event that has been heard.
	sourceCursor = "source" // The last serial that a source has been given.
)

// A state is what is stored of a trigger.
type state struct {
	// Created is that of the document which the state belongs to.
	Created     bus.Time     `json:"created"`
	Paused      batch.Reason `json:"paused,omitzero"`
	Stopped     batch.Reason `json:"stopped,omitzero"`
	Jobs        tally        `json:"jobs,omitzero"`
	Fired       int          `json:"fired,omitempty"`
	LastJID     string       `json:"last_jid,omitempty"`
	Ignored     int          `json:"ignored,omitempty"`
	LastIgnored string       `json:"last_ignored,omitempty"`
}

// A tally counts for a breaker, in periods that each begin with the first thing that they count.
type tally struct {
	Since time.Time `json:"since"`
	Count int       `json:"count"`
}

func (t tally) at(now time.Time, period batch.Duration) tally {
	if now.Sub(t.Since) >= time.Duration(period) {
		return tally{Since: now.UTC()}
	}
	return t
}

type trigger struct {
	*state
	name    string
	spec    *catalog.Trigger
	minions *target.Target // Nil if a change of the config has broken it.

	sources  map[string]*source // By the minion's id.
	gathered gathering
	lookAt   time.Time // When to look again for the minions that are away.
	// tripped has the minions for which the breaker has tripped in this turn.
	tripped []string

	firing     int64 // The last serial of the job that is being planned.
	retryAt    time.Time
	unfinished map[string]bool // Its jobs.
}

// New returns the part with no triggers. The caller makes it a listener of the table, and a follower of the feed.
func New(parts Parts, tables *effects.Tables, turn *effects.Turn) *Triggers {
	return &Triggers{
		Parts:   parts,
		turn:    turn,
		states:  effects.NewTable[state](tables, "triggers"),
		sources: effects.NewTable[source](tables, "trigger_sources"),
		cursors: effects.NewTable[int64](tables, "trigger_cursors"),
		byName:  map[string]*trigger{},
	}
}

// Follow brings the triggers in line with the catalog. It goes only by what is stored, so recovery can repeat it.
func (ts *Triggers) Follow(view *catalog.View) {
	for _, name := range ts.states.Keys() {
		if !view.StillHas(catalog.KindTrigger, name, ts.states.Get(name).Created) {
			ts.states.Delete(name)
			delete(ts.byName, name)
		}
	}
	ts.all = nil
	for doc := range view.All(catalog.KindTrigger) {
		if spec := catalog.BodyOf[catalog.Trigger](doc); spec != nil {
			t := cmp.Or(ts.byName[doc.Name], &trigger{name: doc.Name, unfinished: map[string]bool{}})
			t.state = ts.states.Get(t.name)
			t.spec = spec
			t.minions, _ = spec.Minions(view)
			t.sources = map[string]*source{}
			ts.byName[t.name] = t
			ts.all = append(ts.all, t)
		}
	}
	for _, key := range ts.sources.Keys() {
		name, id, _ := strings.Cut(key, "/")
		if ts.states.Get(name) == nil {
			ts.sources.Delete(key)
		} else if t := ts.byName[name]; t != nil {
			t.sources[id] = ts.sources.Get(key)
		}
	}
	for _, t := range ts.all {
		t.regather()
		if t.state == nil {
			t.state = &state{Created: view.Get(catalog.KindTrigger, t.name).Created}
			ts.store(t)
		}
	}
}

func (ts *Triggers) store(t *trigger) { ts.states.Put(t.name, t.state) }

func (ts *Triggers) cursor(key string) int64 { return *cmp.Or(ts.cursors.Get(key), new(int64)) }

// Pause has a trigger ignore events.
func (ts *Triggers) Pause(name string, reason batch.Reason) {
	if s := ts.states.Get(name); s != nil && s.Paused.Code == "" {
		s.Paused = reason
		ts.states.Put(name, s)
	}
}

// Resume ends a trigger's pause, and resets its breaker.
func (ts *Triggers) Resume(name string) {
	stored := ts.states.Get(name)
	if stored == nil {
		return
	}
	stored.Paused = batch.Reason{}
	stored.Stopped = batch.Reason{}
	stored.Jobs = tally{}
	ts.states.Put(name, stored)
	t := cmp.Or(ts.byName[name], &trigger{name: name}) // This master may be unable to read its document.
	for key, s := range ts.sources.All() {
		if id, isOwn := strings.CutPrefix(key, name+"/"); isOwn && s.Tripped {
			ts.dropSource(t, id)
		}
	}
}

// Restored pauses every trigger, and drops what it has gathered, which may have run after the journal's last record.
func (ts *Triggers) Restored(reason string) {
	for _, name := range ts.states.Keys() {
		ts.Pause(name, batch.Reason{Code: batch.ReasonRestored, Text: reason})
	}
	for _, t := range ts.all {
		for id, s := range t.sources {
			if s.Serial > 0 || s.Away {
				ts.dropSource(t, id)
				ts.ignore(t, 1, "an event from before the restore, whose job may have run")
			}
		}
		t.regather()
	}
}

// Describe says how a trigger stands.
func (ts *Triggers) Describe(name string) (_ bus.Trigger, exists bool) {
	t := ts.byName[name]
	if t == nil {
		return bus.Trigger{}, false
	}
	description := bus.Trigger{
		Name:        name,
		When:        t.spec.When,
		Runbook:     t.spec.Runbook,
		Paused:      t.Paused.Code != "",
		Stopped:     t.Stopped.Code != "",
		Reason:      cmp.Or(t.Paused, t.Stopped).Text,
		ReasonCode:  cmp.Or(t.Paused, t.Stopped).Code,
		Gathered:    t.gathered.count + t.gathered.away,
		Fired:       t.Fired,
		LastJID:     t.LastJID,
		Ignored:     t.Ignored,
		LastIgnored: t.LastIgnored,
	}
	const mostNamed = 100
	if ids := t.sourcesWhere(func(s *source) bool { return s.Tripped }); len(ids) > 0 {
		description.StoppedFor = bus.SomeMinions{Minions: ids[:min(len(ids), mostNamed)], Count: len(ids)}
	}
	return description, true
}

// List says how every trigger stands, in natural order.
func (ts *Triggers) List() (all []bus.Trigger) {
	for _, t := range ts.all {
		description, _ := ts.Describe(t.name)
		all = append(all, description)
	}
	return all
}
