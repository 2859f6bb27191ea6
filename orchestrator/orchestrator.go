// Package orchestrator is the master: an embedded NATS server, a journal in
// its JetStream, and one loop that decides for every batch.
//
// The loop stores what it has decided before it dispatches, acknowledges or
// emits anything. So a master can be killed at any moment, and the next one
// to lead carries on from the journal.
package orchestrator

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/broker"
	"github.com/brine/brine/orchestrator/internal/journal"
)

// A master is one run of the daemon.
type master struct {
	cfg    Config
	secret *broker.Secret
	broker *broker.Broker
	ready  func()
}

// Run is the master, until the context ends. It needs no set-up: what its data folder lacks, it makes.
func Run(ctx context.Context, cfg Config) error {
	if err := cfg.settle(); err != nil {
		return fmt.Errorf("%w: %w", ErrConfig, err)
	}
	dir, err := openFolder(cfg.DataDir)
	if err != nil {
		return err
	}
	defer dir.close()
	m := &master{cfg: cfg}
	if m.secret, err = dir.secret(); err != nil {
		return err
	}
	m.broker, err = broker.Start(ctx, broker.Config{
		Name: cfg.Name, Listen: cfg.Listen, StoreDir: filepath.Join(cfg.DataDir, "store"),
		Secret: m.secret, Hosts: cfg.certificateHosts(), Log: cfg.Log,
	})
	if err != nil {
		return err
	}
	defer m.broker.Stop()
	profile := m.secret.Profile(cfg.addresses(m.broker.Port()))
	if err := dir.writeProfile(profile); err != nil {
		return err
	}
	m.ready = sync.OnceFunc(func() {
		if cfg.Ready != nil {
			cfg.Ready(profile)
		}
	})
	cfg.Log.Info().Strs("addresses", profile.Masters).Str("fingerprint", m.secret.Fingerprint()).
		Str("profile", dir.profilePath()).Str("release", bus.Release()).Msg("master started")
	return m.stand(ctx)
}

// stand leads, and whenever that fails rebuilds everything from the journal and leads again.
func (m *master) stand(ctx context.Context) error {
	pauses := bus.Forever()
	err := backoff.RetryNotify(func() error {
		began := time.Now()
		err := m.lead(ctx)
		if time.Since(began) > time.Minute {
			pauses.Reset()
		}
		if errors.Is(err, journal.ErrFormat) {
			return backoff.Permanent(err)
		}
		return err
	}, backoff.WithContext(pauses, ctx), func(err error, _ time.Duration) {
		m.cfg.Log.Error().Err(err).Msg("stepped down, and will stand again")
	})
	if ctx.Err() != nil {
		return nil
	}
	return err
}
