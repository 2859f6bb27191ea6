// Package journal is all that the masters remember, in JetStream.
//
// It is one chain of records on many subjects, with one writer. Every write
// names the sequence that it follows, and only one is in flight, so any write
// by a new leader fences the old one on every subject at once. A write that
// fails in any way is never repeated: it may have been stored, so the writer
// gives up, and whoever leads next reads what is there.
//
// Files, and returns too large for the chain, go to a second stream in chunks.
// They need no fence, since they count only once a record refers to them.
package journal

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// Stream is the name of the chain's stream.
const Stream = "JOURNAL"

// Streams are the names of the chain's stream and of the chunks'.
var Streams = []string{Stream, returnsStream}

// PieceSize is the most of a record that one message holds. It has room for a
// job's summary with the largest spec, and still fits in a reply as base64.
const PieceSize = 600 << 10

const (
	returnsStream = "RETURNS"
	prefix        = "journal."
	leaderSubject = "leader"

	formatHeader = "Brine-Format"
	pieceHeader  = "Brine-Piece" // "2/3", on the messages of a record that has several.

	writeTimeout = 10 * time.Second
	// A request that an election swallows is better repeated soon.
	takeOverTimeout = 3 * time.Second
	// An atomic batch costs a few syncs however long it is, so short ones go singly.
	minBatch      = 8
	maxBatch      = 500
	maxBatchBytes = 4 << 20
)

var (
	// ErrNotFound means that there is no such record.
	ErrNotFound = errors.New("not in the journal")
	// ErrUnavailable means that a read went unanswered, as it does during an election.
	ErrUnavailable = errors.New("the journal does not answer")
	// ErrFormat means that a record was written by a later release.
	ErrFormat = errors.New("unknown storage format")
)

// A Write is a record to be stored.
type Write struct {
	Subject string
	Data    []byte
	// Replace drops the subject's earlier records. The data must fit in one piece.
	Replace bool
}

// AppendLine adds a line to some writes. It joins the last write if that is to the same subject and has room.
func AppendLine(writes []Write, subject string, line []byte) []Write {
	if len(writes) > 0 {
		last := &writes[len(writes)-1]
		if size := len(last.Data) + len(line) + 1; last.Subject == subject && size <= PieceSize {
			if size > cap(last.Data) { // By itself, append would grow a large record in many small steps.
				last.Data = append(make([]byte, 0, min(4*size, PieceSize)), last.Data...)
			}
			last.Data = append(append(last.Data, line...), '\n')
			return writes
		}
	}
	return append(writes, Write{Subject: subject, Data: append(line, '\n')})
}

// A Journal may be read concurrently. One goroutine writes to the chain.
type Journal struct {
	chunkReads chan struct{} // Has a value for each that is under way.

	js             jetstream.JetStream
	chain, returns jetstream.Stream
	last           atomic.Uint64
	format         int // The writer's own.
	watermark      *watermark
}

// Open finds the streams, or makes them with so many replicas. With 0 it makes
// none, and fails with [ErrNotFound].
func Open(ctx context.Context, nc *nats.Conn, replicas int) (*Journal, error) {
	js, err := jetstream.New(nc, jetstream.WithDefaultTimeout(writeTimeout))
	if err != nil {
		return nil, err
	}
	j := &Journal{chunkReads: make(chan struct{}, maxChunkReads), js: js, format: FirstFormat}
	open := func(config jetstream.StreamConfig) (jetstream.Stream, error) {
		// Direct gets stay off: a replica that lags would answer them.
		config.Storage = jetstream.FileStorage
		config.Discard = jetstream.DiscardNew
		config.Replicas = replicas
		stream, err := js.Stream(ctx, config.Name)
		switch {
		case !errors.Is(err, jetstream.ErrStreamNotFound):
			return stream, err
		case replicas == 0:
			return nil, ErrNotFound
		default:
			return js.CreateStream(ctx, config)
		}
	}
	j.chain, err = open(jetstream.StreamConfig{
		Name:               Stream,
		Subjects:           []string{prefix + ">"},
		AllowRollup:        true,
		AllowAtomicPublish: true,
	})
	if err != nil {
		return nil, fmt.Errorf("open the journal: %w", err)
	}
	j.returns, err = open(jetstream.StreamConfig{
		Name:              returnsStream,
		Subjects:          []string{chunkPrefix + ">"},
		MaxMsgsPerSubject: 1,
	})
	if err != nil {
		return nil, fmt.Errorf("open the journal: %w", err)
	}
	return j, nil
}

// TakeOver makes the caller the chain's writer, under the name that decide
// gives when shown the last one, which is empty for a new journal. What the
// caller reads afterwards is complete, because no earlier writer can add to it.
func (j *Journal) TakeOver(ctx context.Context, decide func(previous string) (string, error)) error {
	ctx, cancel := context.WithTimeout(ctx, takeOverTimeout)
	defer cancel()
	info, err := j.js.Stream(ctx, Stream)
	if err != nil {
		return fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	j.last.Store(info.CachedInfo().State.LastSeq)
	previous, format, err := j.leader(ctx)
	if err != nil && !errors.Is(err, ErrNotFound) {
		return err
	}
	j.format = format
	name, err := decide(previous)
	if err != nil {
		return err
	}
	return j.Commit(ctx, []Write{Leader(name)})
}

// Leader is the record that names the chain's writer.
func Leader(name string) Write {
	return Write{Subject: leaderSubject, Data: []byte(name), Replace: true}
}

// Commit stores the writes in order, and returns once they are synced. After
// an error any prefix of them may be stored, and the caller must not write
// again without taking over.
func (j *Journal) Commit(ctx context.Context, writes []Write) error {
	var messages []*nats.Msg
	for _, w := range writes {
		messages = append(messages, w.messages()...)
		if w.Subject == leaderSubject {
			j.describeLeader(messages[len(messages)-1].Header)
		}
	}
	for len(messages) > 0 {
		n := batchLength(messages)
		if err := j.append(ctx, messages[:n]); err != nil {
			return fmt.Errorf("write the journal: %w", err)
		}
		messages = messages[n:]
	}
	return nil
}

func (j *Journal) describeLeader(header nats.Header) {
	header.Set(formatHeader, strconv.Itoa(j.format))
	if j.watermark != nil {
		header.Set(watermarkHeader, "kept")
	}
}

// batchLength returns how many of the first messages to append at once.
func batchLength(messages []*nats.Msg) int {
	var n, size int
	for n < min(len(messages), maxBatch) && size < maxBatchBytes {
		size += len(messages[n].Data)
		n++
	}
	if n < minBatch {
		return 1
	}
	return n
}

func (w Write) messages() (messages []*nats.Msg) {
	pieces := slices.Collect(slices.Chunk(w.Data, PieceSize))
	if len(pieces) == 0 {
		pieces = [][]byte{nil}
	}
	for i, piece := range pieces {
		header := nats.Header{formatHeader: {strconv.Itoa(FirstFormat)}}
		m := &nats.Msg{Subject: prefix + w.Subject, Data: piece, Header: header}
		if len(pieces) > 1 {
			m.Header.Set(pieceHeader, fmt.Sprintf("%d/%d", i+1, len(pieces)))
		}
		if w.Replace {
			m.Header.Set(jetstream.MsgRollup, jetstream.MsgRollupSubject)
		}
		messages = append(messages, m)
	}
	return messages
}

// append adds one message to the chain, or several as an atomic batch.
func (j *Journal) append(ctx context.Context, messages []*nats.Msg) error {
	first, last := messages[0], messages[len(messages)-1]
	first.Header.Set(jetstream.ExpectedLastSeqHeader, strconv.FormatUint(j.last.Load(), 10))
	if len(messages) > 1 {
		id := rand.Text()
		for i, m := range messages {
			m.Header.Set("Nats-Batch-Id", id)
			m.Header.Set("Nats-Batch-Sequence", strconv.Itoa(i+1))
		}
		last.Header.Set("Nats-Batch-Commit", "1")
	}
	for _, m := range messages[:len(messages)-1] {
		if err := j.js.Conn().PublishMsg(m); err != nil {
			return err
		}
	}
	ack, err := j.publish(ctx, last)
	if err == nil {
		j.last.Store(ack.Sequence)
	}
	return err
}

func (j *Journal) publish(ctx context.Context, m *nats.Msg) (*jetstream.PubAck, error) {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	ack, err := j.js.PublishMsg(ctx, m, jetstream.WithRetryAttempts(0))
	if err != nil {
		return nil, err
	}
	return ack, j.watermark.raise(ack)
}
