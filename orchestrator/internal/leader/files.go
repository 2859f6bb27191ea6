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
	maxFileRequests = 64 << 10
	// maxRequestsPerMinion keeps any one minion from crowding out the others.
	maxRequestsPerMinion = 128
)

// A fileServer answers the requests for pieces of files that the core has let through.
type fileServer struct {
	store *files.Store
	send  func(subject string, message any)
	queue chan *batches.FileRequest

	mu     sync.Mutex
	queued map[string]int // By minion.
}

func newFileServer(store *files.Store, send func(subject string, message any)) *fileServer {
	queue := make(chan *batches.FileRequest, maxFileRequests)
	return &fileServer{store: store, send: send, queue: queue, queued: map[string]int{}}
}

func (s *fileServer) add(r batches.FileRequest) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.queued[r.Minion] < maxRequestsPerMinion && offer(s.queue, &r) {
		s.queued[r.Minion]++
	}
}

func (s *fileServer) done(minion string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.queued[minion]--
	if s.queued[minion] == 0 {
		delete(s.queued, minion)
	}
}

func (s *fileServer) work(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case r := <-s.queue:
			s.answer(ctx, r)
			s.done(r.Minion)
		}
	}
}

// answer sends no data for a file that is gone. If the store fails it sends nothing, and the minion asks again.
func (s *fileServer) answer(ctx context.Context, r *batches.FileRequest) {
	chunk, err := s.store.Chunk(ctx, r.File, r.Chunk)
	if err == nil || errors.Is(err, journal.ErrNotFound) {
		s.send(bus.OrderSubject(r.Minion, r.Agent), r.Answer(chunk))
	}
}
