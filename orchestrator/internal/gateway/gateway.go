// Package gateway is a master's end of the relays' uplinks.
//
// A relay is trusted only for its site. So nothing that it sends reaches the minions' subjects but through here,
// at a bounded rate, and only if it names a minion that is accepted at that site. The gateway subscribes to the
// orders of the minions that the relay has. So the leader sees them as it sees any other minion.
package gateway

import (
	"context"
	"sync"

	"github.com/rs/zerolog"

	"github.com/brine/brine/orchestrator/internal/broker"
)

// Serve takes the relays that connect to a broker, until the context ends.
func Serve(ctx context.Context, b *broker.Broker, log zerolog.Logger) {
	var sessions sync.WaitGroup
	defer sessions.Wait()
	for {
		select {
		case <-ctx.Done():
			return
		case relay := <-b.Relays():
			sessions.Go(func() {
				defer b.Disconnect(relay.Connection) // A session is never resumed.
				s := &session{broker: b, link: relay.Link, site: relay.Site, connection: relay.Connection}
				log.Info().Str("site", relay.Site).Msg("a relay has connected")
				if err := s.run(ctx); ctx.Err() == nil {
					log.Warn().Str("site", relay.Site).Err(err).Msg("a relay is lost")
				}
			})
		}
	}
}
