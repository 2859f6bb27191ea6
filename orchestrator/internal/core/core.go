// Package core is all that a leader decides with, and how it is recovered
// from the journal. Like its parts it reads no clock and starts no goroutine,
// so the master's loop and the simulation drive the very same code.
package core

import (
	"context"
	"time"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/access"
	"github.com/brine/brine/orchestrator/internal/core/effects"
	"github.com/brine/brine/orchestrator/internal/core/fleet"
	"github.com/brine/brine/orchestrator/internal/core/jobs"
)

// Options are the settings of a state's parts.
type Options struct {
	Fleet fleet.Options
	Board jobs.Options
}

// Core belongs to one goroutine.
type Core struct {
	Fleet *fleet.Fleet
	Board *jobs.Board
	turn  effects.Turn
}

// Recover reads the fleet and every unfinished job from a journal that the
// caller has taken over. The first step probes whatever was running.
func Recover(ctx context.Context, now time.Time, store jobs.Store, opts Options) (*Core, error) {
	s := new(Core)
	opts.Fleet.Invited = func(id, secret string) (bool, bool) { return s.Board.Invited(id, secret) }
	s.Fleet = fleet.New(opts.Fleet, &s.turn)
	s.Board = jobs.New(opts.Board, s.Fleet, &s.turn)
	records, err := store.ReadAll(ctx, fleet.Subjects, 0, nil)
	if err != nil {
		return nil, err
	}
	if err := s.Fleet.Load(records); err != nil {
		return nil, err
	}
	return s, s.Board.Recover(ctx, now, store)
}

// Hear takes a minion's report.
func (s *Core) Hear(now time.Time, report jobs.Report) {
	if s.Fleet.Heard(now, report.Minion, report.Report) {
		s.Board.Report(now, report)
	}
}

// Note adds an entry to the audit trail, which is stored before whatever else this turn does.
func (s *Core) Note(now time.Time, entry bus.AuditEntry) { s.turn.Note(now, entry) }

// Require has the journal raised to a format, before whatever else this turn does.
func (s *Core) Require(format int) { s.turn.Format = max(s.turn.Format, format) }

// Step ends a turn. The caller stores its writes, and only then does the rest.
func (s *Core) Step(now time.Time) (effects.Turn, jobs.Chores) {
	wake := s.Fleet.Step(now)
	chores := s.Board.Step(now)
	if chores.WakeAt.IsZero() || !wake.IsZero() && wake.Before(chores.WakeAt) {
		chores.WakeAt = wake
	}
	decided := s.turn
	decided.Writes = append(access.AuditWrites(now, decided.Audit), decided.Writes...)
	s.turn = effects.Turn{}
	return decided, chores
}
