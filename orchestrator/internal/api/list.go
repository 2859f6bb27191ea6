package api

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/batch/target"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/access"
	"github.com/brine/brine/orchestrator/internal/core"
	"github.com/brine/brine/orchestrator/internal/core/jobs"
	"github.com/brine/brine/orchestrator/internal/journal"
	"github.com/brine/brine/orchestrator/internal/wire"
)

const (
	defaultLimit, maxLimit = 100, 1000
	// A search looks at so many jobs, or for so long, for one page.
	searchLimit, searchTime = 2000, time.Second
)

var statuses = []batch.Status{
	batch.StatusQueued, batch.StatusWaiting, batch.StatusRunning, batch.StatusPaused, batch.StatusCanceling,
	batch.StatusSuccess, batch.StatusError, batch.StatusCanceled,
}

// A filter is the part of a request that needs a job's record. A nil glob takes all.
type filter struct {
	statuses          []batch.Status
	user, fun, minion *target.Target
	viewer            access.User
}

// globs gathers the faults of a request while its globs are read.
type globs []error

// parse returns nil for no glob.
func (g *globs) parse(field, text string) *target.Target {
	if text == "" {
		return nil
	}
	parsed, err := target.Parse(text, target.Options{})
	if err != nil {
		*g = append(*g, fmt.Errorf("%s: %w", field, err))
	}
	return parsed
}

func newFilter(r bus.ListRequest) (f filter, err error) {
	var faults globs
	if r.Limit < 0 {
		faults = append(faults, errors.New("limit: it cannot be negative; leave it out"))
	}
	if r.Cursor != "" && !bus.IsJID(r.Cursor) {
		faults = append(faults, fmt.Errorf("cursor: %.40q is not a jid; give the last of the page before", r.Cursor))
	}
	for _, status := range r.Status {
		if !slices.Contains(statuses, status) {
			faults = append(faults, fmt.Errorf("status: %.40q is unknown; write some of %v", status, statuses))
		}
	}
	f = filter{statuses: r.Status, user: faults.parse("user", r.User), fun: faults.parse("fun", r.Fun), minion: faults.parse("minion", r.Minion)}
	return f, errors.Join(faults...)
}

func (f filter) narrows() bool {
	return len(f.statuses) > 0 || cmp.Or(f.user, f.fun, f.minion) != nil || f.viewer.Restricted()
}

func matches(glob *target.Target, name string) bool {
	if glob == nil {
		return true
	}
	verdict, _ := glob.Match(name, nil) // A glob cannot fail.
	return verdict == target.Yes
}

// takes completes a record, and reports whether it passes the filter.
func (s *Server) takes(ctx context.Context, f filter, record *bus.Record) (bool, error) {
	err := s.complete(ctx, record)
	ok := err == nil && f.viewer.Sees(record.User) && (len(f.statuses) == 0 || slices.Contains(f.statuses, record.Status)) && matches(f.user, record.User) &&
		slices.ContainsFunc(record.Spec.MainCalls(), func(c batch.Call) bool { return matches(f.fun, c.Fun) })
	if ok && f.minion != nil {
		var submission jobs.Submission
		submission, err = jobs.ReadSubmission(ctx, s.Journal, record.JID)
		ok = slices.ContainsFunc(submission.Plan.Targets, func(id string) bool { return matches(f.minion, id) })
	}
	if errors.Is(err, journal.ErrNotFound) { // Retention has just taken it.
		return false, nil
	}
	return ok, err
}

func (s *Server) listJobs(ctx context.Context, user caller, r bus.ListRequest) (page bus.Page[bus.Record], err error) {
	f, err := newFilter(r)
	if err != nil {
		return page, wire.Invalid(err)
	}
	f.viewer = user.User
	r.Unfinished = r.Unfinished || len(r.Status) > 0 && !slices.ContainsFunc(r.Status, batch.Status.Ended)
	limit := min(cmp.Or(r.Limit, defaultLimit), maxLimit)
	most := limit
	if f.narrows() {
		most = searchLimit
	}
	var records []bus.Record
	if err := s.Loop.Do(ctx, func(now time.Time, st *core.Core) error {
		records = st.Board.List(now, r, most+1)
		return nil
	}); err != nil {
		return page, err
	}
	page.Items = []bus.Record{}
	used, began := budget(0), time.Now()
	for i, record := range records {
		full := i == most || len(page.Items) == limit || i > 0 && f.narrows() && time.Since(began) > searchTime
		taken := false
		if !full {
			if taken, err = s.takes(ctx, f, &record); err != nil {
				return page, err
			}
		}
		if full || taken && !used.admits(record) {
			page.Next = records[i-1].JID
			break
		}
		if taken {
			page.Items = append(page.Items, record)
		}
	}
	return page, nil
}
