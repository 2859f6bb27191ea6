package integration

import (
	"fmt"
	"os"
	"slices"
	"strings"
)

// marked wraps shell text so that it appends a line to one file when it starts
// and when it ends. The order of the lines is the truth about what ran when.
func (f *fleet) marked(body string) string {
	return fmt.Sprintf(`echo "start $BRINE_MINION_ID" >>%s; %s; `+
		`echo "end $BRINE_MINION_ID" >>%[1]s; echo "by $BRINE_MINION_ID"`, f.path("marks"), body)
}

// held is shell text that waits until the minion, or everyone, is released.
// If the test ends first it exits, and writes nothing into the folder that is being removed.
func (f *fleet) held() string {
	return fmt.Sprintf(`until [ -e "%s/go-$BRINE_MINION_ID" -o -e %[1]s/go-all ]; `+
		`do [ -e %[1]s/marks ] || exit; sleep 0.05; done`, f.dir)
}

func (f *fleet) release(ids ...string) {
	for _, id := range ids {
		f.write("go-"+id, "")
	}
}

// marks is what the commands have written so far.
type marks struct {
	started, ended []string
	peak           int // The most that ran at once.
}

func (f *fleet) marks() (m marks) {
	data, _ := os.ReadFile(f.path("marks")) // There may be none yet.
	for line := range strings.Lines(string(data)) {
		if kind, id, _ := strings.Cut(strings.TrimSpace(line), " "); kind == "start" {
			m.started = append(m.started, id)
		} else {
			m.ended = append(m.ended, id)
		}
		m.peak = max(m.peak, len(m.started)-len(m.ended))
	}
	return m
}

func (f *fleet) awaitMarks(started, ended int) {
	f.t.Helper()
	eventually(f.t, fmt.Sprintf("%d commands have started and %d have ended", started, ended), func() bool {
		m := f.marks()
		return len(m.started) >= started && len(m.ended) >= ended
	})
}

// expectRanOnce checks that exactly these minions ran, once each, and never more than window at a time.
func (f *fleet) expectRanOnce(window int, ids ...string) {
	f.t.Helper()
	m := f.marks()
	if started := slices.Sorted(slices.Values(m.started)); !slices.Equal(started, ids) {
		f.t.Errorf("these started: %v\nwant once each: %v", started, ids)
	}
	if m.peak > window {
		f.t.Errorf("%d ran at once in a window of %d", m.peak, window)
	}
}
