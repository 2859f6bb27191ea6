package api

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/core"
	"github.com/brine/brine/orchestrator/internal/core/jobs"
	"github.com/brine/brine/orchestrator/internal/wire"
)

func (s *Server) cancelJob(ctx context.Context, user caller, r bus.CancelRequest) (bus.Record, error) {
	if r.Kill {
		return s.steerCourse(ctx, user, r.JID, "killed", jobs.Course.Kill)
	}
	return s.steerCourse(ctx, user, r.JID, "canceled", jobs.Course.Cancel)
}

func (s *Server) pauseJob(ctx context.Context, user caller, r bus.JobRequest) (bus.Record, error) {
	return s.steerCourse(ctx, user, r.JID, "paused", jobs.Course.Pause)
}

func (s *Server) resizeJob(ctx context.Context, user caller, r bus.ResizeRequest) (bus.Record, error) {
	if r.Batch == "" {
		return bus.Record{}, wire.Invalid(errors.New("batch: no window is given; write one, like 10 or 25%"))
	}
	return s.steer(ctx, user, r.JID, "resized to "+string(r.Batch), func(now time.Time, board *jobs.Board) error { return board.Resize(now, r.JID, r.Batch) })
}

func (s *Server) resumeJob(ctx context.Context, user caller, r bus.ResumeRequest) (bus.Record, error) {
	if len(r.RequestID) > 200 {
		return bus.Record{}, wire.Invalid(errors.New("request_id: longer than 200 bytes; shorten it"))
	}
	return s.steer(ctx, user, r.JID, "resumed", func(now time.Time, board *jobs.Board) error { return board.Resume(now, r) })
}

func (s *Server) prioritizeJob(ctx context.Context, user caller, r bus.PriorityRequest) (bus.Record, error) {
	if r.Priority == nil {
		return bus.Record{}, wire.Invalid(fmt.Errorf("priority: none is given; write one from %d to %d", batch.FirstPriority, batch.LastPriority))
	}
	if err := batch.CheckPriority(*r.Priority); err != nil {
		return bus.Record{}, wire.Invalid(err)
	}
	return s.steer(ctx, user, r.JID, fmt.Sprint("given priority ", *r.Priority), func(now time.Time, board *jobs.Board) error {
		return board.Prioritize(now, r.JID, *r.Priority, "set by "+user.Name)
	})
}

// steerCourse steers by a method of the job's course, which is given the reason and reports whether it was in time.
func (s *Server) steerCourse(ctx context.Context, user caller, jid, done string, steer func(jobs.Course, time.Time, string) bool) (bus.Record, error) {
	return s.steer(ctx, user, jid, done, func(now time.Time, board *jobs.Board) error {
		return board.Steer(jid, func(c jobs.Course) bool { return steer(c, now, done+" by "+user.Name) })
	})
}

// steer changes a job's course, and returns its summary.
func (s *Server) steer(ctx context.Context, user caller, jid, done string, steer func(time.Time, *jobs.Board) error) (bus.Record, error) {
	if err := s.Loop.Do(ctx, func(now time.Time, st *core.Core) error {
		err := steer(now, st.Board)
		if err == nil {
			user.did(now, st, bus.AuditEntry{JID: jid, Detail: done})
		}
		return err
	}); err != nil {
		return bus.Record{}, err
	}
	s.Log.Info().Str("jid", jid).Str("user", user.Name).Msg("job " + done)
	return s.summary(ctx, jid)
}
