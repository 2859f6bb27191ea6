package workflow

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/batch/document"
)

const (
	maxReference = 400
	maxExpansion = 384 << 10 // What references may add to one step.
	maxUndo      = 16 << 10  // What is stored of one step's undo.
)

// A reference may lack its end. With a second dollar sign its start is only text.
var reference = regexp.MustCompile(`(?s)\$\$\{\{|\$\{\{(.*?)(\}\}|$)`)

// A Reference is to an input, or to what a step has returned.
type Reference struct {
	Input, Step string
	// Part says what of a step is meant: "return" for the return of its only minion,
	// "returns" for a map of each minion's return, or "minions" for their ids.
	Part string
	// keys lead into the value.
	keys []string
}

// HasReference reports whether a text is settled only when its step starts.
func HasReference(text string) bool { return strings.Contains(text, "${{") }

var stepParts = []string{"return", "returns", "minions"}

func parseReference(text string) (Reference, error) {
	parts := strings.Split(strings.TrimSpace(text), ".")
	wellFormed := !slices.Contains(parts, "") && len(text) <= maxReference
	if wellFormed && len(parts) >= 2 && parts[0] == "inputs" {
		return Reference{Input: parts[1], keys: parts[2:]}, nil
	}
	if wellFormed && len(parts) >= 3 && parts[0] == "steps" && slices.Contains(stepParts, parts[2]) {
		return Reference{Step: parts[1], Part: parts[2], keys: parts[3:]}, nil
	}
	return Reference{}, fmt.Errorf("%.60q is not a reference; "+
		"write inputs.NAME, steps.NAME.return, .returns or .minions, or $${{ for the text", text)
}

// descend follows keys into a value. A key, such as a minion's id, may have dots of its own.
func descend(value any, keys []string) (any, error) {
	fields, _ := value.(map[string]any)
	for n := len(keys); n > 0; n-- {
		if inner, found := fields[strings.Join(keys[:n], ".")]; found {
			return descend(inner, keys[n:])
		}
	}
	if len(keys) > 0 {
		return nil, fmt.Errorf("the value has no key %.40q", keys[0])
	}
	return value, nil
}

// Resolve returns a copy of the step with a value in place of each reference. It reads
// only the step's own text, so a value is never taken for a reference.
func (s *Step) Resolve(lookUp func(Reference) (any, error)) (Step, error) {
	r := resolver{lookUp: func(ref Reference) (any, error) {
		value, err := lookUp(ref)
		if err != nil {
			return nil, err
		}
		return descend(value, ref.keys)
	}}
	resolved := r.step("", *s)
	return resolved, r.faults.Err()
}

// A resolver knows where references may stand. It both checks a step and resolves it, so the two cannot disagree.
type resolver struct {
	lookUp func(Reference) (any, error)
	added  int
	faults document.FaultList
}

// A ban says why a reference may not stand somewhere, or nothing if it may.
type ban func(Reference) string

func anywhere(Reference) string { return "" }

func inShell(Reference) string {
	return `a reference must not stand in shell text, where its value would run; ` +
		`pass it through env, as in kwarg: {cmd: echo "$V", env: {V: '${{ ... }}'}}`
}

func elsewhere(Reference) string {
	return "a reference cannot stand here; it can in the values of tgt, arg, kwarg, metadata and with"
}

func inTemplate(Reference) string {
	return "a reference must not stand in a template, where its value would run; write {{ inputs.NAME }}"
}

func inValidate(Reference) string {
	return "a reference must not stand in shell text, where its value would run; validate has only %s"
}

func inWords(Reference) string {
	return "words are parsed again, so they take no reference; write arg and kwarg"
}

func (r *resolver) step(path string, s Step) Step {
	s.Spec = r.spec(path, s.Spec)
	s.With = r.fields(path+"with", s.With, anywhere)
	if s.Undo != nil {
		s.Undo = new(r.spec(path+"undo.", *s.Undo))
		if len(asText(s.Undo)) > maxUndo {
			r.faults.Addf("%sundo: with its values it is larger than %d KiB; "+
				"put the long parts in a script", path, maxUndo>>10)
		}
	}
	return s
}

func (r *resolver) spec(path string, s batch.Spec) batch.Spec {
	s.Target = r.target(path+"tgt", s)
	s.Metadata = r.fields(path+"metadata", s.Metadata, anywhere)
	s.TemplateInputs = r.fields(path+"template_inputs", s.TemplateInputs, anywhere)
	s.BreakGlass = r.text(path+"break_glass", s.BreakGlass, elsewhere)
	s.Order = r.text(path+"order", s.Order, elsewhere)
	s.GroupBy = r.text(path+"group_by", s.GroupBy, elsewhere)
	s.Limit = r.filters(path+"limit", s.Limit)
	s.Exclude = r.filters(path+"exclude", s.Exclude)
	s.Locks = slices.Clone(s.Locks)
	s.Returners = slices.Clone(s.Returners)
	s.CanaryCover = slices.Clone(s.CanaryCover)
	for i, grain := range s.CanaryCover {
		s.CanaryCover[i] = r.text(path+"canary_cover", grain, elsewhere)
	}
	for i, lock := range s.Locks {
		s.Locks[i] = batch.Lock(r.text(path+"locks", string(lock), elsewhere))
	}
	for i, name := range s.Returners {
		s.Returners[i] = r.text(path+"ret", name, elsewhere)
	}
	s.Call = r.call(path, s.Call)
	s.Calls = slices.Clone(s.Calls)
	s.OnFailure = slices.Clone(s.OnFailure)
	for i, call := range s.Calls {
		s.Calls[i] = r.call(fmt.Sprintf("%scalls[%d].", path, i), call)
	}
	for i, call := range s.OnFailure {
		s.OnFailure[i] = r.call(fmt.Sprintf("%son_failure[%d].", path, i), call)
	}
	return s
}

func (r *resolver) filters(path string, filters batch.Target) batch.Target {
	filters = slices.Clone(filters)
	for i, filter := range filters {
		filters[i] = r.text(path, filter, elsewhere)
	}
	return filters
}

func (r *resolver) target(path string, s batch.Spec) (words batch.Target) {
	idsOnly := func(ref Reference) string {
		if ref.Step != "" && s.TargetType != "list" {
			return "a minion's return must not become a pattern; add tgt_type: list"
		}
		return ""
	}
	for _, word := range s.Target {
		value := r.value(path, word, idsOnly)
		items, isList := value.([]any)
		if !isList {
			items = []any{value}
		}
		for _, item := range items {
			words = append(words, asText(item))
		}
	}
	return words
}

func (r *resolver) call(path string, c batch.Call) batch.Call {
	c.OnlyIf = r.text(path+"onlyif", c.OnlyIf, inShell)
	c.Unless = r.text(path+"unless", c.Unless, inShell)
	c.Fun = r.text(path+"fun", c.Fun, elsewhere)
	c.RunOn = r.text(path+"run_on", c.RunOn, elsewhere)
	c.Name = r.text(path+"name", c.Name, elsewhere)
	c.IfChanged = slices.Clone(c.IfChanged)
	for i, name := range c.IfChanged {
		c.IfChanged[i] = r.text(path+"if_changed", name, elsewhere)
	}
	for _, name := range slices.Sorted(maps.Keys(c.EnvFrom)) {
		r.text(path+"env_from."+name, c.EnvFrom[name], elsewhere)
	}
	if c.Cleanup != nil {
		c.Cleanup = new(r.call(path+"cleanup.", *c.Cleanup))
	}
	c.Arg = slices.Clone(c.Arg)
	c.Words = slices.Clone(c.Words)
	shell := strings.HasPrefix(c.Fun, "cmd.")
	args, words := ban(anywhere), ban(inWords)
	if shell {
		args, words = inShell, inShell
	}
	for i, arg := range c.Arg {
		c.Arg[i] = r.value(fmt.Sprintf("%sarg[%d]", path, i), arg, args)
	}
	for i, word := range c.Words {
		c.Words[i] = r.text(fmt.Sprintf("%swords[%d]", path, i), word, words)
	}
	switch {
	case shell:
		c.Kwarg = r.shellKeywords(path+"kwarg", c.Kwarg)
	case c.Fun == "file.managed":
		c.Kwarg = r.fileKeywords(path+"kwarg", c)
	default:
		c.Kwarg = r.fields(path+"kwarg", c.Kwarg, anywhere)
	}
	return c
}

// fileKeywords keeps values out of the keywords of file.managed that are code.
func (r *resolver) fileKeywords(path string, c batch.Call) map[string]any {
	kwarg := maps.Clone(c.Kwarg)
	for _, name := range slices.Sorted(maps.Keys(kwarg)) {
		banned := ban(anywhere)
		switch {
		case name == "validate":
			banned = inValidate
		case name == "template":
			banned = elsewhere
		case name == "contents" && c.IsTemplate():
			banned = inTemplate
		}
		kwarg[name] = r.value(path+"."+name, kwarg[name], banned)
	}
	return kwarg
}

// shellKeywords lets values into a command only where it takes them as data. A
// whole env is not such a place, since its names could choose what is loaded.
func (r *resolver) shellKeywords(path string, kwarg map[string]any) map[string]any {
	kwarg = maps.Clone(kwarg)
	for _, name := range slices.Sorted(maps.Keys(kwarg)) {
		switch env, isMap := kwarg[name].(map[string]any); {
		case name == "env" && isMap:
			env = r.fields(path+".env", env, anywhere)
			for variable, value := range env {
				env[variable] = asText(value)
			}
			kwarg[name] = env
		case name == "stdin" && kwarg[name] != nil:
			kwarg[name] = asText(r.value(path+".stdin", kwarg[name], anywhere))
		case name == "cwd", name == "runas", name == "timeout":
			kwarg[name] = r.value(path+"."+name, kwarg[name], anywhere)
		default:
			kwarg[name] = r.value(path+"."+name, kwarg[name], inShell)
		}
	}
	return kwarg
}

func (r *resolver) fields(path string, fields map[string]any, banned ban) map[string]any {
	fields = maps.Clone(fields)
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		r.text(path, key, elsewhere)
		fields[key] = r.value(path+"."+key, fields[key], banned)
	}
	return fields
}

// value keeps the type of a reference that stands alone.
func (r *resolver) value(path string, value any, banned ban) any {
	switch value := value.(type) {
	case string:
		if whole := reference.FindString(value); whole == value && strings.HasPrefix(value, "${{") {
			return r.expand(path, value, banned)
		}
		return r.text(path, value, banned)
	case map[string]any:
		return r.fields(path, value, banned)
	case []any:
		value = slices.Clone(value)
		for i, item := range value {
			value[i] = r.value(fmt.Sprintf("%s[%d]", path, i), item, banned)
		}
		return value
	default:
		return value
	}
}

func (r *resolver) text(path, text string, banned ban) string {
	return reference.ReplaceAllStringFunc(text, func(match string) string {
		if match == "$${{" {
			return match[1:]
		}
		return asText(r.expand(path, match, banned))
	})
}

func (r *resolver) expand(path, match string, banned ban) (value any) {
	inner, closed := strings.CutSuffix(strings.TrimPrefix(match, "${{"), "}}")
	ref, err := parseReference(inner)
	switch {
	case r.added > maxExpansion: // That fault has been reported.
		return ""
	case !closed:
		err = errors.New("a reference lacks its }}; add that, or write $${{ for the text")
	case err != nil: // It is reported below.
	case banned(ref) != "":
		r.faults.Addf("%s: %s", path, banned(ref))
		return "x" // Which is valid anywhere, so that this is the only fault.
	default:
		value, err = r.lookUp(ref)
	}
	r.added += len(asText(value))
	if r.added > maxExpansion {
		err = fmt.Errorf("the values of the step's references come to more than %d KiB; "+
			"pass less, or a file's path", maxExpansion>>10)
	}
	if err != nil {
		r.faults.Addf("%s: %w", path, err)
		return "?"
	}
	return value
}

// asText returns text as it is, nothing for nil, and anything else as JSON.
func asText(value any) string {
	if text, isText := value.(string); isText || value == nil {
		return text
	}
	var out bytes.Buffer
	enc := json.NewEncoder(&out)
	enc.SetEscapeHTML(false)
	_ = enc.Encode(value) // It was decoded from a document or from JSON.
	return strings.TrimSuffix(out.String(), "\n")
}

// Referenced returns the steps whose returns any other refers to.
func (w *Workflow) Referenced() map[string]bool {
	referenced := map[string]bool{}
	for _, s := range w.Steps {
		r := resolver{lookUp: func(ref Reference) (any, error) {
			referenced[ref.Step] = true
			return "", nil
		}}
		r.step("", *s)
	}
	return referenced
}
