package render

import (
	"strings"
	"testing"

	"github.com/brine/brine/bus"
)

func TestWhyKeepsTextAsText(t *testing.T) {
	var out strings.Builder
	err := Why(&out, bus.Why{Summary: "A correlation.", Findings: []bus.Finding{
		{Text: "a\x1b[2J\nb", P: 1e-9, Exclude: "G@x:'$(id)", Alike: []string{"have y\r1"}, MoreAlike: 2},
		{Text: "c", P: 0.04},
	}})
	want := `a\u001b[2J\nb (p < 0.001).
  The same minions have y\u000d1.
  They share 2 more traits.
  To leave them out of a run or a retry: --exclude 'G@x:'\''$(id)'
c (p = 0.040).
  No target names just those, and they are too many to list.
A correlation.
`
	if err != nil || out.String() != want {
		t.Errorf("got %v and\n%s", err, &out)
	}
}
