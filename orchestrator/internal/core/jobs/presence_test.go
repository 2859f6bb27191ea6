package jobs

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/core/effects"
)

// watched is a board with one batch, whose ping has begun.
type watched struct {
	*Board
	decided effects.Turn
	now     time.Time
	jid     string
}

func watch(fun string, ids ...string) *watched {
	w := &watched{now: time.Unix(1e9, 0)}
	spec := batch.Spec{Call: batch.Call{Fun: fun}}
	plan, _ := spec.Plan(ids, batch.Tuning{}, 1)
	w.Board = New(roomy, allPresent{}, &w.decided)
	w.jid, _ = w.Submit(w.now, RequestOf("", "", nil), Submission{User: "ann", Spec: spec, Plan: plan})
	w.Step(w.now)
	return w
}

func (w *watched) hear(kind bus.Kind, state bus.State, ids ...string) {
	for _, id := range ids {
		report := bus.Report{Agent: "X", Execution: bus.Execution{JID: w.jid}, State: state}
		w.Report(w.now, Report{Minion: id, Kind: kind, Report: report})
	}
	w.Step(w.now)
}

func (w *watched) wait(d time.Duration) {
	for end := w.now.Add(d); w.now.Before(end); {
		w.now = w.now.Add(500 * time.Millisecond)
		w.Step(w.now)
	}
}

// unstored takes the events that have no seq, each as its topic and what matters of its data.
func (w *watched) unstored(t *testing.T) string {
	t.Helper()
	var lines []string
	seen := map[string]bool{}
	for _, event := range w.decided.Events {
		var probe bus.ProbeData
		if event.Owner != "ann" || seen[event.ID] || len(event.Truncated) > 0 || bus.Decode(event.Data, &probe) != nil {
			t.Fatalf("got %.200v", event)
		}
		seen[event.ID] = true
		if _, topic := event.Job(); topic == bus.TopicProbe {
			lines = append(lines, fmt.Sprint("answered", probe.Answered, " asked", probe.Asked, " ", probe.Missed))
		} else if event.Seq == 0 {
			lines = append(lines, event.ID[len(w.jid)+1:])
		}
	}
	w.decided.Events = nil
	return strings.Join(lines, "\n")
}

func (w *watched) expect(t *testing.T, want ...string) {
	t.Helper()
	if got := w.unstored(t); got != strings.Join(want, "\n") {
		t.Errorf("got\n%.500s\nwant\n%s", got, strings.Join(want, "\n"))
	}
}

func TestEachAnswerToAPingOrAProbeIsShownOnce(t *testing.T) {
	w := watch("cmd.run", "a", "b")
	w.hear(bus.KindPing, "", "a", "a", "stranger", "b", "b")
	w.expect(t, "new", "ret/a", "ret/b")

	w.wait(5 * time.Second)
	w.hear(bus.KindProbe, bus.StateRunning, "a", "a")
	w.expect(t, "answered[] asked[a b] map[]", "answered[a] asked[] map[]")
	w.wait(7500 * time.Millisecond)
	w.expect(t, "answered[] asked[b] map[b:1]", "answered[] asked[a b] map[b:2]", "answered[] asked[a b] map[a:1 b:3]")
	w.hear(bus.KindProbe, bus.StateRunning, "b")
	w.expect(t, "answered[b] asked[] map[]")
}

func TestALateAnswerToThePingIsShown(t *testing.T) {
	w := watch("cmd.run", "a", "late")
	w.hear(bus.KindPing, "", "a")
	w.wait(11 * time.Second)
	w.hear(bus.KindPing, "", "late", "late")
	w.expect(t, "new", "ret/a", "ret/late")
}

func TestARebootMissesNoProbes(t *testing.T) {
	w := watch(batch.Reboot, "a")
	w.hear(bus.KindPing, "", "a")
	w.wait(time.Minute)
	if got := w.unstored(t); !strings.Contains(got, "asked[a] map[]") || strings.Contains(got, "a:") {
		t.Errorf("got\n%s", got)
	}
}

func TestALargeBatchHasFewEventsOfPingsAndProbes(t *testing.T) {
	var ids []string
	for i := range maxPingReturns + 1 {
		ids = append(ids, fmt.Sprint("m", i))
	}
	w := watch("cmd.run", ids...)
	w.hear(bus.KindPing, "", ids...)
	w.expect(t, "new")
	w.wait(5 * time.Second)
	if got := w.unstored(t); strings.Count(got, "asked") != 3 || strings.Count(got, "m")-3 != len(ids) {
		t.Errorf("got %.500s", got)
	}
}
