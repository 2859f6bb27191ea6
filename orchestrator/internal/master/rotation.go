package master

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/broker"
)

// A broker runs with one secret. For a new one the master restarts its broker. So every minion and client shakes hands
// again, which teaches it the CAs, and no connection outlasts the secret that admitted it, not even a peer's.

// errNewSecret means that the folder has another secret than the broker.
var errNewSecret = errors.New("the secret has changed")

const (
	rotationCheck = 250 * time.Millisecond
	// longestWait bounds the wait for other masters to restart. Two at once cost only some seconds without a leader.
	longestWait = 20 * time.Second
)

// awaitNewSecret returns once it has stored the secret that the leader has ordered, or when the context ends.
func (m *master) awaitNewSecret(ctx context.Context) error {
	since := time.Now() // When there was last nothing to do.
	var failed bool
	for pause(ctx, rotationCheck) {
		ordered, err := m.orderedSecret()
		if ordered == m.secret.Load() {
			since = time.Now()
			continue
		}
		mustWait := err == nil && !mayRestart(m.Name, m.standing(), ordered.CAs().Fingerprints())
		if mustWait && time.Since(since) < longestWait {
			continue
		}
		if err == nil {
			err = m.folder.SaveSecret(ordered)
		}
		if err == nil {
			m.secret.Store(ordered)
			return errNewSecret
		}
		if !failed {
			m.Log.Error().Err(err).Msg("cannot take up the new CA, and will keep trying")
		}
		failed = true
	}
	return ctx.Err()
}

// orderedSecret applies the leader's order. That of a deposed leader is out of date, and changes nothing.
func (m *master) orderedSecret() (secret *broker.Secret, err error) {
	secret = m.secret.Load()
	beats, _ := m.election.Heard(time.Now())
	for _, beat := range beats {
		if beat.Leading && err == nil {
			secret, err = secret.Following(beat.Rotation)
		}
	}
	return secret, err
}

// mayRestart has masters restart one at a time, by name, and the leader last. So there is only one election.
func mayRestart(name string, standing bus.Standing, cas []string) bool {
	return !slices.ContainsFunc(standing.Masters, func(other bus.Master) bool {
		goesFirst := name == standing.Leader || other.Name != standing.Leader && other.Name < name
		isDone := slices.Equal(other.CAs, cas)
		return other.Name != name && (other.CatchingUp || goesFirst && !isDone)
	})
}
