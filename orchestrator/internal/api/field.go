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
	"github.com/brine/brine/orchestrator/internal/core/jobs"
	"github.com/brine/brine/orchestrator/internal/journal"
	"github.com/brine/brine/orchestrator/internal/wire"
)

const maxHeld, holdTime = 8, 30 * time.Second

// heldEvents keeps the large events that are being read a chunk at a time, so
// that each is made once, however many chunks, readers and retries it has.
type heldEvents struct {
	mu   sync.Mutex
	byID map[string]*heldEvent
}

type heldEvent struct {
	mu     sync.Mutex
	fields map[string]json.RawMessage
}

func (h *heldEvents) hold(id string) *heldEvent {
	h.mu.Lock()
	defer h.mu.Unlock()
	if held := h.byID[id]; held != nil {
		return held
	}
	if h.byID == nil || len(h.byID) == maxHeld {
		h.byID = map[string]*heldEvent{}
	}
	h.byID[id] = new(heldEvent)
	time.AfterFunc(holdTime, func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		delete(h.byID, id)
	})
	return h.byID[id]
}

func (s *Server) jobField(ctx context.Context, _ caller, r bus.FieldRequest) (reply bus.FieldReply, err error) {
	number, err := strconv.ParseUint("0"+r.Cursor, 10, 16)
	if err != nil {
		return reply, wire.Invalid(errors.New("cursor: it is not from an earlier reply; leave it out to start again"))
	}
	if reply.Data, err = s.chunk(ctx, r, int(number)); len(reply.Data) == bus.ChunkSize {
		reply.Next = strconv.FormatUint(number+1, 10)
	}
	return reply, err
}

func (s *Server) chunk(ctx context.Context, r bus.FieldRequest, number int) (data []byte, err error) {
	// The id of an event with a return in chunks ends in their name. No wildcard may get into it.
	if parts := strings.SplitN(r.ID, "/", 3); len(parts) == 3 && r.Field == "return" && bus.IsJID(r.JID) && !strings.ContainsAny(parts[2], "*> \t\r\n") {
		data, err := s.Journal.Chunk(ctx, journal.ChunkName(r.JID, parts[2], number))
		if !errors.Is(err, journal.ErrNotFound) {
			return data, err
		}
	}
	held := s.held.hold(r.JID + " " + r.ID)
	held.mu.Lock()
	defer held.mu.Unlock()
	if held.fields == nil {
		held.fields, err = s.fields(ctx, r)
	}
	// A return in chunks is not in the event. Here that is just past its end.
	value := held.fields[r.Field]
	return value[min(number*bus.ChunkSize, len(value)):min((number+1)*bus.ChunkSize, len(value))], err
}

func (s *Server) fields(ctx context.Context, r bus.FieldRequest) (map[string]json.RawMessage, error) {
	submission, err := s.submission(ctx, r.JID)
	if err != nil {
		return nil, err
	}
	for at, err := range s.replay(ctx, &submission, position{seq: max(r.Seq-1, 0)}) {
		if err != nil {
			return nil, err
		}
		if at.event.ID == r.ID {
			return jobs.Fields(at.event), nil
		}
	}
	return nil, wire.Refuse(bus.CodeNotFound, "job %s has no event %.80q; take the id from one of its events", r.JID, r.ID)
}
