package saltapi

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/web/httpauth"
)

// maxJobs is how many of the newest a list has.
const maxJobs = 1000

// runners are Salt's functions of the master. Only those with takesJID have an argument.
var runners = map[string]struct {
	takesJID bool
	run      func(x *exchange, jid string) (answer, error)
}{
	"jobs.lookup_jid": {true, func(x *exchange, jid string) (answer, error) {
		err := x.find(jid)
		if httpauth.Is(err, bus.CodeNotFound) { // As in Salt.
			return ready(struct{}{}), nil
		}
		return later(func() (any, error) {
			found, err := x.showJob(jid)
			return found.returns(), err
		}), err
	}},
	"jobs.list_job": {true, func(x *exchange, jid string) (answer, error) {
		return later(func() (job, error) { return x.showJob(jid) }), x.find(jid)
	}},
	"jobs.list_jobs": {false, func(x *exchange, _ string) (answer, error) { return later(x.listJobs), nil }},
	"jobs.active": {false, func(x *exchange, _ string) (answer, error) {
		jobs, err := x.activeJobs()
		return ready(jobs), err
	}},
	"manage.status": {false, func(x *exchange, _ string) (answer, error) {
		p, err := x.presence()
		return ready(p), err
	}},
}

// A runnerCommand has its jid in any of the places where Salt's clients put it.
type runnerCommand struct {
	credentials
	Client string         `json:"client"`
	Fun    string         `json:"fun"`
	Arg    []any          `json:"arg"`
	Args   []any          `json:"args"`
	Kwarg  map[string]any `json:"kwarg"`
	JID    string         `json:"jid"`
	// Timeouts are ignored, here and among the arguments, since no runner waits for minions.
	Timeout batch.Duration `json:"timeout"`
}

func readRunner(p part) (command, error) {
	var c runnerCommand
	malformed := p.decode(&c)
	r, known := runners[c.Fun]
	if !known { // That says more than its unknown arguments.
		names := strings.Join(slices.Sorted(maps.Keys(runners)), ", ")
		return command{}, unsupported(fmt.Sprintf("the runner %.40q", c.Fun), "it has "+names)
	} else if malformed != nil {
		return command{}, malformed
	}
	jids, named := splitArguments(append(c.Arg, c.Args...), c.Kwarg)
	if jid, ok := named["jid"]; ok {
		jids = append(jids, jid)
	}
	delete(named, "timeout")
	delete(named, "gather_job_timeout")
	delete(named, "jid")
	if c.JID != "" {
		jids = append(jids, c.JID)
	}
	var jid string
	switch {
	case len(named) > 0:
		name := slices.Sorted(maps.Keys(named))[0]
		return command{}, unsupported(fmt.Sprintf("the argument %.40q of %s", name, c.Fun), "leave it out")
	case !r.takesJID && len(jids) > 0:
		return command{}, unsupported("an argument of "+c.Fun, "leave it out")
	case r.takesJID && len(jids) != 1:
		return command{}, httpauth.Invalid(errors.New("jid: " + c.Fun + " takes one; give it in kwarg"))
	case r.takesJID:
		jid = fmt.Sprint(jids[0])
	}
	return command{c.credentials, func(x *exchange) (answer, error) { return r.run(x, jid) }}, nil
}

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

	Minions []string             `json:"Minions,omitzero"`
	Result  map[string]jobResult `json:"Result,omitzero"`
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

func (j job) returns() map[string]json.RawMessage {
	returns := map[string]json.RawMessage{}
	for id, r := range j.Result {
		returns[id] = r.Return
	}
	return returns
}

// showJob has a result for each minion that has returned, late or not.
func (x *exchange) showJob(jid string) (job, error) {
	record, _, err := x.gather(jid)
	if err != nil {
		return job{}, err
	}
	j := jobOf(record)
	j.JID = jid
	j.Minions = idsOf(record)
	j.Result = map[string]jobResult{}
	for id, m := range record.Minions {
		if r := cmp.Or(m.Returned, m.Late); r != nil {
			j.Result[id] = jobResult{r.Return, r.Retcode, r.Retcode == 0, r.Cut, r.Reason, r.ReasonCode}
		}
	}
	return j, nil
}

func (x *exchange) listJobs() (map[string]job, error) {
	if err := x.enlarge(); err != nil {
		return nil, err
	}
	records, err := x.visit.Jobs(x.ctx, maxJobs)
	jobs := map[string]job{}
	for _, r := range records {
		jobs[r.JID] = jobOf(&r)
	}
	return jobs, err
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

type presence struct {
	Up   []string `json:"up"`
	Down []string `json:"down"`
}

func (x *exchange) presence() (presence, error) {
	page, err := x.visit.Minions(x.ctx, bus.MinionsRequest{})
	p := presence{[]string{}, []string{}}
	for _, m := range page.Items {
		if m.Up {
			p.Up = append(p.Up, m.ID)
		} else {
			p.Down = append(p.Down, m.ID)
		}
	}
	return p, err
}

func getJobs(x *exchange, jid string) (reply, error) {
	if jid == "" {
		jobs, err := x.listJobs()
		return reply{Return: []any{jobs}}, err
	}
	j, err := x.showJob(jid)
	return reply{Return: []any{j.returns()}, Info: []job{j}}, err
}

// getMinions answers with the grains that the master has, where Salt runs grains.items.
func getMinions(x *exchange, glob string) (reply, error) {
	if err := x.enlarge(); err != nil {
		return reply{}, err
	}
	match := bus.MatchRequest{Target: batch.Target{cmp.Or(glob, "*")}}
	page, err := x.visit.Minions(x.ctx, bus.MinionsRequest{MatchRequest: match, Grains: true})
	grains := map[string]json.RawMessage{}
	for _, m := range page.Items {
		grains[m.ID] = m.Grains
		if !m.Up || m.Grains == nil {
			grains[m.ID] = noReturn
		}
	}
	return reply{Return: []any{grains}}, err
}
