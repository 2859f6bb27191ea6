package functions

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/brine/brine/bus"
)

func init() {
	define("pkg.install", Supervised, "Install packages, and return what changed.", pkgInstall)
	define("pkg.remove", Supervised, "Remove packages, and return what changed.", pkgRemove)
	define("pkg.upgrade", Supervised, "Refresh the package lists, upgrade every package, and return what changed.", pkgUpgrade)
	define("pkg.version", ReadOnly, "Return a package's installed version or an empty string, or for several a map.", pkgVersion)
	define("pkg.list_upgrades", Supervised, "Refresh the package lists, and return the versions that an upgrade would bring.", pkgListUpgrades)
	define("pkg.refresh_db", Supervised, "Refresh the package lists.", pkgRefresh)
}

// versions maps packages to versions. Several that are installed side by side have commas between them.
type versions map[string]string

// A packageManager says which programs to run, and reads their output.
type packageManager struct {
	env map[string]string
	// fine are the exit statuses, beside 0, that are no failure.
	fine []int
	// pin is what stands between a name and its version.
	pin string

	install, remove, upgrade, distUpgrade, listUpgrades, refresh []string

	installed func(context.Context, Env) (versions, error)
	// removable has every name, with an architecture or without, under which there is something to remove.
	removable     func(context.Context, Env) (versions, error)
	readUpgrades  func(stdout string) versions
	readRefreshed func(commandResult) any
}

func (env Env) packageManager() (*packageManager, error) {
	family := env.Grains()["os_family"]
	for name, manager := range map[string]*packageManager{"Debian": &apt, "RedHat": &dnf, "Suse": &zypper} {
		if family == name {
			return manager, nil
		}
	}
	return nil, fmt.Errorf("pkg knows apt, dnf and zypper, and the os_family here is %v; if it has one of them, set that grain to Debian, RedHat or Suse", family)
}

func (m *packageManager) program(argv []string, refresh bool) program {
	p := program{label: argv[0], argv: argv, env: map[string]string{"LC_ALL": "C"}}
	if maps.Copy(p.env, m.env); refresh {
		p.before = [][]string{m.refresh}
	}
	return p
}

func (m *packageManager) run(ctx context.Context, env Env, p program) (commandResult, error) {
	r, err := env.run(ctx, p)
	if slices.Contains(m.fine, r.Retcode) && !r.aborted {
		r.Retcode = 0
	}
	return r, err
}

type change struct {
	Old string `json:"old"`
	New string `json:"new"`
}

// failedChange is Salt's account of a failure. Some packages may have changed all the same.
type failedChange struct {
	Changes map[string]change `json:"changes"`
	Errors  []string          `json:"errors"`
}

var errNothingToDo = errors.New("nothing to do")

// changePackages runs the arguments that choose gives, and compares what is installed before and after.
func changePackages(ctx context.Context, env Env, refresh bool, choose func(*packageManager) ([]string, error)) (Result, error) {
	m, err := env.packageManager()
	if err != nil {
		return Result{}, err
	}
	// The change may restart this very agent, so the next must find what was there.
	note, p := filepath.Join(env.Dir, "packages"), m.program(m.install, refresh)
	p.prepare = func(p *program) error {
		before, err := m.installed(ctx, env)
		if err == nil {
			p.argv, err = choose(m)
		}
		if err != nil {
			return err
		}
		data, err := bus.Encode(before)
		return cmp.Or(err, os.WriteFile(note, data, 0o600))
	}
	r, err := m.run(ctx, env, p)
	changes := map[string]change{}
	if errors.Is(err, errNothingToDo) {
		return ok(changes)
	} else if err != nil {
		return Result{}, err
	}
	var before versions
	data, unread := os.ReadFile(note)
	after, err := m.installed(ctx, env)
	if err := cmp.Or(err, unread, bus.Decode(data, &before)); err != nil {
		return Result{}, fmt.Errorf("%s ended with status %d, but what it changed is not known: %w", p.label, r.Retcode, err)
	}
	for _, name := range slices.AppendSeq(slices.Collect(maps.Keys(before)), maps.Keys(after)) {
		if before[name] != after[name] {
			changes[name] = change{before[name], after[name]}
		}
	}
	if r.Retcode != 0 {
		return r.as(failedChange{changes, []string{r.output()}}), nil
	}
	return ok(changes)
}

// packageArgs name packages in any of Salt's ways.
type packageArgs struct {
	Names []string `arg:"package,rest"`
	Name  string   `arg:"name,keyword"`
	// Pkgs has names, or maps of a name to a version.
	Pkgs []any `arg:"pkgs,keyword"`
}

// wanted returns each package with the version that is asked for, if any.
func (args packageArgs) wanted(version string) (versions, error) {
	all := versions{}
	for name := range strings.FieldsFuncSeq(strings.Join(append(args.Names, args.Name), ","), func(r rune) bool { return r == ',' }) {
		all[name] = version
	}
	for _, item := range args.Pkgs {
		if pinned, isMap := item.(map[string]any); !isMap {
			all[fmt.Sprint(item)] = version
		} else {
			for name, version := range pinned {
				all[name] = fmt.Sprint(cmp.Or[any](version, ""))
			}
		}
	}
	for name, version := range all {
		// To apt, a name that ends in a hyphen asks for the opposite. To the others, NAME.rpm is a file.
		if !isPackageWord(name) || strings.HasSuffix(name, "-") || strings.HasSuffix(name, ".rpm") || version != "" && (!isPackageWord(version) || strings.HasSuffix(version, "-")) {
			return nil, fmt.Errorf("%.80q is not a package's name and version; give them like nginx version=1.22.1-9", strings.TrimSpace(name+" "+version))
		}
	}
	if len(all) == 0 || version != "" && len(all) > 1 {
		return nil, errors.New("name a package, or several; to give each a version, write pkgs='[{NAME: VERSION}, ...]'")
	}
	return all, nil
}

// isPackageWord refuses what a package manager would take for an option, a pattern, a path or a URL.
func isPackageWord(word string) bool {
	const alphanumeric = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
	return word != "" && strings.Contains(alphanumeric, word[:1]) && strings.Trim(word, alphanumeric+"+-._:~^") == ""
}

type installArgs struct {
	packageArgs
	Version string `arg:"version,keyword"`
	Refresh bool   `arg:"refresh,keyword"`
}

func pkgInstall(ctx context.Context, env Env, args installArgs) (Result, error) {
	wanted, err := args.wanted(args.Version)
	if err != nil {
		return Result{}, err
	}
	return changePackages(ctx, env, args.Refresh, func(m *packageManager) ([]string, error) {
		argv := slices.Clone(m.install)
		for _, name := range slices.Sorted(maps.Keys(wanted)) {
			argv = append(argv, strings.TrimSuffix(name+m.pin+wanted[name], m.pin))
		}
		return argv, nil
	})
}

func pkgRemove(ctx context.Context, env Env, args packageArgs) (Result, error) {
	wanted, err := args.wanted("")
	if err != nil {
		return Result{}, err
	}
	return changePackages(ctx, env, false, func(m *packageManager) ([]string, error) {
		present, err := m.removable(ctx, env)
		if maps.DeleteFunc(wanted, func(name, _ string) bool { return present[name] == "" }); len(wanted) == 0 {
			return nil, cmp.Or(err, errNothingToDo)
		}
		return slices.Concat(m.remove, slices.Sorted(maps.Keys(wanted))), err
	})
}

type refreshArgs struct {
	Refresh *bool `arg:"refresh,keyword"`
}

func (args refreshArgs) refresh() bool { return args.Refresh == nil || *args.Refresh }

type upgradeArgs struct {
	refreshArgs
	DistUpgrade bool `arg:"dist_upgrade,keyword"`
}

func pkgUpgrade(ctx context.Context, env Env, args upgradeArgs) (Result, error) {
	return changePackages(ctx, env, args.refresh(), func(m *packageManager) ([]string, error) {
		if args.DistUpgrade {
			return m.distUpgrade, nil
		}
		return m.upgrade, nil
	})
}

func pkgVersion(ctx context.Context, env Env, args packageArgs) (Result, error) {
	m, unknown := env.packageManager()
	wanted, err := args.wanted("")
	if err := cmp.Or(err, unknown); err != nil {
		return Result{}, err
	}
	installed, err := m.installed(ctx, env)
	for name := range wanted {
		if wanted[name] = installed[name]; len(wanted) == 1 {
			return Result{Return: installed[name]}, err
		}
	}
	return Result{Return: wanted}, err
}

func pkgListUpgrades(ctx context.Context, env Env, args refreshArgs) (Result, error) {
	return askPackages(ctx, env, func(m *packageManager) (program, func(commandResult) any) {
		return m.program(m.listUpgrades, args.refresh()), func(r commandResult) any { return m.readUpgrades(r.Stdout) }
	})
}

func pkgRefresh(ctx context.Context, env Env, _ noArgs) (Result, error) {
	return askPackages(ctx, env, func(m *packageManager) (program, func(commandResult) any) {
		return m.program(m.refresh, false), m.readRefreshed
	})
}

// askPackages runs a program that installs nothing, and reads its output.
func askPackages(ctx context.Context, env Env, choose func(*packageManager) (program, func(commandResult) any)) (Result, error) {
	m, err := env.packageManager()
	if err != nil {
		return Result{}, err
	}
	p, read := choose(m)
	r, err := m.run(ctx, env, p)
	if r.Retcode != 0 {
		return r.as(r.output()), err
	}
	return r.as(read(r)), err
}
