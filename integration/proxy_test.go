package integration

import (
	"net"
	"slices"
	"sync"
	"testing"
	"time"
)

// A proxy is a link to a master, which a test can cut, stall or slow down. All its connections share it.
type proxy struct {
	address string
	flowing sync.RWMutex // Held to stall all traffic.
	// toMaster and fromMaster are its two directions.
	toMaster, fromMaster wire

	mu          sync.Mutex
	severed     bool
	connections []net.Conn
}

// A wire carries bytes one after another at its rate, and then delays them.
type wire struct {
	mu            sync.Mutex
	bitsPerSecond float64 // Zero for no limit.
	delay         time.Duration
	freeAt        time.Time
	carried       int
}

func (f *fleet) newProxy() *proxy { return newProxyTo(f.t, f.address) }

func newProxyTo(t testing.TB, address string) *proxy {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	p := &proxy{address: listener.Addr().String()}
	t.Cleanup(func() {
		_ = listener.Close()
		p.cut(true)
	})
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			p.mu.Lock()
			if far, err := net.Dial("tcp", address); err == nil {
				p.connections = append(p.connections, near, far)
				go p.forward(near, far, &p.fromMaster)
				go p.forward(far, near, &p.toMaster)
			} else {
				_ = near.Close()
			}
			p.closeIfSevered()
			p.mu.Unlock()
		}
	}()
	return p
}

// slow sets the rate of each direction, or with zero lifts the limit, and the time of a round trip.
func (p *proxy) slow(bitsPerSecond float64, roundTrip time.Duration) {
	p.toMaster.set(bitsPerSecond, roundTrip/2)
	p.fromMaster.set(bitsPerSecond, roundTrip/2)
}

func (w *wire) set(bitsPerSecond float64, delay time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.bitsPerSecond = bitsPerSecond
	w.delay = delay
}

// carry returns when some bytes that are sent now will have left, and when they will have arrived.
func (w *wire) carry(size int) (left, arrived time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.carried += size
	if now := time.Now(); w.freeAt.Before(now) || w.bitsPerSecond == 0 {
		w.freeAt = now
	}
	if w.bitsPerSecond > 0 {
		w.freeAt = w.freeAt.Add(time.Duration(float64(size) * 8 / w.bitsPerSecond * float64(time.Second)))
	}
	return w.freeAt, w.freeAt.Add(w.delay)
}

func (w *wire) bytes() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.carried
}

func (p *proxy) forward(to, from net.Conn, w *wire) {
	type packet struct {
		data    []byte
		arrived time.Time
	}
	underWay := make(chan packet, 1024)
	go func() {
		defer close(underWay)
		buffer := make([]byte, 16<<10)
		for {
			n, err := from.Read(buffer)
			if err != nil {
				return
			}
			left, arrived := w.carry(n)
			underWay <- packet{slices.Clone(buffer[:n]), arrived}
			time.Sleep(time.Until(left) - 20*time.Millisecond) // Like a router, it buffers only a little.
		}
	}()
	for packet := range underWay {
		time.Sleep(time.Until(packet.arrived))
		p.flowing.RLock()
		_, _ = to.Write(packet.data) // If the far end has gone, the other direction closes this one.
		p.flowing.RUnlock()
	}
	_ = to.Close()
}

// cut closes every connection, and loses what was stalled in it, until it is called with false.
func (p *proxy) cut(severed bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.severed = severed
	p.closeIfSevered()
}

func (p *proxy) closeIfSevered() {
	if p.severed {
		for _, connection := range p.connections {
			_ = connection.Close()
		}
		p.connections = nil
	}
}
