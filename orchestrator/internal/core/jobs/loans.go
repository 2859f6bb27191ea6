package jobs

import (
	"bytes"
	"cmp"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/core/loans/nodes"
	"github.com/brine/brine/orchestrator/internal/wire"
)

const defaultExpiry = batch.Duration(4 * time.Hour)

// Borrow takes a person's valid node request. A repeated one gives the earlier request, for as long as that is kept.
func (b *Board) Borrow(now time.Time, user string, asked bus.LoanRequest) (bus.Loan, error) {
	r := nodes.Request{Loan: bus.Loan{Requestor: user, Request: asked.Nodes}, Expiry: cmp.Or(asked.Expiry, defaultExpiry)}
	if asked.RequestID != "" {
		r.Key = RequestOf(user, asked.RequestID, nil).id
	}
	if earlier := b.nodes.Repeated(r.Key); earlier != nil && (!bytes.Equal(wire.Encode(earlier.Request), wire.Encode(r.Request)) || earlier.Expiry != r.Expiry) {
		return bus.Loan{}, wire.Refuse(bus.CodeInvalid, "this request id was used for request %s, which differs; choose a new one", earlier.ID)
	} else if earlier != nil {
		return earlier.View(), nil
	}
	for r.ID = b.nextJID(now); b.nodes.Request(r.ID) != nil; { // The clock may have gone back.
		r.ID = b.nextJID(now)
	}
	if err := b.nodes.Submit(now, r); err != nil {
		return bus.Loan{}, wire.Refuse(bus.CodeUnavailable, "%v", err)
	}
	b.nodesDue = true
	return b.Loan(r.ID)
}

// Loan returns the node request that has an id, or that holds the node with it.
func (b *Board) Loan(id string) (bus.Loan, error) {
	if r := b.nodes.Find(id); r != nil {
		return r.View(), nil
	}
	return bus.Loan{}, wire.Refuse(bus.CodeNotFound, "there is no node request or lent node %.80q; `brine nodes list` shows them", id)
}

// Release ends a person's loan or request. One that has ended stays as it is.
func (b *Board) Release(now time.Time, user string, r bus.ReleaseRequest) (bus.Loan, error) {
	if b.nodesDue = true; r.Forget && !b.nodes.Forget(now, r.ID) {
		return bus.Loan{}, wire.Refuse(bus.CodeNotFound, "no node %.80q is being deleted; `brine nodes list` shows them", r.ID)
	} else if r.Forget {
		return bus.Loan{State: bus.LoanReleased, Nodes: []string{r.ID}, DeclinedBy: []string{}}, nil
	}
	loan, err := b.Loan(r.ID)
	if err != nil {
		return loan, err
	}
	if loan.Parent != "" && (loan.State.Waiting() || loan.State == bus.LoanFulfilled) {
		return loan, wire.Refuse(bus.CodeInvalid, "request %s is that of step %s, which gives its nodes back itself; `brine jobs cancel %s` ends it", loan.ID, loan.Step, loan.Parent)
	}
	b.nodes.Release(now, loan.ID, "released by "+user)
	return b.Loan(loan.ID)
}

// Nodes returns the node requests and the machines.
func (b *Board) Nodes() bus.NodesReply { return b.nodes.List() }

// Providers returns how the providers stand.
func (b *Board) Providers(now time.Time) bus.ProvidersReply {
	return b.nodes.Providers(now, b.world(now))
}
