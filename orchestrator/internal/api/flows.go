package api

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/core"
	"github.com/brine/brine/orchestrator/internal/core/workflows/traversal"
)

// flowAPI has the verbs of workflows.
type flowAPI struct{ *Options }

func (a flowAPI) verbs() verbs {
	return verbs{
		bus.VerbFlowRun:      handle(operate, a.start(bus.OpRun)),
		bus.VerbFlowApply:    handle(operate, a.start(bus.OpApply)),
		bus.VerbFlowRollback: handle(operate, a.start(bus.OpRollback)),
		bus.VerbFlowDestroy:  handle(operate, a.start(bus.OpDestroy)),
		bus.VerbFlowPlan:     handle(operate, a.plan),
		bus.VerbFlowList:     handle(anyRole, a.list),
		bus.VerbFlowShow:     handle(anyRole, a.show),
		bus.VerbFlowProgress: a.ofOwnJob(handle(anyRole, a.progress)),
	}
}

func (a flowAPI) start(op bus.Op) handler[bus.FlowRequest, bus.RunReply] {
	return func(ctx context.Context, by core.Caller, r bus.FlowRequest) (bus.RunReply, error) {
		return a.Submit.Flow(ctx, by, op, r)
	}
}

func (a flowAPI) plan(ctx context.Context, by core.Caller, r bus.FlowPlanRequest) (bus.FlowPlan, error) {
	plan, err := a.Submit.PreviewFlow(ctx, by.User, r)
	plan.Steps = fitting(new(budget), "steps", plan.Steps, &plan.Notices)
	return plan, err
}

func (a flowAPI) list(ctx context.Context, by core.Caller, r bus.PageRequest) (bus.Page[bus.Flow], error) {
	flows, err := core.Get(ctx, a.Loop, func(c *core.Core) []bus.Flow { return c.Workflows.List() })
	flows = slices.DeleteFunc(flows, func(f bus.Flow) bool { return !by.Sees(f.User) })
	return pageByID(flows, r.Cursor, func(f bus.Flow) string { return f.Name }), err
}

func (a flowAPI) show(ctx context.Context, by core.Caller, r bus.NameRequest) (bus.Flow, error) {
	var flow bus.Flow
	var left *traversal.State
	err := a.Loop.Do(ctx, func(_ time.Time, c *core.Core) (err error) {
		flow, left, err = c.Workflows.Get(r.Name)
		return cmp.Or(err, c.Workflows.CheckOwner(by.User, bus.FlowInfo{Name: r.Name}))
	})
	if err != nil {
		return bus.Flow{}, err
	}
	flow.Steps = map[string]bus.StepRecord{}
	for name, applied := range left.Applied() {
		flow.Steps[name] = applied.Record()
	}
	if !fits(flow) {
		flow.Inputs = nil
	}
	return flow, nil
}

func (a flowAPI) progress(ctx context.Context, _ core.Caller, r bus.JobRequest) (bus.Page[bus.NamedStep], error) {
	steps, err := core.Get(ctx, a.Loop, func(c *core.Core) []bus.NamedStep { return c.Workflows.Progress(r.JID) })
	var page bus.Page[bus.NamedStep]
	page.Items = fitting(new(budget), "steps", steps, &page.Notices)
	return page, err
}
