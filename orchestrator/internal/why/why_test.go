package why

import (
	"fmt"
	"math"
	"math/big"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/brine/brine/batch/target"
	"github.com/brine/brine/bus"
)

type grains = map[string]any

// with adds so many minions that are alike.
func (e *Evidence) with(n int, fate Fate, g grains) *Evidence {
	for range n {
		e.Minions = append(e.Minions, Minion{ID: fmt.Sprint("m", len(e.Minions)), Fate: fate, Grains: g})
	}
	return e
}

func TestAFindingCountsFailuresSuccessesAndThoseToCome(t *testing.T) {
	old, current := grains{"kernel": "5.4", "boot": grains{"loader": "lilo"}}, grains{"kernel": "6.1"}
	e := new(Evidence).with(14, Failure, old).with(1, Failure, current)
	e.with(2, Success, old).with(383, Success, current)
	e.with(212, Pending, old).with(100, Pending, current).with(3, Aside, old).with(1, Aside, nil)
	why := Explain(*e)
	if len(why.Findings) != 1 {
		t.Fatalf("got %+v", why)
	}
	want := bus.Finding{
		Kind: bus.FindingGrain, Grain: "kernel", Value: "5.4", Failures: 14, Successes: 2, Pending: 212,
		P: why.Findings[0].P,
		Text: "14 of 15 failures have kernel 5.4, against 2 of 385 successes, " +
			"and 212 of those still pending are like them",
		Alike:   []string{"have boot:loader lilo", "have the grain boot", "have the grain boot:loader"},
		Exclude: "G@kernel:5.4",
	}
	if !reflect.DeepEqual(why.Findings[0], want) {
		t.Errorf("got %+v", why.Findings[0])
	}
	p := exactP(tally{failures: 15, successes: 385}, tally{failures: 14, successes: 2})
	// So many have kernel 6.1 that it could never stand out, and it is not paid for.
	if why.Guesses != 1 || math.Abs(want.P/p-1) > 1e-9 || !strings.Contains(why.Summary, "correlation") {
		t.Errorf("p is %g, and %g before the correction: %s", want.P, p, why.Summary)
	}
}

func exactP(all, some tally) float64 {
	choose := func(n, k int) *big.Int { return new(big.Int).Binomial(int64(n), int64(k)) }
	ways := new(big.Int)
	for k := some.failures; k <= min(some.tested(), all.failures); k++ {
		ways.Add(ways, new(big.Int).Mul(choose(all.failures, k), choose(all.successes, some.tested()-k)))
	}
	p, _ := new(big.Rat).SetFrac(ways, choose(all.tested(), some.tested())).Float64()
	return p
}

func TestFisherAgreesWithWholeNumbers(t *testing.T) {
	for _, all := range []tally{
		{failures: 4, successes: 4}, {failures: 7, successes: 40}, {failures: 30, successes: 3},
	} {
		test := newFisher(all)
		for failures := range all.failures + 1 {
			for successes := range all.successes + 1 {
				some := tally{failures: failures, successes: successes}
				if test.isRaised(some) && math.Abs(math.Exp(test.logP(some))/exactP(all, some)-1) > 1e-9 {
					t.Errorf("%+v of %+v: got %g, want %g", some, all, math.Exp(test.logP(some)), exactP(all, some))
				}
			}
		}
	}
}

func TestTaronePaysOnlyForTestsThatCouldSucceed(t *testing.T) {
	for want, leastPs := range [][]float64{{0.06, 0.5}, {0.5, 0.04}, {0.001, 0.03, 0.04, 0.9}, {0.01, 0.01, 0.01}} {
		if got := tarone(leastPs); got != want {
			t.Errorf("%v: got %d, want %d", leastPs, got, want)
		}
	}
}

func TestASecondCauseIsFoundAndAShadowIsNot(t *testing.T) {
	e := new(Evidence).with(20, Failure, grains{"kernel": "5.4", "os": "Ubuntu", "disk": "ssd"})
	e.with(20, Success, grains{"kernel": "6.8", "os": "Ubuntu", "disk": "ssd"})
	e.with(200, Success, grains{"kernel": "6.1", "os": "Debian", "disk": "ssd"})
	e.with(6, Failure, grains{"kernel": "6.1", "os": "Debian"})
	var got []string
	for _, f := range Explain(*e).Findings {
		got = append(got, f.Exclude)
	}
	if want := []string{"G@kernel:5.4", "not G@disk:*"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestSitesAndEarlierJobsAreGuesses(t *testing.T) {
	e := new(Evidence).with(8, Failure, grains{"site": "ams"}).with(5, Failure, grains{}).with(50, Success, grains{})
	for i := range 8 {
		e.Minions[i].Site = "ams"
	}
	e.Earlier = []Job{{JID: "1", What: "pkg.install", On: []int{8, 9, 10, 11, 12, 13}}}
	var got []string
	for _, f := range Explain(*e).Findings {
		got = append(got, fmt.Sprint(f.Kind, "|", f.JID, "|", f.Text, "|", f.Exclude, "|", f.Alike))
	}
	want := []string{
		"site||8 of 13 failures are at the site ams, against 0 of 50 successes|G@site:ams|[]",
		"job|1|5 of 13 failures ran job 1 (pkg.install) shortly before, against 1 of 50 successes|" +
			"L@m8,m9,m10,m11,m12,m13|[]",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestWithoutAFindingTheSummarySaysWhy(t *testing.T) {
	a, b := grains{"os": "a"}, grains{"os": "b"}
	mixed := new(Evidence).with(5, Failure, a).with(4, Failure, b).with(9, Success, a).with(9, Success, b)
	for want, e := range map[string]*Evidence{
		"No minion has failed":    new(Evidence).with(9, Success, a).with(2, Pending, b),
		"No minion has succeeded": new(Evidence).with(9, Failure, a).with(2, Pending, b),
		"Only one":                new(Evidence).with(1, Failure, a).with(90, Success, b),
		"could be told":           new(Evidence).with(2, Failure, a).with(2, Success, b),
		"none tells":              mixed,
	} {
		if why := Explain(*e); why.Findings == nil || len(why.Findings) > 0 || !strings.Contains(why.Summary, want) {
			t.Errorf("got %+v, want %q", why, want)
		}
	}
}

func TestExcludeNamesExactlyThoseLikeTheFailures(t *testing.T) {
	const list = "L@m0,m1,m2,m3,m4,m5,m6"
	for _, c := range []struct {
		bad, good grains
		want      string
	}{
		{grains{"os": "Red Hat"}, grains{"os": "Red Hat 9"}, `P@os:Red\x20Hat$`},
		{grains{"os": "debian"}, grains{"os": "Debian"}, `P@os:(?-i)debian$`},
		{grains{"v": "1.*"}, grains{"v": "1.2"}, `P@v:1\.\x2a$`},
		{grains{"v": "a) or (b"}, grains{"v": "a"}, `P@v:a\x29\x20or\x20\x28b$`},
		{grains{"v": "'\x1b\né"}, grains{"v": "'"}, `P@v:\x27\x1b\x0a\x{e9}$`},
		{grains{"v": ""}, grains{"v": "x"}, `P@v:$`},
		{grains{"v": nil}, grains{"v": false}, `G@v:None`},
		{grains{"ip": []any{"::1", "fe80::2"}}, grains{"ip": []any{"::1"}}, `G@ip:fe80::2`},
		{grains{"if": grains{"eth0:1": 9}}, grains{"if": grains{"eth0:1": 8}}, `G=@if=eth0:1=9`},
		{grains{"d": []any{grains{"t": "hdd"}}}, grains{"d": []any{grains{"t": "ssd"}}}, `G@d:t:hdd`},
		{grains{"my key": "a"}, grains{"my key": "b"}, list},
		{grains{"v": strings.Repeat("a", 5000)}, grains{"v": "a"}, list},
		{grains{"v": []any{}}, grains{}, list},
	} {
		e := new(Evidence).with(5, Failure, c.bad).with(1, Pending, c.bad).with(1, Aside, c.bad)
		e.with(20, Success, c.good)
		f := Explain(*e).Findings[0]
		if f.Exclude != c.want || strings.ContainsAny(f.Text, "\x1b\n") || len(f.Text) > 300 {
			t.Errorf("%.80v: got %.200q and %s, want %s", c.bad, f.Text, f.Exclude, c.want)
		}
		exclude, err := target.Parse(f.Exclude, target.Options{Type: "compound"})
		if err != nil {
			t.Fatal(err)
		}
		for _, m := range e.Minions {
			if verdict, _ := exclude.Match(m.ID, m.Grains); (verdict == target.Yes) != (m.Fate != Success) {
				t.Errorf("%s misjudges %s", f.Exclude, m.ID)
			}
		}
	}
}

func TestExcludeSuitsTheJobsDelimiterAndIsBounded(t *testing.T) {
	e := new(Evidence).with(5, Failure, grains{"os": "a"}).with(20, Success, grains{"os": "b"})
	e.Delimiter = "|"
	if got := Explain(*e).Findings[0].Exclude; got != "G:@os:a" {
		t.Errorf("got %s", got)
	}
	e = new(Evidence).with(12000, Failure, grains{"my key": "a"}).with(20, Success, grains{"my key": "b"})
	if got := Explain(*e).Findings[0].Exclude; got != "" {
		t.Errorf("got a target of %d bytes", len(got))
	}
}

func TestAGrainThatIsTooLargeIsLeftOutForAll(t *testing.T) {
	huge := make([]any, maxItems/5)
	e := new(Evidence).with(5, Failure, grains{"os": "a", "huge": huge}).with(20, Success, grains{"os": "b"})
	why := Explain(*e)
	told := len(why.Notices) == 1 && strings.HasSuffix(why.Notices[0], "largest grains: huge")
	if !told || why.Findings[0].Grain != "os" || why.Findings[0].Alike != nil {
		t.Errorf("got %+v", why)
	}
}
