package api

import (
	"context"
	"slices"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/batch/target"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/fleet"
	"github.com/brine/brine/orchestrator/internal/state"
)

func (s *Server) resolve(ctx context.Context, r bus.MatchRequest) (members fleet.Members, ids, notices []string, err error) {
	t, err := target.Parse(r.Target.String(), target.Options{Type: r.TargetType, Delimiter: r.Delimiter, Nodegroups: s.Nodegroups})
	if err != nil {
		return nil, nil, nil, invalid(err)
	}
	var snapshot fleet.Members
	if err := s.Loop.Peek(ctx, func(_ time.Time, st *state.State) error {
		snapshot = st.Fleet.Members()
		return nil
	}); err != nil {
		return nil, nil, nil, err
	}
	matching, cancel := context.WithTimeout(ctx, requestTime/2)
	defer cancel()
	if ids, notices, err = snapshot.Resolve(matching, t); err != nil && ctx.Err() == nil {
		err = invalid(err)
	}
	return snapshot, ids, notices, err
}

// matching returns the members that a target names, in order of id.
func (s *Server) matching(ctx context.Context, user caller, r bus.MatchRequest) (found []*fleet.Member, notices []string, err error) {
	members, ids, notices, err := s.resolve(ctx, r)
	slices.SortFunc(ids, batch.CompareIDs)
	for _, id := range ids {
		if member := members.Find(id); member != nil && user.SeesMinion(id) {
			found = append(found, member)
		}
	}
	if user.Restricted() { // They name other minions.
		notices = nil
	}
	return found, notices, err
}

func (s *Server) match(ctx context.Context, user caller, r bus.MatchRequest) (bus.Page[string], error) {
	members, notices, err := s.matching(ctx, user, r)
	ids := make([]string, len(members))
	for i, member := range members {
		ids[i] = member.ID
	}
	page := pageByID(ids, r.Cursor, func(id string) string { return id })
	page.Notices = notices
	return page, err
}
