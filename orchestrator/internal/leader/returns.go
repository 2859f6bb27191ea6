package leader

import (
	"cmp"
	"context"
	"errors"
	"hash/crc32"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/bus/transfer"
	"github.com/brine/brine/orchestrator/internal/core"
	"github.com/brine/brine/orchestrator/internal/core/batches"
	"github.com/brine/brine/orchestrator/internal/joblog"
	"github.com/brine/brine/orchestrator/internal/journal"
)

// What does not fit in these bounds is dropped, and its minion offers it again.
const (
	returnFetchers      = 32
	maxWaitingMinions   = 16 << 10
	maxFetchesPerMinion = 64
)

const (
	// returnPatience is how long a minion that is connected may leave a piece unanswered.
	returnPatience = 30 * time.Second
	// progressInterval is how often a batch is told that a return is still coming.
	progressInterval = 250 * time.Millisecond
)

// A returnFetcher fetches the large returns that minions offer. Minions take turns,
// and each has one fetch under way, so that a slow minion holds up one worker.
type returnFetcher struct {
	term  *term
	turns chan string

	mu      sync.Mutex
	offered map[string][]batches.Report // By minion; the first may be under way.
}

func newReturnFetcher(t *term) *returnFetcher {
	return &returnFetcher{term: t, turns: make(chan string, maxWaitingMinions), offered: map[string][]batches.Report{}}
}

func (f *returnFetcher) add(r batches.Report) {
	f.mu.Lock()
	defer f.mu.Unlock()
	earlier := f.offered[r.Minion]
	isFull := len(f.offered) >= maxWaitingMinions || len(earlier) >= maxFetchesPerMinion
	isRepeat := slices.ContainsFunc(earlier, func(other batches.Report) bool { return other.Execution == r.Execution })
	if isFull || isRepeat {
		return
	}
	f.offered[r.Minion] = append(earlier, r)
	if len(earlier) == 0 {
		f.turns <- r.Minion
	}
}

func (f *returnFetcher) first(minion string) batches.Report {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.offered[minion][0]
}

func (f *returnFetcher) done(minion string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.offered[minion] = f.offered[minion][1:]
	if len(f.offered[minion]) > 0 {
		f.turns <- minion
	} else {
		delete(f.offered, minion)
	}
}

func (f *returnFetcher) work(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case minion := <-f.turns:
			report := f.first(minion)
			if err := f.fetch(ctx, report); err != nil && ctx.Err() == nil {
				f.term.Log.Warn().Err(err).Str("id", minion).Str("jid", report.JID).Msg("cannot fetch a return yet")
			}
			f.done(minion)
		}
	}
}

// fetch gets a return, and then reports it to its job.
func (f *returnFetcher) fetch(ctx context.Context, r batches.Report) error {
	// A call that only reads may have been made again since the stored chunks came. Only a checksum can tell.
	result, err := f.fetchResult(ctx, r, r.Sum != 0)
	if errors.Is(err, errWrongSum) {
		result, err = f.fetchResult(ctx, r, false)
	}
	if errors.Is(err, transfer.ErrGone) || errors.Is(err, errWrongSum) {
		r.State = bus.StateInterrupted
		result = nil
	} else if err != nil {
		return err
	}
	r.Result = result
	r.Fetched = true
	return f.term.Do(ctx, func(now time.Time, c *core.Core) error {
		c.Batches.Hear(now, r)
		return nil
	})
}

var errWrongSum = errors.New("the return does not match its checksum")

// fetchResult brings a return into the journal. With resume, it keeps the chunks that an earlier try has stored.
// A return of one chunk goes into the result instead, since it fits in the job's log and in its event.
func (f *returnFetcher) fetchResult(ctx context.Context, r batches.Report, resume bool) (*bus.Result, error) {
	result := *r.Result
	sum := crc32.NewIEEE()
	var err error
	if result.Size <= bus.ChunkSize {
		err = f.fetchChunks(ctx, r, 0, func(_ int, chunk []byte) error {
			result.Return = bus.Tame(chunk)
			result.Size = 0
			_, err := sum.Write(chunk)
			return err
		})
	} else {
		err = f.storeChunks(ctx, r, resume, sum)
	}
	if err == nil && r.Sum != 0 && r.Sum != sum.Sum32() {
		return nil, errWrongSum
	}
	return &result, err
}

// storeChunks stores all the chunks of a return, and writes them to sum too.
func (f *returnFetcher) storeChunks(ctx context.Context, r batches.Report, resume bool, sum io.Writer) error {
	j := f.term.Journal
	name := joblog.ReturnName(cmp.Or(r.Target, r.Minion), r.Try)
	first := 0
	for ; ; first++ {
		chunk, err := j.Chunk(ctx, journal.ChunkName(r.JID, name, first))
		if errors.Is(err, journal.ErrNotFound) {
			break
		}
		if err != nil {
			return err
		}
		if !resume {
			if err := j.PurgeChunks(ctx, journal.ChunkFilter(r.JID, name)); err != nil {
				return err
			}
			break
		}
		_, _ = sum.Write(chunk) // A hash takes any write.
	}
	return f.fetchChunks(ctx, r, first, func(number int, chunk []byte) error {
		_, _ = sum.Write(chunk)
		return j.PutChunk(ctx, journal.ChunkName(r.JID, name, number), chunk)
	})
}

// fetchChunks passes each chunk of a return to store, from some chunk on.
func (f *returnFetcher) fetchChunks(
	ctx context.Context, r batches.Report, first int, store func(number int, chunk []byte) error,
) error {
	tap, err := f.term.channel.Take(ctx, bus.Route{Kinds: []bus.Kind{bus.KindChunk}, JID: r.JID, Minion: r.Minion})
	if err != nil {
		return err
	}
	defer tap.Release()
	ctx, abandon := context.WithCancelCause(ctx)
	defer abandon(nil)
	asker := &transfer.Asker{Patience: returnPatience, Ask: func(piece transfer.Piece) error { return f.ask(r, piece) }}
	f.term.tasks.Go(func() { abandon(passAnswers(ctx, tap, r, asker)) })

	size := int64(r.Result.Size)
	moved := int64(first) * bus.ChunkSize
	var chunk []byte
	told := time.Now()
	return transfer.Move(ctx, moved, size, asker.Exchange, func(data []byte) error {
		number := int(moved / bus.ChunkSize)
		if chunk == nil {
			chunk = make([]byte, 0, min(size-moved, bus.ChunkSize))
		}
		chunk = append(chunk, data...)
		moved += int64(len(data))
		if soFar := moved; time.Since(told) > progressInterval {
			told = time.Now()
			f.term.post(ctx, func(now time.Time) { f.term.core.Batches.Fetching(now, r, soFar) })
		}
		if len(chunk) < bus.ChunkSize && moved < size {
			return nil
		}
		whole := chunk
		chunk = nil
		return store(number, whole)
	})
}

func (f *returnFetcher) ask(r batches.Report, piece transfer.Piece) error {
	if !f.term.Broker.Connected(r.Minion, r.Agent) {
		return errors.New("the minion has disconnected")
	}
	f.term.send(bus.OrderSubject(r.Minion, r.Agent), bus.Order{
		Versioned: bus.Current(),
		Kind:      bus.KindChunk,
		Execution: r.Execution,
		Chunk:     piece.Chunk(),
		Piece:     &piece,
	})
	return nil
}

// errOfferEnded is no loss. A restarted agent makes a call that only reads again, and then offers the new return.
var errOfferEnded = errors.New("the minion no longer has the return that it offered")

// passAnswers ends when the tap is released, or when an answer is not of the return that was offered.
func passAnswers(ctx context.Context, tap *bus.Tap, r batches.Report, asker *transfer.Asker) error {
	for {
		message, err := tap.Next(ctx)
		if err != nil {
			return err
		}
		var answer bus.Report
		if bus.Decode(message.Data, &answer) != nil || answer.Execution != r.Execution {
			continue
		}
		if answer.Sum != r.Sum {
			return errOfferEnded
		}
		asker.Answer(answer.Piece, answer.Chunk, answer.Data)
	}
}
