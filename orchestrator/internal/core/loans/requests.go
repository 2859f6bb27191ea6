package loans

import (
	"bytes"
	"cmp"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/core/loans/nodes"
	"github.com/brine/brine/orchestrator/internal/joblog"
	"github.com/brine/brine/orchestrator/internal/wire"
)

// The node requests that people make.

const defaultExpiry = batch.Duration(4 * time.Hour)

// Request takes a person's valid node request. A repeated one gives the earlier request, for as long as that is kept.
func (l *Loans) Request(now time.Time, user string, asked bus.LoanRequest) (bus.Loan, error) {
	request := nodes.Request{
		Loan:   bus.Loan{Requestor: user, Request: asked.Nodes},
		Expiry: cmp.Or(asked.Expiry, defaultExpiry),
	}
	if asked.RequestID != "" {
		request.Key = joblog.RequestOf(user, asked.RequestID, nil).ID
	}
	if earlier := l.engine.Repeated(request.Key); earlier != nil {
		return repeat(earlier, request)
	}
	for request.ID == "" || l.engine.Request(request.ID) != nil { // The clock may have gone back.
		request.ID = l.parts.Jobs.NextJID(now)
	}
	if err := l.engine.Submit(now, request); err != nil {
		return bus.Loan{}, wire.Refuse(bus.CodeUnavailable, "%v", err)
	}
	l.hasNews = true
	return l.Get(request.ID)
}

func repeat(earlier *nodes.Request, again nodes.Request) (bus.Loan, error) {
	sameNodes := bytes.Equal(wire.Encode(earlier.Request), wire.Encode(again.Request))
	if !sameNodes || earlier.Expiry != again.Expiry {
		const text = "this request id was used for request %s, which differs; choose a new one"
		return bus.Loan{}, wire.Refuse(bus.CodeInvalid, text, earlier.ID)
	}
	return earlier.View(), nil
}

// Get returns the node request that has an id, or that holds the node with that id.
func (l *Loans) Get(id string) (bus.Loan, error) {
	request := l.engine.Find(id)
	if request == nil {
		const text = "there is no node request or lent node %.80q; `brine nodes list` shows them"
		return bus.Loan{}, wire.Refuse(bus.CodeNotFound, text, id)
	}
	return request.View(), nil
}

// Release ends a person's loan or request. A request that has ended stays as it is.
func (l *Loans) Release(now time.Time, user string, r bus.ReleaseRequest) (bus.Loan, error) {
	l.hasNews = true
	if r.Forget {
		return l.forget(now, r.ID)
	}
	loan, err := l.Get(r.ID)
	if err != nil {
		return loan, err
	}
	if loan.Parent != "" && (loan.State.Waiting() || loan.State == bus.LoanFulfilled) {
		const text = "request %s is that of step %s, which gives its nodes back itself; `brine jobs cancel %s` ends it"
		return loan, wire.Refuse(bus.CodeInvalid, text, loan.ID, loan.Step, loan.Parent)
	}
	l.engine.Release(now, loan.ID, batch.ReasonReleased, "released by "+user)
	return l.Get(loan.ID)
}

// forget gives up on deleting a machine.
func (l *Loans) forget(now time.Time, node string) (bus.Loan, error) {
	if !l.engine.Forget(now, node) {
		const text = "no node %.80q is being deleted; `brine nodes list` shows them"
		return bus.Loan{}, wire.Refuse(bus.CodeNotFound, text, node)
	}
	return bus.Loan{State: bus.LoanReleased, Nodes: []string{node}, DeclinedBy: []string{}}, nil
}

// List returns the node requests and the machines.
func (l *Loans) List() bus.NodesReply { return l.engine.List() }

// Providers returns how the providers stand.
func (l *Loans) Providers(now time.Time) bus.ProvidersReply {
	return l.engine.Providers(now, l.world(now))
}
