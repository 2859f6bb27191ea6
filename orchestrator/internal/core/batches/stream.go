package batches

import (
	"fmt"
	"time"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/wire"
)

// A job's output is shared among its slots, so that however many commands flood, it costs the master the same.
const (
	streamBytes    = 2 << 20 // A second.
	streamMessages = 1000    // A second.
	streamEvery    = 100 * time.Millisecond
	// streamBurst is how many intervals' worth a minion may be ahead, as it is after a delay on the way.
	streamBurst = 30
)

// streamShare returns how much output one slot may send.
func (r *runner) streamShare() *bus.Stream {
	slots := r.job.Window()
	if targets := len(r.job.Plan.Targets); targets > 0 {
		slots = min(slots, targets)
	}
	slots = max(slots, 1)
	every := max(streamEvery, time.Duration(slots)*time.Second/streamMessages)
	bytes := int(streamBytes*every.Seconds()) / slots
	return &bus.Stream{Bytes: min(bytes, bus.MaxOutput), Every: every}
}

// passOutput emits a report of output, unless its minion sends more than it was asked to.
func (r *runner) passOutput(now time.Time, report Report) {
	if !r.job.Spec.Stream || !r.chargeShare(now, report) {
		return
	}
	id := report.target()
	data := bus.OutputData{ID: id, Try: report.Try, Output: *report.Output, Stamped: wire.Stamped(now)}
	event := r.job.LiveEvent(bus.TopicOutput+"/"+id, data)
	event.ID += fmt.Sprintf("/%d-%d/%t/%d", report.Call, report.Attempt, report.Output.Stderr, report.Output.To)
	r.emit(event)
}

// chargeShare counts a report of output against its target's share, and reports whether it fits.
// In each interval a target may send one message for stdout and one for stderr.
func (r *runner) chargeShare(now time.Time, report Report) bool {
	share := r.streamShare()
	messages := 1 + len(report.Output.Text)/(3*share.Bytes+1) // A bad byte becomes three.
	cost := share.Every / 2 * time.Duration(messages)
	ahead := max(r.streamed[report.target()].Sub(now), 0) + cost
	if ahead > streamBurst*share.Every {
		return false
	}
	r.streamed[report.target()] = now.Add(ahead)
	return true
}
