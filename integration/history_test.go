package integration

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/brine/brine/bus"
)

// The answers come from the loop, from the index, and from the journal with what each filter has taught the index.
func TestFiltersFindTheSameJobsWhereverTheyLook(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "web1", "db1")
	f.addUser("ann", "--allow", "web*:test.*")
	ping := f.run("*", "test.ping").record(0).JID
	anns := strings.TrimSpace(f.as("ann", "run", "--async", "web1", "test.echo", "Hello").expect(0))
	long := f.run("db1", "test.echo", strings.Repeat("x", 20<<10)+"needle").record(0).JID
	canceled := strings.TrimSpace(f.brine("run", "--async", "--not-before", "1h", "db1", "cmd.run", "true").expect(0))
	f.brine("jobs", "cancel", canceled).expect(0)
	expectAll := func(when string) {
		for _, c := range []struct {
			flags string
			want  []string
		}{
			{"--status canceled", []string{canceled}},
			{"--user a?n", []string{anns}},
			{"--fun test.e*", []string{long, anns}},
			{"--minion web*", []string{anns, ping}},
			{"--minion db1 --fun test.* --limit 1", []string{long}},
			{"--search hELLO", []string{anns}},
			{"--search needle", []string{long}},
			{"--search " + ping, []string{ping}},
			{"--search absent", nil},
			{"--profile ann.yaml", []string{anns}},
		} {
			output := f.brine(strings.Fields("jobs list --out json " + c.flags)...).expect(0)
			var got []string
			for _, job := range parse[[]bus.Record](t, output) {
				got = append(got, job.JID)
			}
			if !slices.Equal(got, c.want) {
				t.Errorf("%s, %s finds %v, want %v", when, c.flags, got, c.want)
			}
		}
	}
	expectAll("at first")
	time.Sleep(1500 * time.Millisecond) // Nothing shows that a job has closed, a second after its end.
	expectAll("once they have closed")
	f.master.kill()
	f.startMaster()
	expectAll("after a restart")
}
