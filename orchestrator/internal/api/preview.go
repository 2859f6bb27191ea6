package api

import (
	"context"
	"slices"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/core"
	"github.com/brine/brine/orchestrator/internal/wire"
)

func (s *Server) preview(ctx context.Context, user caller, r bus.PlanRequest) (reply bus.PlanReply, err error) {
	r.SecretValues = nil
	submission, err := s.plan(ctx, user, r.Spec)
	if err != nil {
		return reply, err
	}
	if err := s.Files.Check(r.Spec, submission.Plan); err != nil {
		return reply, wire.Invalid(err)
	}
	if _, err := s.formatFor(ctx, submission); err != nil {
		return reply, err
	}
	var census func() map[string]bool
	if err := s.Loop.Peek(ctx, func(_ time.Time, st *core.Core) error {
		census = st.Fleet.Census()
		return nil
	}); err != nil {
		return reply, err
	}
	up := census()
	preview := submission.Plan.Preview(func(id string) bool { return up[id] })
	var minions []bus.PlannedMinion
	for round, ids := range preview.Rounds {
		for _, id := range ids {
			place := len(minions) + 1
			stage, _ := slices.BinarySearch(preview.Stages, place)
			minions = append(minions, bus.PlannedMinion{ID: id, Up: true, Place: place, Stage: stage + 1, Round: round + 1})
		}
	}
	for _, id := range slices.Concat(preview.Down, preview.Skipped) {
		minions = append(minions, bus.PlannedMinion{ID: id, Up: up[id]})
	}
	slices.SortFunc(minions, func(a, b bus.PlannedMinion) int { return batch.CompareIDs(a.ID, b.ID) })
	reply = bus.PlanReply{Window: preview.Window, Stages: preview.Stages, Stop: preview.Stop}
	reply.Page = pageByID(minions, r.Cursor, func(m bus.PlannedMinion) string { return m.ID })
	reply.Notices = submission.Notices
	return reply, nil
}
