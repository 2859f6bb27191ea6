package bus

import (
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nkeys"
)

// Roles in which the holder of a key connects. A user's key needs none.
const (
	RoleMinion = "minion" // Its key is accepted, for the id that follows after a space.
	RoleEnrol  = "enrol"  // It wants to ask for that.
	RoleUser   = "user"   // It is the user whose name follows after a space.
)

// Fingerprint names a public key: an nkey as text, or a CA's in DER.
func Fingerprint(key []byte) string {
	sum := sha256.Sum256(key)
	return "SHA256:" + base64.RawURLEncoding.EncodeToString(sum[:])
}

// An Endpoint says how to reach the masters, and as whom.
type Endpoint struct {
	Masters *Masters
	// Trust is shown the fingerprint of the CA that signed the server's
	// certificate. That, and not a host name, is what identifies a master.
	Trust func(fingerprint string) error
	// Learn, if set, is shown the CAs of each master that is reached, and reports whether it has taken them up.
	Learn func(CAs) bool
	Key   nkeys.KeyPair
	Role  string
	// Proxy, if set, is the HTTP proxy through which every master is reached.
	Proxy *url.URL
	// Stagger is how long a master has to answer before the next is tried as well; a second by default.
	Stagger time.Duration
}

// Dial connects to whichever master answers first. It starts with the first
// and adds the next after a while, so that a frozen master costs little.
func (e Endpoint) Dial(ctx context.Context, opts ...nats.Option) (*nats.Conn, error) {
	return e.dialAny(ctx, e.Masters.all(), func(ctx context.Context, address string) (*nats.Conn, error) {
		return e.dialOne(ctx, address, opts)
	})
}

// searchTime bounds the search for another master.
const searchTime = 5 * time.Second

// PreferOther is for a connection whose master is cut off from its peers. If another master takes this client,
// PreferOther has the next dial begin with that other master, and reports true. The connection stays open.
func (e Endpoint) PreferOther(ctx context.Context, nc *nats.Conn) bool {
	ctx, cancel := context.WithTimeout(ctx, searchTime)
	defer cancel()
	cutOff := nc.ConnectedServerName()
	e.Stagger = time.Second
	dialOther := func(ctx context.Context, address string) (*nats.Conn, error) {
		other, err := e.dialOne(ctx, address, []nats.Option{nats.NoReconnect()})
		if err == nil && other.ConnectedServerName() == cutOff {
			other.Close()
			return nil, errors.New("it is the same master")
		}
		return other, err
	}
	other, err := e.dialAny(ctx, e.Masters.others(cutOff), dialOther)
	if err != nil {
		return false
	}
	e.Masters.prefer(AddressOf(other))
	other.Close()
	return true
}

type dialFunc func(ctx context.Context, address string) (*nats.Conn, error)

func (e Endpoint) dialAny(ctx context.Context, untried []string, dial dialFunc) (*nats.Conn, error) {
	type attempt struct {
		nc  *nats.Conn
		err error
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	attempts := make(chan attempt)
	var failures []error
	for count := len(untried); len(failures) < count; {
		if len(untried) > 0 {
			go func(address string) {
				nc, err := dial(ctx, address)
				select {
				case attempts <- attempt{nc, err}:
				case <-ctx.Done():
					nc.Close()
				}
			}(untried[0])
			untried = untried[1:]
		}
		select {
		case a := <-attempts:
			if a.err == nil {
				return a.nc, nil
			}
			failures = append(failures, a.err)
		case <-time.After(cmp.Or(e.Stagger, time.Second)):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	return nil, dialError(failures)
}

// dialError is every master's failure, on one line.
type dialError []error

func (e dialError) Unwrap() []error { return e }

func (e dialError) Error() string {
	return strings.ReplaceAll(fmt.Sprint(errors.Join(e...)), "\n", "; ")
}

func (e Endpoint) dialOne(ctx context.Context, address string, opts []nats.Option) (*nats.Conn, error) {
	public, err := e.Key.PublicKey()
	if err != nil {
		return nil, err
	}
	hostPort := address
	var tunnel *url.URL
	if IsTunnel(address) {
		tunnel, err = parseTunnel(address)
		if err != nil {
			return nil, err
		}
		hostPort = hostAndPort(tunnel)
	}
	conn, err := dialTCP(ctx, e.Proxy, hostPort)
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	watched := &watchedConn{Conn: conn}
	stream := net.Conn(watched)
	if tunnel != nil {
		stream, err = openTunnel(ctx, watched, tunnel)
		if err != nil {
			_ = conn.Close()
			return nil, fmt.Errorf("%s: %w", address, err)
		}
	}
	nc, err := nats.Connect("tls://"+hostPort, append([]nats.Option{
		nats.SetCustomDialer(dialled{stream, address}),
		nats.SkipHostLookup(),
		nats.DiscoveredServersHandler(e.Masters.learn),
		nats.Nkey(public, e.Key.Sign),
		nats.Name(e.Role),
		nats.Secure(&tls.Config{
			MinVersion:         tls.VersionTLS13,
			InsecureSkipVerify: true, //nolint:gosec // VerifyConnection checks the chain against the pinned CA.
			VerifyConnection:   e.verify,
		}),
		// A whole fleet reconnecting at once keeps a master busy for many seconds.
		nats.Timeout(30 * time.Second),
		nats.PingInterval(10 * time.Second),
		nats.MaxPingsOutstanding(maxPingsBehind),
	}, opts...)...)
	if err != nil {
		_ = stream.Close()
		return nil, fmt.Errorf("%s: %w", address, err)
	}
	// While its certificates were checked, the server had not yet proved that it has their key.
	if state, err := nc.TLSConnectionState(); err == nil && e.Learn != nil {
		cas, _ := SignersOf(state) // They were checked then.
		e.Learn(cas)
	}
	watched.closeWhenSilent(2 * nc.Opts.PingInterval)
	if tunnel == nil { // A URL may lead to another master each time.
		e.Masters.found(address, nc.ConnectedServerName())
	}
	e.Masters.learn(nc)
	return nc, nil
}

// maxPingsBehind is how many pings may go unanswered while other bytes arrive. On a slow link a pong can be far behind.
const maxPingsBehind = 30

// A watchedConn fails once nothing at all has arrived for a while. Pings keep a healthy connection from that.
type watchedConn struct {
	net.Conn
	silence atomic.Int64 // A duration, or zero during the handshake.
}

func (c *watchedConn) closeWhenSilent(silence time.Duration) {
	c.silence.Store(int64(silence))
	c.extend() // A read is already under way.
}

func (c *watchedConn) extend() {
	if silence := time.Duration(c.silence.Load()); silence > 0 {
		_ = c.SetReadDeadline(time.Now().Add(silence)) // If the connection is closed, the read says so.
	}
}

func (c *watchedConn) Read(p []byte) (int, error) {
	c.extend()
	return c.Conn.Read(p)
}

// AddressOf returns the one of its [Masters] at which an [Endpoint] has made a connection.
func AddressOf(nc *nats.Conn) string {
	d, _ := nc.Opts.CustomDialer.(dialled)
	return d.address
}

type dialled struct {
	conn    net.Conn
	address string
}

func (d dialled) Dial(_, _ string) (net.Conn, error) { return d.conn, nil }
