package api

import (
	"errors"
	"maps"
	"os"
	"regexp"
	"slices"
	"testing"

	"github.com/brine/brine/bus"
)

func TestEveryVerbIsServedAndInTheManual(t *testing.T) {
	source, err := os.ReadFile("../../../bus/api.go")
	manual, manualErr := os.ReadFile("../../../docs/api.md")
	if err := errors.Join(err, manualErr); err != nil {
		t.Fatal(err)
	}
	served := append(slices.Collect(maps.Keys(allVerbs(&Options{}))), bus.VerbStanding)
	var declared []string
	for _, match := range regexp.MustCompile(`Verb\w+ += "(.+?)"`).FindAllSubmatch(source, -1) {
		name := string(match[1])
		declared = append(declared, name)
		if !regexp.MustCompile(`(?m)^\|[^|]*` + regexp.QuoteMeta("`"+name+"`")).Match(manual) {
			t.Errorf("docs/api.md has no row for %s", name)
		}
	}
	slices.Sort(served)
	slices.Sort(declared)
	if !slices.Equal(served, declared) {
		t.Errorf("package bus declares\n%v\nand the API serves\n%v", declared, served)
	}
}
