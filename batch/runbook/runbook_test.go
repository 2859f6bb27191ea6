package runbook

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/brine/brine/batch/document"
)

func read(t *testing.T, text string) (*Runbook, error) {
	t.Helper()
	r := new(Runbook)
	if err := document.Decode("", []byte(text), r); err != nil {
		t.Fatal(err)
	}
	return r, r.Validate()
}

func TestInputsTakeOnlyWhatTheirTypesAllow(t *testing.T) {
	for _, c := range []struct {
		input string
		given any
		want  any // Nil if it is refused.
	}{
		{`{}`, "a; $(b)\n", "a; $(b)\n"},
		{`{}`, json.Number("2"), "2"},
		{`{}`, "a\x00", nil},
		{`{}`, []any{"a"}, nil},
		{`{}`, nil, nil},
		{`{default: ''}`, nil, ""},
		{`{pattern: '[a-z]+'}`, "app", "app"},
		{`{pattern: '[a-z]+'}`, "app; reboot", nil},
		{`{pattern: '^[a-z]+$'}`, "app\n", nil},
		{`{pattern: '(?m)^[a-z]+$'}`, "app\nreboot", nil},
		{`{pattern: 'a|ab'}`, "ab", "ab"},
		{`{pattern: 'a|b'}`, "ab", nil},
		{`{pattern: 'a+?'}`, "aa", "aa"},
		{`{type: enum, values: [1.10, no]}`, "1.10", "1.10"},
		{`{type: enum, values: [app]}`, "App", nil},
		{`{type: integer, min: 0, max: 9}`, "007", json.Number("7")},
		{`{type: integer, min: 0, max: 9}`, json.Number("10"), nil},
		{`{type: integer, min: 0}`, "-1", nil},
		{`{type: integer}`, "1e3", nil},
		{`{type: integer}`, "99999999999999999999", nil},
		{`{type: boolean}`, "false", false},
		{`{type: boolean, default: true}`, nil, true},
		{`{type: boolean}`, "maybe", nil},
	} {
		r, err := read(t, "{inputs: {x: "+c.input+"}, job: {tgt: a, fun: test.ping}}")
		if err != nil {
			t.Fatal(err)
		}
		values, err := r.Bind(map[string]any{"x": c.given})
		if (err != nil) != (c.want == nil) || err == nil && values["x"] != c.want {
			t.Errorf("%s with %#v gave %#v, %v", c.input, c.given, values["x"], err)
		}
	}
}

func TestFaultsOfARunbook(t *testing.T) {
	const x = "'${{ inputs.x }}'"
	const nested = "definition: {inputs: {y: a}, steps: {t: {tgt: '${{ inputs.y }}', fun: test.ping}}}"
	for job, want := range map[string]string{
		"{tgt: a, fun: cmd.run, arg: [" + x + "]}":                        "job.arg[0]: a reference must not",
		"{tgt: a, fun: cmd.script, kwarg: {source: s, args: " + x + "}}":  "job.kwarg.args: a reference must not",
		"{tgt: a, fun: test.ping, onlyif: " + x + "}":                     "job.onlyif: a reference must not",
		"{tgt: a, fun: " + x + "}":                                        "job.fun: a reference cannot stand here",
		"{tgt: " + x + ", fun: test.ping}":                                "job.tgt: the input x takes any text",
		"{steps: {s: {tgt: " + x + ", fun: test.ping}}}":                  "job.steps.s.tgt: the input x",
		"{steps: {s: {tgt: a, fun: cmd.run, arg: [" + x + "]}}}":          "job.steps.s.arg[0]: a reference must not",
		"{steps: {s: {with: {y: " + x + "}, " + nested + "}}}":            "definition.steps.t.tgt: the input x",
		"{tgt: a, fun: test.echo, arg: ['${{ inputs.y }}']}":              `there is no input "y"`,
		"{tgt: a, fun: test.echo, arg: ['${{ steps.s.return }}']}":        "a batch has no steps",
		"{tgt: a, fun: cp.get_file, arg: [" + x + ", /tmp/f]}":            "an input cannot choose a file",
		"{tgt: a, fun: cp.get_file, arg: [../key, /tmp/f]}":               "is not within the runbook's folder",
		"{tgt: a, fun: test.ping, secrets: [A]}":                          "write stored_secrets",
		"{tgt: a, steps: {s: {tgt: a, fun: test.ping}}}":                  "a workflow takes only",
		"{tgt: a, fun: test.ping, rollback_on_failure: true, batch: 10%}": "only a workflow has that",
	} {
		if _, err := read(t, "{inputs: {x: {}}, job: "+job+"}"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gave %v, want %q", job, err, want)
		}
	}
}
