package relay

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/broker"
	"github.com/brine/brine/orchestrator/internal/relaycache"
	"github.com/brine/brine/orchestrator/internal/uplink"
	"github.com/brine/brine/orchestrator/internal/wire"
)

const (
	// ownShare keeps a relay below what its master takes. So a minion that floods fills only its own share of a tap.
	ownShare = 0.9
	// enrolRate bounds what strangers can send upwards.
	enrolRate    = 1000
	maxEnrolment = 4 << 10
)

// upwardKinds are all that minions send, but for their requests of files.
var upwardKinds = []bus.Kind{
	bus.KindHello, bus.KindPing, bus.KindProbe, bus.KindReturn, bus.KindChunk, bus.KindOutput, bus.KindMinionEvent,
}

// local is the relay's side towards its minions. It outlives a short loss of the master.
// What a minion sends meanwhile is lost, as on any connection that breaks.
type local struct {
	broker   *broker.Broker
	cache    *relaycache.Cache
	link     *bus.Link
	limiter  *rate.Limiter
	presence presence
	up       atomic.Pointer[upstream] // The latest.

	stop  context.CancelFunc
	tasks sync.WaitGroup
}

func newLocal(ctx context.Context, b *broker.Broker, cache *relaycache.Cache) (_ *local, err error) {
	l := &local{broker: b, cache: cache, limiter: uplink.NewLimiter(ownShare)}
	l.presence = presence{subjects: map[string][]string{}, isThere: b.HasSubscriber, tell: l.tellPresence}
	l.link = bus.NewLink(l.dial, bus.Forever())
	ctx, l.stop = context.WithCancel(ctx)
	channel := bus.NewChannel(l.link, bus.AllReports)
	for _, route := range []bus.Route{{Kinds: upwardKinds}, {Kinds: []bus.Kind{bus.KindFile}}} {
		tap, err := channel.Take(ctx, route)
		if err != nil {
			l.close()
			return nil, err
		}
		l.tasks.Go(func() { l.passReports(ctx, tap) })
	}
	l.tasks.Go(func() { l.presence.watch(ctx) })
	return l, nil
}

func (l *local) close() {
	l.stop()
	l.tasks.Wait()
	l.link.Close()
}

// dial connects to the relay's own broker, and passes enrolments on from there.
func (l *local) dial(ctx context.Context, opts ...nats.Option) (*nats.Conn, error) {
	nc, err := l.broker.DialFleet(ctx, opts...)
	if err != nil {
		return nil, err
	}
	strangers := rate.NewLimiter(enrolRate, enrolRate)
	_, err = nc.Subscribe(bus.AllEnrolments, func(msg *nats.Msg) {
		if len(msg.Data) <= maxEnrolment && strangers.Allow() {
			l.send(&nats.Msg{Subject: msg.Subject, Data: msg.Data})
		}
	})
	return nc, err
}

// send waits for the link's budget, and for the link itself.
func (l *local) send(msg *nats.Msg) {
	time.Sleep(l.limiter.ReserveN(time.Now(), uplink.Cost(msg.Data)).Delay())
	if up := l.up.Load(); up != nil {
		_ = up.send(msg) // Whatever matters is repeated.
	}
}

func (l *local) tellPresence(p uplink.Presence) {
	time.Sleep(l.limiter.ReserveN(time.Now(), p.Cost()).Delay())
	l.send(&nats.Msg{Subject: uplink.PresenceTopic, Data: wire.Encode(p)})
}

// Report implements [relaycache.Peers].
func (l *local) Report(m bus.Message) {
	report := &nats.Msg{Subject: bus.ReportSubject(m.Minion, m.Kind), Data: m.Data}
	if m.JID != "" {
		report.Header = nats.Header{bus.JobHeader: {m.JID}}
	}
	l.send(report)
}

// Order implements [relaycache.Peers].
func (l *local) Order(subject string, data []byte) {
	_ = l.link.Current().Publish(subject, data) // Whatever matters is repeated.
}

func (l *local) passReports(ctx context.Context, tap *bus.Tap) {
	defer tap.Release()
	for {
		m, err := tap.Next(ctx)
		if err != nil || ctx.Err() != nil {
			return
		}
		var report bus.Report
		if (m.Kind == bus.KindHello || m.Kind == bus.KindMinionEvent) && bus.Decode(m.Data, &report) == nil {
			l.presence.note(m.Minion, report.Agent)
		}
		if m.Kind != bus.KindResync && !l.cache.TakeReport(l, m) {
			l.Report(m)
		}
	}
}

// carry serves one connection to a master, and returns why that has ended.
func (l *local) carry(ctx context.Context, up *upstream, hello func() bus.Relay) error {
	defer up.Close()
	l.broker.SetKeys(up.firstKeys, true)
	l.up.Store(up)
	tasks, ctx := errgroup.WithContext(ctx)
	defer context.AfterFunc(ctx, up.Close)()
	tasks.Go(func() error { return l.passOrders(ctx, up) })
	tasks.Go(func() error {
		l.presence.repeatAll() // Before the hello, after which the leader calls the roll.
		for tick := time.Tick(uplink.Heartbeat); ; {
			l.send(&nats.Msg{Subject: uplink.HelloTopic, Data: wire.Encode(hello())})
			select {
			case <-tick:
			case <-ctx.Done():
				return nil
			}
		}
	})
	return tasks.Wait()
}

func (l *local) passOrders(ctx context.Context, up *upstream) error {
	for {
		subject, data, err := up.next(ctx)
		if err != nil {
			return cmp.Or(up.LastError(), err)
		}
		if subject != uplink.KeysTopic {
			if !l.cache.TakeOrder(subject, data) {
				l.Order(subject, data)
			}
			continue
		}
		var keys uplink.Keys
		if err := bus.Decode(data, &keys); err != nil {
			return err
		}
		l.broker.SetKeys(keys.ByID, false)
		ids := slices.Collect(maps.Keys(keys.ByID))
		l.cache.Forget(ids)
		l.presence.repeat(ids) // The master has forgotten them.
	}
}
