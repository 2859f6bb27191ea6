package web

import (
	"net"
	"net/http"
	"net/netip"
	"testing"
)

func TestOnlyAProxyIsBelievedOnWhoItsClientIs(t *testing.T) {
	proxies := Proxies{netip.MustParsePrefix("10.0.0.0/24")}
	for _, c := range []struct{ peer, header, want string }{
		{"192.0.2.1:5", "198.51.100.1", "192.0.2.1:5"},
		{"10.0.0.1:5", "", "10.0.0.1:5"},
		{"10.0.0.1:5", "nonsense", "10.0.0.1:5"},
		{"10.0.0.1:5", "198.51.100.1, 192.0.2.1", "192.0.2.1:0"},
		{"10.0.0.1:5", "198.51.100.1, 192.0.2.1, 10.0.0.2", "192.0.2.1:0"},
		{"[::ffff:10.0.0.1]:5", "2001:db8::1", "[2001:db8::1]:0"},
	} {
		r := &http.Request{RemoteAddr: c.peer, Header: http.Header{"X-Forwarded-For": {c.header}}}
		if got := proxies.clientOf(r); got != c.want {
			t.Errorf("%q from %s gives %s, and not %s", c.header, c.peer, got, c.want)
		}
	}
}

// arrivals are connections from some addresses, in order.
type arrivals struct {
	net.Listener
	from []string
}

type arrival struct {
	net.Conn
	from string
}

func (a arrival) RemoteAddr() net.Addr {
	return net.TCPAddrFromAddrPort(netip.MustParseAddrPort(a.from))
}
func (arrival) Close() error { return nil }

func (a *arrivals) Accept() (net.Conn, error) {
	next := arrival{from: a.from[0]}
	a.from = a.from[1:]
	return next, nil
}

func TestOneAddressCannotTakeAllConnections(t *testing.T) {
	const greedy, other = "192.0.2.1:5", "192.0.2.2:5"
	waiting := &arrivals{}
	for range maxConnections {
		waiting.from = append(waiting.from, greedy)
	}
	waiting.from = append(waiting.from, other, greedy)
	listener := newLimitedListener(waiting, nil)
	expect := func(from string) net.Conn {
		conn, err := listener.Accept()
		if err != nil || conn.RemoteAddr().String() != from {
			t.Fatalf("it has accepted %v, and not %s (%v)", conn, from, err)
		}
		return conn
	}
	first := expect(greedy)
	for range maxConnectionsByAddress - 1 {
		expect(greedy)
	}
	expect(other)
	_ = first.Close()
	expect(greedy)
}
