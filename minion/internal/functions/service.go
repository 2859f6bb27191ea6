package functions

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"
)

const (
	// settleTime is how long a service must stay up, if it does not tell systemd when it is ready.
	settleTime = 500 * time.Millisecond
	logLines   = "15"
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

// A unit is systemd's properties of one, by their names.
type unit map[string]string

func (env Env) unit(ctx context.Context, name string) (unit, error) {
	answer, err := env.query(ctx, "systemctl", "show", name, "--property",
		"Id,Type,LoadState,ActiveState,SubState,Result,InvocationID,ConditionResult,NeedDaemonReload,UnitFileState")
	if err == nil && answer.Code != 0 {
		err = fmt.Errorf("systemd does not tell of %s: %s", name, strings.TrimSpace(answer.Stderr))
	}
	u := unit{}
	for line := range strings.Lines(answer.Stdout) {
		property, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		u[property] = value
	}
	return u, err
}

// unknown reports whether there is no such unit. One whose file has gone may still run.
func (u unit) unknown() bool { return u["LoadState"] == "not-found" && u["ActiveState"] != "active" }

func unknownUnit(name string) string {
	return fmt.Sprintf("This minion has no unit %s; `systemctl list-unit-files` lists those that it has.", name)
}

func systemctl(verb string) func(context.Context, Env, serviceArgs) (Result, error) {
	return func(ctx context.Context, env Env, args serviceArgs) (Result, error) {
		if err := args.check(); err != nil {
			return Result{}, err
		}
		p := program{label: "systemctl " + verb, argv: []string{"systemctl", verb, args.Name}, merge: true}
		p.prepare = func(p *program) error {
			// Or systemd would run the unit as it was before its file changed. Where systemd does not run, as in an
			// image that is being built, enable and disable work all the same.
			if u, _ := env.unit(ctx, args.Name); u["NeedDaemonReload"] == "yes" {
				p.before = [][]string{{"systemctl", "daemon-reload"}}
			}
			return ctx.Err()
		}
		r, err := env.run(ctx, p)
		if err != nil {
			return Result{}, err
		}
		if r.Retcode != 0 {
			return r.as(env.explainUnit(ctx, args.Name, cmp.Or(r.Stdout, "systemctl failed without a word"))), ctx.Err()
		}
		fault, err := env.verifyUnit(ctx, verb, args.Name)
		if fault != "" {
			return Result{Return: env.explainUnit(ctx, args.Name, fault), Retcode: 1}, ctx.Err()
		}
		return Result{Return: true}, err
	}
}

// verifyUnit says what is wrong with a unit after systemctl has reported success, if anything is.
func (env Env) verifyUnit(ctx context.Context, verb, name string) (fault string, err error) {
	if verb == "enable" || verb == "disable" {
		answer, err := env.query(ctx, "systemctl", "is-enabled", name)
		switch state := strings.TrimSpace(answer.Stdout); {
		case verb == "enable" && state == "static":
			return name + " is not enabled: its unit has no [Install] section that says when to start it.", err
		case verb == "disable" && (state == "enabled" || state == "enabled-runtime" || state == ""):
			return name + " is not disabled: " + strings.TrimSpace(answer.Stdout+answer.Stderr), err
		default:
			return "", err
		}
	}
	if verb == "stop" {
		return "", nil
	}
	first, err := env.unit(ctx, name)
	u := first
	if err == nil && slices.Contains([]string{"simple", "exec", "idle"}, u["Type"]) {
		select {
		case <-time.After(settleTime):
		case <-ctx.Done():
		}
		u, err = env.unit(ctx, name)
	}
	running := u["ActiveState"] == "active"
	switch {
	case err != nil:
		return "", err
	case u["ActiveState"] == "failed", strings.HasPrefix(u["SubState"], "auto-restart"),
		running && u["InvocationID"] != first["InvocationID"]:
		return fmt.Sprintf("%s has ended right after its %s.", name, verb), nil
	case !running && u["ConditionResult"] == "no", u["Result"] == "exec-condition":
		return name + " was not started, since a condition in its unit does not hold.", nil
	default:
		return "", nil
	}
}

// explainUnit adds to a fault what systemd knows of it.
func (env Env) explainUnit(ctx context.Context, name, fault string) string {
	u, err := env.unit(ctx, name)
	if err != nil {
		return fault
	}
	if u.unknown() {
		return addLine(unknownUnit(name), fault)
	}
	_, _ = env.query(ctx, "journalctl", "--sync") // Its last words may still be on their way.
	log, _ := env.query(ctx, "journalctl", "--quiet", "--no-pager", "--boot", "--lines", logLines, "--unit", u["Id"])
	if log.Stdout == "" { // A minion that is not root may not read it.
		return fault
	}
	return env.masked(fault + "\n\nIts last log lines:\n" + strings.TrimSpace(log.Stdout))
}

func serviceStatus(ctx context.Context, env Env, args serviceArgs) (Result, error) {
	const inactive, unknown = 3, 4
	if err := args.check(); err != nil {
		return Result{}, err
	}
	r, err := env.query(ctx, "systemctl", "is-active", args.Name)
	switch {
	case err != nil || r.Code == 0:
		return Result{Return: true}, err
	case r.Code != inactive && r.Code != unknown:
		return Result{Return: r.Stdout + r.Stderr, Retcode: r.Code}, nil
	}
	u, err := env.unit(ctx, args.Name)
	if u.unknown() {
		return Result{Return: unknownUnit(args.Name), Retcode: unknown}, err
	}
	return Result{Return: false, Retcode: r.Code}, err
}
