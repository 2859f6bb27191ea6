package client

import (
	"cmp"
	"context"
	"encoding/base64"
	"io"

	"golang.org/x/sync/errgroup"

	"github.com/brine/brine/bus"
)

const chunksInFlight = 4

// Upload gives the masters a file, unless they have it already. It returns the
// SHA-256 by which a spec's Files can name it for at least an hour.
func (c *Client) Upload(ctx context.Context, content io.ReaderAt) (string, error) {
	file, err := bus.Identify(content)
	if err != nil {
		return "", err
	}
	put := func(ctx context.Context, number int) (bus.PutReply, error) {
		data, err := file.ReadChunk(content, number)
		if err != nil {
			return bus.PutReply{}, err
		}
		request := bus.PutRequest{File: file, Chunk: number, Data: base64.StdEncoding.EncodeToString(data)}
		return call[bus.PutReply](ctx, c, bus.VerbFilePut, request)
	}
	if first, err := put(ctx, 0); err != nil || first.Whole {
		return file.SHA256, err
	}
	group, sending := errgroup.WithContext(ctx)
	group.SetLimit(chunksInFlight)
	for number := 1; number < file.Chunks() && sending.Err() == nil; number++ {
		group.Go(func() error {
			_, err := put(sending, number)
			return err
		})
	}
	return file.SHA256, cmp.Or(group.Wait(), ctx.Err())
}
