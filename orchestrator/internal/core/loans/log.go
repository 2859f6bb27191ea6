package loans

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/core/effects"
	"github.com/brine/brine/orchestrator/internal/core/loans/nodes"
	"github.com/brine/brine/orchestrator/internal/journal"
	"github.com/brine/brine/orchestrator/internal/wire"
)

// Subjects matches nodes.<serial>: a snapshot of the requests and machines, and then each step's delta as
// one record, so that no crash can part a machine from its holder. Only the newest subject counts.
const Subjects = "nodes.>"

// leastDeltas is how many bytes of deltas follow even a small snapshot.
const leastDeltas = 64 << 10

// A deltaLog is where the engine is stored.
type deltaLog struct {
	serial   uint64
	subjects []string // The next snapshot outdates these.
	room     int      // The bytes of deltas that may follow before a new snapshot is due.
	outdated effects.Outdated
}

func (d *deltaLog) subject() string { return fmt.Sprintf("nodes.%020d", d.serial) }

func (d *deltaLog) replay(ctx context.Context, from journal.Store, engine *nodes.Engine) error {
	subjects, err := from.Subjects(ctx, Subjects)
	if err != nil {
		return err
	}
	d.subjects = subjects
	for _, subject := range slices.Backward(subjects) {
		serial, _ := strconv.ParseUint(strings.TrimPrefix(subject, "nodes."), 10, 64) // Only store writes it.
		d.serial = max(d.serial, serial)
		found, err := replaySubject(ctx, from, subject, engine)
		if found || err != nil {
			return err
		}
		// A crash tore this snapshot, so the subject before counts.
	}
	return nil
}

func replaySubject(ctx context.Context, from journal.Reader, subject string, engine *nodes.Engine) (bool, error) {
	found := false
	for record, err := range from.Read(ctx, subject, 0) {
		var delta nodes.Delta
		if err == nil {
			err = bus.Decode(record.Data, &delta)
		}
		if err != nil {
			return false, fmt.Errorf("record %s: %w", subject, err)
		}
		engine.Replay(delta)
		found = true
	}
	return found, nil
}

// store writes a delta or, when the deltas have outgrown the last snapshot, a new snapshot.
func (d *deltaLog) store(turn *effects.Turn, delta *nodes.Delta, engine *nodes.Engine) {
	data := wire.Encode(delta)
	d.room -= len(data)
	if d.room < 0 {
		for _, subject := range d.subjects {
			d.outdated.Add(subject)
		}
		d.serial++
		d.subjects = []string{d.subject()}
		data = wire.Encode(engine.Snapshot())
		d.room = max(len(data), leastDeltas)
	}
	turn.Write(d.subject(), data)
}
