package functions

import (
	"maps"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/batch/compat"
)

// testdata/level0.txt has the signatures of the first release.
func TestTheMasterKnowsAllThatOlderMinionsLack(t *testing.T) {
	data, err := os.ReadFile("testdata/level0.txt")
	if err != nil {
		t.Fatal(err)
	}
	released := map[string]string{}
	for line := range strings.Lines(string(data)) {
		released[strings.Fields(line)[0]] = line
	}
	for name, f := range registry {
		old, had := released[name]
		if had != (compat.FunctionLevel(name) == 0) {
			t.Errorf("compat.FunctionLevel is wrong about %s", name)
		}
		var added []string
		for _, match := range regexp.MustCompile(`\[(\w+)=\.\.\.\]`).FindAllStringSubmatch(f.signature(), -1) {
			if had && !strings.Contains(old, match[0]) {
				added = append(added, match[1])
			}
		}
		slices.Sort(added)
		known := slices.Sorted(maps.Keys(maps.Collect(compat.NewKeywords(name))))
		if !slices.Equal(known, added) {
			t.Errorf("compat.NewKeywords has %v for %s, which has gained %v", known, name, added)
		}
	}
}

func TestAScriptsKeywordMeansTheSameOncePlanned(t *testing.T) {
	for name := range compat.NewKeywords("cmd.script") {
		for _, value := range []string{"077", "False", "None", "'a b'", "[1]"} {
			typed := batch.Call{Fun: "cmd.script", Words: []string{"a.sh", name + "=" + value}}
			plan, _ := batch.Spec{Call: typed}.Plan(nil, batch.Tuning{}, 0)
			var want, got scriptArgs
			wantErr := bind(&want, typed)
			gotErr := bind(&got, plan.Calls[0])
			if !reflect.DeepEqual(got, want) || (wantErr == nil) != (gotErr == nil) {
				t.Errorf("%s=%s: got %+v and %v, want %+v and %v", name, value, got, gotErr, want, wantErr)
			}
		}
	}
}

func TestMastersKnowThatEachReadOnlyFunctionChangesNothing(t *testing.T) {
	for name, f := range registry {
		if changers := (batch.Call{Fun: name}).Changers(); f.Nature == ReadOnly && changers != nil {
			t.Errorf("a freeze would stop %s", name)
		}
	}
}
