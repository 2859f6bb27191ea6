package fleet

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
)

const (
	maxAgents = 4 // Remembered for one minion.
	// A minion whose key was just accepted needs a moment to connect with it.
	joinTime = 5 * time.Second
	// Clocks run at different rates. NTP slews each by at most 1 in 2000.
	maxDrift = 1000
)

// An agent is one holder of a minion's key that this leader has heard.
type agent struct {
	name        string
	first, last time.Time
	clock       time.Duration // Its own, no later than last.
	connected   time.Duration // Its clock when it last connected.
	compared    bool          // Its predecessor, if it has one, has been pinged.
}

// Heard notes a report from a minion. It returns false if the minion is not accepted.
func (f *Fleet) Heard(now time.Time, id string, r bus.Report) bool {
	m := f.minions[id]
	if m == nil || m.member == nil {
		return false
	}
	a := m.agent(r.Agent)
	if a == nil {
		a = &agent{name: r.Agent, first: now}
	}
	others := slices.DeleteFunc(m.agents, func(other *agent) bool { return other == a })
	// Is its predecessor still there? One that may only have been forgotten, among more clones than are remembered,
	// prompts no ping before its hello: the answer would prompt probes, and theirs pings, for ever.
	if !a.compared && (len(m.agents) < maxAgents || r.Hello != nil) {
		a.compared = true
		if len(others) > 0 {
			f.turn.Order(id, others[0].name, bus.Order{Kind: bus.KindPing})
		}
	}
	f.noteSeen(id, m)
	m.silent = false
	a.last = now
	a.clock = r.Clock
	m.agents = slices.Insert(others, 0, a)
	m.agents = m.agents[:min(len(m.agents), maxAgents)]
	f.suspect(id, m)
	if r.Hello != nil {
		f.greet(now, id, m, *r.Hello)
	}
	return true
}

func (m *minion) agent(name string) *agent {
	if i := slices.IndexFunc(m.agents, func(a *agent) bool { return a.name == name }); i >= 0 {
		return m.agents[i]
	}
	return nil
}

func (f *Fleet) greet(now time.Time, id string, m *minion, hello bus.Hello) {
	told := Facts{
		Key:         m.Key,
		Release:     hello.Release,
		Grains:      hello.Grains,
		Level:       hello.Level,
		ConfigFault: hello.ConfigFault,
		CA:          hello.CA,
		OldCA:       hello.OldCA,
	}
	f.noteBoot(now, id, &told, hello.Boot)
	if told.differsFrom(m.member.Facts) {
		f.setMember(id, m, f.newMember(id, told, m.keys))
		f.records.Put(subject(grainsKind, id), told)
	}
	a := m.agents[0]
	f.turn.Order(id, a.name, bus.Order{Kind: bus.KindHello, Hello: hello.Number, Stagger: f.stagger(m)})
	if a.connected != hello.Connected {
		a.connected = hello.Connected
		eventID := fmt.Sprintf("minion/%s/%s/%d", id, a.name, a.connected)
		f.emit(now, "salt/minion/"+id+"/start", eventID, bus.MinionData{ID: id})
	}
}

// Presence says whether an agent of a minion is there or, with none named, any.
func (f *Fleet) Presence(now time.Time, id, name string) batch.Presence {
	m := f.minions[id]
	if m == nil || m.member == nil {
		return batch.Absent
	}
	var last time.Time
	present := false
	for _, a := range m.agents {
		if !present && (name == "" || name == a.name) {
			present = f.opts.Connected(id, a.name)
			if last.IsZero() {
				last = a.last
			}
		}
	}
	if !present {
		f.countMasters(now)
	}
	if s := f.sites[m.Site]; s != nil && !present {
		f.countRelays(now, s)
	}
	switch {
	case f.expected(now, m, cmp.Or(last, m.admitted)), last.IsZero() && now.Sub(m.admitted) < joinTime:
		return batch.Expected
	case present:
		return batch.Present
	default:
		return batch.Absent
	}
}

// NoteSilent says that a minion has failed to answer. Each survey then pings it, until it says anything.
func (f *Fleet) NoteSilent(id string) {
	if m := f.minions[id]; m != nil {
		m.silent = true
	}
}

// IsSilent reports whether a minion has failed to answer, and has said nothing since.
func (f *Fleet) IsSilent(id string) bool { return f.minions[id] != nil && f.minions[id].silent }

// Agent returns the agent to dispatch to: of those connected, the one last heard.
func (f *Fleet) Agent(id string) string {
	m := f.minions[id]
	if m == nil || len(m.agents) == 0 { // Its key has just been deleted.
		return ""
	}
	agents := m.agents
	if len(agents) > 1 {
		if i := slices.IndexFunc(agents, func(a *agent) bool { return f.opts.Connected(id, a.name) }); i >= 0 {
			return agents[i].name
		}
	}
	return agents[0].name
}

// Clock returns what an agent's clock will read, at the least, at a time to
// come. For an agent that has not been heard it is zero, which is long past.
func (f *Fleet) Clock(id, name string, at time.Time) time.Duration {
	if m := f.minions[id]; m != nil {
		if a := m.agent(name); a != nil {
			ahead := at.Sub(a.last)
			return a.clock + ahead - ahead/maxDrift
		}
	}
	return 0
}

// Describe says how a member stands.
func (f *Fleet) Describe(member *Member) bus.Minion {
	description := bus.Minion{ID: member.ID, Release: member.Release}
	description.Pinned = slices.Sorted(maps.Keys(member.pinned))
	var newest *agent
	m := cmp.Or(f.minions[member.ID], new(minion)) // The member may be from an earlier turn.
	for _, a := range m.agents {
		if !f.opts.Connected(member.ID, a.name) {
			continue
		}
		// A connection that a reboot left half open looks alive, but has said nothing since.
		if newest == nil {
			newest = a
		} else if !a.last.Before(newest.first) {
			description.Conflict = true
		}
	}
	description.Up = newest != nil
	description.Ephemeral = m.Ephemeral
	description.Site = m.Site
	for _, d := range m.Denied {
		description.DeniedKeys = append(description.DeniedKeys, fingerprint(d.Key))
	}
	if description.Up { // One that is down may have been mended since, or have stopped for another fault.
		description.ConfigFault = member.ConfigFault
	}
	return description
}

// A Census finds the members that are up. That is slow, and any goroutine may do it.
type Census func() map[string]bool

// Census returns a census of the agents that have been heard so far.
func (f *Fleet) Census() Census {
	type heard struct{ id, agent string }
	agents := make([]heard, 0, len(f.owners))
	for id, m := range f.minions {
		for _, a := range m.agents {
			agents = append(agents, heard{id, a.name})
		}
	}
	return func() map[string]bool {
		up := make(map[string]bool, len(agents))
		for _, a := range agents {
			if f.opts.Connected(a.id, a.agent) {
				up[a.id] = true
			}
		}
		return up
	}
}
