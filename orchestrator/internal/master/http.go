package master

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/broker"
	"github.com/brine/brine/orchestrator/internal/core"
	"github.com/brine/brine/orchestrator/internal/core/fleet"
	"github.com/brine/brine/orchestrator/internal/monitor"
	"github.com/brine/brine/orchestrator/internal/web"
	"github.com/brine/brine/orchestrator/internal/web/dashboard"
	"github.com/brine/brine/orchestrator/internal/web/hooks"
	"github.com/brine/brine/orchestrator/internal/web/httpauth"
	"github.com/brine/brine/orchestrator/internal/web/saltapi"
	"github.com/brine/brine/orchestrator/internal/web/signon"
	"github.com/brine/brine/orchestrator/internal/web/tunnels"
)

// viewTime is well within a scrape's usual 10 s.
const viewTime = 5 * time.Second

// serveHTTP serves the master's HTTP address, if it has one, until stop is called.
func (m *master) serveHTTP(ctx context.Context) (stop func(), err error) {
	if m.HTTP.Listen == "" {
		return func() {}, nil
	}
	opts := web.Options{
		Public: m.publicRoutes(), Private: http.HandlerFunc(m.servePrivate), Proxies: m.HTTP.Proxies, Log: m.Log,
	}
	if m.HTTP.CertFile != "" {
		opts.Certificate, err = web.LoadCertificate(m.HTTP.CertFile, m.HTTP.KeyFile, m.Log)
		if err != nil {
			return nil, fmt.Errorf("%w: %w", ErrConfig, err)
		}
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", m.HTTP.Listen)
	if err != nil {
		return nil, fmt.Errorf("%w; choose another address with --http", err)
	}
	bound := listener.Addr().(*net.TCPAddr)
	link := m.httpURL(bound)
	m.url = link.String()
	opts.Plain = m.HTTP.allowsPlain(bound)
	if opts.Certificate == nil {
		opts.Certificate = broker.Certificates(m.secret.Load, append(m.certificateHosts(), link.Hostname()))
	}
	m.Log.Info().Stringer("address", bound).Str("url", m.url).Msg("serving HTTP")
	return web.Serve(listener, opts), nil
}

// allowsPlain reports whether the port that is bound may do without TLS.
func (h HTTP) allowsPlain(bound *net.TCPAddr) bool { return bound.IP.IsLoopback() && h.CertFile == "" }

// httpURL returns the URL by which users reach the port that is bound.
func (o *Options) httpURL(bound *net.TCPAddr) *url.URL {
	if given, err := url.Parse(strings.TrimSuffix(o.HTTP.URL, "/")); err == nil && o.HTTP.URL != "" {
		return given
	}
	host, _, _ := net.SplitHostPort(o.HTTP.Listen)
	if bound.IP.IsUnspecified() {
		advertised, _, _ := net.SplitHostPort(cmp.Or(o.Advertise...))
		name, _ := os.Hostname()
		host = cmp.Or(advertised, name, "localhost")
	}
	link := &url.URL{Scheme: "https", Host: net.JoinHostPort(host, strconv.Itoa(bound.Port))}
	if o.HTTP.allowsPlain(bound) {
		link.Scheme = "http"
	}
	return link
}

func (m *master) publicRoutes() *http.ServeMux {
	routes := http.NewServeMux()
	routes.Handle("GET /metrics", m.monitor.Handler())
	routes.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	routes.HandleFunc("GET /readyz", m.serveReadiness)
	routes.Handle("GET "+bus.RouteTunnel, tunnels.New(m.serveTunnel))
	return routes
}

func (m *master) serveTunnel(conn net.Conn, from string, admitted func()) error {
	b := m.lastBroker.Load()
	if b == nil {
		return errors.New("the master is starting")
	}
	return b.Tunnel(conn, from, admitted)
}

// serveReadiness says in its first line whether this master is ready, and then has a line for each master.
func (m *master) serveReadiness(w http.ResponseWriter, _ *http.Request) {
	standing := m.standing()
	isBehind := func(other bus.Master) bool { return other.Name == m.Name && other.CatchingUp }
	switch {
	case standing.Leader == "":
		http.Error(w, standing.Reason, http.StatusServiceUnavailable)
	case slices.ContainsFunc(standing.Masters, isBehind):
		http.Error(w, m.Name+" is catching up", http.StatusServiceUnavailable)
	default:
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		fmt.Fprintln(w, standing.Leader, "leads")
	}
	if m.alone() {
		return
	}
	for _, other := range standing.Masters {
		fmt.Fprintf(w, "%s: %s, release %s", other.Name, other.State(), cmp.Or(other.Release, "unknown"))
		if len(other.ConfigDiffers) > 0 {
			fmt.Fprint(w, ", differs from the leader in ", strings.Join(other.ConfigDiffers, ", "))
		}
		fmt.Fprintln(w)
	}
}

// routeUsers serves the dashboard, salt-api, webhooks and sign-on through the broker that has just started.
func (m *master) routeUsers(fleet *nats.Conn) {
	if m.HTTP.Listen == "" {
		return
	}
	nearest := m.addresses()[:1]
	auth := httpauth.New(httpauth.Options{
		Conn:     fleet,
		Standing: m.standing,
		URL:      m.url,
		Log:      m.Log,
		Profile:  func(user bus.User) bus.Profile { return m.secret.Load().DeputyProfile(nearest, user) },
	})
	routes := http.NewServeMux()
	saltapi.Routes(routes, auth)
	hooks.Routes(routes, auth)
	signOn := signon.New(signon.Options{Provider: m.HTTP.Provider, Auth: auth, URL: m.url, Profile: m.remoteProfile})
	signOn.Routes(routes)
	dashboard.Routes(routes, auth, signOn, m.secret.Load().FleetID())
	m.privateRoutes.Store(routes)
}

// remoteProfile returns the masters as another machine finds them. That has reached this one by the host in its URL.
func (m *master) remoteProfile() bus.Profile {
	addresses := m.allAddresses()
	link, _ := url.Parse(m.url) // It was made from one.
	if len(m.Advertise) == 0 {
		_, port, _ := net.SplitHostPort(m.Listen)
		addresses = append([]string{net.JoinHostPort(link.Hostname(), port)}, addresses...)
	}
	if !IsLoopback(link.Hostname()) {
		addresses = slices.DeleteFunc(addresses, func(address string) bool {
			host, _, _ := net.SplitHostPort(address)
			return IsLoopback(host)
		})
	}
	return bus.Profile{Masters: distinct(addresses), CA: m.secret.Load().CAs().PEM()}
}

// IsLoopback reports whether a host is the machine that names it.
func IsLoopback(host string) bool { return host == "localhost" || net.ParseIP(host).IsLoopback() }

func (m *master) servePrivate(w http.ResponseWriter, r *http.Request) {
	routes := m.privateRoutes.Load()
	if routes == nil {
		http.Error(w, m.standing().Reason, http.StatusServiceUnavailable)
		return
	}
	routes.ServeHTTP(w, r)
}

// view returns what a scrape shows. A leader whose loop does not answer does not count as the leader.
func (m *master) view() monitor.View {
	view := monitor.View{Standing: m.standing()}
	loop := m.loop.Load()
	if loop == nil {
		return view
	}
	ctx, cancel := context.WithTimeout(context.Background(), viewTime)
	defer cancel()
	var census fleet.Census
	var figures monitor.Figures
	err := (*loop).Peek(ctx, func(now time.Time, c *core.Core) error {
		figures.Queue = c.Queue.State()
		figures.Providers = c.Loans.Providers(now)
		figures.Minions = len(c.Fleet.Members())
		figures.KeysPending = c.Fleet.Pending()
		figures.SlotsTaken, figures.Slots = c.Batches.Slots()
		figures.CleanupsPending = c.Cleanups.Count()
		figures.MinionsHeld = c.Holds.Count()
		figures.Freezes = len(c.Holds.Freezes())
		figures.Schedules = c.Schedules.Figures(now)
		figures.Sites = c.Fleet.Sites(now)
		figures.Triggers = c.Triggers.List()
		figures.Notifiers = c.Outbox.List()
		census = c.Fleet.Census()
		return nil
	})
	if err == nil {
		figures.MinionsUp = len(census())
		view.Figures = &figures
	}
	return view
}
