package batches

import (
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/wire"
)

// abandonTime is how long a fetch goes on while its client asks for nothing. It is longer than a minion waits.
const abandonTime = 90 * time.Second

func (r *runner) isFetch() bool { return r.job.Plan.Calls[0].Fun == batch.Fetch && r.job.Plan.Single() }

// Collecting notes a request of the client of a fetch, and returns the agent that is to get it.
// That is empty unless the minion's call is running.
func (b *Batches) Collecting(now time.Time, user string, request bus.CollectRequest) (agent string, err error) {
	r := b.open[request.JID]
	switch {
	case r == nil: // It has ended.
		return "", nil
	case r.job.User != user || !r.isFetch():
		const text = "job %s is not a fetch of yours; start one with `brine fetch`"
		return "", wire.Refuse(bus.CodeForbidden, text, request.JID)
	}
	r.collected = now
	if r.Outcome(request.Minion) != batch.Running || r.job.Plan.Calls[0].RunOn != "" {
		return "", nil
	}
	return r.agents[request.Minion], nil
}

// Collected tells a fetch that a minion has sent a piece.
func (b *Batches) Collected(now time.Time, request bus.CollectRequest) {
	report := Report{Minion: request.Minion}
	report.JID = request.JID
	if r := b.open[request.JID]; r != nil && r.awaits(report) {
		r.noteProgress(now, report, batch.StillRunning, progress{request.Piece.Offset, request.Size})
	}
}

// endAbandonedFetch keeps a fetch whose client has gone from going through the whole fleet, and failing on each minion.
// A module of the same name has no client, and is left alone, since only a fetch that has had one counts.
func (r *runner) endAbandonedFetch(now time.Time) {
	if r.collected.IsZero() {
		return
	}
	if r.Counts()[batch.Running] == 0 && !r.job.WouldRun() { // It is paused, and the client has nothing to ask for.
		r.collected = time.Time{}
	} else if now.Sub(r.collected) > abandonTime {
		r.collected = time.Time{}
		r.Kill(now, "killed, as its client no longer takes the files")
	}
}
