package bus

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"
)

const (
	// connectTime is for each step on the way to a master: TCP, a proxy's answer, and a tunnel.
	connectTime = 10 * time.Second
	// maxProxyReply bounds the headers with which a proxy answers.
	maxProxyReply = 64 << 10
)

// ParseProxy reads the URL of an HTTP proxy, which may have a login. For no text it returns nil.
// Its error never has the text, as that may have a password.
func ParseProxy(text string) (*url.URL, error) {
	if text == "" {
		return nil, nil
	}
	if !strings.Contains(text, "://") {
		text = "http://" + text
	}
	proxy, err := url.Parse(text)
	if err != nil || !isHost(proxy.Hostname()) || proxy.Scheme != "http" && proxy.Scheme != "https" ||
		strings.Trim(proxy.Path, "/")+proxy.RawQuery+proxy.Fragment != "" {
		return nil, errors.New("it is not the URL of an HTTP proxy; write http://HOST:PORT or " +
			"http://USER:PASSWORD@HOST:PORT, with %XX for any of / ? # % in the password")
	}
	return proxy, nil
}

// hostAndPort returns what to dial for a URL.
func hostAndPort(u *url.URL) string {
	port := "80"
	if u.Scheme == "https" || u.Scheme == "wss" {
		port = "443"
	}
	return net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), port))
}

// dialTCP connects to a HOST:PORT, through the proxy if there is one. That also resolves the name.
func dialTCP(ctx context.Context, proxy *url.URL, address string) (net.Conn, error) {
	dialer := &net.Dialer{Timeout: connectTime}
	if proxy == nil {
		return dialer.DialContext(ctx, "tcp", address)
	}
	dial := dialer.DialContext
	if proxy.Scheme == "https" { // Its certificate is checked, since it is sent the password.
		dial = (&tls.Dialer{NetDialer: dialer}).DialContext
	}
	conn, err := dial(ctx, "tcp", hostAndPort(proxy))
	if err != nil {
		return nil, fmt.Errorf("the proxy %s cannot be reached (%s)", proxy.Host, err.Error())
	}
	ctx, cancel := context.WithTimeout(ctx, connectTime)
	defer cancel()
	stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
	through, err := connectThrough(conn, proxy, address)
	if !stop() {
		err = fmt.Errorf("the proxy %s has not connected to %s in time", proxy.Host, address)
	}
	if err != nil {
		_ = conn.Close()
	}
	return through, err
}

func connectThrough(conn net.Conn, proxy *url.URL, address string) (net.Conn, error) {
	request := &http.Request{
		Method: http.MethodConnect,
		URL:    &url.URL{Opaque: address},
		Host:   address,
		Header: http.Header{"User-Agent": {"brine"}},
	}
	if password, _ := proxy.User.Password(); proxy.User != nil {
		login := base64.StdEncoding.EncodeToString([]byte(proxy.User.Username() + ":" + password))
		request.Header.Set("Proxy-Authorization", "Basic "+login)
	}
	if err := request.Write(conn); err != nil {
		return nil, fmt.Errorf("the proxy %s has hung up (%s)", proxy.Host, err.Error())
	}
	reader := bufio.NewReader(io.LimitReader(conn, maxProxyReply))
	response, err := http.ReadResponse(reader, request) //nolint:bodyclose // Its body is the connection.
	if err != nil {
		return nil, fmt.Errorf("%s does not answer as an HTTP proxy does (%.200s)", proxy.Host, err.Error())
	}
	if response.StatusCode/100 != 2 {
		const text = "the proxy %s has refused to connect to %s with %.80q; %s"
		return nil, fmt.Errorf(text, proxy.Host, address, response.Status, proxyRemedy(response.StatusCode))
	}
	early, _ := reader.Peek(reader.Buffered()) // A master speaks first, maybe in the same packet.
	return prefixedConn{conn, io.MultiReader(strings.NewReader(string(early)), conn)}, nil
}

func proxyRemedy(status int) string {
	switch status {
	case http.StatusProxyAuthRequired:
		return "check the user and the password in the proxy's URL, and that the proxy takes Basic logins"
	case http.StatusForbidden:
		return "have it allow that host and port, or use a wss:// address on port 443"
	default:
		return "check that the proxy can reach it"
	}
}

type prefixedConn struct {
	net.Conn
	all io.Reader
}

func (c prefixedConn) Read(p []byte) (int, error) { return c.all.Read(p) }
