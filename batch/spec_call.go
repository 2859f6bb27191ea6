package batch

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/brine/brine/batch/document"
)

const (
	maxCalls    = 100
	maxAttempts = 10_000 // Of one call. Each is a record in the journal.

	// Reboot is the one function during which a minion's silence is expected.
	Reboot = "system.reboot"

	rebootDeadline = Duration(10 * time.Minute)
	untilTimeout   = Duration(time.Minute)
	untilInterval  = Duration(time.Second)
)

// A Call is one function with its arguments, and when and where it runs.
type Call struct {
	Fun   string         `json:"fun,omitempty"`
	Arg   []any          `json:"arg,omitempty"`
	Kwarg map[string]any `json:"kwarg,omitempty"`
	// Words are arguments as typed, in place of Arg and Kwarg.
	// The function's parameters decide what they mean.
	Words []string `json:"words,omitempty"`

	// Name labels the call in results.
	Name string `json:"name,omitempty"`
	// OnlyIf and Unless are shell commands, which run where the call would.
	// The call is skipped if the first fails or the second succeeds.
	OnlyIf string `json:"onlyif,omitempty" blank:"refuse"`
	Unless string `json:"unless,omitempty" blank:"refuse"`
	// IfChanged names earlier calls. The call is skipped unless one of them has, or may have, changed something.
	IfChanged []string `json:"if_changed,omitempty" blank:"refuse"`
	// EnvFrom gives the call's commands variables, each from a source such as "data.port" or "grains.rack".
	EnvFrom map[string]string `json:"env_from,omitempty"`
	// Deadline is how long the call may run before the minion kills it.
	Deadline Duration `json:"deadline,omitempty"`
	// RunOn is another minion that runs the call on the target's behalf.
	RunOn string `json:"run_on,omitempty" blank:"refuse"`
	Until *Until `json:"until,omitempty" blank:"refuse"`
	// Cleanup is the call's opposite, and is owed from the call's dispatch on.
	// It runs once all the minion's calls have succeeded, and otherwise stays pending.
	Cleanup *Call `json:"cleanup,omitempty" blank:"refuse"`
}

// Until repeats a call until it has succeeded for a while.
type Until struct {
	// Timeout is the time after which a failure is final; a minute by default.
	Timeout Duration `json:"timeout,omitempty"`
	// Interval is the pause between attempts; a second by default.
	Interval Duration `json:"interval,omitempty"`
	// Stable is how long the attempts must succeed in a row.
	Stable Duration `json:"stable,omitempty"`
}

// Shown returns the arguments as Salt's events have them: in one list, the keywords last.
func (c Call) Shown() []any {
	shown := append([]any{}, c.Arg...)
	for _, word := range c.Words {
		shown = append(shown, word)
	}
	if len(c.Kwarg) > 0 {
		shown = append(shown, c.Kwarg)
	}
	return shown
}

// Source returns the argument that names a file for the master to send, if the function takes one.
func (c Call) Source() string {
	switch c.Fun {
	case "pkg.install":
		return c.packageSource()
	case fileManaged, archiveExtracted:
		return c.managedSource()
	}
	name := map[string]string{"cp.get_file": "path", "cmd.script": "source"}[c.Fun]
	for _, word := range c.Words {
		if source, named := strings.CutPrefix(word, name+"="); named && name != "" {
			return source
		}
	}
	switch shown := c.Shown(); {
	case name == "" || len(shown) == 0:
		return ""
	case c.Kwarg[name] != nil:
		return fmt.Sprint(c.Kwarg[name])
	case len(c.Words) > 0: // Keywords may come first.
		return c.Words[max(slices.IndexFunc(c.Words, func(word string) bool { return !isKeyword(word) }), 0)]
	case len(c.Arg) > 0:
		return fmt.Sprint(c.Arg[0])
	default:
		return ""
	}
}

// packageSource returns the first of pkg.install's sources that is neither a path on the minion nor a URL of Salt's.
func (c Call) packageSource() string {
	sources := c.Kwarg["sources"]
	for _, word := range c.Words {
		if value, named := strings.CutPrefix(word, "sources="); named {
			sources = document.Word(value)
		}
	}
	for _, path := range texts(sources) {
		if !strings.HasPrefix(path, "/") && !strings.Contains(strings.TrimPrefix(path, "brine://"), "://") {
			return path
		}
	}
	return ""
}

// texts returns the strings in a user's value, but for a map's keys.
func texts(value any) (all []string) {
	switch value := value.(type) {
	case string:
		return []string{value}
	case []any:
		for _, item := range value {
			all = append(all, texts(item)...)
		}
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			all = append(all, texts(value[key])...)
		}
	}
	return all
}

func isKeyword(word string) bool {
	name, _, named := strings.Cut(word, "=")
	return named && !strings.ContainsFunc(name, notInName)
}

// A guard is a command that decides whether a call runs.
type guard struct {
	command string
	wants   Exit
}

func (c Call) guards() (guards []guard) {
	if c.OnlyIf != "" {
		guards = append(guards, guard{c.OnlyIf, Zero})
	}
	if c.Unless != "" {
		guards = append(guards, guard{c.Unless, NonZero})
	}
	return guards
}

// settled returns the call with its defaults filled in.
func (c Call) settled(deadline Duration) Call {
	c.Deadline = cmp.Or(c.Deadline, deadline)
	if c.Fun == Reboot {
		c.Deadline = cmp.Or(c.Deadline, rebootDeadline)
	}
	if u := c.Until; u != nil {
		c.Until = &Until{
			Timeout:  cmp.Or(u.Timeout, untilTimeout),
			Interval: cmp.Or(u.Interval, untilInterval),
			Stable:   u.Stable,
		}
	}
	return c
}

// A Try is one execution among a minion's calls. A call's attempts are
// numbered from 0: first its onlyif and its unless, and then each run of it.
type Try struct {
	Call    int `json:"call,omitempty"`
	Attempt int `json:"attempt,omitempty"`
}

// After reports whether t comes later than other.
func (t Try) After(other Try) bool {
	return cmp.Or(t.Call-other.Call, t.Attempt-other.Attempt) > 0
}
