package saltapi

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/web/httpauth"
	"github.com/brine/brine/orchestrator/internal/wire"
)

type started struct {
	JID     string   `json:"jid"`
	Minions []string `json:"minions"`
}

// runLocal submits a batch and, unless its client is local_async, waits for its end.
func (x *exchange) runLocal(c localCommand, spec batch.Spec) (answer, error) {
	job, err := x.visit.Submit(x.ctx, spec)
	if httpauth.Is(err, bus.CodeNoMatch) {
		return ready(struct{}{}), nil
	} else if err != nil {
		if x.ctx.Err() != nil || httpauth.Is(err, bus.CodeUncertain) {
			x.started = append(x.started, "perhaps a job whose jid it was not told")
		}
		return nil, err
	}
	x.started = append(x.started, job.JID)
	if c.Client != localAsync {
		_, err := x.skim(x.visit.Watch, job.JID)
		return func() ([]any, error) { return x.results(job.JID, c) }, err
	}
	if len(job.Truncated) > 0 {
		record, err := x.skim(x.visit.Replay, job.JID)
		if err != nil {
			return nil, err
		}
		job.Minions = idsOf(record)
	}
	return ready(started{job.JID, job.Minions}), nil
}

func idsOf(record *bus.Record) []string {
	return slices.SortedFunc(maps.Keys(record.Minions), batch.CompareIDs)
}

type fullReturn struct {
	JID        string           `json:"jid"`
	Return     json.RawMessage  `json:"ret"`
	Retcode    int              `json:"retcode"`
	Outcome    batch.Outcome    `json:"outcome"`
	Cut        []bus.Cut        `json:"cut,omitempty"`
	Reason     string           `json:"reason,omitempty"`
	ReasonCode batch.ReasonCode `json:"reason_code,omitempty"`
}

// noReturn is what Salt's `local` has for a minion that did not answer.
var noReturn = json.RawMessage("false")

// results returns a result for every target of a batch that has ended.
// Minions that returned come first, in the order of their returns.
func (x *exchange) results(jid string, c localCommand) ([]any, error) {
	g, err := x.gather(jid, c.Raw)
	if err != nil {
		return nil, err
	}
	members := func(yield func(string, any) error) error {
		return g.eachTarget(func(r returned) error {
			return yield(r.id, c.show(r, jid, g.record.Minions[r.id].Outcome))
		})
	}
	if c.Client == localBatch {
		return g.items(members)
	}
	byID, err := g.object(members)
	return []any{byID}, err
}

// eachTarget yields the returns that came in time, and then what stands in for each other target's.
func (g *gathered) eachTarget(yield func(returned) error) error {
	err := g.each(func(r returned) error {
		if g.record.Minions[r.id].Returned == nil {
			return nil
		}
		return yield(r)
	})
	for _, id := range idsOf(g.record) {
		if err == nil && g.record.Minions[id].Returned == nil {
			none := bus.Returned{Return: noReturn, Retcode: 1}
			err = yield(returned{Returned: none, id: id, event: standIn(g.record, id)})
		}
	}
	return err
}

// show returns one target's result, in the shape that the command asks for.
func (c localCommand) show(r returned, jid string, outcome batch.Outcome) any {
	if c.Raw {
		return r.event
	}
	var value any = r.Return
	if c.FullReturn {
		value = fullReturn{jid, r.Return, r.Retcode, outcome, r.Cut, r.Reason, r.ReasonCode}
	}
	if c.Client == localBatch {
		return map[string]any{r.id: value}
	}
	return value
}

// standIn is the event of a minion that has no return.
func standIn(record *bus.Record, id string) bus.Event {
	outcome := record.Minions[id].Outcome
	data := bus.ReturnData{
		ID:       id,
		JID:      record.JID,
		Fun:      record.Spec.Funs(),
		FunArgs:  record.Spec.Shown(),
		Return:   noReturn,
		Retcode:  1,
		Outcome:  outcome,
		User:     record.User,
		Metadata: record.Spec.Metadata,
		Stamped:  bus.Stamped{Stamp: bus.Stamp(record.Ended)},
	}
	return bus.Event{
		Tag:  fmt.Sprintf("brine/job/%s/%s/%s", record.JID, outcome, id),
		ID:   record.JID + "/" + id,
		Data: wire.Encode(data),
	}
}
