package integration

import (
	"io"
	"net"
	"sync"
)

// A proxy is a minion's link to the master, which a test can cut.
type proxy struct {
	address string
	flowing sync.RWMutex // Held to stall all traffic.

	mu          sync.Mutex
	severed     bool
	connections []net.Conn
}

func (f *fleet) newProxy() *proxy {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(f.t, err)
	p := &proxy{address: listener.Addr().String()}
	f.t.Cleanup(func() {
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
			if far, err := net.Dial("tcp", f.address); err == nil {
				p.connections = append(p.connections, near, far)
				go p.forward(near, far)
				go p.forward(far, near)
			} else {
				_ = near.Close()
			}
			p.closeIfSevered()
			p.mu.Unlock()
		}
	}()
	return p
}

func (p *proxy) forward(to, from net.Conn) {
	_, _ = io.Copy(stalling{p, to}, from)
	_ = to.Close()
}

type stalling struct {
	*proxy
	to io.Writer
}

func (s stalling) Write(data []byte) (int, error) {
	s.flowing.RLock()
	defer s.flowing.RUnlock()
	return s.to.Write(data)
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
