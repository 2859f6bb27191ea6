package nodes

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
)

// A Tally is what is remembered of all the requests that were ever completed.
type Tally struct {
	Figures []bus.LoanFigure `json:"figures"`
	Users   []string         `json:"users"`
}

func (e *Engine) count(r *Request) {
	e.tally.Figures = addFigures(e.tally.Figures, r, r.Completed.Time)
	if !slices.Contains(e.tally.Users, r.Requestor) {
		e.tally.Users = append(e.tally.Users, r.Requestor)
	}
	e.delta.Tally = &e.tally
}

// addFigures counts a request once for each of its labels, with its wait until a time.
func addFigures(figures []bus.LoanFigure, r *Request, until time.Time) []bus.LoanFigure {
	for _, label := range slices.Sorted(maps.Keys(r.Request.Wanted())) {
		wait := max(until.Sub(r.Requested.Time), 0).Round(time.Millisecond)
		figures = addFigure(figures, bus.LoanFigure{
			State:    r.State,
			Label:    label,
			Provider: r.Provider,
			Count:    1,
			Wait:     batch.Duration(wait),
		})
	}
	return figures
}

func addFigure(figures []bus.LoanFigure, f bus.LoanFigure) []bus.LoanFigure {
	i, found := slices.BinarySearchFunc(figures, f, func(a, b bus.LoanFigure) int {
		return cmp.Or(cmp.Compare(a.Label, b.Label), cmp.Compare(a.Provider, b.Provider), cmp.Compare(a.State, b.State))
	})
	if !found {
		return slices.Insert(figures, i, f)
	}
	figures[i].Count += f.Count
	figures[i].Wait += f.Wait
	return figures
}

// Find returns the request that has an id, or that holds the node with it. The caller must not change it.
func (e *Engine) Find(id string) *Request {
	if r := e.requests[id]; r != nil {
		return r
	}
	return e.first(func(r *Request) bool { return r.open() && slices.Contains(r.Nodes, id) })
}

// Repeated returns the request that has a key, if any.
func (e *Engine) Repeated(key string) *Request {
	return e.first(func(r *Request) bool { return key != "" && r.Key == key })
}

func (e *Engine) first(match func(*Request) bool) *Request {
	for _, r := range e.requests {
		if match(r) {
			return r
		}
	}
	return nil
}

// Lends reports whether any request is open.
func (e *Engine) Lends() bool { return e.first((*Request).open) != nil }

// Request returns the request with an id, if there is one. The caller must not change it.
func (e *Engine) Request(id string) *Request { return e.requests[id] }

// List returns all that is on record.
func (e *Engine) List() (list bus.NodesReply) {
	holders := map[string]string{}
	for _, r := range slices.Concat(e.Open(), e.ended()) {
		list.Requests = append(list.Requests, r.View())
		if !r.open() {
			continue
		}
		for _, id := range r.Nodes {
			if e.machines[id] != nil {
				holders[id] = r.ID
				continue
			}
			// A static provider's minion is on record only in its request.
			list.Nodes = append(list.Nodes, bus.Node{
				ID:       id,
				State:    bus.NodeLent,
				Provider: r.Provider,
				Label:    r.Labels[id],
				Holder:   r.ID,
				Since:    r.Completed,
			})
		}
	}
	for _, m := range e.sortedMachines() {
		node := m.Node
		node.Holder = holders[m.ID]
		list.Nodes = append(list.Nodes, node)
	}
	return list
}

// Providers returns the state of each provider. Every figure that can occur is there, zero or not.
func (e *Engine) Providers(now time.Time, w World) bus.ProvidersReply {
	reply := bus.ProvidersReply{
		Providers: []bus.ProviderState{},
		Requests:  append([]bus.LoanFigure{}, e.tally.Figures...),
	}
	for _, p := range e.newRound(now, w).pools {
		reply.Providers = append(reply.Providers, e.describe(p))
		for label := range p.Labels {
			for _, f := range []bus.LoanFigure{
				{State: bus.LoanRequested}, {State: bus.LoanFailed}, {State: bus.LoanCanceled},
				{State: bus.LoanPending, Provider: p.Name}, {State: bus.LoanFulfilled, Provider: p.Name},
			} {
				f.Label = label
				reply.Requests = addFigure(reply.Requests, f)
			}
		}
	}
	for _, r := range e.requests {
		if r.State.Waiting() {
			reply.Requests = addFigures(reply.Requests, r, now)
		}
	}
	return reply
}

func (e *Engine) describe(p *pool) bus.ProviderState {
	state := bus.ProviderState{
		Name:      p.Name,
		Kind:      "dynamic",
		Labels:    slices.Sorted(maps.Keys(p.Labels)),
		Launchers: p.online,
		Paused:    p.paused(),
		MaxNodes:  int(p.MaxNodes),
		Users:     map[string]bus.Usage{},
	}
	if p.static() {
		state.Kind = "static"
	}
	with := func(u bus.Usage, label string) bus.Usage {
		u.Instances++
		u.Cores += p.Labels[label].Cores
		u.RAM += p.Labels[label].RAM
		return u
	}
	for _, user := range e.tally.Users {
		state.Users[user] = bus.Usage{}
	}
	for _, r := range e.requests {
		for _, label := range r.Labels {
			if r.State == bus.LoanFulfilled && r.Provider == p.Name {
				state.Users[r.Requestor] = with(state.Users[r.Requestor], label)
				if p.static() {
					state.Usage = with(state.Usage, label)
				}
			}
		}
	}
	for _, m := range e.machines {
		if m.Provider == p.Name && m.State != bus.NodeDeleted {
			state.Usage = with(state.Usage, m.Label)
		}
	}
	return state
}
