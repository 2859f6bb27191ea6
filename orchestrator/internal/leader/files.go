package leader

import (
	"context"
	"errors"
	"sync"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/core/batches"
	"github.com/brine/brine/orchestrator/internal/files"
	"github.com/brine/brine/orchestrator/internal/journal"
)

// A request that does not fit in these bounds is dropped, and its minion repeats it.
const (
	fileServers     = 8
	maxFileRequests = 4096
)

// A fileServer answers the requests for chunks of files that the core has let through.
// An execution has one request in its queue at most, so that no minion can crowd out the others.
type fileServer struct {
	store  *files.Store
	send   func(subject string, message any)
	queue  chan batches.FileRequest
	queued sync.Map // Of download.
}

type download struct {
	minion string
	bus.Execution
}

func newFileServer(store *files.Store, send func(subject string, message any)) *fileServer {
	return &fileServer{store: store, send: send, queue: make(chan batches.FileRequest, maxFileRequests)}
}

func (s *fileServer) add(r batches.FileRequest) {
	key := download{r.Minion, r.Execution}
	if _, queued := s.queued.LoadOrStore(key, true); !queued && !offer(s.queue, r) {
		s.queued.Delete(key)
	}
}

func (s *fileServer) work(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case r := <-s.queue:
			s.queued.Delete(download{r.Minion, r.Execution})
			s.answer(ctx, r)
		}
	}
}

// answer sends an empty chunk for a file that is gone. If the store fails it sends nothing, and the minion asks again.
func (s *fileServer) answer(ctx context.Context, r batches.FileRequest) {
	data, err := s.store.Chunk(ctx, r.File, r.Chunk)
	if err != nil && !errors.Is(err, journal.ErrNotFound) {
		return
	}
	order := bus.Order{Versioned: bus.Current(), Kind: bus.KindFile, Execution: r.Execution, Chunk: r.Chunk, Data: data}
	s.send(bus.OrderSubject(r.Minion, r.Agent), order)
}
