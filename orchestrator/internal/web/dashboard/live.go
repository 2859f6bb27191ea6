package dashboard

import (
	"bytes"
	"cmp"
	"context"
	"net/http"
	"net/url"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/bus/client"
	"github.com/brine/brine/orchestrator/internal/web/httpauth"
	"github.com/brine/brine/orchestrator/internal/wire"
)

// statusPause is also how a page knows that its stream is alive.
const statusPause = 2 * time.Second

// A line of a stream has the masters' status and time, or a page's data, or the error that ends it.
type line struct {
	Status *bus.Status `json:"status,omitempty"`
	Now    bus.Time    `json:"now,omitzero"`
	Data   any         `json:"data,omitempty"`
	Error  *bus.Error  `json:"error,omitempty"`
}

// A viewer is a user on a page.
type viewer struct {
	*client.Client
	// query has the page's filters, and as id what the page is of.
	query url.Values
	// seesFleet is false for a user who would be refused the fleet's keys, locks and providers. They are then
	// not asked for, since each refusal would be audited.
	seesFleet bool
}

// A feed sends a page its data, for as long as that can change.
type feed func(ctx context.Context, v viewer, send func(data any) error) error

var feeds = map[string]feed{
	"jobs":      polled(time.Second, listJobs),
	"job":       followJob,
	"queue":     polled(time.Second, listQueue),
	"approvals": polled(time.Second, listApprovals),
	"approval":  polled(time.Second, showApproval),
	"runbooks":  polled(2*time.Second, listRunbooks),
	"runbook":   polled(2*time.Second, showRunbook),
	"schedules": polled(2*time.Second, listSchedules),
	"schedule":  polled(2*time.Second, showSchedule),
	"catalog":   polled(2*time.Second, listDocuments),
	"document":  polled(2*time.Second, showDocument),
	"safety":    polled(2*time.Second, listSafety),
	"minions":   polled(2*time.Second, listMinions),
	"minion":    followMinion,
	"sites":     polled(2*time.Second, listSites),
	"nodes":     polled(time.Second, listNodes),
	"audit":     followAudit,
}

func (s server) live(f feed) func(http.ResponseWriter, *http.Request) error {
	return func(w http.ResponseWriter, r *http.Request) error {
		return s.admit(r, func(session context.Context, c *httpauth.Visit) error {
			out := httpauth.NewStream(w, "application/x-ndjson")
			send := func(l line) error {
				_, err := out.Write(append(wire.Encode(l), '\n'))
				return err
			}
			tasks, ctx := errgroup.WithContext(session)
			tasks.Go(func() error {
				return repeat(ctx, statusPause, func() error {
					status, err := c.Status(ctx)
					if ctx.Err() != nil {
						return ctx.Err()
					} else if err != nil {
						status.Leader = ""
						status.Reason = err.Error()
						status.ReasonCode = batch.ReasonUnspecified
					}
					return send(line{Status: &status, Now: bus.Time{Time: time.Now()}})
				})
			})
			v := viewer{c.Client, r.URL.Query(), !c.User.Restricted()}
			tasks.Go(func() error { return f(ctx, v, func(data any) error { return send(line{Data: data}) }) })
			err := tasks.Wait()
			refusal, _ := httpauth.Refusal(cmp.Or(context.Cause(session), err))
			_ = send(line{Error: refusal}) // Its page may have gone.
			return nil
		})
	}
}

// repeat is [httpauth.Every] with a first call at once.
func repeat(ctx context.Context, pause time.Duration, f func() error) error {
	if err := f(); err != nil {
		return err
	}
	return httpauth.Every(ctx, pause, f)
}

// polled makes a feed that takes a snapshot after each pause, and sends the snapshot if it differs from the last.
func polled[T any](pause time.Duration, snapshot func(context.Context, viewer) (T, error)) feed {
	return func(ctx context.Context, v viewer, send func(any) error) error {
		var last []byte
		return repeat(ctx, pause, func() error {
			data, err := snapshot(ctx, v)
			if err != nil {
				return err
			}
			if encoded := wire.Encode(data); !bytes.Equal(encoded, last) {
				last = encoded
				return send(data)
			}
			return nil
		})
	}
}
