package dashboard

import (
	"context"
	"slices"
	"strings"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
)

// A jobsPage has some jobs, the newest first.
type jobsPage struct {
	Rows     []summary `json:"rows"`
	HasOlder bool      `json:"has_older"`
}

// cursor returns the jid before which a page of jobs starts. The query has those of the newer pages too.
func (v viewer) cursor() string {
	cursors := strings.Split(v.query.Get("before"), "-")
	return cursors[len(cursors)-1]
}

func (v viewer) pageOfJobs(ctx context.Context, request bus.ListRequest) (jobsPage, error) {
	size := request.Limit
	request.Limit++ // The extra one shows whether there are older ones.
	request.Cursor = v.cursor()
	records, err := v.FindJobs(ctx, request)
	if err != nil {
		return jobsPage{}, err
	}
	rows, err := v.summaries(ctx, records[:min(len(records), size)])
	return jobsPage{rows, len(records) > size}, err
}

func listJobs(ctx context.Context, v viewer) (jobsPage, error) {
	request := bus.ListRequest{
		Limit:  pageRows,
		Search: v.query.Get("search"),
		User:   strings.TrimSpace(v.query.Get("user")),
		Minion: strings.TrimSpace(v.query.Get("minion")),
	}
	if status := v.query.Get("status"); status == "unfinished" {
		request.Unfinished = true
	} else if status != "" {
		request.Status = []batch.Status{batch.Status(status)}
	}
	return v.pageOfJobs(ctx, request)
}

type queuePage struct {
	bus.QueueState
	Running table[bus.QueuedJob] `json:"running"`
	Waiting table[bus.QueuedJob] `json:"waiting"`
	// Summaries are those of the jobs in the two tables.
	Summaries map[string]summary   `json:"summaries"`
	Locks     table[bus.LockState] `json:"locks"`
}

func listQueue(ctx context.Context, v viewer) (page queuePage, err error) {
	queue, err := v.Queue(ctx)
	if err != nil {
		return page, err
	}
	var running, waiting []bus.QueuedJob
	for _, job := range queue.Items {
		if job.Status == batch.StatusRunning || job.Status == batch.StatusCanceling {
			running = append(running, job)
		} else {
			waiting = append(waiting, job)
		}
	}
	page.QueueState = queue.QueueState
	page.Running = pageOf(running, v.query.Get("running"))
	page.Waiting = pageOf(waiting, v.query.Get("waiting"))
	var jids []string
	for _, job := range slices.Concat(page.Running.Rows, page.Waiting.Rows) {
		jids = append(jids, job.JID)
	}
	page.Summaries, err = v.summariesOf(ctx, jids)
	var locks []bus.LockState
	if v.seesFleet && err == nil {
		locks, err = v.Locks(ctx)
	}
	slices.SortStableFunc(locks, func(a, b bus.LockState) int { return b.WaiterCount - a.WaiterCount })
	page.Locks = pageOf(locks, v.query.Get("locks"))
	return page, err
}
