package api

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/batch/target"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/core"
	"github.com/brine/brine/orchestrator/internal/core/jobs"
	"github.com/brine/brine/orchestrator/internal/wire"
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
	_ = s.Loop.Peek(ctx, func(now time.Time, st *core.Core) error { // The next leader launches it otherwise.
		if refusal, refused := errors.AsType[*bus.Error](fault); refused && refusal.Code == bus.CodeForbidden {
			st.Board.NoteRefusal(now, l.User, l.Parent, fault)
		}
		st.Board.SubmitStep(now, l, submission, fault)
		return nil
	})
}

func (s *Server) planStep(ctx context.Context, l jobs.Launch) (submission jobs.Submission, err error) {
	if len(wire.Encode(l.Spec)) > bus.MaxRequest {
		return submission, wire.TooLarge()
	}
	user, err := s.user(ctx, l.User) // Its rules as they are now, since the targets are.
	switch {
	case err != nil:
	case l.Loan != nil:
		submission, err = s.planLoan(l)
	case l.Only != nil:
		submission, err = s.planUndo(ctx, caller{User: user}, l)
	case l.Scope != nil && len(l.Spec.Target) == 0: // It is for the minions of a step that had none within the scope.
		return submission, nil
	default:
		submission, err = s.planTargeted(ctx, caller{User: user}, l)
	}
	if err == nil {
		submission.Files, err = s.Files.Prepare(ctx, l.Spec, submission.Plan)
	}
	return submission, err
}

// planUndo goes by where the step has run. It does not read the step's target, which may no longer be valid.
func (s *Server) planUndo(ctx context.Context, user caller, l jobs.Launch) (jobs.Submission, error) {
	found, err := s.snapshot(ctx)
	if err != nil {
		return jobs.Submission{}, err
	}
	// A machine whose key is deleted has nothing left to undo.
	found.ids = slices.DeleteFunc(slices.Clone(l.Only), func(id string) bool { return found.members.Find(id) == nil })
	return s.planOn(user, l.Spec, found)
}

func (s *Server) planTargeted(ctx context.Context, user caller, l jobs.Launch) (jobs.Submission, error) {
	spec, parse := l.Spec, parser(target.Parse)
	if l.Rollback {
		parse = target.ParseStored
	}
	found, err := s.targets(ctx, user, spec, parse)
	if err != nil {
		return jobs.Submission{}, err
	}
	hasRun := len(l.Except)+len(l.First) > 0
	if len(found.ids) == 0 && !hasRun {
		return jobs.Submission{}, noMatch(spec, found.notices)
	}
	if l.Scope != nil {
		found.notices = append(found.notices, "its workflow's limit and exclude narrow its target")
	}
	if !hasRun { // The batch chooses its own subset.
		found.ids = l.Scope.Narrow(found.ids)
		return s.planOn(user, spec, found)
	}
	var census func() map[string]bool
	if err := s.Loop.Peek(ctx, func(_ time.Time, st *core.Core) error {
		census = sync.OnceValue(st.Fleet.Census())
		return nil
	}); err != nil {
		return jobs.Submission{}, err
	}
	found.ids = l.Choose(found.ids, func(id string) bool { return census()[id] })
	spec.Subset = 0
	return s.planOn(user, spec, found)
}

func (s *Server) planLoan(l jobs.Launch) (jobs.Submission, error) {
	spec := l.Spec
	spec.Target, spec.TargetType = batch.Target{l.Loan.String()}, "nodes"
	plan, notices := spec.Plan(make([]string, l.Loan.Total()), s.Defaults, s.Threshold) // Only their number is known.
	plan.Targets = nil
	if err := plan.Schedule(spec, time.Now()); err != nil {
		return jobs.Submission{}, wire.Invalid(err)
	}
	return jobs.Submission{User: l.User, Spec: spec, Plan: plan, Notices: notices}, nil
}
