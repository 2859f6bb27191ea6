package submit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/batch/document"
	"github.com/brine/brine/batch/target"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/access"
	"github.com/brine/brine/orchestrator/internal/core"
	"github.com/brine/brine/orchestrator/internal/core/cleanups"
	"github.com/brine/brine/orchestrator/internal/joblog"
	"github.com/brine/brine/orchestrator/internal/wire"
)

// maxPaid bounds the distinct cleanups of one job, as a spec bounds its calls.
const maxPaid = 100

// PendingCleanups returns those of the minions that a compound target names, in the order of payment.
// It refuses a target that has none.
func (s *Submitter) PendingCleanups(ctx context.Context, text string) ([]cleanups.Pending, error) {
	all, err := core.Get(ctx, s.Loop, func(c *core.Core) []cleanups.Pending { return c.Cleanups.List() })
	if err != nil {
		return nil, err
	}
	ids, err := s.Matcher().Among(ctx, text, MinionsOf(all))
	if err != nil {
		return nil, err
	}
	all = slices.DeleteFunc(all, func(p cleanups.Pending) bool {
		_, named := slices.BinarySearchFunc(ids, p.Minion, batch.CompareIDs)
		return !named
	})
	if len(all) == 0 {
		return nil, noCleanups(text)
	}
	slices.SortFunc(all, cleanups.InOrderOfPayment)
	return all, nil
}

func noCleanups(text string) error {
	const format = "no cleanup is pending for %.80q; `brine cleanups list` shows those that are"
	return wire.Refuse(bus.CodeNoMatch, format, text)
}

// MinionsOf returns the minions that owe some cleanups, in natural order.
func MinionsOf(all []cleanups.Pending) (ids []string) {
	for _, p := range all {
		ids = append(ids, p.Minion)
	}
	return wire.SortedIDs(ids)
}

// Cleanups submits a batch that pays pending cleanups.
func (s *Submitter) Cleanups(ctx context.Context, by core.Caller, r bus.CleanupRequest) (bus.RunReply, error) {
	job := candidate{request: joblog.RequestOf(by.Name, r.RequestID, r)}
	job.Submission, job.refusal = s.preparePayment(ctx, by.User, r)
	return s.admit(ctx, by, job)
}

// checksOf returns a batch that has only a request's checks, and no targets yet.
func checksOf(r bus.CleanupRequest) (batch.Spec, error) {
	spec := batch.Spec{TargetType: "list", Batch: r.Batch, Overrides: r.Overrides, RequestID: r.RequestID}
	var faults document.FaultList
	faults.Add(batch.CheckOverrides(r.Overrides))
	faults.Check(r.CheckTimeout == 0 || len(r.Checks) > 0, "check_timeout: there is no check to time; add one")
	for _, command := range r.Checks {
		faults.Check(strings.TrimSpace(command) != "", "checks: one is empty; give a command")
		spec.Append(batch.Call{Fun: "cmd.run", Arg: []any{command}, Until: &batch.Until{Timeout: r.CheckTimeout}})
	}
	if len(r.Checks) > 0 {
		checked := spec
		checked.Target = batch.Target{"x"}
		faults.Add(checked.Validate())
	}
	return spec, faults.Err()
}

func (s *Submitter) preparePayment(
	ctx context.Context, user access.User, r bus.CleanupRequest,
) (job joblog.Submission, err error) {
	spec, err := checksOf(r)
	if err != nil {
		return job, wire.Invalid(err)
	}
	pending, err := s.PendingCleanups(ctx, r.Target)
	if err != nil {
		return job, err
	}
	job = joblog.Submission{User: user.Name, Origins: map[string]*joblog.Submission{}}
	var paid []cleanups.Pending
	var calls []batch.Call
	for owed := range byDebt(pending) {
		first := owed[0]
		ids := MinionsOf(owed)
		if !user.Sees(first.User) {
			if seen := visibleTo(user, ids); len(seen) > 0 {
				const text = "%s of job %s stays pending for %s, as that is another user's"
				job.Notices = addNotices(job.Notices, fmt.Sprintf(text, first.Name, first.JID, target.Names(seen)))
			}
			continue
		}
		if len(calls) == maxPaid {
			job.Notices = append(job.Notices, "more cleanups are pending than one job can pay; run this again")
			break
		}
		call := first.Origin.Plan.Calls[first.Call]
		if err := permitPayment(user, first.Origin, call, r.Overrides, ids); err != nil {
			return job, err
		}
		if err := s.Files.Keep(ctx, first.Origin.Files); err != nil {
			return job, err
		}
		job.Pays = append(job.Pays, joblog.Debt{JID: first.JID, Call: first.Call})
		job.Origins[first.JID] = first.Origin
		calls = append(calls, call)
		paid = append(paid, owed...)
	}
	if len(paid) == 0 && len(job.Notices) > 0 {
		return job, user.Forbid("pay these cleanups: %s", strings.Join(job.Notices, "; "))
	} else if len(paid) == 0 {
		return job, noCleanups(r.Target)
	}
	spec.Target = MinionsOf(paid)
	if len(r.Checks) > 0 {
		if err := user.Permit(spec, spec.Target); err != nil {
			return job, err
		}
	}
	if user.MinPriority != nil {
		spec.Priority = max(*user.MinPriority, 0)
	}
	// The minions are given as long to answer as the latest of those jobs gave them.
	spec.Timeout = paid[0].Origin.Plan.Timeout
	spec.GatherJobTimeout = paid[0].Origin.Plan.GatherJobTimeout
	spec.Calls = append(spec.Calls, calls...)
	if exceedsRequest(spec) {
		return job, wire.Invalid(errors.New("tgt: these cleanups are too many for one job; pay a part of them"))
	}
	job.Spec = spec
	job.Plan = s.planPayment(spec, calls)
	jids := slices.Sorted(maps.Keys(job.Origins))
	job.Notices = append(job.Notices, "this pays the cleanups that were left by job "+target.Names(jids))
	return job, PermitWindow(user, &job.Plan, job.Plan.Window)
}

// byDebt yields cleanups that are in the order of payment, those of one job and one call together.
func byDebt(all []cleanups.Pending) iter.Seq[[]cleanups.Pending] {
	return func(yield func([]cleanups.Pending) bool) {
		for len(all) > 0 {
			end := 1
			for end < len(all) && cleanups.InOrderOfPayment(all[end], all[0]) == 0 {
				end++
			}
			if !yield(all[:end]) {
				return
			}
			all = all[end:]
		}
	}
}

// permitPayment lets a user pay what it could still run.
func permitPayment(
	user access.User, origin *joblog.Submission, call batch.Call, o batch.Overrides, ids []string,
) (err error) {
	if user.Restricted() && origin.Received.Before(user.Added.Time) {
		return user.Forbid("pay the cleanups of job %s, which an earlier user of that name has left", origin.JID)
	}
	if origin.Cause != nil {
		user, err = user.ForRunbook(origin.Cause.Runbook)
	}
	spec := origin.Spec
	spec.Call = call
	spec.Calls = nil
	spec.OnFailure = nil
	spec.Overrides = o
	return cmp.Or(err, user.Permit(spec, ids))
}

// planPayment plans a batch whose last calls are cleanups as their own jobs have planned them.
func (s Settings) planPayment(spec batch.Spec, calls []batch.Call) batch.Plan {
	plan, _ := spec.Plan(spec.Target, s.Defaults, s.Threshold)
	copy(plan.Calls[len(plan.Calls)-len(calls):], calls)
	plan.OwedBy = slices.Repeat([]int{batch.EarlierJob}, len(calls))
	plan.Splay = 0
	return plan
}
