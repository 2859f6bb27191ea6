package jinja

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"
)

func values(t testing.TB) []byte {
	data, err := os.ReadFile("testdata/values.json")
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// Each case has what Jinja2 3.1.6 gives with StrictUndefined, where null is an error.
// One with "brine" is a known difference, which docs/files.md lists.
func TestTemplatesGiveWhatJinjaDoes(t *testing.T) {
	cases, err := os.ReadFile("testdata/cases.jsonl")
	if err != nil {
		t.Fatal(err)
	}
	for line := range bytes.Lines(cases) {
		var c struct {
			Template     string
			Jinja, Brine json.RawMessage
		}
		if err := json.Unmarshal(line, &c); err != nil {
			t.Fatal(err)
		}
		if c.Brine == nil {
			c.Brine = c.Jinja
		}
		var want *string
		if err := json.Unmarshal(c.Brine, &want); err != nil {
			t.Fatal(err)
		}
		for range 5 { // A map's order must not vary.
			got, err := Template{Text: c.Template, Values: values(t)}.render()
			if (err != nil) != (want == nil) || err == nil && string(got) != *want {
				t.Errorf("%s gives %q, want %s: %v", c.Template, got, c.Brine, err)
				break
			}
			if err != nil && !strings.HasPrefix(err.Error(), "line 1: ") {
				t.Errorf("the fault of %s names no line: %v", c.Template, err)
				break
			}
		}
	}
}

func TestFaultsNameTheirLineAndShowNoSecret(t *testing.T) {
	for _, c := range []struct{ text, want string }{
		{"a\r\n{% if true %}\r\n{{ data.prot }}{% endif %}", "line 3: data.prot is not defined"},
		{"\n{% for u in data.users %}\n{% if u.x %}\n{% endif %}{% endfor %}", "line 3: u.x is not defined"},
		{"{% if false %}\n{% elif nope %}\n{% endif %}", "line 2: nope is not defined"},
		{"\n{% for x in nope %}\n\n{% endfor %}", "line 2: nope is not defined"},
		{"{% macro m() %}\n{{ nope }}{% endmacro %}\n{{ m() }}", "line 2: nope is not defined"},
		{"\n\n{{ secrets.OTHER }}", "line 3: secrets.OTHER is not defined; name that secret"},
		{"\r\n\r\necho ${#list[@]}", "line 3: unclosed comment"},
		{"\n{{ data.port | nosuch }}", "line 2: filter 'nosuch' not found"},
		{"\n{{ data.name - 1 }}", "line 2: - does not work on text and a number"},
		{"{{ data.list[9] }}", "line 1: data.list[9] is not defined"},
		{"\n{% endfor %}", "line 2: "},
		{"\n{{ secrets.S.upper().nosuch() }}", "line 2: it fails on the value of a secret"},
		{"{% for i in range(99) %}{{ 'x' * 1000000 }}{% endfor %}", "more than 16 MiB"},
		{"{{ 'x' * 10 ** 10 }}", "more than 512 MiB"},
		{"{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}", "calls itself without end"},
	} {
		template := Template{Text: c.text, Values: values(t), Secrets: map[string]string{"S": "sesame"}}
		_, err := Render(t.Context(), template, time.Minute)
		got := fmt.Sprint(err)
		if !strings.Contains(got, c.want) || strings.Contains(strings.ToLower(got), "sesame") {
			t.Errorf("%q gives %s, want %s", c.text, got, c.want)
		}
	}
}

func TestEndlessTemplateIsStopped(t *testing.T) {
	text := strings.Repeat("{% for i in range(1000) %}", 4) + strings.Repeat("{% endfor %}", 4)
	_, err := Render(t.Context(), Template{Text: text, Values: values(t)}, 200*time.Millisecond)
	if err == nil || !strings.Contains(err.Error(), "takes longer than 200ms") {
		t.Errorf("got %v", err)
	}
}
