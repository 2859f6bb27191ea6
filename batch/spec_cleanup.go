package batch

import (
	"cmp"
	"slices"
	"strings"

	"github.com/brine/brine/batch/document"
)

// cleanupPath ends the path of a cleanup in a spec.
const cleanupPath = "cleanup."

// EarlierJob stands in [Plan.OwedBy] for a call of a job that has left the cleanup pending.
const EarlierJob = -1

// checkCleanups refuses what would not work when a cleanup runs on its own, perhaps days later.
func checkCleanups(f *document.FaultList, s Spec) {
	for path, call := range s.AllCalls() {
		switch {
		case strings.HasSuffix(path, cleanupPath):
			f.Check(call.Cleanup == nil, "%scleanup: a cleanup has no cleanup of its own; remove it", path)
			f.Check(call.IfChanged == nil,
				"%sif_changed: a cleanup is owed whenever its call has run; move this to that call", path)
			f.Check(call.OnlyIf == "", "%sonlyif: a cleanup that is skipped counts as paid, so a failing check would "+
				"lose it; say with unless when it is done already, or make the check a call", path)
			f.Check(!call.Reverts(), "%sfun: nothing follows a failed cleanup; drop revert_on_failure", path)
		case strings.HasPrefix(path, "on_failure"):
			f.Check(call.Cleanup == nil,
				"%scleanup: no cleanup runs after a failure; make it the next call on failure", path)
		}
	}
}

// linkCleanups notes which call owes each cleanup, and names the cleanups after those calls.
// The plan's calls are in the order of [Spec.AllCalls].
func (p *Plan) linkCleanups(mainCalls int) {
	for owner := mainCalls - 1; owner >= 0; owner-- {
		call := &p.Calls[owner]
		if call.Cleanup == nil {
			continue
		}
		call.Cleanup = nil
		cleanup := &p.Calls[mainCalls+len(p.OwedBy)]
		cleanup.Name = cmp.Or(cleanup.Name, call.Name, call.Fun)
		p.OwedBy = append(p.OwedBy, owner)
	}
}

// FirstCleanup returns the index of the first cleanup among the calls, or of the place where that would be.
func (p *Plan) FirstCleanup() int { return len(p.Calls) - p.Cleanup - len(p.OwedBy) }

// IsCleanup reports whether a call is a cleanup.
func (p *Plan) IsCleanup(call int) bool { return call >= p.FirstCleanup() && !p.OnFailure(call) }

// OnlyPays reports whether the batch is there to pay what earlier jobs have left pending. Its other calls are checks.
func (p *Plan) OnlyPays() bool { return len(p.OwedBy) > 0 && p.OwedBy[0] == EarlierJob }

// CleanupOf returns the cleanup that a call owes, if it has one.
func (p *Plan) CleanupOf(call int) (cleanup int, has bool) {
	i := slices.Index(p.OwedBy, call)
	return p.FirstCleanup() + i, i >= 0
}
