package web

import (
	"bytes"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"sync"
	"time"

	"github.com/rs/zerolog"
)

// A dualListener takes TLS and plain HTTP on one port, since probes and scrapers use the second.
type dualListener struct {
	net.Listener
	config *tls.Config
}

func (l dualListener) Accept() (net.Conn, error) {
	raw, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return &dualConn{Conn: raw, config: l.config, inner: raw}, nil
}

// A dualConn finds out at its first read, under that read's deadline, whether the client speaks TLS.
// A server reads before it writes.
type dualConn struct {
	net.Conn
	config *tls.Config
	inner  net.Conn
	known  bool
}

func (c *dualConn) Read(p []byte) (int, error) {
	if !c.known {
		const handshakeRecord = 0x16
		first := make([]byte, 1)
		if _, err := io.ReadFull(c.Conn, first); err != nil {
			return 0, err
		}
		c.inner = rewound{c.Conn, io.MultiReader(bytes.NewReader(first), c.Conn)}
		c.known = true
		if first[0] == handshakeRecord {
			c.inner = tls.Server(c.inner, c.config)
		}
	}
	return c.inner.Read(p)
}

func (c *dualConn) Write(p []byte) (int, error) { return c.inner.Write(p) }

func (c *dualConn) state() *tls.ConnectionState {
	if secure, ok := c.inner.(*tls.Conn); ok {
		return new(secure.ConnectionState())
	}
	return nil
}

type rewound struct {
	net.Conn
	all io.Reader
}

func (r rewound) Read(p []byte) (int, error) { return r.all.Read(p) }

// LoadCertificate returns a source of the certificate in two files. It reads them again
// every minute, so that a renewal needs no restart, and keeps the last that was good.
func LoadCertificate(certFile, keyFile string, log zerolog.Logger) (func() (*tls.Certificate, error), error) {
	first, err := tls.LoadX509KeyPair(certFile, keyFile)
	if err != nil {
		return nil, fmt.Errorf("http_cert and http_key: %w; name a certificate with its chain and its key, in PEM", err)
	}
	var mu sync.Mutex
	current := &first
	read := time.Now()
	return func() (*tls.Certificate, error) {
		mu.Lock()
		defer mu.Unlock()
		if time.Since(read) >= time.Minute {
			read = time.Now()
			if renewed, err := tls.LoadX509KeyPair(certFile, keyFile); err == nil {
				current = &renewed
			} else {
				log.Warn().Err(err).Msg("cannot read the HTTP certificate again, and keeps the one that it has")
			}
		}
		return current, nil
	}, nil
}
