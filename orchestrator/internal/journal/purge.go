package journal

import (
	"context"

	"github.com/nats-io/nats.go/jetstream"
)

// Purge drops the records that match a filter. It cannot be fenced, so it
// reaches no further than what this writer knows to be stored: a deposed
// leader can never drop what its successor has written.
func (j *Journal) Purge(ctx context.Context, filter string) error {
	return j.PurgeBefore(ctx, filter, j.End())
}

// End returns the position after the last record that this writer has stored.
func (j *Journal) End() uint64 { return j.last.Load() + 1 }

// PurgeBefore drops the records that match a filter and lie before a position, which is at most [Journal.End].
func (j *Journal) PurgeBefore(ctx context.Context, filter string, end uint64) error {
	return j.watermark.during(Stream, func() error {
		return j.chain.Purge(ctx, jetstream.WithPurgeSubject(prefix+filter), jetstream.WithPurgeSequence(end))
	})
}

// PurgeChunks drops the chunks that match a filter.
func (j *Journal) PurgeChunks(ctx context.Context, filter string) error {
	return j.watermark.during(returnsStream, func() error {
		return j.returns.Purge(ctx, jetstream.WithPurgeSubject(chunkPrefix+filter))
	})
}

// Size returns how many bytes the journal holds, chunks included.
func (j *Journal) Size(ctx context.Context) (size uint64, err error) {
	for _, name := range Streams {
		stream, err := j.js.Stream(ctx, name)
		if err != nil {
			return 0, err
		}
		size += stream.CachedInfo().State.Bytes
	}
	return size, nil
}
