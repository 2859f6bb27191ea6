package minion

import (
	"context"
	"sync"
	"time"

	"github.com/brine/brine/batch/compat"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/minion/internal/functions"
	"github.com/brine/brine/minion/internal/process"
)

const repeatTime = 5 * time.Second

// greeter tracks the newest hello, which is repeated until the master acknowledges it.
type greeter struct {
	mu           sync.Mutex
	number       int64
	connected    time.Duration
	acknowledged chan struct{} // Closed by the acknowledgement, or by a newer hello.
	stored       chan struct{} // Closed only by the acknowledgement. Hellos that replace one another share it.
}

// greet tells the master the grains as they are now, until it has stored them, a newer hello takes over, or the
// context ends. The channel is closed once the master has stored these grains or newer ones.
func (a *agent) greet(ctx context.Context, newConnection bool) <-chan struct{} {
	g := &a.hello
	g.mu.Lock()
	defer g.mu.Unlock()
	g.settle()
	g.number++
	if newConnection {
		g.connected = process.Clock()
	}
	acknowledged := make(chan struct{})
	g.acknowledged = acknowledged
	if g.stored == nil {
		g.stored = make(chan struct{})
	}
	grains, _ := bus.Encode(a.grains.All()) // They were encoded when they were set.
	hello := &bus.Hello{
		Number:      g.number,
		Connected:   g.connected,
		Release:     bus.Release(),
		Level:       compat.Level(),
		Grains:      grains,
		Boot:        functions.Settings{BootIDFile: a.cfg.BootIDFile}.ReadBootID(),
		ConfigFault: a.configFault(),
	}
	hello.CA, hello.OldCA = a.identity.storedCAs()
	a.tasks.Go(func() {
		// A whole fleet says hello at once, and must not keep a master too busy to answer.
		repeat(ctx, acknowledged, 30*time.Second, func() { a.report(bus.KindHello, bus.Report{Hello: hello}) })
	})
	return g.stored
}

func (g *greeter) acknowledge(number int64) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if number != g.number || g.stored == nil {
		return
	}
	g.settle()
	close(g.stored)
	g.stored = nil
}

func (g *greeter) settle() {
	if g.acknowledged != nil {
		close(g.acknowledged)
		g.acknowledged = nil
	}
}

// repeat calls send until the acknowledgement comes, and reports whether it came. The waits are long,
// because the master asks for what it misses, and a busy master needs no more load.
func repeat(ctx context.Context, acknowledged <-chan struct{}, longest time.Duration, send func()) bool {
	waits := doubling(repeatTime, longest, 0.4)
	for {
		send()
		select {
		case <-acknowledged:
			return true
		case <-ctx.Done():
			return false
		case <-time.After(waits.NextBackOff()):
		}
	}
}
