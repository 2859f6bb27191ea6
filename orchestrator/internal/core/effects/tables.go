package effects

import (
	"context"
	"encoding/json"
	"errors"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/journal"
	"github.com/brine/brine/orchestrator/internal/wire"
)

// The names of the two sets of [Tables], each of which has a [Log].
const (
	// FollowingTables are the last of the parts' writes. So they never tell of a job or an event that was not stored,
	// and recovery has only to catch up with those that were.
	FollowingTables = "tables"
	// SafetyTables are the first. So no dispatch is stored without the cleanup that it owes.
	SafetyTables = "safety"
)

// Tables hold the state of several parts. All that a turn changes in them is one record, so a crash cannot part a
// schedule's miss from its notification, say.
type Tables struct {
	log    *Log
	tables map[string]table
	// End is the position in the journal after the last record that was recovered.
	End uint64
}

// A table is a [Table] of any row.
type table interface {
	load(rows encodedRows) error
	takeChanges() encodedRows
	snapshot() encodedRows
}

// encodedRows are rows by key. A row that is null has been deleted.
type encodedRows map[string]json.RawMessage

// NewTables returns a set with no tables yet.
func NewTables(name string, outdated Outdated) *Tables {
	return &Tables{log: NewLog(name, outdated), tables: map[string]table{}}
}

// Recover fills the tables.
func (ts *Tables) Recover(ctx context.Context, _ time.Time, from journal.Store) error {
	return ts.log.Replay(ctx, from, func(record journal.Record) error {
		ts.End = record.Next
		var stored map[string]encodedRows
		err := bus.Decode(record.Data, &stored)
		for name, t := range ts.tables {
			err = errors.Join(err, t.load(stored[name]))
		}
		return err
	})
}

// Flush adds the turn's changes to its writes.
func (ts *Tables) Flush(turn *Turn) {
	if changes := ts.collect(table.takeChanges); changes != nil {
		ts.log.Store(turn, wire.Encode(changes), func() []byte { return wire.Encode(ts.collect(table.snapshot)) })
	}
}

func (ts *Tables) collect(rowsOf func(table) encodedRows) (all map[string]encodedRows) {
	for name, t := range ts.tables {
		rows := rowsOf(t)
		if len(rows) == 0 {
			continue
		}
		if all == nil {
			all = map[string]encodedRows{}
		}
		all[name] = rows
	}
	return all
}

// A Table has rows by key. A row may be changed in place, and must then be put again.
type Table[Row any] struct {
	rows    map[string]*Row
	changed map[string]bool
}

// NewTable adds a table. Its name is stored, and must never change.
func NewTable[Row any](ts *Tables, name string) *Table[Row] {
	t := &Table[Row]{rows: map[string]*Row{}}
	ts.tables[name] = t
	return t
}

// Get returns a row, or nil.
func (t *Table[Row]) Get(key string) *Row { return t.rows[key] }

// Len returns the number of rows.
func (t *Table[Row]) Len() int { return len(t.rows) }

// Keys returns the keys in order.
func (t *Table[Row]) Keys() []string { return slices.Sorted(maps.Keys(t.rows)) }

// All yields the rows in no order.
func (t *Table[Row]) All() iter.Seq2[string, *Row] { return maps.All(t.rows) }

// Put has a row stored, as it is at the end of the turn.
func (t *Table[Row]) Put(key string, row *Row) {
	t.rows[key] = row
	t.markChanged(key)
}

// Delete deletes a row, if it exists.
func (t *Table[Row]) Delete(key string) {
	if t.rows[key] != nil {
		delete(t.rows, key)
		t.markChanged(key)
	}
}

func (t *Table[Row]) markChanged(key string) {
	if t.changed == nil {
		t.changed = map[string]bool{}
	}
	t.changed[key] = true
}

func (t *Table[Row]) load(rows encodedRows) error {
	for key, data := range rows {
		var row *Row
		if err := bus.Decode(data, &row); err != nil {
			return err
		}
		t.rows[key] = row
		if row == nil {
			delete(t.rows, key)
		}
	}
	return nil
}

func (t *Table[Row]) takeChanges() encodedRows {
	if t.changed == nil {
		return nil
	}
	keys := maps.Keys(t.changed)
	t.changed = nil
	return t.encode(keys)
}

func (t *Table[Row]) snapshot() encodedRows { return t.encode(maps.Keys(t.rows)) }

func (t *Table[Row]) encode(keys iter.Seq[string]) encodedRows {
	rows := encodedRows{}
	for key := range keys {
		rows[key] = wire.Encode(t.rows[key])
	}
	return rows
}
