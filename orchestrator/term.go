package orchestrator

import (
	"context"
	"crypto/rand"
	"errors"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/api"
	"github.com/brine/brine/orchestrator/internal/fleet"
	"github.com/brine/brine/orchestrator/internal/jobs"
	"github.com/brine/brine/orchestrator/internal/journal"
	"github.com/brine/brine/orchestrator/internal/turn"
)

// A term is one spell of leading. All of it is rebuilt from the journal, lives
// under one context, and is thrown away at the first error.
type term struct {
	*master
	log     zerolog.Logger
	journal *journal.Journal
	link    *bus.Link
	channel *bus.Channel
	tasks   sync.WaitGroup
	fail    context.CancelCauseFunc

	inbox    chan func(now time.Time)
	fetcher  *fetcher
	revivals chan jobs.Report

	// The loop's own.
	state   api.State
	turn    turn.Turn
	waiters []chan struct{} // Closed when the turn is stored.
	taps    map[string]*bus.Tap
}

// lead takes over the journal, and decides until the context ends or something fails.
func (m *master) lead(ctx context.Context) error {
	store, err := m.broker.DialStore(ctx)
	if err != nil {
		return err
	}
	defer store.Close()
	requests, err := m.broker.DialFleet(ctx)
	if err != nil {
		return err
	}
	defer requests.Close()

	t := &term{
		master: m, log: m.cfg.Log, link: bus.NewLink(m.broker.DialFleet, bus.Forever()),
		inbox: make(chan func(time.Time), inboxSize), revivals: make(chan jobs.Report, maxRevivals), taps: map[string]*bus.Tap{},
	}
	t.channel, t.fetcher = bus.NewChannel(t.link, bus.AllReports), newFetcher()
	defer t.link.Close()
	ctx, t.fail = context.WithCancelCause(ctx)
	defer t.tasks.Wait()
	defer t.fail(nil)

	if t.journal, err = journal.Open(ctx, store, 1); err != nil {
		return err
	}
	if err := t.journal.TakeOver(ctx, m.cfg.Name); err != nil {
		return err
	}
	if err := t.rebuild(ctx); err != nil {
		return err
	}
	if err := t.listen(ctx, requests); err != nil {
		return err
	}
	server := &api.Server{
		Loop: t, Journal: t.journal, Log: t.log, Term: rand.Text()[:8], Name: m.cfg.Name, Fingerprint: m.secret.Fingerprint(),
		Nodegroups: m.cfg.Nodegroups, Defaults: m.cfg.Tuning, Threshold: *m.cfg.BatchAsync.Threshold,
	}
	t.tasks.Go(func() { t.fail(server.Serve(ctx, requests, m.ready)) })
	t.tasks.Go(func() { t.revive(ctx) })
	for range fetchers {
		t.tasks.Go(func() { t.fetchReturns(ctx) })
	}
	t.fail(t.loop(ctx))
	return context.Cause(ctx)
}

// rebuild reads the fleet and every unfinished job from the journal.
func (t *term) rebuild(ctx context.Context) error {
	t.state.Fleet = fleet.New(fleet.Options{
		AutoAccept: t.cfg.AutoAccept, Grace: time.Duration(t.cfg.ReconnectGrace), Connected: t.broker.Connected,
	}, &t.turn)
	var records []journal.Record
	for record, err := range t.journal.Read(ctx, fleet.Subjects, 0) {
		if err != nil {
			return err
		}
		records = append(records, record)
	}
	if err := t.state.Fleet.Load(records); err != nil {
		return err
	}

	board := jobs.New(t.state.Fleet, &t.turn)
	t.state.Board = board
	subjects, err := t.journal.Subjects(ctx, jobs.Subjects)
	if err != nil {
		return err
	}
	for _, jid := range board.Index(subjects) {
		switch job, err := board.Rebuild(ctx, time.Now(), t.journal, jid); {
		case errors.Is(err, journal.ErrNotFound): // A crash tore its submission, so it was never acknowledged.
			board.Forget(jid)
		case err != nil:
			return err
		default:
			board.Restore(time.Now(), job)
		}
	}
	t.state.Fleet.Expect(time.Now())
	t.log.Info().Int("minions", len(t.state.Fleet.Members())).Int("jobs", board.Running()).Msg("leading")
	return nil
}
