package master

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/brine/brine/orchestrator/internal/core"
	"github.com/brine/brine/orchestrator/internal/core/fleet"
	"github.com/brine/brine/orchestrator/internal/leader"
)

// Every master has its own copy of the keys, in memory and in its folder, so
// that it admits its fleet whatever state the journal is in.

// followKeys reads changes of keys from the journal whenever the leader tells of one.
func (m *master) followKeys(ctx context.Context) {
	var next uint64
	var due bool
	inStep := time.Now() // When the copy was last known to have all that the leader had told of.
	tick := time.Tick(time.Second)
	for {
		select {
		case <-m.election.KeysChanged:
			due = true
		case <-tick:
		case <-ctx.Done():
			return
		}
		if m.election.Quorum(time.Now()) != nil {
			m.broker.DoubtKeys()
		}
		// After a long time, the record of a deletion may have been purged.
		if m.broker.DoubtsKeys() || time.Since(inStep) > leader.KeyReadTime {
			next = 0
			due = true
		}
		if m.standing().Leader == "" {
			continue
		}
		if due {
			var err error
			next, err = m.readKeys(ctx, next)
			due = err != nil
		}
		if !due {
			inStep = time.Now()
		}
	}
}

// readKeys applies the changes from a position on, and returns the next. From the start, they replace the copy.
func (m *master) readKeys(ctx context.Context, from uint64) (next uint64, err error) {
	all := map[string]string{}
	// A key that is rewritten during one pass shows only in the next, so the copy is whole once a pass finds nothing.
	for next = from; ; {
		records, err := m.journal.ReadAll(ctx, fleet.KeySubjects, next, nil)
		if err != nil {
			return from, err
		}
		if len(records) == 0 {
			m.broker.SetKeys(all, from == 0)
			return next, nil
		}
		changes := map[string]string{}
		for _, record := range records {
			id, key, err := core.ReadAccess(record)
			if err != nil {
				return from, err
			}
			changes[id] = key
			all[id] = key
			next = record.Next
		}
		m.broker.SetKeys(changes, false)
	}
}

// keepFolder keeps the folder's copy of the keys and the addresses in its profile up to date, once more at the end.
func (m *master) keepFolder(ctx context.Context) {
	peersUp := map[string]bool{m.Name: true}
	var failed bool
	var took time.Duration
	for live := true; live; {
		// The keys are written whole, which must not take a large share of the time while a fleet enrols.
		live = pause(ctx, min(max(250*time.Millisecond, 50*took), 10*time.Second))
		m.logPeers(peersUp)
		began := time.Now()
		err := errors.Join(m.broker.SaveKeys(m.folder.SaveKeys), m.writeProfile())
		took = time.Since(began)
		if err != nil && !failed {
			m.Log.Error().Err(err).Msg("cannot write to the data folder")
		}
		failed = err != nil
	}
}

// logPeers logs the masters that have come or gone, and notes which are up now.
func (m *master) logPeers(up map[string]bool) {
	for _, peer := range m.standing().Masters {
		if running := peer.Up || peer.CatchingUp; up[peer.Name] != running {
			up[peer.Name] = running
			m.Log.Info().Str("name", peer.Name).Bool("up", running).Msg("a master came or went")
		}
	}
}

func (m *master) writeProfile() error {
	return m.folder.WriteProfile(m.secret.Load().Profile(distinct(m.allAddresses())))
}

// allAddresses lists this master's first. Until all peers are heard of, it has those in the admin's profile too.
func (m *master) allAddresses() []string {
	addresses := m.addresses()
	masters := m.standing().Masters
	for _, master := range masters {
		addresses = append(addresses, master.Addresses...)
	}
	if len(masters) < m.Cluster.Size() {
		addresses = append(addresses, m.folder.ProfileMasters()...)
	}
	return addresses
}

func distinct(addresses []string) (kept []string) {
	for _, address := range addresses {
		if !slices.Contains(kept, address) {
			kept = append(kept, address)
		}
	}
	return kept
}
