package core

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/core/catalog"
	"github.com/brine/brine/orchestrator/internal/core/effects"
	"github.com/brine/brine/orchestrator/internal/joblog"
	"github.com/brine/brine/orchestrator/internal/journal"
)

// TestSimulationOfSafety adds a policy, holds, freezes and cleanups to the worlds of TestSimulation, and a balancer
// that the jobs drain. After everything that happens it checks that whoever is drained has a pending cleanup or a slot.
// At each slot that is taken it checks the policy. In the end all is paid, and nobody may be drained.
func TestSimulationOfSafety(t *testing.T) {
	simulate(t, "safety", max(*seeds/6, 1), newSafeWorld,
		"held", "repair", "limit reached", "down counted", "pending counted", "paid later",
		"waiting_for_room", "waiting_for_freeze", "waiting_for_window", "waiting_for_gate",
		"call_failed", "cleanup_failed", "killed", "fenced", "unlocked")
}

func TestSimulationOfSafetyCatchesDefects(t *testing.T) {
	expectCaught(t, newSafeWorld, map[defect]string{
		cleanupAfterDispatch: "is drained, and no cleanup is stored",
		laxLimits:            "overruns",
	})
}

const gateInterval = 2 * time.Second

// safety is the part of the world, and of its oracle, that is about policies. A nil one does nothing.
type safety struct {
	*world
	total, perRack   int
	windowed, gated  bool
	drained          map[string]bool
	gateFails        bool
	failed           map[bus.Execution]bool
	gatePassed       time.Time // When the last check was stored, if it has passed.
	lastCheck        string
	downSince        map[string]time.Time
	downAt           map[int64][]string // At each time at which a master has decided, who was down.
	subject          string
	tables           map[string]map[string]json.RawMessage // As they are stored.
	debts, debtsWere map[string]storedDebt                 // Now, and before the turn that is being stored.
	payments         int
}

type storedDebt struct {
	Minion  string `json:"minion"`
	Slot    string `json:"slot"`
	Pending *struct {
		joblog.Debt
		ReasonCode string `json:"reason_code"`
	} `json:"pending"`
}

func newSafeWorld(seed uint64, d defect) *world {
	w := emptyWorld(seed, d)
	w.mastersOnly = false
	w.safety = &safety{
		world:     w,
		total:     1 + w.IntN(4),
		perRack:   1 + w.IntN(4)/3,
		windowed:  w.IntN(5) == 0,
		gated:     w.IntN(4) == 0,
		drained:   map[string]bool{},
		failed:    map[bus.Execution]bool{},
		downSince: map[string]time.Time{},
		downAt:    map[int64][]string{},
	}
	w.populate()
	for range w.IntN(4) {
		w.after(w.upTo(storm), w.safety.restrict)
	}
	w.after(w.upTo(storm), w.safety.pay)
	return w
}

// setUp pins the racks and applies the policy, unless an earlier master has stored that.
func (s *safety) setUp(c *Core) {
	if s == nil {
		return
	}
	for _, id := range s.ids {
		_, err := c.Fleet.Pin(bus.PinRequest{ID: id, Pin: map[string]any{"rack": rackOf(id)}})
		s.must(err)
	}
	total := s.total
	if s.defect == laxLimits {
		total++
	}
	const limits = "{kind: policy, name: p, tgt: m*, max_unavailable: {total: %d, per: {rack: %d}}"
	text := fmt.Sprintf(limits, total, s.perRack)
	if s.windowed {
		text += ", windows: [{cron: '* * * * *', for: 20s}]"
	}
	if s.gated {
		text += fmt.Sprintf(", gate: {fun: test.ping, run_on: %s, interval: %s}", balancer, gateInterval)
	}
	source := bus.DocumentSource{DocumentContent: bus.DocumentContent{Text: text + "}"}}
	change, err := c.Catalog.Current().Apply(catalog.Author{At: s.now}, []bus.DocumentSource{source}, false)
	s.must(cmp.Or(err, c.ChangeCatalog(s.now, change)))
}

var (
	drain  = batch.Call{Fun: "cmd.run", Arg: []any{"drain"}, RunOn: balancer}
	enable = batch.Call{Fun: "cmd.run", Arg: []any{"enable"}, RunOn: balancer}
)

// enableDigest is stored, and so must never change.
const enableDigest = "61abe8a5e6bd07870b678af5"

// addCleanups has most jobs drain first. Some of those also silence the minion itself.
func (s *safety) addCleanups(spec *batch.Spec) {
	if s == nil || s.IntN(4) == 0 {
		return
	}
	calls := []batch.Call{drain, {Fun: "cmd.run", Cleanup: &batch.Call{Fun: "cmd.run", Arg: []any{"unsilence"}}}}
	calls[0].Cleanup = &enable
	spec.Calls = slices.Concat(calls[:1+s.IntN(2)], spec.MainCalls())
	spec.Call = batch.Call{}
}

// restrict adds a hold or a freeze for a while, or has the gate fail.
func (s *safety) restrict() {
	until := s.now.Add(s.upTo(30 * time.Second))
	r := bus.Restriction{Until: bus.Time{Time: until}}
	id := pick(s.Rand, s.ids...)
	m := s.leader()
	switch s.IntN(3) {
	case 0:
		m.post(func() { s.must(m.state.Holds.Hold([]string{id}, r)) })
	case 1:
		m.post(func() { _ = m.state.Holds.Freeze(bus.Freeze{Name: id, Target: id, Restriction: r}) }) // It may exist.
	default:
		s.gateFails = true
		s.after(until.Sub(s.now), func() { s.gateFails = false })
	}
}

// pay is an operator who keeps paying what is pending, for as long as anything is going on.
func (s *safety) pay() {
	busy := len(s.oracle.jids) < s.jobs+s.payments
	paying := s.payments > 0 && s.oracle.requests[fmt.Sprint("payment ", s.payments-1)] == ""
	for _, job := range s.oracle.jobs {
		busy = busy || !job.done && job.Gate == ""
		paying = paying || !job.done && job.Pays != nil
	}
	if busy || len(s.debts) > 0 || s.now.Sub(s.began) < 2*storm {
		s.after(5*time.Second+s.upTo(20*time.Second), s.pay)
	}
	if job := s.payment(); job.Pays != nil && !paying {
		s.payments++
		var submit func()
		submit = func() { s.submitJob(job, submit) }
		submit()
	}
}

func (s *safety) payment() joblog.Submission {
	job := joblog.Submission{User: "admin", Origins: map[string]*joblog.Submission{}}
	job.Spec.RequestID = fmt.Sprint("payment ", s.payments)
	var ids []string
	for _, key := range slices.Sorted(maps.Keys(s.debts)) {
		d := s.debts[key]
		if d.Pending == nil {
			continue
		}
		ids = append(ids, d.Minion)
		if !slices.Contains(job.Pays, d.Pending.Debt) {
			origin := &s.oracle.jobs[d.Pending.JID].Submission
			job.Pays = append(job.Pays, d.Pending.Debt)
			job.Origins[origin.JID] = origin
			job.Spec.Calls = append(job.Spec.Calls, origin.Plan.Calls[d.Pending.Call])
		}
	}
	job.Plan, _ = job.Spec.Plan(slices.Compact(ids), batch.Tuning{}, 1)
	job.Plan.OwedBy = slices.Repeat([]int{batch.EarlierJob}, len(job.Pays))
	return job
}

func (s *safety) is(x bus.Execution, call batch.Call) bool {
	job := s.oracle.jobs[x.JID]
	return job != nil && slices.Equal(job.Plan.Calls[x.Call].Arg, call.Arg)
}

func (s *safety) started(x bus.Execution) {
	if s != nil && s.is(x, drain) {
		s.drained[x.Target] = true
	}
}

// finished lets the balancer fail now and then. An enable that has failed has done nothing.
func (s *safety) finished(x bus.Execution) {
	switch {
	case s == nil:
	case s.oracle.jobs[x.JID].Gate != "":
		s.failed[x] = s.gateFails
	case s.is(x, enable) && s.stormy() && s.IntN(8) == 0:
		s.failed[x] = true
	case s.is(x, enable):
		delete(s.drained, x.Target)
	}
}

func (s *safety) fails(x bus.Execution) bool { return s != nil && s.failed[x] }

// isPaying reports whether an execution is of a job that pays cleanups. Those succeed on every minion.
func (s *safety) isPaying(x bus.Execution) bool { return s != nil && s.oracle.jobs[x.JID].Pays != nil }

func isOfSafety(w journal.Write) bool { return strings.HasPrefix(w.Subject, effects.SafetyTables+".") }

// withoutCleanups takes the record of the cleanups out of a turn that dispatches.
func withoutCleanups(turn Turn) (writes, belated []journal.Write) {
	isDispatch := func(s effects.Send) bool {
		order, _ := s.Message.(bus.Order)
		return order.Kind == bus.KindDispatch
	}
	i := slices.IndexFunc(turn.Writes, isOfSafety)
	if i < 0 || !slices.ContainsFunc(turn.Sends, isDispatch) {
		return turn.Writes, nil
	}
	belated = []journal.Write{turn.Writes[i]}
	return slices.Delete(turn.Writes, i, i+1), belated
}

func (s *safety) beginTurn() {
	if s != nil {
		s.debtsWere = s.debts
	}
}

func (s *safety) stored(w journal.Write) {
	if s == nil || !isOfSafety(w) {
		return
	}
	if w.Subject != s.subject { // It is a snapshot.
		s.subject = w.Subject
		s.tables = map[string]map[string]json.RawMessage{}
	}
	var changes map[string]map[string]json.RawMessage
	s.must(json.Unmarshal(w.Data, &changes))
	for name, rows := range changes {
		s.tables[name] = maps.Collect(maps.All(s.tables[name]))
		maps.Copy(s.tables[name], rows)
		maps.DeleteFunc(s.tables[name], func(_ string, row json.RawMessage) bool { return string(row) == "null" })
	}
	s.debts = map[string]storedDebt{}
	for key, row := range s.tables["cleanups"] {
		var d storedDebt
		s.must(json.Unmarshal(row, &d))
		s.debts[key] = d
		if d.Pending != nil {
			s.oracle.seen[d.Pending.ReasonCode] = true
		}
	}
}

// noteDecision notes who has been down for long enough that the master which is deciding must know.
func (s *safety) noteDecision() {
	if s == nil {
		return
	}
	var down []string
	for id, since := range s.downSince {
		if s.now.Sub(since) > time.Millisecond {
			down = append(down, id)
		}
	}
	s.downAt[s.now.UnixMicro()] = down
}

func (s *safety) note(job *truth, e joblog.Entry) {
	if s == nil {
		return
	}
	s.oracle.seen[string(e.ReasonCode)] = true
	if job.Gate != "" && e.Kind == batch.Done && job.JID > s.lastCheck { // An earlier leader's may end later.
		s.lastCheck = job.JID
		s.gatePassed = time.Time{}
		if e.Status == batch.StatusSuccess {
			s.gatePassed = e.At
		}
	}
	if job.Pays != nil && e.Outcome == batch.OK {
		s.oracle.seen["paid later"] = true
	}
}

func (s *safety) hasSlot(id string) bool {
	for _, job := range s.oracle.jobs {
		if job.outcomes[id] == batch.Running {
			return true
		}
	}
	return false
}

// takesSlot judges a slot as it is stored. The cleanups that a turn changes count for it, whichever way helps it.
func (s *safety) takesSlot(job *truth, id string, e joblog.Entry) {
	if s == nil || job.Gate != "" {
		return
	}
	switch {
	case s.tables["holds"][id] != nil || s.tables["freezes"][id] != nil:
		s.failf("job %s: %s takes a slot while it is held or frozen", job.JID, id)
	case s.windowed && e.At.Second() >= 20:
		s.failf("job %s: %s takes a slot outside the window", job.JID, id)
	case s.gated && job.Pays == nil && e.At.Sub(s.gatePassed) > gateInterval+time.Second:
		s.failf("job %s: %s takes a slot while the gate is closed", job.JID, id)
	}
	isRepair := s.hasSlot(id) || job.Pays != nil
	unavailable := map[string]string{}
	for key, was := range s.debtsWere {
		isRepair = isRepair || was.Minion == id
		if was.Pending != nil && s.debts[key].Pending != nil {
			unavailable[was.Minion] = "pending counted"
		}
	}
	for _, d := range s.debts {
		isRepair = isRepair || d.Minion == id && d.Pending != nil
	}
	for _, other := range s.downAt[e.At.UnixMicro()] {
		unavailable[other] = "down counted"
	}
	for _, other := range s.ids {
		if other == id || s.hasSlot(other) {
			unavailable[other] = ""
		}
	}
	inRack := 0
	for other, why := range unavailable {
		s.oracle.seen[why] = true
		if rackOf(other) == rackOf(id) {
			inRack++
		}
	}
	switch overruns := len(unavailable) > s.total || inRack > s.perRack; {
	case overruns && isRepair:
		s.oracle.seen["repair"] = true
	case overruns:
		s.failf("job %s: %s overruns a limit of %d and %d, with %v", job.JID, id, s.total, s.perRack, unavailable)
	case len(unavailable) == s.total:
		s.oracle.seen["limit reached"] = true
	}
}

func (s *safety) check() {
	if s == nil {
		return
	}
	for _, id := range s.ids {
		if s.connected(id, "") {
			delete(s.downSince, id)
		} else if s.downSince[id].IsZero() {
			s.downSince[id] = s.now
		}
		if !s.drained[id] {
			continue
		}
		d, owed := s.debts[id+" "+enableDigest]
		if !owed {
			s.failf("%s is drained, and no cleanup is stored", id)
		} else if d.Pending == nil && s.oracle.jobs[d.Slot].outcomes[id] != batch.Running {
			s.failf("%s is drained, and has neither a pending cleanup nor a slot", id)
		}
	}
}

func (s *safety) checkEnd() {
	if s != nil && len(s.drained)+len(s.debts)+len(s.tables["origins"]) > 0 {
		s.failf("in the end %v are drained, and the tables have %s", s.drained, s.tables)
	}
}
