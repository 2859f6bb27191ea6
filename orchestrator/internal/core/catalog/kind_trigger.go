package catalog

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/batch/document"
	"github.com/brine/brine/batch/runbook"
	"github.com/brine/brine/batch/target"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/core/fleet"
)

// What a trigger can wait for, beside the fleet's events.
const (
	JobEnded = "job.ended"
	Webhook  = "webhook"
)

var minionEvents = []string{fleet.Enrolled, fleet.Booted, fleet.OwnEvent}

// A Trigger runs a runbook when something happens.
type Trigger struct {
	Header
	When []string `json:"when"`
	// Tag is a glob of the tags of minions' own events.
	Tag string `json:"tag,omitempty"`
	// Of and Status choose among the jobs that end.
	Of     Jobs           `json:"of,omitempty"`
	Status []batch.Status `json:"status,omitempty" blank:"refuse"`
	// Target is the minions whose events count. For any other event it is a limit of the runbook.
	Target string `json:"tgt,omitempty" blank:"refuse"`
	Run
	// Gather is the quiet after which the events so far make one job; 5 s by default.
	Gather *batch.Duration `json:"gather,omitempty"`
	// Cooldown is for how long after a minion's event its next ones are ignored.
	Cooldown batch.Duration `json:"cooldown,omitempty"`
	Breaker  Breaker        `json:"breaker,omitzero"`

	tag *target.Target
}

// A Breaker stops a trigger that fires too often within a time.
type Breaker struct {
	Jobs      batch.Count    `json:"jobs,omitempty"`
	PerMinion batch.Count    `json:"per_minion,omitempty"`
	Within    batch.Duration `json:"within,omitempty"`
}

// Awaits reports whether the trigger waits for a type of event.
func (t *Trigger) Awaits(event string) bool { return slices.Contains(t.When, event) }

// OfMinions reports whether the trigger waits for events of minions.
func (t *Trigger) OfMinions() bool { return slices.ContainsFunc(minionEvents, t.Awaits) }

// HasTag reports whether a minion's own event is one that the trigger waits for.
func (t *Trigger) HasTag(tag string) bool {
	verdict, _ := t.tag.Match(tag, nil) // A glob cannot fail.
	return verdict == target.Yes
}

// Minions returns the target of the minions whose events count.
func (t *Trigger) Minions(v *View) (*target.Target, error) {
	return v.ParseTarget(cmp.Or(t.Target, "*"))
}

func (t *Trigger) settle(bus.DocumentContent) (err error) {
	const choices = "write minion.enrolled, minion.booted, minion.event, job.ended or webhook"
	var faults document.FaultList
	faults.Check(len(t.When) > 0, "when: it is missing; %s", choices)
	for _, event := range t.When {
		standsAlone := event == JobEnded || event == Webhook
		faults.Check(standsAlone || slices.Contains(minionEvents, event), "when: %.40q is unknown; %s", event, choices)
		faults.Check(!standsAlone || len(t.When) == 1, "when: %s goes with no other; write a trigger for each", event)
	}
	faults.Check(t.Tag != "" || !t.Awaits(fleet.OwnEvent), "tag: minion.event needs one; write a tag, or a glob")
	faults.Check(t.Tag == "" || t.Awaits(fleet.OwnEvent), "tag: only minion.event has one; remove it")
	t.tag, err = target.Parse(cmp.Or(t.Tag, "*"), target.Options{})
	faults.AddLines("tag: ", err)
	faults.Check(len(t.Of) > 0 || !t.Awaits(JobEnded), "of: job.ended needs it; name a runbook, schedule or trigger")
	faults.Check(t.Of == nil || t.Awaits(JobEnded), "of: only job.ended has it; remove it")
	faults.Check(t.Status == nil || t.Awaits(JobEnded), "status: only job.ended has it; remove it")
	for _, status := range t.Status {
		faults.Check(status.Ended(), "status: no job ends as %.40q; write success, error or canceled", status)
	}
	faults.Check(t.Gather == nil || !t.Awaits(Webhook), "gather: each request to a webhook is a job; remove it")
	faults.Check(t.Cooldown == 0 || !t.Awaits(Webhook), "cooldown: each request to a webhook is a job; write breaker")

	t.Gather = cmp.Or(t.Gather, new(batch.Duration(5*time.Second)))
	t.Breaker.Within = cmp.Or(t.Breaker.Within, batch.Duration(time.Hour))
	t.Breaker.PerMinion = cmp.Or(t.Breaker.PerMinion, 10)
	if t.OfMinions() { // A rolling reboot makes many jobs, and is no loop.
		t.Breaker.Jobs = cmp.Or(t.Breaker.Jobs, 1000)
	}
	t.Breaker.Jobs = cmp.Or(t.Breaker.Jobs, 100)
	return faults.Err()
}

func (t *Trigger) checkIn(v *View) error {
	var faults document.FaultList
	_, err := t.Minions(v)
	faults.Add(err)
	faults.Add(t.Of.checkIn(v))
	r, err := t.find(v)
	faults.Add(err)
	if r == nil {
		return faults.Err()
	}
	inputs := runbook.Runbook{Inputs: maps.Clone(r.Inputs)}
	if t.Awaits(Webhook) { // A request may give the others.
		maps.DeleteFunc(inputs.Inputs, func(name string, _ runbook.Input) bool { return t.With[name] == nil })
	}
	faults.Add(t.checkInputs(&inputs))
	if t.Awaits(fleet.OwnEvent) {
		faults.AddLines("runbook: ", r.CheckConfinable())
	}
	faults.Check(!r.borrows() || !t.OfMinions() && t.Target == "",
		"runbook: %s borrows machines, so it cannot be limited to some minions; give its steps a tgt", r.Name)
	return faults.Err()
}
