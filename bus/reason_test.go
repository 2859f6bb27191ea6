package bus

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/brine/brine/batch"
)

// An admission is neither a record nor an event, and its state is its code. Nor is a request either of those.
func TestEveryReasonHasACodeBesideIt(t *testing.T) {
	paths, err := filepath.Glob("*.go")
	if err != nil {
		t.Fatal(err)
	}
	structs := regexp.MustCompile(`(?ms)^type (\w+) struct \{$.*?^\}`)
	checked := 0
	for _, path := range paths {
		source, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		for _, match := range structs.FindAllStringSubmatch(string(source), -1) {
			declaration, name := match[0], match[1]
			isExempt := name == "Admission" || strings.HasSuffix(name, "Request")
			if !regexp.MustCompile(`json:"reason[,"]`).MatchString(declaration) || isExempt {
				continue
			}
			checked++
			if !strings.Contains(declaration, `json:"reason_code`) {
				t.Errorf("%s has a reason, and no reason_code", name)
			}
		}
	}
	if checked == 0 {
		t.Error("no struct with a reason was found")
	}
}

func TestRecordGivesTheEventsOfTheFirstReleaseTheirCodes(t *testing.T) {
	for reason, want := range map[string]batch.ReasonCode{
		"": "",
		"step b failed (1 failed); canceled by ann":               batch.ReasonCanceled,
		"not started: canceled by ann":                            batch.ReasonCanceled,
		"2 failed":                                                batch.ReasonUnspecified,
		"killed by ann: 1 failed":                                 batch.ReasonKilled,
		"internal error: its log is damaged":                      batch.ReasonInternalError,
		`step a failed (step b failed (no minion matches "db*"))`: batch.ReasonNoMatch,
		"step a failed (internal error: its log is damaged)":      batch.ReasonUnspecified,
	} {
		var record Record
		data := fmt.Appendf(nil, `{"status": "error", "reason": %q}`, reason)
		_, err := record.Apply(Event{Tag: "brine/flow/20270101000000000000/done", Data: data})
		if err != nil || record.Reason != reason || record.ReasonCode != want {
			t.Errorf("%q became %q with the code %q, and the error %v", reason, record.Reason, record.ReasonCode, err)
		}
	}
}
