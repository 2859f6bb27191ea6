package bus

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"testing"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A bench is a server, and a channel of reports on it.
type bench struct {
	*testing.T
	server  *server.Server
	port    int
	link    *Link
	channel *Channel
}

func newBench(t *testing.T, retry backoff.BackOff) *bench {
	b := &bench{T: t, port: server.RANDOM_PORT}
	b.startServer()
	url := b.server.ClientURL()
	dial := func(_ context.Context, opts ...nats.Option) (*nats.Conn, error) { return nats.Connect(url, opts...) }
	b.link = NewLink(dial, retry)
	b.channel = NewChannel(b.link, AllReports)
	t.Cleanup(b.link.Close)
	return b
}

func (b *bench) must(err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

func (b *bench) startServer() {
	s, err := server.NewServer(&server.Options{Host: "127.0.0.1", Port: b.port, NoSigs: true})
	b.must(err)
	s.Start()
	if !s.ReadyForConnections(time.Minute) {
		b.Fatal("the server did not start")
	}
	b.Cleanup(s.Shutdown)
	b.server = s
	b.port = s.Addr().(*net.TCPAddr).Port
}

func jid(n int) string { return fmt.Sprintf("%020d", n) }

func (b *bench) take(route Route) *Tap {
	if route.Kinds == nil {
		route.Kinds = []Kind{KindReturn}
	}
	tap, err := b.channel.Take(b.Context(), route)
	b.must(err)
	b.Cleanup(tap.Release)
	return tap
}

func (b *bench) send(minion string, kind Kind, job int, data string) {
	b.must(b.link.Current().PublishMsg(&nats.Msg{
		Subject: ReportSubject(minion, kind),
		Header:  nats.Header{JobHeader: {jid(job)}},
		Data:    []byte(data),
	}))
}

func (b *bench) next(tap *Tap) Message {
	b.Helper()
	ctx, cancel := context.WithTimeout(b.Context(), time.Minute)
	defer cancel()
	m, err := tap.Next(ctx)
	b.must(err)
	return m
}

func (b *bench) expect(tap *Tap, want string) {
	b.Helper()
	if m := b.next(tap); fmt.Sprintf("%s %s %.10s", m.Kind, m.Minion, m.Data) != want {
		b.Fatalf("got %s from %q: %.10s; want %s", m.Kind, m.Minion, m.Data, want)
	}
}

func (b *bench) subscriptions() int {
	b.must(b.link.Current().Flush())
	return b.server.GlobalAccount().Interest(ReportSubject("a", KindReturn))
}

func TestHundredUsersShareOneSubscriptionUntilTheLastReleases(t *testing.T) {
	b := newBench(t, Forever())
	var taps []*Tap
	for i := range 100 {
		taps = append(taps, b.take(Route{JID: jid(i)}))
	}
	for i, tap := range taps {
		if n := b.subscriptions(); n != 1 {
			t.Fatalf("with %d users there are %d subscriptions", len(taps)-i, n)
		}
		b.send("a.b", KindReturn, i, strconv.Itoa(i))
		b.expect(tap, "return a.b "+strconv.Itoa(i))
		tap.Release()
	}
	for deadline := time.Now().Add(time.Minute); b.subscriptions() > 0; {
		if time.Now().After(deadline) {
			t.Fatal("the subscription outlives its last user")
		}
	}
	again := b.take(Route{})
	b.send("a", KindReturn, 1, "again")
	b.expect(again, "return a again")
}

func TestMessagesAreRoutedByJobKindAndMinion(t *testing.T) {
	b := newBench(t, Forever())
	all := b.take(Route{})
	rest := b.take(Route{Unclaimed: true})
	pings := b.take(Route{Kinds: []Kind{KindPing}, JID: jid(1)})
	own := b.take(Route{JID: jid(1), Minion: "a"})
	b.send("a", KindReturn, 1, "first")
	b.send("b", KindReturn, 1, "second")
	b.send("a", KindPing, 2, "nobody's")
	b.send("a", KindPing, 1, "third")
	b.send("a", KindReturn, 1, "last")
	b.expect(all, "return a first")
	b.expect(rest, "return b second")
	b.expect(pings, "ping a third")
	b.expect(own, "return a first")
	b.expect(own, "return a last")
}

func TestSlowUserHoldsUpNobodyAndIsToldOfItsGap(t *testing.T) {
	b := newBench(t, Forever())
	slow, quick := b.take(Route{}), b.take(Route{})
	const size = 512 << 10
	data := "x" + string(make([]byte, size-1))
	for i := range 2 * maxQueued / size {
		b.send(fmt.Sprint("m", i), KindReturn, 1, data)
		b.next(quick)
	}
	for range maxQueued / size {
		b.next(slow)
	}
	b.expect(slow, "resync  ")
	b.send("a", KindReturn, 1, "after")
	b.expect(slow, "return a after")
}

func TestFloodFromOneMinionCrowdsOutNoOther(t *testing.T) {
	b := newBench(t, Forever())
	tap := b.take(Route{JID: jid(1)})
	fence := b.take(Route{JID: jid(2)})
	for range 2 * maxQueued >> 19 {
		b.send("loud", KindReturn, 1, string(make([]byte, 512<<10)))
		b.send("a", KindReturn, 2, "")
		b.next(fence)
	}
	b.send("quiet", KindReturn, 1, "heard")
	b.next(tap)
	b.expect(tap, "return quiet heard")
}

func TestUsersResyncAfterAReconnect(t *testing.T) {
	b := newBench(t, Forever())
	tap := b.take(Route{JID: jid(1)})
	b.server.Shutdown()
	b.startServer()
	b.expect(tap, "resync  ")
	b.send("a", KindReturn, 1, "back")
	b.expect(tap, "return a back")
}

func TestUsersAreToldWhenTheLinkGivesUp(t *testing.T) {
	b := newBench(t, backoff.WithMaxRetries(new(backoff.ZeroBackOff), 2))
	tap := b.take(Route{})
	b.server.Shutdown()
	if _, err := tap.Next(t.Context()); !errors.Is(err, nats.ErrNoServers) {
		t.Fatalf("got %v", err)
	}
	b.startServer()
	b.take(Route{})
}

func TestDaemonsRetryForEverAtMostFiveSecondsApart(t *testing.T) {
	pauses := Forever()
	for range 10_000 {
		if pause := pauses.NextBackOff(); pause <= 0 || pause > 5*time.Second {
			t.Fatalf("a pause of %s", pause)
		}
	}
}

func TestOneSiteCannotOverflowATap(t *testing.T) {
	tap := newTap(nil, Route{})
	large := make([]byte, 1<<20)
	for i := range 100 {
		tap.put(Message{Kind: KindPing, Minion: fmt.Sprint("east-", i), site: "east", Data: large})
	}
	tap.put(Message{Kind: KindPing, Minion: "west-1", site: "west"})
	var last Message
	for m, ok, _ := tap.pop(); ok; m, ok, _ = tap.pop() {
		last = m
	}
	if last.Minion != "west-1" || len(tap.bySite) > 0 {
		t.Errorf("the last message is a %s from %q, and %v is still charged", last.Kind, last.Minion, tap.bySite)
	}
}
