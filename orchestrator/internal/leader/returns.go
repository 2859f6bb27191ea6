package leader

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/brine/brine/bus"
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

// chunkWaits are how long each request for a chunk waits. The first is for a lost message, the last for a slow link.
var chunkWaits = []time.Duration{2 * time.Second, 6 * time.Second, 20 * time.Second}

// errLost means that a minion no longer has the return that it offered.
var errLost = errors.New("the return is lost")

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
	result, err := f.fetchResult(ctx, r)
	if errors.Is(err, errLost) {
		r.State = bus.StateInterrupted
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

// fetchResult brings a return into the journal, a chunk at a time. A return of one chunk goes into the result instead.
func (f *returnFetcher) fetchResult(ctx context.Context, r batches.Report) (*bus.Result, error) {
	tap, err := f.term.channel.Take(ctx, bus.Route{Kinds: []bus.Kind{bus.KindChunk}, JID: r.JID, Minion: r.Minion})
	if err != nil {
		return nil, err
	}
	defer tap.Release()
	result := *r.Result
	name := joblog.ReturnName(cmp.Or(r.Target, r.Minion), r.Try)
	for number := 0; number*bus.ChunkSize < result.Size; number++ {
		chunk, err := f.fetchChunk(ctx, tap, r, number)
		if err != nil {
			return nil, err
		}
		if len(chunk) != min(result.Size-number*bus.ChunkSize, bus.ChunkSize) {
			return nil, errLost
		}
		if result.Size <= bus.ChunkSize { // It fits in the job's log and in its event.
			result.Return = bus.Tame(chunk)
			result.Size = 0
			break
		}
		if err := f.term.Journal.PutChunk(ctx, journal.ChunkName(r.JID, name, number), chunk); err != nil {
			return nil, err
		}
	}
	return &result, nil
}

func (f *returnFetcher) fetchChunk(
	ctx context.Context, tap *bus.Tap, r batches.Report, number int,
) (chunk []byte, err error) {
	order := bus.Order{Versioned: bus.Current(), Kind: bus.KindChunk, Execution: r.Execution, Chunk: number}
	for _, wait := range chunkWaits {
		if !f.term.Broker.Connected(r.Minion, r.Agent) {
			return nil, errors.New("the minion has disconnected")
		}
		f.term.send(bus.OrderSubject(r.Minion, r.Agent), order)
		chunk, err = awaitChunk(ctx, tap, order, wait)
		if err == nil {
			break
		}
	}
	return chunk, err
}

func awaitChunk(ctx context.Context, tap *bus.Tap, order bus.Order, wait time.Duration) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	for ctx.Err() == nil {
		message, _ := tap.Next(ctx) // It fails only with the context.
		var answer bus.Report
		err := bus.Decode(message.Data, &answer)
		if err == nil && answer.Execution == order.Execution && answer.Chunk == order.Chunk {
			return answer.Data, nil
		}
	}
	return nil, ctx.Err()
}
