package broker

import (
	"bufio"
	"bytes"
	"encoding/json"
	"io"
	"net"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/brine/brine/bus"
)

const (
	// tunnelEnrolTime is short, as a token needs no operator.
	tunnelEnrolTime = 15 * time.Second
	// tunnelBuffer holds a record of TLS.
	tunnelBuffer = 17 << 10
)

// A tunnel is a client's connection that has come by the HTTP port.
type tunnel struct {
	from     string
	admitted func()
}

// Tunnel serves a connection as if it had come to the broker's own port, until either side closes it.
// It calls admitted once the client has proved to be an accepted minion or a user.
func (b *Broker) Tunnel(outer net.Conn, from string, admitted func()) error {
	inner, err := b.server.InProcessConn()
	if err != nil {
		return err
	}
	defer func() { _ = inner.Close() }()
	_ = inner.SetReadDeadline(time.Now().Add(tunnelEnrolTime)) // A server that is stopping says nothing.
	reader := bufio.NewReader(inner)
	line, err := reader.ReadBytes('\n')
	var info server.Info
	if err == nil {
		err = json.Unmarshal(bytes.TrimPrefix(line, []byte("INFO")), &info)
	}
	if err != nil {
		return err
	}
	_ = inner.SetReadDeadline(time.Time{})
	// The gate knows of the tunnel before the server has a byte from it.
	b.tunnels.Store(info.CID, tunnel{from, admitted})
	defer b.tunnels.Delete(info.CID)
	if _, err := outer.Write(greeting(info)); err != nil {
		return err
	}
	ended := make(chan error, 2)
	go func() { ended <- pump(impatientWriter{outer}, reader) }()
	go func() { ended <- pump(inner, outer) }()
	return <-ended
}

// greeting is sent before the inner TLS, and so tells a proxy or a scanner only what a client needs.
func greeting(info server.Info) []byte {
	data, _ := json.Marshal(server.Info{ // It has nothing that cannot be encoded.
		ID:           info.ID,
		Name:         info.Name,
		CID:          info.CID,
		Proto:        info.Proto,
		Headers:      info.Headers,
		MaxPayload:   info.MaxPayload,
		Nonce:        info.Nonce,
		AuthRequired: true,
		TLSRequired:  true,
	})
	return append(append([]byte("INFO "), data...), "\r\n"...)
}

// An impatientWriter gives up on a client that does not read, as the server does at its own port.
type impatientWriter struct{ conn net.Conn }

func (w impatientWriter) Write(data []byte) (int, error) {
	_ = w.conn.SetWriteDeadline(time.Now().Add(writeTime)) // If that fails, so does the write.
	return w.conn.Write(data)
}

func pump(to io.Writer, from io.Reader) error {
	// Bare, so that this buffer is used and no larger one.
	_, err := io.CopyBuffer(struct{ io.Writer }{to}, struct{ io.Reader }{from}, make([]byte, tunnelBuffer))
	return err
}

// checkTunnel is [gate.Check] for a tunnel. The server itself would let it do without TLS.
// The masters' own key has no business on a port that may face the internet.
func (g *gate) checkTunnel(c server.ClientAuthentication, t tunnel) bool {
	opts := c.GetOpts()
	switch {
	case c.GetTLSConnectionState() == nil || opts.Nkey == g.masterKey:
		return false
	case opts.Name == bus.RoleEnrol:
		_, answer := bus.EnrolSubjects(opts.Nkey)
		ask := bus.TokenEnrolSubject(opts.Nkey)
		register(c, g.fleet, bus.RoleEnrol, time.Now().Add(tunnelEnrolTime), []string{ask}, []string{answer})
	case g.checkKey(c, t.from):
		t.admitted()
	default:
		return false
	}
	return true
}
