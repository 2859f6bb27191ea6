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
		bus.VerbFlowHistory:  handle(anyRole, a.history),
		bus.VerbFlowProgress: a.ofVisibleJob(handle(anyRole, a.progress)),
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
	var good *traversal.Plan
	err := a.Loop.Do(ctx, func(_ time.Time, c *core.Core) (err error) {
		flow, left, err = c.Workflows.Get(r.Name)
		good = c.Workflows.LastGood(r.Name)
		return cmp.Or(err, c.Workflows.CheckOwner(by.User, bus.FlowInfo{Name: r.Name}))
	})
	if err != nil {
		return bus.Flow{}, err
	}
	flow.Steps = map[string]bus.StepRecord{}
	for name, applied := range left.Applied() {
		flow.Steps[name] = applied.Record()
	}
	if good != nil {
		plan := *good
		plan.Base = left
		addNewcomers(flow.Steps, a.Submit.PreviewSteps(ctx, by.User, plan))
	}
	if !fits(flow) {
		flow.Inputs = nil
		dropNames(flow.Steps)
	}
	return flow, ctx.Err()
}

func addNewcomers(steps map[string]bus.StepRecord, planned []bus.PlannedStep) {
	for _, p := range planned {
		if step, applied := steps[p.Name]; applied && p.Newcomers.Count > 0 {
			step.Newcomers = p.Newcomers
			steps[p.Name] = step
		}
	}
}

// dropNames leaves only the counts of the minions that have drifted.
func dropNames(steps map[string]bus.StepRecord) {
	for name, step := range steps {
		step.Behind.Minions = nil
		step.Newcomers.Minions = nil
		steps[name] = step
	}
}

func (a flowAPI) history(ctx context.Context, by core.Caller, r bus.NameRequest) (bus.Page[bus.GoodApply], error) {
	applies, err := core.Ask(ctx, a.Loop, func(_ time.Time, c *core.Core) ([]bus.GoodApply, error) {
		applies, err := c.Workflows.History(r.Name)
		return applies, cmp.Or(err, c.Workflows.CheckOwner(by.User, bus.FlowInfo{Name: r.Name}))
	})
	var page bus.Page[bus.GoodApply]
	page.Items = fitting(new(budget), "applies", applies, &page.Notices)
	return page, err
}

func (a flowAPI) progress(ctx context.Context, _ core.Caller, r bus.JobRequest) (bus.Page[bus.NamedStep], error) {
	steps, err := core.Get(ctx, a.Loop, func(c *core.Core) []bus.NamedStep { return c.Workflows.Progress(r.JID) })
	var page bus.Page[bus.NamedStep]
	page.Items = fitting(new(budget), "steps", steps, &page.Notices)
	return page, err
}
