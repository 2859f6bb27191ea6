package policies

import (
	"cmp"
	"math"
	"slices"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/batch/minheap"
	"github.com/brine/brine/orchestrator/internal/core/jobs"
)

// A barrierKind says what a barrier stands for. A job tells of the first kind that it waits for.
type barrierKind int

const (
	ofApproval barrierKind = iota
	ofHold
	ofFreeze
	ofGate
	ofLimit
	ofWindow
)

// A barrier is one reason why a minion may not take a slot. A limit has room for some, and the others for all or none.
type barrier struct {
	kind   barrierKind
	policy *policy
	name   string
	closed bool

	// Of a limit.
	key                         grainValue
	size                        batch.Size
	members, unavailable, stuck int
	most, mostFor               int // The size among so many members.
	claim                       *claim

	// waiters are the jobs that have minions parked here and could use room, in the queue's order.
	waiters []*waiter
	parked  int
	isFreed bool // It is among those that the next step offers.
}

// A waiter is the minions that one job has parked at one barrier.
type waiter struct {
	guard   *guard
	barrier *barrier
	// minions are in the batch's order. Some may since have been unparked.
	minions *minheap.Heap[parking]
	parked  int
	listed  bool // It is among the barrier's waiters.
	passed  bool // It was passed over, as its job could take no slot.
}

// A parking is a minion, and its rank in its batch.
type parking struct {
	id   string
	rank int
}

func byRank(a, b parking) int { return cmp.Compare(a.rank, b.rank) }

func inQueueOrder(a, b *guard) int { return jobs.ByPriority(a.job, b.job) }

func (b *barrier) limit() int {
	if b.most == 0 || b.mostFor != b.members {
		b.most = b.size.Among(b.members)
		b.mostFor = b.members
	}
	return b.most
}

// room returns how many more minions may pass, but for one that has a claim.
func (b *barrier) room() int {
	switch {
	case b.kind == ofLimit:
		return b.limit() - b.unavailable - oneIf(b.claim != nil)
	case b.closed:
		return 0
	default:
		return math.MaxInt
	}
}

// admits reports whether a limit has room for a job's minion. Room that an earlier job waits for is that job's.
func (b *barrier) admits(g *guard, id string) bool {
	if b.claim != nil && b.claim.guard == g && b.claim.id == id {
		return b.room() >= 0
	}
	return b.room() > 0 && (len(b.waiters) == 0 || inQueueOrder(b.waiters[0].guard, g) >= 0)
}

func (w *waiter) list() {
	if !w.listed && w.parked > 0 {
		w.listed = true
		byQueue := func(a, b *waiter) int { return inQueueOrder(a.guard, b.guard) }
		i, _ := slices.BinarySearchFunc(w.barrier.waiters, w, byQueue)
		w.barrier.waiters = slices.Insert(w.barrier.waiters, i, w)
		w.guard.policies.noteRoom(w.barrier)
	}
}

func (w *waiter) unlist() {
	if w.listed {
		w.listed = false
		i := slices.Index(w.barrier.waiters, w)
		w.barrier.waiters = slices.Delete(w.barrier.waiters, i, i+1)
	}
}

// first returns the first minion that is still parked here. There must be one.
func (w *waiter) first() parking {
	for w.guard.parked[w.minions.First().id].waiter != w {
		w.minions.Pop()
	}
	return w.minions.First()
}

func (p *Policies) setClosed(b *barrier, closed bool) {
	b.closed = closed
	p.noteRoom(b)
}

// noteRoom has the next step offer a barrier's room, if it has any and somebody waits for it.
func (p *Policies) noteRoom(b *barrier) {
	if len(b.waiters) > 0 && !b.isFreed && b.room() > 0 {
		b.isFreed = true
		p.freed = append(p.freed, b)
	}
}

// offerRoom has each barrier with room offer it to one job. The next job gets what is left once that has stepped.
func (p *Policies) offerRoom() {
	p.serveClaims()
	freed := p.freed
	p.freed = nil
	for _, b := range freed {
		b.isFreed = false
		offered := false
		for !offered && len(b.waiters) > 0 && b.room() > 0 {
			offered = b.waiters[0].offer()
		}
		p.noteRoom(b)
	}
}

// offer recalls as many minions as may pass, and reports whether their job can give any a slot now.
//
// A job that cannot is passed over, and gets back one minion. When it has tried that one and has room left,
// it joins the waiters again. So a busy job costs the barrier nothing.
func (w *waiter) offer() (offered bool) {
	g := w.guard
	room := g.window.Room()
	if !g.job.Admitted() && !g.job.Asleep() && !g.woken { // It waits for a place.
		room = 0
	}
	wanted := min(room, w.barrier.room())
	if room == 0 && !w.passed {
		wanted = 1
	}
	recalled := 0
	for recalled < wanted && w.parked > 0 {
		m := w.first()
		g.unpark(m.id)
		recalled += oneIf(g.reconsider(m))
	}
	if room == 0 {
		w.unlist()
		if !w.passed {
			w.passed = true
			g.passed = append(g.passed, w)
		}
	}
	return room > 0 && recalled > 0
}

// reconsiderMinions looks again at the minions that may no longer be where they belong, in every job that waits.
func (p *Policies) reconsiderMinions() {
	ids := p.reconsider
	p.reconsider = nil
	if len(ids) == 0 || len(p.waiting) == 0 {
		return
	}
	for _, g := range p.waitingInOrder() {
		for _, id := range ids {
			if at, isParked := g.parked[id]; isParked {
				g.unpark(id)
				g.reconsider(parking{id, at.rank})
			}
		}
	}
}
