package target

import (
	"slices"
	"strings"
	"testing"
)

func expectRefusal(t *testing.T, expr string, opts Options, want string) {
	t.Helper()
	if _, err := Parse(expr, opts); err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("%s %.60q: got %v, want %q", opts.Type, expr, err, want)
	}
}

func mustParse(t *testing.T, expr string, opts Options) *Target {
	t.Helper()
	target, err := Parse(expr, opts)
	if err != nil {
		t.Fatal(err)
	}
	return target
}

func TestRangeListsItsIDsInOrder(t *testing.T) {
	for expr, want := range map[string]string{
		"n[10-12]":              "n10 n11 n12",
		"n[8-11]":               "n8 n9 n10 n11",
		"n[08-10]":              "n08 n09 n10",
		"n[098-100,7]":          "n098 n099 n100 n7",
		"web[01-02,25],db[1-2]": "web01 web02 web25 db1 db2",
		"r[1-2]n[1,3].example":  "r1n1.example r1n3.example r2n1.example r2n3.example",
		"lb n[2,1-2], n1,":      "lb n2 n1",
		"[1-2][0-0]":            "10 20",
	} {
		got := mustParse(t, expr, Options{Type: "range"}).Listed()
		if !slices.Equal(got, strings.Fields(want)) {
			t.Errorf("%q lists %v, want %s", expr, got, want)
		}
	}
}

func TestRangeIsAnOperand(t *testing.T) {
	target := mustParse(t, "R@n[10-16],db1 and not R@n[12,14]", Options{Type: "compound"})
	for id, want := range map[string]Verdict{
		"n10":  Yes,
		"n16":  Yes,
		"db1":  Yes,
		"n12":  No,
		"n1":   No,
		"n6":   No,
		"n010": No,
	} {
		if got, err := target.Match(id, nil); got != want || err != nil {
			t.Errorf("%s: got %v, %v; want %v", id, got, err, want)
		}
	}
}

func TestMalformedRangeIsRefused(t *testing.T) {
	for expr, want := range map[string]string{
		"n[1-3":                     "do not pair up",
		"n1-3]":                     "do not pair up",
		"n[[1-3]]":                  "not a number",
		"n[]":                       "not a number",
		"n[1,]":                     "not a number",
		"n[a-c]":                    "not a number",
		"n[1-2-3]":                  "not a number",
		"n[+1]":                     "not a number",
		"n[1-99999999999999999999]": "not a number",
		"n[3-1]":                    "counts down",
		"n[1-3]*":                   "takes no patterns",
		",":                         "empty",
	} {
		expectRefusal(t, expr, Options{Type: "range"}, want)
	}
}

func TestRangesAreBoundedTogether(t *testing.T) {
	if ids := mustParse(t, "n[1-100000]", Options{Type: "range"}).Listed(); len(ids) != maxRangeIDs {
		t.Errorf("the largest range lists %d ids", len(ids))
	}
	for _, expr := range []string{
		"R@n[0-100000]",
		"R@n[0-9223372036854775807]",
		"R@n" + strings.Repeat("[0-9]", 64),
		"R@a[1-60000] or R@b[1-60000]",
		"N@half or N@half",
		"R@" + strings.Repeat("n", 200) + "[1-50000]",
	} {
		opts := Options{Type: "compound", Nodegroups: map[string][]string{"half": {"R@n[1-60000]"}}}
		expectRefusal(t, expr, opts, "more than 100000 ids or 8 MiB")
	}
}

func TestPatternThatIsPlainlyARangeIsRefused(t *testing.T) {
	groups := map[string][]string{"nodes": {"n[10-16]"}}
	for _, c := range [][2]string{
		{"glob", "n[10-16]"}, {"glob", "n[01-05]*"}, {"glob", "n[1-10]"}, {"glob", "n[10,12]"}, {"glob", "n[!10-16]"},
		{"glob", "n[01:05]"}, {"glob", "n[1..5]"}, {"glob", "r[1-2]n[10-16]"},
		{"compound", "db* or n[10-16,20]"}, {"grain", "rack:r[10-16]"}, {"compound", "not G@rack:[10-16]"},
		{"nodegroup", "nodes"},
	} {
		expectRefusal(t, c[1], Options{Type: c[0], Nodegroups: groups}, "is a range")
	}
	expectRefusal(t, "n[1-3]", Options{Type: "list"}, "a range needs -R")

	for _, class := range []string{"n[1-3]", "n[135]", "n[0-35-9]", "n[13-5]", "n1[0-6]", "n[!1-3]", "n[a-f0-9]"} {
		mustParse(t, class, Options{})
	}
}

func TestStoredGlobKeepsItsMeaning(t *testing.T) {
	target, err := ParseStored("n[10-16]", Options{})
	if err != nil {
		t.Fatal(err)
	}
	for id, want := range map[string]Verdict{"n6": Yes, "n12": No} {
		if got, _ := target.Match(id, nil); got != want {
			t.Errorf("%s: got %v, want %v", id, got, want)
		}
	}
}

// A range that parses stands for a bounded number of distinct, valid ids, and matches each of them.
func FuzzRange(f *testing.F) {
	for _, seed := range []string{
		"web[01-20,25],db[1-3]",
		"r[1-2]n[008-11] x",
		"n[1-",
		"]n[",
		"[0-9][0-9]",
		"a\u2003b\xff",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, expr string) {
		target, err := Parse(expr, Options{Type: "range"})
		if err != nil {
			return
		}
		ids := target.Listed()
		if len(ids) == 0 || len(ids) > maxRangeIDs {
			t.Fatalf("it lists %d ids", len(ids))
		}
		seen := map[string]bool{}
		for _, id := range ids {
			verdict, _ := target.Match(id, nil)
			if err := CheckID(id); err != nil || seen[id] || verdict != Yes {
				t.Fatalf("%q: fault %v, repeated %t, verdict %v", id, err, seen[id], verdict)
			}
			seen[id] = true
		}
	})
}
