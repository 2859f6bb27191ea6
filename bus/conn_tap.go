package bus

import (
	"context"
	"errors"
	"sync"

	"github.com/brine/brine/bus/transfer"
)

// A tap's queue is bounded in bytes, with a charge for each message's own upkeep.
const (
	maxQueued   = 32 << 20
	messageCost = 128
	// One minion gets a small share, and what it sends beyond that is dropped with
	// no resync. So a flood costs others nothing; an honest minion repeats itself.
	maxQueuedPerMinion = 256 << 10
	minionMessageCost  = 4 << 10
	// So does one site, whose relay can speak for any number of minions.
	maxQueuedPerSite = maxQueued / 4
)

// ErrReleased is what a tap returns once it has been released.
var ErrReleased = errors.New("the tap is released")

// A Tap is one user's share of a [Channel], with a queue of its own, so that a
// slow user holds up nobody else. If the queue overflows, a message of
// [KindResync] stands where the others were dropped.
type Tap struct {
	channel *Channel
	route   Route
	wake    chan struct{}

	mu       sync.Mutex
	queue    []Message
	queued   int
	byMinion map[string]int
	bySite   map[string]int
	err      error
}

func newTap(c *Channel, route Route) *Tap {
	return &Tap{
		channel: c, route: route, wake: make(chan struct{}, 1), byMinion: map[string]int{}, bySite: map[string]int{},
	}
}

// Next waits for a message. It fails when the context ends, the tap is
// released, or the link has given up. One goroutine calls it at a time.
func (t *Tap) Next(ctx context.Context) (Message, error) {
	for {
		if m, ok, err := t.pop(); ok || err != nil {
			return m, err
		}
		select {
		case <-t.wake:
		case <-ctx.Done():
			return Message{}, ctx.Err()
		}
	}
}

// Release gives up the share. Messages already queued can still be read.
func (t *Tap) Release() {
	t.channel.release(t)
	t.end(ErrReleased)
}

func (t *Tap) put(m Message) {
	t.mu.Lock()
	defer t.mu.Unlock()
	own := t.byMinion[m.Minion]
	share := maxQueuedPerMinion
	if m.Kind == KindChunk { // Only a tap that is fetching a return takes these, and it has asked for a window of them.
		share = 2 * transfer.MaxWindow
	}
	halfFull := own >= maxQueuedPerMinion/2 || t.queued >= maxQueued/2
	// Output always leaves room for what matters.
	if own >= share || t.bySite[m.site] >= maxQueuedPerSite || m.Kind == KindOutput && halfFull {
		return
	}
	if t.queued >= maxQueued {
		m = Message{Kind: KindResync}
	}
	if m.Kind == KindResync && len(t.queue) > 0 && t.queue[len(t.queue)-1].Kind == KindResync {
		return
	}
	t.queue = append(t.queue, m)
	t.charge(m, +1)
	t.signal()
}

func (t *Tap) pop() (m Message, ok bool, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.queue) == 0 {
		return m, false, t.err
	}
	m = t.queue[0]
	t.queue[0] = Message{}
	t.queue = t.queue[1:]
	t.charge(m, -1)
	return m, true, nil
}

func (t *Tap) charge(m Message, sign int) {
	t.queued += sign * (messageCost + len(m.Data))
	if m.Minion == "" {
		return
	}
	if m.site != "" {
		t.bySite[m.site] += sign * (messageCost + len(m.Data))
	}
	if t.bySite[m.site] == 0 {
		delete(t.bySite, m.site)
	}
	t.byMinion[m.Minion] += sign * (minionMessageCost + len(m.Data))
	if t.byMinion[m.Minion] == 0 {
		delete(t.byMinion, m.Minion)
	}
}

func (t *Tap) end(err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.err = err
	t.signal()
}

func (t *Tap) signal() {
	select {
	case t.wake <- struct{}{}:
	default:
	}
}
