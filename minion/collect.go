package minion

import (
	"github.com/brine/brine/bus"
	"github.com/brine/brine/bus/transfer"
)

// maxCollectRequests is more than a client has under way. One beyond it is dropped, and is sent again.
const maxCollectRequests = 256

// A collector is the [functions.Collector] of one execution.
type collector struct {
	agent *agent
	x     *execution
}

func (c collector) Requests() <-chan bus.Order {
	c.agent.mu.Lock()
	defer c.agent.mu.Unlock()
	c.x.collects = make(chan bus.Order, maxCollectRequests)
	return c.x.collects
}

func (c collector) Send(piece transfer.Piece) {
	c.agent.report(bus.KindChunk, bus.Report{Execution: c.x.id, Piece: &piece})
}

// passCollect gives a client's request to its fetch. Until the offer is ready, a piece is answered with no data.
func (a *agent) passCollect(order bus.Order) {
	a.mu.Lock()
	defer a.mu.Unlock()
	x := a.executions[order.Execution]
	switch {
	case x != nil && x.collects != nil && x.entry.State == bus.StateRunning:
		select {
		case x.collects <- order:
		default:
		}
	case order.Piece != nil:
		a.report(bus.KindChunk, bus.Report{Execution: order.Execution, Piece: order.Piece})
	}
}
