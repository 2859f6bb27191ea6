package functions

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"

	"github.com/brine/brine/batch/target"
	"github.com/brine/brine/bus"
)

func init() {
	define("data.items", ReadOnly, "Return this minion's data.", dataItems)
	define("data.get", ReadOnly, "Return one value of this minion's data, such as db:port, or the default.", dataGet)
}

var errNoValues = errors.New("the master has sent no data, as one of an earlier release does; upgrade the masters")

func dataItems(_ context.Context, env Env, _ noArgs) (Result, error) {
	if env.Values == nil {
		return Result{}, errNoValues
	}
	return ok(env.Values.Data)
}

type dataGetArgs struct {
	Key       string `arg:"key,required"`
	Default   any    `arg:"default"`
	Delimiter string `arg:"delimiter,keyword"`
}

func dataGet(_ context.Context, env Env, args dataGetArgs) (Result, error) {
	if env.Values == nil {
		return Result{}, errNoValues
	}
	var data map[string]any
	if err := bus.Decode(env.Values.Data, &data); err != nil {
		return Result{}, err
	}
	value, found := target.Grain(data, args.Key, cmp.Or(args.Delimiter, ":"))
	switch {
	case found:
		return ok(value)
	case args.Default != nil:
		return ok(args.Default)
	default:
		text := "This minion's data has no " + args.Key + "; a nested key is written a:b."
		return Result{Return: text, Retcode: 1}, nil
	}
}

// templateValues returns all that a template sees, but for its secrets.
func (env Env) templateValues() json.RawMessage {
	values := struct {
		Grains map[string]any  `json:"grains"`
		Data   json.RawMessage `json:"data"`
		Inputs map[string]any  `json:"inputs"`
	}{maps.Clone(env.Grains()), env.Values.Data, maps.Collect(maps.All(env.Values.Inputs))}
	maps.Copy(values.Grains, env.Values.Pins)
	encoded, _ := bus.Encode(values) // All of it has come as JSON, or goes as that in a hello.
	return encoded
}
