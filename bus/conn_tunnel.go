package bus

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"

	"github.com/coder/websocket"
)

// A tunnel is a WebSocket that carries the same bytes as a connection to a master's own port, and so the same TLS.
// A proxy that ends the outer TLS can neither read those nor pose as a master.

// RouteTunnel is where a master's HTTP port takes tunnels.
const RouteTunnel = "/bus"

// IsTunnel reports whether a master's address is a ws:// or wss:// URL.
func IsTunnel(address string) bool { return strings.Contains(address, "://") }

// parseTunnel gives a URL without a path the usual one.
func parseTunnel(address string) (*url.URL, error) {
	u, err := url.Parse(address)
	if err != nil || !isHost(u.Hostname()) || u.User != nil || u.Scheme != "ws" && u.Scheme != "wss" {
		return nil, fmt.Errorf("%.80q is not a master's address; write HOST, HOST:PORT or wss://HOST/bus", address)
	}
	if strings.Trim(u.Path, "/") == "" {
		u.Path = RouteTunnel
	}
	return u, nil
}

// openTunnel takes over a connection to the URL's host.
func openTunnel(ctx context.Context, conn net.Conn, u *url.URL) (net.Conn, error) {
	client := &http.Client{
		Transport: &http.Transport{
			DialContext: func(context.Context, string, string) (net.Conn, error) { return conn, nil },
			// The outer certificate may be that of any proxy on the way, and nothing rests on it.
			TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, //nolint:gosec // The inner one is pinned.
		},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Timeout:       2 * connectTime,
	}
	//nolint:bodyclose // The socket has it, or refusedTunnel closes it.
	socket, response, err := websocket.Dial(ctx, u.String(), &websocket.DialOptions{HTTPClient: client})
	if err != nil && response != nil && response.StatusCode != http.StatusSwitchingProtocols {
		return nil, refusedTunnel(response)
	} else if err != nil {
		return nil, err
	}
	return tunnelConn{websocket.NetConn(context.WithoutCancel(ctx), socket, websocket.MessageBinary), conn}, nil
}

func refusedTunnel(response *http.Response) error {
	defer func() { _ = response.Body.Close() }()
	reason := "check the URL, that the master has `http` in its config, and that any proxy passes WebSockets on"
	if strings.HasPrefix(response.Header.Get("Content-Type"), "text/plain") {
		said, _ := io.ReadAll(response.Body) // The library has cut it short.
		reason = fmt.Sprintf("it says %.200q", strings.TrimSpace(string(said)))
	}
	return fmt.Errorf("the answer is %.80q, and no tunnel; %s", response.Status, reason)
}

// A tunnelConn closes without a goodbye, for which a frozen master would keep it waiting.
type tunnelConn struct {
	net.Conn
	outer net.Conn
}

func (c tunnelConn) RemoteAddr() net.Addr { return c.outer.RemoteAddr() }

func (c tunnelConn) Close() error {
	err := c.outer.Close()
	_ = c.Conn.Close() // It fails at once now, and frees the socket.
	return err
}
