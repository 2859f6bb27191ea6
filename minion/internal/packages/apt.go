package packages

import (
	"context"
	"errors"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

type apt struct{ *runner }

func (apt) describe() habits {
	return habits{
		locked: anyLine(`E: Could not get lock`, `dpkg: error: .*lock.* by another process`),
		progress: anyLine(
			`Reading (package lists|state information)`, `Building dependency`, `Calculating upgrade`,
			`\(Reading database`, `(Get|Hit|Ign):\d+ `, `Fetched `, `Need to get `, `After this operation`,
			`\d+ upgraded, `, `Use '.*autoremove`, `Selecting previously`, `Preparing to unpack`, `Preconfiguring`,
			`Unpacking `, `Setting up `, `Removing `, `Processing triggers`, `debconf: delaying`,
			// Lists of packages.
			`(The following .*(will be (installed|upgraded)|automatically|kept back)|`+
				`(Suggested|Recommended) packages).*(\n  .*)*`,
		),
	}
}

const onlyUpgrade = "--only-upgrade"

func aptGet(words ...string) []string {
	return append([]string{
		"apt-get", "-q", "-y", "-o", "DPkg::Options::=--force-confold", "-o", "DPkg::Options::=--force-confdef",
		"-o", "DPkg::Use-Pty=false", // Or dpkg has a session of its own, and draws its progress.
		"-o", "DPkg::Lock::Timeout=0",
		"-o", "APT::Cmd::Pattern-Only=true", // Or an unknown name with a dot or a plus is a regex.
		"-o", "APT::Update::Error-Mode=any", // Or a repository out of reach is only a warning.
	}, words...)
}

func (a apt) list() (List, error) {
	const format = `${db:Status-Status} ${Package} ${Architecture} ${Version} ${db-fsys:Last-Modified}\n`
	return a.read("dpkg-query", "--show", "--showformat", format)
}

func (a apt) inspect(path string) (Package, error) {
	return only(a.read("dpkg-deb", "--show", "--showformat", `installed ${Package} ${Architecture} ${Version}\n`, path))
}

func (a apt) read(argv ...string) (List, error) {
	native, err := a.query("dpkg", "--print-architecture")
	if err != nil {
		return nil, err
	}
	text, err := a.query(argv...)
	return readDpkg(text, strings.TrimSpace(native)), err
}

// readDpkg reads lines of STATUS NAME ARCHITECTURE VERSION [TIME].
func readDpkg(text, native string) (list List) {
	for line := range strings.Lines(text) {
		f := strings.Fields(line)
		if len(f) < 4 || f[0] == "not-installed" || f[0] == "config-files" {
			continue
		}
		p := Package{
			Name:      f[1],
			Qualified: f[1] + ":" + f[2],
			Version:   f[3],
			Since:     unixTime(f[4:]),
			Aliases:   []string{f[1], f[1] + ":any"},
			Foreign:   f[2] != "all" && f[2] != native,
			Broken:    f[0] != "installed" && !strings.HasPrefix(f[0], "triggers-"),
		}
		if f[2] == "all" {
			p.Aliases = append(p.Aliases, f[1]+":"+native)
		}
		p.Plain = p.key()
		list = append(list, p)
	}
	return list
}

// unixTime reads the first field, if there is one.
func unixTime(fields []string) time.Time {
	seconds, _ := strconv.ParseInt(strings.Join(fields, ""), 10, 64) // An old dpkg does not know it.
	return time.Unix(seconds, 0)
}

func only(list List, err error) (Package, error) {
	if err == nil && len(list) != 1 {
		err = errors.New("the file has no package; give the path of a .deb or an .rpm")
	}
	if err != nil {
		return Package{}, err
	}
	return list[0], nil
}

var (
	// Get:1 SOURCE [SIZE] was fetched, Hit:1 SOURCE was up to date, and Ign:1 SOURCE was not there.
	aptSource = regexp.MustCompile(`(?m)^(Get|Hit|Ign):\d+ (.*?)(?: \[.*)?$`)
	// Inst NAME [OLD] (NEW ORIGIN)
	aptUpgrade = regexp.MustCompile(`(?m)^Inst (\S+) \[\S+\] \((\S+)`)
	// NAME (OLD => NEW), in any of the lists that -V prints.
	aptNewer = regexp.MustCompile(`(?m)^ +(\S+) \(\S+ => (\S+)\)`)
	// NAME | VERSION | SOURCE. Debian and Ubuntu name their security suites NAME-security.
	aptSecurityFix = regexp.MustCompile(`(?m)^ *(\S+) \| +(\S+) \| .*-security.* Packages$`)
)

// pairs maps the first group of each match to the second.
func pairs(pattern *regexp.Regexp, text string) Versions {
	found := Versions{}
	for _, match := range pattern.FindAllStringSubmatch(text, -1) {
		found[match[1]] = match[2]
	}
	return found
}

func (a apt) refresh() (Repositories, error) {
	ended, err := a.prepare(aptGet("update")...)
	states := map[string]*bool{"Get": new(true), "Hit": nil, "Ign": new(false)}
	sources := Repositories{}
	for _, match := range aptSource.FindAllStringSubmatch(ended.output, -1) {
		sources[match[2]] = states[match[1]]
	}
	return sources, err
}

func (a apt) upgrades() (Versions, error) {
	ended, err := a.prepare(aptGet("--simulate", "dist-upgrade")...)
	return pairs(aptUpgrade, ended.output), err
}

func (a apt) newer(security bool) (Versions, error) {
	output, err := a.query(aptGet("--simulate", "--verbose-versions", "upgrade")...)
	newer := pairs(aptNewer, output)
	if err != nil || !security {
		return newer, err
	}
	return a.securityFixes(newer)
}

// securityFixes returns those of the newer versions that bring a fix. The newest need not come from the security
// suite itself: it is enough that the suite has a version above the installed one.
func (a apt) securityFixes(newer Versions) (Versions, error) {
	sources, err := a.query("apt-cache", "policy")
	if err == nil && !strings.Contains(sources, "-security") {
		err = errors.New("none of apt's sources is a security suite, " +
			"so nothing tells a fix from another upgrade; add one")
	}
	if err != nil || len(newer) == 0 {
		return nil, err
	}
	installed, err := a.list()
	if err != nil {
		return nil, err
	}
	offers, err := a.query(append([]string{"apt-cache", "madison"}, slices.Sorted(maps.Keys(newer))...)...)
	if err != nil {
		return nil, err
	}
	fixes := Versions{}
	for _, offer := range aptSecurityFix.FindAllStringSubmatch(offers, -1) {
		name, version := offer[1], offer[2]
		if newer[name] == "" || fixes[name] != "" {
			continue
		}
		if _, older := a.query("dpkg", "--compare-versions", version, "gt", installed.Version(name)); older == nil {
			fixes[name] = newer[name]
		}
	}
	return fixes, nil
}

func (a apt) providers(name string) (found []string, err error) {
	text, err := a.query("dpkg-query", "--show", "--showformat", `${db:Status-Status} ${Package} ${Provides}\n`)
	for line := range strings.Lines(text) {
		f := strings.Fields(strings.ReplaceAll(line, ",", " "))
		if len(f) > 2 && f[0] == "installed" && slices.Contains(f[2:], name) {
			found = append(found, f[1])
		}
	}
	return found, err
}

// awaitTurn matters since a package counts as broken while dpkg is upgrading it.
func (a apt) awaitTurn() error {
	ended, err := a.prepare(aptGet("-qq", "check")...)
	if _, failed := errors.AsType[*failure](err); failed && !a.lockedOut(ended) && a.ctx.Err() == nil {
		return nil // The change may mend what it has found, and otherwise says so itself.
	}
	return err
}

func (a apt) change(o Order) error {
	words, err := a.words(o)
	if err != nil {
		return err
	}
	download := aptGet(append([]string{"--download-only"}, words...)...)
	ended, err := a.prepare(download...)
	// A crash or a power cut has left that, and apt does nothing more until dpkg has caught up.
	if err != nil && strings.Contains(ended.output, "dpkg was interrupted") {
		a.warn("an earlier run of dpkg was interrupted, so `dpkg --configure -a` was run first")
		_, unfinished := a.commit("dpkg", "--force-confold", "--force-confdef", "--configure", "-a")
		_, err = a.prepare(download...)
		if err != nil {
			err = errors.Join(unfinished, err)
		}
	}
	if err != nil {
		return err
	}
	if !slices.Contains(words, onlyUpgrade) {
		_, err = a.commit(aptGet(words...)...)
		return err
	}
	return a.keepingMarks(aptGet(words...))
}

// keepingMarks runs an upgrade by name. apt takes each name for a wish to have that package, and would never again
// remove it as unneeded.
func (a apt) keepingMarks(upgrade []string) error {
	before, err := a.query("apt-mark", "showauto")
	if err != nil {
		return err
	}
	_, failed := a.commit(upgrade...)
	manual, err := a.query("apt-mark", "showmanual")
	wasAuto := strings.Fields(before)
	lost := slices.DeleteFunc(strings.Fields(manual), func(name string) bool { return !slices.Contains(wasAuto, name) })
	if len(lost) > 0 { // Even after a stop.
		_, err = a.once(context.WithoutCancel(a.ctx), append([]string{"apt-mark", "auto"}, lost...))
	}
	return errors.Join(failed, err)
}

// words returns apt-get's command for an order.
func (a apt) words(o Order) ([]string, error) {
	upgradeOnly := []string{onlyUpgrade, "--no-remove", "install"}
	var names []string
	for _, wanted := range o.Packages {
		names = append(names, wanted.word("="))
	}
	switch {
	case o.Action == Remove:
		return append([]string{"remove"}, names...), nil
	case o.Action == Install && o.OnlyUpgrade:
		return append([]string{onlyUpgrade, "install"}, names...), nil
	case o.Action == Install:
		return append([]string{"--allow-downgrades", "install"}, names...), nil
	case len(names) > 0:
		return append(upgradeOnly, names...), nil
	case o.Security:
		fixes, err := a.newer(true)
		held, unknown := a.holds()
		for _, name := range held {
			delete(fixes, name)
		}
		// With no names it still finishes what an earlier try has left half installed.
		return append(upgradeOnly, slices.Sorted(maps.Keys(fixes))...), errors.Join(err, unknown)
	case o.Dist:
		return []string{"dist-upgrade"}, nil
	case o.WithNew:
		return []string{"--with-new-pkgs", "upgrade"}, nil
	default:
		return []string{"upgrade"}, nil
	}
}

func (a apt) holds() ([]string, error) {
	names, err := a.query("apt-mark", "showhold")
	return strings.Fields(names), err
}

func (a apt) hold(names []string, on bool) error {
	verb := map[bool]string{true: "hold", false: "unhold"}[on]
	_, err := a.commit(append([]string{"apt-mark", "-o", "APT::Cmd::Pattern-Only=true", verb}, names...)...)
	return err
}
