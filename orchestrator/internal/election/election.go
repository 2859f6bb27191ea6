// Package election says which master may try to lead.
//
// NATS already elects a leader for the journal's stream, so the master that it
// picks is the one: that needs no second election, and its writes are local.
// To that this package adds a lease. Masters send each other heartbeats, and
// the pick holds only while a majority has been heard more recently than NATS
// could have picked another. The lease only spares a deposed leader from
// trying; what stops it is the journal's fence.
package election

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/brine/brine/orchestrator/internal/core/rotation"
)

const (
	subject      = "masters.heartbeat"
	beatInterval = 250 * time.Millisecond
	// lostAfter is the silence after which a master's minions may be cut off.
	lostAfter = 1500 * time.Millisecond
	// lease is below the 4 s of silence that NATS waits before an election.
	lease = 3 * time.Second
)

// A Heartbeat is what a master says of itself.
type Heartbeat struct {
	Name      string   `json:"name"`
	Addresses []string `json:"addresses"`
	URL       string   `json:"url,omitempty"`
	Leading   bool     `json:"leading,omitempty"`
	// Restoring says that it holds a backup for a journal that is still empty.
	Restoring bool `json:"restoring,omitempty"`
	// Keys, from the leader, changes whenever the minions' keys do.
	Keys uint64 `json:"keys,omitempty"`
	// Fault is why the master last failed to lead.
	Fault string `json:"fault,omitempty"`
	// Format is the latest journal format that the master reads. The first release leaves it out.
	Format int `json:"format,omitempty"`
	// The first release leaves out the rest too.
	Release string `json:"release,omitempty"`
	// Config has a hash of the value of each key that should be the same on all masters.
	Config map[string]string `json:"config,omitempty"`
	// CAs are the fingerprints that its broker runs with, and Rotation is the latest that it has read as the leader.
	CAs      []string       `json:"cas,omitempty"`
	Rotation rotation.Order `json:"rotation,omitzero"`
	// Copies are what it has of each stream, and Lag is how it judges them.
	Copies map[string]Copy `json:"copies,omitempty"`
	Lag    Lag             `json:"lag,omitempty"`
	// Asks changes whenever it wants the others' heartbeats at once.
	Asks uint64 `json:"asks,omitempty"`
}

type peer struct {
	Heartbeat
	heard time.Time
	lost  bool
}

// An Election is one master's view of all. It is safe for concurrent use.
type Election struct {
	// Lost is signalled when a master has fallen silent, or this one has stalled.
	Lost chan struct{}
	// KeysChanged is signalled when the leader's keys may differ from this master's.
	KeysChanged chan struct{}

	size   int
	picked func() bool
	nudge  chan struct{}

	mu    sync.Mutex
	self  Heartbeat
	peers map[string]*peer
}

// New returns one master's view of a cluster of the given size.
// Picked reports whether NATS has chosen this master to lead the journal.
func New(self Heartbeat, size int, picked func() bool) *Election {
	return &Election{
		Lost:        make(chan struct{}, 1),
		KeysChanged: make(chan struct{}, 1),
		nudge:       make(chan struct{}, 1),
		size:        size,
		picked:      picked,
		self:        self,
		peers:       map[string]*peer{},
	}
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// Run exchanges heartbeats until the context ends or the connection fails.
func (e *Election) Run(ctx context.Context, nc *nats.Conn) error {
	_, err := nc.Subscribe(subject, func(msg *nats.Msg) {
		var beat Heartbeat
		if json.Unmarshal(msg.Data, &beat) == nil {
			e.hear(time.Now(), beat)
		}
	})
	ticker := time.NewTicker(beatInterval)
	defer ticker.Stop()
	for last := time.Now(); err == nil; {
		now := time.Now()
		if now.Sub(last) > lostAfter {
			signal(e.Lost)
		}
		last = now
		data, _ := json.Marshal(e.check(now)) // It has only strings and numbers.
		err = nc.Publish(subject, data)
		select {
		case <-ticker.C:
		case <-e.nudge:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return err
}

func (e *Election) hear(now time.Time, beat Heartbeat) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if beat.Name == e.self.Name {
		return
	}
	old := cmp.Or(e.peers[beat.Name], new(peer))
	if beat.Leading && (!old.Leading || old.Keys != beat.Keys) {
		signal(e.KeysChanged)
	}
	if old.Asks != beat.Asks {
		signal(e.nudge)
	}
	e.peers[beat.Name] = &peer{Heartbeat: beat, heard: now}
}

// check looks for masters that have fallen silent, and returns this one's heartbeat.
func (e *Election) check(now time.Time) Heartbeat {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, p := range e.peers {
		if !p.lost && now.Sub(p.heard) > lostAfter {
			p.lost = true
			signal(e.Lost)
		}
	}
	return e.self
}

// Announce changes what this master says of itself, and says it at once.
func (e *Election) Announce(change func(*Heartbeat)) {
	e.mu.Lock()
	defer e.mu.Unlock()
	change(&e.self)
	signal(e.nudge)
}

// Heard returns the heartbeats of this master and of those heard within the lease, and whether that is all of them.
func (e *Election) Heard(now time.Time) (beats []Heartbeat, all bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	beats = append(beats, e.self)
	for _, name := range slices.Sorted(maps.Keys(e.peers)) {
		if p := e.peers[name]; now.Sub(p.heard) < lease {
			beats = append(beats, p.Heartbeat)
		}
	}
	return beats, len(beats) >= e.size
}

// Behind returns an error that names the masters which may not read a format, if there are any.
// A master that is down is judged by its last heartbeat.
func (e *Election) Behind(format int) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	var old []string
	ready := []string{e.self.Name}
	oldIsUp := false
	for _, name := range slices.Sorted(maps.Keys(e.peers)) {
		if p := e.peers[name]; p.Format >= format {
			ready = append(ready, name)
		} else {
			old = append(old, name)
			oldIsUp = oldIsUp || !p.lost
		}
	}
	switch {
	case len(ready) >= e.size && !oldIsUp: // Any other has been replaced.
		return nil
	case len(old) > 0:
		return fmt.Errorf("brine-master is older on %s; upgrade it there first", strings.Join(old, " and "))
	default:
		return fmt.Errorf("of %d masters only %s have said that they are new enough; upgrade and start the rest",
			e.size, strings.Join(ready, " and "))
	}
}

// ErrNotPicked means that another master leads the journal, or none does.
var ErrNotPicked = errors.New("the masters are electing a leader")

// Holds returns nil while this master holds the lease, and otherwise why it does not.
func (e *Election) Holds(now time.Time) error {
	if err := e.Quorum(now); err != nil {
		return err
	}
	if !e.picked() {
		return ErrNotPicked
	}
	return nil
}

// Quorum returns an error unless this master hears a majority.
func (e *Election) Quorum(now time.Time) error {
	if beats, _ := e.Heard(now); len(beats) <= e.size/2 {
		return fmt.Errorf("there is no quorum: %s reaches %d of %d masters and needs %d; "+
			"start the others, or mend the network between them",
			beats[0].Name, len(beats), e.size, e.size/2+1)
	}
	return nil
}
