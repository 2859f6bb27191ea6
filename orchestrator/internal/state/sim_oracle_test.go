package state

import (
	"bytes"
	"slices"
	"strings"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/jobs"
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

type truth struct {
	slots, events           int
	done                    bool
	order                   []string
	outcomes                map[string]batch.Outcome
	ran, finished, returned map[string]bool
	emitted                 map[int]bool
}

func newOracle(w *world) *oracle {
	return &oracle{w: w, jobs: map[string]*truth{}, requests: map[string]string{}, events: map[string][]byte{}, seen: map[string]bool{}}
}

func (o *oracle) acknowledged(request, jid string) {
	if earlier := o.requests[request]; o.jobs[jid] == nil || earlier != "" && earlier != jid {
		o.w.failf("%s was answered with job %s, which is not stored or not the %q of before", request, jid, earlier)
	}
	o.requests[request] = jid
}

func (o *oracle) stored(w journal.Write) {
	jid := jobs.JIDOf(w.Subject)
	if strings.Contains(w.Subject, ".new.") {
		o.jids, o.jobs[jid] = append(o.jids, jid), &truth{
			events: 1, outcomes: map[string]batch.Outcome{},
			ran: map[string]bool{}, finished: map[string]bool{}, returned: map[string]bool{}, emitted: map[int]bool{},
		}
	} else if w.Subject == jobs.LogSubject(jid) {
		for entry, err := range jobs.Entries(w.Data) {
			o.w.must(err)
			o.w.log("stored for %s: %s %v %s", jid, entry.Kind, entry.Minions, entry.Outcome)
			o.note(jid, o.jobs[jid], entry)
		}
	}
}

func (o *oracle) note(jid string, job *truth, e jobs.Entry) {
	o.seen[string(e.Kind)], o.seen[string(e.Outcome)] = true, true
	if e.Seq > 0 {
		if job.events++; e.Seq != job.events {
			o.w.failf("job %s: event %d is numbered %d", jid, job.events, e.Seq)
		}
	}
	if job.done && e.Kind != batch.Late {
		o.w.failf("job %s: %s after done", jid, e.Kind)
	}
	job.slots, job.done = max(job.slots, e.Slots), job.done || e.Kind == batch.Done
	for _, id := range e.Minions {
		was := job.outcomes[id]
		switch {
		case e.Kind == batch.Dispatched && was == "":
			job.outcomes[id], job.order = batch.Running, append(job.order, id)
		case (e.Kind == batch.Returned || e.Kind == batch.Ended) && (was == "" || was == batch.Running):
			job.outcomes[id] = e.Outcome
		case e.Kind == batch.Dispatched || e.Kind == batch.Returned || e.Kind == batch.Ended:
			o.w.failf("job %s: %s was %s, and is now %s %s", jid, id, was, e.Kind, e.Outcome)
		}
		if e.Result != nil {
			if job.returned[id] || !job.finished[id] || !bytes.Equal(e.Result.Return, returnOf(id, jid)) {
				o.w.failf("job %s: %s has a second or a false return, %s", jid, id, e.Result.Return)
			}
			job.returned[id] = true
		}
		if (e.Outcome == batch.Down || e.Outcome == batch.Skipped) && job.ran[id] {
			o.w.failf("job %s: %s is %s, but it ran", jid, id, e.Outcome)
		}
	}
}

func (o *oracle) started(jid, id string) {
	switch job := o.jobs[jid]; {
	case job == nil || job.outcomes[id] == "":
		o.w.failf("job %s: %s started with no dispatch stored", jid, id)
	case job.ran[id]:
		o.w.failf("job %s: %s ran twice", jid, id)
	case job.outcomes[id] != batch.Running:
		o.w.failf("job %s: %s started after it was written off as %s", jid, id, job.outcomes[id])
	default:
		job.ran[id] = true
	}
}

func (o *oracle) emitted(e bus.Event) {
	jid, _ := e.Job()
	if jid == "" {
		return
	}
	earlier, repeated := o.events[e.ID]
	if job := o.jobs[jid]; job == nil || e.Seq > job.events || repeated && !bytes.Equal(earlier, e.Data) {
		o.w.failf("event %s is not stored, or differs from before", e.ID)
		return
	}
	o.events[e.ID], o.jobs[jid].emitted[e.Seq] = e.Data, true
}

// check holds the window against the commands that really run.
func (o *oracle) check() {
	for _, jid := range o.jids {
		job, running := o.jobs[jid], 0
		for _, a := range o.w.agents {
			// Interrupted is what timed out is called when a clone has answered in its place.
			if outcome := job.outcomes[a.id]; a.commands[jid] && outcome != batch.TimedOut && outcome != batch.Interrupted {
				running++
			}
		}
		if running > job.slots {
			o.w.failf("job %s: %d run in %d slots", jid, running, job.slots)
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
		for _, id := range o.w.ids {
			switch outcome := job.outcomes[id]; {
			case outcome == "" || outcome == batch.Running:
				o.w.failf("job %s: %s has no outcome", jid, id)
			case job.finished[id] && !job.returned[id]:
				o.w.failf("job %s: the result of %s is lost", jid, id)
			case o.w.mastersOnly && outcome != batch.OK:
				o.w.failf("job %s: %s is %s, though only masters failed", jid, id, outcome)
			case (outcome == batch.OK || outcome == batch.Failed) && o.events[jid+"/ret/"+id] == nil:
				o.w.failf("job %s: the return of %s was never emitted", jid, id)
			}
		}
		if o.w.mastersOnly && !slices.IsSorted(job.order) {
			o.w.failf("job %s ran in the order %v, though only masters failed", jid, job.order)
		}
	}
}
