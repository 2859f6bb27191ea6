package minion

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/minion/internal/functions"
	"github.com/brine/brine/minion/internal/ledger"
	"github.com/brine/brine/minion/internal/process"
)

// start runs an execution that this minion has never seen.
func (a *agent) start(ctx context.Context, x *execution, d *bus.Dispatch) {
	a.log.Debug().Str("jid", x.id.JID).Str("fun", d.Fun).Msg("call dispatched")
	// A file is fetched before anything starts. If the dispatch expires meanwhile, the next one finds it here.
	err := cmp.Or(a.checkFallback(d), a.checkReturners(d))
	if err == nil {
		err = a.fetchFile(ctx, x, d)
	}
	if err == nil && !expired(d) {
		err = a.claimMachine(x)
	}
	if err != nil {
		if ctx.Err() == nil {
			a.conclude(ctx, x, ledger.Entry{Execution: x.id, State: bus.StateFinished, Result: failure(notRun(err))})
		}
		return
	}
	entry := ledger.Entry{Execution: x.id, State: bus.StateRunning, Agent: a.ledger.Agent(), Dispatch: d}
	env := a.env(x, entry)
	f := env.Find(d.Call, false)
	if skipsLedger(f, d) {
		a.answer(ctx, x, a.call(ctx, x, f, entry, false))
		return
	}
	if d.Fun == batch.Reboot {
		entry.BootID = env.ReadBootID()
		entry.Began = process.Clock()
	}
	err = process.Prepare(a.commandDir(x.id))
	if err == nil {
		_, err = a.ledger.Record(entry)
	}
	if err != nil {
		a.clear(x.id)
		a.log.Error().Err(err).Str("jid", x.id.JID).Msg("cannot write the ledger, so the call is not run")
		cause := fmt.Errorf("the minion cannot write its ledger: %w; free its disk", err)
		end := ledger.Entry{Execution: x.id, State: bus.StateFinished, Result: failure(notRun(cause))}
		a.freeMachine(x)
		a.logEnd(x, end)
		a.deliverUnrecorded(ctx, x, end)
		return
	}
	a.conclude(ctx, x, a.call(ctx, x, f, entry, false))
}

func skipsLedger(f functions.Function, d *bus.Dispatch) bool {
	return f.Nature == functions.ReadOnly && len(d.Returners) == 0
}

// answer reports the end of a read-only call, which the ledger does not know of.
func (a *agent) answer(ctx context.Context, x *execution, entry ledger.Entry) {
	a.freeMachine(x)
	a.logEnd(x, entry)
	if entry.State == bus.StateUnseen {
		a.refuse(x)
		return
	}
	if entry.State != bus.StateFinished {
		return
	}
	if len(entry.Result.Return) > bus.MaxInlineReturn {
		a.deliver(ctx, x, entry)
		return
	}
	a.report(bus.KindReturn, bus.Report{Execution: x.id, State: entry.State, Result: entry.Result, Once: true})
}

// deliverUnrecorded delivers a result that is not in the ledger. Only the table then stops a second run,
// so the execution stays in the table for as long as a copy of the dispatch could still start.
func (a *agent) deliverUnrecorded(ctx context.Context, x *execution, entry ledger.Entry) {
	a.deliver(ctx, x, entry)
	if d := x.dispatch; d != nil {
		select {
		case <-time.After(d.StartBy - process.Clock()):
		case <-ctx.Done():
		}
	}
}

// resumeExecution takes up an execution that an earlier agent left open.
func (a *agent) resumeExecution(ctx context.Context, x *execution, entry ledger.Entry) {
	switch entry.State {
	case bus.StateWithdrawn:
		a.ledger.Settle(x.id)
	case bus.StateRunning:
		end := ledger.Entry{Execution: x.id, State: bus.StateInterrupted}
		if f := a.env(x, entry).Find(entry.Dispatch.Call, true); f.Nature != functions.InAgent {
			end = a.call(ctx, x, f, entry, true)
		}
		a.conclude(ctx, x, end)
	default:
		if a.deliver(ctx, x, entry) {
			a.ledger.Settle(x.id)
		}
	}
}

// env returns what an execution runs in. The caller adds the Command.
func (a *agent) env(x *execution, begun ledger.Entry) functions.Env {
	d, cfg := begun.Dispatch, &a.cfg
	env := functions.Env{
		Minion:    a,
		Manner:    d.Manner,
		Vars:      d.Env,
		Secrets:   d.Secrets,
		JID:       x.id.JID,
		Call:      x.id.Call,
		Values:    d.Values,
		Collector: collector{a, x},
		Target:    cmp.Or(x.id.Target, cfg.ID),
		Deadline:  time.Duration(d.Deadline),
		Signals:   x.signals,
		BootID:    begun.BootID,
		Began:     begun.Began,
		Settings: functions.Settings{
			RebootCommand: cfg.RebootCommand,
			BootIDFile:    cfg.BootIDFile,
			ModulesDir:    cfg.ModulesDir,
			PkgGrace:      time.Duration(cfg.PkgGrace),
			Store:         a.store(),
			Cache:         a.cache(),
			Throwaway:     cfg.Throwaway,
		},
	}
	if d.File != nil {
		env.File = a.filePath(x.id)
	}
	return env
}

// call runs the function, and returns how the execution then stands: still
// running if the agent is stopping, and unseen if it certainly never started.
func (a *agent) call(
	ctx context.Context, x *execution, f functions.Function, begun ledger.Entry, resumed bool,
) ledger.Entry {
	d, env := begun.Dispatch, a.env(x, begun)
	if f.Nature == functions.Supervised {
		env.Dir = a.commandDir(x.id)
	}
	env.Command = func(ctx context.Context, prepare func() (process.Command, error)) (process.Exit, error) {
		if resumed {
			return a.await(ctx, x, process.Attach(env.Dir))
		}
		c, err := prepare()
		if err != nil {
			return process.Exit{}, err
		}
		c.StartBy = d.StartBy
		c.MaxOutput = a.cfg.MaxOutput
		c.Grace = cmp.Or(c.Grace, time.Duration(a.cfg.KillGrace))
		if d.Fun == batch.Reboot && !expired(d) {
			a.logReboot(x)
		}
		p, err := process.Start(env.Dir, c)
		if err != nil {
			return process.Exit{}, notRun(err)
		}
		return a.await(ctx, x, p)
	}
	result := functions.Result{}
	err := process.ErrExpired
	if resumed || !expired(d) {
		a.logStart(x, resumed)
		result, err = f.Run(ctx, env, d.Call)
	}
	entry := ledger.Entry{Execution: x.id, State: bus.StateFinished}
	unstarted := resumed && errors.Is(err, process.ErrUnstarted)
	switch {
	case errors.Is(err, context.Canceled):
		entry.State = bus.StateRunning
	case errors.Is(err, process.ErrExpired), unstarted && begun.Agent == a.ledger.Agent():
		entry.State = bus.StateUnseen
	case errors.Is(err, process.ErrInterrupted), unstarted:
		entry.State = bus.StateInterrupted
	case err != nil:
		entry.Result = failure(err)
	case skipsLedger(f, d), len(d.Returners) > 0: // A returner is handed all of the JSON.
		entry.Result = encode(result)
	default:
		entry.Result, entry.ReturnSum = a.encodeForLedger(x.id, result)
	}
	return entry
}

// encodeForLedger writes a bulky return straight to the ledger's file, and returns its offer and its checksum.
func (a *agent) encodeForLedger(id bus.Execution, result functions.Result) (*bus.Result, uint32) {
	write := result.Bulky()
	if write == nil {
		return encode(result), 0
	}
	size, sum, err := a.ledger.WriteReturn(id, write)
	switch {
	case errors.Is(err, ledger.ErrTooLarge):
		return unsendable(result, ledger.ErrTooLarge), 0
	case err != nil: // With a full disk it can still be delivered from memory.
		return encode(result), 0
	}
	offer := withoutReturn(result)
	offer.Size = size
	return offer, sum
}

// conclude writes a recorded execution's end to the ledger, and delivers it.
func (a *agent) conclude(ctx context.Context, x *execution, entry ledger.Entry) {
	a.freeMachine(x)
	a.logEnd(x, entry)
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
		a.deliverUnrecorded(ctx, x, entry)
		return
	}
	a.callReturners(ctx, x, entry.Result)
	if a.deliver(ctx, x, kept) {
		a.ledger.Settle(x.id)
	}
	a.clear(x.id)
}

// clear removes what an execution has on the disk. If that fails, the next agent tries again.
func (a *agent) clear(id bus.Execution) {
	_ = os.RemoveAll(a.commandDir(id))
	_ = os.Remove(a.filePath(id))
}

// refuse says that a dispatch has not started, and will not. The master may send a new one.
func (a *agent) refuse(x *execution) {
	a.log.Warn().Str("jid", x.id.JID).Msg("a dispatch was not started by its start-by time, and is dropped")
	a.close(x)
	a.reportState(ledger.Entry{Execution: x.id, State: bus.StateUnseen})
}

func notRun(cause error) error { return fmt.Errorf("not run: %w", cause) }

func failure(err error) *bus.Result {
	return encode(functions.Result{Return: err.Error(), Retcode: 1, Aborted: true})
}

func encode(result functions.Result) *bus.Result {
	data, err := bus.Encode(result.Return)
	if len(data) > bus.MaxReturn {
		err = ledger.ErrTooLarge
	}
	if err != nil {
		return unsendable(result, err)
	}
	encoded := withoutReturn(result)
	encoded.Return = data
	return encoded
}

func unsendable(result functions.Result, cause error) *bus.Result {
	const text = "the call ended with retcode %d, but its return cannot be sent: %w"
	return failure(fmt.Errorf(text, result.Retcode, cause))
}

func withoutReturn(result functions.Result) *bus.Result {
	return &bus.Result{
		Retcode:   result.Retcode,
		Aborted:   result.Aborted,
		Cut:       result.Cut,
		Changed:   result.Changed,
		NotTested: result.NotTested,
	}
}
