// Package loans joins the engine of node requests to the journal and to the jobs: to the steps that
// borrow machines, and to the tasks by which providers make and delete them.
//
// It does no I/O and reads no clock.
package loans

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/core/effects"
	"github.com/brine/brine/orchestrator/internal/core/jobs"
	"github.com/brine/brine/orchestrator/internal/core/loans/nodes"
	"github.com/brine/brine/orchestrator/internal/core/workflows/traversal"
	"github.com/brine/brine/orchestrator/internal/joblog"
	"github.com/brine/brine/orchestrator/internal/journal"
	"github.com/brine/brine/orchestrator/internal/wire"
)

// Subjects matches the [effects.Log] of the requests and machines. So no crash can part a machine from its holder.
const Subjects = "nodes.>"

// Options are the settings of all loans.
type Options struct {
	// Invite returns the join token of a machine that a provider makes, and the masters' addresses.
	Invite func(id string) (token, masters string)
}

// Fleet is what loans need to know of the minions.
type Fleet interface {
	Presence(now time.Time, id, agent string) batch.Presence
	Select(target string) []string
	HasKey(id string) bool
	Expel(now time.Time, id string)
}

// Workflows is what loans need to know of the workflows whose steps borrow.
type Workflows interface {
	HeldFor(jid, step string) []bus.StepRecord
	AwaitsSteps(jid string) bool
}

// Parts are the other parts of the core that loans work with.
type Parts struct {
	Jobs      *jobs.Table
	Queue     *jobs.Queue
	Fleet     Fleet
	Users     jobs.Users
	Workflows Workflows
	// IsHeld reports whether a minion is under a hold.
	IsHeld func(id string) bool
}

// Loans are all node requests, and all the machines that providers have made.
type Loans struct {
	opts   Options
	parts  Parts
	engine *nodes.Engine
	turn   *effects.Turn
	log    *effects.Log

	hasNews bool // The engine is to be stepped in this turn.
	wakeAt  time.Time
	expel   []string // The machines whose keys are to be deleted at the end of this turn.
}

// New returns the part with no loans. The caller makes it a listener of the table.
func New(opts Options, parts Parts, turn *effects.Turn, outdated effects.Outdated) *Loans {
	return &Loans{
		opts:    opts,
		parts:   parts,
		engine:  nodes.New(nil),
		turn:    turn,
		log:     effects.NewLog("nodes", outdated),
		hasNews: true,
	}
}

// Recover reads the requests and the machines. Call [Loans.Resume] once the jobs have been read too.
func (l *Loans) Recover(ctx context.Context, _ time.Time, from journal.Store) error {
	return l.log.Replay(ctx, from, func(record journal.Record) error {
		var delta nodes.Delta
		err := bus.Decode(record.Data, &delta)
		if err == nil {
			l.engine.Replay(delta)
		}
		return err
	})
}

// SetProviders replaces the providers. The machines of one that is gone are still deleted, as they were made to be.
func (l *Loans) SetProviders(providers nodes.Providers) {
	l.engine.SetProviders(providers)
	l.hasNews = true
}

// Resume ends the tasks whose jobs were never stored, and delivers again what the last leader may not have.
func (l *Loans) Resume(now time.Time) {
	running := l.engine.Running()
	for _, node := range slices.Sorted(maps.Keys(running)) {
		if jid := running[node]; l.parts.Jobs.Get(jid) == nil {
			l.engine.Ended(now, node, jid, batch.Interrupted, "the master stopped")
		}
	}
	for _, loan := range l.engine.List().Requests {
		if loan.State == bus.LoanFulfilled || loan.State == bus.LoanFailed {
			l.deliver(loan)
		}
	}
}

// JobOpened implements [jobs.Listener].
func (l *Loans) JobOpened(now time.Time, j *jobs.Job) { l.hearOf(now, j) }

// JobChanged implements [jobs.Listener].
func (l *Loans) JobChanged(now time.Time, j *jobs.Job, e joblog.Entry) {
	if e.Kind == batch.Done || e.Kind == batch.Late || e.Kind == traversal.Stepped {
		l.hearOf(now, j)
	}
}

// hearOf has the engine check whether any step is done with its machines, and passes on the end of a task.
func (l *Loans) hearOf(now time.Time, j *jobs.Job) {
	if j.Loan != nil || j.Task != nil || j.Flow != nil && !l.hasNews && l.engine.Lends() {
		l.hasNews = true
	}
	if j.Task != nil && j.Ended() {
		l.endTask(now, j)
	}
}

// Step steps the engine if it has news or is due, and reports whether it did.
func (l *Loans) Step(now time.Time) (stepped bool) {
	due := !l.wakeAt.IsZero() && !l.wakeAt.After(now)
	if !l.hasNews && !due {
		return false
	}
	for _, request := range l.engine.Open() {
		if request.Parent != "" {
			l.followStep(now, request)
		}
	}
	fx := l.engine.Step(now, l.world(now))
	l.hasNews = false
	l.wakeAt = fx.WakeAt
	l.expel = fx.Expel
	if fx.Delta != nil {
		l.log.Store(l.turn, wire.Encode(fx.Delta), func() []byte { return wire.Encode(l.engine.Snapshot()) })
	}
	for _, run := range fx.Runs {
		l.parts.Jobs.Add(now, joblog.NoRequest, taskSubmission(run))
	}
	for _, loan := range fx.Completed {
		l.deliver(loan)
		l.endSpan(loan)
	}
	return true
}

// EndTurn deletes the keys of machines that are gone. The fleet writes that
// at the start of the next turn, and only then does the engine forget those machines.
func (l *Loans) EndTurn(now time.Time) {
	for _, id := range l.expel {
		l.parts.Fleet.Expel(now, id)
		l.wakeAt = now
	}
	l.expel = nil
}

// WakeAt returns when to step again if nothing happens, if ever.
func (l *Loans) WakeAt() time.Time { return l.wakeAt }

// deliver emits a request's completion for its requestor.
// A step reads its request's state itself, so a second delivery does no harm.
func (l *Loans) deliver(loan bus.Loan) {
	id := loan.ID + "/" + string(loan.State)
	data := wire.Encode(bus.LoanData{Loan: loan, Stamped: wire.Stamped(loan.Completed.Time)})
	l.turn.Emit(loan.Requestor, bus.Event{Tag: "brine/nodes/" + id, ID: "nodes/" + id, Data: data})
	if step := l.parts.Jobs.Get(loan.ID); step != nil {
		l.parts.Jobs.Touch(step)
	}
}

func (l *Loans) endSpan(loan bus.Loan) {
	span := effects.Span{
		Kind:   effects.OfRequest,
		Root:   loan.ID,
		ID:     loan.ID + "/nodes",
		Start:  loan.Requested.Time,
		End:    loan.Completed.Time,
		Name:   loan.Request.String(),
		Status: string(loan.State),
		Failed: loan.State == bus.LoanFailed,
		User:   loan.Requestor,
		Step:   loan.Step,
	}
	if step := l.parts.Jobs.Get(loan.ID); step != nil {
		span.Root = step.RootJID()
		span.Parent = step.JID
		span.JID = step.JID
	}
	l.turn.Spans = append(l.turn.Spans, span)
}
