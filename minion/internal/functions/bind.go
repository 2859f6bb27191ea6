package functions

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/batch/document"
	"github.com/brine/brine/bus"
)

// A parameter is a field of a function's arguments, tagged `arg:"NAME,KIND"`.
type parameter struct {
	name, kind string
	value      reflect.Value
	set        bool
}

// The kinds of parameter. With none, it is optional and may be given by position or by name.
const (
	required = "required"
	verbatim = "verbatim" // Required, and the first word whatever that looks like.
	keyword  = "keyword"  // Only by name.
	rest     = "rest"     // A slice of the positional arguments that are left.
	others   = "others"   // A map of the keywords that are left.
)

// A word is an argument as it was typed, whose meaning the parameter decides.
type word string

type parameters []*parameter

func parametersOf(args any) (all parameters) {
	v := reflect.ValueOf(args).Elem()
	for _, field := range reflect.VisibleFields(v.Type()) {
		name, kind, _ := strings.Cut(field.Tag.Get("arg"), ",")
		if !field.Anonymous {
			all = append(all, &parameter{name: name, kind: kind, value: v.FieldByIndex(field.Index)})
		}
	}
	return all
}

func (ps parameters) find(match func(*parameter) bool) *parameter {
	if i := slices.IndexFunc(ps, match); i >= 0 {
		return ps[i]
	}
	return nil
}

// byName returns the parameter that takes a keyword.
func (ps parameters) byName(name string) *parameter {
	return ps.find(func(p *parameter) bool {
		return p.name == name && p.kind != rest || p.kind == others && isIdentifier(name)
	})
}

func (ps parameters) nextPositional() *parameter {
	return ps.find(func(p *parameter) bool { return p.kind == rest || !p.set && p.kind != keyword && p.kind != others })
}

func isIdentifier(name string) bool {
	const letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_"
	return name != "" && strings.Contains(letters, name[:1]) && strings.Trim(name, letters+"0123456789") == ""
}

// bind fills the struct that args points at from a call's arguments or words.
func bind(args any, call batch.Call) error {
	ps := parametersOf(args)
	positional := slices.Clone(call.Arg)
	var faults []error
	for _, name := range slices.Sorted(maps.Keys(call.Kwarg)) {
		p := ps.byName(name)
		if p == nil {
			return unknownKeyword(name)
		}
		faults = append(faults, p.take(name, call.Kwarg[name]))
	}
	for i, w := range call.Words {
		name, value, hasName := strings.Cut(w, "=")
		if p := ps.byName(name); hasName && p != nil && (i > 0 || ps[0].kind != verbatim) {
			faults = append(faults, p.take(name, word(value)))
		} else {
			positional = append(positional, word(w))
		}
	}
	for _, value := range positional {
		p := ps.nextPositional()
		if name := meantKeyword(value, p); name != "" {
			return unknownKeyword(name)
		}
		if p == nil {
			return fmt.Errorf("%.40q is one argument too many; "+
				"put quotes around words that belong together", fmt.Sprint(value))
		}
		faults = append(faults, p.take(p.name, value))
	}
	if p := ps.find(func(p *parameter) bool { return !p.set && (p.kind == required || p.kind == verbatim) }); p != nil {
		return fmt.Errorf("%s is missing", p.name)
	}
	return errors.Join(faults...)
}

func unknownKeyword(name string) error { return fmt.Errorf("it has no parameter %.40q", name) }

// saltKeywords are those of Salt that Brine lacks, on functions that would take such a word for an optional argument.
var saltKeywords = []string{
	"attr", "bg", "delimiter", "ordered", "output_encoding", "password", "purge_desired", "removed",
	"reset_system_locale", "saltenv", "stdin_raw_newlines", "success_stderr", "success_stdout", "template", "use_vt",
}

// meantKeyword returns the name in a word such as name=value, unless the word may well be meant for a parameter.
func meantKeyword(value any, p *parameter) string {
	w, _ := value.(word)
	name, _, hasName := strings.Cut(string(w), "=")
	if !hasName || !isIdentifier(name) {
		return ""
	}
	if p == nil || p.kind == rest || (p.kind == "" && slices.Contains(saltKeywords, name)) {
		return name
	}
	return ""
}

func (p *parameter) take(name string, value any) error {
	if value == nil && p.kind == verbatim {
		return fmt.Errorf("%s is missing", name)
	}
	repeated := p.set
	p.set = true
	switch t := p.value.Type(); {
	case p.kind == rest:
		item := reflect.New(t.Elem()).Elem()
		defer func() { p.value.Set(reflect.Append(p.value, item)) }()
		return convert(name, item, value)
	case p.kind == others:
		if !repeated {
			p.value.Set(reflect.MakeMap(t))
		}
		item := reflect.New(t.Elem()).Elem()
		defer p.value.SetMapIndex(reflect.ValueOf(name), item)
		return convert(name, item, value)
	case repeated:
		return fmt.Errorf("%s is given twice", name)
	default:
		return convert(name, p.value, value)
	}
}

// convert reads a value as the type of dst. Text takes a word exactly as it
// is, and a number or a boolean as it was written.
func convert(name string, dst reflect.Value, value any) error {
	if value != nil && dst.Type() == reflect.TypeFor[*string]() { // It is text that may be empty.
		dst.Set(reflect.ValueOf(new(string)))
		dst = dst.Elem()
	}
	if w, isWord := value.(word); isWord && dst.Kind() == reflect.String {
		value = string(w)
	} else if isWord {
		value = document.Word(string(w))
	}
	switch text := value.(type) {
	case nil:
		return nil
	case string, json.Number, bool:
		if dst.Kind() == reflect.String {
			dst.SetString(fmt.Sprint(text))
			return nil
		}
	}
	data, err := bus.Encode(value)
	if err == nil {
		err = document.Decode("", data, dst.Addr().Interface())
	}
	if err != nil { // A line number means nothing here.
		return errors.New(strings.ReplaceAll(err.Error(), ":1: ", name+": "))
	}
	return nil
}

// signature shows how a function is called, such as `grains.get KEY [DEFAULT]`.
func signature[Args any](name string) string {
	words := []string{name}
	forms := map[string]string{required: "%s", verbatim: "%s", "": "[%s]", rest: "[%s...]", others: "[%s=VALUE...]"}
	for _, p := range parametersOf(new(Args)) {
		if p.kind == keyword {
			words = append(words, "["+p.name+"=...]")
		} else {
			words = append(words, fmt.Sprintf(forms[p.kind], strings.ToUpper(p.name)))
		}
	}
	return strings.Join(words, " ")
}
