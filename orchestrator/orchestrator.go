// Package orchestrator is the master: an embedded NATS server, a journal in
// its JetStream, and one loop that decides for every batch.
//
// The loop stores what it has decided before it dispatches, acknowledges or
// emits anything. So a master can be killed at any moment, and the next one
// to lead, itself or a peer, carries on from the journal.
package orchestrator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/rs/zerolog"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/api"
	"github.com/brine/brine/orchestrator/internal/broker"
	"github.com/brine/brine/orchestrator/internal/election"
	"github.com/brine/brine/orchestrator/internal/journal"
	"github.com/brine/brine/orchestrator/internal/monitor"
)

// errReopen means that the store has failed, and takes no writes until it is opened again.
var errReopen = errors.New("the store is being opened again")

// A master is one run of the daemon.
type master struct {
	cfg    Config
	log    zerolog.Logger
	folder *folder
	secret *broker.Secret

	started, ready sync.Once

	monitor *monitor.Monitor
	url     string // Of its HTTP address, if it has one.
	// What HTTP requests look at: the latest broker's routes and election, and the term while it serves.
	privateRoutes atomic.Pointer[http.ServeMux]
	lastElection  atomic.Pointer[election.Election]
	serving       atomic.Pointer[term]

	// These last as long as one run of the broker.
	broker   *broker.Broker
	election *election.Election
	journal  *journal.Journal
}

// Run is the master, until the context ends. It needs no set-up: what its data folder lacks, it makes.
func Run(ctx context.Context, cfg Config) (err error) {
	if err := cfg.settle(); err != nil {
		return fmt.Errorf("%w: %w", ErrConfig, err)
	}
	cfg.logWarnings()
	m := &master{cfg: cfg, log: cfg.Log}
	if m.folder, err = openFolder(cfg.DataDir); err != nil {
		return err
	}
	defer m.folder.close()
	if err := m.folder.claim(cfg.member()); err != nil {
		return err
	}
	if m.secret, err = m.folder.secret(cfg.ClusterKey); err != nil {
		return err
	}
	// JetStream repairs its files as it opens them, which must not fail half way.
	if err := m.folder.probe(); err != nil {
		return err
	}
	if m.monitor, err = monitor.New(ctx, monitor.Options{Name: cfg.Name, Cluster: m.secret.Fingerprint(), Look: m.look, Log: m.log}); err != nil {
		return err
	}
	defer m.monitor.Close(ctx)
	stopHTTP, err := m.serveHTTP(ctx)
	if err != nil {
		return err
	}
	defer stopHTTP()
	for err = m.serve(ctx); errors.Is(err, errReopen) && pause(ctx, time.Second); {
		m.log.Warn().Err(err).Msg("restarting the broker")
		m.announceStarted()
		err = m.serve(ctx)
	}
	if ctx.Err() != nil {
		return nil
	}
	return err
}

// serve runs the broker and all that depends on it, until the context ends or the store fails.
func (m *master) serve(ctx context.Context) (err error) {
	if m.broker, err = broker.Start(ctx, m.brokerConfig()); err != nil {
		return err
	}
	defer m.broker.Stop()
	m.cfg.fixPort(m.broker.Port())
	self := election.Heartbeat{
		Name: m.cfg.Name, Addresses: m.cfg.addresses(), URL: m.url, Restoring: m.folder.hasBackup(), Format: journal.Format,
	}
	m.election = election.New(self, m.cfg.clusterSize(), func() bool { return m.broker.Leads(journal.Stream) })
	m.lastElection.Store(m.election)
	if err := m.writeProfile(); err != nil {
		return err
	}
	store, err := m.broker.DialStore(ctx)
	if err != nil {
		return err
	}
	defer store.Close()
	fleet, err := m.broker.DialFleet(ctx)
	if err != nil {
		return err
	}
	defer fleet.Close()
	m.openDoor(fleet)
	stopAnswering, err := api.AnswerStanding(fleet, m.standing)
	if err != nil {
		return err
	}
	defer stopAnswering() // Before its minions go, so that the leader takes them for cut off and not for down.
	m.log.Info().Strs("addresses", self.Addresses).Str("fingerprint", m.secret.Fingerprint()).
		Str("profile", m.folder.profilePath()).Str("release", bus.Release()).Msg("master started")
	if m.cfg.clusterSize() > 1 { // Its peers may be started only after it.
		m.announceStarted()
	}

	var tasks sync.WaitGroup
	defer tasks.Wait()
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil) // Or a panic would wait for the tasks for ever, while their heartbeats say that this master leads.
	tasks.Go(func() { stop(fmt.Errorf("%w: %w", errReopen, m.election.Run(ctx, store))) })
	tasks.Go(func() { m.keepFolder(ctx) })
	stop(m.stand(ctx, store))
	return context.Cause(ctx)
}

func (m *master) brokerConfig() broker.Config {
	return broker.Config{
		Name: m.cfg.Name, Listen: m.cfg.Listen, StoreDir: m.folder.storePath(), Secret: m.secret, Keys: m.folder.keys(),
		Hosts: m.cfg.certificateHosts(), ClusterListen: m.cfg.ClusterListen, Peers: m.cfg.Peers,
		Advertise: cmp.Or(m.cfg.Advertise...), Log: m.log,
	}
}

func (m *master) standing() bus.Standing { return m.election.Standing(time.Now()) }

// openJournal makes a journal only for a folder that never had one. In place of
// one that is lost, an empty one would pass for a fleet with no keys and no jobs.
func (m *master) openJournal(ctx context.Context, store *nats.Conn) (*journal.Journal, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second) // During an election nobody answers.
	defer cancel()
	replicas := m.cfg.clusterSize()
	if m.folder.use.HasJournal {
		replicas = 0
	}
	j, err := journal.Open(ctx, store, replicas)
	switch {
	case errors.Is(err, journal.ErrNotFound):
		return nil, fmt.Errorf("the journal in %s is missing or damaged; restore a backup into an empty folder", m.cfg.DataDir)
	case err != nil && m.broker.NameTaken():
		return nil, fmt.Errorf("two masters are named %s; give each its own --name, and an empty folder", m.cfg.Name)
	case err != nil && replicas > 1:
		return nil, fmt.Errorf("a new cluster needs all %d masters running (%w)", replicas, err)
	case err != nil:
		return nil, err
	}
	return j, m.folder.noteJournal()
}
