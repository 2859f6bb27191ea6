package orchestrator

import (
	"context"
	"errors"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/journal"
)

// A request that does not fit in these bounds is dropped, and its minion repeats it.
const fileServers, maxFileRequests = 8, 4096

// serveFiles answers the requests for chunks that the board has let through.
func (t *term) serveFiles(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case r := <-t.fileRequests:
			data, err := t.files.Chunk(ctx, r.File, r.Chunk)
			if err == nil || errors.Is(err, journal.ErrNotFound) {
				order := bus.Order{Versioned: bus.Current(), Kind: bus.KindFile, Execution: r.Execution, Chunk: r.Chunk, Data: data}
				err = t.link.Send(bus.OrderSubject(r.Minion, r.Agent), order)
			}
			t.note(err)
		}
	}
}
