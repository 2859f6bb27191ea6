package jobs

import (
	"context"
	"fmt"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/core/effects"
	"github.com/brine/brine/orchestrator/internal/journal"
	"github.com/brine/brine/orchestrator/internal/wire"
)

// DrainSubject holds the one thing about the queue that does not follow from its jobs.
const DrainSubject = "queue.drain"

const (
	// maxTargets bounds the memory of the unfinished jobs, each of which has its targets there.
	maxTargets = 5_000_000
	// reserve is how many more jobs that need no place a full queue takes.
	reserve = 1000
)

type drain struct {
	On    bool      `json:"on"`
	By    string    `json:"by"`
	Since time.Time `json:"since"`
	dirty bool
}

func (b *Board) loadDrain(ctx context.Context, from Reader) error {
	for record, err := range from.Read(ctx, DrainSubject, 0) {
		if err == nil {
			err = bus.Decode(record.Data, &b.drain)
		}
		if err != nil {
			return fmt.Errorf("record %s: %w", DrainSubject, err)
		}
	}
	return nil
}

// Drain has new jobs refused or, with on false, taken again.
func (b *Board) Drain(now time.Time, user string, on bool) {
	if on == b.drain.On {
		return
	}
	b.drain = drain{On: on, By: user, Since: now.UTC(), dirty: true}
	tag := "brine/queue/undrained"
	if on {
		tag = "brine/queue/drained"
	}
	b.turn.Events = append(b.turn.Events, effects.Event{Owner: bus.FleetOwner, Event: bus.Event{
		Tag: tag, ID: fmt.Sprint(tag, "/", now.UnixMicro()), Data: wire.Encode(bus.DrainData{User: user, Stamped: stamped(now)}),
	}})
}

func (b *Board) storeDrain() {
	if b.drain.dirty {
		b.drain.dirty = false
		b.turn.Writes = append(b.turn.Writes, journal.Write{Subject: DrainSubject, Data: wire.Encode(b.drain), Replace: true})
	}
}

// Refusal says why the queue would not take a batch, if it would not. With nil it speaks of a usual one.
func (b *Board) Refusal(plan *batch.Plan) error {
	length, targets := b.opts.Length, maxTargets
	if plan != nil && placeless(plan) {
		length, targets = length+reserve, 2*targets
	}
	switch {
	case b.drain.On && (plan == nil || !plan.OnlyCalls(isSaltutil)):
		return wire.Refuse(bus.CodeUnavailable, "the queue was drained by %s at %s, and takes no new jobs until `brine queue undrain`",
			b.drain.By, b.drain.Since.Format(time.RFC3339))
	case b.queue.Len() >= length:
		return wire.Refuse(bus.CodeUnavailable, "the queue is full, with %d unfinished jobs; wait, cancel some, or raise max_queue_length", b.queue.Len())
	case b.targets >= targets:
		return wire.Refuse(bus.CodeUnavailable, "the queue is full, as its jobs have %d targets in all; wait, or cancel some", b.targets)
	default:
		return nil
	}
}
