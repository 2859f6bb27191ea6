// Package workflows joins each workflow's traversal to its job and to the jobs of its steps.
// It also keeps the named workflows, whose state outlives their jobs.
//
// It does no I/O and reads no clock.
package workflows

import (
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/core/effects"
	"github.com/brine/brine/orchestrator/internal/core/jobs"
	"github.com/brine/brine/orchestrator/internal/core/workflows/traversal"
	"github.com/brine/brine/orchestrator/internal/joblog"
)

// Options are the settings of all workflows.
type Options struct {
	// Unseal returns the values of the named secrets of a submission, or an error unless it has them all.
	Unseal func(sealed []byte, names []string) (map[string]string, error)
	// AllRead reports whether every master reads a format of the journal. If it is nil, none does.
	AllRead func(format int) bool
}

// A Launch is a step that is to be planned as a batch, and then given to [Workflows.SubmitStep].
type Launch struct {
	Parent, User string
	Cause        *bus.Cause
	Overrides    batch.Overrides
	traversal.Launch
}

// Workflows are all the workflow jobs in memory, and all the named workflows.
type Workflows struct {
	opts  Options
	jobs  *jobs.Table
	queue *jobs.Queue
	turn  *effects.Turn

	open     map[string]*runner
	launches []Launch

	named    map[string]*named
	serial   uint64 // The highest in any subject of a name.
	outdated effects.Outdated
}

// New returns the part with no workflows. The caller makes it a listener of the table.
func New(opts Options, table *jobs.Table, queue *jobs.Queue, turn *effects.Turn, outdated effects.Outdated) *Workflows {
	return &Workflows{
		opts:     opts,
		jobs:     table,
		queue:    queue,
		turn:     turn,
		open:     map[string]*runner{},
		named:    map[string]*named{},
		outdated: outdated,
	}
}

// TakeLaunches returns the launches of the turn that is ending.
func (w *Workflows) TakeLaunches() []Launch {
	launches := w.launches
	w.launches = nil
	return launches
}

// JobOpened tells a step's workflow that the step has a job.
func (w *Workflows) JobOpened(now time.Time, j *jobs.Job) { w.tellParent(now, j) }

// JobChanged tells a step's workflow that the step has ended or has left the queue, and a name that its job has ended.
func (w *Workflows) JobChanged(now time.Time, j *jobs.Job, e joblog.Entry) {
	if e.Kind == batch.Done {
		w.tellParent(now, j)
		w.handOver(now, j)
	} else if parent := w.open[j.Parent]; parent != nil && j.SuspendedBy(e) {
		parent.recheckSteps()
	}
}

// HeldFor returns the steps of an unfinished workflow that still need the machines of a step that has ended.
func (w *Workflows) HeldFor(jid, step string) []bus.StepRecord {
	r := w.open[jid]
	if r == nil || r.job.Ended() {
		return nil
	}
	return r.HeldFor(step)
}

// AwaitsSteps reports whether a job is a workflow that can start nothing until one of its steps ends.
func (w *Workflows) AwaitsSteps(jid string) bool {
	r := w.open[jid]
	return r != nil && r.AwaitsSteps()
}

// Progress returns a workflow's steps with their current counts. A nested workflow that runs is followed by its steps.
func (w *Workflows) Progress(jid string) (steps []bus.NamedStep) {
	r := w.open[jid]
	if r == nil {
		return nil
	}
	for step := range r.Steps() {
		child := r.job.Children()[step.Name]
		if child == nil {
			steps = append(steps, step)
			continue
		}
		status, reason := child.Status()
		step.Status = status
		step.Reason = reason.Text
		step.ReasonCode = reason.Code
		step.Counts = child.Runner.Counts()
		step.Stage = child.Stage()
		steps = append(steps, step)
		for _, inner := range w.Progress(child.JID) {
			inner.Name = step.Name + "/" + inner.Name
			steps = append(steps, inner)
		}
	}
	return steps
}

// AddFiles adds the SHA-256 of every file that a workflow in memory or a named workflow needs to a set.
func (w *Workflows) AddFiles(used map[string]bool) {
	for _, r := range w.open {
		r.job.Flow.Plan.AddFiles(used)
	}
	for _, n := range w.named {
		kept := traversal.Plan{Base: n.State, Fallback: n.Good}
		kept.AddFiles(used)
		if previous := n.before(n.Flow.Good); previous != nil {
			n.Definitions[previous.Version].AddFiles(used)
		}
	}
}
