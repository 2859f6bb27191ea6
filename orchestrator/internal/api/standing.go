package api

import (
	"time"

	"github.com/nats-io/nats.go"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/wire"
)

// AnswerStanding serves the one verb that every master answers, leader or not, until stop is called.
func AnswerStanding(nc *nats.Conn, standing func() bus.Standing) (stop func(), err error) {
	sub, err := nc.Subscribe(bus.APISubject("*", bus.VerbStanding), func(msg *nats.Msg) {
		if mayReply(msg.Subject, msg.Reply) {
			_ = msg.Respond(wire.Encode(standing())) // The user asks again.
		}
	})
	return func() {
		_ = sub.Unsubscribe()
		_ = nc.FlushTimeout(time.Second)
	}, err
}
