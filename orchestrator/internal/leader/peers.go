package leader

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/core"
)

// peerCheck is how often the leader looks for a master that has been replaced. It acts when it finds one twice.
const peerCheck = 2 * time.Second

// dropReplacedPeers takes a master out of the cluster once one of another name runs in its place.
// Until then NATS would keep the old master's share of the streams for it.
func (t *term) dropReplacedPeers(ctx context.Context) {
	var found string
	tick := time.Tick(peerCheck)
	for {
		select {
		case <-ctx.Done():
			return
		case <-tick:
		}
		peers := t.Broker.Peers()
		earlier := found
		found = replacedPeer(t.Election.Standing(time.Now()), peers)
		if found == "" || found != earlier {
			continue
		}
		name := cmp.Or(peers[found], found)
		if err := t.dropPeer(ctx, found, name); err != nil {
			t.Log.Warn().Err(err).Str("name", name).Msg("cannot take a replaced master out of the cluster yet")
		}
	}
}

// replacedPeer returns the id of a peer that is not among the masters, if as many masters run as there should be.
func replacedPeer(standing bus.Standing, peers map[string]string) string {
	var running []string
	for _, m := range standing.Masters {
		if m.Up || m.CatchingUp {
			running = append(running, m.Name)
		}
	}
	if len(running) != standing.Size || len(peers) < standing.Size {
		return ""
	}
	for _, id := range slices.Sorted(maps.Keys(peers)) {
		if !slices.Contains(running, peers[id]) {
			return id
		}
	}
	return ""
}

func (t *term) dropPeer(ctx context.Context, id, name string) error {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	if err := t.Broker.RemovePeer(ctx, id); err != nil {
		return err
	}
	t.Log.Warn().Str("name", name).Msg("a master has been replaced, and is taken out of the cluster")
	return t.Do(ctx, func(now time.Time, c *core.Core) error {
		c.Audit(now, core.Master("masters.replace"), bus.AuditEntry{Name: name})
		return nil
	})
}
