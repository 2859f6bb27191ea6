package core

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/batch/document"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/access"
	"github.com/brine/brine/orchestrator/internal/core/batches"
	"github.com/brine/brine/orchestrator/internal/core/catalog"
	"github.com/brine/brine/orchestrator/internal/core/effects"
	"github.com/brine/brine/orchestrator/internal/core/fleet"
	"github.com/brine/brine/orchestrator/internal/joblog"
)

// monday is a noon in UTC.
var monday = time.Date(2030, 1, 7, 12, 0, 0, 0, time.UTC)

// A site is a core with policies, and minions whose calls take as long as their first argument says.
// A call with a second argument fails.
// It steps only when a call returns or the core has asked for it, so days pass at once, and no wake-up may be missing.
type site struct {
	*Core
	t       *testing.T
	now     time.Time
	wakeAt  time.Time
	running map[execution]time.Time // Until when.
	starts  []string                // The time, the job's name and the minion of each call.
	names   map[string]string       // Of the jobs, by jid.
	down    map[string]bool
	silent  string // This minion answers no probe.
}

type execution struct {
	bus.Execution
	minion string
	fails  bool
}

func newSite(t *testing.T, policies string, ids ...string) *site {
	t.Helper()
	opts := roomy()
	opts.Fleet.AutoAccept = true
	s := &site{t: t, now: monday, running: map[execution]time.Time{}, names: map[string]string{}}
	s.down = map[string]bool{}
	opts.Fleet.Connected = func(id, _ string) bool { return !s.down[id] }
	s.Core = recoverWith(t, s.now, nil, opts, allPresent{})
	for _, id := range ids {
		s.Fleet.Enrol(s.now, fleet.Way{}, "key of "+id, bus.Enrolment{ID: id})
		s.Fleet.Heard(s.now, id, bus.Report{Agent: "X", Hello: &bus.Hello{Number: 1, Grains: []byte("{}")}})
	}
	var sources []bus.DocumentSource
	for text := range strings.Lines(policies) {
		sources = append(sources, bus.DocumentSource{DocumentContent: bus.DocumentContent{Text: text}})
	}
	change, err := s.Catalog.Current().Apply(catalog.Author{At: s.now}, sources, false)
	s.must(err)
	s.must(s.ChangeCatalog(s.now, change))
	s.step()
	return s
}

func (s *site) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *site) submit(name, text string, ids ...string) (jid string) {
	s.t.Helper()
	var spec batch.Spec
	s.must(document.Decode("", []byte(text), &spec))
	jid, err := s.Submit(s.now, joblog.NoRequest, unpinged(spec, ids...), "")
	s.must(err)
	s.names[jid] = name
	s.step()
	return jid
}

func (s *site) step() {
	turn := s.Step(s.now)
	s.wakeAt = turn.WakeAt
	for _, send := range turn.Sends {
		order, _ := send.Message.(bus.Order)
		x := execution{Execution: order.Execution, minion: strings.Split(send.Subject, ".")[2]}
		switch {
		case order.Kind == bus.KindDispatch:
			length, err := time.ParseDuration(fmt.Sprint(order.Dispatch.Arg[0]))
			s.must(err)
			x.fails = len(order.Dispatch.Arg) > 1
			s.running[x] = s.now.Add(length)
			s.starts = append(s.starts, fmt.Sprint(s.now.Format("Mon 15:04 "), s.names[order.JID], " ", x.minion))
		case order.Kind == bus.KindProbe && x.minion != s.silent:
			s.report(bus.KindProbe, x, bus.Report{State: bus.StateRunning})
		}
	}
}

func (s *site) report(kind bus.Kind, x execution, r bus.Report) {
	r.Execution = x.Execution
	r.Agent = "X"
	s.Batches.Hear(s.now, batches.Report{Minion: x.minion, Kind: kind, Report: r})
	s.wakeAt = s.now
}

func (s *site) wait(d time.Duration) {
	end := s.now.Add(d)
	for s.now.Before(end) {
		s.now = effects.Earliest(end, s.wakeAt).UTC()
		for _, until := range s.running {
			s.now = effects.Earliest(s.now, until)
		}
		for x, until := range s.running {
			if until.Equal(s.now) {
				delete(s.running, x)
				result := &bus.Result{Return: []byte("true")}
				if x.fails {
					result.Retcode = 1
				}
				s.report(bus.KindReturn, x, bus.Report{State: bus.StateFinished, Result: result})
			}
		}
		s.step()
	}
}

func (s *site) expectStarts(want ...string) {
	s.t.Helper()
	if !slices.Equal(s.starts, want) {
		s.t.Errorf("the calls started at\n%s\nwant\n%s", strings.Join(s.starts, "\n"), strings.Join(want, "\n"))
	}
	s.starts = nil
}

func (s *site) expectReason(jid, want string) {
	s.t.Helper()
	if _, reason := s.Jobs.Get(jid).Status(); !strings.Contains(reason.Text, want) {
		s.t.Errorf("job %s says %q, want %q", s.names[jid], reason.Text, want)
	}
}

func numbered(prefix string, n int) (ids []string) {
	for i := range n {
		ids = append(ids, fmt.Sprint(prefix, i+1))
	}
	return ids
}

const oneAtATime = "{kind: policy, name: p, tgt: '*', max_unavailable: {total: 1}}"

func TestFreedRoomGoesToJobsInTheOrderOfTheQueue(t *testing.T) {
	s := newSite(t, oneAtATime, numbered("m", 6)...)
	s.submit("first", "{fun: cmd.run, arg: [1m]}", "m1")
	s.submit("second", "{fun: cmd.run, arg: [1m]}", "m2", "m3")
	s.submit("third", "{fun: cmd.run, arg: [1m]}", "m4")
	s.submit("urgent", "{fun: cmd.run, arg: [1m], priority: -5}", "m5")
	s.submit("beside", "{fun: cmd.run, arg: [30s]}", "m1")
	s.wait(time.Hour)
	s.expectStarts("Mon 12:00 first m1", "Mon 12:00 beside m1", "Mon 12:01 urgent m5",
		"Mon 12:02 second m2", "Mon 12:03 second m3", "Mon 12:04 third m4")
}

func TestUrgentWorkStarvesNoJobOfRoom(t *testing.T) {
	ids := numbered("m", 100)
	s := newSite(t, oneAtATime, append(ids, "z")...)
	s.submit("urgent", "{fun: cmd.run, arg: [2m], priority: -5}", ids...)
	s.submit("plain", "{fun: cmd.run, arg: [2m]}", "z")
	s.wait(23 * time.Minute)
	s.starts = s.starts[9:]
	s.expectStarts("Mon 12:18 urgent m10", "Mon 12:20 plain z", "Mon 12:22 urgent m11")
}

func TestAMinionUnderTwoLimitsThatAreNeverFreeTogetherDoesNotStarve(t *testing.T) {
	const policies = "{kind: policy, name: a, tgt: a* or z, max_unavailable: {total: 1}}\n" +
		"{kind: policy, name: b, tgt: b* or z, max_unavailable: {total: 1}}"
	a, b := numbered("a", 50), numbered("b", 50)
	s := newSite(t, policies, slices.Concat(a, b, []string{"z"})...)
	s.submit("first", "{fun: cmd.run, arg: [1m]}", "a1")
	s.submit("both", "{fun: cmd.run, arg: [2m]}", "z")
	s.submit("odd", "{fun: cmd.run, arg: [2m]}", a[1:]...)
	s.submit("even", "{fun: cmd.run, arg: [2m]}", b...)
	s.wait(3 * time.Hour)
	if !slices.Contains(s.starts, "Mon 12:20 both z") || len(s.starts) != 101 {
		t.Errorf("the calls started at\n%s", strings.Join(s.starts, "\n"))
	}
}

func TestARolloutGoesOnInEachZonesOwnNights(t *testing.T) {
	const nights = "{kind: policy, name: %s, tgt: %[1]s*, windows: [{cron: '0 22 * * *', for: 1h, timezone: %s}]}\n"
	ids := append(numbered("east", 3), numbered("west", 3)...)
	s := newSite(t, fmt.Sprintf(nights, "east", "Asia/Tokyo")+fmt.Sprintf(nights, "west", "America/New_York"), ids...)
	jid := s.submit("patch", "{fun: cmd.run, arg: [40m], batch: 1}", ids...)
	s.wait(6 * time.Hour)
	s.expectReason(jid, "the window of the policy east, which opens at 2030-01-08T22:00:00+09:00")
	if s.Jobs.Get(jid).Admitted() {
		t.Error("the job keeps its place while it sleeps")
	}
	s.wait(72 * time.Hour)
	s.expectStarts("Mon 13:00 patch east1", "Mon 13:40 patch east2", "Tue 03:00 patch west1", "Tue 03:40 patch west2",
		"Tue 13:00 patch east3", "Wed 03:00 patch west3")
}

func TestAJobThatHasNotBegunSleepsWithoutItsLocksAndItsApprovalExpires(t *testing.T) {
	const policy = "{kind: policy, name: p, tgt: db, approvals: {expire: 2h}, windows: [{cron: '0 15 * * *', for: 1h}]}"
	s := newSite(t, policy, "db", "web")
	approve := func(jid string) {
		_, err := s.Policies.Approve(s.now, access.Admin, bus.ApprovalRequest{JID: jid})
		s.must(err)
		s.step()
	}
	jid := s.submit("migrate", "{fun: cmd.run, arg: [3h], locks: [db]}", "db")
	approve(jid)
	s.expectReason(jid, "the window")
	s.submit("other", "{fun: cmd.run, arg: [1m], locks: [db]}", "web")
	s.wait(26 * time.Hour)
	s.expectStarts("Mon 12:00 other web")
	s.expectReason(jid, "an earlier approval has expired")

	s.wait(10 * time.Minute)
	approve(jid)
	s.wait(5 * time.Hour)
	s.expectStarts("Tue 15:00 migrate db")
}

func TestACallThatReturnsAfterItsCleanupOwesItAgain(t *testing.T) {
	s := newSite(t, "{kind: policy, name: p, tgt: m, max_unavailable: {total: 1}}", "m", "n")
	const job = "{fun: cmd.run, arg: [1h], cleanup: {fun: cmd.run, arg: [1s]}}"
	expectPending := func(want ...batch.ReasonCode) {
		t.Helper()
		var got []batch.ReasonCode
		for _, pending := range s.Cleanups.List() {
			got = append(got, pending.ReasonCode)
		}
		if !slices.Equal(got, want) {
			t.Fatalf("pending are %v, want %v", got, want)
		}
	}
	s.silent = "m"
	s.submit("first", job, "m", "n")
	s.wait(10 * time.Minute)
	expectPending(batch.ReasonCallFailed)

	s.silent = ""
	s.submit("second", strings.Replace(job, "1h", "1s", 1), "m")
	s.wait(10 * time.Minute)
	expectPending()
	s.wait(time.Hour)
	expectPending(batch.ReasonReturnedLate)
}

func TestAJobThatCouldLeaveACleanupTakesRoomWhateverItCalls(t *testing.T) {
	const policy = "{kind: policy, name: p, tgt: '*', functions: [pkg.*], max_unavailable: {total: 1}}"
	s := newSite(t, policy, "m1", "m2")
	jid := s.submit("read", "{fun: test.echo, arg: [1m, fail], cleanup: {fun: test.echo, arg: [1m]}}", "m1", "m2")
	s.wait(time.Hour)
	s.expectStarts("Mon 12:00 read m1")
	s.expectReason(jid, "cleanups are pending for m1")
}

func TestAHoldOnARunOnMinionStopsATargetThatWaitsInItsSlot(t *testing.T) {
	s := newSite(t, oneAtATime, "web", "lb")
	const job = "{fun: cmd.run, arg: [1m], run_on: lb, module_executors: [splay], executor_opts: {splaytime: 600}}"
	s.submit("drain", job, "web")
	until := bus.Time{Time: s.now.Add(time.Hour)}
	s.must(s.Holds.Hold([]string{"lb"}, bus.Restriction{Until: until}))
	s.wait(2 * time.Hour)
	s.expectStarts("Mon 13:00 drain lb")
}

func TestOneMoreHostThatIsDownWritesNothingToTheJobsThatWait(t *testing.T) {
	ids := numbered("m", 40)
	s := newSite(t, oneAtATime, ids...)
	for _, id := range ids[:30] {
		s.down[id] = true
	}
	s.wait(time.Hour)
	jid := s.submit("late", "{fun: cmd.run, arg: [1m]}", "m40")
	s.expectReason(jid, "m1, m2, m3, m4, m5 and more")
	s.down["m31"] = true
	if writes := s.Step(s.now.Add(time.Minute)).Writes; len(writes) > 0 {
		t.Errorf("it writes %s", writes[0].Data)
	}
}
