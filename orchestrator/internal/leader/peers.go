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

const (
	peerCheck = time.Second
	// replacedAfter is how long a master is missing from a full cluster before it counts as replaced.
	replacedAfter = 2 * time.Second
	// crowdedWait takes its place once too many masters have run at once. The missing one may then only be restarting.
	crowdedWait = time.Minute
	// heardAfterStop is longer than a master that has stopped counts as up.
	heardAfterStop = 5 * time.Second
)

// dropReplacedPeers takes a master out of the cluster once one of another name runs in its place.
// Until then NATS would keep the old master's share of the streams for it.
func (t *term) dropReplacedPeers(ctx context.Context) {
	var missing string
	var since time.Time
	uncrowded := time.Now()
	wait := replacedAfter
	tick := time.Tick(peerCheck)
	for {
		select {
		case <-ctx.Done():
			return
		case <-tick:
		}
		standing := t.Election.Standing(time.Now())
		running := runningMasters(standing)
		if len(running) <= standing.Size {
			uncrowded = time.Now()
		} else if time.Since(uncrowded) > heardAfterStop {
			wait = crowdedWait
		}
		peers := t.Broker.Peers()
		if found := replacedPeer(running, standing.Size, peers); found != missing {
			missing = found
			since = time.Now()
		}
		if missing == "" || time.Since(since) < wait {
			continue
		}
		name := cmp.Or(peers[missing], missing)
		if err := t.dropPeer(ctx, missing, name); err != nil {
			t.Log.Warn().Err(err).Str("name", name).Msg("cannot take a replaced master out of the cluster yet")
		}
		since = time.Now()
	}
}

func runningMasters(standing bus.Standing) (names []string) {
	for _, m := range standing.Masters {
		if m.Up || m.CatchingUp {
			names = append(names, m.Name)
		}
	}
	return names
}

// replacedPeer returns the id of a peer that is not among the masters, if as many masters run as there should be.
func replacedPeer(running []string, size int, peers map[string]string) string {
	if len(running) != size || len(peers) < size {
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
