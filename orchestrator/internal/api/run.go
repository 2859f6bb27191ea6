package api

import (
	"context"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/batch/target"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/fleet"
	"github.com/brine/brine/orchestrator/internal/jobs"
	"github.com/brine/brine/orchestrator/internal/state"
	"github.com/brine/brine/orchestrator/internal/turn"
)

func (s *Server) run(ctx context.Context, user string, spec batch.Spec) (reply bus.RunReply, err error) {
	if err := spec.Validate(); err != nil {
		return reply, invalid(err)
	}
	if len(turn.Encode(spec)) > bus.MaxRequest { // Aliases or escapes have made it grow.
		return reply, tooLarge()
	}
	// A repeat is answered whatever its target matches by now.
	submission, refusal := s.plan(ctx, user, spec)
	if err := s.Room(); err != nil && refusal == nil {
		refusal = turn.Refuse(bus.CodeUnavailable, "no new jobs are taken: %v", err)
	}
	var jid string
	repeated := false
	err = s.Loop.Do(ctx, func(now time.Time, st *state.State) (err error) {
		if jid, err = st.Board.Repeated(user, spec); jid != "" || err != nil {
			repeated = true
			return err
		}
		if refusal != nil {
			return refusal
		}
		jid, err = st.Board.Submit(now, submission)
		return err
	})
	if err == nil && repeated {
		submission, err = jobs.ReadSubmission(ctx, s.Journal, jid)
	}
	if err != nil {
		return reply, err
	}
	reply = bus.RunReply{JID: jid, Minions: submission.Plan.Targets, Count: len(submission.Plan.Targets), Notices: submission.Notices}
	if len(turn.Encode(reply.Minions)) > jobs.MaxData {
		reply.Minions, reply.Truncated = nil, []string{"minions"}
	}
	if !repeated {
		s.Log.Info().Str("jid", jid).Str("user", user).Str("fun", spec.Fun).Int("targets", reply.Count).Msg("job accepted")
	}
	return reply, nil
}

func (s *Server) plan(ctx context.Context, user string, spec batch.Spec) (jobs.Submission, error) {
	members, ids, notices, err := s.resolve(ctx, bus.MatchRequest{Target: spec.Target, TargetType: spec.TargetType, Delimiter: spec.Delimiter})
	if err == nil && len(ids) == 0 {
		err = turn.Refuse(bus.CodeNoMatch, "no minion matches %.80q; `brine minions` lists those that are accepted%s",
			spec.Target, strings.Join(append([]string{""}, notices...), "; "))
	}
	if err != nil {
		return jobs.Submission{}, err
	}
	spec.Reorder(ids, members.Grains, rand.New(rand.NewPCG(rand.Uint64(), rand.Uint64())))
	plan, notice := spec.Plan(ids, s.Defaults, s.Threshold)
	if notice != "" {
		notices = append(notices, notice)
	}
	return jobs.Submission{User: user, Spec: spec, Plan: plan, Notices: notices}, nil
}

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
func (s *Server) matching(ctx context.Context, r bus.MatchRequest) (found []*fleet.Member, notices []string, err error) {
	members, ids, notices, err := s.resolve(ctx, r)
	slices.SortFunc(ids, batch.CompareIDs)
	for _, id := range ids {
		if member := members.Find(id); member != nil {
			found = append(found, member)
		}
	}
	return found, notices, err
}

func (s *Server) match(ctx context.Context, _ string, r bus.MatchRequest) (bus.Page[string], error) {
	members, notices, err := s.matching(ctx, r)
	ids := make([]string, len(members))
	for i, member := range members {
		ids[i] = member.ID
	}
	page := pageByID(ids, r.Cursor, func(id string) string { return id })
	page.Notices = notices
	return page, err
}
