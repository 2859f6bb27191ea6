package api

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/core"
	"github.com/brine/brine/orchestrator/internal/wire"
)

// nodeAPI has the verbs of borrowed machines.
type nodeAPI struct{ *Options }

func (a nodeAPI) verbs() verbs {
	return verbs{
		bus.VerbNodesRequest:   handle(operate, a.request),
		bus.VerbNodesShow:      handle(anyRole, a.show),
		bus.VerbNodesRelease:   handle(operate, a.release),
		bus.VerbNodesList:      handle(anyRole, a.list),
		bus.VerbNodesProviders: handle(readAll, a.providers),
	}
}

func (a nodeAPI) request(ctx context.Context, by core.Caller, r bus.LoanRequest) (bus.Loan, error) {
	if err := cmp.Or(r.Validate(), a.Submit.Catalog().CheckNodes(r.Nodes)); err != nil {
		return bus.Loan{}, wire.Invalid(err)
	}
	ids, err := a.Submit.Candidates(ctx, r.Nodes)
	if err := cmp.Or(err, by.May(bus.VerbNodesRequest, ids)); err != nil {
		return bus.Loan{}, err
	}
	return core.Once(ctx, a.Loop, by, func(now time.Time, c *core.Core) (bus.Loan, error) {
		loan, err := c.Loans.Request(now, by.Name, r)
		if err == nil {
			c.Audit(now, by, bus.AuditEntry{Name: loan.ID, Detail: r.String()})
		}
		return loan, err
	})
}

func ownLoan(c *core.Core, by core.Caller, id string) (bus.Loan, error) {
	loan, err := c.Loans.Get(id)
	if err == nil && !by.Sees(loan.Requestor) {
		return bus.Loan{}, by.Forbid("see or release %s, which is another user's", id)
	}
	return loan, err
}

func (a nodeAPI) show(ctx context.Context, by core.Caller, r bus.IDRequest) (bus.Loan, error) {
	return core.Ask(ctx, a.Loop, func(_ time.Time, c *core.Core) (bus.Loan, error) { return ownLoan(c, by, r.ID) })
}

func (a nodeAPI) release(ctx context.Context, by core.Caller, r bus.ReleaseRequest) (bus.Loan, error) {
	if r.Forget && by.Restricted() {
		return bus.Loan{}, by.Forbid("have a node forgotten")
	}
	entry := bus.AuditEntry{Name: r.ID}
	if r.Forget {
		entry.Detail = "forgotten"
	}
	return core.Once(ctx, a.Loop, by, func(now time.Time, c *core.Core) (bus.Loan, error) {
		if _, err := ownLoan(c, by, r.ID); err != nil && !r.Forget {
			return bus.Loan{}, err
		}
		loan, err := c.Loans.Release(now, by.Name, r)
		if err == nil {
			c.Audit(now, by, entry)
		}
		return loan, err
	})
}

func (a nodeAPI) list(ctx context.Context, by core.Caller, _ struct{}) (bus.NodesReply, error) {
	list, err := core.Get(ctx, a.Loop, func(c *core.Core) bus.NodesReply { return c.Loans.List() })
	if by.Restricted() {
		list.Requests = slices.DeleteFunc(list.Requests, func(l bus.Loan) bool { return !by.Sees(l.Requestor) })
		list.Nodes = slices.DeleteFunc(list.Nodes, func(n bus.Node) bool {
			return !slices.ContainsFunc(list.Requests, func(l bus.Loan) bool { return l.ID == n.Holder })
		})
	}
	var used budget
	list.Nodes = fitting(&used, "nodes", list.Nodes, &list.Notices)
	list.Requests = fitting(&used, "requests", list.Requests, &list.Notices)
	return list, err
}

func (a nodeAPI) providers(ctx context.Context, _ core.Caller, _ struct{}) (bus.ProvidersReply, error) {
	return core.Ask(ctx, a.Loop, func(now time.Time, c *core.Core) (bus.ProvidersReply, error) {
		return c.Loans.Providers(now), nil
	})
}
