package client

import (
	"cmp"
	"context"
	"errors"

	"github.com/brine/brine/bus"
)

// ErrGap stands where a [Stream] may have missed events. The stream goes on,
// and a job's events are still there for [Client.Watch].
var ErrGap = errors.New("events may have been missed")

// A Stream is all events as they are on the bus: large fields are left out,
// and a new leader may repeat some.
type Stream struct{ tap *bus.Tap }

// Events returns the stream from now on. The caller must close it.
func (c *Client) Events(ctx context.Context) (*Stream, error) {
	tap, err := c.events.Take(ctx, bus.Route{Kinds: []bus.Kind{bus.KindEvent}})
	if err != nil {
		return nil, cmp.Or(ctx.Err(), unreachable(err))
	}
	return &Stream{tap}, nil
}

// Next waits for an event.
func (s *Stream) Next(ctx context.Context) (event bus.Event, err error) {
	message, err := s.tap.Next(ctx)
	switch {
	case err != nil:
		return event, cmp.Or(ctx.Err(), unreachable(err))
	case message.Kind != bus.KindEvent || bus.Decode(message.Data, &event) != nil:
		return event, ErrGap
	}
	return event, nil
}

// Close ends the stream.
func (s *Stream) Close() { s.tap.Release() }
