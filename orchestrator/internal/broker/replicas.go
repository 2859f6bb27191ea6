package broker

import (
	"context"
	"encoding/json"
	"slices"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/brine/brine/orchestrator/internal/wire"
)

// Replicas returns the state of this master's copy of each of some streams that it has.
// It also reports whether it has them all, and NATS calls them current.
func (b *Broker) Replicas(streams []string) (states map[string]server.StreamState, current bool) {
	detail, err := b.server.JszAccount(&server.JSzOptions{Account: storeAccount, Streams: true})
	if err != nil { // JetStream has stopped.
		return nil, false
	}
	states = map[string]server.StreamState{}
	for _, stream := range detail.Streams {
		states[stream.Name] = stream.State
	}
	isBehind := func(name string) bool { return !b.server.JetStreamIsStreamCurrent(storeAccount, name) }
	return states, b.server.JetStreamIsCurrent() && !slices.ContainsFunc(streams, isBehind)
}

// Peers returns the other servers that NATS counts among the cluster's members: their names by their ids.
// The name of a peer is empty if this server has never met it.
func (b *Broker) Peers() map[string]string {
	const metaGroup = "_meta_"
	peers := map[string]string{}
	if status := b.server.Raftz(&server.RaftzOptions{GroupFilter: metaGroup}); status != nil {
		for id, peer := range (*status)[systemAccount][metaGroup].Peers {
			peers[id] = peer.Name
		}
	}
	return peers
}

// RemovePeer takes a server out of the cluster. NATS then copies the streams to a member that lacks them.
func (b *Broker) RemovePeer(ctx context.Context, id string) error {
	nc, err := b.dial(systemAccount, nil)
	if err != nil {
		return err
	}
	defer nc.Close()
	request := wire.Encode(server.JSApiMetaServerRemoveRequest{Peer: id})
	msg, err := nc.RequestWithContext(ctx, server.JSApiRemoveServer, request)
	if err != nil {
		return err
	}
	var reply server.JSApiMetaServerRemoveResponse
	if err := json.Unmarshal(msg.Data, &reply); err != nil {
		return err
	}
	return reply.ToError()
}
