package target

import (
	"encoding/json"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
)

// recording holds what Salt 3006 matched on a fleet of 50, except where a
// case says that Salt's answer is unsafe.
type recording struct {
	Nodegroups map[string]any
	Minions    map[string]map[string]any
	Cases      []struct {
		Type, Expr, Delimiter string
		Matches               []string
		Error                 bool
	}
}

func load(t testing.TB) (rec recording, groups map[string][]string) {
	t.Helper()
	data, err := os.ReadFile("testdata/salt.json")
	if err == nil {
		err = json.Unmarshal(data, &rec)
	}
	if err != nil {
		t.Fatal(err)
	}
	groups = map[string][]string{}
	for name, definition := range rec.Nodegroups {
		words, isList := definition.([]any)
		if !isList {
			words = []any{definition}
		}
		for _, word := range words {
			groups[name] = append(groups[name], word.(string))
		}
	}
	return rec, groups
}

func TestTargetsMeanWhatTheyMeanInSalt(t *testing.T) {
	rec, groups := load(t)
	if len(rec.Cases) != 230 {
		t.Fatalf("read %d cases", len(rec.Cases))
	}
	for _, c := range rec.Cases {
		target, err := Parse(c.Expr, Options{c.Type, c.Delimiter, groups})
		// This case matches nobody in Salt, and is plainly a mistake.
		if want := c.Error || c.Expr == "L@web0*"; want != (err != nil) {
			t.Errorf("%s %q: error %v, want one: %t", c.Type, c.Expr, err, want)
		}
		if err != nil {
			continue
		}
		var got []string
		for _, id := range slices.Sorted(maps.Keys(rec.Minions)) {
			if v, err := target.Match(id, rec.Minions[id]); err != nil {
				t.Fatal(err)
			} else if v == Yes {
				got = append(got, id)
			}
		}
		if !slices.Equal(got, c.Matches) {
			t.Errorf("%s %q matches %v, want %v", c.Type, c.Expr, got, c.Matches)
		}
	}
}

func TestUnknownGrainsMatchNeitherWay(t *testing.T) {
	for expr, want := range map[string]Verdict{
		"G@os:Debian": Unknown, "not G@os:Debian": Unknown, "not P@os:D": Unknown, "not S@10.0.0.0/8": Unknown,
		"G@os:Debian or not G@os:Debian": Unknown, "web* and G@os:Debian": Unknown,
		"G@os:Debian or web1": Yes, "G@os:Debian and db*": No, "not ( G@os:Debian and db* )": Yes,
	} {
		target, err := Parse(expr, Options{Type: "compound"})
		if err != nil {
			t.Fatal(err)
		}
		if got, err := target.Match("web1", nil); got != want || err != nil {
			t.Errorf("%q: got %v, %v; want %v", expr, got, err, want)
		}
	}
}

func TestMistakesAreRefusedWithTheRemedy(t *testing.T) {
	groups := map[string][]string{"a": {"N@b"}, "b": {"web1 or N@a"}, "webs": {"web*"}}
	for expr, want := range map[string]string{
		"(web1 or web2)":                    "spaces around",
		"not ( G@os:a or G@os:b)":           "spaces around",
		"not web1,web2":                     "a list needs L@",
		"N@a":                               `"a" includes itself`,
		"N@wbes":                            `nearest is "webs"`,
		"S@10.0.1.5/24":                     "10.0.1.0/24",
		"E@a)(b":                            "backslash",
		strings.Repeat("not ", 100) + "a":   "nested more than",
		strings.Repeat("a or ", 3000) + "a": "more than 2000 operands",
	} {
		_, err := Parse(expr, Options{Type: "compound", Nodegroups: groups})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: got %v, want %q", expr, err, want)
		}
	}
}

func TestRunawayRegexIsStopped(t *testing.T) {
	target, err := Parse(`(?=a)(a+)+b`, Options{Type: "pcre"})
	if err != nil {
		t.Fatal(err)
	}
	if _, err := target.Match(strings.Repeat("a", 200), nil); err == nil {
		t.Error("an exponential match ran to its end")
	}
}

func TestIDs(t *testing.T) {
	for id, valid := range map[string]bool{
		"a.b": true, "1001": true, "web-1_x": true, "": false, "*": false, "../x": false, "a~b": false,
		"-a": false, "a b": false, "a>": false, "é": false, strings.Repeat("a", 254): false,
	} {
		if err := CheckID(id); (err == nil) != valid {
			t.Errorf("CheckID(%q) = %v", id, err)
		}
	}
}

// Whatever parses must judge every minion, and as a compound target must be
// the exact opposite of its own negation.
func FuzzParse(f *testing.F) {
	rec, groups := load(f)
	for _, c := range rec.Cases {
		f.Add(slices.Index(types, c.Type), c.Expr)
	}
	f.Fuzz(func(t *testing.T, typ int, expr string) {
		opts := Options{Type: types[max(typ, 0)%len(types)], Nodegroups: groups}
		target, err := Parse(expr, opts)
		if err != nil {
			return
		}
		for _, grains := range []map[string]any{rec.Minions["db01"], nil} {
			v, err := target.Match("db01", grains)
			if err != nil {
				return
			}
			if v == Unknown && grains != nil {
				t.Fatal("undecided although the grains are known")
			}
			if opposite, err := Parse("not ( "+expr+" )", opts); opts.Type == "compound" && err == nil {
				if o, err := opposite.Match("db01", grains); err == nil && o != v.negated() {
					t.Fatalf("it gives %v and its negation %v", v, o)
				}
			}
		}
	})
}
