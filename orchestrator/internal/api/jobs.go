package api

import (
	"context"
	"slices"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/core"
	"github.com/brine/brine/orchestrator/internal/joblog"
	"github.com/brine/brine/orchestrator/internal/wire"
)

// jobAPI has the verbs that read and steer jobs.
type jobAPI struct {
	*Options
	largeEvents largeEvents
}

func (a *jobAPI) verbs() verbs {
	return verbs{
		bus.VerbJobList:     handle(anyRole, a.list),
		bus.VerbJobShow:     a.ofVisibleJob(handle(anyRole, a.show)),
		bus.VerbJobEvents:   a.ofVisibleJob(handle(anyRole, a.events)),
		bus.VerbJobCollect:  handle(operate, a.collect),
		bus.VerbJobField:    a.ofVisibleJob(handle(anyRole, a.field)),
		bus.VerbJobCancel:   a.ofOwnJob(handle(operate, a.cancel)),
		bus.VerbJobPause:    a.ofOwnJob(handle(operate, a.pause)),
		bus.VerbJobResume:   a.ofOwnJob(handle(operate, a.resume)),
		bus.VerbJobResize:   a.ofOwnJob(handle(operate, a.resize)),
		bus.VerbJobPriority: a.ofOwnJob(handle(operate, a.prioritize)),
	}
}

// summary returns a job's record without its minions.
func (o *Options) summary(ctx context.Context, jid string) (bus.Record, error) {
	record, err := core.Get(ctx, o.Loop, func(c *core.Core) bus.Record { return c.Jobs.Summary(jid) })
	if err != nil {
		return record, err
	}
	return joblog.Complete(ctx, o.Journal, record)
}

func (a *jobAPI) show(ctx context.Context, _ core.Caller, r bus.JobRequest) (bus.Record, error) {
	record, err := a.sum(ctx, r)
	if err == nil && record.Status.Ended() {
		record.Retries, err = a.Submit.Retries(ctx, r.JID)
	}
	return record, err
}

// sum adds a job's events up for as long as the sum can fit in a reply.
func (a *jobAPI) sum(ctx context.Context, r bus.JobRequest) (bus.Record, error) {
	var record bus.Record
	job, err := joblog.Find(ctx, a.Jobs, r.JID)
	if err != nil {
		return record, err
	}
	leastSize := targetsSize(job.Plan)
	if leastSize >= wire.MaxData {
		return a.withoutMinions(ctx, r.JID)
	}
	returnSizes := map[string]int{}
	for stored, err := range job.ReadEvents(ctx, a.Jobs, joblog.Position{}) {
		if err != nil {
			return record, err
		}
		changed, err := record.Apply(stored.Event)
		if err != nil {
			return record, err
		}
		for _, id := range changed {
			size := returnsSize(record.Minions[id])
			leastSize += size - returnSizes[id]
			returnSizes[id] = size
		}
		if leastSize >= wire.MaxData {
			return a.withoutMinions(ctx, r.JID)
		}
	}
	if !fits(record) {
		return a.withoutMinions(ctx, r.JID)
	}
	return record, nil
}

// targetsSize is the least that a plan's targets take of its job's record, whatever becomes of them.
func targetsSize(plan batch.Plan) (size int) {
	if plan.Subset > 0 { // Those that are not chosen leave the record.
		return 0
	}
	for _, id := range plan.Targets {
		size += len(id) + len(`"":{"outcome":"ok"}`)
	}
	return size
}

func returnsSize(m *bus.MinionRecord) (size int) {
	all := []*bus.Returned{m.Returned, m.Late}
	for _, call := range slices.Concat(m.Calls, m.OnFailure) {
		all = append(all, call.Returned)
	}
	for _, r := range all {
		if r != nil {
			size += len(r.Return)
		}
	}
	return size
}

func (a *jobAPI) withoutMinions(ctx context.Context, jid string) (bus.Record, error) {
	record, err := a.summary(ctx, jid)
	record.Truncated = []string{"minions"}
	if record.Flow != nil {
		record.Truncated = []string{"steps"}
	}
	return record, err
}
