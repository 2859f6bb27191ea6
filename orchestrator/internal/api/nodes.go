package api

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/core"
	"github.com/brine/brine/orchestrator/internal/wire"
)

// candidates returns the minions that could serve a request.
func (s *Server) candidates(ctx context.Context, wanted batch.Nodes) ([]string, error) {
	return ask(ctx, s.Loop, func(_ time.Time, st *core.Core) ([]string, error) {
		return s.Providers.Candidates(wanted, st.Fleet.Select), nil
	})
}

func (s *Server) requestNodes(ctx context.Context, user caller, r bus.LoanRequest) (bus.Loan, error) {
	if err := cmp.Or(r.Validate(), s.Providers.Check(r.Nodes, s.Nodegroups)); err != nil {
		return bus.Loan{}, wire.Invalid(err)
	}
	ids, err := s.candidates(ctx, r.Nodes)
	if err := cmp.Or(err, user.May(bus.VerbNodesRequest, ids)); err != nil {
		return bus.Loan{}, err
	}
	return ask(ctx, s.Loop, func(now time.Time, st *core.Core) (bus.Loan, error) {
		loan, err := st.Board.Borrow(now, user.Name, r)
		if err == nil {
			user.did(now, st, bus.AuditEntry{Name: loan.ID, Detail: r.String()})
		}
		return loan, err
	})
}

func loanOf(st *core.Core, user caller, id string) (bus.Loan, error) {
	loan, err := st.Board.Loan(id)
	if err == nil && !user.Sees(loan.Requestor) {
		return bus.Loan{}, user.Forbid("see or release %s, which is another user's", id)
	}
	return loan, err
}

func (s *Server) showLoan(ctx context.Context, user caller, r bus.IDRequest) (bus.Loan, error) {
	return ask(ctx, s.Loop, func(_ time.Time, st *core.Core) (bus.Loan, error) { return loanOf(st, user, r.ID) })
}

func (s *Server) releaseNodes(ctx context.Context, user caller, r bus.ReleaseRequest) (bus.Loan, error) {
	if r.Forget && user.Restricted() {
		return bus.Loan{}, user.Forbid("have a node forgotten")
	}
	return ask(ctx, s.Loop, func(now time.Time, st *core.Core) (bus.Loan, error) {
		if _, err := loanOf(st, user, r.ID); err != nil && !r.Forget {
			return bus.Loan{}, err
		}
		loan, err := st.Board.Release(now, user.Name, r)
		if err == nil {
			user.did(now, st, bus.AuditEntry{Name: r.ID, Detail: map[bool]string{true: "forgotten"}[r.Forget]})
		}
		return loan, err
	})
}

func (s *Server) listNodes(ctx context.Context, user caller, _ struct{}) (bus.NodesReply, error) {
	list, err := ask(ctx, s.Loop, func(_ time.Time, st *core.Core) (bus.NodesReply, error) { return st.Board.Nodes(), nil })
	if user.Restricted() {
		list.Requests = slices.DeleteFunc(list.Requests, func(l bus.Loan) bool { return !user.Sees(l.Requestor) })
		list.Nodes = slices.DeleteFunc(list.Nodes, func(n bus.Node) bool {
			return !slices.ContainsFunc(list.Requests, func(l bus.Loan) bool { return l.ID == n.Holder })
		})
	}
	var used budget
	list.Nodes = fitting(&used, "nodes", list.Nodes, &list.Notices)
	list.Requests = fitting(&used, "requests", list.Requests, &list.Notices)
	return list, err
}

func (s *Server) listProviders(ctx context.Context, _ caller, _ struct{}) (bus.ProvidersReply, error) {
	return ask(ctx, s.Loop, func(now time.Time, st *core.Core) (bus.ProvidersReply, error) { return st.Board.Providers(now), nil })
}
