package packages

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
)

// dnf also stands for yum, whose commands it has inherited.
type dnf struct {
	rpm
	program Manager
}

func (dnf) describe() habits {
	return habits{
		fine:   []int{100}, // There are upgrades.
		locked: anyLine(`.*already locked by \d+`, `Existing lock `),
		progress: anyLine(
			`Last metadata expiration`, `Loaded plugins`, `Dependencies resolved`, `Downloading Packages`, `Total`,
			`Running transaction`, `Transaction (check|test) succeeded`, `Installed size`, `Freed space`, `Complete!`,
			`.* +\d+(\.\d+)? +[kM]?B/s \|`, `-{20}`, `  [A-Z][a-z ]+: .* \d+/\d+ *$`, `\[SKIPPED\]`,
			// The table of packages, and the lists at the end.
			`=+\n Package (?s:.*?)\nTransaction Summary\n=+(\n.* Packages?)*`, `(Installed|Upgraded|Removed):(\n  .*)*`,
		),
	}
}

func (d dnf) command(words ...string) []string {
	return append([]string{
		string(d.program), "-y", "--setopt=exit_on_lock=True",
		// Or a repository out of reach counts as one with nothing new.
		"--setopt=skip_if_unavailable=False", "--setopt=*.skip_if_unavailable=False",
	}, words...)
}

func (d dnf) refresh() (Repositories, error) {
	if _, err := d.prepare(d.command("-q", "clean", "expire-cache")...); err != nil {
		return nil, err
	}
	_, err := d.prepare(d.command("-q", "makecache")...)
	return nil, err
}

func (d dnf) upgrades() (Versions, error) { return d.checkUpdate() }

func (d dnf) newer(security bool) (Versions, error) {
	options := []string{"--disableplugin=versionlock", "--setopt=disable_excludes=main"}
	if security {
		options = append(options, "--security")
	}
	return d.checkUpdate(options...)
}

func (d dnf) checkUpdate(options ...string) (Versions, error) {
	native, err := d.native()
	if err != nil {
		return nil, err
	}
	ended, err := d.prepare(d.command(append(options, "-q", "check-update")...)...)
	return readCheckUpdate(ended.output, native), err
}

// NAME.ARCH VERSION REPOSITORY, wrapped after a long name.
var dnfUpgrade = regexp.MustCompile(`(?m)^(\S+)\.(\w+)\s+(\S+-\S+)\s+\S+ *$`)

func readCheckUpdate(output, native string) Versions {
	output, _, _ = strings.Cut(output, "\nObsoleting")
	upgrades := Versions{}
	for _, match := range dnfUpgrade.FindAllStringSubmatch(output, -1) {
		upgrades[rpmPackage(match[1], match[2], native).key()] = match[3]
	}
	return upgrades
}

func (d dnf) change(o Order) error {
	if err := d.refuseHeldFiles(o); err != nil {
		return err
	}
	words, err := d.words(o)
	// yum's download ends in a failure on some releases.
	if err == nil && o.Action != Remove && d.program != Yum {
		_, err = d.prepare(d.command(append(words, "--downloadonly")...)...)
	}
	if err != nil {
		return err
	}
	ended, err := d.commit(d.command(words...)...)
	if err == nil {
		d.warnOfScripts(ended.output)
	}
	return err
}

// refuseHeldFiles does what the versionlock plugin does only for packages from a repository.
func (d dnf) refuseHeldFiles(o Order) error {
	if !o.hasFiles() {
		return nil
	}
	holds, err := d.holds()
	if errors.Is(err, errNoVersionlock) {
		return nil
	}
	installed, unknown := d.list()
	for _, wanted := range o.Packages {
		name, _ := splitArch(wanted.Name)
		held := installed.named(name).where(func(p Package) bool { return p.isHeld(holds) })
		if len(held) > 0 && !installed.has(wanted) {
			return fmt.Errorf("%s is held; release it with pkg.unhold first", name)
		}
	}
	return errors.Join(err, unknown)
}

func (d dnf) words(o Order) ([]string, error) {
	var names []string
	for _, wanted := range o.Packages {
		// The architecture goes after the version.
		name, arch := splitArch(wanted.Name)
		if wanted.Version != "" {
			wanted.Name = name
			wanted.Version += arch
		}
		names = append(names, wanted.word("-"))
	}
	switch {
	case o.Action == Remove:
		return append([]string{"remove"}, names...), nil
	case len(names) > 0:
		// Without these, a package that is installed is not upgraded, and an unknown one among several is skipped.
		strict := []string{"--setopt=best=True", "--setopt=strict=True"}
		if d.program == Yum {
			strict = append(strict, "--setopt=skip_missing_names_on_install=False")
		}
		if o.Action == Upgrade || o.OnlyUpgrade {
			return append(append(strict, "upgrade"), names...), nil
		}
		return append(append(strict, "install"), names...), nil
	case o.Security:
		return []string{"--security", "upgrade"}, d.checkAdvisories()
	case o.Dist:
		return []string{"distro-sync"}, nil
	default:
		return []string{"upgrade"}, nil
	}
}

// An advisory's line: ID TYPE PACKAGE, after an i if it is installed.
var dnfAdvisory = regexp.MustCompile(`(?m)^[i ]* *\S+ +\S+ +\S+-\S+-\S+\.\w+ *$|^\S+ +(security|bugfix|enhancement) `)

func (d dnf) checkAdvisories() error {
	all := map[Manager]string{Dnf: "--all", Yum: "all"}[d.program]
	list := d.command("-q", "--disableplugin=versionlock", "--setopt=disable_excludes=all", "updateinfo", "list", all)
	ended, err := d.prepare(list...)
	if err == nil && !dnfAdvisory.MatchString(ended.output) {
		return errNoAdvisories
	}
	return err
}

var (
	errNoAdvisories = errors.New("the repositories have no advisories for what is installed, old or new, so nothing " +
		"tells a security fix from another upgrade; check that they publish any")
	errNoVersionlock = errors.New("holds need the versionlock plugin; install python3-dnf-plugin-versionlock, " +
		"or for yum yum-plugin-versionlock")
)

// NAME-EPOCH:VERSION-RELEASE.*, or from yum EPOCH:NAME-VERSION-RELEASE.*, or from dnf 5 "Package name: NAME".
var dnfLock = regexp.MustCompile(`^(?:\d+:)?([^!\s]\S*)-[^-\s]+-[^-\s]+\.\*$|^Package name: (\S+)$`)

func (d dnf) holds() (names []string, err error) {
	ended, err := d.prepare(d.command("-q", "versionlock", "list")...)
	if strings.Contains(ended.output, "No such command") {
		return nil, errNoVersionlock
	}
	for line := range strings.Lines(ended.output) {
		line = strings.TrimSpace(line)
		if match := dnfLock.FindStringSubmatch(line); match != nil {
			line = match[1] + match[2]
		}
		names = append(names, line) // Any other line may be a glob of the user's.
	}
	return names, err
}

func (d dnf) hold(names []string, on bool) error {
	verb := map[bool]string{true: "add", false: "delete"}[on]
	_, err := d.commit(d.command(append([]string{"versionlock", verb}, names...)...)...)
	return err
}
