package api

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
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

// maxNotices bounds those of one kind that a job gets.
const maxNotices = 20

// addNotices adds those that are new, as far as there is room.
func addNotices(notices []string, more ...string) []string {
	for _, notice := range more {
		if len(notices) < maxNotices && !slices.Contains(notices, notice) {
			notices = append(notices, notice)
		}
	}
	return notices
}

// scopeOf settles which minions a workflow's limit and exclude leave. The scope is nil if the request has neither.
func (s *Server) scopeOf(ctx context.Context, user caller, r bus.FlowRequest, plan traversal.Plan) (*traversal.Scope, []string, error) {
	if r.Limit == nil && r.Exclude == nil {
		return nil, nil, nil
	}
	if err := refuseBorrowing(r.Workflow); err != nil {
		return nil, nil, wire.Invalid(err)
	}
	narrowed := batch.Spec{Target: batch.Target{"*"}, Limit: r.Limit, Exclude: r.Exclude}
	request := requestOf(narrowed)
	found, err := s.resolve(ctx, user, request, target.Parse)
	if err != nil {
		return nil, nil, err
	}
	ids := found.ids
	// An id that a step lists and that has no key must still be reported as down, unless it is left out.
	if strangers := s.listedStrangers(ctx, plan, found.members); len(strangers) > 0 {
		request.Target, request.TargetType = strangers, "list"
		more, err := s.resolve(ctx, user, request, target.Parse)
		if err != nil {
			return nil, nil, err
		}
		ids = append(ids, more.ids...)
	}
	scope := traversal.NewScope(r.Limit, r.Exclude, ids)
	shown := slices.DeleteFunc(slices.Clone(scope.Minions), func(id string) bool { return !user.SeesMinion(id) })
	if len(shown) == 0 {
		return nil, nil, noMatch(narrowed, found.notices)
	}
	return scope, append(found.notices, "the limit and exclude keep every step and undo to "+target.Names(shown)), nil
}

// refuseIdle refuses a workflow that could do nothing within its scope, and would still end as a success.
func (s *Server) refuseIdle(ctx context.Context, flow jobs.Flow, members fleet.Members) error {
	scope := flow.Plan.Scope
	if scope == nil {
		return nil
	}
	reached := false
	_ = flow.Plan.Workflow.Rehearse(flow.Plan.Inputs, func(step workflow.Step, targetKnown bool) { // Its faults have been named.
		reached = reached || !targetKnown || s.reaches(ctx, step.Spec, members, scope)
	})
	if !reached && flow.Op == bus.OpApply { // It may have something to undo there.
		left, err := ask(ctx, s.Loop, func(_ time.Time, st *core.Core) (*traversal.State, error) {
			_, left, _ := st.Board.Flow(flow.Name) // A new name has left nothing.
			return left, nil
		})
		if err != nil {
			return err
		}
		reached = scope.Touches(left)
	}
	if reached {
		return nil
	}
	return wire.Refuse(bus.CodeNoMatch, "no step of the workflow has a minion that is left by the limit and the exclude; "+
		"`brine flow plan` without them shows the steps' minions")
}

// reaches reports whether a step's target may have a minion within a scope.
func (s *Server) reaches(ctx context.Context, spec batch.Spec, members fleet.Members, scope *traversal.Scope) bool {
	q, err := s.query(requestOf(spec), target.Parse)
	if err != nil {
		return true // The step will fail, and say why.
	}
	ids, _, err := members.Resolve(ctx, q)
	return err != nil || len(scope.Narrow(ids)) > 0
}

func refuseBorrowing(w *workflow.Workflow) error {
	var faults []error
	for path, level := range w.Levels() {
		for _, name := range slices.Sorted(maps.Keys(level.Steps)) {
			if level.Steps[name].Nodes != nil {
				faults = append(faults, fmt.Errorf("%ssteps.%s.nodes: a provider chooses these machines, "+
					"so a limit or an exclude cannot hold for them; drop those, or this step", path, name))
			}
		}
	}
	return errors.Join(faults...)
}

// knownQueries shows visit each distinct target of a plan that does not depend on a step's return.
func (s *Server) knownQueries(ctx context.Context, plan traversal.Plan, visit func(fleet.Query)) {
	seen := map[string]bool{}
	_ = plan.Workflow.Rehearse(plan.Inputs, func(step workflow.Step, targetKnown bool) { // Its faults have been named.
		request := requestOf(step.Spec)
		key := fmt.Sprintf("%q", request)
		if !targetKnown || seen[key] || ctx.Err() != nil {
			return
		}
		seen[key] = true
		if q, err := s.query(request, target.Parse); err == nil {
			visit(q)
		}
	})
}

// listedStrangers returns the ids that steps list, and that are not accepted minions.
func (s *Server) listedStrangers(ctx context.Context, plan traversal.Plan, members fleet.Members) []string {
	const most = 100_000
	strangers := map[string]bool{}
	s.knownQueries(ctx, plan, func(q fleet.Query) {
		for _, id := range q.Target.Listed() {
			if len(strangers) < most && members.Find(id) == nil {
				strangers[id] = true
			}
		}
	})
	return slices.Collect(maps.Keys(strangers))
}

// missingGrains tells of the grains that a workflow's steps test, and that no minion has yet.
func (s *Server) missingGrains(ctx context.Context, user caller, plan traversal.Plan, members fleet.Members) (notices []string) {
	ctx, cancel := context.WithTimeout(ctx, noticeTime)
	defer cancel()
	s.knownQueries(ctx, plan, func(q fleet.Query) {
		q.Sees = user.sight()
		notices = addNotices(notices, members.MissingGrains(ctx, q)...)
	})
	return notices
}
