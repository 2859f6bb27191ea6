package submit

import (
	"cmp"
	"context"
	"crypto/sha256"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/batch/document"
	"github.com/brine/brine/batch/target"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/access"
	"github.com/brine/brine/orchestrator/internal/core"
	"github.com/brine/brine/orchestrator/internal/core/policies"
	"github.com/brine/brine/orchestrator/internal/joblog"
	"github.com/brine/brine/orchestrator/internal/wire"
)

// Batch submits a batch.
func (s *Submitter) Batch(ctx context.Context, by core.Caller, spec batch.Spec) (bus.RunReply, error) {
	values := spec.SecretValues
	names := slices.AppendSeq(spec.Secrets, maps.Keys(values))
	slices.Sort(names)
	spec.Secrets = slices.Compact(names)
	spec.SecretValues = nil
	if exceedsRequest(spec) {
		return bus.RunReply{}, wire.TooLarge()
	}
	job := candidate{request: joblog.RequestOf(by.Name, spec.RequestID, spec)}
	job.Submission, job.refusal = s.prepareBatch(ctx, by.User, spec, values)
	return s.admit(ctx, by, job)
}

func (s *Submitter) prepareBatch(
	ctx context.Context, user access.User, spec batch.Spec, secrets map[string]string,
) (joblog.Submission, error) {
	if err := batch.CheckSecrets(spec.Secrets, secrets); err != nil {
		return joblog.Submission{}, wire.Invalid(err)
	}
	job, err := s.plan(ctx, user, spec)
	if err != nil {
		return job, err
	}
	job.Sealed = s.Seal(secrets)
	job.Files, err = s.Files.Prepare(ctx, spec, job.Plan)
	return job, err
}

// plan settles all of a batch but its files, or names every fault that it has.
func (s *Submitter) plan(ctx context.Context, user access.User, spec batch.Spec) (joblog.Submission, error) {
	if err := cmp.Or(user.PermitPriority(spec.Priority), user.PermitLocks(spec.Locks)); err != nil {
		return joblog.Submission{}, err
	}
	found, err := s.Matcher().targetsOf(ctx, user, spec, target.Parse)
	if err != nil {
		return joblog.Submission{}, err
	}
	job, err := s.planOn(ctx, user, spec, found)
	if err == nil && len(found.ids) == 0 {
		return joblog.Submission{}, noMatch(spec, found.notices)
	}
	return job, err
}

// planOn is [Submitter.plan] for targets that have been chosen. There may be none.
func (s *Submitter) planOn(
	ctx context.Context, user access.User, spec batch.Spec, found resolution,
) (job joblog.Submission, err error) {
	if err := user.Permit(spec, found.ids); err != nil {
		return job, err
	}
	var faults document.FaultList
	faults.Add(spec.Validate()) // As it was written, so that a test is refused where the job would be.
	notices := slices.Concat(found.notices, found.cloneNotice(), found.configNotice(), testNotice(spec))
	spec = spec.ForTest()
	// With a request id, a plan and the run that follows it have the same random order.
	seed := sha256.Sum256([]byte(cmp.Or(spec.RequestID, time.Now().String())))
	spec.Reorder(found.ids, found.members.Grains, rand.New(rand.NewChaCha8(seed)))
	plan, planNotices := spec.Plan(found.ids, s.Defaults, s.Threshold)

	view := s.Catalog()
	stored, err := view.Sealed(spec)
	faults.Add(err)
	faults.Add(spec.CheckHosts(found.members.Has))
	faults.Add(plan.Group(spec, found.members.Grains))
	faults.Add(plan.Schedule(spec, time.Now()))
	if len(faults) > 0 {
		faults.Add(s.Files.Check(spec, plan)) // Otherwise the caller finds these, as it stores the files.
		return job, wire.Invalid(faults.Err())
	}
	if err := PermitWindow(user, &plan, plan.Window); err != nil {
		return job, err
	}
	chosen, valueNotices, err := chooseValues(ctx, view, spec, found)
	if err != nil {
		return job, wire.Invalid(err)
	}
	tooOld := oldMinionNotices(user, spec, plan, found.members)
	return joblog.Submission{
		User:          user.Name,
		Spec:          spec,
		Plan:          plan,
		Notices:       slices.Concat(notices, planNotices, valueNotices, tooOld),
		StoredSecrets: stored,
		Values:        chosen,
	}, nil
}

// PermitWindow refuses a window that is wider than a user may give to a batch that can change anything.
func PermitWindow(user access.User, plan *batch.Plan, window batch.Size) error {
	if user.MaxWindow == "" || policies.ReachesOf(plan) == nil {
		return nil
	}
	targets := len(plan.Targets)
	return user.PermitWindow(window, min(targets, cmp.Or(plan.Subset, targets)))
}

// planWithoutTargets returns the calls and the settings of a step whose targets are not known yet.
func (s Settings) planWithoutTargets(spec batch.Spec) batch.Plan {
	plan, _ := spec.Plan(nil, s.Defaults, s.Threshold) // The step's own job gets the notices.
	return plan
}
