package api

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/batch/document"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/access"
	"github.com/brine/brine/orchestrator/internal/core"
	"github.com/brine/brine/orchestrator/internal/joblog"
	"github.com/brine/brine/orchestrator/internal/journal"
	"github.com/brine/brine/orchestrator/internal/wire"
)

const (
	defaultLimit = 100
	maxLimit     = 1000
	// For one page, a search looks at so many jobs, or for so long.
	searchLimit = 2000
	searchTime  = time.Second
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
}

func newJobFilter(viewer access.User, r bus.ListRequest) (jobFilter, error) {
	var faults document.FaultList
	faults.Check(r.Limit >= 0, "limit: it cannot be negative; leave it out")
	faults.Check(r.Cursor == "" || bus.IsJID(r.Cursor),
		"cursor: %.40q is not a jid; give the last of the page before", r.Cursor)
	for _, status := range r.Status {
		faults.Check(slices.Contains(statuses, status), "status: %.40q is unknown; write some of %v", status, statuses)
	}
	f := jobFilter{
		viewer:   viewer,
		statuses: r.Status,
		user:     parseGlob(&faults, "user", r.User),
		fun:      parseGlob(&faults, "fun", r.Fun),
		minion:   parseGlob(&faults, "minion", r.Minion),
	}
	return f, faults.Err()
}

func (f jobFilter) narrows() bool {
	return len(f.statuses) > 0 || f.user.isSet() || f.fun.isSet() || f.minion.isSet() || f.viewer.Restricted()
}

// takes applies all of the filter but its minion.
func (f jobFilter) takes(record bus.Record) bool {
	hasStatus := len(f.statuses) == 0 || slices.Contains(f.statuses, record.Status)
	hasFun := slices.ContainsFunc(record.Spec.MainCalls(), func(c batch.Call) bool { return f.fun.matches(c.Fun) })
	isVisible := f.viewer.Sees(record.User) || f.awaiting[record.JID]
	return hasStatus && hasFun && isVisible && f.user.matches(record.User)
}

// filtered completes a record, and reports whether it passes the filter.
func (a *jobAPI) filtered(ctx context.Context, f jobFilter, record bus.Record) (_ bus.Record, taken bool, err error) {
	record, err = a.completed(ctx, record)
	taken = err == nil && f.takes(record)
	if taken && f.minion.isSet() {
		var job joblog.Submission
		job, err = joblog.ReadSubmission(ctx, a.Jobs, record.JID)
		taken = slices.ContainsFunc(job.Plan.Targets, f.minion.matches)
	}
	if errors.Is(err, journal.ErrNotFound) { // Retention has just taken it.
		return record, false, nil
	}
	return record, taken, err
}

func (a *jobAPI) list(ctx context.Context, by core.Caller, r bus.ListRequest) (bus.Page[bus.Record], error) {
	page := bus.Page[bus.Record]{Items: []bus.Record{}}
	f, err := newJobFilter(by.User, r)
	if err != nil {
		return page, wire.Invalid(err)
	}
	if len(r.Status) > 0 && !slices.ContainsFunc(r.Status, batch.Status.Ended) {
		r.Unfinished = true
	}
	limit := min(cmp.Or(r.Limit, defaultLimit), maxLimit)
	mostRead := limit
	if f.narrows() {
		mostRead = searchLimit
	}
	records, err := core.Ask(ctx, a.Loop, func(now time.Time, c *core.Core) ([]bus.Record, error) {
		f.awaiting = awaitingApprover(c, by)
		return c.Jobs.List(now, r, mostRead+1), nil // The extra one shows whether there is a next page.
	})
	if err != nil {
		return page, err
	}
	var used budget
	began := time.Now()
	for i, record := range records {
		timeIsUp := i > 0 && f.narrows() && time.Since(began) > searchTime
		if i == mostRead || len(page.Items) == limit || timeIsUp {
			page.Next = records[i-1].JID
			break
		}
		record, taken, err := a.filtered(ctx, f, record)
		if err != nil {
			return page, err
		}
		if !taken {
			continue
		}
		if !used.admits(record) {
			page.Next = records[i-1].JID
			break
		}
		page.Items = append(page.Items, record)
	}
	return page, nil
}
