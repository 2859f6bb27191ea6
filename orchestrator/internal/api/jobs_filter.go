package api

import (
	"slices"
	"strings"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/batch/document"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/access"
	"github.com/brine/brine/orchestrator/internal/jobindex"
)

var statuses = []batch.Status{
	batch.StatusQueued, batch.StatusWaiting, batch.StatusRunning, batch.StatusPaused, batch.StatusCanceling,
	batch.StatusSuccess, batch.StatusError, batch.StatusCanceled,
}

// A jobFilter is the part of a request that needs a job's record.
type jobFilter struct {
	viewer            access.User
	awaiting          map[string]bool // The jobs that wait for the viewer's approval.
	statuses          []batch.Status
	user, fun, minion glob
	search            string // In lower case.
	// hasMinion has the verdict on each list of targets so far, since many jobs share a long one.
	hasMinion map[*jobindex.Names]bool
}

func newJobFilter(viewer access.User, r bus.ListRequest) (*jobFilter, error) {
	var faults document.FaultList
	faults.Check(r.Limit >= 0, "limit: it cannot be negative; leave it out")
	faults.Check(r.Cursor == "" || bus.IsJID(r.Cursor),
		"cursor: %.40q is not a jid; give the last of the page before", r.Cursor)
	faults.Check(len(r.JIDs) <= maxLimit, "jids: there are over %d; ask for them in parts", maxLimit)
	for _, status := range r.Status {
		faults.Check(slices.Contains(statuses, status), "status: %.40q is unknown; write some of %v", status, statuses)
	}
	f := &jobFilter{
		viewer:    viewer,
		statuses:  r.Status,
		user:      parseGlob(&faults, "user", r.User),
		fun:       parseGlob(&faults, "fun", r.Fun),
		minion:    parseGlob(&faults, "minion", r.Minion),
		search:    strings.ToLower(strings.TrimSpace(r.Search)),
		hasMinion: map[*jobindex.Names]bool{},
	}
	return f, faults.Err()
}

func (f *jobFilter) narrows() bool {
	hasGlob := f.user.isSet() || f.fun.isSet() || f.minion.isSet()
	return hasGlob || len(f.statuses) > 0 || f.search != "" || f.viewer.Restricted()
}

// takes applies all of the filter but its minion.
func (f *jobFilter) takes(jid string, job jobindex.Traits) bool {
	hasStatus := len(f.statuses) == 0 || slices.Contains(f.statuses, job.Status)
	isVisible := f.viewer.Sees(job.User) || f.awaiting[jid]
	return hasStatus && isVisible && job.Funs.Any(f.fun.matches) && f.user.matches(job.User) &&
		job.Contains(jid, f.search)
}

// rulesOut reports whether the index shows that a closed job does not pass the filter.
func (f *jobFilter) rulesOut(index *jobindex.Index, jid string) bool {
	traits, targets := index.Find(jid)
	if traits != nil && !f.takes(jid, *traits) {
		return true
	}
	if targets == nil || !f.minion.isSet() {
		return false
	}
	if _, isKnown := f.hasMinion[targets]; !isKnown {
		f.hasMinion[targets] = targets.Any(f.minion.matches)
	}
	return !f.hasMinion[targets]
}
