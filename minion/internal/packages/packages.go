// Package packages drives apt, dnf, yum and zypper.
//
// A change takes several of their commands, and may restart the very agent that asked for it. So one worker carries
// out a whole [Order] under a supervisor, and leaves a [Report] for whichever agent runs by then.
//
// A report has no errors only if the package database agrees with the order, whatever the manager's exit status was.
package packages

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/brine/brine/minion/internal/process"
)

// A Manager is the name of a package manager's program.
type Manager string

// The managers.
const (
	Apt    Manager = "apt-get"
	Dnf    Manager = "dnf"
	Yum    Manager = "yum"
	Zypper Manager = "zypper"
)

// ManagerOf returns the manager for an os_family grain. Programs are looked for by the PATH in env.
func ManagerOf(family any, env []string) (Manager, error) {
	has := func(m Manager) bool {
		_, err := process.LookPath(string(m), env)
		return err == nil
	}
	switch {
	case family == "Debian":
		return Apt, nil
	case family == "RedHat" && has(Yum) && !has(Dnf):
		return Yum, nil
	case family == "RedHat":
		return Dnf, nil
	case family == "Suse":
		return Zypper, nil
	default:
		return "", fmt.Errorf("pkg knows apt, dnf, yum and zypper, and the os_family here is %v; "+
			"if it has one of them, set that grain to Debian, RedHat or Suse", family)
	}
}

// A dialect is what differs between the managers.
type dialect interface {
	describe() habits
	// list reads the package database.
	list() (List, error)
	// inspect reads a package's file.
	inspect(path string) (Package, error)
	// refresh fetches the repositories' lists, and fails if one is out of reach.
	refresh() (Repositories, error)
	// upgrades returns the versions that the fullest upgrade would bring.
	upgrades() (Versions, error)
	// newer returns every newer version, or every security fix, even if it is held or cannot be installed.
	newer(security bool) (Versions, error)
	// change carries out an install, an upgrade or a removal.
	change(o Order) error
	held() ([]string, error)
	hold(names []string, on bool) error
}

func (m Manager) dialect(r *runner) dialect {
	var d dialect
	switch m {
	case Apt:
		d = apt{r}
	case Zypper:
		d = zypper{rpm{r}}
	default:
		d = dnf{rpm{r}, m}
	}
	r.habits = d.describe()
	return d
}

// List reads the package database, in this process. Its programs get env for their variables.
func (m Manager) List(ctx context.Context, env []string) (List, error) {
	return m.dialect(&runner{ctx: ctx, env: env}).list()
}

// Versions maps packages to versions. Several that are installed side by side have commas between them.
type Versions map[string]string

// Repositories says of each whether it was fetched, or nil if it was up to date. It is nil if the manager does not tell.
type Repositories map[string]*bool

// A Package is one entry in the package database.
type Package struct {
	Name, Version string
	// Qualified is the name with its architecture, as the manager writes that.
	Qualified string
	// Foreign says that the architecture is not the machine's own.
	Foreign bool
	// Broken says that its install or removal has failed half way.
	Broken bool
	Since  time.Time
}

// key is the name under which the package is reported.
func (p Package) key() string {
	if p.Foreign {
		return p.Qualified
	}
	return p.Name
}

// hasVersion takes a version with or without its epoch and its release.
func (p Package) hasVersion(wanted string) bool {
	have := p.Version
	if !strings.Contains(have, ":") {
		have = "0:" + have
	}
	if !strings.Contains(wanted, ":") {
		_, have, _ = strings.Cut(have, ":")
	}
	release := strings.LastIndexByte(have, '-')
	return have == wanted || release > 0 && have[:release] == wanted
}

// A Wanted is a package as a user names it. Without a version it stands for any.
type Wanted struct {
	Name    string `json:"name"`
	Version string `json:"version,omitempty"`
	// File, if set, is the path of the package. The name is then optional, and checked.
	File string `json:"file,omitempty"`
}

// joined writes the name and the version, if there is one, with a separator between them.
func (w Wanted) joined(separator string) string {
	if w.Version == "" {
		return w.Name
	}
	return w.Name + separator + w.Version
}

// word returns what a manager is given for the package.
func (w Wanted) word(separator string) string { return cmp.Or(w.File, w.joined(separator)) }

// A List is a package database.
type List []Package

// matching returns the entries that a user means, broken ones too.
func (l List) matching(w Wanted) (found List) {
	for _, p := range l {
		if (p.Name == w.Name || p.Qualified == w.Name) && (w.Version == "" || p.hasVersion(w.Version)) {
			found = append(found, p)
		}
	}
	return found
}

// Versions returns what is installed.
func (l List) Versions() Versions {
	all := map[string][]string{}
	for _, p := range l {
		if !p.Broken {
			all[p.key()] = append(all[p.key()], p.Version)
		}
	}
	versions := Versions{}
	for key, found := range all {
		slices.Sort(found)
		versions[key] = strings.Join(slices.Compact(found), ",")
	}
	return versions
}

// Version returns the installed version of a package, or "". A plain name means the machine's own architecture.
func (l List) Version(name string) string {
	found := l.matching(Wanted{Name: name})
	if len(found) > 0 && found[0].Qualified == name {
		name = found[0].key()
	}
	return found.Versions()[name]
}

// has reports whether any package that a user means is installed.
func (l List) has(w Wanted) bool { return len(l.matching(w).Versions()) > 0 }
