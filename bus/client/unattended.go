package client

import (
	"cmp"
	"context"
	"crypto/rand"

	"github.com/brine/brine/bus"
)

// Schedules says how each schedule stands.
func (c *Client) Schedules(ctx context.Context) ([]bus.Schedule, error) {
	return list[bus.Schedule](ctx, c, bus.VerbScheduleList)
}

// PauseSchedules pauses the schedules that match a glob.
func (c *Client) PauseSchedules(ctx context.Context, glob string) (bus.CountReply, error) {
	return call[bus.CountReply](ctx, c, bus.VerbSchedulePause, bus.NameRequest{Name: glob})
}

// ResumeSchedules resumes the schedules that match a glob.
func (c *Client) ResumeSchedules(ctx context.Context, glob string) (bus.CountReply, error) {
	return call[bus.CountReply](ctx, c, bus.VerbScheduleResume, bus.NameRequest{Name: glob})
}

// FireSchedule starts a schedule's job now. Its RequestID works as in [Client.Submit].
func (c *Client) FireSchedule(ctx context.Context, request bus.FireRequest) (bus.RunReply, error) {
	request.RequestID = cmp.Or(request.RequestID, rand.Text())
	return call[bus.RunReply](ctx, c, bus.VerbScheduleFire, request)
}

// Triggers says how each trigger stands.
func (c *Client) Triggers(ctx context.Context) ([]bus.Trigger, error) {
	return list[bus.Trigger](ctx, c, bus.VerbTriggerList)
}

// PauseTriggers pauses the triggers that match a glob.
func (c *Client) PauseTriggers(ctx context.Context, glob string) (bus.CountReply, error) {
	return call[bus.CountReply](ctx, c, bus.VerbTriggerPause, bus.NameRequest{Name: glob})
}

// ResumeTriggers resumes the triggers that match a glob, and resets their breakers.
func (c *Client) ResumeTriggers(ctx context.Context, glob string) (bus.CountReply, error) {
	return call[bus.CountReply](ctx, c, bus.VerbTriggerResume, bus.NameRequest{Name: glob})
}

// Hook fires a trigger that waits for a webhook, as POST /hook/NAME does. Its RequestID works as in [Client.Submit].
func (c *Client) Hook(ctx context.Context, request bus.RunbookRequest) (bus.RunReply, error) {
	request.RequestID = cmp.Or(request.RequestID, rand.Text())
	return call[bus.RunReply](ctx, c, bus.VerbTriggerHook, request)
}

// Notifiers says how each notifier stands.
func (c *Client) Notifiers(ctx context.Context) ([]bus.Notifier, error) {
	return list[bus.Notifier](ctx, c, bus.VerbNotifierList)
}

// TestNotifier has a notifier make one attempt to deliver a test. The delivery says how that went.
func (c *Client) TestNotifier(ctx context.Context, name string) (bus.Delivery, error) {
	return call[bus.Delivery](ctx, c, bus.VerbNotifierTest, bus.NameRequest{Name: name})
}

// Deliveries lists a notifier's backlog and its latest other deliveries, the oldest first.
func (c *Client) Deliveries(ctx context.Context, name string) ([]bus.Delivery, error) {
	request := bus.DeliveriesRequest{Name: name}
	all, err := allPages[bus.Delivery](ctx, c, bus.VerbNotifierDeliveries, &request, &request.Cursor)
	return all.Items, err
}

// Redeliver has a delivery sent again, under the same id.
func (c *Client) Redeliver(ctx context.Context, id string) (bus.Delivery, error) {
	return call[bus.Delivery](ctx, c, bus.VerbNotifierRedeliver, bus.IDRequest{ID: id})
}
