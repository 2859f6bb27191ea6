package functions

import (
	"context"
	"fmt"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
)

func init() {
	define("test.ping", ReadOnly, "Return true.",
		func(context.Context, Env, noArgs) (Result, error) { return ok(true) })
	define("test.version", ReadOnly, "Return the minion's release.",
		func(context.Context, Env, noArgs) (Result, error) { return ok(bus.Release()) })
	define("test.echo", ReadOnly, "Return the text.",
		func(_ context.Context, _ Env, args echoArgs) (Result, error) { return ok(args.Text) })
	define("test.arg", ReadOnly, "Return the arguments as they were read.", testArg)
	define("test.sleep", InAgent, "Wait so many seconds, then return true.", testSleep)
}

type echoArgs struct {
	Text string `arg:"text,required"`
}

type anyArgs struct {
	Args   []any          `arg:"value,rest" json:"args"`
	Kwargs map[string]any `arg:"name,others" json:"kwargs"`
}

// filled returns the arguments with an empty list and map in place of none.
func (args anyArgs) filled() anyArgs {
	if args.Args == nil {
		args.Args = []any{}
	}
	if args.Kwargs == nil {
		args.Kwargs = map[string]any{}
	}
	return args
}

func testArg(_ context.Context, _ Env, args anyArgs) (Result, error) { return ok(args.filled()) }

type sleepArgs struct {
	Length batch.Duration `arg:"length,required"`
}

func testSleep(ctx context.Context, env Env, args sleepArgs) (Result, error) {
	var deadline <-chan time.Time
	if env.Deadline > 0 {
		deadline = time.After(env.Deadline)
	}
	select {
	case <-time.After(time.Duration(args.Length)):
		return ok(true)
	case <-deadline:
		return Result{Return: timedOut("test.sleep", env.Deadline), Retcode: 1, Aborted: true}, nil
	case signal := <-env.Signals:
		return Result{Return: fmt.Sprintf("Ended by signal %d", signal), Retcode: 128 + int(signal), Aborted: true}, nil
	case <-ctx.Done():
		return Result{}, ctx.Err()
	}
}
