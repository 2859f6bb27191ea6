package submit

import (
	"maps"
	"slices"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/batch/document"
	"github.com/brine/brine/batch/target"
	"github.com/brine/brine/batch/workflow"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/core/fleet"
	"github.com/brine/brine/orchestrator/internal/core/loans/nodes"
	"github.com/brine/brine/orchestrator/internal/core/workflows/traversal"
	"github.com/brine/brine/orchestrator/internal/joblog"
	"github.com/brine/brine/orchestrator/internal/wire"
)

// checkFlow settles what a request says of its workflow, or names every fault that it has.
func (s *Submitter) checkFlow(op bus.Op, r bus.FlowRequest, members fleet.Members) (joblog.Flow, error) {
	flow := joblog.Flow{FlowInfo: bus.FlowInfo{Op: op, Name: r.Name}, To: r.To}
	flow.Plan.Test = r.Test
	if err := checkFlowRequest(op, r); err != nil || r.Workflow == nil {
		return flow, err
	}
	w := r.Workflow
	inputs, unbound := w.Bind(r.Inputs)
	flow.Name = w.Name
	flow.Plan = traversal.Plan{Workflow: *w, Inputs: inputs, Reach: reachOf(op, r), Test: r.Test}

	var faults document.FaultList
	faults.Check(op != bus.OpApply || w.Name != "",
		"name: an apply converges a named workflow; give it a name, or use `brine flow run`")
	faults.Add(unbound)
	if err := w.Validate(); err != nil { // The checks below need a sound graph.
		faults.Add(err)
		return flow, wire.Invalid(faults.Err())
	}
	w.ShowInputsToTemplates()
	if unbound == nil {
		faults.Add(w.Rehearse(inputs, nil))
	}
	if r.Adopt {
		faults.Add(checkAdoptable(w))
	}
	for path, spec := range w.Batches() {
		faults.AddLines(path, s.checkStep(*spec, members))
	}
	for path, level := range w.Levels() {
		for _, name := range slices.Sorted(maps.Keys(level.Steps)) {
			if step := level.Steps[name]; step.Nodes != nil {
				faults.AddLines(path+"steps."+name+".", s.checkBorrowing(step.Spec))
			}
		}
	}
	for path, wanted := range nodes.RequestsOf(w) {
		faults.AddLines(path+".", s.Catalog().CheckNodes(wanted))
	}
	if len(faults) > 0 {
		return flow, wire.Invalid(faults.Err())
	}
	return flow, nil
}

// checkFlowRequest refuses a request whose fields do not go with its operation.
func checkFlowRequest(op bus.Op, r bus.FlowRequest) error {
	takesOnlyName := op == bus.OpRollback || op == bus.OpDestroy
	hasMore := r.Workflow != nil || r.Inputs != nil || r.Limit != nil || r.Exclude != nil
	switch {
	case (r.CatchUp || r.Adopt) && op != bus.OpApply:
		return wire.Refuse(bus.CodeInvalid, "catch_up and adopt are only for an apply; remove them")
	case r.Adopt && r.Test:
		return wire.Refuse(bus.CodeInvalid, "test: adopt runs nothing, so there is nothing to test; use --dry-run")
	case r.To != "" && op != bus.OpRollback:
		return wire.Refuse(bus.CodeInvalid, "to: it is only for a rollback; remove it")
	case takesOnlyName && hasMore:
		return wire.Refuse(bus.CodeInvalid, "workflow: a %s takes only a name; remove the rest", op)
	case takesOnlyName:
		return nil
	case op != bus.OpRun && op != bus.OpApply:
		return wire.Refuse(bus.CodeInvalid, "op: %.40q is unknown; write run, apply, rollback or destroy", op)
	case r.Workflow == nil || r.Name != "":
		return wire.Refuse(bus.CodeInvalid, "workflow: give the workflow, with its name inside it")
	case op == bus.OpRun && r.IfCurrent != "":
		return wire.Refuse(bus.CodeInvalid, "if_current: a run has no name to converge; apply it, or drop this")
	case exceedsRequest(r):
		return wire.TooLarge()
	default:
		return nil
	}
}

func reachOf(op bus.Op, r bus.FlowRequest) traversal.Reach {
	switch {
	case r.Adopt:
		return traversal.ReachAdopt
	case r.CatchUp:
		return traversal.ReachMatching
	case op == bus.OpApply:
		return traversal.ReachBehind
	default:
		return traversal.ReachNone
	}
}

// checkAdoptable names the steps of which only a run can tell where they are, or what they return.
func checkAdoptable(w *workflow.Workflow) error {
	const remedy = "so it cannot be adopted; apply the workflow"
	var faults document.FaultList
	for path, level := range w.Levels() {
		returnIsUsed := map[string]bool{}
		for _, step := range level.Steps {
			_, _ = step.Resolve(func(ref workflow.Reference) (any, error) { // Only the references matter here.
				returnIsUsed[ref.Step] = returnIsUsed[ref.Step] || ref.Part != "minions"
				return "", nil
			})
		}
		for _, name := range slices.Sorted(maps.Keys(level.Steps)) {
			step := level.Steps[name]
			faults.Check(!returnIsUsed[name], "%ssteps.%s: another step uses its return, %s", path, name, remedy)
			faults.Check(step.Subset == 0 && step.Nodes == nil,
				"%ssteps.%s: it chooses its minions as it runs, %s", path, name, remedy)
		}
	}
	return faults.Err()
}

// checkStep finds the faults that only the master can.
// A target that matches nobody is no fault, since an earlier step may make its minions.
func (s *Submitter) checkStep(spec batch.Spec, members fleet.Members) error {
	matcher := s.Matcher()
	var faults document.FaultList
	if text := spec.Target.String(); text != "" && !workflow.HasReference(text) {
		if _, err := target.Parse(text, matcher.options(spec.TargetType, spec.Delimiter)); err != nil {
			faults.Addf("tgt: %w", err)
		}
	}
	_, err := matcher.narrowing(requestOf(spec))
	faults.Add(err)
	_, err = s.Catalog().Sealed(spec)
	faults.Add(err)
	faults.Add(spec.CheckHosts(members.Has))
	plan := s.planWithoutTargets(spec)
	faults.Add(plan.Schedule(spec, time.Now()))
	faults.Add(s.Files.CheckStep(spec, plan))
	return faults.Err()
}
