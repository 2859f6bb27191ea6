package jobs

import (
	"cmp"
	"time"

	"github.com/brine/brine/bus"
)

// A job's output is shared among its slots, so that however many commands flood, it costs the master the same.
const (
	streamBytes    = 2 << 20 // A second.
	streamMessages = 1000    // A second.
	streamEvery    = 100 * time.Millisecond
	// streamBurst is how many intervals' worth a minion may be ahead, as it is after a delay on the way.
	streamBurst = 30
)

// stream returns a slot's share.
func (j *job) stream() *bus.Stream {
	slots := max(min(j.slots, cmp.Or(len(j.Plan.Targets), j.slots)), 1)
	every := max(streamEvery, time.Duration(slots)*time.Second/streamMessages)
	return &bus.Stream{Bytes: min(int(streamBytes*every.Seconds())/slots, bus.MaxOutput), Every: every}
}

// withinShare counts a report of output, unless its minion sends more than it was asked to: a message for each of two streams.
func (j *job) withinShare(now time.Time, r Report) bool {
	share := j.stream()
	cost := share.Every / 2 * time.Duration(1+len(r.Output.Text)/(3*share.Bytes+1))
	ahead := max(j.streamed[r.target()].Sub(now), 0) + cost
	if ahead > streamBurst*share.Every {
		return false
	}
	j.streamed[r.target()] = now.Add(ahead)
	return true
}
