// Package functions holds what a minion can be asked to do, a file per module.
// Names and the shapes of returns are Salt's.
package functions

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"syscall"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/batch/compat"
	"github.com/brine/brine/batch/document"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/minion/internal/cache"
	"github.com/brine/brine/minion/internal/managed"
	"github.com/brine/brine/minion/internal/process"
)

// A Minion is the agent, as its functions see it.
type Minion interface {
	ID() string
	Grains() map[string]any
	// SetGrain returns once the master knows the grain, or has had time to.
	SetGrain(ctx context.Context, name string, value any) error
	// RefreshGrains finds the grains anew. It closes the channel once the master has stored them.
	RefreshGrains(ctx context.Context) (stored <-chan struct{}, err error)
	Running() []Job
	// Signal sends SIGTERM or SIGKILL to the running calls of a job.
	Signal(jid string, signal syscall.Signal)
}

// Settings are the parts of a minion's config that functions need.
type Settings struct {
	RebootCommand []string
	BootIDFile    string
	ModulesDir    string
	PkgGrace      time.Duration
	Store         managed.Store
	Cache         cache.Cache
	// Throwaway says that the minion is only for trying things out, on somebody's own machine.
	Throwaway bool
}

// Env is what one call runs in.
type Env struct {
	Minion
	Settings
	batch.Manner
	JID string
	// Call is the number of the call within its job.
	Call int
	// Values are nil unless the call reads data, and once it is being resumed.
	Values    *bus.Values
	Collector Collector
	// Vars and Secrets are added to the environment of the call's commands.
	Vars, Secrets map[string]string
	// Target is the minion on whose behalf the call runs, usually this one.
	Target string
	// Deadline, if set, is how long the call may take.
	Deadline time.Duration
	// Signals asks the call to end.
	Signals <-chan syscall.Signal
	// File is the path of the checked copy of what the call's source names, if the master sent one.
	File string
	// BootID and Began, by [process.Clock], are from when a reboot started.
	BootID string
	Began  time.Duration

	// Dir is a folder for a supervised call's notes.
	Dir string
	// Command runs a supervised call's one command, which prepare describes. If
	// an earlier agent has started it, Command only waits for it.
	Command func(ctx context.Context, prepare func() (process.Command, error)) (process.Exit, error)
}

// A Result is a function's return, which must encode as JSON, and its retcode.
type Result struct {
	Return  any
	Retcode int
	// Aborted says that the retcode is not the command's own verdict.
	Aborted bool
	Cut     []bus.Cut
	// Changed and NotTested are as in a [bus.Result].
	Changed   *bool
	NotTested bool
}

func (r Result) withChanged(changed bool) Result {
	r.Changed = &changed
	return r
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

// A Function is a way to make a call.
type Function struct {
	Nature Nature
	// Run's error is for the user, unless it is the context's or one of package process.
	Run func(context.Context, Env, batch.Call) (Result, error)

	// testable says that it heeds Env.Test.
	testable  bool
	doc       string
	signature func() string
	check     func(batch.Call) error
}

var registry = map[string]Function{}

// define adds a built-in function.
func define[Args any](name string, nature Nature, doc string, run func(context.Context, Env, Args) (Result, error)) {
	registry[name] = newFunction(name, nature, doc, run)
}

// defineTestable adds a supervised function that changes nothing if Env.Test is set.
func defineTestable[Args any](name, doc string, run func(context.Context, Env, Args) (Result, error)) {
	f := newFunction(name, Supervised, doc, run)
	f.testable = true
	registry[name] = f
}

// newFunction returns a function whose parameters are the fields of Args.
func newFunction[Args any](
	name string, nature Nature, doc string, run func(context.Context, Env, Args) (Result, error),
) Function {
	usage := func() string { return signature[Args](name) }
	read := func(call batch.Call) (args Args, err error) {
		err = bind(&args, call)
		if err != nil {
			//nolint:staticcheck // Salt's words.
			err = fmt.Errorf("Passed invalid arguments to %s: %w. Usage: %s", name, err, usage())
		}
		return args, err
	}
	return Function{
		Nature:    nature,
		doc:       doc,
		signature: usage,
		check: func(call batch.Call) error {
			_, err := read(call)
			return err
		},
		Run: func(ctx context.Context, env Env, call batch.Call) (Result, error) {
			args, err := read(call)
			if err != nil {
				return Result{}, err
			}
			return run(ctx, env, args)
		},
	}
}

// Check returns the name of the built-in function nearest to the call's.
// If the call names that very function, Check also returns any fault in the arguments.
func Check(call batch.Call) (nearest string, err error) {
	f, known := registry[call.Fun]
	switch {
	case !known:
		return document.Nearest(call.Fun, slices.Sorted(maps.Keys(registry))), nil
	case compat.FunctionLevel(call.Fun) > 0:
		return call.Fun, nil
	default:
		return call.Fun, f.check(call)
	}
}

// Find returns the function that makes a call. One that only fails, or that a test skips, is read-only.
// A call that is being resumed was known, even if its module has gone since.
func (env Env) Find(call batch.Call, resumed bool) Function {
	f, known := env.find(call.Fun, resumed)
	switch {
	case env.Revert:
		return newFunction(call.Fun, Supervised, "", revert)
	case call.Reverts() && !f.testable:
		return answering(Result{}, fmt.Errorf("a module or Salt makes %s here, and keeps no old file; "+
			"drop revert_on_failure", call.Fun))
	case env.Test && !f.testable && known:
		text := fmt.Sprintf("Skipped in this test: %s would run, and cannot tell what it would change.", call.Fun)
		return answering(Result{Return: text, NotTested: true}, f.faultIn(call))
	default:
		return f
	}
}

func answering(result Result, err error) Function {
	return Function{Run: func(context.Context, Env, batch.Call) (Result, error) { return result, err }}
}

// faultIn returns any fault in a call's arguments that can be found without making the call.
func (f Function) faultIn(call batch.Call) error {
	if f.check == nil {
		return nil
	}
	return f.check(call)
}

func (env Env) find(name string, resumed bool) (_ Function, known bool) {
	f, builtIn := registry[name]
	// A module of the operator's takes the place of a built-in function only if the built-in one is new.
	alwaysBuiltIn := builtIn && compat.FunctionLevel(name) == 0
	isModule := (!alwaysBuiltIn && env.hasModule(name)) || (!builtIn && resumed && !env.Salt)
	runsDirectly := env.Direct && (alwaysBuiltIn || isModule)
	switch {
	case env.Salt && !env.keptFromSalt(name) && !runsDirectly:
		return Function{Nature: Supervised, Run: saltCall}, true
	case isModule:
		return module(name), true
	case builtIn:
		return f, true
	default:
		return answering(Result{}, fmt.Errorf("'%s' is not available. The nearest function is '%s'; "+
			"sys.list_functions lists them all. "+
			"For one of Salt's, on a minion that has Salt, add --module-executors direct_call,salt_call",
			name, document.Nearest(name, env.names()))), false
	}
}

func (env Env) names() []string {
	names := slices.AppendSeq(env.modules(), maps.Keys(registry))
	slices.Sort(names)
	return slices.Compact(names)
}

func ok(value any) (Result, error) { return Result{Return: value}, nil }

type noArgs struct{}

// bounded returns a context for work in the agent, which ends with a signal, the call's deadline or a timeout.
func (env Env) bounded(ctx context.Context, timeout time.Duration) (context.Context, func()) {
	timeout = env.within(timeout)
	ctx, cancel := context.WithCancelCause(ctx)
	timer := time.AfterFunc(timeout, func() { cancel(fmt.Errorf("timed out after %s", timeout)) })
	go func() {
		select {
		case signal := <-env.Signals:
			cancel(fmt.Errorf("ended by signal %d", signal))
		case <-ctx.Done():
		}
	}()
	return ctx, func() {
		timer.Stop()
		cancel(nil)
	}
}

// within returns the shorter of a timeout and the call's deadline, where zero is none.
func (env Env) within(timeout time.Duration) time.Duration {
	return min(cmp.Or(timeout, env.Deadline), cmp.Or(env.Deadline, timeout))
}
