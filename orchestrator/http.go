package orchestrator

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/monitor"
	"github.com/brine/brine/orchestrator/internal/state"
)

const (
	httpTimeout = 30 * time.Second
	lookTimeout = 5 * time.Second // Well within a scrape's usual 10 s.
)

// serveHTTP serves the master's HTTP address, if it has one, until stop is called.
func (m *master) serveHTTP(ctx context.Context) (stop func(), err error) {
	if m.cfg.HTTP == "" {
		return func() {}, nil
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", m.cfg.HTTP)
	if err != nil {
		return nil, fmt.Errorf("%w; choose another address with --http", err)
	}
	routes := http.NewServeMux()
	routes.Handle("GET /metrics", m.monitor.Handler())
	routes.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprintln(w, "ok") })
	routes.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if standing := m.lastStanding(); standing.Leader == "" {
			http.Error(w, standing.Reason, http.StatusServiceUnavailable)
		} else {
			_, _ = fmt.Fprintln(w, standing.Leader, "leads")
		}
	})
	server := &http.Server{Handler: routes, ReadTimeout: httpTimeout, WriteTimeout: httpTimeout, MaxHeaderBytes: 16 << 10}
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		_ = server.Serve(listener) // It outlasts errors that pass, and so ends only when it is closed.
	}()
	m.log.Info().Stringer("address", listener.Addr()).Msg("serving HTTP")
	return func() { _ = server.Close(); <-stopped }, nil
}

func (m *master) lastStanding() bus.Standing {
	if e := m.lastElection.Load(); e != nil {
		return e.Standing(time.Now())
	}
	return bus.Standing{Reason: "this master is starting"}
}

// look returns how things stand. A leader whose loop does not answer does not count as one.
func (m *master) look() monitor.View {
	view := monitor.View{Standing: m.lastStanding()}
	t := m.serving.Load()
	if t == nil {
		return view
	}
	ctx, cancel := context.WithTimeout(context.Background(), lookTimeout)
	defer cancel()
	var census func() map[string]bool
	var f monitor.Figures
	if t.Peek(ctx, func(now time.Time, st *state.State) error {
		f = monitor.Figures{Queue: st.Board.QueueState(), Providers: st.Board.Providers(now), Minions: len(st.Fleet.Members()), KeysPending: st.Fleet.Pending()}
		f.SlotsTaken, f.Slots = st.Board.Slots()
		census = st.Fleet.Census()
		return nil
	}) == nil {
		f.MinionsUp, view.Figures = len(census()), &f
	}
	return view
}
