package api

import (
	"context"
	"time"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/core"
)

const queuePage = 2500

// queueAPI has the verbs of the queue as a whole.
type queueAPI struct{ *Options }

func (a queueAPI) verbs() verbs {
	return verbs{
		bus.VerbQueueList:    handle(anyRole, a.list),
		bus.VerbQueueState:   handle(anyRole, a.state),
		bus.VerbQueueLocks:   handle(readAll, a.locks),
		bus.VerbQueueDrain:   handle(administer, a.drain(true)),
		bus.VerbQueueUndrain: handle(administer, a.drain(false)),
	}
}

func (a queueAPI) list(ctx context.Context, by core.Caller, r bus.PageRequest) (bus.QueueReply, error) {
	var state bus.QueueState
	var queued []bus.QueuedJob
	var cursors []string
	var awaiting map[string]bool
	err := a.Loop.Do(ctx, func(_ time.Time, c *core.Core) error {
		state = c.Queue.State()
		queued, cursors = c.Queue.List(r.Cursor, queuePage+1)
		for i, job := range queued {
			if job.Policy != "" {
				queued[i].HeldBy = c.Policies.RoomHolders(job.JID)
			}
		}
		awaiting = awaitingApprover(c, by)
		return nil
	})
	if err != nil {
		return bus.QueueReply{}, err
	}
	reply := bus.QueueReply{QueueState: state, Page: bus.Page[bus.QueuedJob]{Items: []bus.QueuedJob{}}}
	var used budget
	for i, job := range queued {
		if i == queuePage || !used.admits(job) {
			reply.Next = cursors[i-1]
			break
		}
		if by.Sees(job.User) || awaiting[job.JID] {
			reply.Items = append(reply.Items, job)
		}
	}
	return reply, nil
}

func (a queueAPI) locks(ctx context.Context, _ core.Caller, r bus.PageRequest) (bus.Page[*bus.LockState], error) {
	locks, err := core.Get(ctx, a.Loop, func(c *core.Core) []*bus.LockState { return c.Queue.Locks() })
	return pageByID(locks, r.Cursor, func(l *bus.LockState) string { return l.Name }), err
}

func (a queueAPI) state(ctx context.Context, _ core.Caller, _ struct{}) (bus.QueueState, error) {
	return core.Get(ctx, a.Loop, func(c *core.Core) bus.QueueState { return c.Queue.State() })
}

func (a queueAPI) drain(on bool) handler[struct{}, bus.QueueState] {
	return func(ctx context.Context, by core.Caller, _ struct{}) (bus.QueueState, error) {
		state, err := core.Once(ctx, a.Loop, by, func(now time.Time, c *core.Core) (bus.QueueState, error) {
			c.Queue.Drain(now, by.Name, on)
			c.Audit(now, by, bus.AuditEntry{})
			return c.Queue.State(), nil
		})
		if err == nil {
			a.Log.Info().Str("user", by.Name).Bool("drained", on).Msg("queue changed")
		}
		return state, err
	}
}
