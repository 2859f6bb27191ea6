package orchestrator

import (
	"context"
	"errors"
	"sync"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/core/jobs"
	"github.com/brine/brine/orchestrator/internal/journal"
)

// A request that does not fit in these bounds is dropped, and its minion repeats it.
const fileServers, maxFileRequests = 8, 4096

// fileRequests is a queue in which an execution has one request at most, so that no minion can crowd out the others.
type fileRequests struct {
	queue  chan jobs.FileRequest
	queued sync.Map // Of download.
}

type download struct {
	minion string
	bus.Execution
}

func (f *fileRequests) add(r jobs.FileRequest) {
	if _, queued := f.queued.LoadOrStore(download{r.Minion, r.Execution}, true); !queued && !offer(f.queue, r) {
		f.queued.Delete(download{r.Minion, r.Execution})
	}
}

// serveFiles answers the requests for chunks that the board has let through.
func (t *term) serveFiles(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case r := <-t.fileRequests.queue:
			t.fileRequests.queued.Delete(download{r.Minion, r.Execution})
			data, err := t.files.Chunk(ctx, r.File, r.Chunk)
			if err == nil || errors.Is(err, journal.ErrNotFound) {
				order := bus.Order{Versioned: bus.Current(), Kind: bus.KindFile, Execution: r.Execution, Chunk: r.Chunk, Data: data}
				err = t.link.Send(bus.OrderSubject(r.Minion, r.Agent), order)
			}
			t.note(err)
		}
	}
}
