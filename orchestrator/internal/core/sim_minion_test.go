package core

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/wire"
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
	ledger     map[bus.Execution]bus.State
	unsettled  map[bus.Execution]bool
	commands   map[bus.Execution]bool // Really running on this machine.
}

func (w *world) addAgent(id string, ledger map[bus.Execution]bus.State) {
	a := &simAgent{
		freezable: freezable{world: w},
		id:        id,
		ledger:    map[bus.Execution]bus.State{},
		unsettled: map[bus.Execution]bool{},
	}
	maps.Copy(a.ledger, ledger)
	w.agents = append(w.agents, a)
	a.reboot(0)
}

func (w *world) connected(id, name string) bool {
	return slices.ContainsFunc(w.agents, func(a *simAgent) bool {
		return a.up && a.id == id && (name == "" || name == a.name)
	})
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
		a.disconnect(a.upTo(15 * time.Second))
		if a.defect == forgetfulLedger {
			clear(a.ledger)
		}
	case 5:
		a.log("%s reboots", a.name)
		a.reboot(a.upTo(15 * time.Second))
	default:
		a.log("%s is cloned or reinstalled", a.name)
		a.addAgent(a.id, []map[bus.Execution]bus.State{a.ledger, nil}[a.IntN(2)])
	}
}

func (a *simAgent) reboot(downtime time.Duration) {
	a.names++
	a.name = fmt.Sprintf("%s-%d", a.id, a.names)
	a.boot = a.now.Add(-a.upTo(time.Hour))
	a.commands = map[bus.Execution]bool{}
	byText := func(x, y bus.Execution) int { return cmp.Compare(fmt.Sprint(x), fmt.Sprint(y)) }
	for _, x := range slices.SortedFunc(maps.Keys(a.ledger), byText) {
		if a.ledger[x] == bus.StateRunning && a.oracle.jobs[x.JID].fun(x.Try) == batch.Reboot {
			a.finish(x)
		} else if a.ledger[x] == bus.StateRunning {
			a.end(x, bus.StateInterrupted)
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
				a.report(bus.KindHello, bus.Execution{}, bus.Report{Hello: &bus.Hello{Number: int64(connection)}})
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

func (a *simAgent) report(kind bus.Kind, x bus.Execution, r bus.Report) {
	r.Versioned = bus.Current()
	r.Execution = x
	r.Agent = a.name
	r.Clock = a.now.Sub(a.boot)
	for _, m := range a.masters {
		if a.up && !m.dead {
			m.receive(bus.Message{Kind: kind, JID: x.JID, Minion: a.id, Data: wire.Encode(r)})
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
	x := order.Execution
	switch unseen := a.ledger[x] == ""; {
	case order.Kind == bus.KindHello:
		a.greeted = a.greeted || order.Hello == int64(a.connection)
	case order.Kind == bus.KindPing:
		a.report(bus.KindPing, x, bus.Report{})
	case order.Kind == bus.KindReturn:
		delete(a.unsettled, x)
	case order.Kind == bus.KindDispatch && unseen && a.inTime(order.Dispatch):
		a.start(x)
	case order.Kind == bus.KindDispatch && unseen:
		a.oracle.seen["expired"] = true
		a.tell(x)
	case unseen && order.Withdraw && order.Agent == a.name:
		a.ledger[x] = bus.StateWithdrawn
		a.tell(x)
	default:
		a.tell(x)
	}
}

func (a *simAgent) inTime(d *bus.Dispatch) bool {
	return a.now.Sub(a.boot) <= d.StartBy || a.defect == ignoreStartBy
}

func (a *simAgent) start(x bus.Execution) {
	a.log("%s starts %v", a.name, x)
	a.oracle.started(x, a.id)
	a.safety.started(x)
	commands, name := a.commands, a.name
	a.ledger[x], commands[x] = bus.StateRunning, true
	a.after(a.upTo([]time.Duration{time.Second, 8 * time.Second}[a.IntN(2)]), func() {
		delete(commands, x)
		switch {
		case a.ledger[x] != bus.StateRunning || a.name != name:
		case a.oracle.jobs[x.JID].fun(x.Try) == batch.Reboot:
			a.oracle.seen["rebooted"] = true
			a.reboot(a.upTo(40 * time.Second))
		default:
			a.finish(x)
		}
	})
}

func (a *simAgent) finish(x bus.Execution) {
	a.oracle.jobs[x.JID].finished[tryOf{cmp.Or(x.Target, a.id), x.Try}] = true
	a.safety.finished(x)
	a.end(x, bus.StateFinished)
}

func (a *simAgent) end(x bus.Execution, state bus.State) {
	a.ledger[x], a.unsettled[x] = state, true
	a.after(0, a.awake(func() { a.repeat(func() bool { return a.unsettled[x] }, func() { a.tell(x) }) }))
}

func returnOf(jid string, of tryOf) []byte { return fmt.Appendf(nil, `"%s for %v"`, jid, of) }

func (a *simAgent) tell(x bus.Execution) {
	result := bus.Result{Return: returnOf(x.JID, tryOf{cmp.Or(x.Target, a.id), x.Try})}
	switch state := a.ledger[x]; {
	case state == "":
		a.report(bus.KindProbe, x, bus.Report{State: bus.StateUnseen})
	case state == bus.StateInterrupted:
		a.report(bus.KindReturn, x, bus.Report{State: state})
	case state != bus.StateFinished:
		a.report(bus.KindProbe, x, bus.Report{State: state})
	case a.id == "m1": // Its returns are large.
		a.report(bus.KindReturn, x, bus.Report{State: state, Result: result.Offer()})
	default:
		if a.id == "m2" && !a.mastersOnly && !a.safety.isPaying(x) || a.safety.fails(x) {
			result.Retcode = 1
		}
		a.report(bus.KindReturn, x, bus.Report{State: state, Result: &result})
	}
}
