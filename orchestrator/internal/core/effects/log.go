package effects

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/brine/brine/orchestrator/internal/journal"
)

// leastDeltas is how many bytes of deltas follow even a small snapshot.
const leastDeltas = 64 << 10

// A Log stores some state under <name>.<serial>: a snapshot, and then each change as one record, which no crash can
// split. Only the newest subject counts.
type Log struct {
	name     string
	outdated Outdated

	serial   uint64
	subjects []string // The next snapshot outdates these.
	room     int      // The bytes of deltas that may follow before a new snapshot is due.
}

// NewLog returns a log that has not been read.
func NewLog(name string, outdated Outdated) *Log { return &Log{name: name, outdated: outdated} }

func (l *Log) subject() string { return fmt.Sprintf("%s.%020d", l.name, l.serial) }

// Replay passes the snapshot and each delta to apply.
func (l *Log) Replay(ctx context.Context, from journal.Store, apply func(journal.Record) error) error {
	subjects, err := from.Subjects(ctx, l.name+".>")
	if err != nil {
		return err
	}
	l.subjects = subjects
	for _, subject := range slices.Backward(subjects) {
		serial, _ := strconv.ParseUint(strings.TrimPrefix(subject, l.name+"."), 10, 64) // Only Store writes it.
		l.serial = max(l.serial, serial)
		records, err := from.ReadAll(ctx, subject, 0, nil)
		if err != nil {
			return err
		}
		for _, record := range records {
			if err := apply(record); err != nil {
				return fmt.Errorf("record %s: %w", subject, err)
			}
		}
		if len(records) > 0 { // Otherwise a crash tore this snapshot, and the subject before counts.
			return nil
		}
	}
	return nil
}

// Store writes a delta or, when the deltas have outgrown the last snapshot, a new snapshot.
func (l *Log) Store(turn *Turn, delta []byte, snapshot func() []byte) {
	data := delta
	l.room -= len(delta)
	if l.room < 0 {
		for _, subject := range l.subjects {
			l.outdated.Add(subject)
		}
		l.serial++
		l.subjects = []string{l.subject()}
		data = snapshot()
		l.room = max(len(data), leastDeltas)
	}
	turn.Write(l.subject(), data)
}
