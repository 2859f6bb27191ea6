package relay

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/uplink"
)

// watchPace is how long the pause between looks is for each minion, which keeps their cost a fixed small share.
const watchPace = 100 * time.Microsecond

// presence mirrors the minions' subscriptions to the master. A minion says hello after it has subscribed.
// No event tells of the end of a subscription, so those are looked for.
type presence struct {
	isThere func(subject string) bool
	tell    func(uplink.Presence)

	mu       sync.Mutex          // Also held while telling, which keeps the order.
	subjects map[string][]string // By minion.
}

func (p *presence) note(id, agent string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	var come []string
	for _, subject := range []string{bus.OrderSubject(id, ""), bus.OrderSubject(id, agent)} {
		known := p.subjects[id]
		if len(agent) <= uplink.MaxAgentName && len(known) < uplink.MaxInterests &&
			!slices.Contains(known, subject) && p.isThere(subject) {
			p.subjects[id] = append(known, subject)
			come = append(come, subject)
		}
	}
	p.tellAll(come, nil)
}

func (p *presence) repeatAll() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.tellAll(slices.Concat(slices.Collect(maps.Values(p.subjects))...), nil)
}

func (p *presence) repeat(ids []string) {
	if len(ids) == 0 {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	var come []string
	for _, id := range ids {
		come = append(come, p.subjects[id]...)
	}
	p.tellAll(come, nil)
}

func (p *presence) watch(ctx context.Context) {
	for {
		count := p.dropGone()
		select {
		case <-time.After(max(time.Duration(count)*watchPace, 100*time.Millisecond)):
		case <-ctx.Done():
			return
		}
	}
}

// dropGone returns how many minions are left.
func (p *presence) dropGone() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	var gone []string
	for id, subjects := range p.subjects {
		p.subjects[id] = slices.DeleteFunc(subjects, func(subject string) bool {
			isGone := !p.isThere(subject)
			if isGone {
				gone = append(gone, subject)
			}
			return isGone
		})
		if len(p.subjects[id]) == 0 {
			delete(p.subjects, id)
		}
	}
	p.tellAll(nil, gone)
	return len(p.subjects)
}

func (p *presence) tellAll(come, gone []string) {
	for part := range slices.Chunk(come, uplink.MaxList) {
		p.tell(uplink.Presence{Come: part})
	}
	for part := range slices.Chunk(gone, uplink.MaxList) {
		p.tell(uplink.Presence{Gone: part})
	}
}
