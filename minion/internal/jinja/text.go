package jinja

import (
	"errors"
	"fmt"
	"math"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/nikolalohinski/gonja/v2/builtins"
	"github.com/nikolalohinski/gonja/v2/exec"
)

// These are the filters and methods of text and numbers that gonja gets wrong.

// textMethods are those of gonja's that the tests find right, and the corrected ones.
func textMethods() *exec.MethodSet[string] {
	methods := map[string]exec.Method[string]{
		"split":   split(false),
		"rsplit":  split(true),
		"replace": replace,
		"strip":   strip(strings.Trim),
		"lstrip":  strip(strings.TrimLeft),
		"rstrip":  strip(strings.TrimRight),
	}
	for name := range strings.FieldsSeq(`capitalize count endswith format isalnum isalpha isdigit islower isupper join
		lower partition removeprefix removesuffix splitlines startswith upper zfill`) {
		methods[name], _ = builtins.Methods.Str.Get(name)
	}
	return exec.NewMethodSet(methods)
}

func split(fromRight bool) exec.Method[string] {
	return func(text string, _ *exec.Value, params *exec.VarArgs) (any, error) {
		if len(params.Args)+len(params.KwArgs) == 0 {
			return strings.Fields(text), nil
		}
		var separator string
		var most int
		err := params.Take(
			exec.PositionalArgument("sep", nil, exec.StringArgument(&separator)),
			exec.KeywordArgument("maxsplit", exec.AsValue(-1), exec.IntArgument(&most)),
		)
		if err != nil || separator == "" {
			return nil, errors.New("it takes nothing, or a separator and perhaps a count")
		}
		parts := strings.Split(text, separator)
		switch cut := len(parts) - most; {
		case most < 0 || cut <= 1:
			return parts, nil
		case fromRight:
			return append([]string{strings.Join(parts[:cut], separator)}, parts[cut:]...), nil
		default:
			return strings.SplitN(text, separator, most+1), nil
		}
	}
}

func strip(trim func(text, characters string) string) exec.Method[string] {
	return func(text string, _ *exec.Value, params *exec.VarArgs) (any, error) {
		var characters string
		err := params.Take(exec.KeywordArgument("chars", exec.AsValue(" \t\r\n\v\f"), exec.StringArgument(&characters)))
		return trim(text, characters), err
	}
}

func replace(text string, _ *exec.Value, params *exec.VarArgs) (any, error) {
	var from, to string
	var most int
	err := params.Take(
		exec.PositionalArgument("old", nil, exec.StringArgument(&from)),
		exec.PositionalArgument("new", nil, exec.StringArgument(&to)),
		exec.KeywordArgument("count", exec.AsValue(-1), exec.IntArgument(&most)),
	)
	return strings.Replace(text, from, to, most), err
}

// format is Python's %, in which each placeholder says what to make of its value.
func format(_ *exec.Evaluator, in *exec.Value, params *exec.VarArgs) *exec.Value {
	if in.IsError() {
		return in
	}
	args := params.Args
	var fault error
	text := regexp.MustCompile(`%[-+ #0]*\d*(\.\d+)?.?`).ReplaceAllStringFunc(in.String(), func(holder string) string {
		if holder == "%%" {
			return "%"
		}
		if len(args) == 0 {
			fault = errors.New("the format has more placeholders than values; write %% for a %")
			return ""
		}
		value := args[0]
		args = args[1:]
		switch verb := holder[len(holder)-1:]; {
		case verb == "s":
			return fmt.Sprintf(holder, value.String())
		case strings.ContainsAny(verb, "dxXo") && value.IsNumber():
			return fmt.Sprintf(holder, value.Integer())
		case strings.ContainsAny(verb, "feE") && value.IsNumber():
			return fmt.Sprintf(holder, value.Float())
		default:
			fault = fmt.Errorf("the placeholder %s does not take %s; write %%s", holder, kindOf(value))
			return ""
		}
	})
	switch {
	case fault != nil:
		return exec.AsValue(fault)
	case len(args)+len(params.KwArgs) > 0:
		return exec.AsValue(errors.New("the format has more values than placeholders; drop some"))
	default:
		return exec.AsValue(text)
	}
}

// round takes a half to the even neighbour, and leaves a whole number whole.
func round(_ *exec.Evaluator, in *exec.Value, params *exec.VarArgs) *exec.Value {
	var digits int
	var method string
	err := params.Take(
		exec.KeywordArgument("precision", exec.AsValue(0), exec.IntArgument(&digits)),
		exec.KeywordArgument("method", exec.AsValue("common"), exec.StringArgument(&method)),
	)
	scale := math.Pow10(digits)
	switch {
	case in.IsError(), in.IsInteger() && method == "common" && digits >= 0:
		return in
	case err != nil || !in.IsNumber() || digits < 0:
		return exec.AsValue(errors.New("round takes a number, and a precision from 0; make a number with | float"))
	case method == "ceil":
		return exec.AsValue(math.Ceil(in.Float()*scale) / scale)
	case method == "floor":
		return exec.AsValue(math.Floor(in.Float()*scale) / scale)
	case method != "common":
		return exec.AsValue(errors.New("the method of round is unknown; write common, ceil or floor"))
	default:
		rounded, _ := strconv.ParseFloat(strconv.FormatFloat(in.Float(), 'f', digits, 64), 64) // It was just printed.
		return exec.AsValue(rounded)
	}
}

// corrected answers for the values that one of gonja's filters gets wrong, and passes the rest on.
func corrected(name string, answer func(in *exec.Value) any) exec.FilterFunction {
	filter, _ := builtins.Filters.Get(name)
	return func(e *exec.Evaluator, in *exec.Value, params *exec.VarArgs) *exec.Value {
		if in.IsError() {
			return in
		}
		if own := answer(in); own != nil {
			return exec.AsValue(own)
		}
		return filter(e, in, params)
	}
}

func intOfBool(in *exec.Value) any {
	if !in.IsBool() {
		return nil
	}
	return map[bool]int{false: 0, true: 1}[in.Bool()]
}

func floatOfBool(in *exec.Value) any {
	if !in.IsBool() {
		return nil
	}
	return map[bool]float64{false: 0, true: 1}[in.Bool()]
}

func lengthOfScalar(in *exec.Value) any {
	if in.IsNil() || in.IsBool() || in.IsNumber() {
		return fmt.Errorf("%s has no length; make text with | string", kindOf(in))
	}
	return nil
}

func reversedText(in *exec.Value) any {
	if !in.IsString() {
		return nil
	}
	characters := []rune(in.String())
	slices.Reverse(characters)
	return string(characters)
}

func encodedText(in *exec.Value) any {
	if !in.IsString() {
		return nil
	}
	return strings.NewReplacer("+", "%20", "%2F", "/").Replace(url.QueryEscape(in.String()))
}
