// Package core is all that a leader decides with: its parts, and the order in which they recover and step.
//
// Each part owns its state and its subjects of the journal, and knows the others only through small
// interfaces. Like its parts, the core reads no clock and starts no goroutine, so the leader's loop and
// the simulations drive the very same code.
package core

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/access"
	"github.com/brine/brine/orchestrator/internal/core/batches"
	"github.com/brine/brine/orchestrator/internal/core/catalog"
	"github.com/brine/brine/orchestrator/internal/core/cleanups"
	"github.com/brine/brine/orchestrator/internal/core/effects"
	"github.com/brine/brine/orchestrator/internal/core/fleet"
	"github.com/brine/brine/orchestrator/internal/core/holds"
	"github.com/brine/brine/orchestrator/internal/core/jobs"
	"github.com/brine/brine/orchestrator/internal/core/loans"
	"github.com/brine/brine/orchestrator/internal/core/outbox"
	"github.com/brine/brine/orchestrator/internal/core/policies"
	"github.com/brine/brine/orchestrator/internal/core/receipts"
	"github.com/brine/brine/orchestrator/internal/core/refusals"
	"github.com/brine/brine/orchestrator/internal/core/rotation"
	"github.com/brine/brine/orchestrator/internal/core/schedules"
	"github.com/brine/brine/orchestrator/internal/core/triggers"
	"github.com/brine/brine/orchestrator/internal/core/users"
	"github.com/brine/brine/orchestrator/internal/core/workflows"
	"github.com/brine/brine/orchestrator/internal/joblog"
	"github.com/brine/brine/orchestrator/internal/journal"
)

// Options are the settings of the parts.
type Options struct {
	Catalog   catalog.Config
	Fleet     fleet.Options
	Queue     jobs.QueueOptions
	Directory access.Directory
	// Defaults are those of the batches that the master makes by itself.
	Defaults batch.Tuning
	Loans    loans.Options
	// Seal encrypts some values, such as a submission's secrets, and Unseal returns them.
	Seal   func(values map[string]string) []byte
	Unseal func(sealed []byte) (map[string]string, error)
	// AllRead reports whether every master reads a format of the journal.
	AllRead func(format int) bool
	// CallSpans asks for a span for every execution.
	CallSpans bool
}

// A Core belongs to one goroutine.
type Core struct {
	Users     *users.Users
	Fleet     *fleet.Fleet
	Jobs      *jobs.Table
	Queue     *jobs.Queue
	Batches   *batches.Batches
	Workflows *workflows.Workflows
	Loans     *loans.Loans
	Receipts  *receipts.Receipts
	Catalog   *catalog.Catalog
	Schedules *schedules.Schedules
	Triggers  *triggers.Triggers
	Outbox    *outbox.Outbox
	Cleanups  *cleanups.Cleanups
	Holds     *holds.Holds
	Policies  *policies.Policies
	Refusals  *refusals.Refusals
	Rotation  *rotation.Rotation
	Outdated  effects.Outdated

	tables *effects.Tables
	safety *effects.Tables
	feed   *jobs.Feed
	opts   Options
	turn   effects.Turn
}

// A Turn is what one step has decided. The leader stores its writes, and only then does the rest.
type Turn struct {
	effects.Turn
	batches.FollowUps
	Launches []workflows.Launch
	Firings  []catalog.Firing
	Attempts []bus.Delivery
	// WakeAt is when to step again if nothing happens, if ever.
	WakeAt time.Time
}

// Recover reads every part from a journal that the caller has taken over. The first step probes whatever was running.
func Recover(ctx context.Context, now time.Time, store journal.Store, opts Options) (*Core, error) {
	c := newCore(opts)
	c.addJobParts(opts, c.Fleet, c.Users)
	return c, c.recover(ctx, now, store)
}

func newCore(opts Options) *Core {
	c := &Core{Outdated: effects.Outdated{}, opts: opts}
	c.Receipts = receipts.New(c.Outdated)
	c.Catalog = catalog.New(opts.Catalog, opts.Unseal, &c.turn, c.Outdated)
	c.tables = effects.NewTables(effects.FollowingTables, c.Outdated)
	c.safety = effects.NewTables(effects.SafetyTables, c.Outdated)
	opts.Fleet.Invited = func(id, secret string) (bool, bool) { return c.Loans.Invited(id, secret) }
	c.Refusals = refusals.New(&c.turn)
	opts.Fleet.Refused = c.Refusals.OfStranger
	c.Fleet = fleet.New(opts.Fleet, &c.turn)
	c.Users = users.New(&c.turn, opts.Directory, c.Fleet.Accepts)
	c.Rotation = rotation.New(&c.turn)
	return c
}

// minions is what the parts that run jobs know of the fleet.
type minions interface {
	batches.Fleet
	loans.Fleet
}

// addJobParts takes the fleet and the users as interfaces, so that a simulation can put a model in their place.
func (c *Core) addJobParts(opts Options, fleet minions, users jobs.Users) {
	c.Jobs = jobs.NewTable(&c.turn, c.newRunner)
	c.Queue = jobs.NewQueue(opts.Queue, c.Jobs, users)
	flowOpts := workflows.Options{Unseal: opts.secrets, AllRead: opts.AllRead}
	c.Workflows = workflows.New(flowOpts, c.Jobs, c.Queue, &c.turn, c.Outdated)

	parts := loans.Parts{Jobs: c.Jobs, Queue: c.Queue, Fleet: fleet, Users: users, Workflows: c.Workflows}
	parts.IsHeld = func(id string) bool { return c.Holds.IsHeld(id) }
	c.Loans = loans.New(opts.Loans, parts, &c.turn, c.Outdated)

	batchOpts := batches.Options{Unseal: opts.secrets, UnsealStored: opts.Unseal, CallSpans: opts.CallSpans}
	c.Batches = batches.New(batchOpts, c.Jobs, fleet, c.Loans, &c.turn)

	c.Jobs.Listen(c.Queue, c.Workflows, c.Loans)
	c.addSafetyParts(users)
	c.addUnattendedParts()
}

func (c *Core) newRunner(j *jobs.Job) jobs.Runner {
	if j.Flow != nil {
		return c.Workflows.NewRunner(j)
	}
	return c.Batches.NewRunner(j)
}

// secrets returns the values of the named secrets of a submission, or an error unless it has them all.
func (o Options) secrets(sealed []byte, names []string) (map[string]string, error) {
	if len(names) == 0 {
		return nil, nil
	}
	values, err := o.Unseal(sealed)
	if err != nil {
		return nil, err
	}
	maps.DeleteFunc(values, func(name, _ string) bool { return !slices.Contains(names, name) })
	return values, batch.CheckSecrets(names, values)
}

func (c *Core) recover(ctx context.Context, now time.Time, store journal.Store) error {
	// The jobs come last, since every listener hears of each job as it is read.
	for _, recoverPart := range []func(context.Context, time.Time, journal.Store) error{
		c.recoverKeys,
		c.Receipts.Recover,
		c.Queue.Recover,
		c.Workflows.Recover,
		c.Loans.Recover,
		c.recoverSafety,
		c.recoverCatalog,
		c.Jobs.Recover,
	} {
		if err := recoverPart(ctx, now, store); err != nil {
			return err
		}
	}
	c.Cleanups.DropOrphans()
	c.CancelJobsOfDisabled(now)
	c.Users.FollowDirectory(now)
	c.Loans.Resume(now)
	c.Triggers.Hear(now, c.Fleet.EventsAfter(c.Triggers.Heard()))
	return nil
}

// recoverKeys reads the fleet, the users and the rotation in one pass, as their subjects are interleaved.
func (c *Core) recoverKeys(ctx context.Context, _ time.Time, store journal.Store) error {
	records, err := store.ReadAll(ctx, fleet.Subjects, 0, nil)
	if err != nil {
		return err
	}
	return errors.Join(c.Fleet.Load(records), c.Users.Load(records), c.Rotation.Load(records))
}

// Step ends a turn. The order of the parts is the order of their writes, of which a crash may leave any prefix.
func (c *Core) Step(now time.Time) Turn {
	c.Refusals.Step(now)
	c.Rotation.Step()
	c.Users.Step()
	c.Fleet.Step(now)
	c.Triggers.Hear(now, c.Fleet.TakeEvents())
	c.Schedules.StopLateJobs(now)
	c.Holds.Step(now)
	c.Policies.Begin(now)
	// The queue, the loans and the policies decide only when the jobs are at rest. So what frees a lock, a place,
	// a machine or room is written before what takes it, and a canceled job takes none of them.
	for decided := true; decided; {
		c.Jobs.Step(now)
		decided = c.Queue.Step(now) || c.Loans.Step(now) || c.Policies.Step()
	}
	c.Loans.EndTurn(now)
	c.Queue.EndTurn()
	c.stepUnattended(now)

	turn := Turn{
		Turn:      c.turn,
		FollowUps: c.Batches.TakeFollowUps(),
		Launches:  c.Workflows.TakeLaunches(),
		Firings:   append(c.Schedules.TakeFirings(), c.Triggers.TakeFirings()...),
		Attempts:  c.Outbox.TakeAttempts(),
		WakeAt: effects.Earliest(
			c.Fleet.WakeAt(), c.Jobs.WakeAt(), c.Queue.WakeAt(), c.Loans.WakeAt(),
			c.Schedules.WakeAt(now), c.Triggers.WakeAt(), c.Outbox.WakeAt(), c.Holds.WakeAt(), c.Policies.WakeAt(),
			c.Refusals.WakeAt(),
		),
	}
	first, last := c.Receipts.EndTurn(now)
	var safety effects.Turn
	c.safety.Flush(&safety)
	turn.Writes = slices.Concat(first, access.AuditWrites(now, turn.Audit), safety.Writes, turn.Writes, last)
	c.turn = effects.Turn{}
	return turn
}

// Submit queues a batch or a workflow. A repeated request gives the earlier job's jid and adds nothing.
// ifCurrent is for [workflows.Workflows.Submit].
func (c *Core) Submit(now time.Time, r joblog.Request, s joblog.Submission, ifCurrent string) (jid string, err error) {
	jid, err = c.Repeated(r)
	if jid != "" || err != nil {
		return jid, err
	}
	if s.Flow != nil {
		return c.Workflows.Submit(now, r, s, ifCurrent)
	}
	if err := cmp.Or(c.Queue.Refusal(&s.Plan), c.Cleanups.Refusal(&s)); err != nil {
		return "", err
	}
	return c.Jobs.Add(now, r, s).JID, nil
}

// Restored tells the parts that the journal lacks its latest records, as one from a backup does.
func (c *Core) Restored(now time.Time, reason string) {
	c.Jobs.Restored(now, reason)
	c.Workflows.Restored(reason)
	c.Schedules.Restored(reason)
	c.Triggers.Restored(reason)
}

// Hear takes a minion's report.
func (c *Core) Hear(now time.Time, report batches.Report) {
	if report.Kind == bus.KindMinionEvent {
		c.Fleet.HearEvent(now, report.Minion, report.Agent, *report.Event)
	} else if c.Fleet.Heard(now, report.Minion, report.Report) {
		c.Batches.Hear(now, report)
	}
}

// FilesInUse returns the SHA-256 of every file that a job in memory, a named workflow, a runbook or a cleanup needs.
func (c *Core) FilesInUse() map[string]bool {
	used := map[string]bool{}
	c.Jobs.AddFiles(used)
	c.Workflows.AddFiles(used)
	c.Catalog.AddFiles(used)
	c.Cleanups.AddFiles(used)
	return used
}

// Audit adds an entry to the audit trail, which is stored before whatever else this turn does.
func (c *Core) Audit(now time.Time, by Caller, entry bus.AuditEntry) {
	entry.User = by.Name
	entry.Action = by.Verb
	c.turn.Note(now, entry)
}

// RequireFormat has the journal raised to a format, before whatever else this turn does.
func (c *Core) RequireFormat(format int) { c.turn.Format = max(c.turn.Format, format) }
