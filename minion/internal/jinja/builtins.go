package jinja

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/kballard/go-shellquote"
	"github.com/nikolalohinski/gonja/v2/builtins"
	"github.com/nikolalohinski/gonja/v2/exec"
	"github.com/nikolalohinski/gonja/v2/nodes"
	"github.com/nikolalohinski/gonja/v2/parser"
)

// ownFilters are gonja's, with some added and some replaced.
func ownFilters() *exec.FilterSet {
	toJSON, _ := builtins.Filters.Get("tojson")
	filters := map[string]exec.FilterFunction{
		requiredFilter: require,
		operatorFilter: operate,
		iterableFilter: ofValue(iterable),
		indexedFilter:  ofValue(byCharacters),
		listFilter:     ofValue(func(in *exec.Value) *exec.Value { return newList(itemsOf(in)) }),
		"items":        sortedItems,
		"map":          strictMap,
		"format":       format,
		"round":        round,
		"int":          corrected("int", intOfBool),
		"float":        corrected("float", floatOfBool),
		"length":       corrected("length", lengthOfScalar),
		"count":        corrected("length", lengthOfScalar),
		"reverse":      corrected("reverse", reversedText),
		"urlencode":    corrected("urlencode", encodedText),
		// These are Ansible's.
		"b64encode": ofText(func(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }),
		"quote":     ofText(func(text string) string { return shellquote.Join(text) }),
		"to_json":   toJSON,
	}
	for name := range strings.FieldsSeq("first last list join sort unique min max sum groupby selectattr rejectattr") {
		filters[name] = ofItems(name)
	}
	all := exec.NewFilterSet(map[string]exec.FilterFunction{})
	return all.Update(builtins.Filters).Update(exec.NewFilterSet(filters))
}

func ofValue(filter func(*exec.Value) *exec.Value) exec.FilterFunction {
	return func(_ *exec.Evaluator, in *exec.Value, params *exec.VarArgs) *exec.Value {
		if in.IsError() {
			return in
		}
		if err := params.Take(); err != nil {
			return exec.AsValue(err)
		}
		return filter(in)
	}
}

func ofText(filter func(string) string) exec.FilterFunction {
	return ofValue(func(in *exec.Value) *exec.Value { return exec.AsValue(filter(in.String())) })
}

// require panics, since gonja would drop a returned error.
func require(_ *exec.Evaluator, in *exec.Value, params *exec.VarArgs) *exec.Value {
	if in.IsError() {
		panic(&fault{params.Args[0].Integer(), faultOfRendering(in).text})
	}
	return in
}

func itemsOf(in *exec.Value) (items []*exec.Value) {
	in.Iterate(func(_, _ int, item, _ *exec.Value) bool {
		items = append(items, item)
		return true
	}, func() {})
	return items
}

// newList returns a list behind a pointer, so that what is appended in a loop is still there after it.
func newList(items []*exec.Value) *exec.Value {
	list := make([]any, len(items))
	for i, item := range items {
		list[i] = item.Interface()
	}
	return exec.AsValue(&list)
}

// iterable gives a map's keys in one fixed order. gonja's own differs between runs, and the file would never settle.
func iterable(in *exec.Value) *exec.Value {
	switch {
	case in.IsNil() || in.IsNumber() || in.IsBool():
		return exec.AsValue(fmt.Errorf("%s has no items; give a list", kindOf(in)))
	case isPlainMap(in):
		keys := itemsOf(in)
		slices.SortFunc(keys, func(a, b *exec.Value) int { return strings.Compare(a.String(), b.String()) })
		return newList(keys)
	default:
		return in
	}
}

// byCharacters has an index into text count characters, where gonja counts bytes.
func byCharacters(in *exec.Value) *exec.Value {
	if in.IsString() {
		return exec.AsValue(strings.Split(in.String(), ""))
	}
	return in
}

// isPlainMap is false for a map that the template has written, which has an order of its own.
func isPlainMap(v *exec.Value) bool {
	_, is := v.Interface().(map[string]any)
	return is
}

func sortedItems(e *exec.Evaluator, in *exec.Value, params *exec.VarArgs) *exec.Value {
	if in.IsError() || !isPlainMap(in) {
		items, _ := builtins.Filters.Get("items")
		return items(e, in, params)
	}
	params.KwArgs["case_sensitive"] = exec.AsValue(true)
	return e.ExecuteFilterByName("dictsort", in, params)
}

// strictMap fails for an item that lacks the attribute, or on which the filter fails.
func strictMap(e *exec.Evaluator, in *exec.Value, params *exec.VarArgs) *exec.Value {
	lenient, _ := builtins.Filters.Get("map")
	attribute := cmp.Or(params.KwArgs["attribute"], exec.AsValue("")).String()
	missing := new(int)
	if len(params.Args) == 0 && params.KwArgs["default"] == nil {
		params.KwArgs["default"] = exec.AsValue(missing)
	}
	out := lenient(e, in, params)
	if out.IsError() {
		return out
	}
	for _, item := range itemsOf(out) {
		if item.IsError() {
			return item
		}
		if item.Interface() == any(missing) {
			const text = "an item has no %s; select those that have, with selectattr('%[1]s', 'defined')"
			return exec.AsValue(fmt.Errorf(text, attribute))
		}
	}
	return out
}

// ofItems gives a filter a map's keys in order. It makes an error of a missing attribute, and of no first or last item.
func ofItems(name string) exec.FilterFunction {
	filter, _ := builtins.Filters.Get(name)
	return func(e *exec.Evaluator, in *exec.Value, params *exec.VarArgs) *exec.Value {
		if in.IsError() {
			return in
		}
		in = iterable(byCharacters(in))
		takesOne := slices.Contains([]string{"first", "last", "min", "max"}, name)
		if takesOne && in.IsList() && in.Len() == 0 {
			return exec.AsValue(fmt.Errorf("an empty list has no %s item; test for that first", name))
		}
		attribute := neededAttribute(name, params)
		if in.IsError() || attribute == nil {
			return filter(e, in, params)
		}
		lookUp := exec.NewVarArgs()
		lookUp.KwArgs["attribute"] = attribute
		if found := strictMap(e, in, lookUp); found.IsError() {
			return found
		}
		if takesOne { // gonja would give the attribute in place of its item.
			params.KwArgs["reverse"] = exec.AsValue(name == "max")
			return e.ExecuteFilterByName("first", e.ExecuteFilterByName("sort", in, params), exec.NewVarArgs())
		}
		return filter(e, in, params)
	}
}

// neededAttribute returns the attribute that a filter needs every item to have, or nil.
func neededAttribute(filter string, params *exec.VarArgs) *exec.Value {
	takesItFirst := filter == "groupby" || strings.HasSuffix(filter, "attr")
	asksForIt := len(params.Args) > 1 && strings.HasSuffix(params.Args[1].String(), "defined")
	switch {
	case asksForIt || params.KwArgs["default"] != nil:
		return nil
	case takesItFirst && len(params.Args) > 0:
		return params.Args[0]
	default:
		return params.KwArgs["attribute"]
	}
}

// ownFunctions are gonja's, but range gives a list, where gonja's gives a channel that few filters can read.
func ownFunctions() *exec.Context {
	found, _ := builtins.GlobalFunctions.Get("range")
	counter, _ := found.(func(*exec.Evaluator, *exec.VarArgs) (<-chan int, error))
	functions := exec.EmptyContext().Update(builtins.GlobalFunctions)
	functions.Set("range", func(e *exec.Evaluator, params *exec.VarArgs) ([]int, error) {
		numbers, err := counter(e, params)
		if err != nil {
			return nil, err
		}
		list := []int{}
		for number := range numbers {
			list = append(list, number)
		}
		return list, nil
	})
	return functions
}

// ownMethods leave out those with which gonja would change only a copy.
func ownMethods() exec.Methods {
	ofMaps := map[string]exec.Method[map[string]any]{"update": update}
	for _, name := range []string{"keys", "values", "items", "get", "copy"} {
		ofMaps[name], _ = builtins.Methods.Dict.Get(name)
	}
	methods := builtins.Methods
	methods.Str = textMethods()
	methods.Dict = exec.NewMethodSet(ofMaps)
	methods.List = exec.NewMethodSet(map[string]exec.Method[[]any]{
		"append": grow(func(arg *exec.Value) []*exec.Value { return []*exec.Value{arg} }),
		"extend": grow(itemsOf),
	})
	return methods
}

func grow(more func(arg *exec.Value) []*exec.Value) exec.Method[[]any] {
	return func(_ []any, self *exec.Value, params *exec.VarArgs) (any, error) {
		list, isOwn := self.Interface().(*[]any)
		if !isOwn || len(params.Args) != 1 {
			return nil, errors.New("it takes one argument, and works on a list that the template has made")
		}
		for _, item := range more(params.Args[0]) {
			*list = append(*list, item.Interface())
		}
		return nil, nil
	}
}

func update(_ map[string]any, self *exec.Value, params *exec.VarArgs) (any, error) {
	own, isOwn := self.Interface().(*exec.Dict)
	if !isOwn || len(params.Args) != 1 || !params.Args[0].IsDict() || len(params.KwArgs) > 0 {
		return nil, errors.New("it takes one map, and works on a map that the template has made")
	}
	params.Args[0].Iterate(func(_, _ int, key, value *exec.Value) bool {
		if i := slices.IndexFunc(own.Pairs, func(p *exec.Pair) bool { return p.Key.EqualValueTo(key) }); i >= 0 {
			own.Pairs[i].Value = value
		} else {
			own.Pairs = append(own.Pairs, &exec.Pair{Key: key, Value: value})
		}
		return true
	}, func() {})
	return nil, nil
}

// ownStatements refuse at once what would read a file, also with `ignore missing`.
func ownStatements() *exec.ControlStructureSet {
	refuse := func(_, args *parser.Parser) (nodes.ControlStructure, error) {
		return nil, args.Error(errNoFiles.Error(), args.Current())
	}
	return exec.NewControlStructureSet(map[string]parser.ControlStructureParser{}).
		Update(builtins.ControlStructures).
		Update(exec.NewControlStructureSet(map[string]parser.ControlStructureParser{
			"extends": refuse, "from": refuse, "import": refuse, "include": refuse,
		}))
}
