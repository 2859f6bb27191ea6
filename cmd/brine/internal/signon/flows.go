package signon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"runtime"
	"strings"
	"time"

	"github.com/nats-io/nkeys"
	"github.com/pkg/browser"

	"github.com/brine/brine/bus"
)

// maxFailedPolls lets a device's login outlast a failover, or a hiccup of the provider.
const maxFailedPolls = 5

// Tell shows a person a line.
type Tell func(format string, args ...any)

// HasBrowser reports whether one is likely to open in front of the person.
func HasBrowser() bool {
	hasDisplay := runtime.GOOS == "darwin" || cmp.Or(os.Getenv("DISPLAY"), os.Getenv("WAYLAND_DISPLAY")) != ""
	return hasDisplay && os.Getenv("SSH_CONNECTION") == ""
}

// LogInByBrowser needs a browser on this machine, which comes back to a port of loopback.
func (m *Master) LogInByBrowser(ctx context.Context, key nkeys.KeyPair, tell Tell) (bus.SignOnResult, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return bus.SignOnResult{}, errorf(bus.CodeUnavailable, "%v; use --device", err)
	}
	defer func() { _ = listener.Close() }()
	port := listener.Addr().(*net.TCPAddr).AddrPort().Port()
	started, err := post[bus.SignOnStart](ctx, m, bus.RouteSignOnStart, bus.SignOnRequest{Port: port})
	if err != nil {
		return bus.SignOnResult{}, err
	}
	queries := make(chan string)
	outcomes := make(chan string, 1)
	server := http.Server{ReadHeaderTimeout: requestTime, Handler: receiver(started.State, queries, outcomes)}
	go func() { _ = server.Serve(listener) }() // It ends only when it is closed.
	defer func() {
		ctx, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		_ = server.Shutdown(ctx) // A browser's spare connection may hold it up.
	}()

	tell("Log in with your browser. If none opens, visit this from this machine, or use --device:")
	tell("  %s", started.URL)
	go open(started.URL)
	select {
	case <-ctx.Done():
		return bus.SignOnResult{}, ctx.Err()
	case query := <-queries:
		result, err := m.finish(ctx, key, bus.SignOnProof{Verifier: started.Verifier, Query: query})
		if err != nil {
			outcomes <- "You are not logged in to Brine: " + err.Error()
		} else {
			outcomes <- "Brine knows you as " + result.Profile.User + ". Go back to your terminal."
		}
		return result, err
	}
}

// receiver passes on the query of the first request with a state, and answers that with its outcome.
// So nothing else that finds the port can spoil the login.
func receiver(state string, queries chan<- string, outcomes <-chan string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		if r.URL.Query().Get("state") != state {
			http.Error(w, "This is not the login that brine waits for.", http.StatusBadRequest)
			return
		}
		select {
		case queries <- r.URL.RawQuery:
			fmt.Fprintln(w, <-outcomes)
		case <-r.Context().Done():
		}
	}
}

// open takes only a web page, since the opener would run anything.
func open(url string) {
	if strings.HasPrefix(url, "https://") || strings.HasPrefix(url, "http://") {
		browser.Stdout = io.Discard
		browser.Stderr = io.Discard
		_ = browser.OpenURL(url) // The person has been shown it.
	}
}

// LogInByDevice shows a code, and waits until the person has confirmed that in any browser.
func (m *Master) LogInByDevice(ctx context.Context, key nkeys.KeyPair, tell Tell) (bus.SignOnResult, error) {
	started, err := post[bus.SignOnStart](ctx, m, bus.RouteSignOnStart, bus.SignOnRequest{Device: true})
	if err != nil {
		return bus.SignOnResult{}, err
	}
	tell("Visit this in any browser, and confirm the code %s:", started.UserCode)
	tell("  %s", started.URL)
	interval := time.Duration(max(started.Interval, 1)) * time.Second
	for failures := 0; ; {
		select {
		case <-ctx.Done():
			return bus.SignOnResult{}, ctx.Err()
		case <-time.After(interval):
		}
		result, err := m.finish(ctx, key, bus.SignOnProof{DeviceCode: started.DeviceCode})
		refusal, _ := errors.AsType[*bus.Error](err)
		switch {
		case refusal != nil && refusal.Code == bus.CodeUnavailable && failures < maxFailedPolls:
			failures++
			tell("Waiting: %v", err)
		case err != nil || result.Wait == "":
			return result, err
		case result.Wait == "slow_down":
			interval += 5 * time.Second // By RFC 8628.
		}
	}
}
