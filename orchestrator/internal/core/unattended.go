package core

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/access"
	"github.com/brine/brine/orchestrator/internal/core/catalog"
	"github.com/brine/brine/orchestrator/internal/core/jobs"
	"github.com/brine/brine/orchestrator/internal/core/outbox"
	"github.com/brine/brine/orchestrator/internal/core/schedules"
	"github.com/brine/brine/orchestrator/internal/core/triggers"
	"github.com/brine/brine/orchestrator/internal/joblog"
	"github.com/brine/brine/orchestrator/internal/journal"
)

// This file joins the parts that run without a person: the catalog, schedules, triggers and the outbox.

func (c *Core) addUnattendedParts() {
	c.Outbox = outbox.New(c.tables, &c.turn)
	c.Schedules = schedules.New(c.Jobs, c.Outbox, c.tables, &c.turn)
	c.Triggers = triggers.New(triggers.Parts{Fleet: c.Fleet, Batches: c.Batches, Outbox: c.Outbox}, c.tables, &c.turn)
	c.feed = jobs.NewFeed(c.Jobs, c.tables, c.Triggers, c.Outbox)
	c.Jobs.Listen(c.Schedules, c.Triggers, c.feed)
}

// ChangeCatalog stores a change of the catalog, and brings the other parts in line with it.
func (c *Core) ChangeCatalog(now time.Time, change *catalog.Change) error {
	err := c.Catalog.Commit(change)
	if err == nil && !change.IsEmpty() {
		c.followCatalog(now)
	}
	return err
}

func (c *Core) followCatalog(now time.Time) {
	view := c.Catalog.Current()
	c.Fleet.SetNodegroups(view.Nodegroups)
	c.Loans.SetProviders(view.Providers)
	c.Schedules.Follow(view)
	c.Triggers.Follow(view)
	c.Outbox.Follow(view)
	c.Policies.Follow(now, view)
}

func (c *Core) recoverCatalog(ctx context.Context, now time.Time, store journal.Store) error {
	if err := errors.Join(c.Catalog.Recover(ctx, now, store), c.tables.Recover(ctx, now, store)); err != nil {
		return err
	}
	c.followCatalog(now)
	if !c.Outbox.HearsAudit() && c.Schedules.Figures(now).All == 0 {
		return nil
	}
	return c.replayAudit(ctx, now, store)
}

// replayAudit gives the parts the audit entries after the tables' last record, as a turn stores those first.
func (c *Core) replayAudit(ctx context.Context, now time.Time, store journal.Store) error {
	for record, err := range store.Read(ctx, access.AuditSubjects, c.tables.End) {
		if err != nil {
			return err
		}
		for line := range bytes.Lines(record.Data) {
			var entry bus.AuditEntry
			if err := bus.Decode(line, &entry); err != nil {
				return fmt.Errorf("record %s: %w", record.Subject, err)
			}
			c.Schedules.ReplayAudit(entry)
			c.Outbox.ReplayAudit(now, entry)
		}
	}
	return nil
}

// stepUnattended steps the parts that follow the jobs, and stores their tables.
func (c *Core) stepUnattended(now time.Time) {
	c.feed.Step(now)
	c.Schedules.Step(now)
	c.Triggers.Step(now)
	c.Outbox.Step(now)
	c.tables.Flush(&c.turn)
}

// A firer is the part that a firing comes from.
type firer interface {
	Wants(now time.Time, f catalog.Firing) bool
	Refused(now time.Time, f catalog.Firing, fault error)
}

// Fire answers a firing: with its job, or with why it has none. It returns the jid if the job is submitted.
func (c *Core) Fire(now time.Time, f catalog.Firing, job joblog.Submission, fault error) (jid string) {
	from := firer(c.Triggers)
	if f.Cause.Kind == catalog.KindSchedule {
		from = c.Schedules
	}
	if !from.Wants(now, f) {
		return ""
	}
	if fault == nil {
		job.Terms = f.Terms
		jid, fault = c.Submit(now, joblog.NoRequest, job, "")
	}
	if fault != nil {
		from.Refused(now, f, fault)
	}
	return jid
}

// Warnings name what keeps unattended work from being done.
func (c *Core) Warnings(now time.Time) []string {
	const most = 20
	var warnings []string
	for _, site := range c.Fleet.Sites(now) {
		if site.Unreachable {
			warnings = append(warnings, "site "+site.Name+" is unreachable, as none of its relays is connected")
		}
	}
	warnings = append(warnings, c.Catalog.Current().Warnings()...)
	if paused := c.Schedules.Figures(now).Paused; paused > 0 {
		const text = "schedules that are paused: %d; `brine schedules list` names them"
		warnings = append(warnings, fmt.Sprintf(text, paused))
	}
	if overdue := c.Fleet.Overdue(); overdue > 0 {
		const text = "ephemeral minions that are past their time: %d; only a tenth of the fleet is deleted at once, " +
			"so check the network, or use `brine minions --not-seen`"
		warnings = append(warnings, fmt.Sprintf(text, overdue))
	}
	isOn := func(t bus.Trigger) bool { return !t.Paused && !t.Stopped && t.StoppedFor.Count == 0 }
	if off := slices.DeleteFunc(c.Triggers.List(), isOn); len(off) > 0 {
		const text = "triggers that are paused or stopped: %d; `brine triggers list` says why"
		warnings = append(warnings, fmt.Sprintf(text, len(off)))
	}
	for _, n := range c.Outbox.List() {
		if n.LastError != "" && n.Waiting > 0 {
			warnings = append(warnings, fmt.Sprintf("the notifier %s cannot deliver: %s", n.Name, n.LastError))
		}
	}
	return warnings[:min(len(warnings), most)]
}
