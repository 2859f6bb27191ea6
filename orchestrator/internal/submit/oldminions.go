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
	"github.com/brine/brine/orchestrator/internal/core/fleet"
	"github.com/brine/brine/orchestrator/internal/core/workflows/traversal"
	"github.com/brine/brine/orchestrator/internal/files"
)

// oldMinionNotices names, for each call of a plan, the minions that would get it and are too old for it.
func oldMinionNotices(user access.User, spec batch.Spec, plan batch.Plan, members fleet.Members) (notices []string) {
	for _, call := range plan.Calls {
		lacked := lackedByOldMinions(spec, plan, call)
		if lacked == "" {
			continue
		}
		hosts := plan.Targets
		if call.RunOn != "" {
			hosts = []string{call.RunOn}
		}
		old := slices.DeleteFunc(slices.Clone(hosts), func(id string) bool {
			return !isOld(members.Find(id)) || !user.SeesMinion(id)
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

// isOld is false for a minion that has never said hello.
func isOld(m *fleet.Member) bool { return m != nil && m.Key != "" && m.Level < compat.Level() }

// lackedByOldMinions describes what a call needs that a minion at level 0 lacks, if anything.
func lackedByOldMinions(spec batch.Spec, plan batch.Plan, call batch.Call) string {
	if compat.IsNewFunction(call.Fun) && !plan.Salt {
		return call.Fun + ", which will fail there unless a module has that name"
	}
	if plan.Salt && !plan.Direct && call.Fun != batch.Reboot && !files.Sends(spec, plan, call) {
		return "" // Salt gets it.
	}
	words := call.Words
	if call.IsCommand() && len(words) > 0 {
		words = words[1:] // The command may look like a keyword.
	}
	var lacked []string
	for _, name := range compat.NewKeywords(call.Fun) {
		_, named := call.Kwarg[name]
		if named || slices.ContainsFunc(words, func(word string) bool { return strings.HasPrefix(word, name+"=") }) {
			lacked = append(lacked, name)
		}
	}
	isPositional := func(word string) bool { return !strings.Contains(word, "=") }
	if call.Fun == "pkg.upgrade" && (len(call.Arg) > 0 || slices.ContainsFunc(words, isPositional)) {
		lacked = append(lacked, "names of packages")
	}
	if len(lacked) == 0 {
		return ""
	}
	return fmt.Sprintf("%s with %s, which will fail there", call.Fun, strings.Join(lacked, " and "))
}

// oldMinionsInFlow is oldMinionNotices for the steps and undos of a workflow, as far as their targets are known.
func (s *Submitter) oldMinionsInFlow(
	ctx context.Context, user access.User, flow traversal.Plan, members fleet.Members,
) (notices []string) {
	if !slices.ContainsFunc(members, isOld) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, noticeTime)
	defer cancel()
	eachStep(flow, func(step workflow.Step, targetKnown bool) {
		for _, spec := range specsOf(step) {
			plan := s.planWithoutTargets(spec)
			isNew := func(c batch.Call) bool { return lackedByOldMinions(spec, plan, c) != "" }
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
