package api

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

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
	used, sizes := budget(1), map[string]int{}
	for at, err := range s.replay(ctx, r.JID, position{}) {
		var changed []string
		if err == nil {
			changed, err = record.Apply(at.event)
		}
		if err != nil {
			return record, err
		}
		for _, id := range changed {
			was := sizes[id]
			if sizes[id] = returnsSize(record.Minions[id]); !used.takes(sizes[id] - was) {
				return s.withoutMinions(ctx, r.JID)
			}
		}
	}
	if used = 1; !used.admits(record) {
		return s.withoutMinions(ctx, r.JID)
	}
	return record, nil
}

func returnsSize(m *bus.MinionRecord) (size int) {
	all := []*bus.Returned{m.Returned, m.Late}
	for _, call := range slices.Concat(m.Calls, m.OnFailure) {
		all = append(all, call.Returned)
	}
	for _, r := range all {
		if r != nil {
			size += len(r.Return)
		}
	}
	return size
}

func (s *Server) withoutMinions(ctx context.Context, jid string) (bus.Record, error) {
	record, err := s.summary(ctx, jid)
	record.Truncated = []string{"minions"}
	return record, err
}
