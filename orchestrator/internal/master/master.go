// Package master starts a master and wires its parts: the data folder, the broker, the election and HTTP.
// Whenever the master wins the election, it runs a term of package leader.
package master

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/batch/document"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/api"
	"github.com/brine/brine/orchestrator/internal/broker"
	"github.com/brine/brine/orchestrator/internal/core"
	"github.com/brine/brine/orchestrator/internal/datadir"
	"github.com/brine/brine/orchestrator/internal/election"
	"github.com/brine/brine/orchestrator/internal/gateway"
	"github.com/brine/brine/orchestrator/internal/journal"
	"github.com/brine/brine/orchestrator/internal/monitor"
	"github.com/brine/brine/orchestrator/internal/web"
)

// ErrConfig marks a fault in a master's settings, or in a file that they name.
var ErrConfig = errors.New("invalid config")

// errReopen means that the store has failed, and takes no writes until it is opened again.
var errReopen = errors.New("the store is being opened again")

// A master is one run of the daemon.
type master struct {
	Options
	folder  *datadir.Folder
	secret  atomic.Pointer[broker.Secret] // A change ends the run of the broker.
	monitor *monitor.Monitor
	refused *refusedKeys
	url     string // Of its HTTP address, if it has one.

	started, ready sync.Once

	// These last as long as one run of the broker.
	broker   *broker.Broker
	election *election.Election
	journal  *journal.Journal

	// What HTTP requests use: the latest broker, its routes and its election, and the loop of a term that serves.
	privateRoutes atomic.Pointer[http.ServeMux]
	lastBroker    atomic.Pointer[broker.Broker]
	lastElection  atomic.Pointer[election.Election]
	loop          atomic.Pointer[core.Loop]
}

// Check returns an error if [Run] would refuse the data folder, or a file that the options name. It changes nothing.
func Check(opts Options) error {
	folder, err := datadir.Inspect(opts.DataDir)
	if err != nil {
		return err
	}
	var faults document.FaultList
	faults.Add(folder.CheckMember(opts.member()))
	faults.Add(folder.CheckClusterKey(opts.Cluster.KeyFile))
	if opts.HTTP.CertFile != "" {
		_, err := web.LoadCertificate(opts.HTTP.CertFile, opts.HTTP.KeyFile, opts.Log)
		faults.Add(err)
	}
	if len(faults) > 0 {
		return fmt.Errorf("%w: %w", ErrConfig, faults.Err())
	}
	return nil
}

// Run is the master, until the context ends.
func Run(ctx context.Context, opts Options) error {
	folder, err := datadir.Open(opts.DataDir)
	if err != nil {
		return err
	}
	defer folder.Close()
	m := &master{Options: opts, folder: folder, refused: newRefusedKeys()}
	if err := m.prepareFolder(); err != nil {
		return err
	}
	monitored := monitor.Options{Name: m.Name, Cluster: m.secret.Load().FleetID(), View: m.view, Log: m.Log}
	m.monitor, err = monitor.New(ctx, monitored)
	if err != nil {
		return err
	}
	defer m.monitor.Close(ctx)
	stopHTTP, err := m.serveHTTP(ctx)
	if err != nil {
		return err
	}
	defer stopHTTP()

	err = m.serve(ctx)
	for errors.Is(err, errNewSecret) || errors.Is(err, errReopen) && pause(ctx, time.Second) {
		m.Log.Warn().Err(err).Msg("restarting the broker")
		m.announceStarted()
		err = m.serve(ctx)
	}
	if ctx.Err() != nil {
		return nil
	}
	return err
}

func (m *master) prepareFolder() error {
	if err := m.folder.Claim(m.member()); err != nil {
		return err
	}
	secret, err := m.folder.Secret(m.Cluster.KeyFile)
	if err != nil {
		return err
	}
	m.secret.Store(secret)
	return m.folder.Probe() // JetStream repairs its files as it opens them, which must not fail half way.
}

// serve runs the broker and all that depends on it, until the context ends, the store fails or the secret changes.
func (m *master) serve(ctx context.Context) (err error) {
	m.broker, err = broker.Start(ctx, m.brokerConfig())
	if err != nil {
		return err
	}
	defer m.broker.Stop()
	m.lastBroker.Store(m.broker)
	m.fixPort(m.broker.Port())
	m.newElection()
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
	m.routeUsers(fleet)
	stopAnswering, err := api.AnswerStanding(fleet, m.standing)
	if err != nil {
		return err
	}
	defer stopAnswering() // Before its minions go, so that the leader takes them for cut off and not for down.
	lobby, err := m.broker.DialLobby()
	if err != nil {
		return err
	}
	defer lobby.Close()
	if _, err := api.AnswerStanding(lobby, m.standingInLobby); err != nil {
		return err
	}

	m.Log.Info().Strs("addresses", m.addresses()).Str("fingerprint", m.secret.Load().Fingerprint()).
		Str("profile", m.folder.ProfilePath()).Str("release", bus.Release()).Msg("master started")
	if !m.alone() { // Its peers may be started only after it.
		m.announceStarted()
	}

	var tasks sync.WaitGroup
	defer tasks.Wait()
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil) // Or a panic would wait for the tasks for ever, while their heartbeats say that this master leads.
	tasks.Go(func() { stop(fmt.Errorf("%w: %w", errReopen, m.election.Run(ctx, store))) })
	tasks.Go(func() { stop(m.awaitNewSecret(ctx)) })
	tasks.Go(func() { gateway.Serve(ctx, m.broker, m.Log) })
	tasks.Go(func() { m.keepFolder(ctx) })
	tasks.Go(func() { m.refused.tellLeader(ctx, fleet) })
	if !m.alone() {
		tasks.Go(func() { m.warnWhileCutOff(ctx, fleet) })
		tasks.Go(func() { m.watchCopies(ctx) })
	}
	stop(m.leadWheneverElected(ctx, store))
	return context.Cause(ctx)
}

func (m *master) brokerConfig() broker.Config {
	return broker.Config{
		Name:          m.Name,
		Listen:        m.Listen,
		StoreDir:      m.folder.StorePath(),
		Secret:        m.secret.Load(),
		Keys:          m.folder.Keys(),
		Hosts:         m.certificateHosts(),
		ClusterListen: m.Cluster.Listen,
		Peers:         m.Cluster.Peers,
		Advertise:     cmp.Or(m.Advertise...),
		Refused:       m.refused.add,
		Log:           m.Log,
	}
}

func (m *master) newElection() {
	self := election.Heartbeat{
		Name:      m.Name,
		Addresses: m.addresses(),
		URL:       m.url,
		Restoring: m.folder.HasBackup(),
		Format:    journal.Format,
		Release:   bus.Release(),
		Config:    m.SharedConfig,
		CAs:       m.secret.Load().CAs().Fingerprints(),
	}
	if !m.alone() {
		self.Lag = election.CatchingUp
	}
	m.election = election.New(self, m.Cluster.Size(), func() bool { return m.broker.Leads(journal.Stream) })
	m.lastElection.Store(m.election)
}

// standing says which masters are up, and which leads. Any goroutine may call it at any time.
func (m *master) standing() bus.Standing {
	if e := m.lastElection.Load(); e != nil {
		return e.Standing(time.Now())
	}
	return bus.Standing{Reason: "this master is starting", ReasonCode: batch.ReasonStarting}
}

// standingInLobby always has a reason, since no leader hears the users there.
func (m *master) standingInLobby() bus.Standing {
	standing := m.standing()
	if standing.Reason == "" {
		standing.Reason = "the master that was reached has not read the keys yet"
		standing.ReasonCode = batch.ReasonStarting
	}
	return standing
}

func (m *master) announceStarted() {
	if m.Started != nil {
		m.started.Do(m.Started)
	}
}

func (m *master) announceReady() {
	m.announceStarted()
	if m.Ready != nil {
		m.ready.Do(func() { m.Ready(m.secret.Load().Profile(m.addresses())) })
	}
}

// pause waits, and reports whether the context is still live.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
