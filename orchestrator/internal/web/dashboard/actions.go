package dashboard

import (
	"context"
	"net/http"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/bus/client"
	"github.com/brine/brine/orchestrator/internal/web/httpauth"
)

// An action is one request of the API.
type action func(*client.Client, *http.Request) (any, error)

// actions are all that a session of the dashboard can do.
// It cannot submit a job of its own making, or make tokens.
var actions = map[string]action{
	"pause": steering(func(ctx context.Context, c *client.Client, r steer) (bus.Record, error) {
		return c.Pause(ctx, r.JID)
	}),
	"resume": actionOf((*client.Client).ResumeAs),
	"resize": steering(func(ctx context.Context, c *client.Client, r steer) (bus.Record, error) {
		return c.Resize(ctx, r.JID, r.Batch)
	}),
	"cancel": steering(func(ctx context.Context, c *client.Client, r steer) (bus.Record, error) {
		return c.Cancel(ctx, r.JID)
	}),
	"kill": steering(func(ctx context.Context, c *client.Client, r steer) (bus.Record, error) {
		return c.Kill(ctx, r.JID)
	}),
	"retry":            actionOf((*client.Client).Retry),
	"plan_retry":       actionOf((*client.Client).PlanRetry),
	"run":              actionOf((*client.Client).SubmitRunbook),
	"approve":          actionOf((*client.Client).Approve),
	"reject_job":       actionOf((*client.Client).Reject),
	"approve_schedule": actionOf((*client.Client).ApproveSchedule),
	"accept":           actionOf((*client.Client).AcceptKeys),
	"reject":           actionOf((*client.Client).RejectKeys),
	"minions":          actionOf((*client.Client).Minions),
}

type steer = bus.ResizeRequest // A jid and, for a resize, a window.

func steering(call func(context.Context, *client.Client, steer) (bus.Record, error)) action {
	return func(c *client.Client, r *http.Request) (any, error) {
		request, err := httpauth.Read[steer](r)
		if err != nil {
			return nil, err
		}
		return call(r.Context(), c, request)
	}
}

func actionOf[Request, Reply any](call func(*client.Client, context.Context, Request) (Reply, error)) action {
	return func(c *client.Client, r *http.Request) (any, error) {
		request, err := httpauth.Read[Request](r)
		if err != nil {
			return nil, err
		}
		return call(c, r.Context(), request)
	}
}

func (s server) do(act action) func(http.ResponseWriter, *http.Request) error {
	return func(w http.ResponseWriter, r *http.Request) error {
		return s.admit(r, func(_ context.Context, v *httpauth.Visit) error {
			reply, err := act(v.Client, r)
			if err == nil {
				httpauth.Reply(w, http.StatusOK, reply)
			}
			return err
		})
	}
}
