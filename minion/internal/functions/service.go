package functions

import (
	"cmp"
	"context"
	"fmt"
	"strings"
)

func init() {
	for _, verb := range []string{"start", "stop", "restart", "reload", "enable", "disable"} {
		define("service."+verb, Supervised, "Have systemd "+verb+" a service, and return true.", systemctl(verb))
	}
	define("service.status", ReadOnly, "Return whether a service is active. If it is not, the call fails.", serviceStatus)
}

type serviceArgs struct {
	Name string `arg:"name,required"`
}

// check refuses what systemctl would take for an option or a pattern.
func (args serviceArgs) check() error {
	if args.Name == "" || args.Name[0] == '-' || strings.ContainsAny(args.Name, "*?[ \t\n") {
		return fmt.Errorf("%.80q is not the name of a service; give one unit, such as nginx", args.Name)
	}
	return nil
}

func systemctl(verb string) func(context.Context, Env, serviceArgs) (Result, error) {
	return func(ctx context.Context, env Env, args serviceArgs) (Result, error) {
		if err := args.check(); err != nil {
			return Result{}, err
		}
		r, err := env.run(ctx, program{label: "systemctl " + verb, argv: []string{"systemctl", verb, args.Name}, merge: true})
		if r.Retcode != 0 {
			return r.as(cmp.Or(r.Stdout, "systemctl failed without a word")), err
		}
		return r.as(true), err
	}
}

func serviceStatus(ctx context.Context, env Env, args serviceArgs) (Result, error) {
	const inactive, unknown = 3, 4
	if err := args.check(); err != nil {
		return Result{}, err
	}
	r, err := env.query(ctx, "systemctl", "is-active", args.Name)
	if r.Code != 0 && r.Code != inactive && r.Code != unknown {
		return Result{Return: r.Stdout + r.Stderr, Retcode: r.Code}, err
	}
	return Result{Return: r.Code == 0, Retcode: r.Code}, err
}
