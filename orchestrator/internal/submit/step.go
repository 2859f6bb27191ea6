package submit

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/batch/target"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/access"
	"github.com/brine/brine/orchestrator/internal/core"
	"github.com/brine/brine/orchestrator/internal/core/workflows"
	"github.com/brine/brine/orchestrator/internal/joblog"
	"github.com/brine/brine/orchestrator/internal/wire"
)

const (
	// stepTries bounds how often a step is planned while the journal does not answer.
	stepTries = 10
	stepPause = 200 * time.Millisecond
)

// Step submits the batch of a workflow's step, or tells the workflow why there is none.
// If the context ends first, the next leader launches the step.
func (s *Submitter) Step(ctx context.Context, l workflows.Launch) {
	job, fault := s.prepareStepPatiently(ctx, l)
	_ = s.Loop.Peek(ctx, func(now time.Time, c *core.Core) error { // It fails only with the context.
		c.Workflows.SubmitStep(now, l, job, fault)
		return nil
	})
}

// prepareStepPatiently waits for as long as a file is being stored, and tries again a few times after a failure.
func (s *Submitter) prepareStepPatiently(ctx context.Context, l workflows.Launch) (joblog.Submission, error) {
	failures := 0
	return backoff.RetryWithData(func() (joblog.Submission, error) {
		job, err := s.prepareStep(ctx, l)
		if err == nil || wire.CodeOf(err) == bus.CodePreparing {
			return job, err
		}
		failures++
		if refused := wire.CodeOf(err) != ""; refused || failures == stepTries {
			return job, backoff.Permanent(err)
		}
		return job, err
	}, backoff.WithContext(backoff.NewConstantBackOff(stepPause), ctx))
}

func (s *Submitter) prepareStep(ctx context.Context, l workflows.Launch) (job joblog.Submission, err error) {
	if exceedsRequest(l.Spec) {
		return job, wire.TooLarge()
	}
	// With its rules as they are now, since the targets are too.
	user, err := core.FindAuthority(ctx, s.Loop, l.User, l.Cause)
	if err != nil {
		return job, err
	}
	l.Spec.Overrides = l.Overrides
	switch {
	case l.Loan != nil:
		job, err = s.planBorrowing(ctx, user, l)
	case l.Only != nil:
		job, err = s.planUndo(ctx, user, l)
	case l.Scope != nil && len(l.Spec.Target) == 0: // It is for the minions of a step that had none within the scope.
		return job, nil
	default:
		job, err = s.planTargeted(ctx, user, l)
	}
	if err != nil {
		return job, err
	}
	job.Plan.NoteUnfinished(l.Unfinished())
	job.Files, err = s.Files.Prepare(ctx, job.Spec, job.Plan)
	return job, err
}

// planUndo goes by where the step has run. It does not read the step's target, which may no longer be valid.
func (s *Submitter) planUndo(ctx context.Context, user access.User, l workflows.Launch) (joblog.Submission, error) {
	found, err := s.Matcher().snapshot(ctx)
	if err != nil {
		return joblog.Submission{}, err
	}
	// A machine whose key is deleted has nothing left to undo.
	found.ids = slices.DeleteFunc(slices.Clone(l.Only), func(id string) bool { return !found.members.Has(id) })
	return s.planOn(ctx, user, l.Spec, found)
}

func (s *Submitter) planTargeted(ctx context.Context, user access.User, l workflows.Launch) (joblog.Submission, error) {
	spec := l.Spec
	parse := parser(target.Parse)
	if l.Rollback {
		parse = target.ParseStored
	}
	found, err := s.Matcher().targetsOf(ctx, user, spec, parse)
	if err != nil {
		return joblog.Submission{}, err
	}
	l.Launch = l.WithoutRebuilt(found.members.Enrolled)
	if l.WatchesValues && len(l.Except) > 0 {
		digests, err := s.valuesNow(ctx, spec, found)
		if err != nil {
			return joblog.Submission{}, wire.Invalid(err)
		}
		l.Launch, _ = l.WithOutdated(found.ids, digests)
	}
	hasRun := len(l.Except)+len(l.First) > 0 || l.Among != nil
	if len(found.ids) == 0 && !hasRun {
		return joblog.Submission{}, noMatch(spec, found.notices)
	}
	if l.Scope != nil {
		found.notices = append(found.notices, "its workflow's limit and exclude narrow its target")
	}
	if !hasRun { // The batch chooses its own subset.
		found.ids = l.Scope.Narrow(found.ids)
		return s.planOn(ctx, user, spec, found)
	}
	census, err := s.Matcher().census(ctx)
	if err != nil {
		return joblog.Submission{}, err
	}
	up := sync.OnceValue(census) // Only a step with a subset asks.
	found.ids = l.Choose(found.ids, func(id string) bool { return up()[id] })
	spec.Subset = 0
	spec.Rules = l.Budgets(len(found.ids))
	return s.planOn(ctx, user, spec, found)
}

func (s *Submitter) planBorrowing(
	ctx context.Context, user access.User, l workflows.Launch,
) (joblog.Submission, error) {
	spec := l.Spec
	if spec.Overrides != (batch.Overrides{}) { // A runbook lends no right to those.
		ids, err := s.Candidates(ctx, *l.Loan)
		if err = cmp.Or(err, user.Permit(spec, ids)); err != nil {
			return joblog.Submission{}, err
		}
	}
	spec.Target = batch.Target{l.Loan.String()}
	spec.TargetType = "nodes"
	unnamed := make([]string, l.Loan.Total()) // Only the number of its targets is known.
	plan, notices := spec.Plan(unnamed, s.Defaults, s.Threshold)
	if err := PermitWindow(user, &plan, plan.Window); err != nil {
		return joblog.Submission{}, err
	}
	plan.Targets = nil
	stored, err := s.Catalog().Sealed(spec)
	if err := errors.Join(err, plan.Schedule(spec, time.Now()), s.checkBorrowing(spec)); err != nil {
		return joblog.Submission{}, wire.Invalid(err)
	}
	return joblog.Submission{User: l.User, Spec: spec, Plan: plan, Notices: notices, StoredSecrets: stored}, nil
}

// checkBorrowing refuses values that differ by minion in a step whose machines are lent only after it is planned.
func (s *Submitter) checkBorrowing(spec batch.Spec) error {
	if needsOf(s.Catalog(), spec).isEmpty() {
		return nil
	}
	return errors.New("nodes: the machines are not known beforehand, so the step can have no template, data, " +
		"env_from or secret that is set --for some; hold them, and use a later step on this step's minions")
}
