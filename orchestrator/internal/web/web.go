// Package web is a master's HTTP port: its TLS, its limits, and the headers of every reply.
//
// What it serves is in the packages beneath it. [httpauth] says who is asking, and
// [saltapi] and [dashboard] then act as that user through the API, as the CLI does.
package web

import (
	"context"
	"crypto/tls"
	"fmt"
	stdlog "log"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/rs/zerolog"
)

const (
	maxBody     = 1 << 20
	headerTime  = 10 * time.Second
	requestTime = 30 * time.Second // A handler that takes longer moves its own deadline.
	idleTime    = time.Minute

	// No string can become markup or code, and nothing is loaded from elsewhere.
	policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
		"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; " +
		"require-trusted-types-for 'script'; trusted-types 'none'"
)

// Options are a port's settings.
type Options struct {
	// Public has the routes that need no TLS: those with no login, and tunnels, which bring their own.
	// Private takes the rest.
	Public  *http.ServeMux
	Private http.Handler
	// Plain lets Private be used without TLS.
	Plain       bool
	Proxies     Proxies
	Certificate func() (*tls.Certificate, error)
	Log         zerolog.Logger
}

type connKey struct{}

// Serve answers on a listener until stop is called.
func Serve(listener net.Listener, opts Options) (stop func()) {
	server := &http.Server{
		Handler:           opts.handler(),
		ReadHeaderTimeout: headerTime,
		ReadTimeout:       requestTime,
		WriteTimeout:      requestTime,
		IdleTimeout:       idleTime,
		MaxHeaderBytes:    16 << 10,
		ErrorLog:          stdlog.New(opts.Log, "", 0),
		ConnState: func(c net.Conn, state http.ConnState) {
			if state == http.StateHijacked { // Each WebSocket counts among the broker's connections.
				c.(*dualConn).Conn.(*countedConn).release()
			}
		},
		ConnContext: func(ctx context.Context, c net.Conn) context.Context {
			return context.WithValue(ctx, connKey{}, c)
		},
	}
	config := &tls.Config{
		MinVersion:     tls.VersionTLS12,
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return opts.Certificate() },
	}
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		limited := newLimitedListener(listener, opts.Proxies)
		_ = server.Serve(dualListener{limited, config}) // It ends only when it is closed.
	}()
	return func() {
		_ = server.Close()
		<-stopped
	}
}

func (o Options) handler() http.Handler {
	private := http.NewCrossOriginProtection().Handler(http.MaxBytesHandler(o.Private, maxBody))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for name, value := range map[string]string{
			"Content-Security-Policy":      policy,
			"X-Content-Type-Options":       "nosniff",
			"Referrer-Policy":              "no-referrer",
			"Cross-Origin-Opener-Policy":   "same-origin",
			"Cross-Origin-Resource-Policy": "same-origin",
			"Cache-Control":                "no-store",
			"Server":                       "Brine", // Jenkins's Salt plugin cannot log in without one.
		} {
			w.Header().Set(name, value)
		}
		r = r.WithContext(r.Context()) // A copy.
		r.TLS = r.Context().Value(connKey{}).(*dualConn).state()
		r.RemoteAddr = o.Proxies.clientOf(r)
		_, pattern := o.Public.Handler(r)
		switch {
		case pattern != "":
			o.Public.ServeHTTP(w, r)
		case r.TLS != nil || o.Plain:
			private.ServeHTTP(w, r)
		case r.Method == http.MethodGet && strings.Contains(r.Header.Get("Accept"), "text/html"):
			//nolint:gosec // It leads to the host that the browser has named.
			http.Redirect(w, r, "https://"+r.Host+"/ui/", http.StatusFound)
		default: // A redirect would let a script go on sending its password in the clear.
			text := fmt.Sprintf("this needs TLS; use https://%s, and replace any token that you have just sent", r.Host)
			http.Error(w, text, http.StatusBadRequest)
		}
	})
}
