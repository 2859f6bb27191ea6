package batch

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/brine/brine/batch/document"
)

var update = flag.Bool("update", false, "rewrite the scenarios with what the engine does now")

// TestScenarios plays each story in testdata. A story is blocks of commands,
// a line of dashes, and the effects of the steps that follow:
//
//	plan {SPEC}            a new window; tgt lists the targets
//	absent|expected|present ID...
//	taken|freed ID...      another exclusive job has the minion, or no longer
//	heard ID...            a ping was answered, or the minion connected
//	ok|fail|abort ID...    the return of the minion's last try
//	late ID...             that of a try that was written off
//	running|finished|unseen|withdrawn|died|stranger ID...    a probe's answer
//	pause, resume, cancel, kill, resize SIZE, resync, restored, bar, unbar
//	restart                rebuild the window from its changes
//	until TIME             step whenever the window asks, up to TIME
//	stall TIME             do not step until TIME
func TestScenarios(t *testing.T) {
	files, err := filepath.Glob("testdata/*.txt")
	if err != nil || len(files) == 0 {
		t.Fatal("no scenarios", err)
	}
	for _, file := range files {
		t.Run(filepath.Base(file), func(t *testing.T) {
			want, err := os.ReadFile(file)
			if err != nil {
				t.Fatal(err)
			}
			s := story{
				t:        t,
				now:      epoch,
				presence: map[string]Presence{},
				tries:    map[string]Try{},
				taken:    map[string]bool{},
			}
			for block := range strings.SplitSeq(strings.TrimSpace(string(want)), "\n\n") {
				commands, _, _ := strings.Cut(block, "----")
				fmt.Fprintf(&s.out, "%s----\n", commands)
				for line := range strings.Lines(commands) {
					s.do(strings.TrimSpace(line))
				}
				s.step()
				s.out.WriteString("\n")
			}
			got := strings.TrimSpace(s.out.String()) + "\n"
			if *update {
				err = os.WriteFile(file, []byte(got), 0o600)
			} else if got != string(want) {
				t.Errorf("the story went:\n%s", got)
			}
			if err != nil {
				t.Fatal(err)
			}
		})
	}
}

var epoch = time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)

type stored struct {
	at time.Time
	Change
}

func rebuild(plan Plan, presence func(_, _ string) Presence, log []stored) (*Window, error) {
	w := New(plan, presence)
	for _, s := range log {
		if err := w.Replay(s.at, s.Change); err != nil {
			return nil, err
		}
	}
	return w, nil
}

type story struct {
	t         *testing.T
	w         *Window
	now, wake time.Time
	presence  map[string]Presence
	tries     map[string]Try // The last that each minion was sent.
	taken     map[string]bool
	log       []stored
	out       strings.Builder
}

func (s *story) must(err error) {
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *story) do(line string) {
	verb, rest, _ := strings.Cut(line, " ")
	var err error
	switch verb {
	case "#":
	case "plan":
		var spec Spec
		s.must(document.Decode("plan", []byte(rest), &spec))
		plan, _ := spec.Plan(spec.Target, Tuning{}, 0)
		for _, id := range plan.Targets {
			s.presence[id] = Present
		}
		for _, call := range plan.Calls {
			s.presence[call.RunOn] = Present
		}
		// An id's letter is its rack, and its last digit its row.
		grains := func(id string) map[string]any { return map[string]any{"rack": id[:1], "row": id[len(id)-1:]} }
		s.must(plan.Group(spec, grains))
		s.must(plan.Schedule(spec, s.now))
		s.w = New(plan, func(id, _ string) Presence { return s.presence[id] })
		s.w.Avoid(func(id string) bool { return s.taken[id] })
	case "bar", "unbar":
		s.w.Bar(verb == "bar")
	case "kill":
		s.w.Kill(s.now, "killed")
	case "resize":
		s.w.Resize(s.now, Size(rest))
	case "cancel":
		s.w.Cancel(s.now, "canceled")
	case "pause":
		s.w.Pause(s.now, "paused")
	case "resume":
		s.w.Resume(s.now)
	case "restored":
		s.w.Restored(s.now, "restored")
	case "resync":
		s.w.Resync()
	case "restart":
		s.w, err = rebuild(s.w.plan, s.w.presence, s.log)
		s.must(err)
		s.w.Avoid(func(id string) bool { return s.taken[id] })
	case "until", "stall":
		d, err := time.ParseDuration(rest)
		s.must(err)
		for end := epoch.Add(d); verb == "until" && !s.wake.IsZero() && s.wake.Before(end); s.step() {
			s.now = s.wake
		}
		s.now = epoch.Add(d)
	default:
		for id := range strings.FieldsSeq(rest) {
			s.tell(verb, id)
		}
	}
}

func (s *story) tell(verb, id string) {
	answers := map[string]Answer{"running": StillRunning, "finished": Finished, "unseen": NeverSeen,
		"withdrawn": Withdrawn, "died": Died, "stranger": Stranger}
	switch verb {
	case "absent", "expected", "present":
		s.presence[id] = map[string]Presence{"absent": Absent, "expected": Expected, "present": Present}[verb]
	case "ok", "fail", "abort":
		s.w.Return(s.now, id, s.tries[id], map[string]Exit{"ok": Zero, "fail": NonZero, "abort": Aborted}[verb])
	case "unchanged", "untested":
		s.w.Finish(s.now, id, s.tries[id], Zero, map[string]Effect{"unchanged": Unchanged, "untested": NotTested}[verb])
	case "late":
		s.w.Return(s.now, id, s.w.lost[id][0].Try, Zero)
	case "taken", "freed":
		s.taken[id] = verb == "taken"
		if verb == "freed" {
			s.w.Freed(id)
		}
	case "heard":
		s.w.Heard(s.now, id)
	default:
		answer, ok := answers[verb]
		if !ok {
			s.t.Fatalf("unknown command %q", verb)
		}
		s.w.Answer(s.now, id, s.tries[id], answer)
	}
}

func (s *story) step() {
	fx := s.w.Step(s.now)
	s.wake = fx.WakeAt
	say := func(words ...string) {
		fmt.Fprintln(&s.out, s.now.Sub(epoch), strings.Join(strings.Fields(strings.Join(words, " ")), " "))
	}
	for _, c := range fx.Changes {
		s.log = append(s.log, stored{s.now, c})
		var detail string
		switch c.Kind {
		case Started:
			detail = fmt.Sprintf("down=%v slots=%d", c.Down, c.Slots)
		case Resized:
			detail = fmt.Sprintf("slots=%d", c.Slots)
		case Called:
			s.tries[c.Minions[0]] = c.Try
			call, manner := s.w.Call(s.now, c.Minions[0], c.Try)
			detail = fmt.Sprint(call.Fun, " ", strings.Trim(fmt.Sprint(call.Arg), "[]"))
			if manner.TargetLost {
				detail += " (lost in " + manner.FailedCall + ")"
			}
			if s.w.plan.SlotDeadline > 0 && call.Deadline > 0 {
				detail += " within " + call.Deadline.String()
			}
		default:
		}
		say(string(c.Kind), strings.Join(c.Minions, " "), detail, string(c.Outcome), string(c.Status), c.Reason)
	}
	orders := map[string][]string{"ping": fx.Ping}
	for _, p := range fx.Probes {
		verbs := map[Probe]string{{}: "probe", {Withdraw: true}: "withdraw", {Withdraw: true, Kill: true}: "kill"}
		verb := verbs[Probe{Withdraw: p.Withdraw, Kill: p.Kill}]
		orders[verb] = append(orders[verb], p.Minion)
	}
	for _, verb := range []string{"ping", "probe", "withdraw", "kill"} {
		if len(orders[verb]) > 0 {
			say(verb, strings.Join(orders[verb], " "))
		}
	}
}
