package api

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/core"
	"github.com/brine/brine/orchestrator/internal/jobindex"
	"github.com/brine/brine/orchestrator/internal/joblog"
	"github.com/brine/brine/orchestrator/internal/journal"
	"github.com/brine/brine/orchestrator/internal/wire"
)

const (
	defaultLimit = 100
	maxLimit     = 1000
	// For one page, a search reads so many jobs, looks so many up in the index, or goes on for so long.
	searchLimit = 2000
	lookupLimit = 10_000
	searchTime  = time.Second
)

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

// filtered completes a record, and reports whether it passes the filter. The index learns what had to be read.
func (a *jobAPI) filtered(ctx context.Context, f *jobFilter, record bus.Record) (_ bus.Record, taken bool, err error) {
	isClosed := record.Status == ""
	record, err = joblog.Complete(ctx, a.Journal, record)
	if err == nil && isClosed {
		a.Index.AddSummary(record)
	}
	taken = err == nil && f.takes(record.JID, jobindex.TraitsOf(record))
	if taken && f.minion.isSet() {
		var job joblog.Submission
		job, err = joblog.ReadSubmission(ctx, a.Jobs, record.JID)
		taken = slices.ContainsFunc(job.Plan.Targets, f.minion.matches)
		if err == nil && isClosed {
			a.Index.AddTargets(record.JID, job.Plan.Targets)
		}
	}
	if errors.Is(err, journal.ErrNotFound) { // Retention has just taken it.
		return record, false, nil
	}
	return record, taken, err
}

// candidates are the jobs at which one page may look, as the loop had them.
type candidates struct {
	jids []string // The newest first.
	more bool
	// inMemory has the summaries of those that are not closed.
	inMemory map[string]bus.Record
	retries  map[string][]bus.Record
}

func listCandidates(now time.Time, c *core.Core, r bus.ListRequest, most int) candidates {
	found := candidates{inMemory: map[string]bus.Record{}, retries: map[string][]bus.Record{}}
	for jid, isInMemory := range c.Jobs.Listed(now, r) {
		if len(found.jids) == most || max(len(found.inMemory), len(found.retries)) == searchLimit {
			found.more = true
			break
		}
		found.jids = append(found.jids, jid)
		if isInMemory {
			found.inMemory[jid] = c.Jobs.Summary(jid)
		}
		if retries := c.Jobs.Retries(jid); retries != nil {
			found.retries[jid] = retries
		}
	}
	return found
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
	most := limit
	if f.narrows() {
		most = lookupLimit
	}
	found, err := core.Ask(ctx, a.Loop, func(now time.Time, c *core.Core) (candidates, error) {
		f.awaiting = awaitingApprover(c, by)
		return listCandidates(now, c, r, most), nil
	})
	if err != nil {
		return page, err
	}
	var used budget
	read := 0
	began := time.Now()
	for i, jid := range found.jids {
		timeIsUp := i > 0 && (f.narrows() || r.OutcomeOf != "") && time.Since(began) > searchTime
		if read == searchLimit || len(page.Items) == limit || timeIsUp {
			page.Next = found.jids[i-1]
			return page, nil
		}
		record, isInMemory := found.inMemory[jid]
		if !isInMemory && f.rulesOut(a.Index, jid) {
			continue
		}
		read++
		record.JID = jid
		record, taken, err := a.filtered(ctx, f, record)
		if err != nil {
			return page, err
		}
		if !taken {
			continue
		}
		record.Retries, err = joblog.Retries(ctx, a.Journal, found.retries[jid])
		if err == nil && r.OutcomeOf != "" {
			record, err = a.withOutcome(ctx, record, r.OutcomeOf)
		}
		if err != nil {
			return page, err
		}
		if !used.admits(record) {
			page.Next = found.jids[i-1]
			return page, nil
		}
		page.Items = append(page.Items, record)
	}
	if found.more {
		page.Next = found.jids[len(found.jids)-1]
	}
	return page, nil
}
