package leader

import (
	"context"
	"errors"
	"time"

	"github.com/rs/zerolog"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/core"
	"github.com/brine/brine/orchestrator/internal/jobindex"
	"github.com/brine/brine/orchestrator/internal/joblog"
	"github.com/brine/brine/orchestrator/internal/journal"
)

const (
	// maxClosed bounds the closed jobs that wait for the indexer.
	maxClosed = 4096
	// catchUpAfter keeps the reading of old jobs out of a failover, when the fleet reconnects.
	catchUpAfter = 30 * time.Second
	// catchUpPage is how many jobs are read between two rests, and catchUpRest is a rest's length in such readings.
	catchUpPage = 100
	catchUpRest = 4
)

// An indexer fills the index of jobs, beside the loop. What it misses, the first filter that needs it will read.
type indexer struct {
	index   *jobindex.Index
	loop    core.Loop
	journal *journal.Journal
	closed  chan joblog.Closed
	log     zerolog.Logger
}

// offer never blocks.
func (x *indexer) offer(job joblog.Closed) {
	select {
	case x.closed <- job:
	default:
	}
}

// follow adds the jobs that close in this term.
func (x *indexer) follow(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case job := <-x.closed:
			x.note(ctx, x.add(ctx, job))
		}
	}
}

// add reads from the journal what is not at hand.
func (x *indexer) add(ctx context.Context, job joblog.Closed) error {
	summary, submission, err := job.Read(ctx, x.journal)
	if err == nil {
		x.index.AddSummary(summary)
		x.index.AddTargets(job.JID, submission.Plan.Targets)
	}
	return err
}

func (x *indexer) note(ctx context.Context, err error) {
	if err != nil && !errors.Is(err, journal.ErrNotFound) && ctx.Err() == nil {
		x.log.Debug().Err(err).Msg("cannot index a job")
	}
}

// catchUp adds the jobs of earlier terms, the newest first, in one pass.
func (x *indexer) catchUp(ctx context.Context) {
	request := bus.ListRequest{}
	for rest := catchUpAfter; !x.index.IsFull(); {
		select {
		case <-ctx.Done():
			return
		case <-time.After(rest):
		}
		page, err := core.Ask(ctx, x.loop, func(now time.Time, c *core.Core) ([]bus.Record, error) {
			return c.Jobs.List(now, request, catchUpPage), nil
		})
		if err != nil || len(page) == 0 {
			return
		}
		began := time.Now()
		for _, job := range page {
			if traits, targets := x.index.Find(job.JID); traits == nil || targets == nil {
				x.note(ctx, x.add(ctx, joblog.Closed{JID: job.JID}))
			}
		}
		rest = max(catchUpRest*time.Since(began), time.Millisecond)
		request.Cursor = page[len(page)-1].JID
	}
}
