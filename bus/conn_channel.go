package bus

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
)

// A Message is a report or an event, with what its subject and header say.
type Message struct {
	Kind   Kind
	JID    string // Empty if it concerns no job.
	Minion string // The sender of a report.
	Data   []byte

	site string // Through which a report has come, if any.
}

// A Route chooses messages for a [Tap].
type Route struct {
	Kinds []Kind
	// JID and Minion narrow the choice, if set.
	JID, Minion string
	// Unclaimed leaves out what a tap with a JID has taken.
	Unclaimed bool
}

func (r Route) takes(m Message) bool {
	return slices.Contains(r.Kinds, m.Kind) && (r.Minion == "" || r.Minion == m.Minion)
}

// A Channel is the one subscription that all the batches or watchers of a
// process share. The first [Channel.Take] opens it and the last [Tap.Release]
// closes it. When its connection is lost it subscribes again, and then tells
// every tap to resync. It is safe for concurrent use.
type Channel struct {
	link    *Link
	subject string

	mu   sync.Mutex
	taps map[string][]*Tap // By the route's JID.
	open *subscription     // Nil while there are no taps.
}

// A subscription lasts from a first take to a last release, over any number of connections.
type subscription struct {
	stop  context.CancelFunc
	ready chan struct{} // Closed once it has first subscribed, or has failed.
	err   error
}

// NewChannel returns a channel for [AllReports], [AllEvents] or a part of them.
func NewChannel(link *Link, subject string) *Channel {
	return &Channel{link: link, subject: subject, taps: map[string][]*Tap{}}
}

// Take returns a tap that gets the route's messages from now on. The caller must release it.
func (c *Channel) Take(ctx context.Context, route Route) (*Tap, error) {
	tap := newTap(c, route)
	c.mu.Lock()
	if c.open == nil {
		// The subscription outlives the caller that happens to open it.
		life, stop := context.WithCancel(context.WithoutCancel(ctx))
		c.open = &subscription{stop: stop, ready: make(chan struct{})}
		go c.keep(life, c.open)
	}
	open := c.open
	c.taps[route.JID] = append(c.taps[route.JID], tap)
	c.mu.Unlock()

	select {
	case <-open.ready:
		if open.err != nil {
			return nil, open.err
		}
		return tap, nil
	case <-ctx.Done():
		tap.Release()
		return nil, ctx.Err()
	}
}

func (c *Channel) release(tap *Tap) {
	c.mu.Lock()
	defer c.mu.Unlock()
	jid := tap.route.JID
	c.taps[jid] = slices.DeleteFunc(c.taps[jid], func(t *Tap) bool { return t == tap })
	if len(c.taps[jid]) == 0 {
		delete(c.taps, jid)
	}
	if len(c.taps) == 0 && c.open != nil {
		c.open.stop()
		c.open = nil
	}
}

// keep holds the subscription open until it is stopped or the link gives up.
func (c *Channel) keep(ctx context.Context, s *subscription) {
	for first := true; ; {
		conn, err := c.link.Conn(ctx)
		if err != nil {
			c.forEachTap(s, true, func(t *Tap) { t.end(err) })
			if first {
				s.err = err
				close(s.ready)
			}
			return
		}
		sub, err := conn.Subscribe(c.subject, func(msg *nats.Msg) { c.route(s, msg) })
		if err == nil {
			err = conn.FlushTimeout(30 * time.Second)
		}
		switch {
		case err != nil:
			conn.Close()
		case first:
			first = false
			close(s.ready)
		default:
			c.forEachTap(s, false, func(t *Tap) { t.put(Message{Kind: KindResync}) })
		}
		select {
		case <-conn.Lost:
		case <-ctx.Done():
			_ = sub.Unsubscribe() // It fails only if the connection is gone anyway.
			return
		}
	}
}

// forEachTap visits the taps of s, and if it has ended lets a later take start afresh.
func (c *Channel) forEachTap(s *subscription, ended bool, visit func(*Tap)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.open != s {
		return
	}
	for _, taps := range c.taps {
		for _, tap := range taps {
			visit(tap)
		}
	}
	if ended {
		s.stop()
		clear(c.taps)
		c.open = nil
	}
}

func (c *Channel) route(s *subscription, msg *nats.Msg) {
	t := tokens(msg.Subject)
	m := Message{Kind: KindEvent, Data: msg.Data}
	jid := t[4]
	if t[1] != "event" {
		m.Kind = Kind(t[3])
		m.Minion = Unescape(t[2])
		m.site = t[4]
		jid = msg.Header.Get(JobHeader)
	}
	if IsJID(jid) {
		m.JID = jid
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.open != s {
		return
	}
	claimed := false
	if m.JID != "" {
		for _, tap := range c.taps[m.JID] {
			if tap.route.takes(m) {
				tap.put(m)
				claimed = true
			}
		}
	}
	for _, tap := range c.taps[""] {
		if tap.route.takes(m) && (!claimed || !tap.route.Unclaimed) {
			tap.put(m)
		}
	}
}

// Emit publishes an event. It never waits for a watcher.
func (c *Channel) Emit(owner string, event Event) error {
	if err := c.link.Send(EventSubject(owner, event.Tag), &event); err != nil {
		return fmt.Errorf("emit %s: %w", event.Tag, err)
	}
	return nil
}
