package api

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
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
	search            string // In lower case.
}

func newJobFilter(viewer access.User, r bus.ListRequest) (jobFilter, error) {
	var faults document.FaultList
	faults.Check(r.Limit >= 0, "limit: it cannot be negative; leave it out")
	faults.Check(r.Cursor == "" || bus.IsJID(r.Cursor),
		"cursor: %.40q is not a jid; give the last of the page before", r.Cursor)
	faults.Check(len(r.JIDs) <= maxLimit, "jids: there are over %d; ask for them in parts", maxLimit)
	for _, status := range r.Status {
		faults.Check(slices.Contains(statuses, status), "status: %.40q is unknown; write some of %v", status, statuses)
	}
	f := jobFilter{
		viewer:   viewer,
		statuses: r.Status,
		user:     parseGlob(&faults, "user", r.User),
		fun:      parseGlob(&faults, "fun", r.Fun),
		minion:   parseGlob(&faults, "minion", r.Minion),
		search:   strings.ToLower(strings.TrimSpace(r.Search)),
	}
	return f, faults.Err()
}

func (f jobFilter) narrows() bool {
	hasGlob := f.user.isSet() || f.fun.isSet() || f.minion.isSet()
	return hasGlob || len(f.statuses) > 0 || f.search != "" || f.viewer.Restricted()
}

// takes applies all of the filter but its minion.
func (f jobFilter) takes(record bus.Record) bool {
	hasStatus := len(f.statuses) == 0 || slices.Contains(f.statuses, record.Status)
	hasFun := slices.ContainsFunc(record.Spec.MainCalls(), func(c batch.Call) bool { return f.fun.matches(c.Fun) })
	isVisible := f.viewer.Sees(record.User) || f.awaiting[record.JID]
	return hasStatus && hasFun && isVisible && f.user.matches(record.User) &&
		(f.search == "" || strings.Contains(searchText(record), f.search))
}

// searchText has, in lower case and a line for each, all in which a search looks.
func searchText(r bus.Record) string {
	lines := []string{r.JID, r.What(), r.Step, r.Spec.Target.String()}
	if r.Cause != nil {
		lines = append(lines, r.Cause.Name, r.Cause.Runbook)
	}
	for _, call := range r.Spec.AllCalls() {
		words := []string{call.Fun}
		for _, argument := range call.Shown() {
			text, isText := argument.(string)
			if !isText {
				text = string(wire.Encode(argument))
			}
			words = append(words, text)
		}
		lines = append(lines, call.Name, strings.Join(words, " "))
	}
	return strings.ToLower(strings.Join(lines, "\n"))
}

// withOutcome adds a minion's outcome to a record.
func (a *jobAPI) withOutcome(ctx context.Context, record bus.Record, minion string) (bus.Record, error) {
	job, err := joblog.ReadSubmission(ctx, a.Jobs, record.JID)
	if errors.Is(err, journal.ErrNotFound) { // Retention has just taken it.
		return record, nil
	}
	if err != nil {
		return record, err
	}
	turns, err := job.ReadTurns(ctx, a.Jobs)
	if i := slices.IndexFunc(turns, func(t joblog.Turn) bool { return t.ID == minion }); i >= 0 {
		record.Minions = map[string]*bus.MinionRecord{minion: {Outcome: turns[i].Outcome}}
	}
	return record, err
}

// filtered completes a record, and reports whether it passes the filter.
func (a *jobAPI) filtered(ctx context.Context, f jobFilter, record bus.Record) (_ bus.Record, taken bool, err error) {
	record, err = joblog.Complete(ctx, a.Journal, record)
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
	retries := map[string][]bus.Record{}
	records, err := core.Ask(ctx, a.Loop, func(now time.Time, c *core.Core) ([]bus.Record, error) {
		f.awaiting = awaitingApprover(c, by)
		records := c.Jobs.List(now, r, mostRead+1) // The extra one shows whether there is a next page.
		for _, record := range records {
			if found := c.Jobs.Retries(record.JID); found != nil {
				retries[record.JID] = found
			}
		}
		return records, nil
	})
	if err != nil {
		return page, err
	}
	var used budget
	began := time.Now()
	for i, record := range records {
		timeIsUp := i > 0 && (f.narrows() || r.OutcomeOf != "") && time.Since(began) > searchTime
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
		record.Retries, err = joblog.Retries(ctx, a.Journal, retries[record.JID])
		if err == nil && r.OutcomeOf != "" {
			record, err = a.withOutcome(ctx, record, r.OutcomeOf)
		}
		if err != nil {
			return page, err
		}
		if !used.admits(record) {
			page.Next = records[i-1].JID
			break
		}
		page.Items = append(page.Items, record)
	}
	return page, nil
}
