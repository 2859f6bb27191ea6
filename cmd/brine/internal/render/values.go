package render

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/brine/brine/bus"
)

func decode(data json.RawMessage) (value any) {
	_ = bus.Decode(data, &value) // The master or the client has tamed it.
	return value
}

// scalar spells a value as Salt does, and a list or a map as JSON.
func scalar(value any) string {
	switch value := value.(type) {
	case nil:
		return "None"
	case bool:
		if value {
			return "True"
		}
		return "False"
	case string:
		return Clean(value)
	default:
		data, _ := bus.Encode(value) // It was decoded from JSON.
		return Clean(string(data))
	}
}

// nested writes a value in Salt's default format.
func nested(w io.Writer, value any, indent, bullet string) {
	switch value := value.(type) {
	case map[string]any:
		fmt.Fprintf(w, "%s----------\n", indent)
		for _, key := range slices.Sorted(maps.Keys(value)) {
			fmt.Fprintf(w, "%s%s:\n", indent, oneLine(key))
			nested(w, value[key], indent+"    ", "")
		}
	case []any:
		for _, item := range value {
			switch item.(type) {
			case map[string]any, []any:
				fmt.Fprintf(w, "%s|_\n", indent)
				nested(w, item, indent+"  ", "")
			default:
				nested(w, item, indent, "- ")
			}
		}
	default:
		text := scalar(value)
		if text == "" && bullet != "" {
			text = "\n"
		}
		for line := range strings.Lines(text) {
			fmt.Fprintf(w, "%s%s%s\n", indent, bullet, strings.TrimSuffix(line, "\n"))
			bullet = strings.Repeat(" ", len(bullet))
		}
	}
}

func writeYAML(w io.Writer, id string, value any) error {
	enc := yaml.NewEncoder(w)
	enc.SetIndent(2)
	enc.CompactSeqIndent()
	if err := enc.Encode(yamlNode(map[string]any{id: value})); err != nil {
		return err
	}
	return enc.Close()
}

// notText matches the plain scalars that YAML 1.1, and so PyYAML, reads as something else. It errs towards matching.
var notText = regexp.MustCompile(`^(` + strings.Join([]string{
	`=|<<|~|(?i:y|n|yes|no|on|off|true|false|null)`,
	`[-+]?\.(?i:inf|nan)`,
	`[-+]?0[box][0-9a-fA-F_]+`,
	`[-+]?(\d[\d_]*(:[0-5]?\d)*(\.[\d_]*)?|\.[\d_]+)([eE][-+]?\d+)?`,
	`\d{4}-\d\d?-\d\d?(([Tt]|[ \t]+)\d\d?:\d\d:\d\d.*)?`,
}, "|") + `)$`)

// needsQuotes reports whether a text must be in double quotes, whatever the YAML library would choose.
func needsQuotes(text string) bool {
	return strings.ContainsFunc(text, unsafe) || strings.TrimSpace(text) != text || notText.MatchString(text) ||
		strings.ContainsAny(text, "\u2028\u2029") // Only YAML 1.1 takes these for line breaks.
}

// yamlNumber spells a JSON number so that YAML 1.1 reads it too, where an exponent needs a dot before it and a sign.
func yamlNumber(number json.Number) string {
	mantissa, exponent, hasExponent := strings.Cut(strings.ToLower(number.String()), "e")
	if !hasExponent {
		return mantissa
	}
	if !strings.Contains(mantissa, ".") {
		mantissa += ".0"
	}
	if !strings.ContainsAny(exponent, "+-") {
		exponent = "+" + exponent
	}
	return mantissa + "e" + exponent
}

// yamlNode keeps the digits of numbers, and has unsafe characters escaped. YAML 1.1 and 1.2 read it alike.
func yamlNode(value any) *yaml.Node {
	node := new(yaml.Node)
	switch value := value.(type) {
	case map[string]any:
		node.Kind = yaml.MappingNode
		for _, key := range slices.Sorted(maps.Keys(value)) {
			node.Content = append(node.Content, yamlNode(key), yamlNode(value[key]))
		}
	case []any:
		node.Kind = yaml.SequenceNode
		for _, item := range value {
			node.Content = append(node.Content, yamlNode(item))
		}
	case json.Number:
		node.Kind = yaml.ScalarNode
		node.Value = yamlNumber(value)
	default:
		text, _ := value.(string)
		if needsQuotes(text) || node.Encode(value) != nil {
			*node = yaml.Node{Kind: yaml.ScalarNode, Style: yaml.DoubleQuotedStyle, Value: text}
		}
	}
	return node
}
