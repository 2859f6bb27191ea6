package saltapi

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/brine/brine/batch/document"
	"github.com/brine/brine/orchestrator/internal/web/httpauth"
	"github.com/brine/brine/orchestrator/internal/wire"
)

// A family is the functions of the master that one of Salt's clients calls.
type family struct {
	// name starts the name of a function in a result, and noun is for messages.
	name, noun string
	functions  map[string]function
}

// No runner changes anything. So one is safe to repeat, and runner_async needs to store nothing.
var runners = family{runner, "runner", map[string]function{
	"jobs.active":     define(listActive),
	"jobs.list_job":   ofJob(listJob),
	"jobs.list_jobs":  define(searchJobs),
	"jobs.lookup_jid": ofJob(lookUpJob),
	"jobs.print_job":  ofJob(printJob),
	"manage.down":     define(listDown, "removekeys", "tgt", "tgt_type"),
	"manage.present":  define(listConnected),
	"manage.status":   define(listPresence),
	"manage.up":       define(listUp, "tgt", "tgt_type"),
}}

var wheelFunctions = family{wheel, "wheel function", map[string]function{
	"key.accept":        define(acceptKeys[keyGlobs], "match"),
	"key.accept_dict":   define(acceptKeys[keysByState], "match"),
	"key.delete":        define(deleteKeys[keyGlobs], "match"),
	"key.delete_dict":   define(deleteKeys[keysByState], "match"),
	"key.finger":        define(fingerKeys, "match", "hash_type"),
	"key.list":          define(listKeys, "match"),
	"key.list_all":      define(listAllKeys),
	"key.name_match":    define(matchKeys, "match"),
	"key.reject":        define(rejectKeys[keyGlobs], "match"),
	"key.reject_dict":   define(rejectKeys[keysByState], "match"),
	"minions.connected": define(listConnected),
}}

func (f family) find(name string) (function, error) {
	found, known := f.functions[name]
	if !known {
		names := strings.Join(slices.Sorted(maps.Keys(f.functions)), ", ")
		return found, unsupported(fmt.Sprintf("the %s %.40q", f.noun, name), "it has "+names)
	}
	return found, nil
}

// A function is one that the master carries out itself.
type function struct {
	// parameters are all that it has, and positional those that need no name, in Salt's order.
	parameters, positional []string
	prepare                func(arguments part) (action, error)
}

// define makes a function whose parameters are the JSON keys of a struct. Its prepare checks the arguments, and
// leaves all the work to the action.
func define[Arguments any](prepare func(Arguments) (action, error), positional ...string) function {
	f := function{positional: positional, parameters: keysOf[Arguments]()}
	f.prepare = func(p part) (action, error) {
		var arguments Arguments
		if err := p.decode(&arguments); err != nil {
			return nil, err
		}
		return prepare(arguments)
	}
	return f
}

func keysOf[Struct any]() (keys []string) {
	for _, field := range reflect.VisibleFields(reflect.TypeFor[Struct]()) {
		if key := field.Tag.Get("json"); key != "" {
			keys = append(keys, key)
		}
	}
	return keys
}

// timeouts are ignored, since no function of the master waits for minions.
var timeouts = []string{"timeout", "gather_job_timeout"}

// bind gives every argument its parameter's name. Salt's clients put them in arg, in kwarg, or beside fun.
func (f function) bind(c call, beside map[string]any) (map[string]any, error) {
	values, named := splitArguments(slices.Concat(c.Arg, c.Args), c.Kwarg)
	if len(values) > len(f.positional) {
		what := fmt.Sprintf("argument %d of %s", len(f.positional)+1, c.Fun)
		return nil, unsupported(what, "give it by its name, or leave it out")
	}
	placed := map[string]any{}
	for i, value := range values {
		placed[f.positional[i]] = value
	}
	bound := map[string]any{}
	for _, given := range []map[string]any{placed, named, beside} {
		for _, name := range slices.Sorted(maps.Keys(given)) {
			switch {
			case given[name] == nil || slices.Contains(timeouts, name):
			case !slices.Contains(f.parameters, name):
				return nil, unsupported(fmt.Sprintf("the argument %.40q of %s", name, c.Fun), "leave it out")
			case bound[name] != nil:
				return nil, httpauth.Invalid(fmt.Errorf("%s: it is given twice; give it once", name))
			default:
				bound[name] = withMapRead(given[name])
			}
		}
	}
	return bound, nil
}

// withMapRead reads a map that is written as text, as in a form.
func withMapRead(value any) any {
	if text, _ := value.(string); strings.HasPrefix(text, "{") {
		return document.Word(text)
	}
	return value
}

// A call is a command for a function of the master, less the arguments that stand beside fun.
type call struct {
	credentials
	Client     string         `json:"client"`
	Fun        string         `json:"fun"`
	Arg        []any          `json:"arg"`
	Args       []any          `json:"args"`
	Kwarg      map[string]any `json:"kwarg"`
	FullReturn bool           `json:"full_return"`
}

var callKeys = keysOf[call]()

// splitCall returns a call, and the other keys of its part.
func splitCall(p part) (c call, beside map[string]any, err error) {
	if err := p.decode(&beside); err != nil {
		return c, nil, err
	}
	own := map[string]any{}
	for _, key := range callKeys {
		own[key] = beside[key]
		delete(beside, key)
	}
	if beside["jid"] == "" { // A form's field that was left empty.
		delete(beside, "jid")
	}
	err = part(wire.Encode(own)).decode(&c)
	return c, beside, err
}

func readCall(p part, of family) (command, error) {
	c, beside, err := splitCall(p)
	if err != nil {
		return command{}, err
	}
	f, err := of.find(c.Fun)
	if err != nil {
		return command{}, err
	}
	arguments, err := f.bind(c, beside)
	if err != nil {
		return command{}, err
	}
	run, err := f.prepare(wire.Encode(arguments))
	if err != nil {
		return command{}, err
	}
	if c.Client != runner || c.FullReturn {
		run = withResult(run, c.Client, of.name+"."+c.Fun, arguments)
	}
	return command{c.credentials, run}, nil
}
