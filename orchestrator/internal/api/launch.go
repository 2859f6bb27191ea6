package api

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/fleet"
	"github.com/brine/brine/orchestrator/internal/jobs"
	"github.com/brine/brine/orchestrator/internal/state"
	"github.com/brine/brine/orchestrator/internal/turn"
)

// launchTries bounds how often a step is planned while the journal does not answer.
const launchTries = 10

// Launch makes a batch of a workflow's step, as a user's request would, and gives it to the board. It gives up only with the context.
func (s *Server) Launch(ctx context.Context, l jobs.Launch) {
	submission, fault := s.planStep(ctx, l)
	for tries := 1; fault != nil && tries < launchTries && ctx.Err() == nil; submission, fault = s.planStep(ctx, l) {
		refusal, refused := errors.AsType[*bus.Error](fault)
		if !refused {
			tries++
		} else if refusal.Code != bus.CodePreparing {
			break
		}
		select {
		case <-time.After(200 * time.Millisecond):
		case <-ctx.Done():
		}
	}
	_ = s.Loop.Peek(ctx, func(now time.Time, st *state.State) error { // The next leader launches it otherwise.
		if refusal, refused := errors.AsType[*bus.Error](fault); refused && refusal.Code == bus.CodeForbidden {
			st.Board.NoteRefusal(now, l.User, l.Parent, fault)
		}
		st.Board.SubmitStep(now, l, submission, fault)
		return nil
	})
}

func (s *Server) planStep(ctx context.Context, l jobs.Launch) (jobs.Submission, error) {
	spec := l.Spec
	var narrow func(fleet.Members, []string) []string
	switch {
	case l.Only != nil: // A machine whose key is deleted has nothing left to undo.
		narrow = func(members fleet.Members, _ []string) []string {
			return slices.DeleteFunc(slices.Clone(l.Only), func(id string) bool { return members.Find(id) == nil })
		}
	case len(l.Except)+len(l.First) > 0:
		var census func() map[string]bool
		if err := s.Loop.Peek(ctx, func(_ time.Time, st *state.State) error {
			census = sync.OnceValue(st.Fleet.Census())
			return nil
		}); err != nil {
			return jobs.Submission{}, err
		}
		spec.Subset = 0
		narrow = func(_ fleet.Members, ids []string) []string {
			return l.Choose(ids, func(id string) bool { return census()[id] })
		}
	}
	if len(turn.Encode(spec)) > bus.MaxRequest {
		return jobs.Submission{}, tooLarge()
	}
	submission, err := s.planFor(ctx, l, spec, narrow)
	if err == nil {
		submission.Files, err = s.Files.Prepare(ctx, spec, submission.Plan)
	}
	return submission, err
}

func (s *Server) planFor(ctx context.Context, l jobs.Launch, spec batch.Spec, narrow func(fleet.Members, []string) []string) (jobs.Submission, error) {
	user, err := s.user(ctx, l.User) // Its rules as they are now, since the targets are.
	if err != nil {
		return jobs.Submission{}, err
	}
	if l.Loan == nil {
		return s.plan(ctx, caller{User: user}, spec, narrow)
	}
	spec.Target, spec.TargetType = batch.Target{l.Loan.String()}, "nodes"
	plan, notices := spec.Plan(make([]string, l.Loan.Total()), s.Defaults, s.Threshold) // Only their number is known.
	plan.Targets = nil
	if err := plan.Schedule(spec, time.Now()); err != nil {
		return jobs.Submission{}, invalid(err)
	}
	return jobs.Submission{User: l.User, Spec: spec, Plan: plan, Notices: notices}, nil
}
