package saltapi

import (
	"cmp"
	"encoding/json"
	"errors"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/web/httpauth"
)

// maxJobs is how many of the newest a list has.
const maxJobs = 1000

type jobArguments struct {
	JID string `json:"jid"`
}

// ofJob defines a runner whose one argument is a jid.
func ofJob(run func(x *exchange, jid string) (answer, error)) function {
	return define(func(a jobArguments) (action, error) {
		if a.JID == "" {
			return nil, httpauth.Invalid(errors.New("jid: this runner takes one; give it in kwarg"))
		}
		return func(x *exchange) (answer, error) { return run(x, a.JID) }, refuseCallID(a.JID)
	}, "jid")
}

func lookUpJob(x *exchange, jid string) (answer, error) {
	err := x.find(jid)
	if httpauth.Is(err, bus.CodeNotFound) { // As in Salt.
		return ready(struct{}{}), nil
	}
	return later(func() (any, error) {
		g, err := x.gather(jid, false)
		if err != nil {
			return nil, err
		}
		return g.returns()
	}), err
}

func listJob(x *exchange, jid string) (answer, error) {
	return later(func() (job, error) { return x.showJob(jid) }), x.find(jid)
}

func printJob(x *exchange, jid string) (answer, error) {
	return later(func() (map[string]job, error) {
		found, err := x.showJob(jid)
		return map[string]job{jid: found}, err
	}), x.find(jid)
}

func listActive(struct{}) (action, error) { return atOnce((*exchange).activeJobs), nil }

// A job is a record in Salt's shape. Status is Brine's own.
type job struct {
	JID        string         `json:"jid,omitempty"`
	Function   string         `json:"Function"`
	Arguments  []any          `json:"Arguments"`
	Target     batch.Target   `json:"Target"`
	TargetType string         `json:"Target-type"`
	User       string         `json:"User"`
	Metadata   map[string]any `json:"Metadata,omitempty"`
	StartTime  string         `json:"StartTime"`
	Status     batch.Status   `json:"Status"`

	Minions []string `json:"Minions,omitzero"`
	// Result maps an id to a [jobResult].
	Result any `json:"Result,omitzero"`
	// Running maps an id to a pid, which the master does not know and gives as 0.
	Running  []map[string]int `json:"Running,omitzero"`
	Returned []string         `json:"Returned,omitzero"`
}

type jobResult struct {
	Return     json.RawMessage  `json:"return"`
	Retcode    int              `json:"retcode"`
	Success    bool             `json:"success"`
	Cut        []bus.Cut        `json:"cut,omitempty"`
	Reason     string           `json:"reason,omitempty"`
	ReasonCode batch.ReasonCode `json:"reason_code,omitempty"`
}

func jobOf(r *bus.Record) job {
	j := job{
		Function:   r.What(),
		Arguments:  r.Spec.Shown(),
		Target:     r.Spec.Target,
		TargetType: cmp.Or(r.Spec.TargetType, "glob"),
		User:       r.User,
		Metadata:   r.Spec.Metadata,
		StartTime:  r.Received.UTC().Format("2006, Jan 02 15:04:05.000000"),
		Status:     r.Status,
	}
	if len(j.Target) == 0 {
		j.Target = batch.Target{""}
	}
	return j
}

// returns maps the id of each minion that has returned, late or not, to its return.
func (g *gathered) returns() (any, error) {
	return g.object(func(yield func(string, any) error) error {
		return g.each(func(r returned) error { return yield(r.id, r.Return) })
	})
}

// job has a result for each minion that has returned, late or not.
func (g *gathered) job() (j job, err error) {
	j = jobOf(g.record)
	j.JID = g.jid
	j.Minions = idsOf(g.record)
	j.Result, err = g.object(func(yield func(string, any) error) error {
		return g.each(func(r returned) error {
			return yield(r.id, jobResult{r.Return, r.Retcode, r.Retcode == 0, r.Cut, r.Reason, r.ReasonCode})
		})
	})
	return j, err
}

func (x *exchange) showJob(jid string) (job, error) {
	g, err := x.gather(jid, false)
	if err != nil {
		return job{}, err
	}
	return g.job()
}

// activeJobs are the batches that have left the queue and have not ended.
func (x *exchange) activeJobs() (map[string]job, error) {
	active := []batch.Status{batch.StatusRunning, batch.StatusPaused, batch.StatusCanceling}
	records, err := x.visit.FindJobs(x.ctx, bus.ListRequest{Status: active, Limit: maxJobs})
	jobs := map[string]job{}
	for _, summary := range records {
		if summary.Flow != nil {
			continue
		}
		record, err := x.skim(x.visit.Replay, summary.JID)
		if err != nil {
			return nil, err
		}
		j := jobOf(record)
		j.Running = []map[string]int{}
		j.Returned = []string{}
		for _, id := range idsOf(record) {
			if m := record.Minions[id]; m.Outcome == batch.Running {
				j.Running = append(j.Running, map[string]int{id: 0})
			} else if m.Returned != nil {
				j.Returned = append(j.Returned, id)
			}
		}
		jobs[record.JID] = j
	}
	return jobs, err
}

func getJobs(x *exchange, jid string) (reply, error) {
	if jid == "" {
		jobs, err := x.listJobs(search{})
		return reply{Return: []any{jobs}}, err
	}
	if err := refuseCallID(jid); err != nil {
		return reply{}, err
	}
	g, err := x.gather(jid, false)
	if err != nil {
		return reply{}, err
	}
	returns, err := g.returns()
	if err != nil {
		return reply{}, err
	}
	j, err := g.job()
	return reply{Return: []any{returns}, Info: []job{j}}, err
}
