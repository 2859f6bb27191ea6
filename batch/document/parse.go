package document

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

var errTooLarge = fmt.Errorf("larger than %d MiB; make it smaller", maxBytes>>20)

// parse returns the document's tree, or nil if it is empty.
func parse(data []byte) (*yaml.Node, error) {
	if len(data) > maxBytes {
		return nil, errTooLarge
	}
	data, err := toUTF8(data)
	if err != nil {
		return nil, err
	}
	// JSON is nearly YAML, but not its surrogate escapes or its very long keys.
	if json.Valid(data) {
		r := jsonReader{data: data, tokens: json.NewDecoder(bytes.NewReader(data)), line: 1}
		r.tokens.UseNumber()
		return r.value()
	}
	return parseYAML(data)
}

func parseYAML(data []byte) (*yaml.Node, error) {
	var root *yaml.Node
	documents := yaml.NewDecoder(bytes.NewReader(data))
	for {
		var doc yaml.Node
		err := documents.Decode(&doc)
		switch {
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return nil, explain(data, err)
		case doc.Content[0].Tag == "!!null":
			continue
		case root != nil:
			return nil, fmt.Errorf("line %d: a second document starts here; remove the --- or split the file", doc.Line)
		default:
			root = doc.Content[0]
		}
	}
}

// explain prefers what pasting and editors leave behind to the parser's own account.
func explain(data []byte, err error) error {
	number := 0
	for line := range strings.Lines(string(data)) {
		number++
		switch {
		case strings.HasPrefix(line, "```"), strings.HasPrefix(line, "//"):
			return fmt.Errorf("line %d: %.3s is neither YAML nor JSON; remove the line", number, line)
		case strings.Contains(line, ":\u00a0"), strings.HasPrefix(line, "\u00a0"):
			return fmt.Errorf("line %d has a no-break space; replace it with a plain one", number)
		}
	}
	problem := strings.TrimPrefix(err.Error(), "yaml: ")
	if !strings.HasPrefix(problem, "line ") && !strings.Contains(problem, "anchor") {
		problem = "line 1: " + problem
	}
	return fmt.Errorf("%s; indent with spaces only, and quote text that holds : # * { or [", problem)
}

func toUTF8(data []byte) ([]byte, error) {
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return nil, err
	}
	number := 0
	for line := range bytes.Lines(data) {
		number++
		if bytes.IndexByte(line, 0) >= 0 {
			return nil, fmt.Errorf("line %d has a zero byte, as UTF-16 without a byte order mark does; "+
				"save the file as UTF-8", number)
		}
		if !utf8.Valid(line) {
			return nil, fmt.Errorf("line %d is neither UTF-8 nor UTF-16 text; save the file as UTF-8", number)
		}
	}
	return data, nil
}

// jsonReader builds the same tree from valid JSON as the YAML parser would.
type jsonReader struct {
	data    []byte
	tokens  *json.Decoder
	counted int64 // Offset up to which line is counted.
	line    int
}

func (r *jsonReader) value() (*yaml.Node, error) {
	token, err := r.tokens.Token()
	if err != nil {
		return nil, err
	}
	r.line += bytes.Count(r.data[r.counted:r.tokens.InputOffset()], []byte{'\n'})
	r.counted = r.tokens.InputOffset()
	n := &yaml.Node{Kind: yaml.ScalarNode, Line: r.line}
	switch token := token.(type) {
	case json.Delim:
		n.Kind = yaml.SequenceNode
		if token == '{' {
			n.Kind = yaml.MappingNode
		}
		for r.tokens.More() {
			child, err := r.value()
			if err != nil {
				return nil, err
			}
			n.Content = append(n.Content, child)
		}
		_, err = r.tokens.Token()
	case string:
		n.Style = yaml.DoubleQuotedStyle
		n.Value = token
	case json.Number:
		n.Style = yaml.TaggedStyle
		n.Tag = "!!float"
		n.Value = token.String()
	case bool:
		n.Value = fmt.Sprint(token)
	default:
		n.Value = "null"
	}
	return n, err
}
