package orchestrator

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/core"
	"github.com/brine/brine/orchestrator/internal/core/jobs"
	"github.com/brine/brine/orchestrator/internal/journal"
)

// What does not fit in these bounds is dropped, and its minion offers it again.
const (
	fetchers            = 32
	maxWaitingMinions   = 16 << 10
	maxFetchesPerMinion = 64
)

// errLost means that a minion no longer has the return that it offered.
var errLost = errors.New("the return is lost")

// A fetcher queues the large returns that minions offer. Minions take turns,
// and each has one fetch under way, so that a slow one holds up one worker.
type fetcher struct {
	turns chan string

	mu      sync.Mutex
	offered map[string][]jobs.Report // By minion; the first may be under way.
}

func newFetcher() *fetcher {
	return &fetcher{turns: make(chan string, maxWaitingMinions), offered: map[string][]jobs.Report{}}
}

func (f *fetcher) add(r jobs.Report) {
	f.mu.Lock()
	defer f.mu.Unlock()
	queue := f.offered[r.Minion]
	if len(f.offered) >= maxWaitingMinions || len(queue) >= maxFetchesPerMinion ||
		slices.ContainsFunc(queue, func(q jobs.Report) bool { return q.Execution == r.Execution }) {
		return
	}
	if f.offered[r.Minion] = append(queue, r); len(queue) == 0 {
		f.turns <- r.Minion
	}
}

func (f *fetcher) first(minion string) jobs.Report {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.offered[minion][0]
}

func (f *fetcher) done(minion string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.offered[minion] = f.offered[minion][1:]; len(f.offered[minion]) > 0 {
		f.turns <- minion
	} else {
		delete(f.offered, minion)
	}
}

func (t *term) fetchReturns(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case minion := <-t.fetcher.turns:
			report := t.fetcher.first(minion)
			if err := t.fetchReturn(ctx, report); err != nil && ctx.Err() == nil {
				t.log.Warn().Err(err).Str("id", minion).Str("jid", report.JID).Msg("cannot fetch a return yet")
			}
			t.fetcher.done(minion)
		}
	}
}

// fetchReturn brings a return into the journal, a chunk at a time, and then reports it to its job.
func (t *term) fetchReturn(ctx context.Context, r jobs.Report) error {
	tap, err := t.channel.Take(ctx, bus.Route{Kinds: []bus.Kind{bus.KindChunk}, JID: r.JID, Minion: r.Minion})
	if err != nil {
		return err
	}
	defer tap.Release()
	size := r.Result.Size
	for number := 0; number*bus.ChunkSize < size && err == nil; number++ {
		var chunk []byte
		switch chunk, err = t.fetchChunk(ctx, tap, r, number); {
		case err != nil:
		case len(chunk) != min(size-number*bus.ChunkSize, bus.ChunkSize):
			err = errLost
		case size <= bus.ChunkSize: // It fits in the job's log and in its event.
			whole := *r.Result
			whole.Return, whole.Size = bus.Tame(chunk), 0
			r.Result = &whole
		default:
			err = t.journal.PutChunk(ctx, journal.ChunkName(r.JID, jobs.ReturnName(cmp.Or(r.Target, r.Minion), r.Try), number), chunk)
		}
	}
	if r.Fetched = true; errors.Is(err, errLost) {
		r.State, r.Result = bus.StateInterrupted, nil
	} else if err != nil {
		return err
	}
	return t.Do(ctx, func(now time.Time, s *core.Core) error {
		s.Board.Report(now, r)
		return nil
	})
}

func (t *term) fetchChunk(ctx context.Context, tap *bus.Tap, r jobs.Report, number int) (chunk []byte, err error) {
	order := bus.Order{Versioned: bus.Current(), Kind: bus.KindChunk, Execution: r.Execution, Chunk: number}
	// The first wait is for a lost message, and the last for a slow link.
	for _, wait := range []time.Duration{2 * time.Second, 6 * time.Second, 20 * time.Second} {
		if !t.broker.Connected(r.Minion, r.Agent) {
			return nil, errors.New("the minion has disconnected")
		}
		t.note(t.link.Send(bus.OrderSubject(r.Minion, r.Agent), order))
		if chunk, err = awaitChunk(ctx, tap, order, wait); err == nil {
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
		if bus.Decode(message.Data, &answer) == nil && answer.Execution == order.Execution && answer.Chunk == order.Chunk {
			return answer.Data, nil
		}
	}
	return nil, ctx.Err()
}
