package submit

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/batch/document"
	"github.com/brine/brine/batch/target"
	"github.com/brine/brine/batch/workflow"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/access"
	"github.com/brine/brine/orchestrator/internal/core"
	"github.com/brine/brine/orchestrator/internal/core/fleet"
	"github.com/brine/brine/orchestrator/internal/core/loans/nodes"
	"github.com/brine/brine/orchestrator/internal/core/workflows/traversal"
	"github.com/brine/brine/orchestrator/internal/joblog"
	"github.com/brine/brine/orchestrator/internal/wire"
)

// maxStrangers bounds the ids without a key that a scope keeps.
const maxStrangers = 100_000

// scopeOf settles which minions a workflow's limit and exclude leave. The scope is nil if the request has neither.
func (m Matcher) scopeOf(
	ctx context.Context, user access.User, r bus.FlowRequest, plan traversal.Plan,
) (scope *traversal.Scope, notices []string, err error) {
	if r.Limit == nil && r.Exclude == nil {
		return nil, nil, nil
	}
	if err := refuseBorrowing(r.Workflow); err != nil {
		return nil, nil, wire.Invalid(err)
	}
	narrowed := batch.Spec{Target: batch.Target{"*"}, Limit: r.Limit, Exclude: r.Exclude}
	request := requestOf(narrowed)
	found, err := m.resolve(ctx, user, request, target.Parse)
	if err != nil {
		return nil, nil, err
	}
	ids := found.ids
	// An id that a step lists and that has no key must still be reported as down, unless it is left out.
	if strangers := m.listedStrangers(ctx, plan, found.members); len(strangers) > 0 {
		request.Target = strangers
		request.TargetType = "list"
		more, err := m.resolve(ctx, user, request, target.Parse)
		if err != nil {
			return nil, nil, err
		}
		ids = append(ids, more.ids...)
	}
	scope = traversal.NewScope(r.Limit, r.Exclude, ids)
	shown := visibleTo(user, scope.Minions)
	if len(shown) == 0 {
		return nil, nil, noMatch(narrowed, found.notices)
	}
	return scope, append(found.notices, "the limit and exclude keep every step and undo to "+target.Names(shown)), nil
}

func refuseBorrowing(w *workflow.Workflow) error {
	var faults document.FaultList
	for path := range nodes.RequestsOf(w) {
		faults.Addf("%s: a provider chooses these machines, "+
			"so a limit or an exclude cannot hold for them; drop those, or this step", path)
	}
	return faults.Err()
}

// refuseIdle refuses a workflow that could do nothing within its scope, and would still end as a success.
func (m Matcher) refuseIdle(ctx context.Context, flow joblog.Flow, members fleet.Members) error {
	scope := flow.Plan.Scope
	if scope == nil {
		return nil
	}
	reached := false
	eachStep(flow.Plan, func(step workflow.Step, targetKnown bool) {
		reached = reached || !targetKnown || m.reaches(ctx, step.Spec, members, scope)
	})
	if !reached && flow.Op == bus.OpApply { // It may have something to undo there.
		left, err := core.Get(ctx, m.loop, func(c *core.Core) *traversal.State {
			_, left, _ := c.Workflows.Get(flow.Name) // A new name has left nothing.
			return left
		})
		if err != nil {
			return err
		}
		reached = scope.Touches(left)
	}
	if reached {
		return nil
	}
	const text = "no step of the workflow has a minion that is left by the limit and the exclude; " +
		"`brine flow plan` without them shows the steps' minions"
	return wire.Refuse(bus.CodeNoMatch, text)
}

// reaches reports whether a step's target may have a minion within a scope.
func (m Matcher) reaches(ctx context.Context, spec batch.Spec, members fleet.Members, scope *traversal.Scope) bool {
	q, err := m.query(requestOf(spec), target.Parse)
	if err != nil {
		return true // The step will fail, and say why.
	}
	ids, _, err := members.Resolve(ctx, q)
	return err != nil || len(scope.Narrow(ids)) > 0
}

// eachKnownQuery shows visit each distinct target of a plan that does not depend on a step's return.
func (m Matcher) eachKnownQuery(ctx context.Context, plan traversal.Plan, visit func(fleet.Query)) {
	seen := map[string]bool{}
	eachStep(plan, func(step workflow.Step, targetKnown bool) {
		request := requestOf(step.Spec)
		key := fmt.Sprintf("%q", request)
		if !targetKnown || seen[key] || ctx.Err() != nil {
			return
		}
		seen[key] = true
		if q, err := m.query(request, target.Parse); err == nil {
			visit(q)
		}
	})
}

// listedStrangers returns the ids that steps list, and that are not accepted minions.
func (m Matcher) listedStrangers(ctx context.Context, plan traversal.Plan, members fleet.Members) []string {
	strangers := map[string]bool{}
	m.eachKnownQuery(ctx, plan, func(q fleet.Query) {
		for _, id := range q.Target.Listed() {
			if len(strangers) < maxStrangers && !members.Has(id) {
				strangers[id] = true
			}
		}
	})
	return slices.Collect(maps.Keys(strangers))
}
