package packages

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/brine/brine/minion/internal/process"
)

// change compares the package database before and after, and with the order.
func (w *worker) change() error {
	var before List
	snapshot := func() (err error) {
		before, err = w.manager.list()
		if err != nil {
			return err
		}
		return process.WriteNote(w.Dir, beforeFile, before.Versions())
	}
	for _, step := range []func() error{w.inspectFiles, w.manager.awaitTurn, snapshot} {
		if err := step(); err != nil {
			return err
		}
	}
	if len(w.Packages) > 0 {
		todo, skipped := w.toDo(before)
		w.Packages = todo
		if err := w.warnOf(skipped); err != nil || len(todo) == 0 {
			return err
		}
	}
	if w.Test {
		return w.simulate(before)
	}
	w.runner.firstCommit = snapshot // What another program changes until then is not this call's.
	failed := w.manager.change(w.Order)
	after, err := w.manager.list()
	if err != nil {
		return errors.Join(failed, fmt.Errorf("what has changed is not known: %w", err))
	}
	if w.runner.firstCommit == nil {
		w.report.Changes = before.changesTo(after)
		for _, p := range after.where(func(p Package) bool { return p.Broken }) {
			w.runner.warn("%s %s is only half installed, and counts as absent until that is mended", p.key(), p.Version)
		}
	}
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
			return fmt.Errorf("the file given for %s has the package %s; check its name and its path",
				wanted.Name, p.Name)
		}
		w.Packages[i].Name = p.Qualified
		w.Packages[i].Version = p.Version
	}
	return nil
}

// toDo parts the packages that the manager is to be given from those that are not there to remove or to upgrade.
func (o Order) toDo(installed List) (todo, skipped []Wanted) {
	for _, wanted := range o.Packages {
		found := installed.matching(wanted)
		switch {
		case o.Action == Remove && len(found) > 0:
			// Each is named in full, since apt ignores a version, and the others would take a name for a capability.
			for _, p := range found {
				todo = append(todo, Wanted{Name: p.Qualified, Version: p.Version})
			}
		case o.Action == Remove, (o.Action == Upgrade || o.OnlyUpgrade) && !installed.hasSome(wanted.Name):
			skipped = append(skipped, wanted)
		default:
			todo = append(todo, wanted)
		}
	}
	return todo, skipped
}

// warnOf names the skipped packages that the user may well have believed to be there.
func (w *worker) warnOf(skipped []Wanted) error {
	for _, wanted := range skipped {
		providers, err := w.manager.providers(wanted.Name)
		switch {
		case err != nil:
			return err
		case len(providers) > 0 && !slices.Contains(providers, wanted.Name):
			w.runner.warn("%s is no installed package, so nothing was done; %s provides it",
				wanted.Name, strings.Join(providers, ", "))
		case w.Action == Upgrade:
			w.runner.warn("%s is not installed, so it was not upgraded", wanted.Name)
		}
	}
	return nil
}

// unmet returns an error if the package database does not agree with the order.
func (o Order) unmet(after List) error {
	var faults []error
	fault := func(what, state string) {
		faults = append(faults, fmt.Errorf("%s reported success, but %s is %s", o.Manager, what, state))
	}
	for _, wanted := range o.Packages {
		// A bare name that no package has is one that another provides, and only the manager knows which.
		_, arch := splitArch(wanted.Name)
		mayBeProvided := o.Action == Install && wanted.Version+arch == "" && len(after.named(wanted.Name)) == 0
		switch {
		case o.Action == Remove && len(after.matching(wanted)) > 0:
			fault(wanted.joined(" "), "still there")
		case o.Action != Remove && !after.has(wanted) && !mayBeProvided:
			fault(wanted.joined(" "), "not installed")
		}
	}
	for _, p := range after {
		if p.Broken && len(o.Packages) == 0 {
			fault(p.key(), "only half installed")
		}
	}
	return errors.Join(faults...)
}

// findKeptBack reports the newer versions that the order asked for and did not get.
func (w *worker) findKeptBack(after List) error {
	asked := after
	if len(w.Packages) > 0 {
		asked = after.where(func(p Package) bool {
			return slices.ContainsFunc(w.Packages, func(wanted Wanted) bool {
				return wanted.Version == "" && p.isNamed(wanted.Name)
			})
		})
	}
	if len(asked) == 0 {
		return nil
	}
	newer, err := w.manager.newer(w.Security)
	if err != nil {
		return fmt.Errorf("the change was made, but what is left to upgrade is not known: %w", err)
	}
	if !w.Security { // For zypper those are patches, not packages.
		versions := asked.Versions()
		maps.DeleteFunc(newer, func(key, _ string) bool { return versions[key] == "" })
	}
	w.report.KeptBack = newer
	if w.Action == Upgrade && len(w.Packages) > 0 && len(newer) > 0 {
		names := strings.Join(slices.Sorted(maps.Keys(newer)), ", ")
		return fmt.Errorf("%s has kept back %s; see whether it is held, or lacks a dependency", w.Manager, names)
	}
	return nil
}
