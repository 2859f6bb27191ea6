// Package functions holds what a minion can be asked to do, a file per module.
// Names and the shapes of returns are Salt's.
package functions

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"syscall"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/batch/document"
	"github.com/brine/brine/minion/internal/process"
)

// A Minion is the agent, as its functions see it.
type Minion interface {
	ID() string
	Grains() map[string]any
	// SetGrain returns once the master knows the grain, or has had time to.
	SetGrain(ctx context.Context, name string, value any) error
	Running() []Job
	// Signal sends SIGTERM or SIGKILL to the running calls of a job.
	Signal(jid string, signal syscall.Signal)
}

// Env is what one call runs in.
type Env struct {
	Minion
	JID string
	// Deadline, if set, is how long the call may take.
	Deadline time.Duration
	// Signals asks the call to end.
	Signals <-chan syscall.Signal
	// Command runs the call's one command, which prepare describes. If an
	// earlier agent has started it, Command only waits for it.
	Command func(ctx context.Context, prepare func() (process.Command, error)) (process.Exit, error)
}

// A Result is a function's return, which must encode as JSON, and its retcode.
type Result struct {
	Return  any
	Retcode int
}

// A Nature says what a restart of the agent means for a call.
type Nature int

// The natures.
const (
	// ReadOnly calls are quick and change nothing, so they need no ledger.
	ReadOnly Nature = iota
	// InAgent calls are interrupted if the agent stops.
	InAgent
	// Supervised calls do all their work in one command, and can be resumed.
	Supervised
)

type function struct {
	nature    Nature
	doc       string
	signature func() string
	run       func(context.Context, Env, batch.Call) (Result, error)
}

var registry = map[string]function{}

// define adds a function, whose parameters are the fields of Args.
func define[Args any](name string, nature Nature, doc string, run func(context.Context, Env, Args) (Result, error)) {
	usage := func() string { return signature[Args](name) }
	registry[name] = function{nature, doc, usage, func(ctx context.Context, env Env, call batch.Call) (Result, error) {
		var args Args
		if err := bind(&args, call); err != nil {
			return Result{}, fmt.Errorf("Passed invalid arguments to %s: %w. Usage: %s", name, err, usage()) //nolint:staticcheck // Salt's words.
		}
		return run(ctx, env, args)
	}}
}

// NatureOf returns a function's nature. An unknown function only fails, so it is read-only.
func NatureOf(name string) Nature { return registry[name].nature }

// Run makes a call. The error is for the user, unless it is the context's or one of package process.
func Run(ctx context.Context, env Env, call batch.Call) (Result, error) {
	f, ok := registry[call.Fun]
	if !ok {
		return Result{}, fmt.Errorf("'%s' is not available. The nearest function is '%s'; sys.list_functions lists them all",
			call.Fun, document.Nearest(call.Fun, names()))
	}
	return f.run(ctx, env, call)
}

func names() []string { return slices.Sorted(maps.Keys(registry)) }

func ok(value any) (Result, error) { return Result{Return: value}, nil }

type noArgs struct{}
