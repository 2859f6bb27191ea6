package batch

import (
	"errors"
	"os"
	"regexp"
	"slices"
	"testing"
)

func TestTheManualListsEveryReasonCode(t *testing.T) {
	source, err := os.ReadFile("reason.go")
	manual, manualErr := os.ReadFile("../docs/reasons.md")
	if err := errors.Join(err, manualErr); err != nil {
		t.Fatal(err)
	}
	codesIn := func(text []byte, pattern string) (codes []string) {
		for _, match := range regexp.MustCompile(pattern).FindAllSubmatch(text, -1) {
			codes = append(codes, string(match[1]))
		}
		slices.Sort(codes)
		return slices.Compact(codes)
	}
	declared := codesIn(source, `ReasonCode = "(\w+)"`)
	listed := codesIn(manual, "(?m)^\\| `(\\w+)` \\|")
	if len(declared) == 0 || !slices.Equal(declared, listed) {
		t.Errorf("the code has\n%v\nand the manual has\n%v", declared, listed)
	}
}
