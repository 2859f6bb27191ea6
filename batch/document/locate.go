package document

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// locate puts name and a line number before each line of faults that starts
// with the path of a value in the document, such as "calls[2].run_on: ". If
// the path's end is missing from the document, the line is that of its parent.
func locate(name string, data []byte, faults string) string {
	root, _ := parse(data) // Then nothing is located.
	lines := strings.Split(faults, "\n")
	for i, fault := range lines {
		path, _, _ := strings.Cut(fault, ": ")
		if line := lineOf(root, path); line > 0 {
			lines[i] = fmt.Sprintf("%s:%d: %s", name, line, fault)
		}
	}
	return strings.Join(lines, "\n")
}

func lineOf(n *yaml.Node, path string) (line int) {
	for part := range strings.FieldsFuncSeq(path, func(r rune) bool { return strings.ContainsRune(".[]", r) }) {
		if n == nil {
			break
		}
		n = resolve(n)
		i, err := strconv.Atoi(part)
		if err == nil && n.Kind == yaml.SequenceNode && i >= 0 && i < len(n.Content) {
			n = n.Content[i]
			line = n.Line
		} else if err != nil && n.Kind == yaml.MappingNode {
			pairs := slices.Collect(slices.Chunk(n.Content, 2))
			i := slices.IndexFunc(pairs, func(pair []*yaml.Node) bool { return pair[0].Value == part })
			if i < 0 {
				break
			}
			n = pairs[i][1]
			line = pairs[i][0].Line
		}
	}
	return line
}

// Faults joins the faults in reading a document with those of the value that it
// gave, which it locates. A field that could not be read is not judged again.
func Faults(name string, data []byte, reading, judging error) error {
	var lines []string
	if reading != nil {
		lines = strings.Split(reading.Error(), "\n")
	}
	// A fault starts with "FILE:LINE: PATH", which tells the field.
	field := func(line string) string { return strings.Join(strings.SplitN(line+": : ", ": ", 3)[:2], ": ") }
	if judging != nil {
		readingFaults := lines
		for line := range strings.SplitSeq(locate(name, data, judging.Error()), "\n") {
			if !slices.ContainsFunc(readingFaults, func(other string) bool { return field(other) == field(line) }) {
				lines = append(lines, line)
			}
		}
	}
	if len(lines) == 0 {
		return nil
	}
	return errors.New(strings.Join(lines, "\n"))
}
