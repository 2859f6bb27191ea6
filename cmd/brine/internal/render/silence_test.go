package render

import (
	"strings"
	"testing"

	"github.com/brine/brine/bus"
)

func TestTheSilentAreShownUntilTheyAnswer(t *testing.T) {
	var s silence
	all := []string{"a", "b", "c"}
	for _, step := range []struct {
		probe      bus.ProbeData
		news, live string
	}{
		{bus.ProbeData{Asked: all}, "", ""},
		{bus.ProbeData{Asked: all, Missed: map[string]int{"a": 1}}, "", "Silent, probes missed: a (1/4)"},
		{
			bus.ProbeData{Asked: all, Missed: map[string]int{"a": 2, "b": 1, "c": 3}},
			"a: silent, missed 2 of 4 probes|c: silent, missed 3 of 4 probes",
			"Silent, probes missed: c (3/4) a (2/4) b (1/4)",
		},
		{bus.ProbeData{Answered: []string{"b", "c"}}, "c: answering again", "Silent, probes missed: a (2/4)"},
		{bus.ProbeData{Asked: []string{"a"}}, "", ""}, // A new leader counts afresh.
	} {
		step.probe.Limit = 4
		news := strings.Join(s.update(step.probe), "|")
		live := strings.Join(s.lines(80), "|")
		if news != step.news || live != step.live {
			t.Errorf("%+v: got %q and %q, want %q and %q", step.probe, news, live, step.news, step.live)
		}
	}
}
