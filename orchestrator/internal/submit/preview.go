package submit

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/batch/target"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/access"
	"github.com/brine/brine/orchestrator/internal/core"
	"github.com/brine/brine/orchestrator/internal/core/workflows"
	"github.com/brine/brine/orchestrator/internal/core/workflows/traversal"
	"github.com/brine/brine/orchestrator/internal/joblog"
	"github.com/brine/brine/orchestrator/internal/wire"
)

// A BatchPreview is what a batch would do now.
type BatchPreview struct {
	batch.Preview
	// Up has the minions that are connected.
	Up       map[string]bool
	Notices  []string
	Bindings []bus.Binding
}

// PreviewBatch checks a batch as [Submitter.Batch] would, and stores nothing.
func (s *Submitter) PreviewBatch(ctx context.Context, user access.User, spec batch.Spec) (BatchPreview, error) {
	spec.SecretValues = nil
	job, err := s.plan(ctx, user, spec)
	if err != nil {
		return BatchPreview{}, err
	}
	if err := s.Files.Check(spec, job.Plan); err != nil {
		return BatchPreview{}, wire.Invalid(err)
	}
	return s.previewBatch(ctx, job)
}

func (s *Submitter) previewBatch(ctx context.Context, job joblog.Submission) (BatchPreview, error) {
	if err := s.Formats.Check(ctx, s.newestFeature(job)); err != nil {
		return BatchPreview{}, err
	}
	census, err := s.Matcher().census(ctx)
	if err != nil {
		return BatchPreview{}, err
	}
	now, err := s.restrictions(ctx)
	if err != nil {
		return BatchPreview{}, err
	}
	set := reachSet{index: map[string]int{}}
	set.add(&job.Plan, job.Plan.Targets)
	if job.Spec.IncludeHeld || set.reaches == nil {
		now.held = nil
	}
	preview := BatchPreview{Up: census(), Notices: job.Notices}
	preview.Preview = job.Plan.PreviewHolding(func(id string) bool { return preview.Up[id] }, now.held)
	if preview.Uncovered != "" {
		preview.Notices = addNotices(preview.Notices, preview.Uncovered)
	}
	for _, call := range job.Plan.Calls {
		if now.held[call.RunOn] && call.Changers() != nil {
			preview.Notices = addNotices(preview.Notices, "the job would wait for the end of the hold on "+call.RunOn)
		}
	}
	if job.Spec.BreakGlass == "" {
		preview.Bindings = now.bindingsOf(s.Catalog(), set.reaches)
	}
	return preview, nil
}

// PreviewFlow checks a workflow as [Submitter.Flow] would, and says what would become of each step.
func (s *Submitter) PreviewFlow(ctx context.Context, user access.User, r bus.FlowPlanRequest) (bus.FlowPlan, error) {
	job, err := s.prepareFlow(ctx, user, cmp.Or(r.Op, bus.OpApply), r.FlowRequest)
	if err != nil {
		return bus.FlowPlan{}, err
	}
	return s.previewFlow(ctx, user, job)
}

func (s *Submitter) previewFlow(ctx context.Context, user access.User, job joblog.Submission) (bus.FlowPlan, error) {
	if err := s.Formats.Check(ctx, s.newestFeature(job)); err != nil {
		return bus.FlowPlan{}, err
	}
	completed, err := s.complete(ctx, user, *job.Flow)
	if err != nil {
		return bus.FlowPlan{}, err
	}
	preview := bus.FlowPlan{Current: completed.current, Notices: slices.Concat(job.Notices, completed.notices)}
	if completed.supersedes {
		const text = "job %s is under way and would be superseded; this plan goes by the steps that have ended"
		preview.Notices = append(preview.Notices, fmt.Sprintf(text, completed.current))
	}
	preview.Steps = s.PreviewSteps(ctx, user, completed.plan)
	now, err := s.restrictions(ctx)
	if err != nil {
		return bus.FlowPlan{}, err
	}
	reaches := s.reachesOf(ctx, user, completed.plan)
	if job.Spec.BreakGlass == "" {
		preview.Bindings = now.bindingsOf(s.Catalog(), reaches)
	}
	if !job.Spec.IncludeHeld {
		preview.Notices = append(preview.Notices, now.heldNotice(user, reaches)...)
	}
	changes := func(step bus.PlannedStep) bool { return step.Action != "keep" }
	if job.Flow.Op == bus.OpRollback && !slices.ContainsFunc(preview.Steps, changes) {
		preview.Notices = append(preview.Notices, traversal.NothingToRollBack)
	}
	return preview, ctx.Err()
}

// PreviewSteps says what a plan would do with the minions that match now.
func (s *Submitter) PreviewSteps(ctx context.Context, user access.User, plan traversal.Plan) []bus.PlannedStep {
	now, _ := s.Matcher().snapshot(ctx) // It fails only with the context, which the caller checks.
	match := func(spec batch.Spec) []string {
		// A target that cannot be read names nobody. Only that of a rollback can have a plain range.
		found, _ := s.Matcher().resolve(ctx, user, requestOf(spec), target.ParseStored)
		return visibleTo(user, found.ids)
	}
	values := func(spec batch.Spec, ids []string) func(string) string {
		digests, _ := s.valuesNow(ctx, spec, resolution{members: now.members, ids: ids}) // The step would name a fault.
		return digests
	}
	return plan.Preview(traversal.Fleet{Match: match, Enrolled: now.members.Enrolled, Values: values})
}

// A completedFlow is a plan with all that it takes from its name.
type completedFlow struct {
	plan       traversal.Plan
	current    string // The name's current traversal.
	supersedes bool   // That traversal has not ended.
	notices    []string
}

func (s *Submitter) complete(ctx context.Context, user access.User, flow joblog.Flow) (completedFlow, error) {
	return core.Ask(ctx, s.Loop, func(_ time.Time, c *core.Core) (completedFlow, error) {
		return complete(c.Workflows, user, flow)
	})
}

func complete(w *workflows.Workflows, user access.User, flow joblog.Flow) (completed completedFlow, err error) {
	if err := w.CheckOwner(user, flow.FlowInfo); err != nil {
		return completed, err
	}
	flow, completed.current, err = w.Complete(flow)
	completed.plan = flow.Plan
	completed.notices = w.Notices(flow.FlowInfo)
	named, left, _ := w.Get(flow.Name) // A new name has no current traversal.
	if named.Current == completed.current && !named.Status.Ended() {
		completed.plan.Base = left
		completed.supersedes = true
	}
	return completed, err
}
