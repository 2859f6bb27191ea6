package target

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/dlclark/regexp2"
)

const (
	maxPatternLength = 64 << 10
	backtrackLimit   = time.Second
)

type (
	pattern  func(text string) (bool, error)
	compiler func(expr string, ignoreCase bool) (pattern, error)
)

// compileRegex anchors at the start only, as Python's re.match does.
func compileRegex(expr string, ignoreCase bool) (pattern, error) {
	if len(expr) > maxPatternLength {
		return nil, fmt.Errorf("a pattern is longer than %d KiB; use a list target", maxPatternLength>>10)
	}
	anchored := `\A(?:` + expr + `)`
	if ignoreCase {
		anchored = `(?i)` + anchored
	}
	// The bare form is compiled too, because the wrapping would make `a)(b` valid.
	_, refusal := regexp.Compile(expr)
	if re, err := regexp.Compile(anchored); refusal == nil && err == nil {
		return func(text string) (bool, error) { return re.MatchString(text), nil }, nil
	}
	_, err := regexp2.Compile(expr, regexp2.RE2)
	var re *regexp2.Regexp
	if err == nil {
		re, err = regexp2.Compile(anchored, regexp2.RE2)
	}
	if err != nil {
		return nil, fmt.Errorf("%w; put a backslash before a character that is meant literally", err)
	}
	re.MatchTimeout = backtrackLimit
	return func(text string) (bool, error) {
		ok, err := re.MatchString(text)
		if err != nil {
			return false, fmt.Errorf("regex %.80q took over %s on one value; simplify it", expr, backtrackLimit)
		}
		return ok, nil
	}, nil
}

// compileGlob follows Python's fnmatch: `*` crosses dots, `[!a]` negates, and
// a `[` that is never closed is literal.
func compileGlob(expr string, ignoreCase bool) (pattern, error) {
	var re strings.Builder
	for rest := []rune(expr); len(rest) > 0; rest = rest[1:] {
		switch c := rest[0]; {
		case c == '*':
			re.WriteString(".*")
		case c == '?':
			re.WriteString(".")
		case c == '[' && classEnd(rest) > 0:
			end := classEnd(rest)
			re.WriteString(class(rest[1:end]))
			rest = rest[end:]
		default:
			re.WriteString(regexp.QuoteMeta(string(c)))
		}
		if re.Len() > maxPatternLength {
			break // To be refused below.
		}
	}
	return compileRegex(`(?s)`+re.String()+`\z`, ignoreCase)
}

// classEnd finds the `]` that closes the class at the start of glob, or returns 0.
func classEnd(glob []rune) int {
	first := 1 // The first member may itself be `]`.
	if len(glob) > 1 && glob[1] == '!' {
		first++
	}
	if first < len(glob) {
		if i := slices.Index(glob[first+1:], ']'); i >= 0 {
			return first + 1 + i
		}
	}
	return 0
}

func class(members []rune) string {
	negated := members[0] == '!'
	if negated {
		members = members[1:]
	}
	var ranges strings.Builder
	for i := 0; i < len(members); i++ {
		low, high := members[i], members[i]
		if i+2 < len(members) && members[i+1] == '-' {
			high = members[i+2]
			i += 2
		}
		if low <= high {
			fmt.Fprintf(&ranges, `\x{%x}-\x{%x}`, low, high)
		}
	}
	if ranges.Len() == 0 { // Only reversed ranges, which hold nothing.
		ranges.WriteString(`\s\S`)
		negated = !negated
	}
	if negated {
		return "[^" + ranges.String() + "]"
	}
	return "[" + ranges.String() + "]"
}
