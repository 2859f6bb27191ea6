package render

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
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

// yamlNode keeps numbers as they were written, and has unsafe characters escaped.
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
		node.Kind, node.Value = yaml.ScalarNode, value.String()
	default:
		text, _ := value.(string)
		if strings.ContainsFunc(text, unsafe) || strings.TrimSpace(text) != text || node.Encode(value) != nil {
			*node = yaml.Node{Kind: yaml.ScalarNode, Style: yaml.DoubleQuotedStyle, Value: text}
		}
	}
	return node
}
