package functions

import (
	"context"
	"fmt"
	"slices"
	"strings"
)

func aptGet(words ...string) []string {
	return append([]string{
		"apt-get", "-q", "-y", "-o", "DPkg::Options::=--force-confold", "-o", "DPkg::Options::=--force-confdef",
		"-o", "DPkg::Lock::Timeout=120", // Unattended upgrades often hold the lock.
		"-o", "APT::Cmd::Pattern-Only=true", // Or an unknown name with a dot or a plus is a regex.
		"-o", "APT::Update::Error-Mode=any", // Or a repository out of reach is only a warning.
	}, words...)
}

var apt = packageManager{
	env:     map[string]string{"DEBIAN_FRONTEND": "noninteractive", "APT_LISTCHANGES_FRONTEND": "none", "UCF_FORCE_CONFFOLD": "1"},
	pin:     "=",
	install: aptGet("--allow-downgrades", "install"), remove: aptGet("remove"), refresh: aptGet("update"),
	upgrade: aptGet("upgrade"), distUpgrade: aptGet("dist-upgrade"), listUpgrades: aptGet("--simulate", "dist-upgrade"),

	installed: func(ctx context.Context, env Env) (versions, error) {
		native, err := env.query(ctx, "dpkg", "--print-architecture")
		if err != nil {
			return nil, err
		}
		return listInstalled(ctx, env, func(f []string) (name, version string) {
			switch {
			case len(f) != 4 || f[0] != "installed" && !strings.HasPrefix(f[0], "triggers-"):
				return "", ""
			case f[2] == "all" || f[2] == strings.TrimSpace(native.Stdout):
				return f[1], f[3]
			default:
				return f[1] + ":" + f[2], f[3]
			}
		}, "dpkg-query", "--show", "--showformat", `${db:Status-Status} ${Package} ${Architecture} ${Version}\n`)
	},
	// A package whose install has failed is not installed, and is still to be removed.
	removable: func(ctx context.Context, env Env) (versions, error) {
		return listInstalled(ctx, env, func(f []string) (name, version string) {
			if len(f) != 2 || f[0] == "not-installed" || f[0] == "config-files" {
				return "", ""
			}
			return f[1], f[0]
		}, "dpkg-query", "--show", "--showformat", `${db:Status-Status} ${Package}\n${db:Status-Status} ${Package}:${Architecture}\n`)
	},
	// Inst NAME [OLD] (NEW ...)
	readUpgrades: func(stdout string) versions {
		upgrades := versions{}
		for line := range strings.Lines(stdout) {
			if f := strings.Fields(line); len(f) > 3 && f[0] == "Inst" && f[2][0] == '[' {
				upgrades[f[1]] = strings.TrimPrefix(f[3], "(")
			}
		}
		return upgrades
	},
	// Get:1 SOURCE [SIZE] was fetched, Hit:1 SOURCE was up to date, and Ign:1 SOURCE was not there.
	readRefreshed: func(r commandResult) any {
		states, sources := map[string]*bool{"Get": new(true), "Hit": nil, "Ign": new(false)}, map[string]*bool{}
		for line := range strings.Lines(r.Stdout) {
			word, rest, _ := strings.Cut(strings.TrimSpace(line), " ")
			kind, _, _ := strings.Cut(word, ":")
			if source, _, _ := strings.Cut(rest, " ["); word != kind && (states[kind] != nil || kind == "Hit") {
				sources[source] = states[kind]
			}
		}
		return sources
	},
}

var dnf = packageManager{
	fine:    []int{100}, // There are upgrades.
	pin:     "-",
	install: []string{"dnf", "-y", "install"}, remove: []string{"dnf", "-y", "remove"}, refresh: []string{"dnf", "-q", "-y", "--refresh", "makecache"},
	upgrade: []string{"dnf", "-y", "upgrade"}, distUpgrade: []string{"dnf", "-y", "distro-sync"}, listUpgrades: []string{"dnf", "-q", "-y", "check-update"},

	installed: rpmQuery(rpmVersions), removable: rpmQuery(rpmNames),
	// NAME.ARCH VERSION REPOSITORY, wrapped after a long name.
	readUpgrades: func(stdout string) versions {
		upgrades := versions{}
		stdout, _, _ = strings.Cut(stdout, "\nObsoleting")
		for line := range strings.Lines(strings.ReplaceAll(stdout, "\n ", " ")) {
			if f := strings.Fields(line); len(f) == 3 && strings.Contains(f[0], ".") && strings.Contains(f[1], "-") {
				upgrades[f[0][:strings.LastIndexByte(f[0], '.')]] = f[1]
			}
		}
		return upgrades
	},
	readRefreshed: func(commandResult) any { return true },
}

func zypperDo(words ...string) []string {
	return append([]string{"zypper", "--non-interactive"}, words...)
}

var zypper = packageManager{
	env:     map[string]string{"ZYPP_LOCK_TIMEOUT": "120"},
	fine:    []int{100, 101, 102, 103}, // Patches, a reboot or a restart of zypper are due.
	pin:     "=",
	install: zypperDo("--no-refresh", "install", "--oldpackage"), remove: zypperDo("--no-refresh", "remove"), refresh: zypperDo("refresh"),
	upgrade: zypperDo("--no-refresh", "update"), distUpgrade: zypperDo("--no-refresh", "dist-upgrade"),
	listUpgrades: zypperDo("--no-refresh", "--xmlout", "list-updates"),

	installed: rpmQuery(rpmVersions), removable: rpmQuery(rpmNames),
	// <update kind="package" name="NAME" edition="NEW" ...>. Neither value can hold a character that needs escaping.
	readUpgrades: func(stdout string) versions {
		upgrades := versions{}
		for _, element := range strings.Split(stdout, "<update ")[1:] {
			tag, _, _ := strings.Cut(" "+element, ">")
			if between(tag, ` kind="`, `"`) == "package" {
				upgrades[between(tag, ` name="`, `"`)] = between(tag, ` edition="`, `"`)
			}
		}
		return upgrades
	},
	readRefreshed: func(r commandResult) any {
		repositories := map[string]bool{}
		for line := range strings.Lines(r.Stdout) {
			if built := strings.HasPrefix(line, "Building repository '"); built || strings.Contains(line, "' is up to date") {
				repositories[between(line, "'", "' ")] = built
			}
		}
		return repositories
	},
}

func between(text, start, end string) string {
	_, text, _ = strings.Cut(text, start)
	text, _, _ = strings.Cut(text, end)
	return text
}

const (
	rpmVersions = `%{NAME} %|EPOCH?{%{EPOCH}:}|%{VERSION}-%{RELEASE}\n`
	rpmNames    = `%{NAME} %{VERSION}\n%{NAME}.%{ARCH} %{VERSION}\n`
)

func rpmQuery(format string) func(context.Context, Env) (versions, error) {
	return func(ctx context.Context, env Env) (versions, error) {
		return listInstalled(ctx, env, func(f []string) (name, version string) {
			if len(f) != 2 {
				return "", ""
			}
			return f[0], f[1]
		}, "rpm", "-qa", "--queryformat", format)
	}
}

// listInstalled runs a query that prints a package a line, and has read find one in each line's fields.
func listInstalled(ctx context.Context, env Env, read func(fields []string) (name, version string), argv ...string) (versions, error) {
	r, err := env.query(ctx, argv...)
	if err == nil && r.Code != 0 {
		err = fmt.Errorf("%s cannot list the packages: %s", argv[0], strings.TrimSpace(r.Stderr))
	}
	installed := versions{}
	for _, line := range slices.Compact(slices.Sorted(strings.Lines(r.Stdout))) {
		if name, version := read(strings.Fields(line)); name != "" {
			installed[name] = strings.TrimPrefix(installed[name]+","+version, ",")
		}
	}
	return installed, err
}
