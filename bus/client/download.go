package client

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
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
	download := func(w io.Writer) error {
		if !known {
			return c.fieldInChunks(ctx, w, request, 0, most)
		}
		written, err := c.fieldInPieces(ctx, w, request, int64(size))
		if isTooNew(err) { // An older master may have taken over half way.
			return c.fieldInChunks(ctx, w, request, int(written), most)
		}
		return err
	}
	if name == "return" && c.LargeReturn != nil {
		value, err = c.LargeReturn(download)
	}
	if value == nil && err == nil {
		whole := bytes.NewBuffer(make([]byte, 0, min(max(size, 0), bus.MaxReturn)))
		err = download(whole)
		value = whole.Bytes()
	}
	if errors.Is(err, errBeyondMost) {
		return nil, false, nil
	}
	return value, true, err
}

// fieldInPieces returns how much it has written, also with an error.
func (c *Client) fieldInPieces(ctx context.Context, w io.Writer, request bus.FieldRequest, size int64) (int64, error) {
	fetch := func(ctx context.Context, piece transfer.Piece) ([]byte, error) {
		request := request
		request.Piece = &piece
		reply, err := call[bus.FieldReply](ctx, c, bus.VerbJobField, request)
		if reply.Piece == nil {
			return nil, err
		}
		return reply.Piece.Data, err
	}
	var moved int64
	err := transfer.Move(ctx, 0, size, fetch, func(data []byte) error {
		moved += int64(len(data))
		c.tellProgress(moved, size)
		_, err := w.Write(data)
		return err
	})
	if errors.Is(err, transfer.ErrGone) {
		err = errorf(bus.CodeInternal, "the master lacks part of the %s in event %s", request.Field, request.ID)
	}
	return moved, err
}

var errBeyondMost = errors.New("the return is larger than the client's MaxReturn")

// fieldInChunks is for a leader of the first release. It leaves out the bytes that are written already, and stops
// once it has more than the most that is wanted.
func (c *Client) fieldInChunks(ctx context.Context, w io.Writer, request bus.FieldRequest, written, most int) error {
	for moved := 0; ; {
		reply, err := call[bus.FieldReply](ctx, c, bus.VerbJobField, request)
		if err != nil {
			return err
		}
		fresh := reply.Data[min(max(written-moved, 0), len(reply.Data)):]
		moved += len(reply.Data)
		if moved > most {
			return errBeyondMost
		}
		if _, err := w.Write(fresh); err != nil || reply.Next == "" {
			return err
		}
		request.Cursor = reply.Next
	}
}

func (c *Client) tellProgress(moved, size int64) {
	if c.Transferring != nil {
		c.Transferring(moved, size)
	}
}
