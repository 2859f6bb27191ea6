package document

import (
	"slices"
	"strings"
)

// A Part is one of the documents in a file.
type Part struct {
	// Line is where the text starts in the file, counting from 1.
	Line int
	// Text keeps its comments, and ends with one newline.
	Text string
}

// Text returns a file's content in UTF-8, with Unix line endings.
func Text(data []byte) (string, error) {
	if len(data) > maxBytes {
		return "", errTooLarge
	}
	data, err := toUTF8(data)
	return strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(data)), err
}

// Split cuts the result of [Text] at each line of ---, and leaves out the parts that have only comments.
func Split(text string) (parts []Part) {
	var lines []string
	number := 0
	endPart := func() {
		if part, ok := partOf(lines, number-len(lines)+1); ok {
			parts = append(parts, part)
		}
		lines = nil
	}
	for line := range strings.Lines(text) {
		// YAML lets nothing else start a line in this way, not even a quoted text.
		rest, marked := strings.CutPrefix(line, "---")
		if marked && (rest == "" || strings.ContainsAny(rest[:1], " \t\n")) {
			endPart()
			line = strings.TrimLeft(rest, " \t")
		}
		number++
		lines = append(lines, strings.TrimSuffix(line, "\n"))
	}
	endPart()
	return parts
}

func partOf(lines []string, firstLine int) (Part, bool) {
	hasText := func(line string) bool { return strings.TrimSpace(line) != "" }
	hasValue := func(line string) bool {
		isDirective := strings.HasPrefix(line, "%")
		line = strings.TrimSpace(line)
		return line != "" && line != "..." && line[0] != '#' && !isDirective
	}
	if !slices.ContainsFunc(lines, hasValue) {
		return Part{}, false
	}
	start := slices.IndexFunc(lines, hasText)
	end := len(lines)
	for !hasText(lines[end-1]) {
		end--
	}
	return Part{Line: firstLine + start, Text: strings.Join(lines[start:end], "\n") + "\n"}, true
}

// InPlace returns the text with as many lines before it as it had in its file, so that faults name the file's lines.
func (p Part) InPlace() []byte { return []byte(strings.Repeat("\n", max(p.Line-1, 0)) + p.Text) }
