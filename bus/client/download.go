package client

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"math"
	"slices"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/bus/transfer"
)

// whole fetches the fields that an event had to leave out.
func (c *Client) whole(ctx context.Context, event bus.Event) (bus.Event, error) {
	if len(event.Truncated) == 0 {
		return event, nil
	}
	var fields map[string]json.RawMessage
	err := bus.Decode(event.Data, &fields)
	if err != nil {
		return event, err
	}
	var left []string
	for _, field := range event.Truncated {
		value, fits, err := c.field(ctx, event, field)
		if err != nil {
			return event, err
		}
		if fits { // The master passes a large return through without ever holding all of it.
			fields[field] = bus.Tame(value)
		} else {
			left = append(left, field)
		}
	}
	event.Truncated = left
	maps.DeleteFunc(event.Sizes, func(field string, _ int) bool { return !slices.Contains(left, field) })
	event.Data, err = bus.Encode(fields)
	return event, err
}

// field fetches one of those fields, unless it is a return beyond [Client.MaxReturn].
func (c *Client) field(ctx context.Context, event bus.Event, name string) (value []byte, fits bool, err error) {
	jid, _ := event.Job()
	request := bus.FieldRequest{JID: jid, ID: event.ID, Seq: event.Seq, Field: name}
	most := math.MaxInt
	if name == "return" {
		most = cmp.Or(c.MaxReturn, most)
	}
	size, known := event.Sizes[name]
	if size > most {
		return nil, false, nil
	}
	if known {
		value, err = c.fieldInPieces(ctx, request, int64(size))
		if !isTooNew(err) {
			return value, true, err
		}
	}
	value, err = c.fieldInChunks(ctx, request, most)
	return value, len(value) <= most, err
}

func (c *Client) fieldInPieces(ctx context.Context, request bus.FieldRequest, size int64) (value []byte, err error) {
	fetch := func(ctx context.Context, piece transfer.Piece) ([]byte, error) {
		request := request
		request.Piece = &piece
		reply, err := call[bus.FieldReply](ctx, c, bus.VerbJobField, request)
		if reply.Piece == nil {
			return nil, err
		}
		return reply.Piece.Data, err
	}
	err = transfer.Move(ctx, 0, size, fetch, func(data []byte) error {
		value = append(value, data...)
		c.tellProgress(int64(len(value)), size)
		return nil
	})
	if errors.Is(err, transfer.ErrGone) {
		return nil, errorf(bus.CodeInternal, "the master lacks part of the %s in event %s", request.Field, request.ID)
	}
	return value, err
}

// fieldInChunks is for a leader of the first release. It stops once it has more than the most that is wanted.
func (c *Client) fieldInChunks(ctx context.Context, request bus.FieldRequest, most int) (value []byte, err error) {
	for {
		reply, err := call[bus.FieldReply](ctx, c, bus.VerbJobField, request)
		value = append(value, reply.Data...)
		request.Cursor = reply.Next
		if err != nil || len(value) > most || reply.Next == "" {
			return value, err
		}
	}
}

func (c *Client) tellProgress(moved, size int64) {
	if c.Transferring != nil {
		c.Transferring(moved, size)
	}
}
