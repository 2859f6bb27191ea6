package functions

import (
	"context"
	"path"
	"slices"
	"strings"

	"github.com/brine/brine/batch"
)

func init() {
	define("sys.list_functions", ReadOnly, "List functions: all, or those with the given names, modules or globs.",
		func(_ context.Context, env Env, args nameArgs) (Result, error) { return ok(args.matching(env)) })
	define("sys.doc", ReadOnly, "Describe functions: all, or those with the given names, modules or globs.", sysDoc)
}

type nameArgs struct {
	Names []string `arg:"name,rest"`
}

func (args nameArgs) matching(env Env) []string {
	return slices.DeleteFunc(env.names(), func(function string) bool {
		return len(args.Names) > 0 && !slices.ContainsFunc(args.Names, func(name string) bool {
			matches, _ := path.Match(name, function) // A malformed glob matches nothing.
			return matches || strings.HasPrefix(function, strings.TrimSuffix(name, ".")+".")
		})
	})
}

func sysDoc(_ context.Context, env Env, args nameArgs) (Result, error) {
	docs := map[string]string{}
	env.Salt = false // These are the minion's own.
	for _, name := range args.matching(env) {
		f := env.Find(batch.Call{Fun: name}, false)
		docs[name] = f.doc + "\n\n    " + f.signature()
	}
	return ok(docs)
}
