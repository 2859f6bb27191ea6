package minion

import (
	"context"
	"hash/crc32"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/bus/transfer"
	"github.com/brine/brine/minion/internal/ledger"
	"github.com/brine/brine/minion/internal/process"
)

// maxExecutions bounds the calls that run or await acknowledgement. A dispatch
// beyond it is dropped, as if it had been lost, and the master sends it again.
const maxExecutions = 4096

// maxRepeatedReturn is the largest return that is sent more than once unasked. A larger one is only offered
// again, since on a slow link its first copy may still be on the way.
const maxRepeatedReturn = 2 << 10

// An execution is in the agent's table from its dispatch until the master has its result.
// Meanwhile probes about the execution are answered from the table, and afterwards from the ledger.
type execution struct {
	id           bus.Execution
	dispatch     *bus.Dispatch // Nil unless this agent starts it or waits for it.
	signals      chan syscall.Signal
	acknowledged chan struct{}
	acknowledge  func()

	// Guarded by the agent's lock.
	entry      ledger.Entry
	offered    []byte          // A return that the master may fetch, if the ledger has no file of it.
	download   *transfer.Asker // Of the dispatch's file.
	collects   chan bus.Order  // The requests of the client of a fetch, once its offer is ready.
	hasMachine bool            // It is exclusive, and running.
}

func (x *execution) signal(signal syscall.Signal) {
	select {
	case x.signals <- signal:
	default: // It has been told already.
	}
}

// answerOrder answers a dispatch or a probe. Only a dispatch for an execution that
// neither the table nor the ledger knows starts anything.
func (a *agent) answerOrder(ctx context.Context, order bus.Order) {
	a.mu.Lock()
	defer a.mu.Unlock()
	x := a.executions[order.Execution]
	switch {
	case a.stopping: // The table is emptying, though its commands go on.
		return
	case x != nil:
		if order.Kill {
			x.signal(syscall.SIGTERM)
		}
		a.reportState(x.entry)
		return
	case len(a.executions) >= maxExecutions && order.Kind == bus.KindDispatch:
		return
	}
	entry, err := a.ledger.Lookup(order.Execution)
	switch {
	case err != nil:
		a.log.Error().Err(err).Str("jid", order.JID).Msg("cannot read the ledger, so nothing is run or answered")
	case entry.State == bus.StateRunning: // Its end could not be written.
		a.reportState(ledger.Entry{Execution: entry.Execution, State: bus.StateInterrupted})
	case entry.State != bus.StateUnseen:
		a.reportState(entry)
	case order.Kind == bus.KindDispatch:
		entry.Dispatch = order.Dispatch
		a.open(entry, func(x *execution) { a.start(ctx, x, order.Dispatch) })
	case order.Withdraw && order.Agent == a.ledger.Agent():
		a.open(entry, a.withdraw)
	default:
		a.reportState(entry)
	}
}

// open enters an execution in the table, as running unless it has ended, for
// as long as work takes. The caller holds the lock.
func (a *agent) open(entry ledger.Entry, work func(*execution)) {
	if entry.State == bus.StateUnseen {
		entry.State = bus.StateRunning
	}
	x := &execution{
		id:           entry.Execution,
		dispatch:     entry.Dispatch,
		entry:        entry,
		signals:      make(chan syscall.Signal, 2),
		acknowledged: make(chan struct{}),
	}
	x.acknowledge = sync.OnceFunc(func() { close(x.acknowledged) })
	a.executions[x.id] = x
	a.tasks.Go(func() {
		work(x)
		a.close(x)
	})
}

func (a *agent) close(x *execution) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.executions[x.id] == x {
		delete(a.executions, x.id)
	}
}

// reportState tells the master the state of an execution.
func (a *agent) reportState(entry ledger.Entry) {
	kind := bus.KindProbe
	if entry.State == bus.StateFinished || entry.State == bus.StateInterrupted {
		kind = bus.KindReturn
	}
	a.report(kind, bus.Report{
		Execution: entry.Execution,
		State:     entry.State,
		Result:    entry.Result,
		Sum:       entry.ReturnSum,
	})
}

// withdraw makes sure that an execution never starts, and only then says so.
func (a *agent) withdraw(x *execution) {
	entry, err := a.ledger.Record(ledger.Entry{Execution: x.id, State: bus.StateWithdrawn})
	if err != nil {
		a.log.Error().Err(err).Str("jid", x.id.JID).Msg("cannot write the ledger")
		return
	}
	a.ledger.Settle(x.id)
	a.reportState(entry)
}

// deliver reports an execution's end until the master has stored it.
func (a *agent) deliver(ctx context.Context, x *execution, entry ledger.Entry) (stored bool) {
	first := entry
	var offered []byte
	if r := entry.Result; r != nil && len(r.Return) > maxRepeatedReturn {
		offered = r.Return
		entry.Result = r.Offer()
		entry.ReturnSum = crc32.ChecksumIEEE(offered)
	}
	if len(offered) > bus.MaxInlineReturn {
		first = entry
	}
	a.mu.Lock()
	x.entry = entry
	x.offered = offered
	a.mu.Unlock()
	next := first
	return repeat(ctx, x.acknowledged, repeatTime, func() {
		a.reportState(next)
		next = entry
	})
}

func (a *agent) acknowledge(id bus.Execution) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if x := a.executions[id]; x != nil && x.entry.State != bus.StateRunning {
		x.acknowledge()
	}
}

// sendReturn answers the master's request for a piece of a large return. The first release asks for a whole chunk.
func (a *agent) sendReturn(order bus.Order) {
	entry, held := a.findReturn(order.Execution)
	answer := bus.Report{Execution: order.Execution, Chunk: order.Chunk, Piece: order.Piece, Sum: entry.ReturnSum}
	switch {
	case entry.Result == nil: // A call that only reads was forgotten at a restart. The sum tells the master so.
	case order.Piece != nil:
		answer.Piece.Data = a.readReturn(order.Execution, held, *order.Piece)
	default:
		whole := transfer.Piece{Offset: int64(order.Chunk) * bus.ChunkSize, Length: bus.ChunkSize}
		answer.Data = a.readReturn(order.Execution, held, whole)
	}
	a.report(bus.KindChunk, answer)
}

// findReturn returns how an execution stands, and its return if that is held in memory.
func (a *agent) findReturn(id bus.Execution) (entry ledger.Entry, held []byte) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if x := a.executions[id]; x != nil {
		return x.entry, x.offered
	}
	entry, err := a.ledger.Lookup(id)
	if err != nil {
		a.log.Error().Err(err).Str("jid", id.JID).Msg("cannot read the ledger")
	}
	return entry, nil
}

// readReturn returns nothing for a return that is lost, which tells the master so.
func (a *agent) readReturn(id bus.Execution, held []byte, piece transfer.Piece) []byte {
	if !piece.Valid() {
		return nil
	}
	if rest := held[min(piece.Offset, int64(len(held))):]; len(rest) > 0 {
		return rest[:min(piece.Length, len(rest))]
	}
	data, err := a.ledger.ReadReturn(id, piece)
	if err != nil {
		a.log.Error().Err(err).Str("jid", id.JID).Msg("cannot read a return")
	}
	return data
}

const commandsDir, filesDir = "commands", "files"

// commandDir is where an execution's supervisor keeps its state.
func (a *agent) commandDir(id bus.Execution) string {
	return filepath.Join(a.cfg.DataDir, commandsDir, ledger.Key(id))
}

// unsettled returns what an earlier agent left open, and clears away the rest.
func (a *agent) unsettled() ([]ledger.Entry, error) {
	entries, err := a.ledger.Unsettled()
	if err != nil {
		return nil, err
	}
	inUse := map[string]bool{}
	for _, entry := range entries {
		inUse[ledger.Key(entry.Execution)] = entry.State == bus.StateRunning
	}
	for _, name := range []string{commandsDir, filesDir} {
		root := filepath.Join(a.cfg.DataDir, name)
		if err := os.MkdirAll(root, 0o700); err != nil {
			return nil, err
		}
		found, err := os.ReadDir(root)
		if err != nil {
			return nil, err
		}
		for _, item := range found {
			path := filepath.Join(root, item.Name())
			if strings.HasSuffix(path, partialSuffix) {
				dropUnlessResumed(path)
			} else if !inUse[item.Name()] {
				_ = os.RemoveAll(path) // The next start tries again.
			}
		}
	}
	return entries, nil
}

// resume takes up what an earlier agent left open.
func (a *agent) resume(ctx context.Context, entries []ledger.Entry) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, entry := range entries {
		a.open(entry, func(x *execution) { a.resumeExecution(ctx, x, entry) })
		a.executions[entry.Execution].hasMachine = entry.State == bus.StateRunning && entry.Dispatch.Exclusive
	}
}

// stop ends the agent's own work. Commands go on, unless nobody will come back for them.
func (a *agent) stop(stopWork func()) {
	a.mu.Lock()
	a.stopping = true
	a.mu.Unlock()
	if a.cfg.Throwaway {
		a.killCommands()
	}
	stopWork()
	a.tasks.Wait()
}

// killCommands kills every running call, and waits a short while for all of them to end.
func (a *agent) killCommands() {
	deadline := time.Now().Add(2 * time.Second)
	for time.Now().Before(deadline) {
		running := a.Running()
		if len(running) == 0 {
			return
		}
		for _, job := range running {
			a.Signal(job.JID, syscall.SIGKILL)
		}
		time.Sleep(5 * time.Millisecond)
	}
}

// expired reports whether it is too late to start a dispatch.
func expired(d *bus.Dispatch) bool { return process.Clock() > d.StartBy }
