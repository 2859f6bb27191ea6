package integration

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
)

func TestOutputOfAnySizeArrivesOrIsCutAndMarked(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "a")
	const limit = 16 << 20
	// Around each size at which a return travels differently. Quotes add two bytes.
	sizes := []int{
		bus.MaxInlineReturn - 2, bus.MaxInlineReturn - 1,
		bus.ChunkSize - 2, bus.ChunkSize - 1, 2*bus.ChunkSize - 2, limit + 5,
	}
	for _, size := range sizes {
		record := f.run("a", "cmd.run", fmt.Sprintf(`head -c %d /dev/zero | tr '\0' '<'`, size)).record(0)
		want := strings.Repeat("<", min(size, limit))
		if size > limit {
			want += "\n[output cut after 16777216 bytes; 5 more were dropped]"
		}
		if got := parse[string](t, string(record.Minions["a"].Return)); got != want {
			t.Errorf("of %d bytes came %d, ending %q", size, len(got), got[max(len(got)-80, 0):])
		}
	}
}

// It runs alone, since its requests are large and nothing repeats one that outlasts its time.
func TestJobsShowLeavesOutMinionsOnlyIfTheyDoNotFit(t *testing.T) {
	f := newFleet(t, "a", "b", "c", "d") // A return over a chunk is left out by itself, so it takes several.
	nc := f.connectAsAdmin()
	for _, c := range []struct {
		name             string
		argument, output int
		want             string
	}{
		{"they fit", 0, 190 << 10, "4 ok, 4 shown, [] left out"},
		{"the returns are too large", 0, 250 << 10, "4 ok, 0 shown, [minions] left out"},
		{"they fit only without the spec", 50 << 10, 190 << 10, "4 ok, 0 shown, [minions] left out"},
	} {
		command := fmt.Sprintf(`head -c %d /dev/zero | tr '\0' x # %s`, c.output, strings.Repeat("x", c.argument))
		jid := f.run("*", "cmd.run", command).record(0).JID
		shown := parse[bus.Record](t, request(t, nc, bus.VerbJobShow, `{"jid": "`+jid+`"}`))
		got := fmt.Sprintf("%v, %d shown, %v left out", shown.Counts, len(shown.Minions), shown.Truncated)
		if got != c.want {
			t.Errorf("when %s: %s, want %s", c.name, got, c.want)
		}
	}
}

// It runs alone. Each of its requests takes seconds of a core under the race detector, and a master gives a request
// only twelve.
func TestTargetListLargerThanAMessage(t *testing.T) {
	f := emptyFleet(t)
	var ids []string
	for i := range 12_000 {
		ids = append(ids, fmt.Sprintf("%s-%d", strings.Repeat("x", 100), i))
	}
	config, err := json.Marshal(map[string]map[string][]string{"nodegroups": {"many": append(ids, "a")}})
	must(t, err)
	f.startMaster("--auto-accept", "--config", f.write("master.json", string(config)))
	f.startMinions("a")
	record := f.run("-N", "many", "test.ping").record(3)
	expectCounts(t, record, "1 ok, 12000 down")

	f.master.kill()
	f.startMaster()
	expectCounts(t, f.brine("jobs", "show", record.JID, "--out", "json").record(0), "1 ok, 12000 down")
	reply := request(t, f.connectAsAdmin(), bus.VerbJobShow, `{"jid": "`+record.JID+`"}`)
	if shown := parse[bus.Record](t, reply); fmt.Sprint(shown.Truncated, shown.Counts) != "[minions] 1 ok, 12000 down" {
		t.Errorf("jobs.show gave %.1000s", reply)
	}
}

func TestLargestRequestIsRunListedAndShown(t *testing.T) {
	t.Parallel()
	f := emptyFleet(t)
	f.startMaster("--auto-accept", "--log-level", "debug")
	f.startMinions("a")
	spec := batch.Spec{
		Target:    batch.Target{"a"},
		Call:      batch.Call{Fun: "test.echo", Arg: []any{""}},
		RequestID: "large",
	}
	empty, err := bus.Encode(spec)
	must(t, err)
	text := strings.Repeat("x", bus.MaxRequest-len(empty))
	spec.Arg[0] = text
	job, err := f.client.Submit(t.Context(), spec)
	must(t, err)
	record, err := f.client.Watch(t.Context(), job.JID, nil)
	must(t, err)
	if len(record.Minions["a"].Return) != len(text)+2 || record.Spec.Arg[0] != text {
		t.Errorf("it returned %d bytes of %d", len(record.Minions["a"].Return), len(text))
	}
	f.master.awaitLog("job closed")
	if jobs, err := f.client.Jobs(t.Context(), 0); err != nil || jobs[0].Spec.Arg[0] != text {
		t.Errorf("the list failed: %v", err)
	}
}
