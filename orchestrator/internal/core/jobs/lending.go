package jobs

import (
	"cmp"
	"crypto/subtle"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/core/effects"
	"github.com/brine/brine/orchestrator/internal/core/loans/nodes"
	"github.com/brine/brine/orchestrator/internal/core/queue"
	"github.com/brine/brine/orchestrator/internal/wire"
)

// lending joins the engine of node requests to the jobs.
type lending struct {
	nodes     *nodes.Engine
	nodesDue  bool
	nodesWake time.Time
	expelled  []string
	nodeLog
}

// resumeLending ends the runs whose jobs were never stored, and delivers again what the last leader may not have.
func (b *Board) resumeLending(now time.Time) {
	running := b.nodes.Running()
	for _, node := range slices.Sorted(maps.Keys(running)) {
		if jid := running[node]; b.live[jid] == nil {
			b.nodes.Ended(now, node, jid, batch.Interrupted, "the master stopped")
		}
	}
	for _, loan := range b.nodes.List().Requests {
		if loan.State == bus.LoanFulfilled || loan.State == bus.LoanFailed {
			b.deliver(loan)
		}
	}
}

// world is the fleet as the engine asks for it.
type world struct {
	*Board
	at      time.Time
	stalled map[string][]string // What stalledOn has found.
}

func (b *Board) world(now time.Time) world { return world{b, now, map[string][]string{}} }

func (w world) Presence(id string) batch.Presence { return w.fleet.Presence(w.at, id, "") }
func (w world) Select(target string) []string     { return w.fleet.Select(target) }
func (w world) HasKey(id string) bool             { return w.fleet.HasKey(id) }
func (w world) NewJID() string                    { return w.nextJID(w.at) }

// stepNodes steps the engine if it has news or is due, and reports whether it did.
func (b *Board) stepNodes() bool {
	if !b.nodesDue && (b.nodesWake.IsZero() || b.nodesWake.After(b.now)) {
		return false
	}
	for _, r := range b.nodes.Open() {
		if r.Parent != "" {
			b.followStep(r)
		}
	}
	fx := b.nodes.Step(b.now, b.world(b.now))
	if b.nodesDue, b.nodesWake, b.expelled = false, fx.WakeAt, fx.Expel; fx.Delta != nil {
		b.storeNodes(fx.Delta)
	}
	for _, run := range fx.Runs {
		b.admit(b.now, RequestOf("", "", nil), taskSubmission(run))
	}
	for _, loan := range fx.Completed {
		b.deliver(loan)
		b.endRequestSpan(loan)
	}
	return true
}

// expel deletes keys at the end of a turn. The fleet writes that at the start of the next, and only then does the engine forget their machines.
func (b *Board) expel() {
	for _, id := range b.expelled {
		b.fleet.Expel(b.now, id)
		b.nodesWake = b.now
	}
	b.expelled = nil
}

// followStep brings a step's request in line with its job.
func (b *Board) followStep(r *nodes.Request) {
	switch j, parent := b.live[r.ID], b.live[r.Parent]; {
	case j == nil || !j.ended.IsZero():
		if parent == nil || !parent.ended.IsZero() || !parent.flow.Holds(r.Step) {
			b.nodes.Release(b.now, r.ID, "its step has ended")
		}
	case r.State == bus.LoanRequested && !j.wouldRun():
		b.nodes.Release(b.now, r.ID, "its step is paused or stopped")
	case j.Loan.Priority == nil:
		b.nodes.Prioritize(r.ID, j.priority)
	}
}

func (w world) Awaited(loan *nodes.Request) []string {
	if j := w.live[loan.ID]; j != nil && j.ended.IsZero() {
		return nil
	}
	return w.stalledOn(loan.Parent)
}

// stalledOn returns node requests of which one must be served before a job can do anything more, if that is so.
func (w world) stalledOn(jid string) (requests []string) {
	j := w.live[jid]
	if known, asked := w.stalled[jid]; asked || j == nil {
		return known
	}
	w.stalled[jid] = nil
	switch r := w.nodes.Request(jid); {
	case r != nil && r.State.Waiting():
		requests = []string{jid}
	case j.state == queue.ForLocks:
		_, others, _ := w.queue.Obstacle(jid, holdersNamed)
		if i := slices.IndexFunc(others, func(other string) bool { return w.stalledOn(other) != nil }); i >= 0 {
			requests = w.stalledOn(others[i])
		}
	case j.flow != nil && j.flow.AwaitsSteps():
		for _, child := range j.children {
			if w.stalledOn(child.JID) == nil {
				return nil
			}
			requests = append(requests, w.stalledOn(child.JID)...)
		}
	}
	w.stalled[jid] = slices.Compact(slices.Sorted(slices.Values(requests)))
	return w.stalled[jid]
}

// deliver emits a request's completion for its requestor. A step looks at its request itself, so a second delivery does nothing.
func (b *Board) deliver(loan bus.Loan) {
	id := loan.ID + "/" + string(loan.State)
	event := bus.Event{Tag: "brine/nodes/" + id, ID: "nodes/" + id, Data: wire.Encode(bus.LoanData{Loan: loan, Stamped: stamped(loan.Completed.Time)})}
	b.turn.Events = append(b.turn.Events, effects.Event{Owner: loan.Requestor, Event: Fit(event)})
	if j := b.live[loan.ID]; j != nil {
		b.touch(j)
	}
}

func taskSubmission(run nodes.Run) Submission {
	spec := batch.Spec{
		Target: batch.Target{run.Launcher}, TargetType: "list", Call: batch.Call{Fun: "cmd.run", Arg: []any{run.Command}, Deadline: batch.Duration(run.Deadline)},
		Metadata: map[string]any{"node": run.Node},
	}
	plan, _ := spec.Plan([]string{run.Launcher}, batch.Tuning{}, 1)
	return Submission{JID: run.JID, User: bus.FleetOwner, Spec: spec, Plan: plan, Task: &run.Task}
}

func (b *Board) taskVariables(task *nodes.Task) (env, secrets map[string]string) {
	env = map[string]string{"BRINE_NODE_ID": task.Node, "BRINE_NODE_LABEL": task.Label, "BRINE_NODE_PROVIDER": task.Provider}
	if task.Create {
		secrets = map[string]string{}
		secrets["BRINE_TOKEN"], env["BRINE_MASTER"] = b.opts.Invite(task.Node)
	}
	return env, secrets
}

// Invited reports whether a secret is that of the token of a machine with an id, and whether that is still being made.
func (b *Board) Invited(id, secret string) (invited, awaited bool) {
	token, _ := b.opts.Invite(id)
	want, _, _ := strings.Cut(token, ".")
	invited = subtle.ConstantTimeCompare([]byte(want), []byte(secret)) == 1
	return invited, invited && b.nodes.Awaits(id)
}

// tellNodes passes on the end of a run, and has the engine look whether any step is done with its machines.
func (b *Board) tellNodes(now time.Time, j *job) {
	b.nodesDue = b.nodesDue || j.Loan != nil || j.Task != nil || j.flow != nil && b.nodes.Lends()
	if j.Task == nil || j.ended.IsZero() {
		return
	}
	launcher := j.Plan.Targets[0]
	var said string
	_ = json.Unmarshal(j.returns[launcher], &said) // Without one, its outcome says it.
	if b.nodes.Ended(now, j.Task.Node, j.JID, j.window.Outcome(launcher), said); !j.window.AwaitsLate() {
		b.nodes.Late(now, j.Task.Node, j.JID)
	}
}

// borrowing reports whether a job is still to get its targets.
func (j *job) borrowing() bool { return j.Loan != nil && j.provider == "" }

// borrow has a step that holds its locks ask for its machines, and then take them or give up.
func (b *Board) borrow(j *job) {
	if !j.borrowing() || j.state != queue.Admitted || !j.wouldRun() {
		return
	}
	switch r := b.nodes.Request(j.JID); {
	case r == nil, r.State == bus.LoanCanceled: // It was withdrawn for a pause.
		request := nodes.Request{Loan: bus.Loan{ID: j.JID, Requestor: j.User, Request: j.Loan.Nodes, Lineage: j.Lineage}, Beside: j.Loan.Beside}
		request.Request.Priority = cmp.Or(request.Request.Priority, new(j.priority))
		if err := b.nodes.Submit(b.now, request); err != nil {
			j.window.Abort(b.now, "no nodes: "+err.Error())
		}
		b.nodesDue = true
	case r.State == bus.LoanFulfilled:
		user, err := b.fleet.User(b.now, j.User)
		if err = cmp.Or(err, user.Permit(j.Spec, r.Nodes)); err != nil { // Which they would be was not known before.
			b.NoteRefusal(b.now, j.User, j.JID, err)
			j.window.Abort(b.now, err.Error())
		}
		j.window.Enlist(b.now, r.View().Nodes)
	case !r.State.Waiting():
		j.window.Abort(b.now, "no nodes: "+r.Reason)
	}
}
