package web

import (
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync"
)

// These count connections until they become WebSockets.
const (
	maxConnections          = 1024 // Further ones wait to be accepted.
	maxConnectionsByAddress = 256  // Further ones are closed. Loopback and the proxies have no limit of their own.
)

// NetworkOf returns the address in a HOST:PORT or, since one machine has all of them, its IPv6 network.
func NetworkOf(remote string) netip.Prefix {
	address := addressOf(remote)
	network, _ := address.Prefix(min(address.BitLen(), 64))
	return network
}

func addressOf(remote string) netip.Addr {
	peer, _ := netip.ParseAddrPort(remote) // The server wrote it.
	return peer.Addr().Unmap().WithZone("")
}

// Proxies are the networks of those in front of the port.
type Proxies []netip.Prefix

func (p Proxies) contain(address netip.Addr) bool {
	return slices.ContainsFunc(p, func(network netip.Prefix) bool { return network.Contains(address) })
}

// clientOf returns where a request comes from. Each proxy has added the hop before it, and a client the rest.
func (p Proxies) clientOf(r *http.Request) string {
	client := r.RemoteAddr
	hops := strings.Split(strings.Join(r.Header.Values("X-Forwarded-For"), ","), ",")
	for _, hop := range slices.Backward(hops) {
		address, err := netip.ParseAddr(strings.TrimSpace(hop))
		if err != nil || !p.contain(addressOf(client)) {
			break
		}
		client = netip.AddrPortFrom(address.WithZone(""), 0).String()
	}
	return client
}

// A limitedListener keeps one address from taking all of the port's connections.
type limitedListener struct {
	net.Listener
	proxies Proxies
	places  chan struct{}
	closed  chan struct{}
	close   func()

	mu   sync.Mutex
	open map[netip.Prefix]int
}

func newLimitedListener(listener net.Listener, proxies Proxies) *limitedListener {
	closed := make(chan struct{})
	return &limitedListener{
		Listener: listener,
		proxies:  proxies,
		places:   make(chan struct{}, maxConnections),
		closed:   closed,
		close:    sync.OnceFunc(func() { close(closed) }),
		open:     map[netip.Prefix]int{},
	}
}

func (l *limitedListener) Close() error {
	l.close()
	return l.Listener.Close()
}

// Accept returns a [*countedConn].
func (l *limitedListener) Accept() (net.Conn, error) {
	for {
		select {
		case l.places <- struct{}{}:
		case <-l.closed:
			return nil, net.ErrClosed
		}
		conn, err := l.Listener.Accept()
		if err != nil {
			<-l.places
			return nil, err
		}
		remote := conn.RemoteAddr().String()
		counted := &countedConn{conn, sync.OnceFunc(func() {
			l.count(NetworkOf(remote), -1)
			<-l.places
		})}
		isShared := addressOf(remote).IsLoopback() || l.proxies.contain(addressOf(remote))
		if l.count(NetworkOf(remote), +1) <= maxConnectionsByAddress || isShared {
			return counted, nil
		}
		_ = counted.Close()
	}
}

func (l *limitedListener) count(network netip.Prefix, change int) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	count := l.open[network] + change
	l.open[network] = count
	if count == 0 {
		delete(l.open, network)
	}
	return count
}

type countedConn struct {
	net.Conn
	// release gives its place to another.
	release func()
}

func (c *countedConn) Close() error {
	c.release()
	return c.Conn.Close()
}
