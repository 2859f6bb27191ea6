package api

import (
	"context"
	"time"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/core"
)

const queuePage = 2500

func (s *Server) listQueue(ctx context.Context, user caller, r bus.PageRequest) (bus.QueueReply, error) {
	var whole bus.QueueState
	var jobs []bus.QueuedJob
	var cursors []string
	if err := s.Loop.Do(ctx, func(_ time.Time, st *core.Core) error {
		whole = st.Board.QueueState()
		jobs, cursors = st.Board.Queue(r.Cursor, queuePage+1)
		return nil
	}); err != nil {
		return bus.QueueReply{}, err
	}
	reply := bus.QueueReply{QueueState: whole, Page: bus.Page[bus.QueuedJob]{Items: []bus.QueuedJob{}}}
	var used budget
	for i, job := range jobs {
		if i == queuePage || !used.admits(job) {
			reply.Next = cursors[i-1]
			break
		}
		if user.Sees(job.User) {
			reply.Items = append(reply.Items, job)
		}
	}
	return reply, nil
}

func (s *Server) listLocks(ctx context.Context, _ caller, r bus.PageRequest) (page bus.Page[*bus.LockState], err error) {
	locks, err := ask(ctx, s.Loop, func(_ time.Time, st *core.Core) ([]*bus.LockState, error) { return st.Board.Locks(), nil })
	return pageByID(locks, r.Cursor, func(l *bus.LockState) string { return l.Name }), err
}

func (s *Server) queueState(ctx context.Context, _ caller, _ struct{}) (bus.QueueState, error) {
	return ask(ctx, s.Loop, func(_ time.Time, st *core.Core) (bus.QueueState, error) { return st.Board.QueueState(), nil })
}

func (s *Server) drain(on bool) func(context.Context, caller, struct{}) (bus.QueueState, error) {
	return func(ctx context.Context, user caller, _ struct{}) (bus.QueueState, error) {
		whole, err := ask(ctx, s.Loop, func(now time.Time, st *core.Core) (bus.QueueState, error) {
			st.Board.Drain(now, user.Name, on)
			user.did(now, st, bus.AuditEntry{})
			return st.Board.QueueState(), nil
		})
		if err == nil {
			s.Log.Info().Str("user", user.Name).Bool("drained", on).Msg("queue changed")
		}
		return whole, err
	}
}
