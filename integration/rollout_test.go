package integration

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/brine/brine/bus"
)

// A rollout is a batch over a whole fleet that a test disturbs, with a CLI attached throughout.
type rollout struct {
	*fleet
	run    *process
	window int
}

// beginRollout starts a batch of marked commands. Its gather timeout is far
// shorter than any outage, so that one which counted as silence would show.
func (f *fleet) beginRollout(window int, body string, flags ...string) rollout {
	args := append([]string{
		"run", "--out", "raw", "-b", strconv.Itoa(window),
		"-t", "1", "--gather-job-timeout", "4", "--ping-timeout", "80",
	}, flags...)
	return rollout{f, f.brine(append(args, "*", "cmd.run", f.marked(body))...), window}
}

// startRollout returns once the first minion has returned and the window is full again, of commands that are held.
func (f *fleet) startRollout(window int, flags ...string) rollout {
	f.t.Helper()
	f.release("m001")
	r := f.beginRollout(window, f.held(), flags...)
	f.awaitMarks(window+1, 1)
	return r
}

// finish releases the commands, and checks the promises: every minion ran once
// within the window, and the CLI showed each return and one done, as the journal has them.
func (r rollout) finish() {
	t := r.t
	t.Helper()
	r.release("all")
	ids := slices.Sorted(maps.Keys(r.minions))
	var shown bus.Record
	var tags []string
	for line := range strings.Lines(r.run.expect(0)) {
		event := parse[bus.Event](t, line)
		_, err := shown.Apply(event)
		must(t, err)
		if _, topic := event.Job(); topic == bus.TopicReturn || topic == bus.TopicDone {
			tags = append(tags, event.Tag[strings.LastIndex(event.Tag, "/")+1:])
		}
	}
	slices.Sort(tags[:len(tags)-1])
	if !slices.Equal(tags, append(slices.Clone(ids), "done")) {
		t.Errorf("the CLI showed these returns and ends: %v", tags)
	}
	expectReturns(t, &shown)
	stored, err := r.client.Job(t.Context(), shown.JID)
	must(t, err)
	expectReturns(t, stored)
	r.expectRanOnce(r.window, ids...)
}

// expectOrder checks that no minion was dispatched before one with a lower id.
func expectOrder(t testing.TB, record *bus.Record) {
	t.Helper()
	ids := slices.Sorted(maps.Keys(record.Minions))
	byStart := func(a, b string) int { return record.Minions[a].Started.Compare(record.Minions[b].Started.Time) }
	if !slices.IsSortedFunc(ids, byStart) {
		t.Error("the minions were dispatched out of order")
	}
}
