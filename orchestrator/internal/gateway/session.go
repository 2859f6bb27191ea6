package gateway

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nkeys"
	"golang.org/x/time/rate"

	"github.com/brine/brine/batch/target"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/broker"
	"github.com/brine/brine/orchestrator/internal/uplink"
	"github.com/brine/brine/orchestrator/internal/wire"
)

const (
	// The relay's session ends if either of these overflows, since what is dropped may be a change of presence.
	maxBytesUp    = 64 << 20
	maxMessagesUp = 64 << 10
	// maxOrders is how many may wait to be sent down. Beyond it they are dropped, and the leader repeats them.
	maxOrders = 64 << 10
	// watchInterval is how soon a closed connection is noticed.
	watchInterval = 100 * time.Millisecond
)

// A session serves one connection of a relay.
type session struct {
	broker     *broker.Broker
	link       uplink.Link
	site       string
	connection uint64

	keys    *broker.KeyFeed
	limiter *rate.Limiter
	// fleet is in the account of minions, and sites has the subscriptions to their orders.
	fleet, sites *nats.Conn
	orders       chan *nats.Msg
	interests    map[string][]*nats.Subscription // By minion.
	unflushed    bool                            // The broker may not know of all those yet.
	isOpen       bool
	parts        []byte // Of the next message.
	lastHello    time.Time
}

// run returns why the session has ended.
func (s *session) run(ctx context.Context) (err error) {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	s.keys = s.broker.FollowSite(s.site)
	defer s.keys.Close()
	s.limiter = uplink.NewLimiter(1)
	s.interests = map[string][]*nats.Subscription{}
	s.orders = make(chan *nats.Msg, maxOrders)
	s.sites, err = s.broker.DialSites(ctx, nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}))
	if err != nil {
		return err
	}
	defer s.sites.Close()
	s.fleet, err = s.broker.DialFleet(ctx, nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) {
		stop(fmt.Errorf("it sends more than its share: %w", err))
	}))
	if err != nil {
		return err
	}
	defer s.fleet.Close()
	marker, err := s.fleet.SubscribeSync(s.link.Marker())
	if err != nil {
		return err
	}
	defer func() { // The marker goes before the minions, so that the leader takes them for cut off and not for down.
		_ = marker.Unsubscribe()
		_ = s.fleet.Flush()
	}()
	up, err := s.subscribe(ctx)
	if err != nil {
		return err
	}
	go s.passOrders(ctx)
	return s.loop(ctx, up)
}

// subscribe returns what the relay sends.
func (s *session) subscribe(ctx context.Context) (<-chan *nats.Msg, error) {
	_, answers := uplink.EnrolSubjects("*", s.site)
	_, err := s.fleet.Subscribe(answers, func(msg *nats.Msg) {
		_, answer := bus.EnrolSubjects(bus.Sender(msg.Subject))
		_ = s.fleet.Publish(s.link.Down(answer), msg.Data) // The minion asks again.
	})
	if err != nil {
		return nil, err
	}
	up := make(chan *nats.Msg, 16)
	all, err := s.fleet.Subscribe(s.link.Up(">"), func(msg *nats.Msg) {
		select {
		case up <- msg:
		case <-ctx.Done():
		}
	})
	if err != nil {
		return nil, err
	}
	return up, all.SetPendingLimits(maxMessagesUp, maxBytesUp)
}

func (s *session) passOrders(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case order := <-s.orders:
			if s.keys.Has(bus.Sender(order.Subject)) {
				_ = s.fleet.Publish(s.link.Down(order.Subject), order.Data) // The loop meets that error too.
			}
		}
	}
}

func (s *session) loop(ctx context.Context, up <-chan *nats.Msg) error {
	watch := time.NewTicker(watchInterval)
	defer watch.Stop()
	heartbeat := time.NewTicker(uplink.Heartbeat)
	defer heartbeat.Stop()
	heard := time.Now()
	var err error
	for err == nil {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case msg := <-up:
			heard = time.Now()
			err = s.take(ctx, msg)
		case <-s.keys.Changed():
			err = s.sendKeys()
		case <-heartbeat.C:
			err = s.sendKeys()
		case <-watch.C:
			if !s.broker.IsOpen(s.connection) {
				return errors.New("its connection has closed")
			}
			if time.Since(heard) > uplink.Silence && len(up) == 0 {
				return errors.New("it has fallen silent")
			}
		}
	}
	return err
}

// sendKeys sends at least one message, once the relay listens.
// A minion whose key has changed is gone, whatever the relay does.
func (s *session) sendKeys() error {
	if !s.isOpen {
		return nil
	}
	changes := s.keys.Take()
	part := uplink.Keys{ByID: map[string]string{}, More: true}
	for id, key := range changes {
		s.forget(id, func(string) bool { return true })
		part.ByID[id] = key
		if len(part.ByID) == uplink.MaxList {
			if err := s.fleet.Publish(s.link.Down(uplink.KeysTopic), wire.Encode(part)); err != nil {
				return err
			}
			clear(part.ByID)
		}
	}
	part.More = false
	return s.fleet.Publish(s.link.Down(uplink.KeysTopic), wire.Encode(part))
}

// take passes a message on, or drops it if it is not the site's to send. It never passes on a reply subject.
func (s *session) take(ctx context.Context, msg *nats.Msg) error {
	if err := s.limiter.WaitN(ctx, uplink.Cost(msg.Data)); err != nil {
		return context.Cause(ctx)
	}
	subject := strings.TrimPrefix(msg.Subject, s.link.Up(""))
	if len(s.parts)+len(msg.Data) > int(s.fleet.MaxPayload()) {
		return errors.New("it has sent too large a message")
	}
	if subject == uplink.PartTopic {
		s.parts = append(s.parts, msg.Data...)
		return nil
	}
	if s.parts != nil {
		msg.Data = slices.Concat(s.parts, msg.Data)
		s.parts = nil
	}
	switch tokens := strings.Split(subject, "."); {
	case subject == uplink.OpenTopic && !s.isOpen:
		s.isOpen = true
		return s.sendKeys()
	case !s.isOpen:
		return nil
	case subject == uplink.HelloTopic:
		return s.passHello(msg.Data)
	case subject == uplink.PresenceTopic:
		return s.notePresence(ctx, msg.Data)
	case len(tokens) == 3 && tokens[1] == "enrol" && nkeys.IsValidPublicUserKey(tokens[2]):
		ask, _ := uplink.EnrolSubjects(tokens[2], s.site)
		return s.fleet.Publish(ask, msg.Data)
	case len(tokens) == 4 && tokens[1] == "from" && isToken(tokens[3]) && s.keys.Has(bus.Unescape(tokens[2])):
		// No minion can publish with its site after the kind. By that the leader gives each site a share.
		subject = bus.ReportSubject(bus.Unescape(tokens[2]), bus.Kind(tokens[3])) + "." + bus.Escape(s.site)
		report := nats.Msg{Subject: subject, Data: msg.Data}
		if jid := msg.Header.Get(bus.JobHeader); bus.IsJID(jid) {
			report.Header = nats.Header{bus.JobHeader: {jid}}
		}
		if err := errors.Join(s.flush(), s.fleet.PublishMsg(&report)); !errors.Is(err, nats.ErrMaxPayload) {
			return err
		}
		return nil // One minion's fault must not end its site's session.
	default:
		return nil
	}
}

// isToken reports whether some text can stand in a subject, and is no wildcard.
func isToken(text string) bool {
	isWord := target.CheckID(text) == nil && !strings.Contains(text, ".")
	return text == "_" || isWord && len(text) <= uplink.MaxAgentName
}

// flush has a minion's subscriptions reach the leader before its reports, whose answers they are to take.
func (s *session) flush() error {
	if !s.unflushed {
		return nil
	}
	s.unflushed = false
	return s.sites.Flush()
}

func (s *session) passHello(data []byte) error {
	var hello uplink.Hello
	if err := bus.Decode(data, &hello.Relay); err != nil {
		return fmt.Errorf("its hello cannot be read: %w", err)
	}
	if time.Since(s.lastHello) < uplink.Heartbeat/2 { // Each may cost the leader a write.
		return nil
	}
	s.lastHello = time.Now()
	hello.Site = s.site
	hello.Link = s.link
	return errors.Join(s.flush(), s.fleet.Publish(uplink.HelloSubject, wire.Encode(hello)))
}

func (s *session) notePresence(ctx context.Context, data []byte) error {
	var p uplink.Presence
	if err := bus.Decode(data, &p); err != nil || len(p.Come)+len(p.Gone) > uplink.MaxList {
		return errors.New("its list of minions cannot be read")
	}
	if err := s.limiter.WaitN(ctx, p.Cost()); err != nil {
		return context.Cause(ctx)
	}
	for _, subject := range p.Gone {
		s.forget(bus.Sender(subject), func(other string) bool { return other == subject })
	}
	for _, subject := range p.Come {
		id := bus.Sender(subject)
		agent := subject[strings.LastIndex(subject, ".")+1:]
		isKnown := func(sub *nats.Subscription) bool { return sub.Subject == subject }
		if !s.keys.Has(id) || !isToken(agent) || subject != bus.OrderSubject(id, agent) ||
			len(s.interests[id]) == uplink.MaxInterests || slices.ContainsFunc(s.interests[id], isKnown) {
			continue
		}
		sub, err := s.sites.ChanSubscribe(subject, s.orders)
		if err != nil {
			return err
		}
		s.interests[id] = append(s.interests[id], sub)
		s.unflushed = true
	}
	return nil
}

func (s *session) forget(id string, matches func(subject string) bool) {
	s.interests[id] = slices.DeleteFunc(s.interests[id], func(sub *nats.Subscription) bool {
		if !matches(sub.Subject) {
			return false
		}
		_ = sub.Unsubscribe() // It fails only with the connection.
		return true
	})
	if len(s.interests[id]) == 0 {
		delete(s.interests, id)
	}
}
