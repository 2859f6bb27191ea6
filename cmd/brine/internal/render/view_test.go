package render

import (
	"testing"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/bus/client"
)

// An event is a topic and its data in JSON.
type event struct{ topic, data string }

// watch shows a job's events, and returns what was printed. One file takes both stdout and stderr, to keep their order.
func watch(t *testing.T, opts Options, events []event) string {
	t.Helper()
	out := tempFile(t)
	view := NewView(out, out, opts)
	record := &bus.Record{}
	for _, e := range events {
		update := client.Update{Event: bus.Event{Tag: "brine/job/1/" + e.topic, Data: []byte(e.data)}, Record: record}
		var err error
		update.Minions, err = record.Apply(update.Event)
		must(t, err)
		must(t, view.Update(update))
	}
	must(t, view.Close(record))
	return readFile(t, out.Name())
}

func TestViewTellsEachTurnOfAJob(t *testing.T) {
	events := []event{
		{"new", `{"jid": "1", "minions": ["a", "b", "c", "d"], "notices": ["d has no grains"]}`},
		{"waiting", `{"status": "waiting", "reason": "waiting for lock db", "held_by": [{"jid": "0", "user": "bob"}]}`},
		{"priority", `{"priority": -1, "reason": "set by ann"}`},
		{"start", `{"available_minions": ["a", "b", "c"], "down_minions": ["d"], ` +
			`"window": 2, "counts": {"pending": 4}}`},
		{"outcome", `{"minions": ["a", "b"], "outcome": "running"}`},
		{"call/a", `{"id": "a", "fun": "test.ping", "outcome": "ok", "return": true}`},
		{"ret/a", `{"id": "a", "outcome": "ok", "return": true}`},
		{"paused", `{"status": "paused", "reason": "paused by ann"}`},
		{"resized", `{"window": 3}`},
		{"notice", `{"text": "a new leader has taken over"}`},
		{"probe", `{"asked": ["b"], "missed": {"b": 2}, "limit": 4}`},
		{"canceling", `{"status": "canceling", "reason": "canceled by ann"}`},
		{"canceling", `{"status": "canceling", "reason": "killed by ann"}`},
		{"outcome", `{"minions": ["b"], "outcome": "timedout"}`},
		{"stopping", `{"status": "canceling", "reason": "not told, as nothing runs"}`},
		{"ret/b", `{"id": "b", "late": true, "retcode": 3, "return": "sorry"}`},
		{"outcome", `{"minions": ["c"], "outcome": "skipped"}`},
		{"outcome", `{"minions": ["d"], "outcome": "down"}`},
		{"done", `{"status": "canceled", "reason": "killed by ann: 1 down", "counts": {"ok": 1}}`},
	}
	expectGolden(t, "view", watch(t, Options{Format: "nested"}, events))
	expectGolden(t, "view-verbose", watch(t, Options{Format: "txt", Static: true, Verbose: true}, events))
}

func TestStreamedOutputIsCleanedAndNotRepeated(t *testing.T) {
	got := watch(t, Options{Format: "nested"}, []event{
		{"new", `{"jid": "1", "minions": ["a", "b"], "counts": {"pending": 2}}`},
		{"output/a", `{"id": "a", "from": 0, "to": 4, "text": "one\n"}`},
		{"output/a", `{"id": "a", "from": 0, "to": 9, "text": "one\n\u001b[2J\n"}`},
		{"output/a", `{"id": "a", "from": 0, "to": 5, "text": "warn\n", "stderr": true}`},
		{"output/b", `{"id": "b", "from": 5, "to": 9, "text": "end\n"}`},
		{"ret/a", `{"id": "a", "outcome": "ok", "return": "one\n\u001b[2J"}`},
		{"ret/b", `{"id": "b", "outcome": "ok", "return": "lost\nend", "cut": [{}]}`},
	})
	expectGolden(t, "view-streamed", got)
}

func TestStreamedLinesAreShownWhole(t *testing.T) {
	got := watch(t, Options{Format: "txt"}, []event{
		{"new", `{"jid": "1", "minions": ["a"], "counts": {"pending": 1}}`},
		{"output/a", `{"id": "a", "from": 0, "to": 3, "text": "..."}`},
		{"output/a", `{"id": "a", "from": 0, "to": 4, "text": "slow", "stderr": true}`},
		{"output/a", `{"id": "a", "from": 3, "to": 12, "text": " done\nbye"}`},
		{"ret/a", `{"id": "a", "outcome": "ok", "return": "... done\nbye"}`},
	})
	if want := "a: ... done\na: bye\na: slow\n"; got != want {
		t.Errorf("it shows %q, and not %q", got, want)
	}
}
