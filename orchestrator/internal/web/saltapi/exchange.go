package saltapi

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"strings"
	"time"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/bus/client"
	"github.com/brine/brine/orchestrator/internal/web/httpauth"
	"github.com/brine/brine/orchestrator/internal/wire"
)

// Any request may make a small reply, and the large ones take turns.
const (
	smallReply = 256 << 10
	// maxLists is small, since the master holds a list several times over while it sends it.
	maxLists = 2
	// maxStreams is for the replies with large returns, which are never held whole.
	maxStreams = 8
	largeWait  = time.Minute
	// maxHeld bounds the values that a request holds while its other commands run.
	maxHeld = 32 << 20
)

// An exchange is one request that is being answered.
type exchange struct {
	ctx   context.Context
	visit *httpauth.Visit
	// started names its jobs.
	started []string
	// changedKeys says that it has changed minions' keys, or may have.
	changedKeys bool

	list, stream turn
	// held, kept and returnBytes count towards maxHeld, maxKept and maxHeldReturns.
	held, kept, returnBytes int
	// returns is how many it has gathered.
	returns int
	// postponed writes what each stub stands for, by the stub's name.
	postponed map[string]func(io.Writer) error
}

// An answer returns a command's values for the reply.
type answer func() ([]any, error)

func ready(value any) answer { return func() ([]any, error) { return []any{value}, nil } }

// atOnce is for a value that must be read in its command's turn, before a later command can change it.
func atOnce[T any](read func(*exchange) (T, error)) action {
	return func(x *exchange) (answer, error) {
		value, err := read(x)
		if err != nil {
			return nil, err
		}
		encoded := json.RawMessage(wire.Encode(value))
		x.held += len(encoded)
		if x.held > maxHeld {
			return nil, wire.Refuse(httpauth.CodeTooLarge, "the lists in the reply are larger than %d MiB; "+
				"send fewer commands in a request, or narrow them", maxHeld>>20)
		}
		return ready(encoded), nil
	}
}

// later is for a value that may be large, and so is read only when all of a request's commands have run.
func later[T any](read func() (T, error)) answer {
	return func() ([]any, error) {
		value, err := read()
		return []any{value}, err
	}
}

// run carries out commands in turn. It reads their returns only after the last, so that it holds none while it
// waits for minions.
func (x *exchange) run(commands []command) (made reply, err error) {
	answers := make([]answer, len(commands))
	for i, c := range commands {
		if i > 0 { // The one before may have taken hours.
			err = x.visit.Check(x.ctx)
		}
		if err == nil {
			answers[i], err = c.run(x)
		}
		if err != nil {
			return made, err
		}
	}
	made.Return = []any{}
	for _, answer := range answers {
		values, err := answer()
		if err != nil {
			return made, err
		}
		made.Return = append(made.Return, values...)
	}
	return made, nil
}

// explain keeps an error from passing for "nothing was done" once a job has been started or a key changed.
func (x *exchange) explain(err error) error {
	refusal, _ := httpauth.Refusal(cmp.Or(context.Cause(x.ctx), err))
	if len(x.started) == 0 && !x.changedKeys {
		return refusal
	}
	code := refusal.Code
	switch code { // Clients repeat these by themselves.
	case bus.CodeUnavailable, httpauth.CodeTooMany:
		code = bus.CodeUncertain
	case httpauth.CodeUnauthenticated:
		code = bus.CodeForbidden
	default:
	}
	text := refusal.Message
	if len(x.started) > 0 {
		text += ". This request has started " + strings.Join(x.started, ", ") +
			", so do not repeat it; see jobs.lookup_jid and jobs.list_jobs"
	}
	if x.changedKeys {
		text += ". This request may have changed keys; see key.list_all"
	}
	return wire.Refuse(code, "%s", text)
}

// A turn is one of some slots, once it is taken.
type turn struct {
	slots chan struct{}
	taken bool
}

// take waits for a slot. Only an [answer] or a GET may, since nothing waits for minions after those.
func (t *turn) take(ctx context.Context) error {
	if t.taken {
		return nil
	}
	select {
	case t.slots <- struct{}{}:
		t.taken = true
		return nil
	case <-time.After(largeWait):
		return wire.Refuse(httpauth.CodeTooMany, "this master is busy with other large replies; ask for this one later")
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (t *turn) release() {
	if t.taken {
		<-t.slots
	}
}

// A reader is [client.Client.Replay] or [client.Client.Watch].
type reader func(ctx context.Context, jid string, each func(client.Update) error) (*bus.Record, error)

// skim returns a job's record without its returns.
func (x *exchange) skim(read reader, jid string) (*bus.Record, error) {
	x.visit.MaxReturn = 1
	return read(x.ctx, jid, func(u client.Update) error {
		for _, id := range u.Minions {
			dropReturns(u.Record.Minions[id])
		}
		return nil
	})
}

var errFound = errors.New("the job is there")

// find says why a job cannot be read, if so, while that can still stop the commands that follow.
func (x *exchange) find(jid string) error {
	if _, err := x.visit.Replay(x.ctx, jid, func(client.Update) error { return errFound }); !errors.Is(err, errFound) {
		return err
	}
	return nil
}
