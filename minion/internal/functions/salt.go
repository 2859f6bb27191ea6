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
	return string(data)
}
