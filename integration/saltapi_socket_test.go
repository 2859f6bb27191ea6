package integration

import (
	"context"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"

	"github.com/brine/brine/bus"
)

// An eventSocket reads /ws as salt-netapi-client does.
type eventSocket struct {
	t    testing.TB
	conn *websocket.Conn
}

// listen opens the socket of the caller's session at a master's URL.
func (c caller) listen(url string) eventSocket {
	c.t.Helper()
	options := &websocket.DialOptions{HTTPHeader: http.Header{"Origin": {"uyuni:80"}}}
	//nolint:bodyclose // The library closes it.
	conn, _, err := websocket.Dial(c.t.Context(), url+"/ws/"+c.headers["X-Auth-Token"], options)
	must(c.t, err)
	c.t.Cleanup(func() { _ = conn.CloseNow() })
	must(c.t, conn.Write(c.t.Context(), websocket.MessageText, []byte("websocket client ready")))
	s := eventSocket{c.t, conn}
	if text, err := s.read(); text != "server received message" {
		c.t.Fatalf("the socket starts with %q (%v)", text, err)
	}
	return s
}

func (s eventSocket) read() (string, error) {
	ctx, cancel := context.WithTimeout(s.t.Context(), time.Minute)
	defer cancel()
	kind, data, err := s.conn.Read(ctx)
	if err == nil && kind != websocket.MessageText {
		s.t.Errorf("a message is %v", kind)
	}
	return string(data), err
}

// await returns the event with a tag, and those before it.
func (s eventSocket) await(tag string) (event bus.Event, before []bus.Event) {
	s.t.Helper()
	for {
		text, err := s.read()
		data, isEvent := strings.CutPrefix(text, "data: ")
		if !isEvent {
			s.t.Fatalf("the socket has %q (%v), and not %s", text, err, tag)
		}
		event = parse[bus.Event](s.t, data)
		if event.Tag == tag {
			return event, before
		}
		before = append(before, event)
	}
}

// awaitEnd returns why the socket was closed.
func (s eventSocket) awaitEnd() error {
	for {
		if _, err := s.read(); err != nil {
			return err
		}
	}
}
