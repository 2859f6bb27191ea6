// Package tunnels takes minions' and users' connections as WebSockets, for networks that let out only HTTP.
//
// That may invite the internet. So each address has a budget for tunnels that never prove to be anybody's.
package tunnels

import (
	"errors"
	"net"
	"net/http"
	"net/netip"
	"sync"
	"time"

	"github.com/coder/websocket"
	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/time/rate"

	"github.com/brine/brine/orchestrator/internal/web"
)

const (
	// These two bound the tunnels that are open and not admitted yet.
	maxStrangers          = 4096
	maxStrangersByAddress = 256
	// strangerTime is how long each may stay so.
	strangerTime = time.Minute
	// These two bound those that end so, such as a minion's first, in which it enrols.
	failureRate  = 20
	failureBurst = 500

	maxAddresses = 10_000
)

// Serve carries a tunnel until it ends, and calls admitted once its client has proved itself.
type Serve func(conn net.Conn, from string, admitted func()) error

// A Handler is safe for concurrent use.
type Handler struct {
	serve Serve

	mu        sync.Mutex
	strangers map[netip.Prefix]int
	total     int
	failures  *lru.Cache[netip.Prefix, *rate.Limiter]
}

// New returns a Handler.
func New(serve Serve) *Handler {
	failures, _ := lru.New[netip.Prefix, *rate.Limiter](maxAddresses) // The size is positive.
	return &Handler{serve: serve, strangers: map[netip.Prefix]int{}, failures: failures}
}

func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	network := web.NetworkOf(r.RemoteAddr)
	if err := h.arrive(network); err != nil {
		w.Header().Set("Retry-After", "1")
		http.Error(w, err.Error(), http.StatusTooManyRequests)
		return
	}
	var once sync.Once
	defer once.Do(func() { h.leave(network, false) })
	socket, err := websocket.Accept(w, r, nil)
	if err != nil { // It has answered.
		return
	}
	defer func() { _ = socket.CloseNow() }()
	conn := websocket.NetConn(r.Context(), socket, websocket.MessageBinary)
	timeUp := time.AfterFunc(strangerTime, func() { _ = socket.CloseNow() })
	defer timeUp.Stop()
	admitted := func() {
		timeUp.Stop()
		once.Do(func() { h.leave(network, true) })
	}
	_ = h.serve(conn, r.RemoteAddr, admitted) // The client knows that it has ended.
}

func (h *Handler) arrive(network netip.Prefix) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	failures, hasFailed := h.failures.Get(network)
	switch {
	case hasFailed && failures.Tokens() < 1:
		return errors.New("too many handshakes from this address have failed; look for minions that are refused")
	case h.strangers[network] >= maxStrangersByAddress:
		return errors.New("too many handshakes from this address are under way; wait a moment")
	case h.total >= maxStrangers:
		return errors.New("too many handshakes are under way; wait a moment")
	}
	h.strangers[network]++
	h.total++
	return nil
}

// leave is for a stranger that has been admitted, or has gone.
func (h *Handler) leave(network netip.Prefix, admitted bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.total--
	h.strangers[network]--
	if h.strangers[network] == 0 {
		delete(h.strangers, network)
	}
	if admitted {
		return
	}
	failures, hasFailed := h.failures.Get(network)
	if !hasFailed {
		failures = rate.NewLimiter(failureRate, failureBurst)
		h.failures.Add(network, failures)
	}
	failures.Reserve()
}
