package functions

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/minion/internal/process"
)

const rebootRequiredName = "system.reboot_required"

func init() {
	define(batch.Reboot, Supervised, "Reboot the machine, and return once it is back with a new boot id.", reboot)
	define(rebootRequiredName, ReadOnly, "Return whether an installed upgrade takes effect only with a reboot.",
		func(ctx context.Context, env Env, _ noArgs) (Result, error) {
			required, err := env.rebootRequired(ctx)
			return Result{Return: required}, err
		})
}

// ReadBootID returns what tells this boot of the machine from all others, or "" if that cannot be read.
func (s Settings) ReadBootID() string {
	id, _ := os.ReadFile(s.BootIDFile)
	return strings.TrimSpace(string(id[:min(len(id), 200)]))
}

// rebootRequired believes the files that Ubuntu's and SUSE's packages leave. Debian's and Red Hat's leave none.
func (env Env) rebootRequired(ctx context.Context) (bool, error) {
	for _, mark := range []string{"/run/reboot-required", "/run/reboot-needed"} {
		if _, err := os.Stat(mark); err == nil {
			return true, nil
		}
	}
	booted, unknown := process.Booted()
	installed, err := env.installed(ctx)
	if err := cmp.Or(err, unknown); err != nil {
		return false, fmt.Errorf("cannot tell whether a reboot is required: %w", err)
	}
	return installed.NeedsReboot(booted), nil
}

type rebootArgs struct {
	IfRequired bool `arg:"if_required,keyword"`
}

var errNoRebootRequired = errors.New("no reboot is required")

// program returns the command that begins a reboot. Only the agent that starts it asks whether one is required.
func (args rebootArgs) program(ctx context.Context, env Env) program {
	p := program{label: batch.Reboot, argv: env.RebootCommand, merge: true}
	if args.IfRequired {
		p.prepare = func(*program) error {
			required, err := env.rebootRequired(ctx)
			if err == nil && !required {
				return errNoRebootRequired
			}
			return err
		}
	}
	return p
}

// reboot is usually finished by the next agent, which gets the old boot id from the ledger.
func reboot(ctx context.Context, env Env, args rebootArgs) (Result, error) {
	back := func() bool { return cmp.Or(env.ReadBootID(), env.BootID) != env.BootID }
	switch {
	case env.Throwaway:
		return Result{}, errors.New("not run: this minion is a throwaway one, on your own machine; " +
			"try a reboot on a real minion")
	case env.BootID == "":
		return Result{}, fmt.Errorf("not run: no boot id can be read from %s, "+
			"so a reboot could not be confirmed; set boot_id_file", env.BootIDFile)
	case !back():
		// The shutdown may well kill the command that began it.
		r, err := env.run(ctx, args.program(ctx, env))
		switch {
		case errors.Is(err, errNoRebootRequired):
			return ok("Not rebooted; no reboot is required")
		case err != nil && !errors.Is(err, process.ErrInterrupted):
			return Result{}, err
		case r.aborted || r.Retcode != 0 && r.Retcode <= 128:
			return r.as(addLine(r.Stdout, "The reboot command failed; check the minion's reboot_command.")), nil
		}
	}
	for poll := time.Tick(200 * time.Millisecond); !back(); {
		if process.Clock()-env.Began >= env.Deadline {
			return Result{}, fmt.Errorf("the machine still has its old boot id after %s, and may yet reboot; "+
				"check what holds up its shutdown", env.Deadline)
		}
		select {
		case <-poll:
		case signal := <-env.Signals:
			return Result{}, fmt.Errorf("ended by signal %d, but the machine may yet reboot", signal)
		case <-ctx.Done():
			return Result{}, ctx.Err()
		}
	}
	return ok("Rebooted; the boot id is now " + env.ReadBootID())
}
