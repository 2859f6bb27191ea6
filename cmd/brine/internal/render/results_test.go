package render

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
)

func returning(text string) *bus.Returned { return &bus.Returned{Return: json.RawMessage(text)} }

func expectOutput(t *testing.T, format string, record *bus.Record, want string) {
	t.Helper()
	var got strings.Builder
	if err := (results{w: &got, format: format}).all(record, sortedIDs(record)); err != nil {
		t.Fatal(err)
	}
	if got.String() != want {
		t.Errorf("got\n%swant\n%s", &got, want)
	}
}

func expectYAML(t *testing.T, returned, want string) {
	t.Helper()
	record := &bus.Record{Minions: map[string]*bus.MinionRecord{"a": {Returned: returning(returned)}}}
	expectOutput(t, "yaml", record, want)
}

func TestYAMLQuotesTextThatAnOlderReaderWouldConvert(t *testing.T) {
	for _, text := range []string{
		"=", "<<", "~", "", "y", "N", "yes", "Off", "ON", "true", "NULL",
		"1", "-1", "1_000", "1_", "007", "09", "0_7", "0x1F", "0x_", "0b1_0", "-0b1", "0o17",
		"12:30", "190:20:30", "1:2.5",
		"1.", "1.10", ".5", "1_0.0_1", "1e3", "1.0e+999", ".inf", "-.Inf", ".NaN",
		"2027-01-05", "2027-13-45", "2027-1-5T1:02:03Z", "2027-01-05 22:00:00 +1",
	} {
		quoted := `"` + text + `"`
		expectYAML(t, quoted, "a: "+quoted+"\n")
		expectYAML(t, "{"+quoted+": 1}", "a:\n  "+quoted+": 1\n")
	}
}

func TestYAMLLeavesOtherTextPlain(t *testing.T) {
	for _, text := range []string{"a=b", "==", "yesterday", "10.0.0.1", "1.2.3", "12:30pm", "0xZ", "web-1"} {
		expectYAML(t, `"`+text+`"`, "a: "+text+"\n")
	}
}

func TestYAMLNumbersStayNumbersForAnOlderReader(t *testing.T) {
	expectYAML(t, `[1, 1.10, 1e3, 2.5E-7, 12345678901234567890]`,
		"a:\n- 1\n- 1.10\n- 1.0e+3\n- 2.5e-7\n- 12345678901234567890\n")
}

func TestGroupedIgnoresOnlyTheProcessIDOfACommand(t *testing.T) {
	record := &bus.Record{Minions: map[string]*bus.MinionRecord{
		"a": {Outcome: batch.OK, Returned: returning(`{"pid": 1, "stdout": "same"}`)},
		"b": {Outcome: batch.OK, Returned: returning(`{"pid": 2, "stdout": "same"}`)},
	}}
	for _, fun := range []string{"cmd.run_all", "cmd.script"} {
		record.Spec.Fun = fun
		expectOutput(t, "grouped", record, "a,b (2 ok):\n    ----------\n    stdout:\n        same\n")
	}

	record.Spec.Fun = "app.status" // Its pid is a result like any other.
	expectOutput(t, "grouped", record,
		"a (1 ok):\n    ----------\n    pid:\n        1\n    stdout:\n        same\n"+
			"b (1 ok):\n    ----------\n    pid:\n        2\n    stdout:\n        same\n")
}

func TestResultsInEachFormat(t *testing.T) {
	record := mixedJob()
	for _, format := range []string{"nested", "json", "yaml", "txt", "grouped"} {
		var got strings.Builder
		must(t, results{w: &got, format: format}.all(record, sortedIDs(record)))
		expectGolden(t, "results-"+format, got.String())
	}
}

func TestSeveralCallsAreShownUnderHeadings(t *testing.T) {
	overdue := &bus.Returned{Retcode: 1, Return: json.RawMessage(`"killed"`), Reason: "cut short"}
	record := &bus.Record{Minions: map[string]*bus.MinionRecord{"web1": {
		Outcome:  batch.Failed,
		Returned: overdue,
		Calls: []bus.CallRecord{
			{Name: "drain", Fun: "cmd.run", RunOn: "lb", Outcome: batch.OK, Returned: returning(`"drained"`)},
			{Fun: "pkg.install", Outcome: batch.Skipped},
			{Fun: "service.restart", Outcome: batch.Failed, Returned: overdue},
		},
		OnFailure: []bus.CallRecord{{Name: "undo", Outcome: batch.OK, Returned: returning(`true`)}},
	}}}
	expectOutput(t, "nested", record, `web1:
    drain on lb: ok
        drained
    pkg.install: skipped
    service.restart: failed, retcode 1
        killed
        [cut short]
    on failure, undo: ok
        True
`)
}

func TestAMinionsControlCharactersStayText(t *testing.T) {
	// Erase the screen, go back, ring, an 8-bit CSI, delete, and write from right to left.
	const controls = "\x1b[2J\r\a\u009b\x7f\u202e"
	value, err := json.Marshal(map[string]string{"key" + controls: "value" + controls})
	must(t, err)
	record := &bus.Record{Minions: map[string]*bus.MinionRecord{
		"a": {Outcome: batch.OK, Returned: returning(string(value))},
	}}
	for _, format := range []string{"nested", "json", "yaml", "txt", "grouped", "record"} {
		var out strings.Builder
		must(t, results{w: &out, format: format}.all(record, sortedIDs(record)))
		if got := out.String(); strings.ContainsAny(got, "\x1b\r\a\u009b\x7f\u202e") || strings.Count(got, "[2J") != 2 {
			t.Errorf("%s prints %q", format, got)
		}
	}
	const escaped = `\u001b[2J\u000d\u0007\u009b\u007f\u202e`
	expectOutput(t, "nested", record, "a:\n    ----------\n    key"+escaped+":\n        value"+escaped+"\n")
}

func TestAMinionsLineCannotPassForAnothers(t *testing.T) {
	record := &bus.Record{Minions: map[string]*bus.MinionRecord{"a": {Returned: returning(`"x\nb: ok"`)}}}
	expectOutput(t, "txt", record, "a: x\na: b: ok\n")
	expectOutput(t, "nested", record, "a:\n    x\n    b: ok\n")
}
