package core

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
)

// pinging returns a bench whose batch has begun its ping.
func pinging(t *testing.T, fun string, ids ...string) *bench {
	t.Helper()
	return newBench(t, roomy(), batchOf(batch.Spec{Call: batch.Call{Fun: fun}}, ids...))
}

func (b *bench) answerPing(ids ...string) { b.hear(bus.KindPing, bus.Report{}, ids...) }

func (b *bench) answerProbe(ids ...string) {
	b.hear(bus.KindProbe, bus.Report{State: bus.StateRunning}, ids...)
}

// unstored takes the events that have no seq, each as its topic and what matters of its data.
func (b *bench) unstored() string {
	b.t.Helper()
	var lines []string
	seen := map[string]bool{}
	for _, event := range b.events {
		var probe bus.ProbeData
		if event.Owner != "ann" || seen[event.ID] || len(event.Truncated) > 0 || bus.Decode(event.Data, &probe) != nil {
			b.t.Fatalf("got %.200v", event)
		}
		seen[event.ID] = true
		if _, topic := event.Job(); topic == bus.TopicProbe {
			lines = append(lines, fmt.Sprint("answered", probe.Answered, " asked", probe.Asked, " ", probe.Missed))
		} else if event.Seq == 0 {
			lines = append(lines, event.ID[len(b.jid)+1:])
		}
	}
	b.events = nil
	return strings.Join(lines, "\n")
}

func (b *bench) expect(want ...string) {
	b.t.Helper()
	if got := b.unstored(); got != strings.Join(want, "\n") {
		b.t.Errorf("got\n%.500s\nwant\n%s", got, strings.Join(want, "\n"))
	}
}

func TestEachAnswerToAPingOrAProbeIsShownOnce(t *testing.T) {
	b := pinging(t, "cmd.run", "a", "b")
	b.answerPing("a", "a", "stranger", "b", "b")
	b.expect("new", "ret/a", "ret/b")

	b.wait(5 * time.Second)
	b.answerProbe("a", "a")
	b.expect("answered[] asked[a b] map[]", "answered[a] asked[] map[]")
	b.wait(7500 * time.Millisecond)
	b.expect("answered[] asked[b] map[b:1]", "answered[] asked[a b] map[b:2]", "answered[] asked[a b] map[a:1 b:3]")
	b.answerProbe("b")
	b.expect("answered[b] asked[] map[]")
}

func TestALateAnswerToThePingIsShown(t *testing.T) {
	b := pinging(t, "cmd.run", "a", "late")
	b.answerPing("a")
	b.wait(11 * time.Second)
	b.answerPing("late", "late")
	b.expect("new", "ret/a", "ret/late")
}

func TestARebootMissesNoProbes(t *testing.T) {
	b := pinging(t, batch.Reboot, "a")
	b.answerPing("a")
	b.wait(time.Minute)
	if got := b.unstored(); !strings.Contains(got, "asked[a] map[]") || strings.Contains(got, "a:") {
		t.Errorf("got\n%s", got)
	}
}

func TestALargeBatchHasFewEventsOfPingsAndProbes(t *testing.T) {
	var ids []string
	for i := range 1001 {
		ids = append(ids, fmt.Sprint("m", i))
	}
	b := pinging(t, "cmd.run", ids...)
	b.answerPing(ids...)
	b.expect("new")
	b.wait(5 * time.Second)
	if got := b.unstored(); strings.Count(got, "asked") != 3 || strings.Count(got, "m")-3 != len(ids) {
		t.Errorf("got %.500s", got)
	}
}
