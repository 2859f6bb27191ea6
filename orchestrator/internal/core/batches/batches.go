// Package batches joins each batch's window to its job and to the minions: it turns
// reports into the window's inputs, and the window's effects into entries and orders.
//
// It does no I/O and reads no clock.
package batches

import (
	"cmp"
	"slices"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/core/effects"
	"github.com/brine/brine/orchestrator/internal/core/jobs"
	"github.com/brine/brine/orchestrator/internal/core/loans/nodes"
	"github.com/brine/brine/orchestrator/internal/wire"
)

// Options are the settings of all batches.
type Options struct {
	// Unseal returns the values of the named secrets of a submission, or an error unless it has them all.
	Unseal func(sealed []byte, names []string) (map[string]string, error)
	// UnsealStored returns a stored secret's value under its name.
	UnsealStored func(sealed []byte) (map[string]string, error)
	// CallSpans asks for a span for every execution.
	CallSpans bool
}

// Fleet is what batches need to know of the minions.
type Fleet interface {
	Presence(now time.Time, id, agent string) batch.Presence
	Agent(id string) string
	WhyAway(now time.Time, id string) string
	Clock(id, agent string, at time.Time) time.Duration
}

// A Lender serves the batches that run on borrowed machines, and those that make or delete a machine.
type Lender interface {
	// Borrow asks for a step's machines. It returns them once they are lent, and an error if the step must give up.
	Borrow(now time.Time, step *jobs.Job) (minions []string, provider string, err error)
	// TaskVariables returns what the command of a provider's task gets.
	TaskVariables(task *nodes.Task) (env, secrets map[string]string)
}

// FollowUps are what the leader is to start for the batches, once a turn is stored.
type FollowUps struct {
	// Opened and Closed are the jobs whose reports are to be listened for, and no longer.
	Opened, Closed []string
	// Fetch holds returns whose chunks are to be fetched. Each is then reported again.
	Fetch []Report
	// Revive holds returns for jobs that are to be read back. Each is then reported again.
	Revive []Report
	// Serve holds the chunks of files that minions have asked for, and may have.
	Serve []FileRequest
}

// Batches are all the batches in memory.
type Batches struct {
	opts   Options
	jobs   *jobs.Table
	fleet  Fleet
	lender Lender
	turn   *effects.Turn

	open      map[string]*runner
	active    map[string]*runner // The open batches that minions may know of.
	exclusive exclusive
	followUps FollowUps
}

// New returns the part with no batches. It puts what it decides in turn.
func New(opts Options, table *jobs.Table, fleet Fleet, lender Lender, turn *effects.Turn) *Batches {
	return &Batches{
		opts:      opts,
		jobs:      table,
		fleet:     fleet,
		lender:    lender,
		turn:      turn,
		open:      map[string]*runner{},
		active:    map[string]*runner{},
		exclusive: exclusive{holders: map[string][]*runner{}, waiters: map[string]map[*runner]bool{}},
	}
}

// TakeFollowUps returns the follow-ups of the turn that is ending.
func (b *Batches) TakeFollowUps() FollowUps {
	followUps := b.followUps
	b.followUps = FollowUps{}
	return followUps
}

// Resync tells a batch that reports may have been lost.
func (b *Batches) Resync(jid string) {
	if r := b.active[jid]; r != nil {
		r.Resync()
		b.jobs.Touch(r.job)
	}
}

// Resize changes a batch's window.
func (b *Batches) Resize(now time.Time, jid string, size batch.Size, user string) error {
	if b.isWorkflow(jid) {
		const text = "job %s is a workflow, and has no window; " +
			"resize the job of a step, which `brine jobs show %[1]s` names"
		return wire.Refuse(bus.CodeInvalid, text, jid)
	}
	return b.jobs.Steer(jid, func(*jobs.Job) bool { return b.open[jid].ResizeBy(now, size, user) })
}

// Window returns the window of a batch that is in memory, or nil.
func (b *Batches) Window(jid string) *batch.Window {
	if r := b.open[jid]; r != nil {
		return r.Window
	}
	return nil
}

func (b *Batches) isWorkflow(jid string) bool { return b.open[jid] == nil && b.jobs.Get(jid) != nil }

// Slots returns how many minions hold a slot, and the sum of the windows of the batches that run.
func (b *Batches) Slots() (taken, all int) {
	for _, r := range b.active {
		if !r.job.Ended() && r.job.Gate == "" {
			taken += r.Counts()[batch.Running]
			all += r.job.Window()
		}
	}
	return taken, all
}

// WorkingOn returns the batches in which a minion holds a slot, and those that have rebooted it, the oldest first.
// The return of a reboot may come before the hello that tells of the boot.
func (b *Batches) WorkingOn(minion string) (found []*jobs.Job) {
	isReboot := func(call batch.Call) bool { return call.Fun == batch.Reboot }
	for _, r := range b.active {
		outcome := r.Outcome(minion)
		if r.job.Gate != "" {
			continue
		}
		if outcome == batch.Running || outcome == batch.OK && slices.ContainsFunc(r.job.Plan.Calls, isReboot) {
			found = append(found, r.job)
		}
	}
	slices.SortFunc(found, func(a, b *jobs.Job) int { return cmp.Compare(a.JID, b.JID) })
	return found
}

// activate begins to listen for a batch's reports, once it has been admitted. Until then it costs only its memory.
func (b *Batches) activate(r *runner) {
	jid := r.job.JID
	if !r.job.HoldsLocks() && !r.job.Started() || b.active[jid] != nil {
		return
	}
	b.active[jid] = r
	b.followUps.Opened = append(b.followUps.Opened, jid)
	if r.job.IsExclusive() {
		for id, outcome := range r.Outcomes() {
			if outcome == batch.Running || outcome == batch.Pending {
				b.exclusive.noteIfOccupied(r, id)
			}
		}
	}
}
