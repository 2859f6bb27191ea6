package saltapi

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/bus/client"
	"github.com/brine/brine/orchestrator/internal/turn"
	"github.com/brine/brine/orchestrator/internal/web/door"
)

// maxReturns bounds the returns in one reply, which the master has to hold.
const maxReturns = 64 << 20

// An exchange is one request that is being answered.
type exchange struct {
	ctx     context.Context
	client  *client.Client
	reply   reply
	size    int
	started []string // Jids.
}

func (x *exchange) add(values ...any) { x.reply.Return = append(x.reply.Return, values...) }

// explain keeps an error from passing for "nothing was done" once a job has been started.
func (x *exchange) explain(err error) error {
	refusal, _ := door.Refusal(err)
	if len(x.started) == 0 {
		return refusal
	}
	code := refusal.Code
	if code == bus.CodeUnavailable {
		code = bus.CodeUncertain
	}
	return turn.Refuse(code, "%s. This request has started %s, so do not repeat it; look that up with jobs.lookup_jid", refusal.Message, strings.Join(x.started, ", "))
}

// count refuses to hold more than a reply may.
func (x *exchange) count(jid string, size int, truncated bool) error {
	if x.size += size; x.size > maxReturns || truncated {
		return turn.Refuse(door.CodeTooLarge, "the returns are larger than the %d MiB of a reply; read them with `brine jobs show %s`", maxReturns>>20, jid)
	}
	return nil
}

func is(err error, code bus.Code) bool {
	if err == nil {
		return false
	}
	refusal, _ := door.Refusal(err)
	return refusal.Code == code
}

type started struct {
	JID     string   `json:"jid"`
	Minions []string `json:"minions"`
}

func (x *exchange) runLocal(c localCommand, spec batch.Spec) error {
	job, err := x.client.Submit(x.ctx, spec)
	if is(err, bus.CodeNoMatch) {
		x.add(struct{}{})
		return nil
	} else if err != nil {
		return err
	}
	x.started = append(x.started, job.JID)
	if c.Client == localAsync {
		if len(job.Truncated) > 0 {
			record, err := x.record(job.JID, false)
			if err != nil {
				return err
			}
			job.Minions = idsOf(record)
		}
		x.add(started{job.JID, job.Minions})
		return nil
	}
	results, err := x.await(job.JID, c)
	if c.Client == localBatch {
		for _, r := range results {
			if c.Raw {
				x.add(r.value)
			} else {
				x.add(map[string]any{r.id: r.value})
			}
		}
		return err
	}
	byID := map[string]any{}
	for _, r := range results {
		byID[r.id] = r.value
	}
	x.add(byID)
	return err
}

func idsOf(record *bus.Record) []string {
	return slices.SortedFunc(maps.Keys(record.Minions), batch.CompareIDs)
}

type result struct {
	id    string
	value any
}

type fullReturn struct {
	JID     string          `json:"jid"`
	Return  json.RawMessage `json:"ret"`
	Retcode int             `json:"retcode"`
	Outcome batch.Outcome   `json:"outcome"`
}

// noReturn is what Salt's `local` has for a minion that did not answer.
var noReturn = json.RawMessage("false")

// await returns a result for every target, in the order of their returns and then the others.
func (x *exchange) await(jid string, c localCommand) (results []result, err error) {
	add := func(event bus.Event, id string, outcome batch.Outcome, returned bus.Returned) {
		r := result{id, returned.Return}
		if c.Raw {
			r.value = event
		} else if c.FullReturn {
			r.value = fullReturn{jid, returned.Return, returned.Retcode, outcome}
		}
		results = append(results, r)
	}
	seen := map[string]bool{}
	record, err := x.client.Watch(x.ctx, jid, func(u client.Update) error {
		_, topic := u.Event.Job()
		if topic != bus.TopicReturn && topic != bus.TopicCall {
			return nil
		}
		for _, id := range u.Minions {
			if m := u.Record.Minions[id]; m.Returned != nil && topic == bus.TopicReturn && !seen[id] {
				seen[id] = true
				add(u.Event, id, m.Outcome, *m.Returned)
			}
		}
		return x.count(jid, len(u.Event.Data), len(u.Event.Truncated) > 0)
	})
	if err != nil {
		return nil, err
	}
	for _, id := range idsOf(record) {
		if outcome := record.Minions[id].Outcome; !seen[id] {
			data := bus.ReturnData{
				ID: id, JID: jid, Fun: record.Spec.Funs(), FunArgs: record.Spec.Shown(), Return: noReturn, Retcode: 1, Outcome: outcome,
				User: record.User, Metadata: record.Spec.Metadata, Stamped: bus.Stamped{Stamp: bus.Stamp(record.Ended)},
			}
			event := bus.Event{Tag: fmt.Sprintf("brine/job/%s/%s/%s", jid, outcome, id), ID: jid + "/" + id, Data: turn.Encode(data)}
			add(event, id, outcome, bus.Returned{Return: noReturn, Retcode: 1})
		}
	}
	return results, nil
}

// record returns a job's as it stands, with its returns or without.
func (x *exchange) record(jid string, returns bool) (*bus.Record, error) {
	return x.client.Replay(x.ctx, jid, func(u client.Update) error {
		if returns {
			return x.count(jid, len(u.Event.Data), len(u.Event.Truncated) > 0)
		}
		for _, id := range u.Minions {
			m := u.Record.Minions[id]
			if m.Late, m.Calls, m.OnFailure = nil, nil, nil; m.Returned != nil {
				m.Return = nil
			}
		}
		return nil
	})
}
