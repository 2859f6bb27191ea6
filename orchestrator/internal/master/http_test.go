package master

import (
	"net"
	"net/netip"
	"testing"
)

func TestOnlyLoopbackDoesWithoutTLS(t *testing.T) {
	for _, c := range []struct {
		http        HTTP
		bound, link string
		plain       bool
	}{
		{HTTP{Listen: "localhost:0"}, "127.0.0.1:81", "http://localhost:81", true},
		{HTTP{Listen: "[::1]:81"}, "[::1]:81", "http://[::1]:81", true},
		{HTTP{Listen: "127.0.0.1:81", URL: "https://proxy.example/"}, "127.0.0.1:81", "https://proxy.example", true},
		{HTTP{Listen: "127.0.0.1:81", CertFile: "cert.pem"}, "127.0.0.1:81", "https://127.0.0.1:81", false},
		{HTTP{Listen: "a.example:81"}, "192.0.2.1:81", "https://a.example:81", false},
		{HTTP{Listen: ":81"}, "[::]:81", "https://advertised.example:81", false},
	} {
		opts := Options{HTTP: c.http, Advertise: []string{"advertised.example:4555"}}
		bound := net.TCPAddrFromAddrPort(netip.MustParseAddrPort(c.bound))
		if link := opts.httpURL(bound).String(); link != c.link {
			t.Errorf("%+v is at %s, want %s", c.http, link, c.link)
		}
		if plain := c.http.allowsPlain(bound); plain != c.plain {
			t.Errorf("that %+v takes plain HTTP is %v", c.http, plain)
		}
	}
}
