package functions

import (
	"cmp"
	"context"

	"github.com/brine/brine/batch/target"
)

func init() {
	define("grains.get", ReadOnly, "Return a grain, such as app:tier, or else the default or an empty string.", grainsGet)
	define("grains.item", ReadOnly, "Return a map of the named grains.", grainsItem)
	define("grains.items", ReadOnly, "Return all grains.",
		func(_ context.Context, env Env, _ noArgs) (Result, error) { return ok(env.Grains()) })
	define("grains.setval", InAgent, "Set a grain for good, and return it as a map.", grainsSetval)
}

type getArgs struct {
	Key       string `arg:"key,required"`
	Default   any    `arg:"default"`
	Delimiter string `arg:"delimiter,keyword"`
}

func grainsGet(_ context.Context, env Env, args getArgs) (Result, error) { return ok(args.get(env)) }

func (args getArgs) get(env Env) any {
	if value, found := target.Grain(env.Grains(), args.Key, cmp.Or(args.Delimiter, ":")); found {
		return value
	}
	if args.Default == nil {
		return ""
	}
	return args.Default
}

type itemArgs struct {
	Keys      []string `arg:"key,rest"`
	Default   any      `arg:"default,keyword"`
	Delimiter string   `arg:"delimiter,keyword"`
}

func grainsItem(_ context.Context, env Env, args itemArgs) (Result, error) {
	items := map[string]any{}
	for _, key := range args.Keys {
		items[key] = getArgs{key, args.Default, args.Delimiter}.get(env)
	}
	return ok(items)
}

type setvalArgs struct {
	Key string `arg:"key,required"`
	Val any    `arg:"val,required"`
}

func grainsSetval(ctx context.Context, env Env, args setvalArgs) (Result, error) {
	return Result{Return: map[string]any{args.Key: args.Val}}, env.SetGrain(ctx, args.Key, args.Val)
}
