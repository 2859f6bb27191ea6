package functions

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
)

// keptFromSalt reports whether a call is the minion's own even under salt_call.
func (env Env) keptFromSalt(name string) bool {
	switch name {
	case "http.query", "network.connect", "service.status":
		// Salt's versions succeed whatever they find, so no canary would fail.
		return true
	case batch.Reboot, rebootRequiredName: // Salt's reboot would give up the slot at once.
		return true
	case "file.managed", "file.directory", "file.absent", "archive.extracted", batch.Fetch:
		// Salt has these only as states, which salt-call cannot be given as a function.
		return true
	case refreshGrainsName:
		return false
	default: // Salt knows nothing of Brine's jobs and files.
		_, builtIn := registry[name]
		return builtIn && strings.HasPrefix(name, "saltutil.") || env.File != ""
	}
}

// saltCall hands a call to the machine's own Salt.
func saltCall(ctx context.Context, env Env, call batch.Call) (Result, error) {
	words := append([]string{call.Fun}, call.Words...)
	for _, arg := range call.Arg {
		words = append(words, saltWord(arg))
	}
	for _, name := range slices.Sorted(maps.Keys(call.Kwarg)) {
		words = append(words, name+"="+saltWord(call.Kwarg[name]))
	}
	argv := []string{"salt-call", "--local", "--out=json", "--retcode-passthrough"}
	if slices.ContainsFunc(words, func(word string) bool { return strings.HasPrefix(word, "-") }) {
		argv = append(argv, "--")
	}
	r, err := env.run(ctx, program{label: call.Fun, argv: append(argv, words...)})
	var output struct {
		Local json.RawMessage `json:"local"`
	}
	// Salt's modules sometimes print before its answer.
	answer := r.Stdout[max(strings.LastIndex("\n"+r.Stdout, "\n{"), 0):]
	if json.Unmarshal([]byte(answer), &output) != nil || output.Local == nil {
		r.Retcode = cmp.Or(r.Retcode, 1)
		return r.as(cmp.Or(r.output(), "salt-call gave no answer")), err
	}
	// That is all that Salt says when it could not start, stop or enable a service.
	_, builtIn := registry[call.Fun]
	if builtIn && strings.HasPrefix(call.Fun, "service.") && string(output.Local) == "false" {
		r.Retcode = cmp.Or(r.Retcode, 1)
	}
	return r.as(output.Local), err
}

// saltWord writes a value so that Salt, which reads each word as YAML, gets the same again.
func saltWord(value any) string {
	text, _ := value.(string)
	if isIdentifier(strings.ReplaceAll(text, ".", "_")) && text[0] != '.' &&
		!slices.Contains([]string{"true", "false", "yes", "no", "on", "off", "null", "none"}, strings.ToLower(text)) {
		return text
	}
	data, _ := bus.Encode(value) // It was decoded from JSON.
	// Salt takes a word with a # for one with a comment, and keeps it raw, with its quotes.
	return strings.ReplaceAll(string(data), "#", `\u0023`)
}
