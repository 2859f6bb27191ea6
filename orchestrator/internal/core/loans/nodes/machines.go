package nodes

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
)

const (
	maxLaunches = 3 // That may fail, for one launcher and request.
	// afterDeadline is how long a command may outlast its deadline, while it is ended.
	afterDeadline = time.Minute
	maxBackoff    = 10 * time.Minute
	maxOutput     = 200 // Characters of the end of a command's output.
)

// A Machine is one that a provider has made, or may have.
type Machine struct {
	bus.Node
	// For is the request for which it was made, if any, and Launcher who made it.
	For      string `json:"for,omitempty"`
	Launcher string `json:"launcher"`
	// Config and Launchers are as they were then, so that it can be deleted if the master's config has them no more.
	Config    bus.Label `json:"config"`
	Launchers string    `json:"launchers"`

	// JID is that of its command that runs, if one does, which Began then.
	JID   string    `json:"jid,omitempty"`
	Began time.Time `json:"began"`
	// Lost is the jid of a create that was written off. It may make the machine until Unsure, so an earlier delete
	// does not count.
	Lost   string    `json:"lost,omitempty"`
	Unsure time.Time `json:"unsure,omitzero"`
	Retry  backoff   `json:"retry,omitzero"`
}

// A backoff doubles from a second to ten minutes. It has no end, since giving up on a delete would leak the machine.
type backoff struct {
	Failures int       `json:"failures,omitempty"`
	Until    time.Time `json:"until,omitzero"`
}

func (b backoff) after(now time.Time) backoff {
	delay := min(time.Second<<min(b.Failures, 10), maxBackoff)
	return backoff{Failures: b.Failures + 1, Until: now.Add(delay)}
}

// A Run asks for a job that makes or deletes a machine. The caller tells [Engine.Ended] how that ends.
type Run struct {
	JID, Launcher, Command string
	Deadline               time.Duration
	Task
}

// A Task is what such a job is for.
type Task struct {
	Node     string `json:"node"`
	Provider string `json:"provider"`
	Label    string `json:"label"`
	Create   bool   `json:"create,omitempty"`
}

func (e *Engine) sortedMachines() []*Machine {
	return slices.SortedFunc(maps.Values(e.machines), func(a, b *Machine) int { return cmp.Compare(a.ID, b.ID) })
}

func (e *Engine) create(now time.Time, w World, p *bus.Provider, label, launcher, request string) *Machine {
	jid := w.NewJID()
	serial, _ := strconv.ParseUint(jid[2:], 10, 64) // Without its century, a jid fits.
	m := &Machine{
		Node: bus.Node{
			ID:       fmt.Sprintf("%s-%s-%s", p.Name, label, strconv.FormatUint(serial, 36)),
			State:    bus.NodeCreating,
			Provider: p.Name,
			Label:    label,
			Since:    stamp(now),
		},
		For:       request,
		Launcher:  launcher,
		Config:    p.Labels[label],
		Launchers: p.Launchers,
	}
	e.machines[m.ID] = m
	e.run(now, m, jid, launcher, m.Config.Create)
	return m
}

func (e *Engine) run(now time.Time, m *Machine, jid, launcher, command string) {
	m.JID = jid
	m.Began = now
	e.saveMachine(m)
	e.fx.Runs = append(e.fx.Runs, Run{
		JID:      jid,
		Launcher: launcher,
		Command:  command,
		Deadline: launchTimeout(m.Config),
		Task:     Task{Node: m.ID, Provider: m.Provider, Label: m.Label, Create: m.State == bus.NodeCreating},
	})
}

func (e *Engine) move(now time.Time, m *Machine, state bus.NodeState) {
	m.State = state
	m.explain("", "")
	m.Since = stamp(now)
	e.saveMachine(m)
}

func (e *Engine) markForDeletion(now time.Time, m *Machine, code batch.ReasonCode, reason string) {
	e.move(now, m, bus.NodeDeleting)
	m.explain(code, reason)
}

func (m *Machine) explain(code batch.ReasonCode, reason string) {
	m.Reason = reason
	m.ReasonCode = code
}

// Ended tells the engine how a run's minion ended, with what it said. It may be told again, as after a restart.
func (e *Engine) Ended(now time.Time, node, jid string, outcome batch.Outcome, said string) {
	m := e.machines[node]
	if m == nil || m.JID != jid {
		return
	}
	m.JID = ""
	e.saveMachine(m)
	if outcome == batch.TimedOut {
		said = "its launcher fell silent"
	}
	output := []rune(strings.ReplaceAll(cmp.Or(said, string(outcome)), "\n", " / "))
	tail := output[max(len(output)-maxOutput, 0):]
	fault := fmt.Sprintf("job %s: %s", jid, string(tail))
	switch creating := m.State == bus.NodeCreating; {
	case creating && outcome == batch.OK:
		e.move(now, m, bus.NodeJoining)
	case creating:
		e.launchFailed(now, m, batch.ReasonCreateFailed, "its create failed, in "+fault)
		switch outcome {
		case batch.TimedOut:
			m.Lost = jid
			m.Unsure = now.Add(launchTimeout(m.Config) + afterDeadline)
		case batch.Down, batch.Skipped: // It never ran.
			m.State = bus.NodeDeleted
		default:
		}
	case outcome != batch.OK:
		m.explain(batch.ReasonDeleteFailed, "its delete failed, in "+fault)
		m.Retry = m.Retry.after(now)
	case m.Began.Before(m.Unsure):
		m.explain(batch.ReasonCreateUnsure, "its create may still be running, so it will be deleted once more")
		m.Retry.Until = m.Unsure
	default:
		e.move(now, m, bus.NodeDeleted)
	}
}

// Late tells the engine that a run which was written off has returned, and so is over.
func (e *Engine) Late(now time.Time, node, jid string) {
	if m := e.machines[node]; m != nil && m.Lost == jid {
		m.Lost = ""
		m.Unsure = now
		m.Retry.Until = now
		e.saveMachine(m)
	}
}

// launchFailed has a machine deleted, and counts that against its launcher.
func (e *Engine) launchFailed(now time.Time, m *Machine, code batch.ReasonCode, reason string) {
	e.markForDeletion(now, m, code, reason)
	key := providerLabel{m.Provider, m.Label}
	// Only a long time without a failure ends the backoff. Joining is no proof, since a machine may die soon after.
	if now.Sub(e.warming[key].Until) > launchTimeout(m.Config)+maxBackoff {
		delete(e.warming, key)
	}
	e.warming[key] = e.warming[key].after(now)
	if r := e.requests[m.For]; r != nil && slices.Contains(r.Nodes, m.ID) && r.State.Waiting() {
		name := m.Provider + "/" + m.Launcher
		set(&r.Failures, name, r.Failures[name]+1)
		if r.Failures[name] >= maxLaunches {
			e.decline(r, name, fmt.Sprintf("%d launches failed; of the last, %s", maxLaunches, reason))
		}
		e.save(r)
	}
}

// checkMachines follows the machines that are joining, and forgets those of which nothing is left.
func (e *Engine) checkMachines(now time.Time, w World) {
	for _, m := range e.sortedMachines() {
		switch {
		case m.State == bus.NodeJoining && w.Presence(m.ID) == batch.Present:
			e.move(now, m, bus.NodeReady)
		case m.State == bus.NodeJoining && w.Presence(m.ID) == batch.Absent:
			if timeout := launchTimeout(m.Config); now.Sub(m.Since.Time) >= timeout {
				reason := fmt.Sprintf("its minion did not join within %s", timeout)
				e.launchFailed(now, m, batch.ReasonDidNotJoin, reason)
			}
		case m.State == bus.NodeReady && w.Presence(m.ID) == batch.Absent:
			e.launchFailed(now, m, batch.ReasonDisconnected, "it disconnected before it was lent")
		case m.State == bus.NodeDeleted && w.HasKey(m.ID):
			e.fx.Expel = append(e.fx.Expel, m.ID)
		case m.State == bus.NodeDeleted:
			delete(e.machines, m.ID)
			set(&e.delta.Machines, m.ID, nil)
		}
	}
}

// reap runs the delete of each machine that is due, by its own launcher if that is online.
func (e *Engine) reap(now time.Time, w World) {
	for _, m := range e.sortedMachines() {
		if m.State != bus.NodeDeleting || m.JID != "" || now.Before(m.Retry.Until) {
			continue
		}
		launchers := m.Launchers
		command := m.Config.Delete
		if p := e.providers.find(m.Provider); p != nil && p.Labels[m.Label].Delete != "" {
			launchers = p.Launchers
			command = p.Labels[m.Label].Delete
		}
		online := slices.DeleteFunc(slices.Clone(w.Select(launchers)), func(id string) bool {
			return e.machines[id] != nil || w.Presence(id) != batch.Present
		})
		if len(online) == 0 {
			continue
		}
		// After every few failures the next launcher takes over, since it may do better.
		own := max(slices.Index(online, m.Launcher), 0)
		launcher := online[(own+m.Retry.Failures/maxLaunches)%len(online)]
		e.run(now, m, w.NewJID(), launcher, command)
	}
}

// Forget gives up a machine that is being deleted. It reports whether there is such a one.
func (e *Engine) Forget(now time.Time, id string) bool {
	m := e.machines[id]
	if m == nil || m.State != bus.NodeDeleting {
		return false
	}
	m.JID = ""
	e.move(now, m, bus.NodeDeleted)
	return true
}

// Awaits reports whether a machine with an id is being made, so that its token is good.
func (e *Engine) Awaits(id string) bool {
	m := e.machines[id]
	return m != nil && (m.State == bus.NodeCreating || m.State == bus.NodeJoining)
}

// Running returns the jid of each run that has not ended, by machine.
func (e *Engine) Running() map[string]string {
	running := map[string]string{}
	for id, m := range e.machines {
		if m.JID != "" {
			running[id] = m.JID
		}
	}
	return running
}
