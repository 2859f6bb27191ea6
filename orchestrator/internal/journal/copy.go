package journal

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"math"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

const (
	// copyWindow is how many bytes of a copy may be under way.
	copyWindow = 8 << 20
	// copyLull is how long a copy waits for a message before it asks whether there is any.
	copyLull = 2 * time.Second
	// leastOverrun is how much a copy may read of what was written after its start, beyond as much as it began with.
	leastOverrun = 256 << 20
)

var errOutrun = errors.New("the journal grows faster than it is copied; try again on the leader, or when it is quiet")

// CopyRecords yields all the records of the chain, while it may be written to. They are streamed, so the
// time does not depend on the distance to the stream's leader.
func (j *Journal) CopyRecords(ctx context.Context) iter.Seq2[Record, error] {
	return records(j.copyOf(ctx, Stream))
}

// CopyChunks is [Journal.CopyRecords] for the chunks.
func (j *Journal) CopyChunks(ctx context.Context) iter.Seq2[Record, error] {
	return chunks(j.copyOf(ctx, returnsStream))
}

// copyOf ends at the first moment at which it has all that the stream has. It cannot end at a position
// that was fixed at the start, since a later message may have replaced one that was not yet read.
func (j *Journal) copyOf(ctx context.Context, name string) messages {
	return func(yield func(*jetstream.RawStreamMsg, error) bool) {
		c, err := j.beginCopy(ctx, name)
		if err != nil {
			yield(nil, fmt.Errorf("%w: %w", ErrUnavailable, err))
			return
		}
		defer c.incoming.Stop()
		for done := c.start.Msgs == 0; !done; {
			var m *jetstream.RawStreamMsg
			m, done, err = c.next(ctx)
			if (m != nil || err != nil) && (!yield(m, err) || err != nil) {
				return
			}
		}
	}
}

type streamCopy struct {
	stream   jetstream.Stream
	start    jetstream.StreamState
	incoming jetstream.MessagesContext
	last     uint64 // The sequence of the last message.
	overrun  uint64 // The bytes of those after the start.
}

func (j *Journal) beginCopy(ctx context.Context, name string) (*streamCopy, error) {
	stream, err := j.js.Stream(ctx, name)
	if err != nil {
		return nil, err
	}
	c := &streamCopy{stream: stream, start: stream.CachedInfo().State}
	config := jetstream.OrderedConsumerConfig{InactiveThreshold: 30 * time.Second, MaxResetAttempts: 5}
	consumer, err := stream.OrderedConsumer(ctx, config)
	if err != nil {
		return nil, err
	}
	c.incoming, err = consumer.Messages(jetstream.PullMaxBytes(copyWindow))
	return c, err
}

// next returns the next message, if one comes soon, and whether the copy is complete.
func (c *streamCopy) next(ctx context.Context) (_ *jetstream.RawStreamMsg, done bool, err error) {
	waiting, cancel := context.WithTimeout(ctx, copyLull)
	defer cancel()
	msg, err := c.incoming.Next(jetstream.NextContext(waiting))
	if err != nil && waiting.Err() != nil && ctx.Err() == nil { // What was still to come may have been purged.
		done, err = c.hasAllUpTo(ctx, math.MaxUint64)
		return nil, done, err
	}
	if err != nil {
		return nil, false, err
	}
	meta, err := msg.Metadata()
	if err != nil {
		return nil, false, err
	}
	c.last = meta.Sequence.Stream
	if c.last > c.start.LastSeq {
		c.overrun += uint64(len(msg.Data()))
	}
	if c.overrun > c.start.Bytes+leastOverrun {
		return nil, false, errOutrun
	}
	m := &jetstream.RawStreamMsg{Subject: msg.Subject(), Sequence: c.last, Header: msg.Headers(), Data: msg.Data()}
	if meta.NumPending == 0 { // That is the word of one replica, which may be behind.
		done, err = c.hasAllUpTo(ctx, c.start.LastSeq)
	}
	m, err = checked(m, err)
	return m, done, err
}

// hasAllUpTo asks the stream's leader whether the copy lacks nothing up to a sequence.
func (c *streamCopy) hasAllUpTo(ctx context.Context, end uint64) (bool, error) {
	if c.last >= end {
		return true, nil
	}
	for m, err := range oneByOne(ctx, c.stream, ">", c.last+1) {
		return err == nil && m.Sequence > end, err
	}
	return true, nil
}
