package document

import (
	"encoding/json"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Word reads a command-line word that may stand for any value: a plain
// integer, true, false, null (or True, False, None), a [list], a {map}, a
// quoted string, or a decimal that prints back the same. All else is text.
func Word(word string) any {
	if word == "None" {
		return nil
	}
	if len(word) >= 2 {
		switch word[:1] + word[len(word)-1:] {
		case "[]", "{}", `""`, "''":
			var v any
			if Decode("", []byte(word), &v) == nil {
				return v
			}
		}
	}
	return plain(word)
}

// scalar reads a single value of a document. Nil stands for null.
func scalar(n *yaml.Node) any {
	switch {
	case n.Style == 0 && (n.Value == "" || n.Value == "~"):
		return nil
	case n.Style == 0:
		return plain(n.Value)
	case (n.Tag == "!!float" || n.Tag == "!!int") && isNumber(n.Value):
		return json.Number(n.Value)
	default:
		return n.Value
	}
}

func plain(text string) any {
	switch text {
	case "null":
		return nil
	case "true", "True":
		return true
	case "false", "False":
		return false
	}
	if !isNumber(text) {
		return text
	}
	if text != "-0" && !strings.ContainsAny(text, ".eE") {
		return json.Number(text)
	}
	f, err := strconv.ParseFloat(text, 64)
	printed := strconv.FormatFloat(f, 'f', -1, 64)
	printsBack := text == printed || text == printed+".0"
	if err == nil && text != "-0" && printsBack {
		return json.Number(text)
	}
	return text
}

// isNumber reports whether text is exactly a JSON number, which rules out 007, +1 and 0x10.
func isNumber(text string) bool {
	return text != "" && strings.Trim(text, "0123456789+-.eE") == "" && json.Valid([]byte(text))
}
