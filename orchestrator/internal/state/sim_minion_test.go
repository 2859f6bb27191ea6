package state

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/turn"
)

// A simAgent follows the rules of package minion, which the master may not
// import. The integration tests put the real one through the same faults.
type simAgent struct {
	freezable
	id, name   string
	boot       time.Time // When its clock read zero.
	up         bool
	connection int
	greeted    bool
	ledger     map[string]bus.State // By jid.
	unsettled  map[string]bool
	commands   map[string]bool // Really running on this machine.
}

func (w *world) addAgent(id string, ledger map[string]bus.State) {
	a := &simAgent{freezable: freezable{world: w}, id: id, ledger: map[string]bus.State{}, unsettled: map[string]bool{}}
	maps.Copy(a.ledger, ledger)
	w.agents = append(w.agents, a)
	a.reboot(0)
}

func (w *world) connected(id, name string) bool {
	return slices.ContainsFunc(w.agents, func(a *simAgent) bool { return a.up && a.id == id && (name == "" || name == a.name) })
}

func (a *simAgent) hears(subject string) bool {
	return a.up && (subject == bus.OrderSubject(a.id, "") || subject == bus.OrderSubject(a.id, a.name))
}

func (a *simAgent) disturb() {
	switch a.IntN(7) {
	case 0, 1:
		a.log("%s freezes", a.name)
		a.thaw = a.now.Add(a.upTo(20 * time.Second))
	case 2, 3, 4:
		a.log("%s loses its link or its agent", a.name)
		if a.disconnect(a.upTo(15 * time.Second)); a.defect == forgetfulLedger {
			clear(a.ledger)
		}
	case 5:
		a.log("%s reboots", a.name)
		a.reboot(a.upTo(15 * time.Second))
	default:
		a.log("%s is cloned or reinstalled", a.name)
		a.addAgent(a.id, []map[string]bus.State{a.ledger, nil}[a.IntN(2)])
	}
}

func (a *simAgent) reboot(downtime time.Duration) {
	a.names++
	a.name, a.boot, a.commands = fmt.Sprintf("%s-%d", a.id, a.names), a.now.Add(-a.upTo(time.Hour)), map[string]bool{}
	for _, jid := range slices.Sorted(maps.Keys(a.ledger)) {
		if a.ledger[jid] == bus.StateRunning {
			a.end(jid, bus.StateInterrupted)
		}
	}
	a.disconnect(downtime)
}

func (a *simAgent) disconnect(downtime time.Duration) {
	a.up = false
	a.connection++
	connection := a.connection
	a.after(downtime, a.awake(func() {
		if a.connection == connection {
			a.up, a.greeted = true, false
			a.repeat(func() bool { return a.connection == connection && !a.greeted }, func() {
				a.report(bus.KindHello, "", bus.Report{Hello: &bus.Hello{Number: int64(connection)}})
			})
		}
	}))
}

func (a *simAgent) repeat(needed func() bool, send func()) {
	if needed() {
		send()
		a.after(2*time.Second, a.awake(func() { a.repeat(needed, send) }))
	}
}

func (a *simAgent) report(kind bus.Kind, jid string, r bus.Report) {
	r.Versioned, r.Agent, r.Clock = bus.Current(), a.name, a.now.Sub(a.boot)
	for _, m := range a.masters {
		if a.up && !m.dead {
			m.receive(bus.Message{Kind: kind, JID: jid, Minion: a.id, Data: turn.Encode(r)})
		}
	}
}

func (a *simAgent) receive(order bus.Order) {
	name := a.name
	a.send(a.awake(func() {
		if a.name == name { // Even from a connection that has since been lost.
			a.obey(order)
		}
	}))
}

func (a *simAgent) obey(order bus.Order) {
	jid := order.JID
	switch unseen := a.ledger[jid] == ""; {
	case order.Kind == bus.KindHello:
		a.greeted = a.greeted || order.Hello == int64(a.connection)
	case order.Kind == bus.KindPing:
		a.report(bus.KindPing, jid, bus.Report{})
	case order.Kind == bus.KindReturn:
		delete(a.unsettled, jid)
	case order.Kind == bus.KindDispatch && unseen && (a.now.Sub(a.boot) <= order.Dispatch.StartBy || a.defect == ignoreStartBy):
		a.start(jid)
	case order.Kind == bus.KindDispatch && unseen:
		a.oracle.seen["expired"] = true
		a.tell(jid)
	case unseen && order.Withdraw && order.Agent == a.name:
		a.ledger[jid] = bus.StateWithdrawn
		a.tell(jid)
	default:
		a.tell(jid)
	}
}

func (a *simAgent) start(jid string) {
	a.log("%s starts %s", a.name, jid)
	a.oracle.started(jid, a.id)
	commands := a.commands
	a.ledger[jid], commands[jid] = bus.StateRunning, true
	a.after(a.upTo([]time.Duration{time.Second, 8 * time.Second}[a.IntN(2)]), func() {
		if delete(commands, jid); a.ledger[jid] == bus.StateRunning {
			a.oracle.jobs[jid].finished[a.id] = true
			a.end(jid, bus.StateFinished)
		}
	})
}

func (a *simAgent) end(jid string, state bus.State) {
	a.ledger[jid], a.unsettled[jid] = state, true
	a.after(0, a.awake(func() { a.repeat(func() bool { return a.unsettled[jid] }, func() { a.tell(jid) }) }))
}

func returnOf(id, jid string) []byte { return fmt.Appendf(nil, `"%s by %s"`, jid, id) }

func (a *simAgent) tell(jid string) {
	switch state := a.ledger[jid]; {
	case state == "":
		a.report(bus.KindProbe, jid, bus.Report{State: bus.StateUnseen})
	case state == bus.StateInterrupted:
		a.report(bus.KindReturn, jid, bus.Report{State: state})
	case state != bus.StateFinished:
		a.report(bus.KindProbe, jid, bus.Report{State: state})
	case a.id == "m1": // Its returns are large.
		a.report(bus.KindReturn, jid, bus.Report{State: state, Result: &bus.Result{Size: bus.ChunkSize}})
	case a.id == "m2" && !a.mastersOnly:
		a.report(bus.KindReturn, jid, bus.Report{State: state, Result: &bus.Result{Retcode: 1, Return: returnOf(a.id, jid)}})
	default:
		a.report(bus.KindReturn, jid, bus.Report{State: state, Result: &bus.Result{Return: returnOf(a.id, jid)}})
	}
}
