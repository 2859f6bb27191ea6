package saltapi

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/brine/brine/bus/client"
	"github.com/brine/brine/orchestrator/internal/web/httpauth"
	"github.com/brine/brine/orchestrator/internal/wire"
)

// keepAlive is well within the minute after which proxies drop a silent connection.
const keepAlive = 20 * time.Second

// tokenInQuery is for a browser, which can set no header on an EventSource or a WebSocket.
func tokenInQuery(r *http.Request) string {
	return cmp.Or(r.URL.Query().Get("token"), r.URL.Query().Get("salt_token"))
}

// events sends the events that the user may hear, until the session ends.
func (s server) events(w http.ResponseWriter, r *http.Request) error {
	session := cmp.Or(tokenInQuery(r), sessionOf(r))
	return s.admit(r, credentials{Token: session}, func(ctx context.Context, v *httpauth.Visit) error {
		events, err := v.Events(ctx)
		if err != nil {
			return err
		}
		defer events.Close()
		out := httpauth.NewStream(w, "text/event-stream")
		fmt.Fprint(out, "retry: 400\n\n") // If that fails, so does the next.
		tasks, ctx := errgroup.WithContext(ctx)
		tasks.Go(func() error { return relay(ctx, events, out) })
		tasks.Go(func() error {
			return httpauth.Every(ctx, keepAlive, func() error {
				_, err := fmt.Fprint(out, ":\n\n")
				return err
			})
		})
		_ = tasks.Wait() // The stream's end is all that can be said. A client that connects again is told why.
		return nil
	})
}

func relay(ctx context.Context, events *client.Stream, out *httpauth.Stream) error {
	for {
		event, err := events.Next(ctx)
		switch {
		case errors.Is(err, client.ErrGap):
			_, err = fmt.Fprintf(out, ": %v\n\n", err)
		case err == nil:
			_, err = fmt.Fprintf(out, "tag: %s\ndata: %s\n\n", event.Tag, wire.Encode(event))
		}
		if err != nil {
			return err
		}
	}
}
