package batches

import (
	"cmp"
	"encoding/json"
	"fmt"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/wire"
)

// The events of the presence ping and of probes are only for watchers. They are not stored, and have no seq.

const (
	pingFunction = "test.ping"
	// maxPingReturns is the size of the largest batch whose ping has an event for each answer.
	// Those events would double the events of a larger batch, and hold up its start.
	maxPingReturns = 1000
	// maxProbed bounds the minions of a probe event, so that it fits in a message.
	maxProbed = 500
)

func (r *runner) emit(event bus.Event) { r.batches.jobs.Emit(r.job, event) }

// emitPing shows the presence ping as Salt does: as a job of its own.
func (r *runner) emitPing(now time.Time, fx batch.Effects) {
	if !fx.PingBegan && len(fx.PingAnswers) == 0 {
		return
	}
	if r.job.Task != nil { // Its ping has a later jid than it has. Released clients would await the end of that job.
		return
	}
	targets := 0
	for _, n := range r.Counts() {
		targets += n
	}
	withReturns := max(targets, len(r.job.Plan.Targets)) <= maxPingReturns // A subset has left some out by now.
	if fx.PingBegan {
		data := r.pingData(now)
		if !withReturns {
			const text = "with over %d targets the answers have no events; the batch's start names them"
			data.Notices = []string{fmt.Sprintf(text, maxPingReturns)}
		}
		r.emitOfPing(bus.TopicNew, data)
	}
	if withReturns {
		r.emitPingAnswers(now, fx.PingAnswers)
	}
}

func (r *runner) emitOfPing(topic string, data any) {
	id := r.job.PingJID + "/" + topic
	r.emit(bus.Event{Tag: "salt/job/" + id, ID: id, Data: wire.Encode(data)})
}

func (r *runner) pingData(now time.Time) bus.NewData {
	job := r.job
	minions := wire.List(job.Plan.Targets)
	if len(minions) == 0 { // They are borrowed.
		for id := range r.Outcomes() {
			minions = append(minions, id)
		}
	}
	spec := batch.Spec{Target: job.Spec.Target, TargetType: job.Spec.TargetType, Call: batch.Call{Fun: pingFunction}}
	return bus.NewData{
		JID:        job.PingJID,
		Target:     spec.Target,
		TargetType: cmp.Or(spec.TargetType, "glob"),
		Fun:        pingFunction,
		Arg:        []any{},
		User:       job.User,
		Minions:    minions,
		Counts:     batch.Counts{batch.Pending: len(minions)},
		Spec:       spec,
		Metadata:   job.Metadata(),
		Stamped:    wire.Stamped(now),
	}
}

func (r *runner) emitPingAnswers(now time.Time, ids []string) {
	answer := bus.ReturnData{
		JID:      r.job.PingJID,
		Fun:      pingFunction,
		FunArgs:  []any{},
		Return:   json.RawMessage("true"),
		Success:  true,
		Outcome:  batch.OK,
		User:     r.job.User,
		Metadata: r.job.Metadata(),
		Stamped:  wire.Stamped(now),
	}
	for _, id := range ids {
		answer.ID = id
		r.emitOfPing(bus.TopicReturn+"/"+id, answer)
	}
}

// emitProbes gives all the probes and answers of a step one event, unless they are very many.
// The answers go first, since a minion may have been asked again since its answer.
func (r *runner) emitProbes(now time.Time, fx batch.Effects) {
	answers, probes := fx.ProbeAnswers, fx.Probes
	for len(answers)+len(probes) > 0 {
		answered := min(len(answers), maxProbed)
		asked := min(len(probes), maxProbed-answered)
		r.emitProbeEvent(now, answers[:answered], probes[:asked])
		answers = answers[answered:]
		probes = probes[asked:]
	}
}

func (r *runner) emitProbeEvent(now time.Time, answered []string, asked []batch.Probe) {
	data := bus.ProbeData{
		Answered: wire.List(answered),
		Asked:    []string{},
		Missed:   map[string]int{},
		Limit:    batch.ProbeLimit,
		Stamped:  wire.Stamped(now),
	}
	for _, probe := range asked {
		data.Asked = append(data.Asked, probe.Minion)
		if probe.Missed > 0 {
			data.Missed[probe.Minion] = probe.Missed
		}
	}
	r.probeEvents++
	event := r.job.LiveEvent(bus.TopicProbe, data)
	event.ID += fmt.Sprintf("/%d/%d", r.probeEvents, now.UnixMicro())
	r.emit(event)
}
