package packages

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/brine/brine/minion/internal/process"
)

const (
	// lockWait is how long each command waits for another program, such as unattended-upgrades, to finish.
	lockWait = 10 * time.Minute
	// queryTime bounds a command that reads nothing but local files.
	queryTime = time.Minute
	// keptOutput is how much of the end of a command's output is read.
	keptOutput = 4 << 20
	// causeLines is how many lines of it may explain a failure.
	causeLines  = 40
	maxWarnings = 100
)

var errStopped = errors.New("it was ended before it had changed any more packages")

// habits say how to read a manager's commands.
type habits struct {
	// fine are the exit statuses, beside 0, that are no failure.
	fine []int
	// locked matches the output of a command that has failed only because another program has the lock.
	locked *regexp.Regexp
	// progress matches the lines that explain nothing.
	progress *regexp.Regexp
}

// A runner runs a manager's commands, one after another.
type runner struct {
	habits
	ctx  context.Context // When it ends, nothing more is begun.
	env  []string
	sudo []string
	out  io.Writer

	// firstCommit, if set, is called before each try at a commit, and is cleared once one has had the lock.
	firstCommit func() error
	warnings    []string
}

func (r *runner) warn(format string, args ...any) {
	if len(r.warnings) < maxWarnings {
		r.warnings = append(r.warnings, fmt.Sprintf(format, args...))
	}
}

// A failure is a command's exit with a bad status.
type failure struct {
	status int
	cause  string
}

func (f *failure) Error() string { return f.cause }

// An outcome is how a command has ended. Its output has both streams.
type outcome struct {
	status int
	output string
}

// query returns the stdout of a program that needs neither a lock nor root. It runs even after a stop, to tell what
// has changed.
func (r *runner) query(argv ...string) (string, error) {
	ctx := r.ctx
	if r.out != nil {
		ctx = context.WithoutCancel(ctx)
	}
	answer, err := process.Query(ctx, queryTime, r.env, argv...)
	if err == nil && answer.Code != 0 {
		err = &failure{answer.Code, fmt.Sprintf("%s has failed: %s", argv[0], strings.TrimSpace(answer.Stderr))}
	}
	return answer.Stdout, err
}

// prepare runs a command that changes no package, and so may be ended at any point.
func (r *runner) prepare(argv ...string) (outcome, error) {
	return r.patiently(argv[0], func() (outcome, error) { return r.once(r.ctx, argv) })
}

// commit runs a command that changes packages. Once it has begun, it is left to finish.
func (r *runner) commit(argv ...string) (outcome, error) {
	return r.patiently(argv[0], func() (outcome, error) {
		if r.firstCommit != nil {
			if err := r.firstCommit(); err != nil {
				return outcome{}, err
			}
		}
		ended, err := r.once(context.WithoutCancel(r.ctx), argv)
		if !r.lockedOut(ended) {
			r.firstCommit = nil
		}
		return ended, err
	})
}

func (h habits) lockedOut(ended outcome) bool {
	return ended.status != 0 && h.locked.MatchString(ended.output)
}

// patiently repeats a command while another program has the lock. The managers can wait by themselves, but apt for
// only one of its three locks, and none in a way that tells a wait, which may be ended, from work, which may not.
func (r *runner) patiently(program string, try func() (outcome, error)) (outcome, error) {
	pauses := backoff.NewExponentialBackOff(
		backoff.WithMaxInterval(5*time.Second),
		backoff.WithMaxElapsedTime(lockWait),
	)
	var last error
	ended, err := backoff.RetryWithData(func() (outcome, error) {
		if r.ctx.Err() != nil {
			return outcome{}, backoff.Permanent(r.ctx.Err())
		}
		ended, err := try()
		switch {
		case err != nil:
			return ended, backoff.Permanent(err)
		case ended.status == 0 || slices.Contains(r.fine, ended.status):
			return ended, nil
		}
		failed := &failure{ended.status, r.cause(program, ended)}
		if !r.lockedOut(ended) {
			return ended, backoff.Permanent(failed)
		}
		last = failed
		return ended, failed
	}, backoff.WithContext(pauses, r.ctx))
	if errors.Is(err, context.Canceled) {
		err = errors.Join(last, errStopped)
	}
	return ended, err
}

func (r *runner) once(ctx context.Context, argv []string) (outcome, error) {
	argv = slices.Concat(r.sudo, argv)
	path, err := process.LookPath(argv[0], r.env)
	if err != nil {
		return outcome{}, err
	}
	var kept tail
	cmd := exec.CommandContext(ctx, path, argv[1:]...)
	cmd.Env = r.env
	cmd.Stdout = io.MultiWriter(&kept, r.out)
	cmd.Stderr = cmd.Stdout
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.WaitDelay = 3 * time.Second // A package may have started a daemon that holds the pipe.
	err = cmd.Run()
	switch {
	case ctx.Err() != nil:
		return outcome{}, ctx.Err()
	case cmd.ProcessState == nil || !cmd.ProcessState.Exited():
		return outcome{}, fmt.Errorf("%s did not finish: %w", argv[0], err)
	default:
		return outcome{cmd.ProcessState.ExitCode(), string(kept)}, nil
	}
}

// cause returns what a command has said beside its progress.
func (h habits) cause(program string, ended outcome) string {
	var lines []string
	for line := range strings.Lines(h.progress.ReplaceAllString(ended.output, "")) {
		line = strings.TrimRight(line, " \r\n")
		if line != "" {
			lines = append(lines, line)
		}
	}
	if len(lines) == 0 {
		return fmt.Sprintf("%s has ended with status %d, and gave no cause", program, ended.status)
	}
	if excess := len(lines) - causeLines; excess > 0 { // The first error is often the cause of the others.
		lines = slices.Replace(lines, causeLines/2, causeLines/2+excess, fmt.Sprintf("[%d lines left out]", excess))
	}
	return strings.Join(lines, "\n")
}

// anyLine matches whole lines that start with one of some patterns.
func anyLine(patterns ...string) *regexp.Regexp {
	return regexp.MustCompile(`(?m)^(?:` + strings.Join(patterns, "|") + `).*`)
}

// A tail keeps at least the last keptOutput bytes that it is given.
type tail []byte

func (t *tail) Write(data []byte) (int, error) {
	*t = append(*t, data...)
	if len(*t) > 2*keptOutput {
		*t = slices.Delete(*t, 0, len(*t)-keptOutput)
	}
	return len(data), nil
}
