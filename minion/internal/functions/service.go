package functions

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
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
	define("service.status", ReadOnly, "Return whether a service is active. If it is not, the call fails.",
		serviceStatus)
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

// A unit holds the properties of a systemd unit, by their names.
type unit map[string]string

func (env Env) unit(ctx context.Context, name string) (unit, error) {
	answer, err := env.query(ctx, "systemctl", "show", name, "--property",
		"Id,Type,LoadState,ActiveState,SubState,Result,InvocationID,ConditionResult,ConditionTimestamp,"+
			"UnitFileState,NeedDaemonReload,FragmentPath,DropInPaths")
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

// stale reports whether the unit's files have changed since systemd read them.
// systemd itself notices only a change to a file that it has read, and not a new one.
func (u unit) stale() bool {
	if u["NeedDaemonReload"] == "yes" {
		return true
	}
	if u["LoadState"] != "loaded" {
		return false
	}
	own, err := os.Lstat("/etc/systemd/system/" + u["Id"])
	if err == nil && own.Mode().IsRegular() && !strings.HasPrefix(u["FragmentPath"], "/etc/") {
		return true
	}
	isNew := func(entry os.DirEntry) bool {
		return strings.HasSuffix(entry.Name(), ".conf") && !strings.Contains(u["DropInPaths"], ".d/"+entry.Name())
	}
	kind := filepath.Ext(u["Id"])
	template, _, _ := strings.Cut(u["Id"], "@")
	for _, dir := range []string{"/etc", "/run", "/usr/local/lib", "/usr/lib"} {
		for _, name := range []string{u["Id"], template + "@" + kind, strings.TrimPrefix(kind, ".")} {
			dropIns, _ := os.ReadDir(dir + "/systemd/system/" + name + ".d") // Most units have none.
			if slices.ContainsFunc(dropIns, isNew) {
				return true
			}
		}
	}
	return false
}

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
			u, _ := env.unit(ctx, args.Name)
			if u.stale() {
				p.before = [][]string{{"systemctl", "daemon-reload"}}
			}
			if u.isAlready(verb) { // If the note cannot be written, the call counts as a change.
				_ = os.WriteFile(filepath.Join(env.Dir, alreadyFile), nil, 0o600)
			}
			return ctx.Err()
		}
		r, err := env.run(ctx, p)
		if err != nil {
			return Result{}, err
		}
		if r.aborted {
			r.Stdout = addLine(r.Stdout, "systemd goes on with the "+verb+" all the same.")
		}
		if r.Retcode != 0 {
			return r.as(env.explainUnit(ctx, args.Name, cmp.Or(r.Stdout, "systemctl failed without a word"))), ctx.Err()
		}
		fault, err := env.verifyUnit(ctx, verb, args.Name)
		if fault != "" {
			return Result{Return: env.explainUnit(ctx, args.Name, fault), Retcode: 1}, ctx.Err()
		}
		_, unnoted := os.Stat(filepath.Join(env.Dir, alreadyFile))
		return Result{Return: true}.withChanged(unnoted != nil), err
	}
}

// alreadyFile notes that a unit was as a call wants it, for an agent that resumes the call.
const alreadyFile = "already"

// isAlready reports whether a verb has nothing to do. A restart and a reload always have.
func (u unit) isAlready(verb string) bool {
	switch verb {
	case "start":
		return u["ActiveState"] == "active"
	case "stop":
		return u["ActiveState"] == "inactive" || u["ActiveState"] == "failed"
	case "enable":
		return slices.Contains([]string{"enabled", "alias", "generated"}, u["UnitFileState"])
	case "disable":
		return slices.Contains([]string{"disabled", "static", "masked"}, u["UnitFileState"])
	default:
		return false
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
	case !running && env.wasSkipped(ctx, u):
		return name + " was not started, since a condition in its unit does not hold.", nil
	default:
		return "", nil
	}
}

// wasSkipped tells a unit that systemd has not started from one that has done its work and ended.
func (env Env) wasSkipped(ctx context.Context, u unit) bool {
	if u["ConditionTimestamp"] != "" {
		return u["ConditionResult"] == "no" || u["Result"] == "exec-condition"
	}
	// systemd has already forgotten it, as it does any that nothing refers to.
	last := env.journal(ctx, "--lines", "1", "--output", "cat", "_PID=1", "UNIT="+u["Id"])
	return strings.Contains(last, " skipped") && strings.Contains(strings.ToLower(last), "condition")
}

// journal returns lines of this boot's log, or none if the minion may not read it.
func (env Env) journal(ctx context.Context, choice ...string) string {
	_, _ = env.query(ctx, "journalctl", "--sync") // The last may still be on their way.
	log, _ := env.query(ctx, append([]string{"journalctl", "--quiet", "--no-pager", "--boot"}, choice...)...)
	return strings.TrimSpace(log.Stdout)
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
	log := env.journal(ctx, "--lines", logLines, "--unit", u["Id"])
	if log == "" {
		return fault
	}
	return env.masked(fault + "\n\nIts last log lines:\n" + log)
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
