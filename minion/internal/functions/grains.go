package functions

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/brine/brine/batch/target"
)

func init() {
	define("grains.get", ReadOnly, "Return a grain, such as app:tier, or else the default or an empty string.",
		grainsGet)
	define("grains.item", ReadOnly, "Return a map of the named grains.", grainsItem)
	define("grains.items", ReadOnly, "Return all grains.",
		func(_ context.Context, env Env, _ noArgs) (Result, error) { return ok(env.Grains()) })
	define("grains.setval", InAgent, "Set a grain for good, and return it as a map.", grainsSetval)
	define(refreshGrainsName, InAgent, "Detect the grains and read their file again, and tell the master.",
		refreshGrains)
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

const (
	refreshGrainsName    = "saltutil.refresh_grains"
	refreshGrainsTimeout = 2 * time.Minute // It outlasts a failover.
)

// refreshGrainsArgs are Salt's. They change nothing, since there is no pillar.
type refreshGrainsArgs struct {
	RefreshPillar    bool `arg:"refresh_pillar,keyword"`
	CleanPillarCache bool `arg:"clean_pillar_cache,keyword"`
}

func refreshGrains(ctx context.Context, env Env, _ refreshGrainsArgs) (Result, error) {
	stored, err := env.RefreshGrains(ctx) // The minion goes on telling the master after this call has ended.
	if err != nil {
		return Result{}, fmt.Errorf("the grains are as they were: %w", err)
	}
	waiting, stop := env.bounded(ctx, refreshGrainsTimeout)
	defer stop()
	select {
	case <-stored:
		return ok(true)
	case <-waiting.Done():
		return Result{}, fmt.Errorf("the minion has its new grains, but the master has not confirmed them: %w; "+
			"call this again before you target them", context.Cause(waiting))
	}
}
