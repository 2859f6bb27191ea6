package orchestrator

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/election"
	"github.com/brine/brine/orchestrator/internal/journal"
)

const (
	leaseCheck = 25 * time.Millisecond
	// After so many failures in a row the fault is taken to be this master's own.
	maxFailures = 3
)

var (
	// errResign means that another master must lead.
	errResign = errors.New("handing over")
	errStore  = errors.New("a write to the store has failed")
)

// stand leads whenever it can. On any doubt or error it steps down, and the
// next term rebuilds everything from the journal.
func (m *master) stand(ctx context.Context, store *nats.Conn) error {
	m.journal = nil
	pauses, failures := bus.Forever(), 0
	for {
		served, err := m.try(ctx, store)
		if ctx.Err() != nil || errors.Is(err, journal.ErrFormat) {
			return err
		}
		if failures++; served || m.journal == nil && m.cfg.clusterSize() > 1 {
			failures = 0
			pauses.Reset()
		}
		alone, failing := m.cfg.clusterSize() == 1, failures >= maxFailures
		if errors.Is(err, errResign) || errors.Is(err, errStore) || failing {
			m.broker.Resign(journal.Stream)
		}
		if !m.broker.Storing() || alone && failing && m.journal != nil {
			if err = m.folder.probe(); err == nil {
				return errReopen
			}
		}
		m.fault(err)
		if failing { // Or systemd would wait for a fault that only an operator can mend.
			m.announceStarted()
		}
		if !pause(ctx, pauses.NextBackOff()) {
			return ctx.Err()
		}
	}
}

// try opens the journal if need be, waits for the lease, and leads. It reports whether it came to serve.
func (m *master) try(ctx context.Context, store *nats.Conn) (served bool, err error) {
	if m.journal == nil {
		if m.journal, err = m.openJournal(ctx, store); err != nil {
			m.journal = nil
			return false, err
		}
		m.fault(nil)
	}
	if err := m.follow(ctx); err != nil {
		return false, err
	}
	return m.lead(ctx)
}

// fault says why this master does not lead, to its log and to `brine status`.
func (m *master) fault(err error) {
	var text string
	if err != nil {
		text = fmt.Sprintf("%.300s", err)
	}
	m.election.Announce(func(self *election.Heartbeat) {
		if text != self.Fault && err != nil {
			m.log.Warn().Err(err).Msg("not leading, and will stand again")
		}
		self.Fault = text
	})
}

// follow keeps this master's copy of the keys fresh, until it holds the lease.
func (m *master) follow(ctx context.Context) error {
	ctx, stop := context.WithCancel(ctx)
	stopped := make(chan struct{})
	defer func() { stop(); <-stopped }()
	go func() {
		defer close(stopped)
		m.followKeys(ctx)
	}()
	for m.election.Holds(time.Now()) != nil {
		if !m.broker.Storing() {
			return errStore
		}
		if m.standing().Leader != "" {
			m.fault(nil)
			m.announceReady()
		}
		if !pause(ctx, leaseCheck) {
			return ctx.Err()
		}
	}
	return nil
}

func (m *master) announceStarted() {
	if m.cfg.Started != nil {
		m.started.Do(m.cfg.Started)
	}
}

func (m *master) announceReady() {
	m.announceStarted()
	m.ready.Do(func() {
		if m.cfg.Ready != nil {
			m.cfg.Ready(m.secret.Profile(m.cfg.addresses()))
		}
	})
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
