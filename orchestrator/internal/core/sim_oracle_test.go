package core

import (
	"bytes"
	"cmp"
	"slices"
	"strconv"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/core/queue"
	"github.com/brine/brine/orchestrator/internal/joblog"
	"github.com/brine/brine/orchestrator/internal/journal"
)

// The oracle holds the promises against what the machines really did, what
// was stored and what was emitted. It never looks at a master's state.
type oracle struct {
	w        *world
	jids     []string
	jobs     map[string]*truth
	requests map[string]string // The jid that each was answered with.
	events   map[string][]byte // By id.
	seen     map[string]bool   // The cases that this world has reached.
}

// tryOf is one execution of a job.
type tryOf struct {
	target string
	batch.Try
}

type truth struct {
	joblog.Submission
	slots, events int
	done, killed  bool
	placed, holds bool // It has a place, and its locks.
	order         []string
	outcomes      map[string]batch.Outcome
	failed, begun map[string]bool
	worked        map[string]bool // A call, and not only its guard, has really started.
	// sent has each target's try from when it is stored as sent until it is stored as over.
	sent map[string]batch.Try
	// started has the last try that really started for each target.
	started               map[string]batch.Try
	finished, heard, lost map[tryOf]bool
}

// fun returns the function of a try, or "" for a guard.
func (job *truth) fun(try batch.Try) string {
	if job.Plan.Runs(try) == 0 {
		return ""
	}
	return job.Plan.Calls[try.Call].Fun
}

func newOracle(w *world) *oracle {
	return &oracle{
		w:        w,
		jobs:     map[string]*truth{},
		requests: map[string]string{},
		events:   map[string][]byte{},
		seen:     map[string]bool{},
	}
}

func newTruth() *truth {
	return &truth{
		events:   1,
		outcomes: map[string]batch.Outcome{},
		failed:   map[string]bool{},
		begun:    map[string]bool{},
		worked:   map[string]bool{},
		sent:     map[string]batch.Try{},
		started:  map[string]batch.Try{},
		finished: map[tryOf]bool{},
		heard:    map[tryOf]bool{},
		lost:     map[tryOf]bool{},
	}
}

func (o *oracle) acknowledged(request, jid string) {
	if earlier := o.requests[request]; o.jobs[jid] == nil || earlier != "" && earlier != jid {
		o.w.failf("%s was answered with job %s, which is not stored or not the %q of before", request, jid, earlier)
	}
	o.requests[request] = jid
}

func (o *oracle) stored(w journal.Write) {
	jid := joblog.JIDOf(w.Subject)
	if _, isSubmission := joblog.RequestIn(w.Subject); isSubmission {
		job := newTruth()
		o.w.must(bus.Decode(w.Data, &job.Submission))
		if job.Gate == "" {
			o.jids = append(o.jids, jid)
		}
		o.jobs[jid] = job
	} else if w.Subject == joblog.LogSubject(jid) {
		for entry, err := range joblog.Entries(w.Data) {
			o.w.must(err)
			o.w.log("stored for %s: %s %v %s %s", jid, entry.Kind, entry.Minions, entry.Outcome, entry.Reason)
			o.note(jid, o.jobs[jid], entry)
		}
	}
}

func (o *oracle) note(jid string, job *truth, e joblog.Entry) {
	o.seen[string(e.Kind)] = true
	o.seen[string(e.Outcome)] = true
	o.seen[string(e.Status)] = true
	if e.Kind == batch.Stopped {
		o.seen[e.Reason] = true
	}
	for event := range job.Events(e) {
		job.events++
		if event.Seq != job.events {
			o.w.failf("job %s: event %d is numbered %d", jid, job.events, event.Seq)
		}
	}
	o.noteQueue(job, e)
	o.w.safety.note(job, e)
	if job.done && e.Kind != batch.Late {
		o.w.failf("job %s: %s after done", jid, e.Kind)
	}
	job.slots = max(job.slots, e.Slots)
	job.done = job.done || e.Kind == batch.Done
	job.killed = job.killed || e.Kind == batch.Killed
	for _, id := range e.Minions {
		o.noteOutcome(job, id, e)
		o.noteTry(job, tryOf{id, e.Try}, e)
	}
}

// noteQueue judges a job that takes a place and its locks.
func (o *oracle) noteQueue(job *truth, e joblog.Entry) {
	if e.Kind == batch.Done || e.Kind == batch.Paused {
		job.placed, job.holds = false, job.holds && e.Kind == batch.Paused
	}
	if e.Kind == joblog.Placed && e.State == queue.Suspended {
		job.placed = false
	}
	if e.Unlocked {
		job.holds = false
		o.seen["unlocked"] = true
	}
	if e.Unlocked && len(job.started) > 0 || e.Kind == batch.Dispatched && !job.holds {
		o.w.failf("job %s runs without its locks", job.JID)
	}
	if e.State != queue.Admitted {
		return
	}
	job.placed, job.holds = job.Gate == "", true
	placed := 0
	for _, other := range o.jobs {
		if other.placed {
			placed++
		}
		if other != job && other.holds && conflict(job.Spec.Locks, other.Spec.Locks) {
			o.w.failf("job %s takes a lock that job %s holds", job.JID, other.JID)
		}
	}
	if placed > o.w.places {
		o.w.failf("%d jobs run in %d places", placed, o.w.places)
	}
}

func (o *oracle) noteOutcome(job *truth, id string, e joblog.Entry) {
	takes := e.Kind == batch.Dispatched || e.Kind == batch.Seated
	ends := e.Kind == batch.Returned || e.Kind == batch.Ended
	_, ran := job.started[id]
	switch was := job.outcomes[id]; {
	case takes && was == "":
		o.checkRules(job, id)
		o.w.safety.takesSlot(job, id, e)
		job.outcomes[id] = batch.Running
		job.order = append(job.order, id)
	case ends && ran && (e.Outcome == batch.Down || e.Outcome == batch.Skipped || e.Outcome == batch.Held):
		o.w.failf("job %s: %s is %s, but it ran", job.JID, id, e.Outcome)
	case ends && (was == "" || was == batch.Running):
		job.outcomes[id] = e.Outcome
	case takes || ends:
		o.w.failf("job %s: %s was %s, and is now %s %s", job.JID, id, was, e.Kind, e.Outcome)
	}
	if e.Outcome == batch.Failed || e.Outcome == batch.TimedOut || e.Outcome == batch.Interrupted {
		job.failed[id] = true
	}
}

// checkRules judges a minion that takes a slot.
func (o *oracle) checkRules(job *truth, id string) {
	if !job.holds {
		o.w.failf("job %s: %s starts before the job has left the queue", job.JID, id)
	}
	if most, err := strconv.Atoi(string(job.Spec.MaxFailures)); err == nil && len(job.failed) > most {
		o.w.failf("job %s: %s starts past the budget", job.JID, id)
	}
	counts := batch.Counts{}
	for other, outcome := range job.outcomes {
		if outcome != batch.OK || job.worked[other] { // One that did nothing proves nothing.
			counts[outcome]++
		}
	}
	for _, stage := range job.Spec.Canary {
		size, _ := strconv.Atoi(string(stage))
		hasNoRoom := len(job.failed) > 0 || counts[batch.OK]+counts[batch.Running] >= size
		if counts[batch.OK] < size && hasNoRoom {
			o.w.failf("job %s: %s starts before the canaries have passed", job.JID, id)
		}
	}
}

func (o *oracle) noteTry(job *truth, try tryOf, e joblog.Entry) {
	switch e.Kind {
	case batch.Dispatched, batch.Called:
		for _, other := range o.jobs {
			occupies := other.begun[try.target] && other.outcomes[try.target] == batch.Running
			if other != job && other.IsExclusive() && job.IsExclusive() && occupies {
				o.w.failf("job %s: %v is sent beside the exclusive job %s", job.JID, try, other.JID)
			}
		}
		job.begun[try.target] = true
		job.sent[try.target] = try.Try
		if job.killed {
			o.w.failf("job %s: %v is sent after the kill", job.JID, try)
		}
	case batch.Advanced, batch.Returned, batch.Ended:
		delete(job.sent, try.target)
		job.lost[try] = job.lost[try] || e.Lost
	default:
	}
	if e.Kind == batch.Late || !e.Lost && (e.Kind == batch.Advanced || e.Kind == batch.Returned && job.Plan.Single()) {
		if job.heard[try] {
			o.w.failf("job %s: %v has a second return", job.JID, try)
		}
		job.heard[try] = true
	}
	if e.Result == nil || e.Result.Aborted || string(e.Result.Return) == "null" {
		return
	}
	from := tryOf{try.target, e.From}
	if !job.finished[from] || !bytes.Equal(e.Result.Return, returnOf(job.JID, from)) {
		o.w.failf("job %s: %v has a false return, %s", job.JID, from, e.Result.Return)
	}
}

func (o *oracle) started(x bus.Execution, host string) {
	job, id := o.jobs[x.JID], cmp.Or(x.Target, host)
	if job == nil || job.outcomes[id] == "" {
		o.w.failf("%v started on %s with no dispatch stored", x, host)
		return
	}
	job.worked[id] = job.worked[id] || job.fun(x.Try) != ""
	last, ran := job.started[id]
	tooLate := x.Try == (batch.Try{}) && job.Spec.NotAfter != "" && o.w.now.After(job.Plan.NotAfter)
	switch sent, open := job.sent[id]; {
	case ran && !x.After(last):
		o.w.failf("%v ran twice, or out of order, on %s", x, host)
	case !open || sent != x.Try:
		o.w.failf("%v started on %s after it was written off, or before it was stored", x, host)
	case o.w.now.Before(job.Plan.NotBefore) || tooLate:
		o.w.failf("%v started on %s outside its times", x, host)
	case host != job.Plan.Host(id, x.Try) || job.Plan.OnFailure(x.Call) != job.failed[id]:
		o.w.failf("%v started on %s, where it does not belong", x, host)
	}
	job.started[id] = x.Try
	if job.failed[id] {
		o.seen["on failure"] = true
	}
}

func (o *oracle) emitted(e bus.Event) {
	jid, _ := e.Job()
	if jid == "" {
		return
	}
	if e.Seq == 0 {
		o.emittedUnstored(e)
		return
	}
	earlier, repeated := o.events[e.ID]
	if job := o.jobs[jid]; job == nil || e.Seq > job.events || repeated && !bytes.Equal(earlier, e.Data) {
		o.w.failf("event %s is not stored, or differs from before", e.ID)
		return
	}
	o.events[e.ID] = e.Data
}

// emittedUnstored allows only probes within their limit, and the ping of a job that is stored.
func (o *oracle) emittedUnstored(e bus.Event) {
	jid, topic := e.Job()
	var data struct {
		bus.ProbeData
		Metadata map[string]any `json:"metadata"`
	}
	if err := bus.Decode(e.Data, &data); err != nil {
		o.w.failf("event %s: %v", e.ID, err)
	}
	if topic != bus.TopicProbe {
		batchJID, _ := data.Metadata["batch_jid"].(string)
		if job := o.jobs[batchJID]; job == nil || job.PingJID != jid {
			o.w.failf("event %s is not stored, and is no job's ping", e.ID)
		}
		return
	}
	if o.jobs[jid] == nil {
		o.w.failf("event %s is of no job that is stored", e.ID)
	}
	for id, missed := range data.Missed {
		if missed < 1 || missed >= data.Limit {
			o.w.failf("job %s: %s has missed %d probes of %d", jid, id, missed, data.Limit)
		}
	}
}

// check holds the window and the racks against the commands that really run, but for those
// that were written off, and for a reboot that a clone has finished by booting.
func (o *oracle) check() {
	for _, jid := range o.jids {
		job := o.jobs[jid]
		running, inRack := 0, [3]int{}
		for _, a := range o.w.agents {
			for x := range a.commands {
				try := tryOf{cmp.Or(x.Target, a.id), x.Try}
				if x.JID == jid && !job.lost[try] && !job.finished[try] {
					running++
					inRack[rackOf(try.target)]++
				}
			}
		}
		if running > job.slots || job.Spec.MaxPer != nil && slices.Max(inRack[:]) > 1 {
			o.w.failf("job %s: %d run in %d slots, and by rack %v", jid, running, job.slots, inRack)
		}
	}
}

func (o *oracle) checkEnd() {
	if len(o.jids) != len(o.requests) || len(o.jids) == 0 {
		o.w.failf("the requests %v made the jobs %v", o.requests, o.jids)
	}
	for _, jid := range o.jids {
		job := o.jobs[jid]
		if !job.done || o.events[jid+"/done"] == nil {
			o.w.failf("job %s has not ended, or not said so: %v", jid, job.outcomes)
		}
		for _, id := range job.Plan.Targets {
			switch outcome := job.outcomes[id]; {
			case outcome == "" || outcome == batch.Running:
				o.w.failf("job %s: %s has no outcome", jid, id)
			case outcome == batch.OK && job.Pays == nil && job.started[id].Call < len(job.Spec.MainCalls())-1:
				o.w.failf("job %s: %s is ok, but did not get to its last call", jid, id)
			case o.w.mastersOnly && outcome != batch.OK:
				o.w.failf("job %s: %s is %s, though only masters failed", jid, id, outcome)
			case (outcome == batch.OK || outcome == batch.Failed) && o.events[jid+"/ret/"+id] == nil:
				o.w.failf("job %s: the return of %s was never emitted", jid, id)
			}
		}
		for try := range job.finished {
			if !job.heard[try] {
				o.w.failf("job %s: the result of %v is lost", jid, try)
			}
		}
		if o.w.mastersOnly && job.Spec.MaxPer == nil && !job.Spec.Exclusive && !slices.IsSorted(job.order) {
			o.w.failf("job %s ran in the order %v, though only masters failed", jid, job.order)
		}
	}
}
