package access

import (
	"testing"
	"time"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/journal"
	"github.com/brine/brine/orchestrator/internal/wire"
)

// timelineOf has a span for each record, until spans are joined. A record's position is its index.
func timelineOf(seconds []int64) (t Timeline) {
	for i, second := range seconds {
		entry := bus.AuditEntry{Time: bus.Time{Time: time.Unix(second, 5e8)}}
		t.Add(journal.Record{Data: wire.Encode(entry), Next: uint64(i + 1)})
		t.Spans[len(t.Spans)-1].Bytes = spanBytes
	}
	return t
}

func TestTimelineSkipsNearlyAllThatIsOlderAndNothingElse(t *testing.T) {
	seconds := make([]int64, 5000)
	for i := range seconds {
		seconds[i] = int64(i)
	}
	timeline := timelineOf(seconds)
	if len(timeline.Spans) > maxSpans {
		t.Errorf("it has %d spans", len(timeline.Spans))
	}
	for first := range uint64(len(seconds)) {
		got := timeline.Skip(0, time.Unix(seconds[first], 1))
		if wanted := uint64(len(seconds)) - first; got > first || first-got > wanted/10 {
			t.Fatalf("a reader of the entries from %d on starts at %d", first, got)
		}
	}
}

func TestTimelineSkipsNothingThatItIsUnsureOf(t *testing.T) {
	expect := func(what string, timeline Timeline, from, want uint64) {
		t.Helper()
		if got := timeline.Skip(from, time.Unix(50, 0)); got != want {
			t.Errorf("%s: a reader starts at %d, want %d", what, got, want)
		}
	}
	wentBack := timelineOf([]int64{1, 90, 2, 3, 91})
	expect("a clock went back", wentBack, 0, 1)
	expect("a later page", wentBack, 2, 4)
	expect("past the end", wentBack, 9, 9)
	wentBack.From = 1
	expect("before the start", wentBack, 0, 0)
	damaged := timelineOf([]int64{1})
	damaged.Add(journal.Record{Data: []byte("{"), Next: 2})
	expect("a damaged record", damaged, 0, 1)
}
