package orchestrator

import (
	"context"
	"crypto/rand"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/api"
	"github.com/brine/brine/orchestrator/internal/core"
	"github.com/brine/brine/orchestrator/internal/core/fleet"
	"github.com/brine/brine/orchestrator/internal/core/jobs"
	"github.com/brine/brine/orchestrator/internal/core/queue"
	"github.com/brine/brine/orchestrator/internal/election"
	"github.com/brine/brine/orchestrator/internal/files"
)

// A term is one spell of leading. All of it is rebuilt from the journal, lives
// under one context, and is thrown away at the first error.
type term struct {
	*master
	link    *bus.Link
	channel *bus.Channel
	tasks   sync.WaitGroup
	fail    context.CancelCauseFunc
	served  atomic.Bool

	inbox    chan func(now time.Time)
	fetcher  *fetcher
	revivals chan jobs.Report

	api       *api.Server
	launchers chan struct{} // A place for each step that is being planned.

	files        *files.Store
	fileRequests fileRequests

	// The loop's own.
	state   *core.Core
	waiters []chan struct{} // Closed when the turn is stored.
	taps    map[string]*bus.Tap
}

// lead decides until the context ends, the lease is lost or something fails.
func (m *master) lead(ctx context.Context) (served bool, err error) {
	t := &term{
		master: m, link: bus.NewLink(m.broker.DialFleet, bus.Forever()), fetcher: newFetcher(),
		inbox: make(chan func(time.Time), inboxSize), revivals: make(chan jobs.Report, maxRevivals), taps: map[string]*bus.Tap{},
		fileRequests: fileRequests{queue: make(chan jobs.FileRequest, maxFileRequests)},
	}
	t.channel = bus.NewChannel(t.link, bus.AllReports)
	requests, err := m.broker.DialFleet(ctx)
	if err != nil {
		return false, err
	}
	defer requests.Close()
	defer t.link.Close()
	ctx, t.fail = context.WithCancelCause(ctx)
	t.files = files.New(ctx, m.journal, files.Options{Roots: m.cfg.FileRoots, Budget: m.cfg.KeepJobsBytes, Room: m.room})
	t.api, t.launchers = t.server(), make(chan struct{}, maxLaunchers)
	t.tasks.Go(func() { t.fail(t.watchLease(ctx)) })

	if err = t.takeOver(ctx); err == nil {
		err = t.listen(ctx, requests)
	}
	if err == nil {
		t.tasks.Go(func() { t.fail(t.api.Serve(ctx, requests, t.announce)) })
		t.tasks.Go(func() { t.revive(ctx) })
		t.tasks.Go(func() { t.retain(ctx) })
		for range fetchers {
			t.tasks.Go(func() { t.fetchReturns(ctx) })
		}
		for range fileServers {
			t.tasks.Go(func() { t.serveFiles(ctx) })
		}
		err = t.loop(ctx)
	}
	t.fail(err)
	t.tasks.Wait()
	m.serving.Store(nil)
	m.election.Announce(func(self *election.Heartbeat) { self.Leading = false })
	return t.served.Load(), context.Cause(ctx)
}

// watchLease ends the term with the lease or the store, and starts the grace whenever minions may have lost their master.
func (t *term) watchLease(ctx context.Context) error {
	for poll := time.Tick(4 * leaseCheck); ; {
		select {
		case <-ctx.Done():
			return nil
		case <-t.election.Lost:
			t.tasks.Go(func() { t.post(ctx, func(now time.Time) { t.state.Fleet.Expect(now) }) })
		case <-poll:
			if !t.broker.Storing() {
				return errStore
			}
			if err := t.election.Holds(time.Now()); err != nil {
				return err
			}
		}
	}
}

// takeOver fences the journal, and recovers the state from it.
func (t *term) takeOver(ctx context.Context) error {
	restoring, err := t.claimJournal(ctx)
	if err != nil {
		return err
	}
	t.log.Info().Msg("reading the journal")
	t.state, err = core.Recover(ctx, time.Now(), t.journal, core.Options{
		Fleet: fleet.Options{
			AutoAccept: t.cfg.AutoAccept, Grace: time.Duration(t.cfg.ReconnectGrace), Connected: t.broker.Connected, Masters: t.broker.Masters,
			Nodegroups: t.cfg.Nodegroups, Trusted: t.cfg.TrustedGrains,
		},
		Board: jobs.Options{
			Options: queue.Options{Places: int(t.cfg.MaxRunningJobs), Aging: time.Duration(t.cfg.AgingInterval)}, Length: int(t.cfg.MaxQueueLength),
			Providers: t.cfg.Providers, Invite: t.invite, Unseal: t.secret.Unseal, CallSpans: t.monitor.Traces(),
		},
	})
	if err != nil {
		return err
	}
	t.broker.SetKeys(t.state.Fleet.Access(), true)
	t.state.Fleet.Expect(time.Now())
	if restoring {
		return t.finishRestore(ctx)
	}
	return nil
}

func (t *term) server() *api.Server {
	return &api.Server{
		Loop: t, Journal: t.journal, Log: t.log, Term: rand.Text()[:8], Name: t.cfg.Name, Fingerprint: t.secret.Fingerprint(),
		Nodegroups: t.cfg.Nodegroups, Defaults: t.cfg.Tuning, Threshold: *t.cfg.BatchAsync.Threshold,
		Standing: t.standing, Room: func() error { return t.room(0) }, Files: t.files, Providers: t.cfg.Providers, Seal: t.secret.Seal,
		Behind: t.election.Behind,
	}
}

// invite returns what a new machine needs to join.
func (m *master) invite(id string) (token, masters string) {
	var addresses []string
	for _, master := range m.standing().Masters {
		addresses = append(addresses, master.Addresses...)
	}
	return m.secret.Invitation(id) + "." + m.secret.Fingerprint(), strings.Join(addresses, ",")
}

// room says why so many more bytes cannot be stored, if they cannot.
func (m *master) room(size int64) error { return m.folder.room(m.cfg.MinFreeBytes + size) }

// announce says that requests are being served.
func (t *term) announce() {
	t.served.Store(true)
	t.serving.Store(t)
	t.monitor.Leading()
	t.election.Announce(func(self *election.Heartbeat) { self.Leading, self.Fault = true, "" })
	t.log.Info().Msg("leading")
	t.announceReady()
}
