package api

import (
	"context"
	"encoding/json"
	"errors"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/core"
	"github.com/brine/brine/orchestrator/internal/joblog"
	"github.com/brine/brine/orchestrator/internal/journal"
	"github.com/brine/brine/orchestrator/internal/wire"
)

const (
	maxLargeEvents = 8
	largeEventLife = 30 * time.Second
)

var errPiece = wire.Refuse(bus.CodeInvalid,
	"piece: give an offset and a length that lie within one chunk of %d KiB", bus.ChunkSize>>10)

// largeEvents keeps the events that are being read a chunk at a time, so that
// each is made once, however many chunks, readers and retries it has.
type largeEvents struct {
	mu   sync.Mutex
	byID map[string]*largeEvent
}

type largeEvent struct {
	mu     sync.Mutex
	fields map[string]json.RawMessage // Nil until it has been made.
	// returnSize is that of a return which is stored in chunks, and so is not among the fields.
	returnSize int
}

func (l *largeEvents) get(id string) *largeEvent {
	l.mu.Lock()
	defer l.mu.Unlock()
	if event := l.byID[id]; event != nil {
		return event
	}
	if l.byID == nil || len(l.byID) == maxLargeEvents {
		l.byID = map[string]*largeEvent{}
	}
	l.byID[id] = new(largeEvent)
	time.AfterFunc(largeEventLife, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		delete(l.byID, id)
	})
	return l.byID[id]
}

// field returns a piece or a chunk of a field that was too large for its event.
func (a *jobAPI) field(ctx context.Context, _ core.Caller, r bus.FieldRequest) (reply bus.FieldReply, err error) {
	if r.Piece != nil {
		return a.pieceOfField(ctx, r)
	}
	number, err := strconv.ParseUint("0"+r.Cursor, 10, 16)
	if err != nil {
		return reply, wire.Invalid(errCursor)
	}
	reply.Data, err = a.chunkOfField(ctx, r, int(number))
	if len(reply.Data) == bus.ChunkSize {
		reply.Next = strconv.FormatUint(number+1, 10)
	}
	return reply, err
}

func (a *jobAPI) pieceOfField(ctx context.Context, r bus.FieldRequest) (bus.FieldReply, error) {
	piece := *r.Piece
	if !piece.Valid() || piece.Offset > bus.MaxReturn {
		return bus.FieldReply{}, errPiece
	}
	chunk, err := a.chunkOfField(ctx, r, piece.Chunk())
	piece.Data = piece.Of(chunk)
	return bus.FieldReply{Piece: &piece}, err
}

func (a *jobAPI) chunkOfField(ctx context.Context, r bus.FieldRequest, number int) ([]byte, error) {
	chunk, err := a.storedChunk(ctx, r, number)
	if errors.Is(err, journal.ErrNotFound) {
		return a.chunkOfEvent(ctx, r, number)
	}
	return chunk, err
}

// storedChunk returns a chunk of a return that is stored in chunks, or [journal.ErrNotFound].
// The id of an event with such a return ends in the name of those chunks.
func (a *jobAPI) storedChunk(ctx context.Context, r bus.FieldRequest, number int) ([]byte, error) {
	const wildcardsAndSpaces = "*> \t\r\n"
	parts := strings.SplitN(r.ID, "/", 3)
	if r.Field != "return" || !bus.IsJID(r.JID) || len(parts) < 3 || strings.ContainsAny(parts[2], wildcardsAndSpaces) {
		return nil, journal.ErrNotFound
	}
	return a.Journal.Chunk(ctx, journal.ChunkName(r.JID, parts[2], number))
}

// chunkOfEvent returns nothing past a field's end. That is also where the reader of a return in chunks ends up.
func (a *jobAPI) chunkOfEvent(ctx context.Context, r bus.FieldRequest, number int) ([]byte, error) {
	event := a.largeEvents.get(r.JID + " " + r.ID)
	event.mu.Lock()
	defer event.mu.Unlock()
	if event.fields == nil {
		found, err := a.readEvent(ctx, r)
		if err != nil {
			return nil, err
		}
		event.fields = wire.Fields(found)
		event.returnSize = found.Sizes["return"]
	}
	if r.Field == "return" && number*bus.ChunkSize < event.returnSize {
		const text = "the return in event %s is missing from the masters' store; restore a backup to get it back"
		return nil, wire.Refuse(bus.CodeInternal, text, r.ID)
	}
	value := event.fields[r.Field]
	start := min(number*bus.ChunkSize, len(value))
	end := min(start+bus.ChunkSize, len(value))
	return value[start:end], nil
}

func (a *jobAPI) readEvent(ctx context.Context, r bus.FieldRequest) (bus.Event, error) {
	job, err := joblog.Find(ctx, a.Jobs, r.JID)
	if err != nil {
		return bus.Event{}, err
	}
	for stored, err := range job.ReadEvents(ctx, a.Jobs, joblog.Position{Seq: max(r.Seq-1, 0)}) {
		if err != nil || stored.Event.ID == r.ID {
			return stored.Event, err
		}
	}
	const text = "job %s has no event %.80q; take the id from one of its events"
	return bus.Event{}, wire.Refuse(bus.CodeNotFound, text, r.JID, r.ID)
}

// collect returns a piece of what a minion offers in a fetch, or ends that minion's call.
func (a *jobAPI) collect(ctx context.Context, by core.Caller, r bus.CollectRequest) (bus.CollectReply, error) {
	if r.Piece != nil && !r.Piece.Valid() {
		return bus.CollectReply{}, errPiece
	}
	return a.Collect(ctx, by.Name, r)
}
