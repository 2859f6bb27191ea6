package core

import (
	"cmp"
	"context"
	"time"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/joblog"
	"github.com/brine/brine/orchestrator/internal/wire"
)

// Once is [Ask] for a change that a caller asks for. If the caller's request has made its change before,
// Once returns the result of that time and does not call f. Every verb that changes anything comes through here,
// but for those that start a job, which come through [Core.Submit].
func Once[T any](ctx context.Context, loop Loop, by Caller, f func(now time.Time, c *Core) (T, error)) (T, error) {
	request := by.Request()
	if request == joblog.NoRequest {
		return Ask(ctx, loop, f)
	}
	return Ask(ctx, loop, func(now time.Time, c *Core) (result T, err error) {
		sealed, err := c.Receipts.Find(request)
		if sealed != nil {
			err = c.unsealReply(sealed, &result)
			return result, err
		}
		if err := cmp.Or(err, c.Receipts.CheckRoom(by.Name)); err != nil {
			return result, err
		}
		result, err = f(now, c)
		if err == nil {
			sealed = c.opts.Seal(map[string]string{replyKey: string(wire.Encode(result))})
			c.Receipts.AddReply(now, by.Name, request, sealed)
		}
		return result, err
	})
}

const replyKey = "reply"

func (c *Core) unsealReply(sealed []byte, into any) error {
	values, err := c.opts.Unseal(sealed)
	if err != nil {
		return err
	}
	return bus.Decode([]byte(values[replyKey]), into)
}

// Change is [Once] for a change with no result. If the change succeeds, the same turn stores its audit entry.
func Change(ctx context.Context, loop Loop, by Caller, entry bus.AuditEntry, f func(time.Time, *Core) error) error {
	_, err := Once(ctx, loop, by, func(now time.Time, c *Core) (struct{}, error) {
		err := f(now, c)
		if err == nil {
			c.Audit(now, by, entry)
		}
		return struct{}{}, err
	})
	return err
}

// Repeated returns the job that the same request has started before, or why the request must not start one.
func (c *Core) Repeated(r joblog.Request) (jid string, err error) {
	jid, err = c.Jobs.Repeated(r)
	if jid == "" && err == nil {
		_, err = c.Receipts.Find(r)
	}
	return jid, err
}

// ForgetEarly drops a job from the index, and remembers its request id until some time if there is room for that.
func (c *Core) ForgetEarly(jid string, until time.Time) (remembered bool) {
	request := c.Jobs.Forget(jid)
	return request == joblog.NoRequest || c.Receipts.AddJob(request, jid, until)
}
