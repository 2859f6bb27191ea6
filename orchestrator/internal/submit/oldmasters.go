package submit

import (
	"slices"
	"strings"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/batch/workflow"
	"github.com/brine/brine/orchestrator/internal/core/workflows/traversal"
	"github.com/brine/brine/orchestrator/internal/files"
	"github.com/brine/brine/orchestrator/internal/joblog"
	"github.com/brine/brine/orchestrator/internal/journal"
)

// What a job can have that a master of an earlier release would misread.
// Each needs the format that came with it, for good.

func ofFormat2(what string) journal.Feature {
	return journal.Feature{Use: "the job has " + what, Format: 2}
}

// newestFeature returns what needs the latest format of all that a job has, if anything needs more than the first.
func (s Settings) newestFeature(job joblog.Submission) journal.Feature {
	if job.Spec.Overrides != (batch.Overrides{}) {
		return ofFormat2("break_glass or include_held")
	}
	if job.Flow == nil {
		return newestInPlan(job.Plan) // Whatever comes from the catalog finds the format raised.
	}
	var newest journal.Feature
	if job.Flow.Plan.Scope != nil {
		newest = ofFormat2("a workflow's limit or exclude")
	}
	if reach := job.Flow.Plan.Reach; reach == traversal.ReachMatching || reach == traversal.ReachAdopt {
		newest = ofFormat2("catch_up or adopt")
	}
	if job.Flow.To != "" {
		newest = ofFormat2("an apply to roll back to")
	}
	if job.Flow.Plan.Test {
		newest = ofFormat2("test")
	}
	eachStep(job.Flow.Plan, func(step workflow.Step, _ bool) {
		for _, spec := range specsOf(step) {
			newest = newest.Later(s.newestInStep(spec))
		}
	})
	return newest
}

// newestInPlan is newestFeature for a batch. What only chooses the targets, such as a limit, needs
// no format: the plan has the targets, also for a wait in the queue and for a retry.
func newestInPlan(plan batch.Plan) (newest journal.Feature) {
	if plan.SlotDeadline != 0 {
		newest = newest.Later(ofFormat2("a slot_deadline"))
	}
	if slices.ContainsFunc(plan.Calls, func(c batch.Call) bool { return c.Fun == "pkg.install" && c.Source() != "" }) {
		newest = newest.Later(ofFormat2("a package from the master in sources"))
	}
	if len(plan.CanaryCover) > 0 {
		newest = newest.Later(ofFormat2("a canary_cover"))
	}
	if plan.Test {
		newest = newest.Later(ofFormat2("test"))
	}
	if len(plan.OwedBy) > 0 {
		newest = newest.Later(ofFormat2("a cleanup"))
	}
	for _, c := range plan.Calls {
		if len(c.IfChanged)+len(c.EnvFrom) > 0 {
			newest = newest.Later(ofFormat2("if_changed or env_from"))
		}
		if files.IsManaged(c) && c.Source() != "" || c.ReadsData() || c.Reverts() || c.Fun == batch.Fetch {
			newest = newest.Later(ofFormat2("a call of " + c.Fun))
		}
	}
	return newest
}

// newestInStep is newestFeature for a step, which is planned by whichever master leads when it starts.
func (s Settings) newestInStep(spec batch.Spec) (newest journal.Feature) {
	if spec.Limit != nil || spec.Exclude != nil {
		newest = newest.Later(ofFormat2("a step's limit or exclude"))
	}
	if hasRange(spec) {
		newest = newest.Later(ofFormat2("a range as a step's target"))
	}
	plan := s.planWithoutTargets(spec)
	if plan.Reverts || len(plan.OwedBy) > 0 { // Those need the format anyway, and add calls to the plan.
		return newest.Later(newestInPlan(plan))
	}
	for i, call := range slices.Concat(spec.MainCalls(), spec.OnFailure) {
		// An older master would send the call as it was written.
		if sent := plan.Calls[i]; !slices.Equal(call.Words, sent.Words) || len(call.Kwarg) != len(sent.Kwarg) {
			newest = newest.Later(ofFormat2("newer keywords in a step's " + call.Fun))
		}
	}
	return newest.Later(newestInPlan(plan))
}

func hasRange(spec batch.Spec) bool {
	isRange := func(word string) bool { return strings.HasPrefix(word, "R@") }
	if spec.TargetType == "compound" {
		return slices.ContainsFunc(strings.Fields(spec.Target.String()), isRange)
	}
	return spec.TargetType == "range"
}
