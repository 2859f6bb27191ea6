package saltapi

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"time"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/web/httpauth"
	"github.com/brine/brine/orchestrator/internal/wire"
)

// A result is what Salt says of a call of the master's function. A call that fails has an error instead.
type result struct {
	// JID is a [callID].
	JID     string           `json:"jid"`
	Tag     string           `json:"tag,omitempty"`
	Fun     string           `json:"fun"`
	FunArgs []map[string]any `json:"fun_args"`
	User    string           `json:"user"`
	Return  any              `json:"return"`
	Success bool             `json:"success"`
	bus.Stamped
}

type taggedResult struct {
	Tag  string `json:"tag"`
	Data result `json:"data"`
}

// An announced is the reply of runner_async. Return is Brine's own, since an event can be missed.
type announced struct {
	Tag    string `json:"tag"`
	JID    string `json:"jid"`
	Return any    `json:"return"`
}

// callID matches what stands for a jid in a result. Salt's clients want digits, and no job's jid has so many.
var callID = regexp.MustCompile(`^\d{26}$`)

func newCallID(now time.Time) string {
	return fmt.Sprintf("%s%06d%06d", now.UTC().Format("20060102150405"), now.Nanosecond()/1000, rand.IntN(1e6))
}

// refuseCallID keeps a client from polling for a result that will never be there.
func refuseCallID(jid string) error {
	if !callID.MatchString(jid) {
		return nil
	}
	return wire.Refuse(bus.CodeNotFound, "%s is a call of a runner or of wheel, and Brine stores none of those; "+
		"take the result from that call's reply, or call it again", jid)
}

// withResult has an action answer with its whole result, in the shape that the client has in Salt.
func withResult(run action, client, fun string, arguments map[string]any) action {
	return func(x *exchange) (answer, error) {
		plain, err := run(x)
		return later(func() (any, error) {
			values, err := plain()
			if err != nil {
				return nil, err
			}
			return x.present(client, x.newResult(fun, arguments, values[0]))
		}), err
	}
}

func (x *exchange) newResult(fun string, arguments map[string]any, value any) result {
	now := time.Now()
	r := result{
		JID:     newCallID(now),
		Fun:     fun,
		FunArgs: []map[string]any{},
		User:    x.visit.User.Name,
		Return:  value,
		Success: true,
		Stamped: wire.Stamped(now),
	}
	if len(arguments) > 0 {
		r.FunArgs = append(r.FunArgs, arguments)
	}
	return r
}

func (x *exchange) present(client string, r result) (any, error) {
	switch client {
	case wheel:
		r.Tag = "salt/wheel/" + r.JID
		return taggedResult{r.Tag, r}, nil
	case runner:
		return taggedResult{runnerTag(r) + "/ret", r}, nil
	}
	if r.Fun == "runner.jobs.lookup_jid" {
		if err := x.announceJob(r.FunArgs[0]); err != nil {
			return nil, err
		}
	}
	return announced{runnerTag(r), r.JID, r.Return}, x.announce(r)
}

// announceJob is for salt-netapi-client. That calls jobs.lookup_jid for the returns that came before it listened,
// and then takes them only from an event of jobs.list_job.
func (x *exchange) announceJob(arguments map[string]any) error {
	found, err := x.showJob(fmt.Sprint(arguments["jid"]))
	if httpauth.Is(err, bus.CodeNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	return x.announce(x.newResult("runner.jobs.list_job", arguments, found))
}

func runnerTag(r result) string { return "salt/run/" + r.JID }

// announce sends a runner's result whole or not at all, since there is no job from which to fetch the rest.
func (x *exchange) announce(r result) error {
	var data eventData
	if err := x.write(&data, r); err != nil {
		return err
	}
	return x.visit.Announce(x.ctx, bus.Event{Tag: runnerTag(r) + "/ret", ID: r.JID, Data: []byte(data)})
}

// eventData takes as much as fits in an event.
type eventData []byte

func (d *eventData) Write(more []byte) (int, error) {
	if len(*d)+len(more) > wire.MaxData {
		return 0, wire.Refuse(httpauth.CodeTooLarge, "the result is larger than the %d KiB of an event; "+
			"use the client runner", wire.MaxData>>10)
	}
	*d = append(*d, more...)
	return len(more), nil
}
