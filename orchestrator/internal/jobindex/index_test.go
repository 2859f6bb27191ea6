package jobindex

import (
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
)

func summary(jid, argument string) bus.Record {
	spec := batch.Spec{Target: batch.Target{"web*"}, Call: batch.Call{Fun: "cmd.run", Arg: []any{argument}}}
	return bus.Record{JID: jid, Status: batch.StatusSuccess, User: "ann", Spec: spec}
}

func TestSearchTakesTheJIDForTheFirstLine(t *testing.T) {
	const jid = "2027"
	traits := Traits{Text: "ab\n7\ncd"}
	whole := jid + "\n" + traits.Text
	searches := []string{"x", "2\n", "7\nb", "7ab", "027\nab\n7\ncde"}
	for i := range len(whole) {
		for j := i; j <= len(whole); j++ {
			searches = append(searches, whole[i:j])
		}
	}
	for _, search := range searches {
		if got := traits.Contains(jid, search); got != strings.Contains(whole, search) {
			t.Errorf("a search for %q finds it: %t", search, got)
		}
	}
}

func TestNamesKeepTheirList(t *testing.T) {
	for _, want := range [][]string{nil, {""}, {"a"}, {"a\nb", "", "ÿ"}} {
		var got []string
		namesOf(want).Any(func(name string) bool {
			got = append(got, name)
			return false
		})
		if !slices.Equal(got, want) {
			t.Errorf("%q has become %q", want, got)
		}
	}
}

func TestEqualJobsShareRoomUntilTheLastIsDropped(t *testing.T) {
	x := New()
	for _, jid := range []string{"1", "2", "2"} {
		x.AddSummary(summary(jid, "true"))
		x.AddTargets(jid, []string{"web1"})
	}
	x.Drop("1")
	x.Drop("1")
	if traits, targets := x.Find("2"); traits == nil || targets == nil || len(x.traits.values) != 1 {
		t.Fatalf("the other job has %v and %v", traits, targets)
	}
	x.Drop("2")
	if len(x.jobs) > 0 || x.traits.room != poolBytes || x.targets.room != poolBytes {
		t.Errorf("%d jobs are left, with room for %d and %d bytes", len(x.jobs), x.traits.room, x.targets.room)
	}
}

func TestWhatHasNoRoomIsLeftOut(t *testing.T) {
	x := New()
	x.AddSummary(summary("long", strings.Repeat("x", maxTraits)))
	x.targets.room = valueOverhead
	x.AddTargets("long", []string{"web1"})
	x.traits.room = valueOverhead
	x.AddSummary(summary("late", "true"))
	if len(x.jobs) > 0 || !x.IsFull() {
		t.Errorf("the index has %v", x.jobs)
	}
}

// BenchmarkMemory has jobs of which no two share a text or a target.
func BenchmarkMemory(b *testing.B) {
	const jobs = 40_000
	heap := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc)
	}
	before := heap()
	x := New()
	for i := range jobs {
		jid := fmt.Sprintf("%020d", i)
		x.AddSummary(summary(jid, fmt.Sprint("systemctl restart app-", i)))
		x.AddTargets(jid, []string{fmt.Sprint("web", i)})
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric((heap()-before)/jobs, "B/job")
	runtime.KeepAlive(x)
}
