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
	// maxPlacements bounds the consumers that a copy makes until NATS puts one on the stream's leader.
	maxPlacements = 60
	// maxReopenings bounds how often a copy goes on after it has lost its consumer.
	maxReopenings = 5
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
		defer func() { c.incoming.Stop() }()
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
	received uint64 // How many messages have come from this consumer.
	reopened int
	last     uint64 // The sequence of the last message.
	overrun  uint64 // The bytes of those after the start.
}

func (j *Journal) beginCopy(ctx context.Context, name string) (*streamCopy, error) {
	stream, err := j.js.Stream(ctx, name)
	if err != nil {
		return nil, err
	}
	c := &streamCopy{stream: stream, start: stream.CachedInfo().State}
	return c, c.open(ctx)
}

// open makes a consumer for the rest of the stream, on the stream's leader. NATS chooses a replica at random,
// and another replica may lack messages.
func (c *streamCopy) open(ctx context.Context) error {
	for range maxPlacements {
		consumer, err := c.stream.CreateConsumer(ctx, jetstream.ConsumerConfig{
			DeliverPolicy:     jetstream.DeliverByStartSequencePolicy,
			OptStartSeq:       c.last + 1,
			AckPolicy:         jetstream.AckNonePolicy,
			MemoryStorage:     true,
			Replicas:          1,
			InactiveThreshold: 30 * time.Second,
		})
		if err != nil {
			return err
		}
		info, err := c.stream.Info(ctx)
		if err != nil {
			return err
		}
		host := consumer.CachedInfo().Cluster
		if host == nil || info.Cluster == nil || host.Leader == info.Cluster.Leader {
			return c.consume(consumer)
		}
		_ = c.stream.DeleteConsumer(ctx, consumer.CachedInfo().Name) // Or it expires.
	}
	return errors.New("the stream's leader takes no consumer")
}

func (c *streamCopy) consume(consumer jetstream.Consumer) error {
	incoming, err := consumer.Messages(jetstream.PullMaxBytes(copyWindow))
	if err == nil {
		c.incoming = incoming
		c.received = 0
	}
	return err
}

func (c *streamCopy) reopen(ctx context.Context, cause error) error {
	c.incoming.Stop()
	c.reopened++
	if c.reopened > maxReopenings || ctx.Err() != nil {
		return fmt.Errorf("%w: %w", ErrUnavailable, cause)
	}
	return c.open(ctx)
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
		return nil, false, c.reopen(ctx, err)
	}
	meta, err := msg.Metadata()
	if err != nil {
		return nil, false, err
	}
	c.received++
	if meta.Sequence.Consumer != c.received {
		return nil, false, c.reopen(ctx, errors.New("a message was lost on its way"))
	}
	c.last = meta.Sequence.Stream
	if c.last > c.start.LastSeq {
		c.overrun += uint64(len(msg.Data()))
	}
	if c.overrun > c.start.Bytes+leastOverrun {
		return nil, false, errOutrun
	}
	m := &jetstream.RawStreamMsg{Subject: msg.Subject(), Sequence: c.last, Header: msg.Headers(), Data: msg.Data()}
	if meta.NumPending == 0 { // The consumer's host may no longer lead.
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
