package core

import (
	"context"
	"time"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/access"
	"github.com/brine/brine/orchestrator/internal/core/jobs"
	"github.com/brine/brine/orchestrator/internal/joblog"
)

// A Loop is how other goroutines reach the core. It runs their functions one at a time.
type Loop interface {
	// Do returns once all that has been decided until then is stored.
	Do(ctx context.Context, f func(now time.Time, c *Core) error) error
	// Peek returns at once, so f may see what will never be stored.
	Peek(ctx context.Context, f func(now time.Time, c *Core) error) error
}

// Ask is [Loop.Do] for a function with a result.
func Ask[T any](ctx context.Context, loop Loop, f func(now time.Time, c *Core) (T, error)) (T, error) {
	return withResult(ctx, loop.Do, f)
}

// Get is [Loop.Do] for a function that only reads, and cannot fail.
func Get[T any](ctx context.Context, loop Loop, f func(c *Core) T) (T, error) {
	return withResult(ctx, loop.Do, func(_ time.Time, c *Core) (T, error) { return f(c), nil })
}

// Peek is [Loop.Peek] for a function that only reads, and cannot fail.
func Peek[T any](ctx context.Context, loop Loop, f func(c *Core) T) (T, error) {
	return withResult(ctx, loop.Peek, func(_ time.Time, c *Core) (T, error) { return f(c), nil })
}

type runInLoop func(context.Context, func(time.Time, *Core) error) error

func withResult[T any](ctx context.Context, run runInLoop, f func(time.Time, *Core) (T, error)) (T, error) {
	var result, none T
	err := run(ctx, func(now time.Time, c *Core) (err error) {
		result, err = f(now, c)
		return err
	})
	if err != nil { // The loop may yet be writing the result.
		return none, err
	}
	return result, nil
}

// A Caller is the user of one request, and the verb that it asks for.
type Caller struct {
	access.User
	Verb string
	// RequestID is that in the request's header, if it has one, and Body is what it asks.
	RequestID string
	Body      []byte
}

// Request names the request.
func (c Caller) Request() joblog.Request {
	return joblog.RequestOf(c.Name, c.RequestID, []string{c.Verb, string(c.Body)})
}

// Master is the caller of what a master does by itself.
func Master(action string) Caller {
	by := Caller{Verb: action}
	by.Name = bus.FleetOwner
	return by
}

// FindUser returns the user of a name, with its rules as they are now.
func FindUser(ctx context.Context, loop Loop, name string) (access.User, error) {
	return FindAuthority(ctx, loop, name, nil)
}

// FindAuthority is [jobs.Authority] from beside the loop.
func FindAuthority(ctx context.Context, loop Loop, owner string, cause *bus.Cause) (access.User, error) {
	// The admin's rights never change, which spares most requests a turn. While it is disabled, no broker admits it.
	if owner == access.Admin.Name {
		return access.Admin, nil
	}
	return Ask(ctx, loop, func(now time.Time, c *Core) (access.User, error) {
		return jobs.Authority(now, c.Users, owner, cause)
	})
}
