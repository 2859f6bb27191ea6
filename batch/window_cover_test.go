package batch

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func coverPlan(spec Spec, ids []string, grains func(id string) map[string]any) (Plan, error) {
	plan, _ := spec.Plan(ids, Tuning{}, 0)
	err := plan.Group(spec, grains)
	return plan, err
}

func TestCoverPassesOverMinionsThatAreDownOrHeld(t *testing.T) {
	spec := Spec{Rules: Rules{CanaryCover: []string{"rack"}, Canary: []Size{"1", "3"}}}
	ids := strings.Fields("a1 a2 a3 b1 b2 b3 c1 d1")
	plan, err := coverPlan(spec, ids, func(id string) map[string]any { return map[string]any{"rack": id[:1]} })
	if err != nil {
		t.Fatal(err)
	}
	up := func(id string) bool { return id != "a1" && id != "c1" }
	preview := plan.PreviewHolding(up, map[string]bool{"b1": true, "d1": true})
	got := fmt.Sprint(preview.Stages, preview.Rounds, preview.Down, slices.Sorted(slices.Values(preview.Held)))
	if want := "[2 3] [[a2 b2] [a3] [b3]] [a1 c1] [b1 d1]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if !strings.HasPrefix(preview.Uncovered, `no canary has "rack=c", "rack=d",`) {
		t.Errorf("it tells of %q", preview.Uncovered)
	}
}

// No cover can be smaller than the grain with the most values.
func TestCoverOfALargeFleetIsSmall(t *testing.T) {
	grains := map[string]map[string]any{}
	ids := names(10000)
	for i, id := range ids {
		grains[id] = map[string]any{"id": id, "rack": i / 250, "os": i % 7, "kernel": i % 11}
	}
	grainsOf := func(id string) map[string]any { return grains[id] }
	plan, err := coverPlan(Spec{Rules: Rules{CanaryCover: []string{"rack", "os", "kernel"}}}, ids, grainsOf)
	if err != nil {
		t.Fatal(err)
	}
	if stages := plan.Preview(func(string) bool { return true }).Stages; !slices.Equal(stages, []int{40}) {
		t.Errorf("40 racks have the stages %v", stages)
	}
	for grain, want := range map[string]string{"id": "at most 1000", "rakc": "is missing"} {
		_, err := coverPlan(Spec{Rules: Rules{CanaryCover: []string{grain}}}, ids, grainsOf)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", grain, err, want)
		}
	}
}
