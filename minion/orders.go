package minion

import (
	"context"
	"errors"

	"github.com/nats-io/nats.go"

	"github.com/brine/brine/batch/target"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/minion/internal/process"
)

// serve takes orders until the connection is lost or ctx ends. What they start lives under work.
func (a *agent) serve(ctx, work context.Context, conn bus.Conn) {
	obey := func(msg *nats.Msg) { a.obey(work, msg.Data) }
	for _, agent := range []string{"", a.ledger.Agent()} {
		if _, err := conn.Subscribe(bus.OrderSubject(a.cfg.ID, agent), obey); err != nil {
			conn.Close()
		}
	}
	a.log.Info().Str("master", bus.AddressOf(conn.Conn)).Msg("connected")
	a.grains.Refresh()
	a.stay(ctx, conn, a.greet(work, true))
}

func (a *agent) obey(ctx context.Context, data []byte) {
	var order bus.Order
	err := bus.Decode(data, &order)
	x := order.Execution
	valid := bus.IsJID(x.JID) && (x.Target == "" || target.CheckID(x.Target) == nil)
	switch {
	case errors.Is(err, bus.ErrVersion) && order.Kind == bus.KindDispatch && valid:
		a.report(bus.KindReturn, bus.Report{Execution: x, State: bus.StateFinished, Result: failure(notRun(err))})
	case err != nil:
		a.log.Warn().Err(err).Msg("ignored an order that cannot be read")
	case order.Kind == bus.KindHello:
		a.hello.acknowledge(order.Hello)
		a.identity.stagger.Store(int64(order.Stagger))
	case order.Kind == bus.KindCutOff:
		select {
		case a.cutOff <- order.Master:
		default: // The master says so again at the next hello.
		}
	case order.Kind == bus.KindPing && (valid || x.JID == ""):
		a.report(bus.KindPing, bus.Report{Execution: x})
	case order.Kind == bus.KindDispatch && valid && order.Dispatch != nil, order.Kind == bus.KindProbe && valid:
		a.answerOrder(ctx, order)
	case order.Kind == bus.KindReturn && valid:
		a.acknowledge(x)
	case order.Kind == bus.KindChunk && valid && order.Chunk >= 0:
		a.sendReturn(order)
	case order.Kind == bus.KindCollect && valid && (order.Piece == nil || order.Piece.Valid()):
		a.passCollect(order)
	case order.Kind == bus.KindKeep && valid:
		a.store().Drop(x.JID)
	case order.Kind == bus.KindFile && valid:
		a.takePiece(order)
	default:
		a.log.Warn().Str("kind", string(order.Kind)).Msg("ignored a malformed or unknown order")
	}
}

// report sends once. Whatever matters is repeated until it is acknowledged, or is asked for again.
func (a *agent) report(kind bus.Kind, r bus.Report) {
	r.Versioned = bus.Current()
	r.Agent = a.ledger.Agent()
	r.Clock = process.Clock()
	if err := a.link.Report(a.cfg.ID, kind, &r); err != nil {
		a.log.Debug().Err(err).Str("kind", string(kind)).Msg("report not sent")
	}
}
