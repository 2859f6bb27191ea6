package leader

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/bus/transfer"
	"github.com/brine/brine/orchestrator/internal/core"
)

// piecePatience is less than the API gives a request. The client asks again.
const piecePatience = 10 * time.Second

// A collector passes the pieces of a fetch from a minion to the job's user. It stores none.
type collector struct {
	term *term
	// pieces joins the requests that a client has repeated.
	pieces singleflight.Group

	mu     sync.Mutex
	relays map[relayKey]*relay
}

type relayKey struct{ jid, minion, agent string }

// A relay hears the answers of one minion, for as long as any request waits for one.
type relay struct {
	asker    transfer.Asker
	tap      *bus.Tap
	requests int
}

// collect serves one request of a fetch's client.
func (c *collector) collect(ctx context.Context, user string, r bus.CollectRequest) (bus.CollectReply, error) {
	var agent string
	err := c.term.Peek(ctx, func(now time.Time, core *core.Core) (err error) {
		agent, err = core.Batches.Collecting(now, user, r)
		return err
	})
	if err != nil || agent == "" || !c.term.Broker.Connected(r.Minion, agent) {
		return bus.CollectReply{}, err
	}
	key := relayKey{r.JID, r.Minion, agent}
	if r.Piece == nil {
		c.send(key, bus.Order{Kind: bus.KindCollect, Fault: fmt.Sprintf("%.2000s", r.Fault)})
		return bus.CollectReply{}, nil
	}
	piece := *r.Piece
	data, err, _ := c.pieces.Do(fmt.Sprint(key, piece), func() (any, error) { return c.exchange(ctx, key, piece) })
	piece.Data, _ = data.([]byte)
	if err != nil || len(piece.Data) == 0 {
		return bus.CollectReply{}, nil //nolint:nilerr // The client asks again, until the job gives the minion up.
	}
	c.term.post(ctx, func(now time.Time) { c.term.core.Batches.Collected(now, r) })
	return bus.CollectReply{Piece: &piece}, nil
}

func (c *collector) send(key relayKey, order bus.Order) {
	order.Versioned = bus.Current()
	order.JID = key.jid
	c.term.send(bus.OrderSubject(key.minion, key.agent), order)
}

func (c *collector) exchange(ctx context.Context, key relayKey, piece transfer.Piece) ([]byte, error) {
	r, err := c.join(ctx, key)
	if err != nil {
		return nil, err
	}
	defer c.leave(key)
	return r.asker.Exchange(ctx, piece)
}

func (c *collector) join(ctx context.Context, key relayKey) (*relay, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if r := c.relays[key]; r != nil {
		r.requests++
		return r, nil
	}
	tap, err := c.term.channel.Take(ctx, bus.Route{Kinds: []bus.Kind{bus.KindChunk}, JID: key.jid, Minion: key.minion})
	if err != nil {
		return nil, err
	}
	r := &relay{tap: tap, requests: 1}
	r.asker.Patience = piecePatience
	r.asker.Ask = func(piece transfer.Piece) error {
		if !c.term.Broker.Connected(key.minion, key.agent) {
			return errors.New("the minion has disconnected")
		}
		c.send(key, bus.Order{Kind: bus.KindCollect, Piece: &piece})
		return nil
	}
	c.relays[key] = r
	go r.listen(context.WithoutCancel(ctx))
	return r, nil
}

func (c *collector) leave(key relayKey) {
	c.mu.Lock()
	defer c.mu.Unlock()
	r := c.relays[key]
	r.requests--
	if r.requests == 0 {
		r.tap.Release()
		delete(c.relays, key)
	}
}

// listen ends when the tap is released.
func (r *relay) listen(ctx context.Context) {
	for {
		message, err := r.tap.Next(ctx)
		if err != nil {
			return
		}
		var answer bus.Report
		if bus.Decode(message.Data, &answer) == nil && answer.Piece != nil {
			r.asker.Answer(answer.Piece, 0, nil)
		}
	}
}
