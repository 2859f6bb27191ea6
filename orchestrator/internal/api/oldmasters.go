package api

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/batch/workflow"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/core/jobs"
	"github.com/brine/brine/orchestrator/internal/core/workflows/traversal"
	"github.com/brine/brine/orchestrator/internal/journal"
	"github.com/brine/brine/orchestrator/internal/wire"
)

// formatFor returns the format that the journal must have for a job. It refuses a job that some master would misread.
func (s *Server) formatFor(ctx context.Context, job jobs.Submission) (int, error) {
	feature := misreadInPlan(job.Plan)
	if job.Flow != nil {
		feature = s.misreadInFlow(job.Flow.Plan)
	}
	if feature == "" {
		return journal.FirstFormat, nil
	}
	behind := s.Behind(journal.Format)
	if behind == nil {
		return journal.Format, nil
	}
	// If the journal has that format, all have said so before, and an older master cannot lead.
	stored, err := s.Journal.StoredFormat(ctx)
	if err != nil || stored == journal.Format {
		return stored, err
	}
	return 0, wire.Refuse(bus.CodeUnavailable, "the job has %s, which an older master would misread, and %v", feature, behind)
}

// misreadInPlan names something of a batch that the first format lacks.
// A limit, an exclude or a range is none: the plan has the targets, also for a wait in the queue and for a retry.
func misreadInPlan(plan batch.Plan) string {
	if plan.SlotDeadline != 0 {
		return "a slot_deadline"
	}
	if slices.ContainsFunc(plan.Calls, func(c batch.Call) bool { return c.Fun == "pkg.install" && c.Source() != "" }) {
		return "a package from the master in sources"
	}
	return ""
}

// misreadInFlow is misreadInPlan for a workflow, whose steps are planned by whoever leads when they start.
func (s *Server) misreadInFlow(plan traversal.Plan) (feature string) {
	if plan.Scope != nil {
		return "a workflow's limit or exclude"
	}
	_ = plan.Workflow.Rehearse(plan.Inputs, func(step workflow.Step, _ bool) { // Its faults have been named.
		feature = cmp.Or(feature, s.misreadInStep(step.Spec))
		if step.Undo != nil {
			feature = cmp.Or(feature, s.misreadInStep(*traversal.UndoOf(step)))
		}
	})
	return feature
}

func (s *Server) misreadInStep(spec batch.Spec) string {
	isRange := func(word string) bool { return strings.HasPrefix(word, "R@") }
	switch {
	case spec.Limit != nil || spec.Exclude != nil:
		return "a step's limit or exclude"
	case spec.TargetType == "range",
		spec.TargetType == "compound" && slices.ContainsFunc(strings.Fields(spec.Target.String()), isRange):
		return "a range as a step's target"
	}
	plan, _ := spec.Plan(nil, s.Defaults, s.Threshold)
	for i, call := range slices.Concat(spec.MainCalls(), spec.OnFailure) {
		// An older master would send the call as it was written.
		if sent := plan.Calls[i]; !slices.Equal(call.Words, sent.Words) || len(call.Kwarg) != len(sent.Kwarg) {
			return "newer keywords in a step's " + call.Fun
		}
	}
	return misreadInPlan(plan)
}
