package packages

import (
	"errors"
	"fmt"
	"slices"
)

// hold reports as a change each package that it has held or released, under the name that the user gave.
func (w *worker) hold(on bool) error {
	if err := w.manager.awaitTurn(); err != nil {
		return err
	}
	installed, err := w.manager.list()
	if err != nil {
		return err
	}
	before, err := w.manager.holds()
	if err != nil {
		return err
	}
	var names []string
	todo := map[string]Package{}
	for _, wanted := range w.Packages {
		found := installed.named(wanted.Name)
		if on && len(found) == 0 {
			return fmt.Errorf("%s is not installed; install it before you hold it", wanted.Name)
		}
		p := append(found, Package{Plain: wanted.Name})[0] // A hold may outlast its package.
		if p.isHeld(before) != on {
			todo[wanted.Name] = p
			names = append(names, p.Plain)
		}
	}
	if len(names) == 0 {
		return nil
	}
	states := map[bool]string{true: "hold", false: "install"} // In dpkg's words, as in Salt.
	if w.Test {
		for name := range todo {
			w.report.Changes[name] = Change{Old: states[!on], New: states[on]}
		}
		return nil
	}
	failed := w.manager.hold(slices.Compact(names), on)
	after, err := w.manager.holds()
	if err != nil {
		return errors.Join(failed, err)
	}
	for name, p := range todo {
		if p.isHeld(after) == on {
			w.report.Changes[name] = Change{Old: states[!on], New: states[on]}
		} else if failed == nil {
			failed = fmt.Errorf("%s reported success, but the hold on %s has not changed; a pattern may hold it, "+
				"which only the manager's own command removes", w.Manager, name)
		}
	}
	return failed
}
