package api

import (
	"context"
	"slices"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/core"
	"github.com/brine/brine/orchestrator/internal/core/jobs"
)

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
	if err := s.Loop.Do(ctx, func(_ time.Time, st *core.Core) error {
		record, _ = st.Board.Summary(jid)
		return nil
	}); err != nil {
		return bus.Record{}, err
	}
	return record, s.complete(ctx, &record)
}

// showJob adds the job's events up for as long as the sum can fit in a reply.
func (s *Server) showJob(ctx context.Context, _ caller, r bus.JobRequest) (bus.Record, error) {
	var record bus.Record
	submission, err := s.submission(ctx, r.JID)
	if err != nil {
		return record, err
	}
	used, sizes := budget(1), map[string]int{}
	if !used.takes(targetsSize(submission.Plan)) {
		return s.withoutMinions(ctx, r.JID)
	}
	for at, err := range s.replay(ctx, &submission, position{}) {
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

// targetsSize is the least that a plan's targets take of its job's record, whatever becomes of them.
func targetsSize(plan batch.Plan) (size int) {
	if plan.Subset > 0 { // Those that are not chosen leave the record.
		return 0
	}
	for _, id := range plan.Targets {
		size += len(id) + len(`"":{"outcome":"ok"}`)
	}
	return size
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
	if record.Truncated = []string{"minions"}; record.Flow != nil {
		record.Truncated = []string{"steps"}
	}
	return record, err
}
