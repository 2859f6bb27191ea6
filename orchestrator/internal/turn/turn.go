// Package turn is how the master's pure parts tell its loop what to do.
package turn

import (
	"fmt"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/journal"
)

// A Turn is all that one pass of the loop has decided. Nothing else in it is
// done until every write is stored.
type Turn struct {
	Writes []journal.Write
	// Access has the key that may connect as each minion; an empty one cuts it off.
	Access map[string]string
	Sends  []Send
	Events []Event
}

// A Send is a message to publish.
type Send struct {
	Subject string
	Message any
}

// An Event is one to emit.
type Event struct {
	Owner string
	bus.Event
}

// Order sends an order to one agent of a minion or, if agent is empty, to all.
func (t *Turn) Order(minion, agent string, order bus.Order) {
	order.Versioned = bus.Current()
	t.Sends = append(t.Sends, Send{bus.OrderSubject(minion, agent), order})
}

// Encode encodes a value that is made only of what has been decoded or tamed.
// Such a value always encodes.
func Encode(v any) []byte {
	data, err := bus.Encode(v)
	if err != nil {
		panic(fmt.Sprintf("encode a %T: %v", v, err))
	}
	return data
}

// Refuse returns an error for the API.
func Refuse(code bus.Code, format string, args ...any) error {
	return &bus.Error{Code: code, Message: fmt.Sprintf(format, args...)}
}
