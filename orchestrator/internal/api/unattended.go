package api

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/batch/document"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/core"
	"github.com/brine/brine/orchestrator/internal/core/catalog"
	"github.com/brine/brine/orchestrator/internal/core/outbox"
	"github.com/brine/brine/orchestrator/internal/wire"
)

// unattendedAPI has the verbs of schedules, triggers and notifiers.
type unattendedAPI struct{ *Options }

func (a unattendedAPI) verbs() verbs {
	return verbs{
		bus.VerbScheduleList:       handle(readAll, a.listSchedules),
		bus.VerbSchedulePause:      handle(administer, a.steerAll(catalog.KindSchedule, pauseSchedule)),
		bus.VerbScheduleResume:     handle(administer, a.steerAll(catalog.KindSchedule, resumeSchedule)),
		bus.VerbScheduleFire:       handle(administer, a.Submit.FireSchedule),
		bus.VerbTriggerList:        handle(readAll, a.listTriggers),
		bus.VerbTriggerPause:       handle(administer, a.steerAll(catalog.KindTrigger, pauseTrigger)),
		bus.VerbTriggerResume:      handle(administer, a.steerAll(catalog.KindTrigger, resumeTrigger)),
		bus.VerbTriggerHook:        handle(operate, a.Submit.Hook),
		bus.VerbNotifierList:       handle(readAll, a.listNotifiers),
		bus.VerbNotifierTest:       handle(administer, a.testNotifier),
		bus.VerbNotifierDeliveries: handle(readAll, a.deliveries),
		bus.VerbNotifierRedeliver:  handle(administer, a.redeliver),
	}
}

// A steering pauses or resumes one schedule or trigger.
type steering func(now time.Time, c *core.Core, by, name string)

func pausedBy(user string) batch.Reason {
	return batch.Reason{Code: batch.ReasonPaused, Text: "paused by " + user}
}

func pauseSchedule(_ time.Time, c *core.Core, by, name string)   { c.Schedules.Pause(name, pausedBy(by)) }
func resumeSchedule(now time.Time, c *core.Core, _, name string) { c.Schedules.Resume(now, name) }
func pauseTrigger(_ time.Time, c *core.Core, by, name string)    { c.Triggers.Pause(name, pausedBy(by)) }
func resumeTrigger(_ time.Time, c *core.Core, _, name string)    { c.Triggers.Resume(name) }

// steerAll returns a handler that steers each document of a kind whose name matches a glob.
func (a unattendedAPI) steerAll(kind string, steer steering) handler[bus.NameRequest, bus.CountReply] {
	return func(ctx context.Context, by core.Caller, r bus.NameRequest) (bus.CountReply, error) {
		var faults document.FaultList
		names := parseGlob(&faults, "name", r.Name)
		faults.Check(r.Name != "", "name: none is given; give a name, or a glob")
		if len(faults) > 0 {
			return bus.CountReply{}, wire.Invalid(faults.Err())
		}
		return core.Once(ctx, a.Loop, by, func(now time.Time, c *core.Core) (reply bus.CountReply, err error) {
			for d := range c.Catalog.Current().All(kind) {
				if names.matches(d.Name) {
					steer(now, c, by.Name, d.Name)
					c.Audit(now, by, bus.AuditEntry{Name: d.Name})
					reply.Count++
				}
			}
			if reply.Count == 0 {
				_, err = c.Catalog.Current().Find(kind, r.Name)
			}
			return reply, err
		})
	}
}

// listSchedules describes a page of schedules at most, so that a long list does not hold up the loop.
func (a unattendedAPI) listSchedules(
	ctx context.Context, _ core.Caller, r bus.PageRequest,
) (bus.Page[bus.Schedule], error) {
	const pageLength = 1000
	documents := slices.Collect(a.Submit.Catalog().All(catalog.KindSchedule))
	documents = after(documents, r.Cursor, func(d *catalog.Document) string { return d.Name })
	chosen := documents[:min(len(documents), pageLength)]
	all, err := core.Ask(ctx, a.Loop, func(now time.Time, c *core.Core) (all []bus.Schedule, _ error) {
		for _, d := range chosen {
			if schedule, exists := c.Schedules.Describe(now, d.Name); exists {
				all = append(all, schedule)
			}
		}
		return all, nil
	})
	page := pageByID(all, r.Cursor, func(s bus.Schedule) string { return s.Name })
	if page.Next == "" && len(chosen) < len(documents) {
		page.Next = chosen[len(chosen)-1].Name
	}
	return page, err
}

func (a unattendedAPI) listTriggers(
	ctx context.Context, _ core.Caller, r bus.PageRequest,
) (bus.Page[bus.Trigger], error) {
	all, err := core.Get(ctx, a.Loop, func(c *core.Core) []bus.Trigger { return c.Triggers.List() })
	return pageByID(all, r.Cursor, func(t bus.Trigger) string { return t.Name }), err
}

func (a unattendedAPI) listNotifiers(
	ctx context.Context, _ core.Caller, r bus.PageRequest,
) (bus.Page[bus.Notifier], error) {
	all, err := core.Get(ctx, a.Loop, func(c *core.Core) []bus.Notifier { return c.Outbox.List() })
	return pageByID(all, r.Cursor, func(n bus.Notifier) string { return n.Name }), err
}

// testNotifier makes one attempt, past the backlog, and says how that went.
// A resend that overtakes the first attempt makes another, under the same webhook-id.
func (a unattendedAPI) testNotifier(ctx context.Context, by core.Caller, r bus.NameRequest) (bus.Delivery, error) {
	isNew, err := core.Ask(ctx, a.Loop, func(_ time.Time, c *core.Core) (bool, error) {
		if reply, err := c.Receipts.Find(by.Request()); reply != nil || err != nil {
			return false, err
		}
		_, err := c.Catalog.Current().Find(catalog.KindNotifier, r.Name)
		return true, err
	})
	if err != nil {
		return bus.Delivery{}, err
	}
	var d bus.Delivery
	if isNew {
		d = a.sendTest(ctx, by, r.Name)
	}
	return core.Once(ctx, a.Loop, by, func(now time.Time, c *core.Core) (bus.Delivery, error) {
		c.Audit(now, by, bus.AuditEntry{Name: r.Name, Detail: d.State})
		return d, nil
	})
}

func (a unattendedAPI) sendTest(ctx context.Context, by core.Caller, name string) bus.Delivery {
	d := bus.Delivery{ID: outbox.NewID(cmp.Or(by.RequestID, rand.Text())), Notifier: name, Attempts: 1}
	d.Notification = bus.Notification{Type: "test", Timestamp: bus.Time{Time: time.Now()}}
	d.Notification.Data.Name = name
	d.Notification.Data.Text = fmt.Sprintf("This is a test of the notifier %s, by %s", name, by.Name)
	d.State = outbox.Delivered
	if err := a.Notify(ctx, d); err != nil {
		d.State = outbox.Dropped
		d.LastError = err.Error()
	}
	return d
}

func (a unattendedAPI) deliveries(
	ctx context.Context, _ core.Caller, r bus.DeliveriesRequest,
) (bus.Page[outbox.Listed], error) {
	all, err := core.Ask(ctx, a.Loop, func(_ time.Time, c *core.Core) ([]outbox.Listed, error) {
		_, err := c.Catalog.Current().Find(catalog.KindNotifier, r.Name)
		return c.Outbox.Deliveries(r.Name), err
	})
	return pageByID(all, r.Cursor, func(d outbox.Listed) string { return d.Cursor }), err
}

func (a unattendedAPI) redeliver(ctx context.Context, by core.Caller, r bus.IDRequest) (bus.Delivery, error) {
	return core.Once(ctx, a.Loop, by, func(now time.Time, c *core.Core) (bus.Delivery, error) {
		d, err := c.Outbox.Redeliver(now, r.ID)
		if err == nil {
			c.Audit(now, by, bus.AuditEntry{Name: d.Notifier, Detail: d.ID})
		}
		return d, err
	})
}
