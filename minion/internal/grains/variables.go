package grains

import (
	"regexp"
	"strings"
)

var assignment = regexp.MustCompile(`^([A-Za-z_]\w*)=(.*)$`)

// parseVariables reads the shell assignments of os-release(5) and its like, one to a line.
// It skips every other line and expands nothing. The last assignment to a name counts.
func parseVariables(text string) map[string]string {
	variables := map[string]string{}
	for line := range strings.Lines(text) {
		match := assignment.FindStringSubmatch(strings.TrimSpace(line))
		if match != nil {
			variables[match[1]] = unquote(match[2])
		}
	}
	return variables
}

// unquote removes quotes, escapes, a comment and the space around a value.
// Unlike a shell it accepts a quote that is never closed, and spaces outside quotes.
func unquote(text string) string {
	var value strings.Builder
	var quote, previous rune // The quote is 0 outside quotes.
	var escaped bool
	for _, char := range text {
		switch {
		case escaped:
			if quote == '"' && !strings.ContainsRune("\"\\$`", char) {
				value.WriteByte('\\')
			}
			value.WriteRune(char)
			escaped = false
			previous = 0 // An escaped space starts no comment.
			continue
		case char == '\\' && quote != '\'':
			escaped = true
		case quote == 0 && (char == '"' || char == '\''):
			quote = char
		case quote != 0 && char == quote:
			quote = 0
		case quote == 0 && char == '#' && (previous == ' ' || previous == '\t'):
			return strings.TrimSpace(value.String())
		default:
			value.WriteRune(char)
		}
		previous = char
	}
	return strings.TrimSpace(value.String())
}
