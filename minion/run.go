package minion

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/minion/internal/functions"
	"github.com/brine/brine/minion/internal/ledger"
	"github.com/brine/brine/minion/internal/process"
)

// start runs an execution that this minion has never seen.
func (a *agent) start(ctx context.Context, x *execution, d *bus.Dispatch) {
	a.log.Debug().Str("jid", x.id.JID).Str("fun", d.Fun).Msg("call dispatched")
	if functions.NatureOf(d.Fun) == functions.ReadOnly {
		switch entry := a.call(ctx, x, ledger.Entry{Dispatch: d}, false); {
		case entry.State == bus.StateUnseen:
			a.refuse(x)
		case len(entry.Result.Return) > bus.MaxInlineReturn:
			a.deliver(ctx, x, entry)
		default:
			a.report(bus.KindReturn, bus.Report{Execution: x.id, State: entry.State, Result: entry.Result, Once: true})
		}
		return
	}
	entry := ledger.Entry{Execution: x.id, State: bus.StateRunning, Agent: a.ledger.Agent(), Dispatch: d}
	err := process.Prepare(a.commandDir(x.id))
	if err == nil {
		_, err = a.ledger.Record(entry)
	}
	if err != nil {
		_ = os.RemoveAll(a.commandDir(x.id))
		a.log.Error().Err(err).Str("jid", x.id.JID).Msg("cannot write the ledger, so the call is not run")
		a.deliver(ctx, x, ledger.Entry{Execution: x.id, State: bus.StateFinished,
			Result: failure(notRun(fmt.Errorf("the minion cannot write its ledger: %w; free its disk", err)))})
		// Only the table knows that it has failed, so it stays there while a copy of the dispatch could still start.
		select {
		case <-time.After(d.StartBy - process.Clock()):
		case <-ctx.Done():
		}
		return
	}
	a.conclude(ctx, x, a.call(ctx, x, entry, false))
}

// carryOn takes up an execution that an earlier agent left open.
func (a *agent) carryOn(ctx context.Context, x *execution, entry ledger.Entry) {
	switch {
	case entry.State == bus.StateWithdrawn:
		a.ledger.Settle(x.id)
	case entry.State != bus.StateRunning:
		if a.deliver(ctx, x, entry) {
			a.ledger.Settle(x.id)
		}
	case functions.NatureOf(entry.Dispatch.Fun) == functions.Supervised:
		a.conclude(ctx, x, a.call(ctx, x, entry, true))
	default:
		a.conclude(ctx, x, ledger.Entry{Execution: x.id, State: bus.StateInterrupted})
	}
}

// call runs the function, and returns how the execution then stands: still
// running if the agent is stopping, and unseen if it certainly never started.
func (a *agent) call(ctx context.Context, x *execution, begun ledger.Entry, resumed bool) ledger.Entry {
	d := begun.Dispatch
	env := functions.Env{Minion: a, JID: x.id.JID, Deadline: time.Duration(d.Deadline), Signals: x.signals}
	env.Command = func(ctx context.Context, prepare func() (process.Command, error)) (process.Exit, error) {
		if resumed {
			return process.Attach(a.commandDir(x.id)).Wait(ctx, x.signals)
		}
		c, err := prepare()
		if err != nil {
			return process.Exit{}, err
		}
		c.StartBy, c.MaxOutput, c.Grace = d.StartBy, a.cfg.MaxOutput, time.Duration(a.cfg.KillGrace)
		p, err := process.Start(a.commandDir(x.id), c)
		if err != nil {
			return process.Exit{}, notRun(err)
		}
		return p.Wait(ctx, x.signals)
	}
	result, err := functions.Result{}, process.ErrExpired
	if resumed || !expired(d) {
		result, err = functions.Run(ctx, env, d.Call)
	}
	entry := ledger.Entry{Execution: x.id, State: bus.StateFinished}
	switch {
	case errors.Is(err, context.Canceled):
		entry.State = bus.StateRunning
	case errors.Is(err, process.ErrExpired), errors.Is(err, process.ErrUnstarted) && resumed && begun.Agent == a.ledger.Agent():
		entry.State = bus.StateUnseen
	case errors.Is(err, process.ErrInterrupted), errors.Is(err, process.ErrUnstarted) && resumed:
		entry.State = bus.StateInterrupted
	case err != nil:
		entry.Result = failure(err)
	default:
		entry.Result = encode(result)
	}
	return entry
}

// conclude writes a recorded execution's end to the ledger, and delivers it.
func (a *agent) conclude(ctx context.Context, x *execution, entry ledger.Entry) {
	if entry.State == bus.StateRunning {
		return
	}
	if entry.State == bus.StateUnseen {
		if err := errors.Join(os.RemoveAll(a.commandDir(x.id)), a.ledger.Forget(x.id)); err != nil {
			a.log.Error().Err(err).Str("jid", x.id.JID).Msg("cannot write the ledger")
		}
		a.refuse(x)
		return
	}
	kept, err := a.ledger.Record(entry)
	if err != nil { // The command's folder stays, so the result still outlives this agent.
		a.log.Error().Err(err).Str("jid", x.id.JID).Msg("cannot write a result to the ledger")
		a.deliver(ctx, x, entry)
		return
	}
	if a.deliver(ctx, x, kept) {
		a.ledger.Settle(x.id)
	}
	_ = os.RemoveAll(a.commandDir(x.id)) // The next start tries again.
}

// refuse says that a dispatch has not started, and will not. The master may send a new one.
func (a *agent) refuse(x *execution) {
	a.log.Warn().Str("jid", x.id.JID).Msg("a dispatch was not started by its start-by time, and is dropped")
	a.close(x)
	a.tell(ledger.Entry{Execution: x.id, State: bus.StateUnseen})
}

func notRun(cause error) error { return fmt.Errorf("not run: %w", cause) }

func failure(err error) *bus.Result {
	return encode(functions.Result{Return: err.Error(), Retcode: 1})
}

func encode(result functions.Result) *bus.Result {
	data, err := bus.Encode(result.Return)
	if len(data) > bus.MaxReturn {
		err = fmt.Errorf("it is larger than %d MiB as JSON; send the output to a file", bus.MaxReturn>>20)
	}
	if err != nil {
		return failure(fmt.Errorf("the call ended with retcode %d, but its return cannot be sent: %w", result.Retcode, err))
	}
	return &bus.Result{Retcode: result.Retcode, Return: data}
}
