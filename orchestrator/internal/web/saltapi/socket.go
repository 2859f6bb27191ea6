package saltapi

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/coder/websocket"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/bus/client"
	"github.com/brine/brine/orchestrator/internal/web/httpauth"
	"github.com/brine/brine/orchestrator/internal/wire"
)

const (
	// socketTime is how long a client has to say that it is ready, and to take each message.
	socketTime = 30 * time.Second
	// maxSaid is for a client's message, whose text means nothing.
	maxSaid = 1 << 10
	// receipt answers each of those. Salt's clients know it by its text.
	receipt = "server received message"
	// gapTag stands where /events has a comment, since a client takes every message here for an event.
	gapTag = "brine/stream/gap"
)

// socket is /events as a WebSocket.
//
// Any page may open a WebSocket, and its browser adds the cookies. So a cookie counts for nothing here, and Origin,
// which Java's clients fill in as they like, needs no check.
func (s server) socket(w http.ResponseWriter, r *http.Request) error {
	session := cmp.Or(r.PathValue("token"), tokenInQuery(r), r.Header.Get(sessionHeader))
	switch {
	case session == "":
		return wire.Refuse(httpauth.CodeUnauthenticated, "/ws takes no cookie; log in, and open /ws/TOKEN")
	case r.URL.Query().Has("format_events"):
		return unsupported("format_events", "leave it out, and read the events as they are")
	}
	return s.admit(r, credentials{Token: session}, func(ctx context.Context, v *httpauth.Visit) error {
		events, err := v.Events(ctx) // Before the handshake, so that a client misses nothing that it then starts.
		if err != nil {
			return err
		}
		defer events.Close()
		if conn, err := websocket.Accept(w, r, &websocket.AcceptOptions{InsecureSkipVerify: true}); err == nil {
			socket{conn}.serve(ctx, events)
		}
		return nil // Accept has answered, even if it failed.
	})
}

// A socket's reads and writes ignore the visit's end, which would cut it off before it can give the reason.
type socket struct{ conn *websocket.Conn }

var errNotReady = errors.New(`the client is silent; send "websocket client ready"`)

func (s socket) serve(ctx context.Context, events *client.Stream) {
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	s.conn.SetReadLimit(maxSaid)
	isReady := make(chan struct{}, 1)
	go func() { end(s.listen(isReady)) }()
	go s.ping(ctx)
	select {
	case <-isReady:
		end(s.relay(ctx, events))
	case <-time.After(socketTime):
		end(errNotReady)
	case <-ctx.Done():
	}
	s.close(context.Cause(ctx))
}

// listen answers the client's messages until the socket is closed.
func (s socket) listen(isReady chan<- struct{}) error {
	for {
		if _, _, err := s.conn.Read(context.Background()); err != nil {
			return err
		}
		if err := s.send([]byte(receipt)); err != nil {
			return err
		}
		select {
		case isReady <- struct{}{}:
		default:
		}
	}
}

// ping is only for proxies. A client may be too busy to answer, and listen finds out if it has gone.
func (s socket) ping(ctx context.Context) {
	_ = httpauth.Every(ctx, keepAlive, func() error {
		ctx, cancel := context.WithTimeout(ctx, keepAlive)
		defer cancel()
		_ = s.conn.Ping(ctx)
		return nil
	})
}

type gapData struct {
	Text string `json:"text"`
	bus.Stamped
}

func gapEvent(now time.Time) bus.Event {
	data := gapData{client.ErrGap.Error(), wire.Stamped(now)}
	return bus.Event{Tag: gapTag, ID: newCallID(now), Data: wire.Encode(data)}
}

func (s socket) relay(ctx context.Context, events *client.Stream) error {
	for {
		event, err := events.Next(ctx)
		if errors.Is(err, client.ErrGap) {
			event = gapEvent(time.Now())
		} else if err != nil {
			return err
		}
		if err := s.send(fmt.Appendf(nil, "data: %s\n\n", wire.Encode(event))); err != nil {
			return err
		}
	}
}

func (s socket) send(text []byte) error {
	ctx, cancel := context.WithTimeout(context.Background(), socketTime)
	defer cancel()
	return s.conn.Write(ctx, websocket.MessageText, text)
}

// close gives a reason of its own, since a frame has room for only 123 bytes.
func (s socket) close(cause error) {
	status := websocket.StatusTryAgainLater
	reason := "this master cannot go on with the events; connect again"
	switch {
	case httpauth.Is(cause, httpauth.CodeUnauthenticated):
		status = websocket.StatusPolicyViolation
		reason = "the session has ended; log in again"
	case errors.Is(cause, errNotReady):
		status = websocket.StatusPolicyViolation
		reason = cause.Error()
	}
	_ = s.conn.Close(status, reason) // The client may have gone.
}
