package api

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/batch/target"
	"github.com/brine/brine/batch/workflow"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/core"
	"github.com/brine/brine/orchestrator/internal/core/fleet"
	"github.com/brine/brine/orchestrator/internal/core/jobs"
	"github.com/brine/brine/orchestrator/internal/core/workflows/traversal"
	"github.com/brine/brine/orchestrator/internal/wire"
)

func (s *Server) flow(op bus.Op) func(context.Context, caller, bus.FlowRequest) (bus.RunReply, error) {
	return func(ctx context.Context, user caller, r bus.FlowRequest) (bus.RunReply, error) {
		values := r.SecretValues
		r.SecretValues = nil
		request := jobs.RequestOf(user.Name, r.RequestID, bus.FlowPlanRequest{FlowRequest: r, Op: op})
		flow, notices, refusal := s.prepareFlow(ctx, user, op, r)
		if err := batch.CheckSecrets(nil, values); err != nil && refusal == nil {
			refusal = wire.Invalid(err)
		}
		asked := jobs.Submission{User: user.Name, Flow: &flow, Sealed: s.Seal(values), Notices: notices}
		return s.submitFlow(ctx, user, request, asked, refusal, r.IfCurrent)
	}
}

func (s *Server) submitFlow(ctx context.Context, user caller, request jobs.Request, asked jobs.Submission, refusal error, ifCurrent string) (bus.RunReply, error) {
	return s.submit(ctx, user, request, asked, refusal, func(b *jobs.Board, now time.Time, r jobs.Request, asked jobs.Submission) (string, error) {
		return b.SubmitFlow(now, r, asked, ifCurrent)
	})
}

// ownsName keeps a restricted user from a named workflow whose current traversal is another's.
func ownsName(st *core.Core, user caller, info bus.FlowInfo) error {
	if flow, _, err := st.Board.Flow(info.Name); info.Op != bus.OpRun && err == nil && !user.Sees(flow.User) {
		return user.Forbid("see or change the workflow %s, which is another user's", info.Name)
	}
	return nil
}

// permitFlow refuses a workflow whole if any step or undo reaches past the user's rules, as its targets are now. Each is checked again when it starts.
func (s *Server) permitFlow(ctx context.Context, user caller, plan traversal.Plan) (refusal error) {
	if !user.Restricted() {
		return nil
	}
	faults := plan.Workflow.Rehearse(plan.Inputs, func(step workflow.Step, targetKnown bool) {
		var ids []string
		var err error
		if step.Nodes != nil {
			ids, err = s.candidates(ctx, *step.Nodes)
		} else if targetKnown {
			var found resolution
			found, err = s.resolve(ctx, user, requestOf(step.Spec), target.Parse)
			ids = plan.Scope.Narrow(found.ids)
		}
		if refusal = cmp.Or(refusal, err, user.Permit(step.Spec, ids)); step.Undo != nil {
			refusal = cmp.Or(refusal, user.Permit(*traversal.UndoOf(step), ids))
		}
	})
	return cmp.Or(refusal, faults)
}

// prepareFlow settles a request's workflow and the minions that it is kept to, if the user may run it there.
func (s *Server) prepareFlow(ctx context.Context, user caller, op bus.Op, r bus.FlowRequest) (flow jobs.Flow, notices []string, err error) {
	found, err := s.snapshot(ctx)
	if err != nil {
		return flow, nil, err
	}
	flow, err = s.checkFlow(op, r, found.members)
	if err != nil || r.Workflow == nil {
		return flow, nil, err
	}
	flow.Plan.Scope, notices, err = s.scopeOf(ctx, user, r, flow.Plan)
	if err != nil {
		return flow, nil, err
	}
	if err := s.permitFlow(ctx, user, flow.Plan); err != nil {
		return flow, nil, err
	}
	if err := s.refuseIdle(ctx, flow, found.members); err != nil {
		return flow, nil, err
	}
	notices = append(notices, s.missingGrains(ctx, user, flow.Plan, found.members)...)
	notices = append(notices, s.oldMinionsInFlow(ctx, user, flow.Plan, found.members)...)
	return flow, notices, s.Files.Pin(ctx, r.Workflow)
}

// checkFlow settles what a request says of its workflow, or names every fault that it has.
func (s *Server) checkFlow(op bus.Op, r bus.FlowRequest, members fleet.Members) (flow jobs.Flow, err error) {
	flow.FlowInfo = bus.FlowInfo{Op: op, Name: r.Name}
	switch w := r.Workflow; {
	case op == bus.OpRollback || op == bus.OpDestroy:
		if w != nil || r.Inputs != nil || r.Limit != nil || r.Exclude != nil {
			return flow, wire.Invalid(fmt.Errorf("workflow: a %s takes only a name; remove the rest", op))
		}
		return flow, nil
	case op != bus.OpRun && op != bus.OpApply:
		return flow, wire.Invalid(fmt.Errorf("op: %.40q is unknown; write run, apply, rollback or destroy", op))
	case w == nil || r.Name != "":
		return flow, wire.Invalid(errors.New("workflow: give the workflow, with its name inside it"))
	case op == bus.OpRun && r.IfCurrent != "":
		return flow, wire.Invalid(errors.New("if_current: a run has no name to converge; apply it, or drop this"))
	case len(wire.Encode(r)) > bus.MaxRequest:
		return flow, wire.TooLarge()
	}
	var unbound, nameless error
	if flow.Name, flow.Plan.Workflow = r.Workflow.Name, *r.Workflow; op == bus.OpApply && flow.Name == "" {
		nameless = errors.New("name: an apply converges a named workflow; give it a name, or use `brine flow run`")
	}
	flow.Plan.Inputs, unbound = r.Workflow.Bind(r.Inputs)
	if err := r.Workflow.Validate(); err != nil {
		return flow, wire.Invalid(errors.Join(nameless, unbound, err))
	}
	faults := []error{nameless, cmp.Or(unbound, r.Workflow.Rehearse(flow.Plan.Inputs, nil))}
	for path, spec := range r.Workflow.Batches() {
		faults = append(faults, under(path, s.checkStep(*spec, members)))
	}
	for path, level := range r.Workflow.Levels() {
		for _, name := range slices.Sorted(maps.Keys(level.Steps)) {
			if wanted := level.Steps[name].Nodes; wanted != nil {
				faults = append(faults, under(path+"steps."+name+".nodes.", s.Providers.Check(*wanted, s.Nodegroups)))
			}
		}
	}
	if err := errors.Join(faults...); err != nil {
		return flow, wire.Invalid(err)
	}
	return flow, nil
}

// under puts a path before each line of an error.
func under(path string, err error) error {
	if err == nil {
		return nil
	}
	return errors.New(path + strings.ReplaceAll(err.Error(), "\n", "\n"+path))
}

// checkStep finds the faults that only the master can. A target that matches nobody is none, as an earlier step may make its minions.
func (s *Server) checkStep(spec batch.Spec, members fleet.Members) error {
	var unparsed error
	if text := spec.Target.String(); text != "" && !workflow.HasReference(text) {
		if _, err := target.Parse(text, target.Options{Type: spec.TargetType, Delimiter: spec.Delimiter, Nodegroups: s.Nodegroups}); err != nil {
			unparsed = fmt.Errorf("tgt: %w", err)
		}
	}
	_, limits := s.filters("limit", spec.Limit, spec.Delimiter)
	_, excludes := s.filters("exclude", spec.Exclude, spec.Delimiter)
	hosts := spec.CheckHosts(func(id string) bool { return members.Find(id) != nil })
	plan, _ := spec.Plan(nil, s.Defaults, s.Threshold)
	return errors.Join(unparsed, limits, excludes, hosts, plan.Schedule(spec, time.Now()), s.Files.CheckStep(spec, plan))
}

// retryFlow carries a workflow on from the steps that did not pass.
func (s *Server) retryFlow(ctx context.Context, user caller, first jobs.Submission, r bus.RetryRequest) (reply bus.RunReply, err error) {
	if first.Parent != "" {
		return reply, wire.Invalid(fmt.Errorf("job %s is a step of the workflow %s; retry that", first.JID, first.Parent))
	}
	// It reads nothing of a board's, and its job is never stepped.
	rebuilt, err := new(jobs.Board).Rebuild(ctx, time.Now(), s.Journal, first.JID)
	if err != nil {
		return reply, err
	}
	plan, refusal := rebuilt.Retry()
	ifCurrent := first.JID // An old definition must not come back by mistake.
	if first.Flow.Op == bus.OpRun {
		ifCurrent = ""
	}
	// Its steps go by their owner's rules, or whoever retries would run the very step that those have refused.
	asked := jobs.Submission{User: first.User, RetryOf: first.JID, Sealed: first.Sealed, Flow: &jobs.Flow{FlowInfo: first.Flow.FlowInfo, Plan: plan}}
	return s.submitFlow(ctx, user, jobs.RequestOf(user.Name, r.RequestID, r), asked, cmp.Or(refusal, s.permitFlow(ctx, user, plan)), ifCurrent)
}

func (s *Server) planFlow(ctx context.Context, user caller, r bus.FlowPlanRequest) (reply bus.FlowPlan, err error) {
	flow, notices, err := s.prepareFlow(ctx, user, cmp.Or(r.Op, bus.OpApply), r.FlowRequest)
	if err != nil {
		return reply, err
	}
	if _, err := s.formatFor(ctx, jobs.Submission{Flow: &flow}); err != nil {
		return reply, err
	}
	var plan traversal.Plan
	var current string
	if err := s.Loop.Do(ctx, func(_ time.Time, st *core.Core) (err error) {
		if err := ownsName(st, user, flow.FlowInfo); err != nil {
			return err
		}
		plan, current, err = st.Board.Complete(flow.FlowInfo, flow.Plan)
		if named, left, _ := st.Board.Flow(flow.Name); named.Current == current && !named.Status.Ended() {
			plan.Base = left
			notices = append(notices, fmt.Sprintf("job %s is under way and would be superseded; this plan goes by the steps that have ended", current))
		}
		return err
	}); err != nil {
		return reply, err
	}
	reply = bus.FlowPlan{Current: current, Notices: notices}
	reply.Steps = fitting(new(budget), "steps", plan.Preview(func(spec batch.Spec) []string {
		found, _ := s.resolve(ctx, user, requestOf(spec), target.ParseStored) // Only a rollback's can have a plain range.
		return slices.DeleteFunc(found.ids, func(id string) bool { return !user.SeesMinion(id) })
	}), &reply.Notices)
	return reply, ctx.Err()
}

func (s *Server) listFlows(ctx context.Context, user caller, r bus.PageRequest) (page bus.Page[bus.Flow], err error) {
	flows, err := ask(ctx, s.Loop, func(_ time.Time, st *core.Core) ([]bus.Flow, error) { return st.Board.Flows(), nil })
	flows = slices.DeleteFunc(flows, func(f bus.Flow) bool { return !user.Sees(f.User) })
	return pageByID(flows, r.Cursor, func(f bus.Flow) string { return f.Name }), err
}

func (s *Server) showFlow(ctx context.Context, user caller, r bus.NameRequest) (bus.Flow, error) {
	var flow bus.Flow
	var left *traversal.State
	if err := s.Loop.Do(ctx, func(_ time.Time, st *core.Core) (err error) {
		flow, left, err = st.Board.Flow(r.Name)
		return cmp.Or(err, ownsName(st, user, bus.FlowInfo{Name: r.Name}))
	}); err != nil {
		return bus.Flow{}, err
	}
	flow.Steps = map[string]bus.StepRecord{}
	for name, applied := range left.Applied() {
		flow.Steps[name] = applied.Record()
	}
	if used := budget(1); !used.admits(flow) {
		flow.Inputs = nil
	}
	return flow, nil
}

func (s *Server) flowProgress(ctx context.Context, _ caller, r bus.JobRequest) (page bus.Page[bus.NamedStep], err error) {
	steps, err := ask(ctx, s.Loop, func(_ time.Time, st *core.Core) ([]bus.NamedStep, error) { return st.Board.Progress(r.JID), nil })
	page.Items = fitting(new(budget), "steps", steps, &page.Notices)
	return page, err
}
