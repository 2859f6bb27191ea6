package api

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"strconv"
	"strings"

	"github.com/brine/brine/batch/target"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/jobs"
	"github.com/brine/brine/orchestrator/internal/journal"
	"github.com/brine/brine/orchestrator/internal/turn"
)

// A position is just after an event: its number, and where in the journal to look for the next.
type position struct {
	seq  int
	from uint64
}

type replayed struct {
	event bus.Event
	position
}

// replay yields a job's stored events after a position, whole however large.
func (s *Server) replay(ctx context.Context, jid string, after position) iter.Seq2[replayed, error] {
	return func(yield func(replayed, error) bool) {
		submission, err := jobs.Submission{}, journal.ErrNotFound
		if bus.IsJID(jid) {
			submission, err = jobs.ReadSubmission(ctx, s.Journal, jid)
		}
		if errors.Is(err, journal.ErrNotFound) {
			err = jobs.NotFound(jid)
		}
		if err != nil {
			yield(replayed{}, err)
			return
		}
		if after.seq == 0 && !yield(replayed{submission.NewEvent(), position{seq: 1}}, nil) {
			return
		}
		for record, err := range s.Journal.Read(ctx, jobs.LogSubject(jid), after.from) {
			if err != nil {
				yield(replayed{}, err)
				return
			}
			// A damaged entry is passed over here. The job's reason tells of it.
			for entry, err := range jobs.Entries(record.Data) {
				if err == nil && entry.Seq > after.seq && !yield(replayed{submission.Event(entry), position{entry.Seq, record.First}}, nil) {
					return
				}
			}
		}
	}
}

func (s *Server) jobEvents(ctx context.Context, _ string, r bus.EventsRequest) (bus.EventsReply, error) {
	// Positions mean nothing in a journal that was restored, so a cursor lasts one term.
	var last position
	if rest, ok := strings.CutPrefix(r.Cursor, s.Term+"-"); ok {
		if _, err := fmt.Sscanf(rest, "%d-%d", &last.seq, &last.from); err != nil {
			last = position{}
		}
	}
	reply := bus.EventsReply{Events: []bus.Event{}}
	var used budget
	for at, err := range s.replay(ctx, r.JID, last) {
		if err != nil {
			return reply, err
		}
		event := jobs.Fit(at.event)
		if reply.More = !used.admits(event); reply.More {
			break
		}
		reply.Events, last = append(reply.Events, event), at.position
	}
	reply.Cursor = fmt.Sprintf("%s-%d-%d", s.Term, last.seq, last.from)
	return reply, nil
}

func (s *Server) jobField(ctx context.Context, _ string, r bus.FieldRequest) (reply bus.FieldReply, err error) {
	number, err := strconv.ParseUint("0"+r.Cursor, 10, 16)
	if err != nil {
		return reply, invalid(errors.New("cursor: it is not from an earlier reply; leave it out to start again"))
	}
	if reply.Data, err = s.chunk(ctx, r, int(number)); len(reply.Data) == bus.ChunkSize {
		reply.Next = strconv.FormatUint(number+1, 10)
	}
	return reply, err
}

func (s *Server) chunk(ctx context.Context, r bus.FieldRequest, number int) ([]byte, error) {
	minion, isReturn := strings.CutPrefix(r.ID, r.JID+"/"+bus.TopicReturn+"/")
	if isReturn && r.Field == "return" && bus.IsJID(r.JID) && target.CheckID(minion) == nil {
		data, err := s.Journal.Chunk(ctx, journal.ChunkName(r.JID, minion, number))
		if !errors.Is(err, journal.ErrNotFound) {
			return data, err
		}
	}
	for at, err := range s.replay(ctx, r.JID, position{}) {
		if err != nil {
			return nil, err
		}
		if at.event.ID == r.ID {
			// A return in chunks is not in the event. Here that is just past its end.
			value := jobs.Fields(at.event)[r.Field]
			return value[min(number*bus.ChunkSize, len(value)):min((number+1)*bus.ChunkSize, len(value))], nil
		}
	}
	return nil, turn.Refuse(bus.CodeNotFound, "job %s has no event %.80q; take the id from one of its events", r.JID, r.ID)
}
