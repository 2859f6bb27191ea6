package packages

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/brine/brine/minion/internal/process"
)

// Worker is the name under which this program carries out the [Order] on its stdin. It passes the manager's output
// on, and exits with the manager's status. TERM stops it, unless it has begun to change packages.
const Worker = "brine-packages"

// Fragile names the processes that must be left to finish, or the package database is left half written.
var Fragile = []string{"apt-get", "dpkg", "dnf", "dnf-3", "dnf5", "yum", "zypper", "Zypp-main", "rpm", "sudo"}

// The worker takes over here, as the supervisor does, so that programs that embed a minion need no hook.
func init() {
	if len(os.Args) == 1 && os.Args[0] == Worker {
		syscall.Exit(work())
	}
}

func work() (status int) {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	var o Order
	if err := json.NewDecoder(os.Stdin).Decode(&o); err != nil {
		fmt.Println("cannot read the order:", err)
		return 1
	}
	r := &runner{ctx: ctx, env: os.Environ(), sudo: o.Sudo, out: os.Stdout}
	w := worker{Order: o, manager: o.Manager.dialect(r), report: Report{Changes: map[string]Change{}}}
	if err := w.carryOut(); err != nil {
		status, w.report.Errors = 1, []string{process.Mask(err.Error(), o.Mask)}
		if failed, is := errors.AsType[*failure](err); is {
			status = failed.status
		}
	}
	w.report.Warnings = append(w.report.Warnings, r.warnings...)
	for i, warning := range w.report.Warnings {
		w.report.Warnings[i] = process.Mask(warning, o.Mask)
	}
	if err := write(o.Dir, reportFile, w.report); err != nil {
		fmt.Println("cannot write the report:", err)
		return cmp.Or(status, 1)
	}
	return status
}

type worker struct {
	Order
	manager dialect
	report  Report
}

func (w *worker) carryOut() (err error) {
	if w.Refresh {
		if w.report.Repositories, err = w.manager.refresh(); err != nil {
			return err
		}
	}
	switch w.Action {
	case Refresh:
		return nil
	case ListUpgrades:
		w.report.Upgrades, err = w.manager.upgrades()
		return err
	case Hold, Unhold:
		return w.hold(w.Action == Hold)
	default:
		return w.change()
	}
}

// change compares the package database before and after, and with the order.
func (w *worker) change() error {
	before, err := w.manager.list()
	if err != nil {
		return err
	}
	if err := write(w.Dir, beforeFile, before.Versions()); err != nil {
		return err
	}
	if err := w.inspectFiles(); err != nil {
		return err
	}
	named := len(w.Packages) > 0
	w.Packages, w.report.Warnings = w.toDo(before)
	if named && len(w.Packages) == 0 {
		return nil
	}
	failed := w.manager.change(w.Order)
	after, err := w.manager.list()
	if err != nil {
		return errors.Join(failed, fmt.Errorf("what has changed is not known: %w", err))
	}
	w.report.Changes = Changes(before.Versions(), after.Versions())
	if err := cmp.Or(failed, w.unmet(after)); err != nil || w.Action == Remove {
		return err
	}
	return w.findKeptBack(after)
}

// inspectFiles fills in the name and the version of each package that is given as a file.
func (w *worker) inspectFiles() error {
	for i, wanted := range w.Packages {
		if wanted.File == "" {
			continue
		}
		p, err := w.manager.inspect(wanted.File)
		if err != nil {
			return err
		}
		if wanted.Name != "" && !(List{p}).has(wanted) {
			return fmt.Errorf("the file given for %s has the package %s; check its name and its path", wanted.Name, p.Name)
		}
		w.Packages[i].Name, w.Packages[i].Version = p.Qualified, p.Version
	}
	return nil
}

// toDo returns the packages that the manager is to be given.
func (o Order) toDo(installed List) (todo []Wanted, warnings []string) {
	for _, wanted := range o.Packages {
		present := installed.has(Wanted{Name: wanted.Name})
		switch {
		case o.Action == Remove:
			// Each is named in full, since apt ignores a version, and the others would take a name for a capability.
			for _, p := range installed.matching(wanted) {
				todo = append(todo, Wanted{Name: p.Qualified, Version: p.Version})
			}
		case o.Action == Upgrade && !present:
			warnings = append(warnings, wanted.Name+" is not installed, so it was not upgraded")
		case present || !o.OnlyUpgrade:
			todo = append(todo, wanted)
		}
	}
	return todo, warnings
}

// unmet returns an error if the package database does not agree with the order.
func (o Order) unmet(after List) error {
	var faults []error
	for _, wanted := range o.Packages {
		others := after.matching(Wanted{Name: wanted.Name})
		switch {
		case o.Action == Remove && len(after.matching(wanted)) > 0:
			faults = append(faults, fmt.Errorf("%s reported success, but %s is still there", o.Manager, wanted.joined(" ")))
		// A name that no package has is one that another provides, and only the manager knows which.
		case o.Action != Remove && !after.has(wanted) && (wanted.Version != "" || len(others) > 0):
			faults = append(faults, fmt.Errorf("%s reported success, but %s is not installed", o.Manager, wanted.joined(" ")))
		}
	}
	return errors.Join(faults...)
}

// findKeptBack reports the newer versions that the order asked for and did not get.
func (w *worker) findKeptBack(after List) error {
	pinned := func(wanted Wanted) bool { return wanted.Version != "" }
	latest := slices.DeleteFunc(slices.Clone(w.Packages), pinned)
	if len(w.Packages) > 0 && len(latest) == 0 {
		return nil
	}
	newer, err := w.manager.newer(w.Security)
	if err != nil {
		return fmt.Errorf("the change was made, but what is left to upgrade is not known: %w", err)
	}
	if len(latest) == 0 {
		w.report.KeptBack = newer
		return nil
	}
	w.report.KeptBack = Versions{}
	for _, wanted := range latest {
		for _, p := range after.matching(wanted) {
			if version := newer[p.key()]; version != "" {
				w.report.KeptBack[p.key()] = version
			}
		}
	}
	if w.Action == Upgrade && len(w.report.KeptBack) > 0 {
		names := strings.Join(slices.Sorted(maps.Keys(w.report.KeptBack)), ", ")
		return fmt.Errorf("%s has kept back %s; see whether it is held, or lacks a dependency", w.Manager, names)
	}
	return nil
}

// hold reports as a change each package that it has held or released.
func (w *worker) hold(on bool) error {
	installed, err := w.manager.list()
	if err != nil {
		return err
	}
	before, err := w.manager.held()
	if err != nil {
		return err
	}
	var names []string
	for _, wanted := range w.Packages {
		if on && !installed.has(wanted) {
			return fmt.Errorf("%s is not installed; install it before you hold it", wanted.joined(" "))
		}
		if slices.Contains(before, wanted.Name) != on {
			names = append(names, wanted.Name)
		}
	}
	if len(names) == 0 {
		return nil
	}
	failed := w.manager.hold(names, on)
	after, err := w.manager.held()
	if err != nil {
		return errors.Join(failed, err)
	}
	states := map[bool]string{true: "hold", false: "install"} // In dpkg's words, as in Salt.
	for _, name := range names {
		if slices.Contains(after, name) == on {
			w.report.Changes[name] = Change{Old: states[!on], New: states[on]}
		} else if failed == nil {
			failed = fmt.Errorf("%s reported success, but the hold on %s has not changed; give its plain name", w.Manager, name)
		}
	}
	return failed
}
