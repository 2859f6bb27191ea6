package why

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/brine/brine/batch/target"
	"github.com/brine/brine/bus"
)

// maxList bounds a list of ids, well within what one argument of a command may have.
const maxList = 64 << 10

// exclude returns a compound target that names just the marked minions, or "" if that would take too long a list.
func exclude(g *guess, e Evidence, marked []bool) string {
	delimiter := cmp.Or(e.Delimiter, ":")
	for _, text := range g.targets(delimiter) {
		if namesExactly(text, delimiter, e.Minions, marked) {
			return text
		}
	}
	var ids []string
	for i, m := range e.Minions {
		if marked[i] {
			ids = append(ids, m.ID)
		}
	}
	list := "L@" + strings.Join(ids, ",")
	if len(list) > maxList {
		return ""
	}
	return list
}

// targets returns the tests of a grain that may name a guess's minions, the plainest first.
// Each reads the same with the job's delimiter as with the default.
func (g *guess) targets(jobDelimiter string) []string {
	path := g.path
	if g.kind == bus.FindingSite {
		path = []string{siteGrain}
	}
	// A target cannot quote a key, and may read it as part of the pattern, where it could be a slow regex.
	isOdd := func(key string) bool { return !isPlain(key) }
	if g.kind == bus.FindingJob || slices.ContainsFunc(path, isOdd) || len(g.value) > maxField {
		return nil
	}
	delimiter := ":"
	if strings.Contains(strings.Join(path, ""), ":") {
		delimiter = "="
	}
	keys := "@" + strings.Join(path, delimiter) + delimiter
	if delimiter != ":" || jobDelimiter != ":" {
		keys = delimiter + keys
	}
	switch g.presence {
	case present:
		return []string{"G" + keys + "*"}
	case absent:
		return []string{"not G" + keys + "*"}
	}
	regex := quoteRegex(g.value) + "$"
	regexes := []string{"P" + keys + regex, "P" + keys + "(?-i)" + regex}
	if isPlain(g.value) {
		return append([]string{"G" + keys + g.value}, regexes...)
	}
	return regexes
}

// namesExactly asks the real matcher. It does not judge a minion whose grains are not known, as no test names that.
func namesExactly(text, delimiter string, minions []Minion, marked []bool) bool {
	t, err := target.Parse(text, target.Options{Type: "compound", Delimiter: delimiter})
	if err != nil {
		return false
	}
	for i, m := range minions {
		verdict, err := t.Match(m.ID, m.Grains)
		if err != nil || (verdict == target.Yes) != marked[i] && (m.Grains != nil || m.Fate != Aside) {
			return false
		}
	}
	return true
}

func isAlphanumeric(r rune) bool {
	return 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9'
}

// isPlain reports whether text is one word that means only itself in a glob.
func isPlain(text string) bool {
	isOdd := func(r rune) bool { return !isAlphanumeric(r) && !strings.ContainsRune("._-/:+", r) }
	return text != "" && !strings.ContainsFunc(text, isOdd)
}

// quoteRegex spells out all but the plainest characters, so that neither a compound target nor a terminal acts on any.
func quoteRegex(text string) string {
	var quoted strings.Builder
	for _, r := range text {
		switch {
		case isAlphanumeric(r) || strings.ContainsRune("_-/", r):
			quoted.WriteRune(r)
		case r == '.':
			quoted.WriteString(`\.`)
		case r < 0x80:
			fmt.Fprintf(&quoted, `\x%02x`, r)
		default:
			fmt.Fprintf(&quoted, `\x{%x}`, r)
		}
	}
	return quoted.String()
}
