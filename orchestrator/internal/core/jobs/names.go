package jobs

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
	"github.com/brine/brine/batch/workflow"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/core/workflows/traversal"
	"github.com/brine/brine/orchestrator/internal/journal"
	"github.com/brine/brine/orchestrator/internal/wire"
)

// NameSubjects matches flow.<name>.<serial>: how a named workflow stands. Only the newest of a name
// counts. Each has a subject of its own, since it may be too large to replace the last in one write.
const NameSubjects = "flow.>"

const maxNames = 1000

// names are the named workflows, whose state outlives their jobs.
type names struct {
	named    map[string]*named
	outdated map[string]bool // Subjects that are to be purged.
	serial   uint64          // The highest in any subject.
}

func newNames() names { return names{named: map[string]*named{}, outdated: map[string]bool{}} }

type named struct {
	stored
	subject string // Where that is.
	// traversals are the unfinished ones, oldest first. Only the first may have begun.
	traversals []*job
}

type stored struct {
	Flow  bus.Flow         `json:"flow"`
	State *traversal.State `json:"state,omitempty"`
	// Good is the last plan that succeeded.
	Good *traversal.Plan `json:"good,omitempty"`
}

func (n *named) current() string {
	if n == nil {
		return "none"
	}
	return n.summary().Current
}

func (b *Board) loadNames(ctx context.Context, from Store) error {
	subjects, err := from.Subjects(ctx, NameSubjects)
	if err != nil {
		return err
	}
	for _, subject := range slices.Backward(subjects) {
		parts := strings.Split(subject, ".")
		name := bus.Unescape(parts[1])
		serial, _ := strconv.ParseUint(parts[len(parts)-1], 10, 64) // Only handOver writes it.
		b.serial = max(b.serial, serial)
		if b.named[name] != nil {
			b.outdated[subject] = true
			continue
		}
		for record, err := range from.Read(ctx, subject, 0) { // One that a crash tore is passed over, and will be written again.
			if b.named[name] = (&named{subject: subject}); err == nil {
				err = bus.Decode(record.Data, &b.named[name].stored)
			}
			if err != nil {
				return fmt.Errorf("record %s: %w", subject, err)
			}
		}
	}
	for name := range b.named {
		b.tidy(name)
	}
	return nil
}

// Outdated returns the subjects of [NameSubjects] and [NodeSubjects] that are to be purged, in this order, so that no old state outlasts its destroying.
func (b *Board) Outdated() []string { return slices.Sorted(maps.Keys(b.outdated)) }

// Dropped notes that an outdated subject is purged.
func (b *Board) Dropped(subject string) { delete(b.outdated, subject) }

// tidy forgets a name of which nothing is left.
func (b *Board) tidy(name string) {
	n := b.named[name]
	if n.Flow.Op == bus.OpDestroy && n.Flow.Status == batch.StatusSuccess {
		b.outdated[n.subject], n.subject, n.stored = true, "", stored{}
	}
	if n.Flow.Current == "" && len(n.traversals) == 0 {
		delete(b.named, name)
	}
}

// name returns the workflow that a job converges, if it does.
func (j *job) name() string {
	if j.Flow == nil || j.Parent != "" || j.Flow.Op == bus.OpRun {
		return ""
	}
	return j.Flow.Name
}

func noName(name string) error {
	return wire.Refuse(bus.CodeNotFound, "there is no workflow %.80q; `brine flow list` shows those that are applied", name)
}

// Complete fills in what a plan takes from its name: the state and the last good plan. It also returns the current traversal.
func (b *Board) Complete(info bus.FlowInfo, plan traversal.Plan) (_ traversal.Plan, current string, err error) {
	n, good := b.named[info.Name], traversal.Plan{Rollback: true}
	var locks []batch.Lock
	switch {
	case info.Op == bus.OpRun:
		n = nil
	case n != nil:
		if plan.Base = n.State; n.Good != nil {
			good.Workflow, good.Inputs = n.Good.Workflow, n.Good.Inputs
		}
		// What was made under locks is taken back under them, also if it is still being made.
		locks = traversal.Undoing(n.State).Workflow.Locks
		for _, j := range n.traversals {
			locks = slices.Concat(locks, j.Flow.Plan.Workflow.Locks)
		}
		locks = traversal.Locks(&traversal.Plan{Workflow: workflow.Workflow{Locks: locks}})
		good.Workflow.Locks = slices.Concat(good.Workflow.Locks, locks)
	case info.Op != bus.OpApply:
		return plan, "", noName(info.Name)
	}
	switch {
	case info.Op == bus.OpDestroy:
		plan = traversal.Plan{Workflow: workflow.Workflow{Locks: locks}, Base: n.State}
	case info.Op == bus.OpRollback:
		good.Base = plan.Base
		plan = good
	case plan.Workflow.RollbackOnFailure:
		plan.Fallback = &good
	}
	return plan, n.current(), nil
}

// SubmitFlow queues a workflow job, whose plan it completes. One with a name becomes
// the current traversal, unless ifCurrent is set and is not the one that it would follow.
func (b *Board) SubmitFlow(now time.Time, r Request, asked Submission, ifCurrent string) (jid string, err error) {
	info := asked.Flow.FlowInfo
	plan, current, err := b.Complete(info, asked.Flow.Plan)
	switch err = cmp.Or(err, b.Refusal(nil)); {
	case err != nil:
		return "", err
	case ifCurrent != "" && ifCurrent != current:
		return "", wire.Refuse(bus.CodeTooLate, "the current traversal of %s is %s and not %.40s; see `brine flow show %[1]s`, and plan again", info.Name, current, ifCurrent)
	case info.Op == bus.OpApply && current == "none" && len(b.named) >= maxNames:
		return "", wire.Refuse(bus.CodeUnavailable, "there are %d named workflows; destroy some", maxNames)
	}
	if names := plan.Secrets(); len(names) > 0 {
		if err := batch.CheckSecrets(names, b.opts.Unseal(asked.Sealed)); err != nil {
			return "", wire.Refuse(bus.CodeInvalid, "%v", err)
		}
	}
	var earlier []*traversal.Plan // What those leave, this one may have to undo.
	if n := b.named[info.Name]; n != nil && info.Op != bus.OpRun {
		for _, j := range n.traversals {
			earlier = append(earlier, &j.Flow.Plan)
		}
	}
	s := flowSubmission(asked.User, info, plan, earlier...)
	if s.RetryOf, s.Notices, s.Sealed = asked.RetryOf, asked.Notices, asked.Sealed; info.Op != bus.OpRun {
		s.Flow.Plan.Base = nil // It begins from what its predecessors leave.
	}
	j := b.admit(now, r, s)
	b.sayWhomItFollows(j)
	return j.JID, nil
}

// supersede makes a job its name's current traversal, if it has a name.
func (b *Board) supersede(j *job) {
	if j.name() == "" {
		return
	}
	n := cmp.Or(b.named[j.name()], new(named))
	for _, earlier := range n.traversals {
		earlier.flow.Stop(traversal.Yield, "superseded by job "+j.JID)
		b.touch(earlier)
		b.haltSteps(earlier)
		j.follows = cmp.Or(j.follows, earlier.JID)
	}
	b.named[j.name()], n.traversals = n, append(n.traversals, j)
}

// haltEarlier passes a cancel of a traversal on to those that it waits for, whose steps are all that runs.
func (b *Board) haltEarlier(j *job) {
	if j.follows == "" {
		return
	}
	halt, reason := j.flow.Restraint("")
	for _, earlier := range b.named[j.name()].traversals {
		if earlier.JID < j.JID && halt >= traversal.Cancel {
			earlier.flow.Stop(halt, reason)
			b.touch(earlier)
			b.haltSteps(earlier)
		}
	}
}

func (b *Board) sayWhomItFollows(j *job) {
	if j.follows != "" && j.wouldRun() {
		entry := Entry{Change: batch.Change{Kind: placed}}
		entry.Status, entry.Reason = j.status()
		j.news = append(j.news, entry)
	}
}

// baseOf returns the state that a job begins from, unless its plan has that.
func (b *Board) baseOf(j *job) *traversal.State {
	if j.name() == "" {
		return nil
	}
	return b.named[j.name()].State
}

// handOver stores what a name's traversal has left, and lets the next one ask for its locks.
// That is written before the job's end, so a crash between the two only has it written again.
func (b *Board) handOver(j *job) {
	n := b.named[j.name()]
	if n == nil {
		return
	}
	current := n.current() == j.JID
	if n.traversals = slices.DeleteFunc(n.traversals, func(other *job) bool { return other == j }); j.flow.Begun() {
		n.State = j.flow.State()
	}
	if j.JID >= n.Flow.Current && (current || j.flow.Begun()) {
		n.Flow = n.describe(j)
		// A rollback to a limited apply would take it to the minions that it had left out.
		if plan := j.Flow.Plan; n.Flow.Status == batch.StatusSuccess && j.Flow.Op == bus.OpApply && plan.Scope == nil {
			n.Good, n.Flow.Good = &traversal.Plan{Workflow: plan.Workflow, Inputs: plan.Inputs}, j.JID
		}
	}
	if current || j.flow.Begun() {
		if b.serial++; n.subject != "" {
			b.outdated[n.subject] = true
		}
		n.subject = fmt.Sprintf("flow.%s.%020d", bus.Escape(j.name()), b.serial)
		b.turn.Writes = append(b.turn.Writes, journal.Write{Subject: n.subject, Data: wire.Encode(n.stored)})
	}
	j.follows = ""
	b.tidy(j.name())
	for i, next := range n.traversals {
		if next.follows = n.traversals[0].JID; i == 0 {
			if next.follows = ""; next.wouldRun() {
				b.queue.Resume(b.now, next.JID)
			}
		}
	}
}

func (n *named) describe(j *job) bus.Flow {
	flow := bus.Flow{Name: j.name(), Current: j.JID, Op: j.Flow.Op, User: j.User, Good: n.Flow.Good, Inputs: j.Flow.Plan.Inputs}
	flow.Status, flow.Reason = j.status()
	return flow
}

// summary tells of the current traversal: the last that was accepted, whatever has become of it.
func (n *named) summary() bus.Flow {
	if last := len(n.traversals) - 1; last >= 0 && n.traversals[last].JID >= n.Flow.Current {
		return n.describe(n.traversals[last])
	}
	return n.Flow
}

// Flows returns the named workflows in natural order, without their inputs and steps.
func (b *Board) Flows() (flows []bus.Flow) {
	for _, name := range slices.SortedFunc(maps.Keys(b.named), batch.CompareIDs) {
		flow := b.named[name].summary()
		flow.Inputs = nil
		flows = append(flows, flow)
	}
	return flows
}

// Flow returns a named workflow, and what its steps have left so far.
func (b *Board) Flow(name string) (bus.Flow, *traversal.State, error) {
	switch n := b.named[name]; {
	case n == nil:
		return bus.Flow{}, nil, noName(name)
	case len(n.traversals) > 0 && n.traversals[0].flow.Begun():
		return n.summary(), n.traversals[0].flow.State(), nil
	default:
		return n.summary(), n.State, nil
	}
}
