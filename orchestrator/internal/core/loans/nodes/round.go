package nodes

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
)

// staticLauncher is who answers for a provider that only lends.
const staticLauncher = "master"

// restartTime is how long a request waits for a launcher that has left, if all others have declined.
const restartTime = 30 * time.Second

// noLabel begins the reason that says least.
const noLabel = "it has no label "

// A round offers every waiting request to the providers, in order. Nothing of it outlasts a step.
type round struct {
	*Engine
	now   time.Time
	world World
	pools []*pool
	// holders has the request of every machine or minion that has one.
	holders map[string]*Request
	// reserved are the minions that a request earlier in the order waits for.
	reserved map[string]bool
	// unblocks has the requests that a held loan waits for.
	unblocks map[string]bool
	// without has, by request, the loans that will not come free for it.
	without map[string][]string
}

// A pool is a provider during a round.
type pool struct {
	*bus.Provider
	// online are its launchers that are connected, and expected those that may just be looking for a master.
	online, expected []string
	size             int // Its machines or, if it is static, what it lends.
	freeing          int // Those of them that are being deleted.
	working          int // Its pending requests.
	// blocked says that a request waits for room, which no later one may take. awaited has the labels that such
	// requests want.
	blocked bool
	awaited map[string]bool
}

func (p *pool) static() bool { return p.Launchers == "" }

func (p *pool) paused() bool { return p.MaxConcurrency != nil && *p.MaxConcurrency == 0 }

// willing returns those of some launchers that have not declined a request.
func (p *pool) willing(r *Request, launchers []string) []string {
	declined := func(id string) bool { return slices.Contains(r.DeclinedBy, p.Name+"/"+id) }
	return slices.DeleteFunc(slices.Clone(launchers), declined)
}

func (p *pool) mayServe(r *Request) bool {
	return len(p.willing(r, slices.Concat(p.online, p.expected))) > 0
}

// mayServeNow reports whether the provider is not paused, and has a launcher online that has not declined a request.
func (p *pool) mayServeNow(r *Request) bool { return !p.paused() && len(p.willing(r, p.online)) > 0 }

func (e *Engine) newRound(now time.Time, w World) *round {
	d := &round{
		Engine:   e,
		now:      now,
		world:    w,
		holders:  map[string]*Request{},
		reserved: map[string]bool{},
		unblocks: map[string]bool{},
		without:  map[string][]string{},
	}
	for i := range e.providers {
		p := &pool{Provider: &e.providers[i], online: []string{staticLauncher}, awaited: map[string]bool{}}
		d.pools = append(d.pools, p)
		if p.static() {
			continue
		}
		p.online = []string{}
		for _, id := range w.Select(p.Launchers) {
			switch presence := w.Presence(id); {
			case e.machines[id] != nil: // Whatever it claims to be, it is not to make others.
			case presence == batch.Present:
				p.online = append(p.online, id)
			case presence == batch.Expected:
				p.expected = append(p.expected, id)
			}
		}
	}
	for _, m := range e.machines {
		if p := d.pool(m.Provider); p != nil && m.State != bus.NodeDeleted {
			p.size++
			if m.State == bus.NodeDeleting {
				p.freeing++
			}
		}
	}
	for _, r := range e.Open() {
		for _, id := range r.Nodes {
			d.holders[id] = r
		}
		if p := d.pool(r.Provider); p != nil && p.static() {
			p.size += len(r.Nodes)
		} else if p != nil && r.State == bus.LoanPending {
			p.working++
		}
	}
	return d
}

func (d *round) pool(name string) *pool {
	if i := slices.IndexFunc(d.pools, func(p *pool) bool { return p.Name == name }); i >= 0 {
		return d.pools[i]
	}
	return nil
}

func (d *round) decide() {
	d.noteLaunchers()
	d.resolveDeadlocks()
	// Those that are pending go first, or one could wait for room with machines that another waits for.
	for _, r := range d.Open() {
		if r.State == bus.LoanPending {
			d.advance(r)
		}
	}
	for _, r := range d.Open() {
		if r.State == bus.LoanRequested {
			d.offer(r)
		}
	}
	d.keepWarm()
	d.reap(d.now, d.world)
}

// noteLaunchers remembers who is online, for as long as one that leaves may just be restarting.
func (d *round) noteLaunchers() {
	maps.DeleteFunc(d.seen, func(_ string, at time.Time) bool { return d.now.Sub(at) >= restartTime })
	for _, p := range d.pools {
		for _, id := range p.online {
			d.seen[p.Name+"/"+id] = d.now
		}
	}
}

// mayYetServe reports whether any launcher that is here, is expected or has only just left has not declined a request.
func (d *round) mayYetServe(r *Request) bool {
	for launcher := range d.seen {
		if !slices.Contains(r.DeclinedBy, launcher) {
			return true
		}
	}
	return slices.ContainsFunc(d.pools, func(p *pool) bool { return p.mayServe(r) })
}

// choices returns the providers that a request is offered to: only its preferred one, while that may serve it.
func (d *round) choices(r *Request) []*pool {
	if p := d.pool(r.Request.Provider); p != nil && !p.paused() && p.mayServe(r) {
		return []*pool{p}
	}
	return d.pools
}

// offer has a request taken on, or waited for, or else fails it once every launcher has declined.
func (d *round) offer(r *Request) {
	if p := d.pool(r.Request.Provider); p != nil {
		d.declineImpossible(r, p)
	}
	var full []*pool
	for _, p := range d.choices(r) {
		d.declineImpossible(r, p)
		if !p.mayServeNow(r) {
			continue
		}
		if d.serve(r, p) {
			return
		}
		full = append(full, p)
	}
	for i, p := range full {
		d.wait(r, p, i == 0)
	}
	if len(r.DeclinedBy) > 0 && !d.mayYetServe(r) {
		reasons := []string{r.withDeclines("every launcher that is online has declined")}
		for _, p := range d.pools {
			if len(p.online) == 0 {
				reasons = append(reasons, p.Name+" has none online")
			}
		}
		d.complete(d.now, r, bus.LoanFailed, batch.ReasonAllDeclined, strings.Join(reasons, "; "))
	}
}

// serve reports whether a provider has fulfilled a request, or has begun to make its machines.
func (d *round) serve(r *Request, p *pool) bool {
	if p.static() {
		return d.lend(r, p)
	}
	return d.assign(r, p)
}

// withDeclines adds to a reason the reasons of the launchers that have declined.
func (r *Request) withDeclines(reason string) string {
	const named = 10
	parts := []string{reason}
	var last []string
	for _, launcher := range r.DeclinedBy {
		if why := r.Reasons[launcher]; strings.HasPrefix(why, noLabel) {
			last = append(last, launcher+": "+why)
		} else {
			parts = append(parts, launcher+": "+why)
		}
	}
	return strings.Join(append(parts, last...)[:1+min(len(r.DeclinedBy), named)], "; ")
}

func (e *Engine) decline(r *Request, launcher, reason string) {
	if !slices.Contains(r.DeclinedBy, launcher) {
		r.DeclinedBy = append(r.DeclinedBy, launcher)
		set(&r.Reasons, launcher, reason)
		e.save(r)
	}
}

func (d *round) declineImpossible(r *Request, p *pool) {
	if willing := p.willing(r, p.online); len(willing) > 0 {
		if reason := d.whyImpossible(r, p, nil); reason != "" {
			for _, launcher := range willing {
				d.decline(r, p.Name+"/"+launcher, reason)
			}
		}
	}
}

// whyImpossible says why a provider can never serve a request, if it cannot.
// It supposes that the held loans never come free, as well as those that the request must do without.
func (d *round) whyImpossible(r *Request, p *pool, held []string) string {
	held = slices.Compact(slices.Sorted(slices.Values(slices.Concat(held, d.without[r.ID]))))
	lacking := slices.DeleteFunc(slices.Sorted(maps.Keys(r.Request.Wanted())), func(label string) bool {
		_, has := p.Labels[label]
		return has
	})
	beside := 0
	caveat := ""
	for _, id := range held {
		if other := d.requests[id]; other != nil && other.open() && other.Provider == p.Name {
			beside += len(other.Nodes)
			caveat = ", beside those that are held until it is served"
		}
	}
	notHeld := func(id string) bool { return d.holders[id] == nil || !slices.Contains(held, d.holders[id].ID) }
	switch {
	case len(lacking) > 0:
		return noLabel + strings.Join(lacking, " or ")
	case p.MaxNodes > 0 && r.Request.Total()+beside > int(p.MaxNodes):
		return fmt.Sprintf("%d are more than its max_nodes of %d%s", r.Request.Total(), p.MaxNodes, caveat)
	case p.static() && !reuses(r):
		return "it lends no fresh machines"
	case p.static() && d.match(r, p, notHeld) == nil:
		return fmt.Sprintf("too few minions match for %s%s", r.Request, caveat)
	default:
		return ""
	}
}

func reuses(r *Request) bool { return *cmp.Or(r.Request.Reuse, new(true)) }

// wait keeps later requests from taking what a request is short of. The first provider that it waits for also makes
// room.
func (d *round) wait(r *Request, p *pool, first bool) {
	if p.static() {
		d.reserve(r, p)
		return
	}
	if first && (!p.blocked || d.overtakes(r)) {
		d.makeRoom(r, p)
	}
	for label := range r.Request.Wanted() {
		p.awaited[label] = p.awaited[label] || reuses(r)
	}
	p.blocked = true
}

func (d *round) give(r *Request, id, label string) {
	r.Nodes = append(r.Nodes, id)
	d.holders[id] = r
	set(&r.Labels, id, label)
	d.save(r)
}

func (d *round) fulfil(r *Request, p *pool) {
	r.Provider = p.Name
	slices.SortFunc(r.Nodes, batch.CompareIDs)
	d.complete(d.now, r, bus.LoanFulfilled, "", "")
}
