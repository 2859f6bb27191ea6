package api

import (
	"cmp"
	"context"
	"time"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/state"
)

func (s *Server) requestNodes(ctx context.Context, user string, r bus.LoanRequest) (bus.Loan, error) {
	if err := cmp.Or(r.Validate(), s.Providers.Check(r.Nodes)); err != nil {
		return bus.Loan{}, invalid(err)
	}
	loan, err := ask(ctx, s.Loop, func(now time.Time, st *state.State) (bus.Loan, error) { return st.Board.Borrow(now, user, r) })
	if err == nil {
		s.Log.Info().Str("id", loan.ID).Str("user", user).Stringer("nodes", r.Nodes).Msg("nodes requested")
	}
	return loan, err
}

func (s *Server) showLoan(ctx context.Context, _ string, r bus.IDRequest) (bus.Loan, error) {
	return ask(ctx, s.Loop, func(_ time.Time, st *state.State) (bus.Loan, error) { return st.Board.Loan(r.ID) })
}

func (s *Server) releaseNodes(ctx context.Context, user string, r bus.ReleaseRequest) (bus.Loan, error) {
	loan, err := ask(ctx, s.Loop, func(now time.Time, st *state.State) (bus.Loan, error) { return st.Board.Release(now, user, r) })
	if err == nil {
		s.Log.Info().Str("id", r.ID).Str("user", user).Bool("forgotten", r.Forget).Msg("nodes released")
	}
	return loan, err
}

func (s *Server) listNodes(ctx context.Context, _ string, _ struct{}) (bus.NodesReply, error) {
	list, err := ask(ctx, s.Loop, func(_ time.Time, st *state.State) (bus.NodesReply, error) { return st.Board.Nodes(), nil })
	var used budget
	list.Nodes = fitting(&used, "nodes", list.Nodes, &list.Notices)
	list.Requests = fitting(&used, "requests", list.Requests, &list.Notices)
	return list, err
}

func (s *Server) listProviders(ctx context.Context, _ string, _ struct{}) (bus.ProvidersReply, error) {
	return ask(ctx, s.Loop, func(now time.Time, st *state.State) (bus.ProvidersReply, error) { return st.Board.Providers(now), nil })
}
