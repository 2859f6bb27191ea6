package master

import (
	"context"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/wire"
)

// cutOffAfter is how long a master lacks a quorum before it tells its minions. A master that starts lacks one briefly.
const cutOffAfter = time.Second

var allHellos = strings.TrimSuffix(bus.AllReports, ">") + "*." + string(bus.KindHello)

// warnWhileCutOff tells this master's minions whenever it has no quorum, since they may reach masters that have.
// A master cannot know that, so it sends nobody away.
func (m *master) warnWhileCutOff(ctx context.Context, fleet *nats.Conn) {
	hasQuorum := func() bool { return m.election.Quorum(time.Now()) == nil }
	lastQuorum := time.Now()
	for pause(ctx, cutOffAfter/4) {
		if hasQuorum() {
			lastQuorum = time.Now()
		}
		if time.Since(lastQuorum) < cutOffAfter {
			continue
		}
		stop := m.warnMinions(fleet)
		for ctx.Err() == nil && !hasQuorum() {
			pause(ctx, cutOffAfter/4)
		}
		stop()
	}
}

// warnMinions tells those that are connected, and until stop is called each that says hello.
func (m *master) warnMinions(fleet *nats.Conn) (stop func()) {
	order := wire.Encode(bus.Order{Versioned: bus.Current(), Kind: bus.KindCutOff, Master: m.Name})
	// All of this fails only with the connection, which ends the broker's run.
	warn := func(id string) { _ = fleet.Publish(bus.OrderSubject(id, ""), order) }
	hellos, _ := fleet.Subscribe(allHellos, func(msg *nats.Msg) { warn(bus.Sender(msg.Subject)) })
	for _, id := range m.broker.LocalMinions() {
		warn(id)
	}
	return func() { _ = hellos.Unsubscribe() }
}
