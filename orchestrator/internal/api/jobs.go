package api

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/jobs"
	"github.com/brine/brine/orchestrator/internal/journal"
	"github.com/brine/brine/orchestrator/internal/state"
)

const defaultLimit, maxLimit = 100, 1000

func (s *Server) listJobs(ctx context.Context, _ string, r bus.ListRequest) (page bus.Page[bus.Record], err error) {
	if r.Limit < 0 {
		return page, invalid(errors.New("limit: it cannot be negative; leave it out"))
	}
	limit := min(cmp.Or(r.Limit, defaultLimit), maxLimit)
	var records []bus.Record
	if err := s.Loop.Do(ctx, func(_ time.Time, st *state.State) error {
		for _, jid := range st.Board.List(r, limit+1) {
			record, _ := st.Board.Summary(jid)
			records = append(records, record)
		}
		return nil
	}); err != nil {
		return page, err
	}
	page.Items = []bus.Record{}
	var used budget
	for i, record := range records {
		if err := s.complete(ctx, &record); errors.Is(err, journal.ErrNotFound) {
			continue // Retention has just taken it.
		} else if err != nil {
			return page, err
		}
		if i == limit || !used.admits(record) {
			page.Next = records[i-1].JID
			break
		}
		page.Items = append(page.Items, record)
	}
	return page, nil
}

// complete reads the summary of a job that the board had no more than a jid for.
func (s *Server) complete(ctx context.Context, record *bus.Record) error {
	if record.Status != "" {
		return nil
	}
	data, err := s.Journal.Last(ctx, jobs.EndSubject(record.JID))
	if err != nil {
		return err
	}
	return bus.Decode(data, record)
}

func (s *Server) summary(ctx context.Context, jid string) (bus.Record, error) {
	var record bus.Record
	if err := s.Loop.Do(ctx, func(_ time.Time, st *state.State) error {
		record, _ = st.Board.Summary(jid)
		return nil
	}); err != nil {
		return bus.Record{}, err
	}
	return record, s.complete(ctx, &record)
}

// showJob adds the job's events up for as long as the sum can fit in a reply.
func (s *Server) showJob(ctx context.Context, _ string, r bus.JobRequest) (bus.Record, error) {
	var record bus.Record
	var used budget
	for at, err := range s.replay(ctx, r.JID, position{}) {
		var changed []string
		if err == nil {
			changed, err = record.Apply(at.event)
		}
		if err != nil {
			return record, err
		}
		for _, id := range changed {
			if m := record.Minions[id]; (m.Returned != nil || m.Late != nil) && !used.admits(m) {
				return s.withoutMinions(ctx, r.JID)
			}
		}
	}
	if used = 1; !used.admits(record) {
		return s.withoutMinions(ctx, r.JID)
	}
	return record, nil
}

func (s *Server) withoutMinions(ctx context.Context, jid string) (bus.Record, error) {
	record, err := s.summary(ctx, jid)
	record.Truncated = []string{"minions"}
	return record, err
}

// steerJob answers a verb that changes a job's course.
func (s *Server) steerJob(done string, steer func(w *batch.Window, now time.Time, reason string) bool) handler {
	return handle(func(ctx context.Context, user string, r bus.JobRequest) (bus.Record, error) {
		if err := s.Loop.Do(ctx, func(now time.Time, st *state.State) error {
			return st.Board.Steer(r.JID, func(w *batch.Window) bool { return steer(w, now, done+" by "+user) })
		}); err != nil {
			return bus.Record{}, err
		}
		s.Log.Info().Str("jid", r.JID).Str("user", user).Msg("job " + done)
		return s.summary(ctx, r.JID)
	})
}

func resume(w *batch.Window, now time.Time, _ string) bool { return w.Resume(now) }
