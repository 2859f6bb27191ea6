package runbook

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/brine/brine/batch/document"
)

// maxText is the longest value of an input, in bytes.
const maxText = 16 << 10

var inputName = regexp.MustCompile(`^\w[\w-]{0,63}$`)

// The types of an input.
const (
	typeString  = "string"
	typeEnum    = "enum"
	typeInteger = "integer"
	typeBoolean = "boolean"
)

// An Input says which values a runbook takes under one name.
type Input struct {
	// Type is string (the default), enum, integer or boolean.
	Type        string `json:"type,omitempty"`
	Description string `json:"description,omitempty"`
	// Default is nil for an input that is required.
	Default any `json:"default,omitempty"`
	// Values are an enum's.
	Values []string `json:"values,omitempty"`
	// Pattern is a regular expression in RE2's syntax, which all of a string must match.
	Pattern string `json:"pattern,omitempty" blank:"refuse"`
	// Min and Max bound an integer.
	Min *int `json:"min,omitempty" blank:"refuse"`
	Max *int `json:"max,omitempty" blank:"refuse"`
}

func (in Input) typeName() string { return cmp.Or(in.Type, typeString) }

func (in Input) takesAnyText() bool { return in.typeName() == typeString && in.Pattern == "" }

func (in Input) validate() error {
	var faults document.FaultList
	typ := in.typeName()
	faults.Check(slices.Contains([]string{typeString, typeEnum, typeInteger, typeBoolean}, typ),
		"type: %.40q is unknown; write string, enum, integer or boolean", typ)
	faults.Check(typ != typeEnum || len(in.Values) > 0, "values: an enum needs some; list them")
	faults.Check(typ == typeEnum || in.Values == nil, "values: only an enum has them; write type: enum")
	faults.Check(typ == typeString || in.Pattern == "", "pattern: only a string has one; remove it")
	faults.Check(typ == typeInteger || in.Min == nil, "min: only an integer has one; write type: integer")
	faults.Check(typ == typeInteger || in.Max == nil, "max: only an integer has one; write type: integer")
	faults.Check(in.Min == nil || in.Max == nil || *in.Min <= *in.Max, "max: it is less than min; raise it")
	if _, err := regexp.Compile(in.Pattern); err != nil {
		faults.Addf("pattern: %.200q is not a regular expression (%.100q); write one in RE2's syntax", in.Pattern, err)
	}
	if len(faults) == 0 && in.Default != nil {
		_, err := in.convert(in.Default)
		faults.AddLines("default: ", err)
	}
	return faults.Err()
}

// Accepts says which values the input takes, for people.
func (in Input) Accepts() string {
	switch typ := in.typeName(); {
	case typ == typeEnum:
		return "one of " + strings.Join(in.Values, ", ")
	case typ == typeBoolean:
		return "true or false"
	case in.Min != nil && in.Max != nil:
		return fmt.Sprintf("a whole number from %d to %d", *in.Min, *in.Max)
	case in.Min != nil:
		return fmt.Sprintf("a whole number from %d", *in.Min)
	case in.Max != nil:
		return fmt.Sprintf("a whole number up to %d", *in.Max)
	case typ == typeInteger:
		return "a whole number"
	case in.Pattern != "":
		return "text that matches " + in.Pattern + " as a whole"
	default:
		return "text"
	}
}

// convert returns a value as the input's type has it. A command line gives every value as text.
func (in Input) convert(value any) (any, error) {
	switch value.(type) {
	case string, bool, json.Number:
	default:
		return nil, errors.New("it is not a single value; give " + in.Accepts())
	}
	text := fmt.Sprint(value)
	if len(text) > maxText || strings.Contains(text, "\x00") {
		return nil, fmt.Errorf("it is longer than %d KiB, or has a zero byte; give less, or encode it", maxText>>10)
	}
	converted, ok := in.read(text)
	if !ok {
		return nil, fmt.Errorf("%.60q is not allowed; give %s", text, in.Accepts())
	}
	return converted, nil
}

func (in Input) read(text string) (value any, ok bool) {
	switch in.typeName() {
	case typeEnum:
		return text, slices.Contains(in.Values, text)
	case typeBoolean:
		truth, isBoolean := document.Word(text).(bool)
		return truth, isBoolean
	case typeInteger:
		n, err := strconv.Atoi(text)
		inRange := (in.Min == nil || n >= *in.Min) && (in.Max == nil || n <= *in.Max)
		return json.Number(strconv.Itoa(n)), err == nil && inRange
	default:
		return text, in.Pattern == "" || matchesWhole(in.Pattern, text)
	}
}

func matchesWhole(pattern, text string) bool {
	re, err := regexp.Compile(pattern)
	if err != nil {
		return false
	}
	re.Longest()
	match := re.FindStringIndex(text)
	return match != nil && match[0] == 0 && match[1] == len(text)
}

// Bind returns the value of every input, from those given and the defaults. Each fault starts with an input's name.
func (r *Runbook) Bind(given map[string]any) (map[string]any, error) {
	var faults document.FaultList
	names := slices.Sorted(maps.Keys(r.Inputs))
	for _, name := range slices.Sorted(maps.Keys(given)) {
		if _, declared := r.Inputs[name]; !declared {
			known := cmp.Or(strings.Join(names, ", "), "none")
			shown := strings.Trim(strconv.Quote(name), `"`)
			faults.Addf("%.64s: the runbook has no such input; it has %s", shown, known)
		}
	}
	values := map[string]any{}
	for _, name := range names {
		input := r.Inputs[name]
		value := given[name]
		if value == nil {
			value = input.Default
		}
		if value == nil {
			faults.Addf("%s: it is required and has no value; give %s", name, input.Accepts())
			continue
		}
		var err error
		values[name], err = input.convert(value)
		faults.AddLines(name+": ", err)
	}
	return values, faults.Err()
}
