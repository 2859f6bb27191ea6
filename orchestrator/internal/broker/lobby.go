package broker

import "github.com/nats-io/nats-server/v2/server"

// The leader takes a user's name from the subject, so it cannot tell a key that was replaced from the new one.
// A master that was down or cut off may have missed that change. Until it has read the keys, it admits users only to
// the lobby: an account in which masters say how they stand, and no leader listens.

// DoubtKeys cuts all users and relays off, and admits users to the lobby until [gate.SetKeys] is given all keys.
func (g *gate) DoubtKeys() {
	g.mu.Lock()
	connections := g.setDoubt(true)
	g.mu.Unlock()
	for _, connection := range connections {
		g.Disconnect(connection)
	}
}

// DoubtsKeys reports whether users are admitted only to the lobby.
func (g *gate) DoubtsKeys() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.doubts
}

// setDoubt returns the connections that are in the wrong account from now on.
func (g *gate) setDoubt(doubts bool) (connections []uint64) {
	if g.doubts == doubts {
		return nil
	}
	g.doubts = doubts
	for _, ids := range []map[string]string{g.users, g.relays} {
		for _, id := range ids {
			connections = append(connections, g.connections[id]...)
			delete(g.connections, id)
		}
	}
	return connections
}

func (g *gate) accountOfUsers() *server.Account {
	if g.doubts {
		return g.lobby
	}
	return g.fleet
}
