package core

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/core/batches"
	"github.com/brine/brine/orchestrator/internal/core/fleet"
	"github.com/brine/brine/orchestrator/internal/core/jobs"
	"github.com/brine/brine/orchestrator/internal/core/queue"
	"github.com/brine/brine/orchestrator/internal/journal"
)

// A simMaster is one term. It does what the real loop does, with time passing between the parts of a turn.
type simMaster struct {
	freezable
	state   *Core
	last    int
	dead    bool
	busy    bool
	inbox   []func()
	replies []func()
	timer   int
}

// elect starts a term, whether or not the last has ended.
func (w *world) elect() {
	w.log("a master takes over")
	w.journal = append(w.journal, journal.Leader("master"))
	m := &simMaster{freezable: freezable{world: w}, last: len(w.journal)}
	var err error
	m.state, err = Recover(context.Background(), w.now, w.journal, Options{
		Fleet: fleet.Options{
			AutoAccept: true,
			Grace:      30 * time.Second,
			Connected:  w.connected,
			Masters:    func() int { return 1 },
		},
		Queue:     jobs.QueueOptions{Options: queue.Options{Places: w.places, Aging: 5 * time.Second}, Length: 100},
		CallSpans: true,
	})
	w.must(err)
	m.state.Fleet.Expect(w.now)
	for _, id := range append([]string{balancer}, w.ids...) {
		m.state.Fleet.Enrol(w.now, fleet.Way{}, "key of "+id, bus.Enrolment{ID: id})
	}
	w.safety.setUp(m.state)
	w.masters = append(slices.DeleteFunc(w.masters, func(m *simMaster) bool { return m.dead }), m)
	m.post(func() {})
}

func (w *world) leader() *simMaster { return w.masters[len(w.masters)-1] }

func (w *world) disturbMaster() {
	m := w.leader()
	// Some faults wait for a turn to be under way, where they hurt most.
	if !m.busy && w.stormy() && w.IntN(200) > 0 {
		w.after(w.upTo(4*time.Millisecond), w.disturbMaster)
		return
	}
	switch w.IntN(4) {
	case 0:
		w.log("the master freezes")
		m.thaw = w.now.Add(w.upTo(20 * time.Second))
		if w.IntN(2) == 0 {
			w.after(w.upTo(5*time.Second), w.elect)
		}
	case 1:
		w.elect() // The old one has not noticed.
	default:
		w.log("the master crashes")
		m.dead = true
		w.after(w.upTo(15*time.Second), func() {
			for _, a := range w.agents {
				a.disconnect(w.upTo(5 * time.Second))
			}
			w.elect()
		})
	}
}

func (m *simMaster) alive(do func()) func() {
	return m.awake(func() {
		if !m.dead {
			do()
		}
	})
}

func (m *simMaster) post(input func()) {
	m.inbox = append(m.inbox, input)
	m.after(0, m.alive(m.turn))
}

func (m *simMaster) turn() {
	if m.busy || len(m.inbox) == 0 {
		return
	}
	inbox := m.inbox
	m.inbox = nil
	m.busy = true
	for _, input := range inbox {
		input()
	}
	turn := m.state.Step(m.now)
	m.transcript.add(turn.Turn)
	m.safety.noteDecision()
	var belated []journal.Write
	if m.defect == cleanupAfterDispatch {
		turn.Writes, belated = withoutCleanups(turn)
	}
	if m.defect == actBeforeStoring {
		m.send(&turn)
	}
	m.after(m.upTo(20*time.Millisecond), m.awake(func() {
		if m.store(turn.Writes) {
			m.after(m.upTo(2*time.Millisecond), m.alive(func() {
				m.send(&turn)
				if belated == nil {
					m.act(turn)
					return
				}
				m.after(m.upTo(20*time.Millisecond), m.alive(func() {
					m.store(belated)
					m.act(turn)
				}))
			}))
		}
	}))
}

// store stores all the writes or, for a master that has died meanwhile, any prefix.
// As in the real journal, a write must name the length that it follows.
func (m *simMaster) store(writes []journal.Write) bool {
	if m.dead {
		writes = writes[:m.IntN(len(writes)+1)]
	}
	if len(writes) > 0 && m.last != len(m.journal) && m.defect != noFence {
		m.log("a deposed master is fenced")
		m.oracle.seen["fenced"] = true
		m.dead = true
		return false
	}
	m.safety.beginTurn()
	for _, w := range writes {
		if w.Replace { // Its place stays, as a sequence number does.
			for i := range m.journal {
				if m.journal[i].Subject == w.Subject {
					m.journal[i] = journal.Write{Subject: "replaced"}
				}
			}
		}
		m.journal = append(m.journal, w)
		m.last = len(m.journal)
		m.safety.stored(w)
		m.oracle.stored(w)
	}
	return true
}

func (m *simMaster) send(turn *Turn) {
	for _, s := range turn.Sends {
		if order, ok := s.Message.(bus.Order); ok {
			for _, a := range m.agents {
				if a.hears(s.Subject) {
					a.receive(order)
				}
			}
		}
	}
	turn.Sends = nil
}

func (m *simMaster) act(turn Turn) {
	for _, reply := range m.replies {
		reply()
	}
	for _, event := range turn.Events {
		m.oracle.emitted(event.Event)
	}
	for _, report := range turn.Fetch {
		m.after(m.upTo(3*time.Second), m.alive(func() { m.fetch(report) }))
	}
	for _, report := range turn.Revive {
		m.post(func() { m.revive(report) })
	}
	m.replies = nil
	m.busy = false
	m.timer++
	if timer := m.timer; !turn.WakeAt.IsZero() {
		m.after(turn.WakeAt.Sub(m.now), m.alive(func() {
			if timer == m.timer {
				m.post(func() {})
			}
		}))
	}
	m.turn()
}

func (m *simMaster) fetch(report batches.Report) {
	try := tryOf{cmp.Or(report.Target, report.Minion), report.Try}
	report.Fetched = true
	report.Result = &bus.Result{Retcode: report.Result.Retcode, Return: returnOf(report.JID, try)}
	m.post(func() { m.state.Batches.Hear(m.now, report) })
}

func (m *simMaster) revive(report batches.Report) {
	job, err := m.state.Jobs.Read(context.Background(), m.now, m.journal, report.JID)
	m.must(err)
	m.state.Jobs.Reopen(m.now, job)
	m.state.Batches.Hear(m.now, report)
}

func (m *simMaster) receive(message bus.Message) {
	m.world.send(m.alive(func() {
		report, err := batches.ReadReport(message)
		m.must(err)
		m.post(func() { m.state.Hear(m.now, report) })
	}))
}
