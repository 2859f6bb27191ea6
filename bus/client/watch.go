package client

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
)

// quietTime is how long a watcher goes without an event before it asks
// whether it has missed one. Only a later event would show the gap otherwise.
const quietTime = 2 * time.Second

// An Update is one event of a watched job.
type Update struct {
	// Event is whole, even if it was too large for one message, but for [Client.MaxReturn].
	Event bus.Event
	// Record includes the event. It is the watcher's own, and changes after the callback returns.
	Record *bus.Record
	// Minions are those whose part in the record the event changed.
	Minions []string
	// More says that later events are stored already, so the record is not the present one yet.
	More bool
}

// Watch follows a job from its first event until it has ended, and returns
// its record, or on failure as much as is known.
//
// If each is not nil it gets every event once and in order, across any lost
// connection. It may be slow: what the watcher misses meanwhile it reads from
// the journal. Only output and probes, which are not stored, can have gaps.
// An error from it ends the watch.
func (c *Client) Watch(ctx context.Context, jid string, each func(Update) error) (*bus.Record, error) {
	return c.watchUntil(ctx, jid, each, batch.Status.Ended)
}

// WatchForLate is [Client.Watch], but goes on after the job's end, when only late returns can come.
// It always returns an error, which is the context's unless the watch has failed.
func (c *Client) WatchForLate(ctx context.Context, jid string, each func(Update) error) error {
	_, err := c.watchUntil(ctx, jid, each, func(batch.Status) bool { return false })
	return err
}

func (c *Client) watchUntil(
	ctx context.Context, jid string, each func(Update) error, isOver func(batch.Status) bool,
) (*bus.Record, error) {
	w := newWatcher(c, jid, each)
	tap, err := c.events.Take(ctx, bus.Route{Kinds: []bus.Kind{bus.KindEvent}, JID: jid})
	if err != nil {
		return w.record, cmp.Or(ctx.Err(), c.unreachable(err))
	}
	defer tap.Release()
	for err = w.catchUp(ctx); err == nil && !isOver(w.record.Status); {
		err = w.follow(ctx, tap)
	}
	return w.record, err
}

type watcher struct {
	client *Client
	jid    string
	each   func(Update) error
	record *bus.Record
	seen   map[string]bool // Events, by id.
	seq    int             // Of the last event in an unbroken row.
	cursor string
	more   bool
}

func newWatcher(c *Client, jid string, each func(Update) error) *watcher {
	return &watcher{client: c, jid: jid, each: each, record: &bus.Record{JID: jid}, seen: map[string]bool{}}
}

// follow takes the next live event, or catches up if there may be a gap.
func (w *watcher) follow(ctx context.Context, tap *bus.Tap) error {
	quiet, cancel := context.WithTimeout(ctx, quietTime)
	defer cancel()
	message, err := tap.Next(quiet)
	if err != nil && (ctx.Err() != nil || !errors.Is(err, quiet.Err())) {
		return cmp.Or(ctx.Err(), w.client.unreachable(err))
	}
	var event bus.Event
	switch {
	case message.Kind != bus.KindEvent || bus.Decode(message.Data, &event) != nil:
		return w.catchUp(ctx)
	case event.Seq == 0:
		return w.tell(event, nil)
	case event.Seq == w.seq+1:
		return w.deliver(ctx, event)
	case w.seen[event.ID]:
		return nil
	default:
		return w.catchUp(ctx)
	}
}

// catchUp reads what the journal has and the watcher has not.
func (w *watcher) catchUp(ctx context.Context) error {
	for more := true; more; {
		request := bus.EventsRequest{JID: w.jid, Cursor: w.cursor}
		reply, err := call[bus.EventsReply](ctx, w.client, bus.VerbJobEvents, request)
		if err != nil {
			return err
		}
		for i, event := range reply.Events {
			w.more = reply.More || i < len(reply.Events)-1
			if err := w.deliver(ctx, event); err != nil {
				return err
			}
		}
		w.cursor = reply.Cursor
		w.more = false
		more = reply.More
	}
	return nil
}

func (w *watcher) deliver(ctx context.Context, event bus.Event) error {
	w.seq = event.Seq
	if w.seen[event.ID] {
		return nil
	}
	w.seen[event.ID] = true
	event, err := w.client.whole(ctx, event)
	if err != nil {
		return err
	}
	changed, err := w.record.Apply(event)
	if err != nil {
		return err
	}
	return w.tell(event, changed)
}

func (w *watcher) tell(event bus.Event, changed []string) error {
	if w.each == nil {
		return nil
	}
	return w.each(Update{event, w.record, changed, w.more})
}
