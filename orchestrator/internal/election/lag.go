package election

import (
	"slices"
	"time"
)

// A Copy is how much a master has of one stream.
type Copy struct {
	// Last is the sequence of its last message, and Count the number of its messages.
	Last  uint64 `json:"last"`
	Count uint64 `json:"count"`
}

// A Lag says how a master's copies compare with those of its peers.
type Lag string

// The lags.
const (
	CaughtUp   Lag = ""
	CatchingUp Lag = "catching_up"
	// Damaged copies have reached the end, and lack messages before it. NATS never mends that.
	Damaged Lag = "damaged"
)

const (
	// mostLag is how old the newest message may be that a master which has caught up lacks.
	mostLag = 3 * time.Second
	// damagedAfter is how often a copy must lack the same number of messages. A purge makes counts differ briefly.
	damagedAfter = 8
)

// A LagJudge follows one master's copies from its start. The zero value is ready to use.
type LagJudge struct {
	// goal is the most that any peer had at goalAt. The copies last had all that there was at reachedAt.
	goal              map[string]uint64
	goalAt, reachedAt time.Time
	shortfalls        map[string]shortfall
}

type shortfall struct {
	messages uint64
	times    int
}

// Judge takes this master's copies, whether NATS calls them all current, and the peers that are running.
func (j *LagJudge) Judge(now time.Time, own map[string]Copy, current bool, peers []Heartbeat) Lag {
	j.chase(now, own, current && len(peers) > 0, peers)
	switch {
	case j.isDamaged(own, peers):
		return Damaged
	case now.Sub(j.reachedAt) > mostLag:
		return CatchingUp
	default:
		return CaughtUp
	}
}

func (j *LagJudge) chase(now time.Time, own map[string]Copy, current bool, peers []Heartbeat) {
	// Only the first time needs NATS's word. It calls nothing current during an election.
	if j.reachedAt.IsZero() && !current {
		return
	}
	newest := map[string]uint64{}
	for _, peer := range peers {
		for name, has := range peer.Copies {
			newest[name] = max(newest[name], has.Last)
		}
	}
	switch {
	case covers(own, newest):
		j.reachedAt = now
	case j.goal == nil:
	case covers(own, j.goal):
		j.reachedAt = j.goalAt
	default:
		return
	}
	j.goal = newest
	j.goalAt = now
}

func covers(own map[string]Copy, goal map[string]uint64) bool {
	for name, last := range goal {
		if own[name].Last < last {
			return false
		}
	}
	return true
}

func (j *LagJudge) isDamaged(own map[string]Copy, peers []Heartbeat) (damaged bool) {
	if j.shortfalls == nil {
		j.shortfalls = map[string]shortfall{}
	}
	for name, has := range own {
		var counts []uint64 // Of the peers that are at the same message.
		for _, peer := range peers {
			if other, known := peer.Copies[name]; known && other.Last == has.Last {
				counts = append(counts, other.Count)
			}
		}
		if len(counts) > 1 { // One peer alone may be the one that is wrong.
			j.shortfalls[name] = j.shortfalls[name].after(has.Count, slices.Min(counts))
		}
		damaged = damaged || j.shortfalls[name].times >= damagedAfter
	}
	return damaged
}

func (s shortfall) after(own, others uint64) shortfall {
	switch {
	case own >= others:
		return shortfall{}
	case others-own == s.messages || s.times >= damagedAfter:
		return shortfall{others - own, s.times + 1}
	default:
		return shortfall{others - own, 1}
	}
}
