// Package gateway is a master's end of the relays' uplinks.
//
// A relay is trusted only for its site. So nothing that it sends reaches the minions' subjects but through here,
// at a bounded rate, and only if it names a minion that is accepted at that site. The gateway subscribes to the
// orders of the minions that the relay has. So the leader sees them as it sees any other minion.
package gateway

import (
	"context"
	"errors"
	"sync"

	"github.com/nats-io/nats.go"
	"github.com/rs/zerolog"

	"github.com/brine/brine/orchestrator/internal/broker"
	"github.com/brine/brine/orchestrator/internal/uplink"
)

// Serve takes the relays that connect to a broker, until the context ends.
func Serve(ctx context.Context, b *broker.Broker, fleet *nats.Conn, log zerolog.Logger) error {
	openings, err := fleet.SubscribeSync(uplink.AllOpenings(b.ServerID()))
	if err != nil {
		return err
	}
	_ = openings.SetPendingLimits(1024, 1<<20)    // It has just been made.
	defer func() { _ = openings.Unsubscribe() }() // It fails only with the connection.
	var sessions sync.WaitGroup
	defer sessions.Wait()
	var open sync.Map // The connections that have a session.
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	for {
		msg, err := openings.NextMsgWithContext(ctx)
		if errors.Is(err, nats.ErrSlowConsumer) { // Those that were dropped are repeated.
			continue
		} else if err != nil {
			return err
		}
		link, site, connection := uplink.ParseOpening(msg.Subject)
		if !b.IsOpen(connection) {
			continue
		}
		if _, isOpen := open.LoadOrStore(connection, true); isOpen {
			continue
		}
		sessions.Go(func() {
			defer open.Delete(connection)
			defer b.Disconnect(connection) // A session is never resumed.
			s := &session{broker: b, link: link, site: site, connection: connection}
			log.Info().Str("site", site).Msg("a relay has connected")
			if err := s.run(ctx); ctx.Err() == nil {
				log.Warn().Str("site", site).Err(err).Msg("a relay is lost")
			}
		})
	}
}
