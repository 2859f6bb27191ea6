package client

import (
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"io"

	"golang.org/x/sync/errgroup"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/bus/transfer"
)

const (
	chunksInFlight = 4
	// maxSetbacks bounds how often in a row the master may still lack bytes that it has taken.
	maxSetbacks = 5
)

// Upload gives the masters a file, unless they have it already. It returns the
// SHA-256 by which a spec's Files can name it for at least an hour.
// An upload that was cut short goes on where it ended.
func (c *Client) Upload(ctx context.Context, content io.ReaderAt) (string, error) {
	file, err := bus.Identify(content)
	if err != nil {
		return "", err
	}
	err = c.uploadPieces(ctx, file, content)
	if isTooNew(err) {
		err = c.uploadChunks(ctx, file, content)
	}
	return file.SHA256, err
}

// uploadPieces sends what the master lacks, until it lacks nothing. A new leader lacks the chunks that were under way.
func (c *Client) uploadPieces(ctx context.Context, file bus.File, content io.ReaderAt) error {
	send := func(ctx context.Context, piece transfer.Piece) ([]byte, error) {
		piece.Data = make([]byte, piece.Length)
		if n, err := content.ReadAt(piece.Data, piece.Offset); n < piece.Length {
			return nil, fmt.Errorf("the file changed as it was read: %w", err)
		}
		_, err := call[bus.PutReply](ctx, c, bus.VerbFilePut, bus.PutRequest{File: file, Piece: &piece})
		return piece.Data, err
	}
	var refused error
	reached := int64(-1)
	for setbacks := 0; setbacks <= maxSetbacks; setbacks++ {
		question := bus.PutRequest{File: file, Piece: &transfer.Piece{}}
		reply, err := call[bus.PutReply](ctx, c, bus.VerbFilePut, question)
		if err != nil || reply.MissingTo == 0 {
			return err
		}
		if reply.MissingFrom > reached {
			reached = reply.MissingFrom
			setbacks = 0
		}
		moved := reply.MissingFrom
		refused = transfer.Move(ctx, reply.MissingFrom, reply.MissingTo, send, func(data []byte) error {
			moved += int64(len(data))
			c.tellProgress(moved, file.Size)
			return nil
		})
		// A leader of the first release that has taken over cannot read a piece. The next question shows that.
		if refused != nil && code(refused) != bus.CodeInvalid {
			return refused
		}
	}
	const text = "the master keeps losing the file's bytes from %d on; upload fewer files at a time"
	return cmp.Or(refused, errorf(bus.CodeUnavailable, text, reached))
}

// uploadChunks is for a leader of the first release.
func (c *Client) uploadChunks(ctx context.Context, file bus.File, content io.ReaderAt) error {
	put := func(ctx context.Context, number int) (bus.PutReply, error) {
		data, err := file.ReadChunk(content, number)
		if err != nil {
			return bus.PutReply{}, err
		}
		request := bus.PutRequest{File: file, Chunk: number, Data: base64.StdEncoding.EncodeToString(data)}
		return call[bus.PutReply](ctx, c, bus.VerbFilePut, request)
	}
	if first, err := put(ctx, 0); err != nil || first.Whole {
		return err
	}
	group, sending := errgroup.WithContext(ctx)
	group.SetLimit(chunksInFlight)
	for number := 1; number < file.Chunks() && sending.Err() == nil; number++ {
		group.Go(func() error {
			_, err := put(sending, number)
			return err
		})
	}
	return cmp.Or(group.Wait(), ctx.Err())
}
