package core

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/core/effects"
	"github.com/brine/brine/orchestrator/internal/core/fleet"
	"github.com/brine/brine/orchestrator/internal/core/jobs"
	"github.com/brine/brine/orchestrator/internal/core/queue"
	"github.com/brine/brine/orchestrator/internal/journal"
)

// simJournal keeps the real journal's contract: a write must name the length that it follows.
type simJournal []journal.Write

func (j simJournal) Read(_ context.Context, filter string, _ uint64) iter.Seq2[journal.Record, error] {
	return func(yield func(journal.Record, error) bool) {
		for _, w := range j {
			if server.SubjectMatchesFilter(w.Subject, filter) && !yield(journal.Record{Subject: w.Subject, Data: w.Data}, nil) {
				return
			}
		}
	}
}

func (j simJournal) ReadAll(ctx context.Context, filter string, _ uint64, keep func(string) bool) (records []journal.Record, err error) {
	for record, failed := range j.Read(ctx, filter, 0) {
		if keep == nil || keep(record.Subject) {
			records, err = append(records, record), failed
		}
	}
	return records, err
}

func (j simJournal) Subjects(_ context.Context, filter string) (subjects []string, _ error) {
	for _, w := range j {
		if server.SubjectMatchesFilter(w.Subject, filter) {
			subjects = append(subjects, w.Subject)
		}
	}
	slices.Sort(subjects)
	return slices.Compact(subjects), nil
}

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
		Fleet: fleet.Options{AutoAccept: true, Grace: 30 * time.Second, Connected: w.connected, Masters: func() int { return 1 }},
		Board: jobs.Options{Options: queue.Options{Places: w.places, Aging: 5 * time.Second}, Length: 100, CallSpans: true},
	})
	w.must(err)
	m.state.Fleet.Expect(w.now)
	for _, id := range append([]string{balancer}, w.ids...) {
		m.state.Fleet.Enrol(w.now, "key of "+id, bus.Enrolment{ID: id})
	}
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
	m.inbox, m.busy = nil, true
	for _, input := range inbox {
		input()
	}
	decided, chores := m.state.Step(m.now)
	m.transcript.add(decided)
	if m.defect == actBeforeStoring {
		m.send(&decided)
	}
	m.after(m.upTo(20*time.Millisecond), m.awake(func() {
		if m.store(decided.Writes) {
			m.after(m.upTo(2*time.Millisecond), m.alive(func() { m.act(decided, chores) }))
		}
	}))
}

// store stores all the writes or, for a master that has died meanwhile, any prefix.
func (m *simMaster) store(writes []journal.Write) bool {
	if m.dead {
		writes = writes[:m.IntN(len(writes)+1)]
	}
	if len(writes) > 0 && m.last != len(m.journal) && m.defect != noFence {
		m.log("a deposed master is fenced")
		m.oracle.seen["fenced"], m.dead = true, true
		return false
	}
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
		m.oracle.stored(w)
	}
	return true
}

func (m *simMaster) send(decided *effects.Turn) {
	for _, s := range decided.Sends {
		if order, ok := s.Message.(bus.Order); ok {
			for _, a := range m.agents {
				if a.hears(s.Subject) {
					a.receive(order)
				}
			}
		}
	}
	decided.Sends = nil
}

func (m *simMaster) act(decided effects.Turn, chores jobs.Chores) {
	m.send(&decided)
	for _, reply := range m.replies {
		reply()
	}
	for _, event := range decided.Events {
		m.oracle.emitted(event.Event)
	}
	for _, report := range chores.Fetch {
		m.after(m.upTo(3*time.Second), m.alive(func() {
			report.Fetched, report.Result = true, &bus.Result{Retcode: report.Result.Retcode, Return: returnOf(report.JID, tryOf{cmp.Or(report.Target, report.Minion), report.Try})}
			m.post(func() { m.state.Board.Report(m.now, report) })
		}))
	}
	for _, report := range chores.Revive {
		m.post(func() {
			job, err := m.state.Board.Rebuild(context.Background(), m.now, m.journal, report.JID)
			m.must(err)
			m.state.Board.Restore(m.now, job)
			m.state.Board.Report(m.now, report)
		})
	}
	m.replies, m.busy = nil, false
	m.timer++
	if timer := m.timer; !chores.WakeAt.IsZero() {
		m.after(chores.WakeAt.Sub(m.now), m.alive(func() {
			if timer == m.timer {
				m.post(func() {})
			}
		}))
	}
	m.turn()
}

func (m *simMaster) receive(message bus.Message) {
	m.world.send(m.alive(func() {
		report, err := jobs.ReadReport(message)
		m.must(err)
		m.post(func() { m.state.Hear(m.now, report) })
	}))
}

func (w *world) newSpec(n int) batch.Spec {
	spec := batch.Spec{
		RequestID: fmt.Sprint("request ", n), Call: batch.Call{Fun: "cmd.run"},
		Batch:      []batch.Size{"1", "2", "3", "50%", ""}[w.IntN(5)],
		BatchMode:  []string{"", "", "waves"}[w.IntN(3)],
		BatchDelay: batch.Duration(w.IntN(3) / 2 * int(time.Second)),
		Tuning: batch.Tuning{
			Timeout: batch.Duration(1+w.IntN(3)) * batch.Duration(time.Second), PingTimeout: batch.Duration(10 * time.Second),
			GatherJobTimeout: batch.Duration(1+w.IntN(4)) * batch.Duration(time.Second),
		},
	}
	if w.IntN(2) == 0 {
		spec.Priority, spec.Exclusive = []int{-20, -18, 0}[w.IntN(3)], w.IntN(2) == 0
		spec.Locks = [][]batch.Lock{nil, {"a"}, {"a:shared"}, {"b", "a:shared"}}[w.IntN(4)]
		if spec.NotBefore = []batch.Moment{"", "", "7"}[w.IntN(3)]; !w.mastersOnly {
			spec.NotAfter = []batch.Moment{"", "", "12", "30"}[w.IntN(4)]
		}
	}
	if w.IntN(2) == 0 {
		return spec
	}
	onBalancer := batch.Call{Fun: "cmd.run", RunOn: balancer}
	calls := []batch.Call{
		onBalancer, {Fun: "cmd.run", OnlyIf: "needed"}, {Fun: batch.Reboot},
		{Fun: "cmd.run", Until: &batch.Until{Timeout: batch.Duration(20 * time.Second), Stable: batch.Duration(time.Second)}}, onBalancer,
	}
	// Where every target must end ok, no job reboots a machine under another.
	spec.Call, spec.Calls = batch.Call{}, slices.DeleteFunc(calls, func(c batch.Call) bool {
		return w.IntN(3) == 0 || c.Fun == batch.Reboot && w.mastersOnly && w.jobs > 1
	})
	if len(spec.Calls) == 0 {
		spec.Calls = []batch.Call{onBalancer}
	}
	spec.OnFailure = []batch.Call{{Fun: "cmd.run"}, onBalancer}[w.IntN(3):]
	spec.MaxPer = []map[string]batch.Count{nil, {"rack": 1}}[w.IntN(2)]
	spec.Canary, spec.MaxFailures = []batch.Size{"1", "3"}[:w.IntN(3)], []batch.Limit{"", "0", "1"}[w.IntN(3)]
	return spec
}

// balancer is no target, and runs the calls with run_on.
const balancer = "lb"

func rackOf(id string) int { return int(id[1]) % 3 }

// submit asks as a client does: every master that listens, again and again until one answers.
func (w *world) submit(spec batch.Spec) {
	plan, _ := spec.Plan(w.ids, batch.Tuning{}, 1)
	w.must(plan.Group(spec, func(id string) map[string]any { return map[string]any{"rack": rackOf(id)} }))
	w.must(plan.Schedule(spec, w.now))
	for _, m := range w.masters {
		m.post(func() {
			jid, err := m.state.Board.Submit(w.now, jobs.RequestOf("admin", spec.RequestID, spec), jobs.Submission{User: "admin", Spec: spec, Plan: plan})
			w.must(err)
			m.replies = append(m.replies, func() { w.oracle.acknowledged(spec.RequestID, jid) })
		})
	}
	w.after(4*time.Second, func() {
		if w.oracle.requests[spec.RequestID] == "" || w.stormy() && w.IntN(3) == 0 {
			w.submit(spec)
		}
	})
}

// steer cancels a job, changes its priority, or pauses one for a while.
func (w *world) steer() {
	if len(w.oracle.jids) == 0 {
		return
	}
	jid := w.oracle.jids[w.IntN(len(w.oracle.jids))]
	ask := func(steer func(jobs.Course) bool) {
		m := w.leader()
		m.post(func() { _ = m.state.Board.Steer(jid, steer) }) // It may be too late.
	}
	if m, priority := w.leader(), w.IntN(40)-20; w.IntN(4) == 0 {
		m.post(func() { _ = m.state.Board.Prioritize(w.now, jid, priority, "set") })
		return
	}
	if w.IntN(2) == 0 {
		cancel := []func(jobs.Course, time.Time, string) bool{jobs.Course.Cancel, jobs.Course.Kill}[w.IntN(2)]
		ask(func(course jobs.Course) bool { return cancel(course, w.now, "canceled") })
		return
	}
	ask(func(course jobs.Course) bool { return course.Pause(w.now, "paused") })
	for _, wait := range []time.Duration{w.upTo(20 * time.Second), 2 * storm} {
		w.after(wait, func() { ask(func(course jobs.Course) bool { return course.Resume(w.now) }) })
	}
}
