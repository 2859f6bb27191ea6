package orchestrator

import (
	"net"
	"net/netip"
	"testing"
)

func TestOnlyLoopbackDoesWithoutTLS(t *testing.T) {
	for _, c := range []struct {
		cfg         Config
		bound, link string
		plain       bool
	}{
		{Config{HTTP: "localhost:0"}, "127.0.0.1:81", "http://localhost:81", true},
		{Config{HTTP: "[::1]:81"}, "[::1]:81", "http://[::1]:81", true},
		{Config{HTTP: "127.0.0.1:81", HTTPURL: "https://proxy.example/"}, "127.0.0.1:81", "https://proxy.example", true},
		{Config{HTTP: "127.0.0.1:81", HTTPCert: "cert.pem"}, "127.0.0.1:81", "https://127.0.0.1:81", false},
		{Config{HTTP: "a.example:81"}, "192.0.2.1:81", "https://a.example:81", false},
		{Config{HTTP: ":81", Advertise: []string{"a.example:4555"}}, "[::]:81", "https://a.example:81", false},
	} {
		if plain, _, link := c.cfg.httpFace(net.TCPAddrFromAddrPort(netip.MustParseAddrPort(c.bound))); plain != c.plain || link != c.link {
			t.Errorf("%s is at %s, and that it takes plain HTTP is %v", c.cfg.HTTP, link, plain)
		}
	}
}
