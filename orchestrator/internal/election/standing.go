package election

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
)

// DamagedCopy is the fault of a master whose lag is [Damaged].
const DamagedCopy = "its copy of the journal lacks records that the others have; " +
	"stop it, empty its data folder, and start it again"

func (h Heartbeat) asMaster(running bool, leader Heartbeat) bus.Master {
	m := bus.Master{
		Name:       h.Name,
		Up:         running && h.Lag == CaughtUp,
		CatchingUp: running && h.Lag != CaughtUp,
		Release:    h.Release,
		Addresses:  h.Addresses,
		URL:        h.URL,
		CAs:        h.CAs,
		Fault:      h.Fault,
	}
	if h.Lag == Damaged {
		m.Fault = DamagedCopy
	}
	for _, key := range slices.Sorted(maps.Keys(h.Config)) {
		if hash, known := leader.Config[key]; known && hash != h.Config[key] {
			m.ConfigDiffers = append(m.ConfigDiffers, key)
		}
	}
	return m
}

// Standing says who leads, or why nobody does.
func (e *Election) Standing(now time.Time) bus.Standing {
	running, silent := e.split(now)
	var leader Heartbeat
	reason := batch.Reason{Code: batch.ReasonElecting, Text: ErrNotPicked.Error()}
	for _, beat := range slices.Backward(running) { // This master is the first, so its word counts.
		if beat.Leading {
			leader = beat
		}
		if beat.Fault != "" {
			reason = batch.Reason{Code: batch.ReasonMasterFault, Text: beat.Name + ": " + beat.Fault}
		}
	}
	if err := e.Quorum(now); err != nil {
		leader = Heartbeat{}
		reason = batch.Reason{Code: batch.ReasonNoQuorum, Text: err.Error()}
	}
	s := bus.Standing{Leader: leader.Name, Size: e.size}
	if s.Leader == "" {
		s.Reason = reason.Text
		s.ReasonCode = reason.Code
	}
	for _, beat := range running {
		s.Masters = append(s.Masters, beat.asMaster(true, leader))
	}
	if len(running) < e.size { // Otherwise those that are silent have been replaced.
		for _, beat := range silent {
			s.Masters = append(s.Masters, beat.asMaster(false, leader))
		}
	}
	slices.SortFunc(s.Masters, func(a, b bus.Master) int { return strings.Compare(a.Name, b.Name) })
	return s
}

// split returns the heartbeats of the masters that are running, this one first, and the last ones of the others.
func (e *Election) split(now time.Time) (running, silent []Heartbeat) {
	e.mu.Lock()
	defer e.mu.Unlock()
	running = append(running, e.self)
	for _, name := range slices.Sorted(maps.Keys(e.peers)) {
		if p := e.peers[name]; now.Sub(p.heard) <= lostAfter {
			running = append(running, p.Heartbeat)
		} else {
			silent = append(silent, p.Heartbeat)
		}
	}
	return running, silent
}

// FreshStanding is [Election.Standing] once each peer has spoken anew, or has been silent for too long.
// So the last word of a master that has just been stopped never passes for that of its successor.
func (e *Election) FreshStanding(ctx context.Context) bus.Standing {
	asked := time.Now()
	e.Announce(func(self *Heartbeat) { self.Asks++ })
	now := asked
	for e.size > 1 && e.awaitsPeer(now, asked) && ctx.Err() == nil {
		time.Sleep(2 * time.Millisecond)
		now = time.Now()
	}
	return e.Standing(now)
}

func (e *Election) awaitsPeer(now, asked time.Time) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, p := range e.peers {
		if p.heard.Before(asked) && now.Sub(p.heard) <= lostAfter {
			return true
		}
	}
	return false
}
