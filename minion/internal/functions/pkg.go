package functions

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/minion/internal/packages"
	"github.com/brine/brine/minion/internal/process"
)

func init() {
	defineTestable("pkg.install", "Install packages, and return what changed.", pkgInstall)
	defineTestable("pkg.remove", "Remove packages, and return what changed.", pkgRemove)
	defineTestable("pkg.upgrade",
		"Refresh the package lists, upgrade the named packages or all, and return what changed and what was kept back.",
		pkgUpgrade)
	defineTestable("pkg.hold", "Keep packages at their installed versions.", pkgHold(packages.Hold))
	defineTestable("pkg.unhold", "Let held packages be upgraded again.", pkgHold(packages.Unhold))
	define("pkg.version", ReadOnly, "Return a package's installed version or an empty string, or for several a map.",
		pkgVersion)
	define("pkg.list_pkgs", ReadOnly, "Return every installed package with its version.", pkgList)
	define("pkg.list_upgrades", Supervised,
		"Refresh the package lists, and return the versions that an upgrade would bring.",
		pkgListUpgrades)
	define("pkg.refresh_db", Supervised, "Refresh the package lists.", pkgRefresh)
}

// packageVariables keep the managers from asking questions, and their output in English.
var packageVariables = map[string]string{
	"LC_ALL": "C", "DEBIAN_FRONTEND": "noninteractive", "APT_LISTCHANGES_FRONTEND": "none", "UCF_FORCE_CONFFOLD": "1",
}

func (env Env) packageManager(ctx context.Context) (packages.Manager, error) {
	return packages.ManagerOf(env.Grains()["os_family"], pairs(environment(ctx)))
}

func (env Env) installed(ctx context.Context) (packages.List, error) {
	manager, err := env.packageManager(ctx)
	if err != nil {
		return nil, err
	}
	return manager.List(ctx, queryVariables(ctx))
}

// order has a worker carry out an order. The report has errors if, and only if, the result has a retcode.
func (env Env) order(ctx context.Context, o packages.Order) (packages.Report, commandResult, error) {
	manager, err := env.packageManager(ctx)
	if err != nil {
		return packages.Report{}, commandResult{}, err
	}
	p := program{label: string(manager), env: packageVariables, merge: true, worker: packages.Worker}
	o.Manager = manager
	o.Dir = env.Dir
	o.Test = env.Test
	o.Mask = slices.Collect(maps.Values(env.Secrets))
	if env.SudoUser != "" {
		o.Sudo = env.sudo(p)
	}
	input, err := bus.Encode(o)
	if err != nil {
		return packages.Report{}, commandResult{}, err
	}
	p.stdin = string(input)
	r, err := env.run(ctx, p)
	if err != nil {
		return packages.Report{}, r, err
	}
	report, err := packages.ReadReport(env.Dir)
	if err != nil {
		report, err = env.reconstruct(ctx, o, r)
	} else if r.aborted {
		report.Errors = append(report.Errors, cmp.Or(r.note, "It was ended by a signal."))
	}
	r.Cut = nil // The return is the report, not the output.
	return report, r, err
}

// reconstruct reports on a change whose worker was killed, or that an agent of format 1 began.
func (env Env) reconstruct(ctx context.Context, o packages.Order, r commandResult) (packages.Report, error) {
	report := packages.Report{Changes: map[string]packages.Change{}}
	if r.Retcode != 0 {
		report.Errors = []string{r.Stdout}
	}
	before, err := packages.ReadBefore(env.Dir)
	switch {
	case errors.Is(err, fs.ErrNotExist) && r.Retcode != 0:
		return report, nil
	case err != nil:
		return report, process.ErrInterrupted
	}
	after, err := env.installed(ctx)
	if err != nil {
		return report, fmt.Errorf("%s ended with status %d, but what it changed is not known: %w",
			o.Manager, r.Retcode, err)
	}
	report.Changes = packages.Changes(before, after.Versions())
	return report, nil
}

// failedChange is Salt's account of a failure. Some packages may have changed all the same.
type failedChange struct {
	Changes  map[string]packages.Change `json:"changes"`
	Errors   []string                   `json:"errors"`
	KeptBack packages.Versions          `json:"kept_back,omitempty"`
	Warnings []string                   `json:"warnings,omitempty"`
}

func changePackages(ctx context.Context, env Env, o packages.Order) (Result, error) {
	report, r, err := env.order(ctx, o)
	if err != nil || r.Retcode != 0 {
		failed := failedChange{report.Changes, report.Errors, report.KeptBack, report.Warnings}
		return r.as(failed).withChanged(len(report.Changes) > 0), err
	}
	// Salt's shape is a map of packages, so these two stand among them, and only when there is something to say.
	changed := map[string]any{}
	for name, change := range report.Changes {
		changed[name] = change
	}
	if len(report.KeptBack) > 0 {
		changed["kept_back"] = report.KeptBack
	}
	if len(report.Warnings) > 0 {
		changed["warnings"] = report.Warnings
	}
	return Result{Return: changed}.withChanged(len(report.Changes) > 0), nil
}

// askPackages carries out an order that installs nothing, and returns a part of its report.
func askPackages(ctx context.Context, env Env, o packages.Order, answer func(packages.Report) any) (Result, error) {
	report, r, err := env.order(ctx, o)
	if err != nil || r.Retcode != 0 {
		return r.as(strings.Join(report.Errors, "\n")), err
	}
	if o.Refresh { // The managers do not all tell whether their lists have changed.
		return ok(answer(report))
	}
	return Result{Return: answer(report)}.withChanged(len(report.Changes) > 0), nil
}

type installArgs struct {
	versionedArgs
	Sources     any  `arg:"sources,keyword"`
	Refresh     bool `arg:"refresh,keyword"`
	OnlyUpgrade bool `arg:"only_upgrade,keyword"`
}

func pkgInstall(ctx context.Context, env Env, args installArgs) (Result, error) {
	wanted, err := args.required(args.version())
	if args.Sources != nil {
		wanted, err = args.files(env)
	}
	if err != nil {
		return Result{}, err
	}
	return changePackages(ctx, env, packages.Order{
		Action:      packages.Install,
		Packages:    wanted,
		Refresh:     args.Refresh,
		OnlyUpgrade: args.OnlyUpgrade,
	})
}

func pkgRemove(ctx context.Context, env Env, args versionedArgs) (Result, error) {
	wanted, err := args.required(args.version())
	if err != nil {
		return Result{}, err
	}
	if args.hasBlankVersion() {
		return Result{}, errors.New("a version is blank; give one, or give the name alone to remove every version")
	}
	return changePackages(ctx, env, packages.Order{Action: packages.Remove, Packages: wanted})
}

type refreshArgs struct {
	Refresh *bool `arg:"refresh,keyword"`
}

func (args refreshArgs) refresh() bool { return args.Refresh == nil || *args.Refresh }

type upgradeArgs struct {
	packageArgs
	refreshArgs
	Security    bool `arg:"security,keyword"`
	WithNewPkgs bool `arg:"with_new_pkgs,keyword"`
	DistUpgrade bool `arg:"dist_upgrade,keyword"`
}

func pkgUpgrade(ctx context.Context, env Env, args upgradeArgs) (Result, error) {
	wanted, err := args.unversioned()
	switch {
	case err != nil:
		return Result{}, err
	case len(wanted) == 0 && args.given(): // An empty list, perhaps from a variable, must not mean the whole machine.
		return Result{}, errors.New("the list of packages is empty; name some, or drop it to upgrade all")
	case len(wanted) > 0 && (args.Security || args.DistUpgrade), args.Security && args.DistUpgrade:
		return Result{}, errors.New("names, security and dist_upgrade each choose what is upgraded; give one of them")
	}
	return changePackages(ctx, env, packages.Order{
		Action:   packages.Upgrade,
		Packages: wanted,
		Refresh:  args.refresh(),
		Security: args.Security,
		WithNew:  args.WithNewPkgs,
		Dist:     args.DistUpgrade,
	})
}

// holdState is Salt's account of one package's hold.
type holdState struct {
	Name    string `json:"name"`
	Result  bool   `json:"result"`
	Comment string `json:"comment"`
	Changes any    `json:"changes"`
}

func pkgHold(action packages.Action) func(context.Context, Env, packageArgs) (Result, error) {
	changed := "is now held"
	unchanged := "was already held"
	if action == packages.Unhold {
		changed = "is no longer held"
		unchanged = "was not held"
	}
	return func(ctx context.Context, env Env, args packageArgs) (Result, error) {
		wanted, err := args.unversioned()
		if err != nil || len(wanted) == 0 {
			return Result{}, cmp.Or(err, errNoPackage)
		}
		changed := changed
		if env.Test {
			changed = "would be changed"
		}
		o := packages.Order{Action: action, Packages: wanted}
		return askPackages(ctx, env, o, func(report packages.Report) any {
			states := map[string]holdState{}
			for _, p := range wanted {
				states[p.Name] = holdState{p.Name, true, "Package " + p.Name + " " + unchanged + ".", struct{}{}}
				if change, found := report.Changes[p.Name]; found {
					states[p.Name] = holdState{p.Name, true, "Package " + p.Name + " " + changed + ".", change}
				}
			}
			return states
		})
	}
}

func pkgVersion(ctx context.Context, env Env, args packageArgs) (Result, error) {
	wanted, err := args.required("")
	if err != nil {
		return Result{}, err
	}
	installed, err := env.installed(ctx)
	versions := packages.Versions{}
	for _, p := range wanted {
		versions[p.Name] = installed.Version(p.Name)
	}
	if len(versions) == 1 {
		return Result{Return: versions[wanted[0].Name]}, err
	}
	return Result{Return: versions}, err
}

type listArgs struct {
	AsList bool `arg:"versions_as_list"`
}

func pkgList(ctx context.Context, env Env, args listArgs) (Result, error) {
	installed, err := env.installed(ctx)
	if !args.AsList {
		return Result{Return: installed.Versions()}, err
	}
	lists := map[string][]string{}
	for name, versions := range installed.Versions() {
		lists[name] = strings.Split(versions, ",")
	}
	return Result{Return: lists}, err
}

func pkgListUpgrades(ctx context.Context, env Env, args refreshArgs) (Result, error) {
	o := packages.Order{Action: packages.ListUpgrades, Refresh: args.refresh()}
	return askPackages(ctx, env, o, func(report packages.Report) any { return report.Upgrades })
}

func pkgRefresh(ctx context.Context, env Env, _ noArgs) (Result, error) {
	o := packages.Order{Action: packages.Refresh, Refresh: true}
	return askPackages(ctx, env, o, func(report packages.Report) any {
		if report.Repositories == nil {
			return true
		}
		return report.Repositories
	})
}
