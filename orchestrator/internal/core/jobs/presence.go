package jobs

import (
	"cmp"
	"encoding/json"
	"fmt"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/wire"
)

// The events of the presence ping and of probes are only for watchers. They are not stored, and have no seq.

const (
	pingFunction = "test.ping"
	// maxPingReturns is the size of the largest batch whose ping has an event for each answer.
	// They would double the events of a larger one, and hold up its start.
	maxPingReturns = 1000
	// maxProbed bounds the minions of a probe event, so that it fits in a message.
	maxProbed = 500
)

// emitPing shows the presence ping as Salt does: as a job of its own.
func (b *Board) emitPing(j *job, fx batch.Effects) {
	// A provider's task has its jid before that of its ping. Released clients would await the end of so new a job.
	if j.Task != nil || !fx.PingBegan && len(fx.PingAnswers) == 0 {
		return
	}
	event := func(topic string, data any) bus.Event {
		id := j.PingJID + "/" + topic
		return bus.Event{Tag: "salt/job/" + id, ID: id, Data: wire.Encode(data)}
	}
	targets := 0
	for _, n := range j.window.Counts() {
		targets += n
	}
	withReturns := max(targets, len(j.Plan.Targets)) <= maxPingReturns // A subset has left some out by now.
	if fx.PingBegan {
		data := j.pingData()
		data.Stamped = stamped(b.now)
		if !withReturns {
			data.Notices = []string{fmt.Sprintf("with over %d targets the answers have no events; the batch's start names them", maxPingReturns)}
		}
		b.emit(j, event(bus.TopicNew, data))
	}
	if !withReturns {
		return
	}
	answer := bus.ReturnData{
		JID: j.PingJID, Fun: pingFunction, FunArgs: []any{}, Return: json.RawMessage("true"), Success: true,
		Outcome: batch.OK, User: j.User, Metadata: j.metadata(), Stamped: stamped(b.now),
	}
	for _, answer.ID = range fx.PingAnswers {
		b.emit(j, event(bus.TopicReturn+"/"+answer.ID, answer))
	}
}

func (j *job) pingData() bus.NewData {
	minions := list(j.Plan.Targets)
	if len(minions) == 0 { // They are borrowed.
		for id := range j.window.Outcomes() {
			minions = append(minions, id)
		}
	}
	spec := batch.Spec{Target: j.Spec.Target, TargetType: j.Spec.TargetType, Call: batch.Call{Fun: pingFunction}}
	return bus.NewData{
		JID: j.PingJID, Target: spec.Target, TargetType: cmp.Or(spec.TargetType, "glob"), Fun: pingFunction, Arg: []any{},
		User: j.User, Minions: minions, Counts: batch.Counts{batch.Pending: len(minions)}, Spec: spec,
		Metadata: j.metadata(),
	}
}

// emitProbes gives all the probes and answers of a step one event, unless they are very many.
// The answers go first, since a minion may have been asked again since.
func (b *Board) emitProbes(j *job, fx batch.Effects) {
	answers, probes := fx.ProbeAnswers, fx.Probes
	for len(answers)+len(probes) > 0 {
		answered := min(len(answers), maxProbed)
		asked := min(len(probes), maxProbed-answered)
		data := bus.ProbeData{
			Answered: list(answers[:answered]), Asked: []string{}, Missed: map[string]int{},
			Limit: batch.ProbeLimit, Stamped: stamped(b.now),
		}
		for _, p := range probes[:asked] {
			data.Asked = append(data.Asked, p.Minion)
			if p.Missed > 0 {
				data.Missed[p.Minion] = p.Missed
			}
		}
		answers, probes = answers[answered:], probes[asked:]

		j.probed++
		event := j.event(0, "brine/job", bus.TopicProbe, data)
		event.ID += fmt.Sprintf("/%d/%d", j.probed, b.now.UnixMicro())
		b.emit(j, event)
	}
}
