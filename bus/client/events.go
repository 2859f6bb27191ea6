package client

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/brine/brine/bus"
)

// ErrGap stands where a [Stream] may have missed events that the journal cannot
// replay for it: the fleet's, and late returns. The stream goes on.
var ErrGap = errors.New("events of the fleet may have been missed")

// A Stream is all events as they are on the bus, with large fields left out.
// What it misses of a job it reads from the journal, so each job's events come
// in order and none that is stored is lost. After a gap some may come twice, under one id.
type Stream struct {
	client *Client
	tap    *bus.Tap

	newest  string         // The last job that it knows of.
	seqs    map[string]int // Of the last event of each unfinished job.
	behind  []string       // Jobs to catch up on.
	cursor  string         // In the first of those.
	backlog []bus.Event
}

// Events returns the stream from now on. The caller must close it.
func (c *Client) Events(ctx context.Context) (*Stream, error) {
	tap, err := c.events.Take(ctx, bus.Route{Kinds: []bus.Kind{bus.KindEvent}})
	if err != nil {
		return nil, cmp.Or(ctx.Err(), c.unreachable(err))
	}
	s := &Stream{client: c, tap: tap, seqs: map[string]int{}}
	newest, err := c.Jobs(ctx, 1)
	if err == nil {
		newest, err = c.appendJobs(ctx, newest, bus.ListRequest{Unfinished: true})
	}
	if err != nil {
		tap.Release()
		return nil, err
	}
	for _, job := range newest {
		s.newest = max(s.newest, job.JID)
		if !job.Status.Ended() {
			s.seqs[job.JID] = job.Seq
		}
	}
	return s, nil
}

// Close ends the stream.
func (s *Stream) Close() { s.tap.Release() }

// Next waits for an event.
func (s *Stream) Next(ctx context.Context) (event bus.Event, err error) {
	for len(s.backlog) == 0 && err == nil {
		if len(s.behind) > 0 {
			err = s.catchUp(ctx)
		} else {
			err = s.listen(ctx)
		}
	}
	if err != nil {
		return event, err
	}
	event = s.backlog[0]
	s.backlog = s.backlog[1:]
	return event, nil
}

func (s *Stream) listen(ctx context.Context) error {
	message, err := s.tap.Next(ctx)
	if err != nil {
		return cmp.Or(ctx.Err(), s.client.unreachable(err))
	}
	var event bus.Event
	if message.Kind != bus.KindEvent || bus.Decode(message.Data, &event) != nil {
		return cmp.Or(s.resync(ctx), ErrGap)
	}
	jid, _ := event.Job()
	// An event that is not stored shows no gap, and its jid may be that of a ping, which never ends.
	if event.Seq > 0 && s.follow(jid) && event.Seq > s.seqs[jid]+1 {
		s.behind = append(s.behind, jid)
	} else {
		s.queue(event)
	}
	return nil
}

// follow starts to follow a job if it is new, and reports whether it is followed.
func (s *Stream) follow(jid string) bool {
	if jid > s.newest {
		s.newest = jid
		s.seqs[jid] = 0
	}
	_, followed := s.seqs[jid]
	return followed
}

func (s *Stream) queue(event bus.Event) {
	s.backlog = append(s.backlog, event)
	if jid, topic := event.Job(); topic == bus.TopicDone {
		delete(s.seqs, jid)
	} else if event.Seq > 0 && s.follow(jid) {
		s.seqs[jid] = event.Seq
	}
}

func (s *Stream) resync(ctx context.Context) error {
	missed, err := s.client.appendJobs(ctx, nil, bus.ListRequest{After: s.newest})
	for _, job := range slices.Backward(missed) {
		s.follow(job.JID)
	}
	s.behind = slices.Sorted(maps.Keys(s.seqs))
	return err
}

// catchUp reads a page of the first job that is behind.
func (s *Stream) catchUp(ctx context.Context) error {
	jid := s.behind[0]
	reply, err := call[bus.EventsReply](ctx, s.client, bus.VerbJobEvents, bus.EventsRequest{JID: jid, Cursor: s.cursor})
	if code(err) == bus.CodeNotFound { // Retention has taken it.
		delete(s.seqs, jid)
	} else if err != nil {
		return err
	}
	for _, event := range reply.Events {
		_, topic := event.Job()
		followed := s.follow(jid)
		if followed && (event.Seq > s.seqs[jid] || topic == bus.TopicDone) {
			s.queue(event)
		}
	}
	s.cursor = reply.Cursor
	if !reply.More {
		s.behind = s.behind[1:]
		s.cursor = ""
	}
	return nil
}
