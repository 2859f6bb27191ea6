package jobs

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/core/loans/nodes"
	"github.com/brine/brine/orchestrator/internal/journal"
	"github.com/brine/brine/orchestrator/internal/wire"
)

// NodeSubjects matches nodes.<serial>: a snapshot of the requests and machines, and then each step's delta
// as one record, so that no crash can part a machine from its holder. Only the newest subject counts.
const NodeSubjects = "nodes.>"

// leastDeltas is how many bytes of deltas follow even a small snapshot.
const leastDeltas = 64 << 10

// nodeLog is where the engine of node requests is stored.
type nodeLog struct {
	nodesSerial   uint64
	nodesSubjects []string // Those that the next snapshot outdates.
	deltaRoom     int      // The bytes of deltas that may follow before a new snapshot is due.
}

func nodesSubject(serial uint64) string { return fmt.Sprintf("nodes.%020d", serial) }

func (b *Board) loadNodes(ctx context.Context, from Store) error {
	subjects, err := from.Subjects(ctx, NodeSubjects)
	loaded := false
	for _, subject := range slices.Backward(subjects) {
		serial, _ := strconv.ParseUint(strings.TrimPrefix(subject, "nodes."), 10, 64) // Only storeNodes writes it.
		if b.nodesSerial, b.nodesSubjects = max(b.nodesSerial, serial), append(b.nodesSubjects, subject); loaded {
			continue
		}
		for record, err := range from.Read(ctx, subject, 0) { // If a crash tore the snapshot there is none, and the subject before counts.
			var delta nodes.Delta
			if err == nil {
				err = bus.Decode(record.Data, &delta)
			}
			if err != nil {
				return fmt.Errorf("record %s: %w", subject, err)
			}
			b.nodes.Replay(delta)
			loaded = true
		}
	}
	return err
}

func (b *Board) storeNodes(delta *nodes.Delta) {
	data := wire.Encode(delta)
	if b.deltaRoom -= len(data); b.deltaRoom < 0 {
		for _, subject := range b.nodesSubjects {
			b.outdated[subject] = true
		}
		b.nodesSerial++
		data, b.nodesSubjects = wire.Encode(b.nodes.Snapshot()), []string{nodesSubject(b.nodesSerial)}
		b.deltaRoom = max(len(data), leastDeltas)
	}
	b.turn.Writes = append(b.turn.Writes, journal.Write{Subject: nodesSubject(b.nodesSerial), Data: data})
}
