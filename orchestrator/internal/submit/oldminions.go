package submit

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/batch/compat"
	"github.com/brine/brine/batch/target"
	"github.com/brine/brine/batch/workflow"
	"github.com/brine/brine/orchestrator/internal/access"
	"github.com/brine/brine/orchestrator/internal/core/batches"
	"github.com/brine/brine/orchestrator/internal/core/fleet"
	"github.com/brine/brine/orchestrator/internal/core/workflows/traversal"
	"github.com/brine/brine/orchestrator/internal/files"
)

// oldMinionNotices names, for each call of a plan, the minions that would get it and are too old for it.
func oldMinionNotices(user access.User, spec batch.Spec, plan batch.Plan, members fleet.Members) (notices []string) {
	for i, call := range plan.Calls {
		if plan.IsRevert(i) {
			continue
		}
		level, lacked := lackedByOldMinions(spec, plan, call)
		if level == 0 {
			continue
		}
		hosts := plan.Targets
		if call.RunOn != "" {
			hosts = []string{call.RunOn}
		}
		old := slices.DeleteFunc(slices.Clone(hosts), func(id string) bool {
			return !isBelow(members.Find(id), level) || !user.SeesMinion(id)
		})
		if len(old) == 0 {
			continue
		}
		slices.SortFunc(old, batch.CompareIDs)
		notice := fmt.Sprintf("brine-minion on %s is too old for %s; upgrade it first", target.Names(old), lacked)
		notices = addNotices(notices, notice)
	}
	return notices
}

// isBelow is false for a minion that has never said hello.
func isBelow(m *fleet.Member, level int) bool { return m != nil && m.Key != "" && m.Level < level }

// lackedByOldMinions returns the level below which a call may fail, and describes why.
func lackedByOldMinions(spec batch.Spec, plan batch.Plan, call batch.Call) (level int, lacked string) {
	if plan.Test {
		return batches.TestLevel, "a test, so nothing is tested there"
	}
	if level := compat.FunctionLevel(call.Fun); level > 0 && !plan.Salt {
		return level, call.Fun + ", which will fail there unless a module has that name"
	}
	level, what := batches.Needs(&plan, call, files.Sends(spec, plan, call))
	if level == 0 {
		return 0, ""
	}
	return level, fmt.Sprintf("%s with %s, which will fail there", call.Fun, strings.Join(what, " and "))
}

// oldMinionsInFlow is oldMinionNotices for the steps and undos of a workflow, as far as their targets are known.
func (s *Submitter) oldMinionsInFlow(
	ctx context.Context, user access.User, flow traversal.Plan, members fleet.Members,
) (notices []string) {
	if !slices.ContainsFunc(members, func(m *fleet.Member) bool { return isBelow(m, compat.Level()) }) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, noticeTime)
	defer cancel()
	eachStep(flow, func(step workflow.Step, targetKnown bool) {
		for _, spec := range specsOf(step) {
			spec.Test = flow.Test
			plan := s.planWithoutTargets(spec)
			isNew := func(c batch.Call) bool {
				level, _ := lackedByOldMinions(spec, plan, c)
				return level > 0
			}
			if !slices.ContainsFunc(plan.Calls, isNew) {
				continue
			}
			q, err := s.Matcher().query(requestOf(step.Spec), target.Parse)
			if err == nil && targetKnown && ctx.Err() == nil {
				ids, _, _ := members.Resolve(ctx, q) // The step's own job tells of any that this misses.
				plan.Targets = flow.Scope.Narrow(ids)
			}
			notices = addNotices(notices, oldMinionNotices(user, spec, plan, members)...)
		}
	})
	return notices
}
