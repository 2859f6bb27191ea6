// Package document reads what people write: config, grains and batch files,
// API requests, and the words of a command line.
//
// One document means the same as YAML or JSON, in UTF-8 or UTF-16, with any
// line ending. Reading is strict: an unknown or repeated key is an error that
// names its line, and no value is reinterpreted, so 007, 1.10 and no stay text.
package document

import (
	"encoding"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

const (
	maxBytes  = 4 << 20
	maxDepth  = 32
	maxValues = 500_000 // After aliases are expanded.
	maxFaults = 20
)

// Decode reads data into what v points at, matching keys to json tags. Fields
// that the document omits or sets to null keep their values. A single value
// is accepted for a list. A field tagged `blank:"refuse"` is a safeguard, which an unset
// variable in a template must not switch off. A map tagged `list:"merge"` may also be written as a
// list of maps. In a map of lists tagged `single:"words"`, a single value is the list of its words.
// Numbers that land in an `any` are [encoding/json.Number].
//
// The error has one line per fault, each starting with name and a line number.
func Decode(name string, data []byte, v any) error {
	root, err := parse(data)
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	d := decoder{name: name}
	if root != nil && d.withinLimits(root, 0) {
		d.assign(reflect.ValueOf(v).Elem(), root, "")
	}
	return d.faults.Err()
}

type decoder struct {
	name   string
	values int
	bytes  int
	faults FaultList
}

func (d *decoder) fail(n *yaml.Node, path, format string, args ...any) {
	if len(d.faults) == maxFaults {
		return
	}
	if path != "" {
		path += ": "
	}
	d.faults.Addf("%s:%d: %s%s", d.name, n.Line, path, fmt.Sprintf(format, args...))
}

// withinLimits walks the tree as it would be expanded, so that nothing after
// it needs to fear an alias bomb or an alias that contains itself.
func (d *decoder) withinLimits(n *yaml.Node, depth int) bool {
	n = resolve(n)
	d.values++
	d.bytes += len(n.Value)
	switch {
	case depth > maxDepth:
		d.fail(n, "", "values are nested more than %d deep; flatten them", maxDepth)
		return false
	case d.values > maxValues || d.bytes > maxBytes:
		d.fail(n, "", "the document expands to more than %d values or %d MiB; make it smaller", maxValues, maxBytes>>20)
		return false
	}
	for _, child := range n.Content {
		if !d.withinLimits(child, depth+1) {
			return false
		}
	}
	return true
}

func resolve(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

func (d *decoder) assign(dst reflect.Value, n *yaml.Node, path string) {
	n = resolve(n)
	_, readsText := reflect.TypeAssert[encoding.TextUnmarshaler](dst.Addr())
	// A type with rules of its own also judges a blank, which an unset variable
	// in a template leaves: `batch:` must not come to mean every minion at once.
	if n.Kind == yaml.ScalarNode && scalar(n) == nil && (!readsText || n.Value != "") {
		return
	}
	if readsText {
		d.assignScalar(dst, n, path)
		return
	}
	switch dst.Kind() {
	case reflect.Interface:
		dst.Set(reflect.ValueOf(d.untyped(n, path)))
	case reflect.Pointer:
		dst.Set(reflect.New(dst.Type().Elem()))
		d.assign(dst.Elem(), n, path)
	case reflect.Struct:
		d.assignStruct(dst, n, path)
	case reflect.Map:
		dst.Set(reflect.MakeMap(dst.Type()))
		for _, p := range d.pairs(n, path) {
			item := reflect.New(dst.Type().Elem()).Elem()
			d.assign(item, p.value, join(path, p.key.Value))
			dst.SetMapIndex(reflect.ValueOf(p.key.Value), item)
		}
	case reflect.Slice:
		items := n.Content
		if n.Kind != yaml.SequenceNode {
			items = []*yaml.Node{n}
		}
		dst.Set(reflect.MakeSlice(dst.Type(), len(items), len(items)))
		for i, item := range items {
			if dst.Type().Elem().Kind() == reflect.Struct {
				d.assign(dst.Index(i), item, fmt.Sprintf("%s[%d]", path, i))
			} else {
				d.assign(dst.Index(i), item, path)
			}
		}
	default:
		d.assignScalar(dst, n, path)
	}
}

func (d *decoder) untyped(n *yaml.Node, path string) any {
	switch n.Kind {
	case yaml.MappingNode:
		var m map[string]any
		d.assign(reflect.ValueOf(&m).Elem(), n, path)
		return m
	case yaml.SequenceNode:
		var list []any
		d.assign(reflect.ValueOf(&list).Elem(), n, path)
		return list
	default:
		return scalar(n)
	}
}

func (d *decoder) assignStruct(dst reflect.Value, n *yaml.Node, path string) {
	var names []string
	var fields []reflect.StructField
	for _, f := range reflect.VisibleFields(dst.Type()) {
		if name, _, _ := strings.Cut(f.Tag.Get("json"), ","); name != "" && name != "-" {
			names = append(names, name)
			fields = append(fields, f)
		}
	}
	for _, p := range d.pairs(n, path) {
		key := p.key.Value
		blank := p.value.Kind == yaml.ScalarNode && p.value.Value == ""
		switch i := slices.Index(names, key); {
		case i >= 0 && blank && fields[i].Tag.Get("blank") == "refuse":
			d.fail(p.key, join(path, key), "it is blank; give it a value, or remove it")
		case i >= 0:
			d.assignField(dst.FieldByIndex(fields[i].Index), fields[i].Tag, p.value, join(path, key))
		case len(names) == 0:
			d.fail(p.key, path, "unknown key %q; none is taken here", key)
		default:
			d.fail(p.key, path, "unknown key %q; the nearest known key is %q", key, Nearest(key, names))
		}
	}
}

func (d *decoder) assignField(dst reflect.Value, tag reflect.StructTag, n *yaml.Node, path string) {
	if tag.Get("list") == "merge" {
		n = mergeList(n)
	}
	if tag.Get("single") == "words" && n.Kind == yaml.MappingNode {
		split := &yaml.Node{Kind: yaml.MappingNode, Line: n.Line}
		for _, p := range d.pairs(n, path) {
			split.Content = append(split.Content, p.key, splitWords(p.value))
		}
		n = split
	}
	d.assign(dst, n, path)
}

// splitWords turns a single value into the list of its words, and leaves any other node as it is.
func splitWords(n *yaml.Node) *yaml.Node {
	if n.Kind != yaml.ScalarNode || scalar(n) == nil {
		return n
	}
	list := &yaml.Node{Kind: yaml.SequenceNode, Line: n.Line}
	for word := range strings.FieldsSeq(n.Value) {
		item := &yaml.Node{
			Kind:  yaml.ScalarNode,
			Style: yaml.DoubleQuotedStyle,
			Tag:   "!!str",
			Value: word,
			Line:  n.Line,
		}
		list.Content = append(list.Content, item)
	}
	return list
}

// mergeList turns a list of maps into one map with all their entries, and leaves any other node as it is.
func mergeList(n *yaml.Node) *yaml.Node {
	if n.Kind != yaml.SequenceNode {
		return n
	}
	merged := &yaml.Node{Kind: yaml.MappingNode, Line: n.Line}
	for _, item := range n.Content {
		item = resolve(item)
		if item.Kind != yaml.MappingNode {
			return n
		}
		merged.Content = append(merged.Content, item.Content...)
	}
	return merged
}

func (d *decoder) assignScalar(dst reflect.Value, n *yaml.Node, path string) {
	if n.Kind != yaml.ScalarNode {
		d.fail(n, path, "want a single value, not %s; if it is text, put it in quotes", describe(n))
		return
	}
	if u, ok := reflect.TypeAssert[encoding.TextUnmarshaler](dst.Addr()); ok {
		if err := u.UnmarshalText([]byte(n.Value)); err != nil {
			d.fail(n, path, "%v", err)
		}
		return
	}
	switch dst.Kind() {
	case reflect.String:
		dst.SetString(n.Value)
	case reflect.Bool:
		switch strings.ToLower(n.Value) {
		case "true", "yes", "on":
			dst.SetBool(true)
		case "false", "no", "off":
			dst.SetBool(false)
		default:
			d.fail(n, path, "want true or false, not %s", describe(n))
		}
	default:
		i, err := strconv.ParseInt(n.Value, 10, dst.Type().Bits())
		if err != nil {
			d.fail(n, path, "want a whole number, not %s", describe(n))
			return
		}
		dst.SetInt(i)
	}
}

type pair struct{ key, value *yaml.Node }

// pairs lists a map's entries, with those that `<<` merges in and it does not override.
func (d *decoder) pairs(n *yaml.Node, path string) []pair {
	if n.Kind != yaml.MappingNode {
		d.fail(n, path, "want `key: value` pairs, not %s", describe(n))
		return nil
	}
	var own, merged []pair
	lines := map[string]int{}
	for entry := range slices.Chunk(n.Content, 2) {
		key, value := resolve(entry[0]), resolve(entry[1])
		first, repeated := lines[key.Value]
		switch {
		case key.Kind != yaml.ScalarNode:
			d.fail(key, path, "a key must be a name, not %s; if it is text, put it in quotes", describe(key))
		case key.Tag == "!!merge" && value.Kind == yaml.SequenceNode:
			for _, source := range value.Content {
				merged = append(merged, d.pairs(resolve(source), path)...)
			}
		case key.Tag == "!!merge":
			merged = append(merged, d.pairs(value, path)...)
		case repeated:
			d.fail(key, path, "key %q is already set on line %d; remove one", key.Value, first)
		default:
			lines[key.Value] = key.Line
			own = append(own, pair{key, value})
		}
	}
	for _, p := range merged {
		if _, set := lines[p.key.Value]; !set {
			lines[p.key.Value] = p.key.Line
			own = append(own, p)
		}
	}
	return own
}

func describe(n *yaml.Node) string {
	switch n.Kind {
	case yaml.MappingNode:
		return "a map"
	case yaml.SequenceNode:
		return "a list"
	default:
		return fmt.Sprintf("%.40q", n.Value)
	}
}

func join(path, key string) string {
	if path == "" {
		return key
	}
	return path + "." + key
}
