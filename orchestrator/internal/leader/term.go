// Package leader is one term of a master as the leader: it recovers the core from the journal,
// runs the loop that steps the core, and carries out what the core decides.
//
// The loop stores what has been decided before it dispatches, acknowledges or emits anything.
// So a master can be killed at any moment, and the next one to lead carries on from the journal.
package leader

import (
	"context"
	"crypto/rand"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/rs/zerolog"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/access"
	"github.com/brine/brine/orchestrator/internal/api"
	"github.com/brine/brine/orchestrator/internal/broker"
	"github.com/brine/brine/orchestrator/internal/core"
	"github.com/brine/brine/orchestrator/internal/core/batches"
	"github.com/brine/brine/orchestrator/internal/core/catalog"
	"github.com/brine/brine/orchestrator/internal/core/fleet"
	"github.com/brine/brine/orchestrator/internal/core/jobs"
	"github.com/brine/brine/orchestrator/internal/core/loans"
	"github.com/brine/brine/orchestrator/internal/datadir"
	"github.com/brine/brine/orchestrator/internal/election"
	"github.com/brine/brine/orchestrator/internal/files"
	"github.com/brine/brine/orchestrator/internal/jobindex"
	"github.com/brine/brine/orchestrator/internal/joblog"
	"github.com/brine/brine/orchestrator/internal/journal"
	"github.com/brine/brine/orchestrator/internal/monitor"
	"github.com/brine/brine/orchestrator/internal/notify"
	"github.com/brine/brine/orchestrator/internal/submit"
	"github.com/brine/brine/orchestrator/internal/uplink"
)

// leaseCheck is how often a term checks its lease and its store between turns.
const leaseCheck = 100 * time.Millisecond

var (
	// ErrResign means that another master must lead.
	ErrResign = errors.New("handing over")
	// ErrStore means that the store takes no writes until it is opened again.
	ErrStore = errors.New("a write to the store has failed")
)

// Settings are the part of a master's config that only the leader uses.
type Settings struct {
	Submit    submit.Settings
	Catalog   catalog.Config
	Queue     jobs.QueueOptions
	Retention Retention
	Directory access.Directory

	AutoAccept     bool
	ReconnectGrace time.Duration
	GracePace      time.Duration
	TrustedGrains  []string
	FileRoots      []string
	// MinFreeBytes is the room that is kept for the returns of the jobs that run.
	MinFreeBytes int64
}

// Options are what a term works with. All of it outlives the term.
type Options struct {
	Settings
	Name string
	// URL is where users reach this master over HTTP, if anywhere.
	URL      string
	Folder   *datadir.Folder
	Secret   *broker.Secret
	Broker   *broker.Broker
	Election *election.Election
	Journal  *journal.Journal
	Monitor  *monitor.Monitor
	Log      zerolog.Logger
	// Serving is called once the term answers requests.
	Serving func(core.Loop)
}

// A term is rebuilt from the journal, lives under one context, and is thrown away at the first error.
type term struct {
	Options
	link    *bus.Link
	channel *bus.Channel
	tasks   sync.WaitGroup
	fail    context.CancelCauseFunc

	inbox      chan func(now time.Time)
	revivals   chan batches.Report
	planners   chan struct{} // Has a value for each step or firing that is being planned.
	returns    *returnFetcher
	fileServer *fileServer
	files      *files.Store
	jobCache   *joblog.Cache
	indexer    *indexer
	submit     *submit.Submitter
	sweeper    *sweeper
	notify     notify.Sender
	// pingAnswers counts those of all rounds. One round's answers can only make another faster.
	pingAnswers atomic.Int64

	// The loop's own.
	core    *core.Core
	waiters []chan struct{} // Closed when the turn is stored.
	taps    map[string]*bus.Tap
}

// Lead decides until the context ends, the lease is lost or something fails. It always returns an error.
func Lead(ctx context.Context, opts Options) error {
	requests, err := opts.Broker.DialFleet(ctx)
	if err != nil {
		return err
	}
	defer requests.Close()
	ctx, fail := context.WithCancelCause(ctx)
	t := newTerm(ctx, fail, opts)
	defer t.link.Close()

	t.tasks.Go(func() { t.fail(t.watchLease(ctx)) })
	t.fail(t.run(ctx, requests))
	t.tasks.Wait()
	t.Election.Announce(func(self *election.Heartbeat) { self.Leading = false })
	return context.Cause(ctx)
}

func newTerm(ctx context.Context, fail context.CancelCauseFunc, opts Options) *term {
	t := &term{
		Options:  opts,
		link:     bus.NewLink(opts.Broker.DialFleet, bus.Forever()),
		fail:     fail,
		inbox:    make(chan func(time.Time), inboxSize),
		revivals: make(chan batches.Report, maxRevivals),
		planners: make(chan struct{}, maxPlanners),
		taps:     map[string]*bus.Tap{},
	}
	t.channel = bus.NewChannel(t.link, bus.AllReports)
	t.files = files.New(ctx, t.Journal, files.Options{Roots: t.FileRoots, Budget: t.Retention.Bytes, Room: t.room})
	t.returns = newReturnFetcher(t)
	t.fileServer = newFileServer(t.files, t.send)
	t.indexer = &indexer{
		index:   jobindex.New(),
		loop:    t,
		journal: t.Journal,
		closed:  make(chan joblog.Closed, maxClosed),
		log:     t.Log,
	}
	t.jobCache = joblog.NewCache(t.Journal, t.indexer.offer)
	t.sweeper = &sweeper{
		keep:          t.Retention,
		loop:          t,
		journal:       t.Journal,
		files:         t.files,
		index:         t.indexer.index,
		allAreCurrent: func() bool { return t.allRead(2) },
		onCut:         t.Monitor.RetentionCut,
		log:           t.Log,
	}
	t.notify = notify.Sender{Catalog: t.catalog, Journal: t.Journal, URL: t.URL}
	t.submit = &submit.Submitter{
		Settings: t.Submit,
		Loop:     t,
		Journal:  t.Journal,
		Jobs:     t.jobCache,
		Formats:  journal.Gate{Journal: t.Journal, Behind: t.Election.Behind},
		Files:    t.files,
		Catalog:  t.catalog,
		Seal:     t.Secret.Seal,
		Room:     func() error { return t.room(0) },
		Log:      t.Log,
	}
	return t
}

// run takes over, starts all that works beside the loop, and then is the loop.
func (t *term) run(ctx context.Context, requests *nats.Conn) error {
	if err := t.takeOver(ctx); err != nil {
		return err
	}
	if err := t.listen(ctx, requests); err != nil {
		return err
	}
	t.tasks.Go(func() { t.fail(api.Serve(ctx, requests, t.apiOptions(), t.announce)) })
	t.tasks.Go(func() { t.revive(ctx) })
	t.tasks.Go(func() { t.dropReplacedPeers(ctx) })
	t.tasks.Go(func() { t.fail(t.syncWatermark(ctx)) })
	t.tasks.Go(func() { t.sweeper.run(ctx) })
	t.tasks.Go(func() { t.survey(ctx) })
	t.tasks.Go(func() { t.indexer.follow(ctx) })
	t.tasks.Go(func() { t.indexer.catchUp(ctx) })
	for range returnFetchers {
		t.tasks.Go(func() { t.returns.work(ctx) })
	}
	for range fileServers {
		t.tasks.Go(func() { t.fileServer.work(ctx) })
	}
	return t.loop(ctx)
}

// watchLease ends the term with the lease or the store. It starts a grace whenever minions may have lost their master.
func (t *term) watchLease(ctx context.Context) error {
	poll := time.Tick(leaseCheck)
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-t.Election.Lost:
			t.tasks.Go(func() { t.post(ctx, func(now time.Time) { t.core.Fleet.Expect(now) }) })
		case <-poll:
			if !t.Broker.Storing() {
				return ErrStore
			}
			if err := t.Election.Holds(time.Now()); err != nil {
				return err
			}
		}
	}
}

// survey has the fleet look who is away, for as long as the term lasts.
func (t *term) survey(ctx context.Context) {
	for {
		interval, err := core.Ask(ctx, t, func(now time.Time, c *core.Core) (time.Duration, error) {
			if t.allRead(2) { // A leader of the first release would leave the times to go stale.
				c.Fleet.Survey(now)
			}
			return c.Fleet.SurveyInterval(), nil
		})
		if err != nil {
			return
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(interval):
		}
	}
}

// takeOver fences the journal, and recovers the core from it.
func (t *term) takeOver(ctx context.Context) error {
	restoring, err := t.claimJournal(ctx)
	if err != nil {
		return err
	}
	t.Log.Info().Msg("reading the journal")
	t.core, err = core.Recover(ctx, time.Now(), t.Journal, t.coreOptions())
	if err != nil {
		return err
	}
	t.core.Fleet.Expect(time.Now())
	t.catchUpWithSecret(time.Now())
	if t.Journal.LossAccepted() {
		if err := t.goOnAfterLoss(ctx); err != nil {
			return err
		}
	}
	t.Broker.SetKeys(t.core.Access(), true)
	if restoring {
		return t.finishRestore(ctx)
	}
	return nil
}

func (t *term) coreOptions() core.Options {
	return core.Options{
		Catalog: t.Catalog,
		Fleet: fleet.Options{
			AutoAccept: t.AutoAccept,
			Grace:      t.ReconnectGrace,
			GracePace:  t.GracePace,
			Linked:     func(link uplink.Link) bool { return t.Broker.HasSubscriber(link.Marker()) },
			Connected:  t.Broker.Connected,
			Masters:    t.Broker.Masters,
			Trusted:    t.TrustedGrains,
		},
		Queue:     t.Queue,
		Directory: t.Directory,
		Defaults:  t.Submit.Defaults,
		Loans:     loans.Options{Invite: t.invite},
		Seal:      t.Secret.Seal,
		Unseal:    t.Secret.Unseal,
		AllRead:   t.allRead,
		CallSpans: t.Monitor.Traces(),
	}
}

func (t *term) apiOptions() api.Options {
	return api.Options{
		Loop:        t,
		Submit:      t.submit,
		Journal:     t.Journal,
		Jobs:        t.jobCache,
		Index:       t.indexer.index,
		Timeline:    t.sweeper.currentTimeline,
		Files:       t.files,
		Notify:      t.notify.Send,
		Collect:     (&collector{term: t, relays: map[relayKey]*relay{}}).collect,
		Log:         t.Log,
		Term:        rand.Text()[:8],
		Name:        t.Name,
		CAs:         t.Secret.CAs().Fingerprints(),
		FirstCA:     t.Secret.FleetID(),
		NewRotation: t.Secret.NewRotation,
		Began:       time.Now(),
		Warnings:    t.sweeper.warnings.current,
		Standing:    t.Election.FreshStanding,
	}
}

// catalog may be called by any goroutine, once the core has been recovered.
func (t *term) catalog() *catalog.View { return t.core.Catalog.Current() }

func (t *term) allRead(format int) bool { return t.Election.Behind(format) == nil }

// invite returns what a new machine needs to join.
func (t *term) invite(id string) (token, masters string) {
	token = t.Secret.Invitation(id) + "." + t.Secret.Fingerprint()
	var addresses []string
	for _, master := range t.Election.Standing(time.Now()).Masters {
		addresses = append(addresses, master.Addresses...)
	}
	return token, strings.Join(addresses, ",")
}

// room says why so many more bytes cannot be stored, if they cannot.
func (t *term) room(size int64) error { return t.Folder.CheckRoom(t.MinFreeBytes + size) }

// announce says that requests are being served.
func (t *term) announce() {
	t.Monitor.Leading()
	t.Election.Announce(func(self *election.Heartbeat) {
		self.Leading = true
		self.Fault = ""
	})
	t.Log.Info().Msg("leading")
	t.Serving(t)
}
