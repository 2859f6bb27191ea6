package packages

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/brine/brine/minion/internal/process"
)

// Worker is the name under which this program carries out the [Order] on its stdin. It passes the manager's output
// on, and exits with the manager's status. TERM stops it, unless it has begun to change packages.
const Worker = "brine-packages"

// Fragile names the processes that must be left to finish, or the package database is left half written.
var Fragile = []string{"apt-get", "dpkg", "dnf", "dnf-3", "dnf5", "yum", "zypper", "Zypp-main", "rpm", "sudo"}

func init() { process.BecomeWorker(Worker, work) }

func work(ctx context.Context, o Order) (status int) {
	r := &runner{ctx: ctx, env: os.Environ(), sudo: o.Sudo, out: os.Stdout}
	w := worker{Order: o, runner: r, manager: o.Manager.dialect(r), report: Report{Changes: map[string]Change{}}}
	if err := w.carryOut(); err != nil {
		status = 1
		w.report.Errors = []string{process.Mask(err.Error(), o.Mask)}
		if failed, is := errors.AsType[*failure](err); is {
			status = failed.status
		}
	}
	for _, warning := range r.warnings {
		w.report.Warnings = append(w.report.Warnings, process.Mask(warning, o.Mask))
	}
	if err := process.WriteNote(o.Dir, reportFile, w.report); err != nil {
		fmt.Println("cannot write the report:", err)
		return cmp.Or(status, 1)
	}
	return status
}

type worker struct {
	Order
	runner  *runner
	manager dialect
	report  Report
}

func (w *worker) carryOut() (err error) {
	if w.Refresh && w.Test {
		w.runner.warn("a test does not refresh the package lists; run pkg.refresh_db first")
	} else if w.Refresh {
		w.report.Repositories, err = w.manager.refresh()
		if err != nil {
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
