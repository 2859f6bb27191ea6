package bus

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/nats-io/nats.go"
)

// A Dialer makes one attempt to connect, with the given options among its own.
type Dialer func(ctx context.Context, opts ...nats.Option) (*nats.Conn, error)

// Forever is how a daemon retries: without end, with jitter, at most 5 s apart.
func Forever() backoff.BackOff {
	return backoff.NewExponentialBackOff(
		backoff.WithInitialInterval(100*time.Millisecond),
		backoff.WithMaxInterval(3300*time.Millisecond), // Jitter adds up to half.
		backoff.WithMaxElapsedTime(0),
	)
}

// A Conn is one connection of a [Link].
type Conn struct {
	*nats.Conn
	// Lost is closed when the connection is.
	Lost <-chan struct{}
}

// A Link is a connection that is dialled again whenever it is needed and lost.
//
// The NATS client's own reconnection is not used. It would send what was
// published during the gap, however stale, and it gives up on some errors.
type Link struct {
	dial    Dialer
	retry   backoff.BackOff
	dialing chan struct{} // Held by the one caller that dials.

	mu     sync.Mutex
	conn   Conn
	since  time.Time
	closed bool
}

// NewLink returns a link that is not connected yet.
func NewLink(dial Dialer, retry backoff.BackOff) *Link {
	return &Link{dial: dial, retry: retry, dialing: make(chan struct{}, 1)}
}

// Current returns the connection as it is, without dialling. It may be nil or
// closed, and then publishing on it fails.
func (l *Link) Current() *nats.Conn {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.conn.Conn
}

// Conn returns a live connection, dialling until the link's retries give up.
func (l *Link) Conn(ctx context.Context) (Conn, error) {
	select {
	case l.dialing <- struct{}{}:
		defer func() { <-l.dialing }()
	case <-ctx.Done():
		return Conn{}, ctx.Err()
	}
	l.mu.Lock()
	conn := l.conn
	since := l.since
	l.mu.Unlock()
	if conn.Conn != nil && !conn.IsClosed() {
		return conn, nil
	}
	// A server that drops every connection at once must not be hammered.
	select {
	case <-time.After(time.Until(since.Add(100 * time.Millisecond))):
	case <-ctx.Done():
	}
	return backoff.RetryWithData(func() (Conn, error) { return l.connect(ctx) }, backoff.WithContext(l.retry, ctx))
}

func (l *Link) connect(ctx context.Context) (Conn, error) {
	nc, err := l.dial(ctx, nats.NoReconnect())
	if err != nil {
		return Conn{}, err
	}
	lost := make(chan struct{})
	markLost := sync.OnceFunc(func() { close(lost) })
	nc.SetClosedHandler(func(*nats.Conn) { markLost() })
	nc.SetErrorHandler(func(nc *nats.Conn, _ *nats.Subscription, err error) {
		// Messages were dropped. A lost connection is the one kind of gap that users handle.
		if errors.Is(err, nats.ErrSlowConsumer) {
			nc.Close()
		}
	})
	if nc.IsClosed() {
		markLost()
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		nc.Close()
		return Conn{}, backoff.Permanent(nats.ErrConnectionClosed)
	}
	l.conn = Conn{nc, lost}
	l.since = time.Now()
	return l.conn, nil
}

// Send publishes a message on the current connection. It never dials.
func (l *Link) Send(subject string, message any) error {
	return l.send(nats.Msg{Subject: subject}, message)
}

// Report sends a minion's report.
func (l *Link) Report(minion string, kind Kind, r *Report) error {
	msg := nats.Msg{Subject: ReportSubject(minion, kind)}
	if r.JID != "" {
		msg.Header = nats.Header{JobHeader: {r.JID}}
	}
	return l.send(msg, r)
}

func (l *Link) send(msg nats.Msg, message any) error {
	return encode(message, func(data []byte) error {
		msg.Data = data
		return l.Current().PublishMsg(&msg)
	})
}

// Close ends the link for good, after sending what was published.
func (l *Link) Close() {
	l.mu.Lock()
	l.closed = true
	l.mu.Unlock()
	l.Current().Close()
}
