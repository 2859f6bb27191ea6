package cli

import (
	"errors"
	"fmt"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
)

// Exit codes. Those from 64 are sysexits(3)'s.
const (
	exitFailed      = 1
	exitNoMatch     = 2
	exitIncomplete  = 3
	exitCanceled    = 4
	exitUsage       = 64
	exitUnavailable = 69
	exitInternal    = 70
	exitLostContact = 75
	exitForbidden   = 77
	exitInterrupted = 130
)

// An exitError ends the command with a code, and a message unless all is said.
type exitError struct {
	code    int
	message string
}

func (e exitError) Error() string { return e.message }

func exit(code int, format string, args ...any) error {
	return exitError{code, fmt.Sprintf(format, args...)}
}

func usage(format string, args ...any) error { return exit(exitUsage, format, args...) }

func exitCode(err error) int {
	if e, ok := errors.AsType[exitError](err); ok {
		return e.code
	}
	refusal, ok := errors.AsType[*bus.Error](err)
	switch {
	case err == nil:
		return 0
	case !ok:
		return exitInternal
	}
	switch refusal.Code {
	case bus.CodeInvalid, bus.CodeNotFound:
		return exitUsage
	case bus.CodeForbidden:
		return exitForbidden
	case bus.CodeNoMatch:
		return exitNoMatch
	case bus.CodeTooLate:
		return exitFailed
	case bus.CodeUnavailable:
		return exitUnavailable
	case bus.CodeUncertain:
		return exitLostContact
	default:
		return exitInternal
	}
}

// verdict is the exit for a job that has ended, and whose summary has been shown.
func verdict(record *bus.Record) error {
	switch {
	case record.Status == batch.StatusSuccess:
		return nil
	case record.Status == batch.StatusCanceled:
		return exitError{code: exitCanceled}
	case record.ReasonCode == batch.ReasonInternalError:
		return exitError{code: exitInternal}
	case record.Counts[batch.Failed]+record.Counts[batch.Interrupted] > 0:
		return exitError{code: exitFailed}
	case record.Flow != nil:
		return exitError{code: stepsVerdict(record)}
	default:
		return exitError{code: exitIncomplete}
	}
}

// stepsVerdict is the exit code of a workflow that has failed, though none of its minions has.
func stepsVerdict(record *bus.Record) int {
	switch counts := record.Counts; {
	case record.ReasonCode == batch.ReasonNoMatch:
		return exitNoMatch
	case counts[batch.Down]+counts[batch.TimedOut]+counts[batch.Skipped]+counts[batch.Held] > 0:
		return exitIncomplete
	default:
		return exitFailed
	}
}
