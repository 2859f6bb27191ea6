package master

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/core"
	"github.com/brine/brine/orchestrator/internal/election"
	"github.com/brine/brine/orchestrator/internal/journal"
	"github.com/brine/brine/orchestrator/internal/leader"
)

const (
	// leaseCheck is how often a follower checks whether it has won the lease.
	leaseCheck = 25 * time.Millisecond
	// maxFailures is after how many failures in a row the fault is taken to be this master's own.
	maxFailures = 3
	// openTime bounds one try to open the journal. During an election nobody answers.
	openTime = 2 * time.Second
)

// leadWheneverElected steps down at any error, and the next term rebuilds everything from the journal.
func (m *master) leadWheneverElected(ctx context.Context, store *nats.Conn) error {
	defer m.closeJournal(ctx)
	pauses := bus.Forever()
	failures := 0
	for {
		served, err := m.tryToLead(ctx, store)
		if ctx.Err() != nil || errors.Is(err, journal.ErrFormat) {
			return err
		}
		failures++
		if awaitsPeers := m.journal == nil && !m.alone(); served || awaitsPeers {
			failures = 0
			pauses.Reset()
		}
		failing := failures >= maxFailures
		if failing || errors.Is(err, leader.ErrResign) || errors.Is(err, leader.ErrStore) {
			m.broker.Resign(journal.Stream)
		}
		if !m.broker.Storing() || failing && m.alone() && m.journal != nil {
			err = m.folder.Probe()
			if err == nil {
				return errReopen
			}
		}
		m.setFault(err)
		if failing { // Or systemd would wait for a fault that only an operator can mend.
			m.announceStarted()
		}
		if !pause(ctx, pauses.NextBackOff()) {
			return ctx.Err()
		}
	}
}

// tryToLead opens the journal if need be, waits for the lease, and leads. It reports whether it came to serve.
func (m *master) tryToLead(ctx context.Context, store *nats.Conn) (served bool, err error) {
	if m.journal == nil {
		if err := m.openJournal(ctx, store); err != nil {
			return false, err
		}
		m.setFault(nil)
	}
	if err := m.follow(ctx); err != nil {
		return false, err
	}
	err = leader.Lead(ctx, leader.Options{
		Settings: m.Leader,
		Name:     m.Name,
		URL:      m.url,
		Folder:   m.folder,
		Secret:   m.secret.Load(),
		Broker:   m.broker,
		Election: m.election,
		Journal:  m.journal,
		Monitor:  m.monitor,
		Log:      m.Log,
		Serving: func(loop core.Loop) {
			m.loop.Store(&loop)
			m.announceReady()
		},
	})
	return m.loop.Swap(nil) != nil, err
}

// openJournal makes a journal only for a folder that never had one. In place of
// a journal that is lost, an empty one would pass for a fleet with no keys and no jobs.
func (m *master) openJournal(ctx context.Context, store *nats.Conn) error {
	ctx, cancel := context.WithTimeout(ctx, openTime)
	defer cancel()
	replicas := m.Cluster.Size()
	if m.folder.HasJournal() {
		replicas = 0
	}
	j, err := journal.Open(ctx, store, replicas)
	switch {
	case errors.Is(err, journal.ErrNotFound):
		return missingJournal(m.DataDir)
	case err != nil && m.broker.NameTaken():
		return fmt.Errorf("two masters are named %s; give each its own --name, and an empty folder", m.Name)
	case err != nil && replicas > 1:
		return fmt.Errorf("a new cluster needs all %d masters running (%w)", replicas, err)
	case err != nil:
		return err
	}
	if m.alone() && !m.folder.HasJournal() {
		if err := journal.StartWatermark(m.folder.WatermarkPath()); err != nil {
			return err
		}
	}
	if err := m.folder.NoteJournal(); err != nil {
		return err
	}
	if m.alone() {
		if err := j.KeepWatermark(ctx, m.folder.WatermarkPath(), m.AcceptLoss); err != nil {
			return withWaysOut(err)
		}
	}
	m.journal = j
	return nil
}

func missingJournal(dataDir string) error {
	return fmt.Errorf("the journal in %s is missing or damaged; restore a backup into an empty folder", dataDir)
}

// withWaysOut adds the remedies to a [journal.LossError].
func withWaysOut(err error) error {
	if loss, lost := errors.AsType[*journal.LossError](err); lost {
		const text = "%w; check the disk, and restore a backup into an empty folder, or start the master " +
			"with --accept-loss %d, which goes on with what is left and pauses the unfinished jobs"
		return fmt.Errorf(text, err, loss.Number)
	}
	return err
}

func (m *master) closeJournal(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), openTime)
	defer cancel()
	if m.journal != nil {
		m.journal.Close(ctx)
		m.journal = nil
	}
}

// setFault says why this master does not lead, to its log and to `brine status`.
func (m *master) setFault(err error) {
	var text string
	if err != nil {
		text = fmt.Sprintf("%.300s", err)
	}
	m.election.Announce(func(self *election.Heartbeat) {
		if text != self.Fault && err != nil {
			m.Log.Warn().Err(err).Msg("not leading, and will stand again")
		}
		self.Fault = text
	})
}

// follow keeps this master's copy of the keys fresh, until this master holds the lease.
func (m *master) follow(ctx context.Context) error {
	var following sync.WaitGroup
	defer following.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	following.Go(func() { m.followKeys(ctx) })
	for m.election.Holds(time.Now()) != nil {
		if !m.broker.Storing() {
			return leader.ErrStore
		}
		if m.standing().Leader != "" {
			m.setFault(nil)
		}
		if m.standing().Leader != "" && !m.broker.DoubtsKeys() {
			m.announceReady()
		}
		if !pause(ctx, leaseCheck) {
			return ctx.Err()
		}
	}
	return nil
}
