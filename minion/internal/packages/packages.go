// Package packages drives apt, dnf, yum and zypper.
//
// A change takes several of their commands, and may restart the very agent that asked for it. So one worker carries
// out a whole [Order] under a supervisor, and leaves a [Report] for whichever agent runs by then.
//
// A report has no errors only if the package database agrees with the order, whatever the manager's exit status was.
package packages

import (
	"context"
	"fmt"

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
	// simulate returns the versions that an order would leave of the packages that it changes, where "" is none.
	simulate(Order) (Versions, error)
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
	// providers returns the installed packages that provide a name.
	providers(name string) ([]string, error)
	// awaitTurn returns once no other program is half way through a change that list would show.
	awaitTurn() error
	// change carries out an install, an upgrade or a removal.
	change(o Order) error
	// holds returns the names, or the globs, of what is held.
	holds() ([]string, error)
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

// Repositories says of each repository whether it was fetched, or nil if it was up to date.
// The map itself is nil if the manager does not tell.
type Repositories map[string]*bool
