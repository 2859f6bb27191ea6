package integration

import (
	"fmt"
	"strings"
	"testing"
)

func (p *process) awaitOutput(text string) {
	p.t.Helper()
	what := fmt.Sprintf("%.80v prints %q", p.cmd.Args, text)
	eventually(p.t, what, func() bool { return strings.Contains(p.stdout.String(), text) })
}

func TestOutputIsShownAsItIsWrittenAndOnlyOnce(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "a")
	f.write("marks", "")
	tick := `n=0; until [ -e go-all ]; do [ -e marks ] || exit; n=$((n+1)); echo "line $n"; sleep 0.05; done; ` +
		`printf 'last\033'`
	run := f.brine("run", "--stream", "a", "cmd.run", tick)
	run.awaitOutput("a: line 2\n")
	watch := f.brine("jobs", "watch", f.jids()[0])
	watch.awaitOutput("a: line ")
	f.release("all")
	if out := run.expect(0); strings.Count(out, "line 1\n") != 1 || !strings.HasSuffix(out, "a: last\\u001b\n") {
		t.Errorf("run printed:\n%s", out)
	}
	// It missed the start, so it says so, and shows the whole result.
	if out := watch.expect(0); !strings.Contains(out, "left out") || !strings.Contains(out, "    line 1\n") {
		t.Errorf("watch printed:\n%s", out)
	}
}

func TestFloodIsThinnedAndMarked(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "a")
	run := f.brine("run", "--stream", "--out", "json", "a", "cmd.run", "seq 1000000")
	returned := parse[map[string]string](t, run.expect(0))["a"]
	shown := run.stderr.String()
	if strings.Count(returned, "\n") != 999_999 || strings.Count(shown, "\n") > 500_000 ||
		!strings.Contains(shown, "left out") || !strings.Contains(shown, "a: 1000000\n") {
		t.Errorf("it returned %d bytes, and showed %d, ending %q",
			len(returned), len(shown), shown[max(len(shown)-200, 0):])
	}
}

func TestOutputPastTheLimitIsMarked(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	f.startMinion("a", "--config", f.write("minion.yaml", "max_output: 1000"))
	f.awaitUp("a")
	out := f.brine("run", "--stream", "a", "cmd.run", "yes | head -c 5000").expect(0)
	if !strings.Contains(out, "a: [4000 bytes of output are left out here]") {
		t.Errorf("run printed:\n%s", out)
	}
}
