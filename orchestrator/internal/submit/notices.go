package submit

import (
	"context"
	"fmt"
	"slices"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/batch/target"
	"github.com/brine/brine/orchestrator/internal/access"
	"github.com/brine/brine/orchestrator/internal/core/fleet"
	"github.com/brine/brine/orchestrator/internal/core/workflows/traversal"
)

// maxNotices bounds the notices of one kind that a job gets.
const maxNotices = 20

// addNotices adds the notices that are new, as far as there is room.
func addNotices(notices []string, more ...string) []string {
	for _, notice := range more {
		if len(notices) < maxNotices && !slices.Contains(notices, notice) {
			notices = append(notices, notice)
		}
	}
	return notices
}

// testNotice says that a test may show more than the job would change.
func testNotice(spec batch.Spec) []string {
	hasGuard := func(c batch.Call) bool { return c.OnlyIf != "" || c.Unless != "" }
	if !spec.Test || !slices.ContainsFunc(spec.MainCalls(), hasGuard) {
		return nil
	}
	return []string{"a test runs no onlyif and no unless, so it shows calls that those might skip"}
}

// cloneNotice names the chosen minions that have a clone.
func (r resolution) cloneNotice() []string {
	return r.noticeOf(r.clones, "several agents hold the key of %s, as clones do, and only one of them gets the job; "+
		"on the others, empty the data folder and set another id")
}

// configNotice names the chosen minions that run on their last good config.
func (r resolution) configNotice() []string {
	return r.noticeOf(r.misconfigured,
		"a fault in the config leaves %s on the last good one; `brine minions` shows the fault")
}

// noticeOf names the chosen minions that are in a list, if any. The list is in natural order.
func (r resolution) noticeOf(sorted []string, format string) []string {
	var ids []string
	for _, id := range r.ids {
		if _, found := slices.BinarySearchFunc(sorted, id, batch.CompareIDs); found {
			ids = append(ids, id)
		}
	}
	if len(ids) == 0 {
		return nil
	}
	return []string{fmt.Sprintf(format, target.Names(ids))}
}

// missingGrains tells of the grains that a workflow's steps test, and that no minion has yet.
func (m Matcher) missingGrains(
	ctx context.Context, user access.User, plan traversal.Plan, members fleet.Members,
) (notices []string) {
	ctx, cancel := context.WithTimeout(ctx, noticeTime)
	defer cancel()
	m.eachKnownQuery(ctx, plan, func(q fleet.Query) {
		q.Sees = sightOf(user)
		notices = addNotices(notices, members.MissingGrains(ctx, q)...)
	})
	return notices
}
