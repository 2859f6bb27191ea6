package grains

import (
	"strings"
	"testing"
	"unicode/utf8"
)

func TestVariablesAreReadAsAShellWould(t *testing.T) {
	for text, want := range map[string]string{
		`A=plain`:                 `plain`,
		`A="it's \"x\" \$1 \\"`:   `it's "x" $1 \`,
		`A="a\nb"`:                `a\nb`,
		`A='a\"b'`:                `a\"b`,
		`A='it'\''s'`:             `it's`,
		`A=a\ #b`:                 `a #b`,
		`A=a#b`:                   `a#b`,
		`A="a # b" # it's a note`: `a # b`,
		`A=a=b`:                   `a=b`,
		`A=$(id)`:                 `$(id)`,
		"A=1\n#A=2\n # A=3":       `1`,
		"A=1\r\n  A=\"2\"\r\n":    `2`,
		"B=\"open\nrubbish\nA=1":  `1`,
		`A=two words`:             `two words`,
	} {
		if got := parseVariables(text)["A"]; got != want {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
}

func FuzzQuotedValuesComeBack(f *testing.F) {
	f.Add("it's \"x\" # $1 `id` \\")
	escapeDouble := strings.NewReplacer(`"`, `\"`, `\`, `\\`, `$`, `\$`, "`", "\\`")
	f.Fuzz(func(t *testing.T, value string) {
		if strings.Contains(value, "\n") || !utf8.ValidString(value) {
			return
		}
		double := `"` + escapeDouble.Replace(value) + `"`
		single := `'` + strings.ReplaceAll(value, `'`, `'\''`) + `'`
		for _, quoted := range []string{double, single, double + " # note"} {
			if got := parseVariables("A=" + quoted)["A"]; got != strings.TrimSpace(value) {
				t.Errorf("%s: got %q", quoted, got)
			}
		}
	})
}
