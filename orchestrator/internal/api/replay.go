package api

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"strings"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/core/jobs"
	"github.com/brine/brine/orchestrator/internal/journal"
)

// eventOverhead is room for what an event has beside its data.
const eventOverhead = 768

// A position is just after an event: its number, and where in the journal to look for the next.
type position struct {
	seq  int
	from uint64
}

type replayed struct {
	event bus.Event
	position
}

func (s *Server) submission(ctx context.Context, jid string) (jobs.Submission, error) {
	submission, err := jobs.Submission{}, journal.ErrNotFound
	if bus.IsJID(jid) {
		submission, err = jobs.ReadSubmission(ctx, s.records(jid), jid)
	}
	if errors.Is(err, journal.ErrNotFound) {
		err = jobs.NotFound(jid)
	}
	return submission, err
}

// replay yields a job's stored events after a position, whole however large.
func (s *Server) replay(ctx context.Context, submission *jobs.Submission, after position) iter.Seq2[replayed, error] {
	return func(yield func(replayed, error) bool) {
		if after.seq == 0 && !yield(replayed{submission.NewEvent(), position{seq: 1}}, nil) {
			return
		}
		for record, err := range s.records(submission.JID).Read(ctx, jobs.LogSubject(submission.JID), after.from) {
			if err != nil {
				yield(replayed{}, err)
				return
			}
			// A damaged entry is passed over here. The job's reason tells of it.
			for entry, err := range jobs.Entries(record.Data) {
				if err != nil || entry.Seq <= after.seq {
					continue
				}
				for event := range submission.Events(entry) {
					if event.Seq > after.seq && !yield(replayed{event, position{event.Seq, record.First}}, nil) {
						return
					}
				}
			}
		}
	}
}

func (s *Server) jobEvents(ctx context.Context, _ caller, r bus.EventsRequest) (bus.EventsReply, error) {
	// Positions mean nothing in a journal that was restored, so a cursor lasts one term.
	var last position
	if rest, ok := strings.CutPrefix(r.Cursor, s.Term+"-"); ok {
		if _, err := fmt.Sscanf(rest, "%d-%d", &last.seq, &last.from); err != nil {
			last = position{}
		}
	}
	reply := bus.EventsReply{Events: []bus.Event{}}
	submission, err := s.submission(ctx, r.JID)
	if err != nil {
		return reply, err
	}
	var used budget
	for at, err := range s.replay(ctx, &submission, last) {
		if err != nil {
			return reply, err
		}
		// An event counts whole, which bounds the work for a reply as well as its size.
		if reply.More = !used.takes(len(at.event.Data) + eventOverhead); reply.More {
			break
		}
		reply.Events, last = append(reply.Events, jobs.Fit(at.event)), at.position
	}
	reply.Cursor = fmt.Sprintf("%s-%d-%d", s.Term, last.seq, last.from)
	return reply, nil
}
