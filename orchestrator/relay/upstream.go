package relay

import (
	"context"
	"fmt"
	"maps"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/uplink"
)

// slowWrite is how long a write upwards may take, on a link that carries a whole site.
const slowWrite = 2 * time.Minute

// An upstream is one connection to a master.
type upstream struct {
	*nats.Conn
	link uplink.Link
	down *nats.Subscription
	// firstKeys are all of the site's when the connection was made.
	firstKeys map[string]string
	sending   sync.Mutex // Keeps the parts of a message together.
}

func dialUpstream(ctx context.Context, s *site) (*upstream, error) {
	nc, err := s.endpoint.Dial(ctx,
		nats.NoReconnect(),
		nats.PingInterval(uplink.Silence/2), // The connection ends after twice this in silence.
		nats.FlusherTimeout(slowWrite),
		nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}), // A read says so too.
	)
	if err != nil {
		return nil, err
	}
	up := &upstream{Conn: nc, firstKeys: map[string]string{}}
	if err := up.open(ctx, s.name); err != nil {
		nc.Close()
		return nil, fmt.Errorf("%s has not sent the site's keys: %w", bus.AddressOf(nc), err)
	}
	return up, nil
}

func (up *upstream) open(ctx context.Context, site string) error {
	connection, err := up.GetClientID()
	if err != nil {
		return err
	}
	up.link = uplink.NewLink(up.ConnectedServerId(), site, connection)
	up.down, err = up.SubscribeSync(up.link.Down(">"))
	if err != nil {
		return err
	}
	asking, stopAsking := context.WithCancel(ctx)
	defer stopAsking()
	go up.askToOpen(asking)
	for {
		soon, cancel := context.WithTimeout(ctx, uplink.Silence)
		subject, data, err := up.next(soon)
		cancel()
		var keys uplink.Keys
		if err == nil && subject != uplink.KeysTopic { // It is the answer to an earlier link's enrolment.
			continue
		}
		if err == nil {
			err = bus.Decode(data, &keys)
		}
		maps.Copy(up.firstKeys, keys.ByID)
		if err != nil || !keys.More {
			return err
		}
	}
}

// askToOpen repeats itself, as the gateway starts to listen a moment after the connection is made.
func (up *upstream) askToOpen(ctx context.Context) {
	for pause := 20 * time.Millisecond; up.Publish(up.link.Up(uplink.OpenTopic), nil) == nil; pause *= 2 {
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return
		}
	}
}

// send fails only with the connection.
func (up *upstream) send(msg *nats.Msg) error {
	up.sending.Lock()
	defer up.sending.Unlock()
	for len(msg.Data) > uplink.MaxPart {
		if err := up.Publish(up.link.Up(uplink.PartTopic), msg.Data[:uplink.MaxPart]); err != nil {
			return err
		}
		msg.Data = msg.Data[uplink.MaxPart:]
	}
	msg.Subject = up.link.Up(msg.Subject)
	return up.PublishMsg(msg)
}

// next returns what the master sends.
func (up *upstream) next(ctx context.Context) (subject string, data []byte, err error) {
	msg, err := up.down.NextMsgWithContext(ctx)
	if err != nil {
		return "", nil, err
	}
	return strings.TrimPrefix(msg.Subject, up.link.Down("")), msg.Data, nil
}
