package jobs

import (
	"context"
	"fmt"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/journal"
	"github.com/brine/brine/orchestrator/internal/wire"
)

// DrainSubject holds the one thing about the queue that does not follow from its jobs.
const DrainSubject = "queue.drain"

const (
	// maxTargets bounds the memory of the unfinished jobs, each of which has its targets there.
	maxTargets = 5_000_000
	// reserve is how many more jobs a full queue takes, if they need no place.
	reserve = 1000
)

type drain struct {
	On      bool      `json:"on"`
	By      string    `json:"by"`
	Since   time.Time `json:"since"`
	changed bool
}

// Recover reads whether the queue is drained. Its jobs come to it from the table.
func (q *Queue) Recover(ctx context.Context, _ time.Time, from journal.Store) error {
	for record, err := range from.Read(ctx, DrainSubject, 0) {
		if err == nil {
			err = bus.Decode(record.Data, &q.drain)
		}
		if err != nil {
			return fmt.Errorf("record %s: %w", DrainSubject, err)
		}
	}
	return nil
}

// Drain has new jobs refused or, with on false, taken again.
func (q *Queue) Drain(now time.Time, user string, on bool) {
	if on == q.drain.On {
		return
	}
	q.drain = drain{On: on, By: user, Since: now.UTC(), changed: true}
	tag := "brine/queue/undrained"
	if on {
		tag = "brine/queue/drained"
	}
	data := wire.Encode(bus.DrainData{User: user, Stamped: wire.Stamped(now)})
	q.turn.Emit(bus.FleetOwner, bus.Event{Tag: tag, ID: fmt.Sprint(tag, "/", now.UnixMicro()), Data: data})
}

// EndTurn writes the drain, if it has changed.
func (q *Queue) EndTurn() {
	if q.drain.changed {
		q.drain.changed = false
		write := journal.Write{Subject: DrainSubject, Data: wire.Encode(q.drain), Replace: true}
		q.turn.Writes = append(q.turn.Writes, write)
	}
}

// Refusal says why the queue would not take a batch, if it would not. With nil it speaks of any usual job.
func (q *Queue) Refusal(plan *batch.Plan) error {
	mostJobs, mostTargets := q.opts.Length, maxTargets
	if plan != nil && isPlaceless(plan) {
		mostJobs += reserve
		mostTargets *= 2
	}
	passesDrain := plan != nil && plan.OnlyCalls(isSaltutil)
	switch {
	case q.drain.On && !passesDrain:
		const text = "the queue was drained by %s at %s, and takes no new jobs until `brine queue undrain`"
		return wire.Refuse(bus.CodeUnavailable, text, q.drain.By, q.drain.Since.Format(time.RFC3339))
	case q.Len() >= mostJobs:
		const text = "the queue is full, with %d unfinished jobs; wait, cancel some, or raise max_queue_length"
		return wire.Refuse(bus.CodeUnavailable, text, q.Len())
	case q.jobs.weight >= mostTargets:
		const text = "the queue is full, as its jobs have %d targets in all; wait, or cancel some"
		return wire.Refuse(bus.CodeUnavailable, text, q.jobs.weight)
	default:
		return nil
	}
}
