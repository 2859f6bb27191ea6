package orchestrator

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/core"
	"github.com/brine/brine/orchestrator/internal/monitor"
	"github.com/brine/brine/orchestrator/internal/web"
	"github.com/brine/brine/orchestrator/internal/web/dashboard"
	"github.com/brine/brine/orchestrator/internal/web/httpauth"
	"github.com/brine/brine/orchestrator/internal/web/saltapi"
)

const lookTimeout = 5 * time.Second // Well within a scrape's usual 10 s.

// serveHTTP serves the master's HTTP address, if it has one, until stop is called.
func (m *master) serveHTTP(ctx context.Context) (stop func(), err error) {
	if m.cfg.HTTP == "" {
		return func() {}, nil
	}
	opts := web.Options{Public: m.publicRoutes(), Private: http.HandlerFunc(m.servePrivate), Log: m.log}
	if m.cfg.HTTPCert != "" {
		if opts.Certificate, err = web.LoadCertificate(m.cfg.HTTPCert, m.cfg.HTTPKey, m.log); err != nil {
			return nil, fmt.Errorf("%w: %w", ErrConfig, err)
		}
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", m.cfg.HTTP)
	if err != nil {
		return nil, fmt.Errorf("%w; choose another address with --http", err)
	}
	var host string
	opts.Plain, host, m.url = m.cfg.httpFace(listener.Addr().(*net.TCPAddr))
	if opts.Certificate == nil {
		opts.Certificate = m.secret.Certificates(append(m.cfg.certificateHosts(), host))
	}
	m.log.Info().Stringer("address", listener.Addr()).Str("url", m.url).Msg("serving HTTP")
	return web.Serve(listener, opts), nil
}

// httpFace returns whether the port that is bound may do without TLS, and the host and the URL by which users reach it.
func (c *Config) httpFace(bound *net.TCPAddr) (plain bool, host, link string) {
	plain = bound.IP.IsLoopback() && c.HTTPCert == ""
	if given, err := url.Parse(c.HTTPURL); err == nil && c.HTTPURL != "" {
		return plain, given.Hostname(), strings.TrimSuffix(c.HTTPURL, "/")
	}
	if host, _, _ = net.SplitHostPort(c.HTTP); bound.IP.IsUnspecified() {
		name, _ := os.Hostname()
		host, _, _ = net.SplitHostPort(cmp.Or(c.Advertise...))
		host = cmp.Or(host, name, "localhost")
	}
	face := url.URL{Scheme: "https", Host: net.JoinHostPort(host, strconv.Itoa(bound.Port))}
	if plain {
		face.Scheme = "http"
	}
	return plain, host, face.String()
}

func (m *master) publicRoutes() *http.ServeMux {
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
	return routes
}

// openDoor serves users through the broker that has just started.
func (m *master) openDoor(fleet *nats.Conn) {
	if m.cfg.HTTP == "" {
		return
	}
	own := m.cfg.addresses()[:1]
	d := httpauth.New(httpauth.Options{
		Conn: fleet, Standing: m.lastStanding, URL: m.url, Log: m.log,
		Profile: func(user bus.User) bus.Profile { return m.secret.DeputyProfile(own, user) },
	})
	routes := http.NewServeMux()
	saltapi.Routes(routes, d)
	dashboard.Routes(routes, d, m.secret.Fingerprint())
	m.privateRoutes.Store(routes)
}

func (m *master) servePrivate(w http.ResponseWriter, r *http.Request) {
	if routes := m.privateRoutes.Load(); routes != nil {
		routes.ServeHTTP(w, r)
	} else {
		http.Error(w, m.lastStanding().Reason, http.StatusServiceUnavailable)
	}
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
	if t.Peek(ctx, func(now time.Time, st *core.Core) error {
		f = monitor.Figures{Queue: st.Board.QueueState(), Providers: st.Board.Providers(now), Minions: len(st.Fleet.Members()), KeysPending: st.Fleet.Pending()}
		f.SlotsTaken, f.Slots = st.Board.Slots()
		census = st.Fleet.Census()
		return nil
	}) == nil {
		f.MinionsUp, view.Figures = len(census()), &f
	}
	return view
}
