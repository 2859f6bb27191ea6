// Package nodes decides which provider serves which node request, and which machines are made and deleted.
//
// A request is fulfilled whole by one provider, a machine has one holder at a
// time, and no provider has more than its max_nodes. A machine is on record from
// before its create until its delete has succeeded and its key is gone, so none
// leaks. One that has been lent is deleted when it is given back.
//
// It does no I/O and reads no clock. The caller tells an [Engine] what happens,
// calls [Engine.Step], stores the delta as one record, and only then acts.
package nodes

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
)

const (
	maxOpen   = 1000 // Requests that wait or are fulfilled.
	keptEnded = 200

	defaultWait = 30 * time.Minute
	// Connections are polled: often while anything waits, and otherwise now and then.
	busyPoll = 200 * time.Millisecond
	idlePoll = 2 * time.Second
)

// ErrFull means that no more requests are taken.
var ErrFull = fmt.Errorf("%d node requests are open; release some", maxOpen)

// A World is what an engine asks of the fleet, only within its methods that take one.
type World interface {
	Presence(id string) batch.Presence
	// Select returns the accepted minions that a compound target names, in order. The engine does not change them.
	Select(target string) []string
	// HasKey reports whether a key is accepted or pending for an id.
	HasKey(id string) bool
	// NewJID returns a jid that has not been used.
	NewJID() string
	// Awaited returns the waits that must all be over before a loan can end.
	Awaited(loan *Request) []Wait
}

// A Wait is over once any of some waiting requests has been served.
type Wait []string

// A Request is a loan with all that the engine remembers of it.
type Request struct {
	bus.Loan
	// Key makes it safe to repeat.
	Key string `json:"key,omitempty"`
	// Expiry is zero for a step's, which its workflow ends.
	Expiry batch.Duration `json:"expiry,omitempty"`
	// Ended is when it ceased to be open.
	Ended bus.Time `json:"ended,omitzero"`

	Launcher string `json:"launcher,omitempty"`
	// Labels has that of each of its Nodes, and Failures the failed launches of each launcher.
	Labels   map[string]string `json:"labels,omitempty"`
	Failures map[string]int    `json:"failures,omitempty"`
}

// A Delta is what a step has changed or, from [Engine.Snapshot], everything. Nil stands for what is no more.
type Delta struct {
	Requests map[string]*Request `json:"requests,omitempty"`
	Machines map[string]*Machine `json:"machines,omitempty"`
	Tally    *Tally              `json:"tally,omitempty"`
}

// Effects are what a step asks of the caller: store Delta, if it is not nil, and then do the rest.
type Effects struct {
	Delta *Delta
	Runs  []Run
	// Completed are the requests that have been fulfilled or have failed.
	Completed []bus.Loan
	// Expel are the machines whose keys are to be deleted.
	Expel  []string
	WakeAt time.Time
}

// An Engine is not safe for concurrent use.
type Engine struct {
	providers Providers
	requests  map[string]*Request
	machines  map[string]*Machine
	tally     Tally
	// warming says, by provider and label, when to try again to make a machine that nobody waits for.
	warming map[providerLabel]backoff
	// seen has when each launcher was last online, if that was lately.
	seen map[string]time.Time

	delta Delta
	fx    Effects
}

type providerLabel struct{ provider, label string }

// New returns an engine with nothing on record.
func New(providers Providers) *Engine {
	return &Engine{
		providers: providers,
		requests:  map[string]*Request{},
		machines:  map[string]*Machine{},
		warming:   map[providerLabel]backoff{},
		seen:      map[string]time.Time{},
	}
}

// SetProviders replaces the providers, from the next step on.
func (e *Engine) SetProviders(providers Providers) { e.providers = providers }

// Replay applies a stored delta, or a snapshot, to an engine that has not stepped yet.
func (e *Engine) Replay(d Delta) {
	d.upgrade()
	maps.Copy(e.requests, d.Requests)
	maps.DeleteFunc(e.requests, func(_ string, r *Request) bool { return r == nil })
	maps.Copy(e.machines, d.Machines)
	maps.DeleteFunc(e.machines, func(_ string, m *Machine) bool { return m == nil })
	e.tally = *cmp.Or(d.Tally, &e.tally)
}

// upgrade gives a delta of an earlier release what this release would have written.
func (d Delta) upgrade() {
	for _, r := range d.Requests {
		if r != nil {
			r.ReasonCode = r.ReasonCode.Or(r.Reason)
		}
	}
	for _, m := range d.Machines {
		if m != nil {
			m.ReasonCode = m.ReasonCode.Or(m.Reason)
		}
	}
}

// Snapshot returns all that is on record, for the caller to encode at once.
func (e *Engine) Snapshot() Delta { return Delta{e.requests, e.machines, &e.tally} }

func (e *Engine) save(r *Request) { set(&e.delta.Requests, r.ID, r) }

func (e *Engine) saveMachine(m *Machine) { set(&e.delta.Machines, m.ID, m) }

func set[V any](m *map[string]V, key string, value V) {
	if *m == nil {
		*m = map[string]V{}
	}
	(*m)[key] = value
}

// Submit takes a valid request, which has its ID, Requestor, Request and Lineage.
func (e *Engine) Submit(now time.Time, r Request) error {
	if len(e.Open()) >= maxOpen {
		return ErrFull
	}
	r.State = bus.LoanRequested
	r.Requested = stamp(now)
	e.requests[r.ID] = &r
	e.save(&r)
	return nil
}

// Prioritize changes the priority of a request that waits.
func (e *Engine) Prioritize(id string, priority int) {
	if r := e.requests[id]; r != nil && r.State.Waiting() && r.priority() != priority {
		r.Request.Priority = &priority
		e.save(r)
	}
}

func (r *Request) priority() int { return *cmp.Or(r.Request.Priority, new(int)) }

// stamp is as exact as what is stored, so that an event which is emitted again is the same.
func stamp(now time.Time) bus.Time { return bus.Time{Time: now.UTC().Truncate(time.Millisecond)} }

// Release ends a request, if it is open. Machines that it was lent are deleted, and those that were being made for
// it are free.
func (e *Engine) Release(now time.Time, id string, code batch.ReasonCode, reason string) {
	switch r := e.requests[id]; {
	case r == nil:
	case r.State.Waiting():
		e.complete(now, r, bus.LoanCanceled, code, reason)
	case r.State == bus.LoanFulfilled:
		r.State = bus.LoanReleased
		r.Reason = reason
		r.ReasonCode = code
		r.Ended = stamp(now)
		e.save(r)
		for _, id := range r.Nodes {
			if m := e.machines[id]; m != nil {
				e.markForDeletion(now, m, batch.ReasonReleased, "it was given back")
			}
		}
	}
}

// complete ends a request's wait.
func (e *Engine) complete(now time.Time, r *Request, state bus.LoanState, code batch.ReasonCode, reason string) {
	r.State = state
	r.Reason = reason
	r.ReasonCode = code
	r.Completed = stamp(now)
	e.count(r)
	e.save(r)
	if state != bus.LoanFulfilled {
		r.Provider = ""
		r.Nodes = nil
		r.Labels = nil
		r.Ended = r.Completed
	} else if r.Expiry > 0 {
		r.Expires = stamp(now.Add(time.Duration(r.Expiry)))
	}
	if state != bus.LoanCanceled {
		e.fx.Completed = append(e.fx.Completed, r.View())
	}
}

// View returns a copy of what a request's user may see. Machines are its own only once it is fulfilled.
func (r *Request) View() bus.Loan {
	loan := r.Loan
	loan.Nodes = append([]string{}, r.Nodes...)
	loan.DeclinedBy = append([]string{}, r.DeclinedBy...)
	loan.Reasons = maps.Clone(r.Reasons)
	if r.State.Waiting() {
		loan.Nodes = []string{}
	}
	return loan
}

func (r *Request) open() bool { return r.State.Waiting() || r.State == bus.LoanFulfilled }

func (r *Request) deadline() time.Time {
	if r.State.Waiting() {
		return r.Requested.Add(cmp.Or(time.Duration(r.Request.Wait), defaultWait))
	}
	return r.Expires.Time
}

// Open returns the requests that wait or are fulfilled, in the order in which they are served. The caller must not
// change them.
func (e *Engine) Open() (open []*Request) {
	for _, r := range e.requests {
		if r.open() {
			open = append(open, r)
		}
	}
	slices.SortFunc(open, func(a, b *Request) int {
		return cmp.Or(
			cmp.Compare(a.priority(), b.priority()),
			cmp.Compare(a.Request.RelativePriority, b.Request.RelativePriority),
			cmp.Compare(a.ID, b.ID),
		)
	})
	return open
}

// Step decides all that can be.
func (e *Engine) Step(now time.Time, w World) Effects {
	e.expire(now)
	e.checkMachines(now, w)
	e.newRound(now, w).decide()
	e.dropOldRequests(now)

	fx := e.fx
	fx.WakeAt = e.wakeAt(now)
	if delta := e.delta; delta.Requests != nil || delta.Machines != nil {
		fx.Delta = &delta
	}
	e.fx = Effects{}
	e.delta = Delta{}
	return fx
}

// expire fails the requests that have waited too long, and releases the loans whose time is over.
func (e *Engine) expire(now time.Time) {
	for _, r := range e.Open() {
		switch deadline := r.deadline(); {
		case deadline.IsZero() || now.Before(deadline):
		case r.State.Waiting():
			reason := fmt.Sprintf("no provider had the machines within %s", deadline.Sub(r.Requested.Time))
			e.complete(now, r, bus.LoanFailed, batch.ReasonWaitExpired, r.withDeclines(reason))
		default:
			e.Release(now, r.ID, batch.ReasonLoanExpired, "it expired")
		}
	}
}

func (e *Engine) dropOldRequests(now time.Time) {
	ended := e.ended()
	for _, r := range ended[min(keptEnded, len(ended)):] {
		if r.Ended.Equal(stamp(now).Time) {
			continue // Its step has yet to see how it ended.
		}
		delete(e.requests, r.ID)
		set(&e.delta.Requests, r.ID, nil)
	}
}

// ended returns the requests that are over, the newest first.
func (e *Engine) ended() []*Request {
	ended := slices.DeleteFunc(slices.Collect(maps.Values(e.requests)), (*Request).open)
	slices.SortFunc(ended, func(a, b *Request) int {
		return cmp.Or(b.Ended.Compare(a.Ended.Time), cmp.Compare(b.ID, a.ID))
	})
	return ended
}

func (e *Engine) wakeAt(now time.Time) time.Time {
	poll := idlePoll
	hasLaunchers := slices.ContainsFunc(e.providers, func(p bus.Provider) bool { return p.Launchers != "" })
	needed := len(e.machines) > 0 || hasLaunchers
	for _, r := range e.requests {
		needed = needed || r.open()
		if r.State.Waiting() {
			poll = min(poll, busyPoll)
		} else if r.open() && !r.Expires.IsZero() {
			poll = min(poll, r.Expires.Sub(now))
		}
	}
	for _, m := range e.machines {
		if m.State == bus.NodeJoining || m.State == bus.NodeDeleted {
			poll = min(poll, busyPoll)
		}
	}
	if !needed {
		return time.Time{}
	}
	return now.Add(max(poll, time.Millisecond))
}
