package workflows

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/access"
	"github.com/brine/brine/orchestrator/internal/core/jobs"
	"github.com/brine/brine/orchestrator/internal/core/workflows/traversal"
	"github.com/brine/brine/orchestrator/internal/journal"
	"github.com/brine/brine/orchestrator/internal/wire"
)

// Subjects matches flow.<name>.<serial>: how a named workflow stands. Only the newest subject of a name counts.
// Each record has a subject of its own, since it may be too large to replace the last in one write.
const Subjects = "flow.>"

// noTraversal is the current traversal of a name that has never been applied.
const noTraversal = "none"

// A named is a named workflow.
type named struct {
	nameRecord
	subject string // Where that record is.
	// traversals are the unfinished ones, oldest first. Only the first may have begun, and one that runs beside it.
	traversals []*runner
}

// A nameRecord is what the journal holds of a named workflow.
type nameRecord struct {
	Flow  bus.Flow         `json:"flow"`
	State *traversal.State `json:"state,omitempty"`
	// Good is the last plan that succeeded.
	Good *traversal.Plan `json:"good,omitempty"`
	history
	// Restored says why the state may lack later applies, until a traversal succeeds.
	Restored string `json:"restored,omitempty"`
}

// nameOf returns the named workflow that a job converges, if it converges one.
func nameOf(j *jobs.Job) string {
	if j.Flow == nil || j.Parent != "" || j.Flow.Op == bus.OpRun {
		return ""
	}
	return j.Flow.Name
}

func noSuchName(name string) error {
	const text = "there is no workflow %.80q; `brine flow list` shows those that are applied"
	return wire.Refuse(bus.CodeNotFound, text, name)
}

// Recover reads the named workflows. Their jobs come from the table afterwards.
func (w *Workflows) Recover(ctx context.Context, _ time.Time, from journal.Store) error {
	subjects, err := from.Subjects(ctx, Subjects)
	if err != nil {
		return err
	}
	for _, subject := range slices.Backward(subjects) {
		tokens := strings.Split(subject, ".")
		name := bus.Unescape(tokens[1])
		serial, _ := strconv.ParseUint(tokens[len(tokens)-1], 10, 64) // Only store writes it.
		w.serial = max(w.serial, serial)
		if w.named[name] != nil {
			w.outdated.Add(subject)
			continue
		}
		// A record that a crash tore is passed over. The one before it counts, and it will be written again.
		for record, err := range from.Read(ctx, subject, 0) {
			n := &named{subject: subject}
			if err == nil {
				err = bus.Decode(record.Data, &n.nameRecord)
			}
			if err != nil {
				return fmt.Errorf("record %s: %w", subject, err)
			}
			n.Flow.ReasonCode = n.Flow.ReasonCode.Or(n.Flow.Reason)
			n.startHistory()
			w.named[name] = n
		}
	}
	for name := range w.named {
		w.forgetIfEmpty(name)
	}
	return nil
}

func (w *Workflows) store(name string, n *named) {
	if n.subject != "" {
		w.outdated.Add(n.subject)
	}
	w.serial++
	n.subject = fmt.Sprintf("flow.%s.%020d", bus.Escape(name), w.serial)
	w.turn.Write(n.subject, wire.Encode(n.nameRecord))
}

// forgetIfEmpty forgets a name of which nothing is left.
func (w *Workflows) forgetIfEmpty(name string) {
	n := w.named[name]
	if n.Flow.Op == bus.OpDestroy && n.Flow.Status == batch.StatusSuccess {
		w.outdated.Add(n.subject)
		n.subject = ""
		n.nameRecord = nameRecord{}
	}
	if n.Flow.Current == "" && len(n.traversals) == 0 {
		delete(w.named, name)
	}
}

// supersede makes a job its name's current traversal, if it has a name.
func (w *Workflows) supersede(now time.Time, r *runner) {
	name := nameOf(r.job)
	if name == "" {
		return
	}
	n := cmp.Or(w.named[name], new(named))
	superseded := batch.Reason{Code: batch.ReasonSuperseded, Text: "superseded by job " + r.job.JID}
	for _, earlier := range n.traversals {
		earlier.halt(now, traversal.Yield, superseded)
	}
	if len(n.traversals) > 0 {
		r.follow(n.traversals[0])
	}
	n.traversals = append(n.traversals, r)
	w.named[name] = n
}

// haltEarlier passes the cancel of a traversal on to those that it waits for, whose steps are all that runs.
func (w *Workflows) haltEarlier(now time.Time, r *runner) {
	if r.job.Follows == "" && r.job.Flow.Beside == "" {
		return
	}
	halt, reason := r.Restraint("")
	for _, earlier := range w.named[nameOf(r.job)].traversals {
		if earlier.job.JID < r.job.JID {
			earlier.halt(now, halt, reason)
		}
	}
}

// baseOf returns the state that a job begins from, or nil if its plan has that.
func (w *Workflows) baseOf(j *jobs.Job) *traversal.State {
	name := nameOf(j)
	if name == "" {
		return nil
	}
	return w.named[name].State
}

// handOver stores what a name's traversal has left, and lets the next traversal ask for its locks.
// That is written before the job's end, so a crash between the two only has it written again.
func (w *Workflows) handOver(now time.Time, ended *jobs.Job) {
	name := nameOf(ended)
	n := w.named[name]
	if n == nil {
		return
	}
	r := w.open[ended.JID]
	wasCurrent := n.current() == ended.JID
	n.traversals = slices.DeleteFunc(n.traversals, func(other *runner) bool { return other == r })
	if wasCurrent || r.Begun() {
		n.absorb(now, r)
		w.store(name, n)
	}
	ended.Follows = ""
	w.forgetIfEmpty(name)
	if len(n.traversals) == 0 {
		return
	}
	next := n.traversals[0].job
	next.Follows = ""
	w.queue.Enter(now, next)
	for _, later := range n.traversals[1:] {
		later.follow(n.traversals[0])
	}
}

// absorb makes what a traversal has left the name's own.
func (n *named) absorb(now time.Time, r *runner) {
	if r.Begun() {
		n.State = r.State()
	}
	if r.job.JID < n.Flow.Current {
		return
	}
	n.Flow = n.describe(r.job)
	if n.Flow.Status == batch.StatusSuccess {
		n.Restored = ""
	}
	flow := r.job.Flow
	limited := flow.Plan.Scope != nil // A rollback to a limited apply would take it to the minions that it left out.
	switch {
	case n.Flow.Status != batch.StatusSuccess:
	case flow.Op == bus.OpApply && !limited:
		n.Good = &traversal.Plan{Workflow: flow.Plan.Workflow, Inputs: flow.Plan.Inputs}
		n.Flow.Good = r.job.JID
		n.add(bus.GoodApply{JID: r.job.JID, User: r.job.User, Ended: bus.Time{Time: now}}, n.Good)
	case n.find(flow.To) != nil:
		n.Good = n.Definitions[n.find(flow.To).Version]
		n.Flow.Good = flow.To
	}
}

func (n *named) describe(j *jobs.Job) bus.Flow {
	status, reason := j.Status()
	return bus.Flow{
		Name:       nameOf(j),
		Current:    j.JID,
		Op:         j.Flow.Op,
		User:       j.User,
		Status:     status,
		Reason:     reason.Text,
		ReasonCode: reason.Code,
		Good:       n.Flow.Good,
		Inputs:     j.Flow.Plan.Inputs,
	}
}

// summary tells of the current traversal: the last that was accepted, whatever has become of it.
func (n *named) summary() bus.Flow {
	if len(n.traversals) == 0 {
		return n.Flow
	}
	last := n.traversals[len(n.traversals)-1].job
	if last.JID < n.Flow.Current {
		return n.Flow
	}
	return n.describe(last)
}

func (n *named) current() string {
	if n == nil {
		return noTraversal
	}
	return n.summary().Current
}

// List returns the named workflows in natural order, without their inputs and steps.
func (w *Workflows) List() (flows []bus.Flow) {
	for _, name := range slices.SortedFunc(maps.Keys(w.named), batch.CompareIDs) {
		flow := w.named[name].summary()
		flow.Inputs = nil
		flows = append(flows, flow)
	}
	return flows
}

// Get returns a named workflow, and what its steps have left so far.
func (w *Workflows) Get(name string) (bus.Flow, *traversal.State, error) {
	n := w.named[name]
	if n == nil {
		return bus.Flow{}, nil, noSuchName(name)
	}
	for _, r := range slices.Backward(n.traversals) {
		if r.Begun() {
			return n.summary(), r.State(), nil
		}
	}
	return n.summary(), n.State, nil
}

// LastGood returns the last plan of a named workflow that has succeeded, if any has. The caller must not change it.
func (w *Workflows) LastGood(name string) *traversal.Plan {
	return cmp.Or(w.named[name], new(named)).Good
}

// CheckOwner keeps a restricted user from a named workflow whose current traversal is another user's.
func (w *Workflows) CheckOwner(user access.User, info bus.FlowInfo) error {
	n := w.nameFor(info)
	if n != nil && !user.Sees(n.summary().User) {
		return user.Forbid("see or change the workflow %s, which is another user's", info.Name)
	}
	return nil
}

// Restored notes that every named workflow may have been applied again since its state was stored.
func (w *Workflows) Restored(reason string) {
	for _, name := range slices.Sorted(maps.Keys(w.named)) {
		w.named[name].Restored = reason
		w.store(name, w.named[name])
	}
}

// Notices tell whoever converges a named workflow why its state may be wrong, if it may.
func (w *Workflows) Notices(info bus.FlowInfo) []string {
	n := w.nameFor(info)
	if n == nil || n.Restored == "" {
		return nil
	}
	const text = "the state of %s may lack later applies (%s), so a step that is kept may not be on its machines; " +
		"if it was applied since, run every step with `brine flow run`"
	return []string{fmt.Sprintf(text, info.Name, n.Restored)}
}
