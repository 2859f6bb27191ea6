// Package relay stands in for the masters at a site: it takes the site's minions, and has one connection upwards.
//
// To a minion it is a master with a CA of its own. It decides nothing and stores only a cache of files, so losing it
// is no worse than losing a connection.
package relay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/gofrs/flock"
	"github.com/nats-io/nats.go"
	"github.com/rs/zerolog"

	"github.com/brine/brine/batch/target"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/broker"
	"github.com/brine/brine/orchestrator/internal/relaycache"
)

// ErrConfig marks an error in a [Config] or in a file that it names.
var ErrConfig = errors.New("invalid config")

// offlineTime is how long a relay keeps its minions while it has no master. That covers a failover.
// After it they may do better at the site's other relay.
const offlineTime = 10 * time.Second

// Config is a relay's settings. Site and DataDir are required.
type Config struct {
	// Site is the path of the file from `brine sites add`.
	Site    string `json:"site"`
	DataDir string `json:"data_dir"`
	// Listen is HOST:PORT; by default port 4555 of every address.
	Listen string `json:"listen"`
	// Name tells it from the site's other relay; by default the host name.
	Name string `json:"name"`
	// Masters and Proxy take the place of those in the site's file.
	Masters []string `json:"master"`
	Proxy   string   `json:"proxy"`
	// MaxFileCache is how many bytes of files are kept; 10 GiB by default, and 0 keeps none.
	MaxFileCache *int64 `json:"max_file_cache"`

	// Started, if set, is called once the relay has read its files, before it connects.
	Started func() `json:"-"`
	// Log gets no arguments, outputs or secrets. The zero value logs nothing.
	Log zerolog.Logger `json:"-"`
}

// A relay is one run of the daemon.
type relay struct {
	Config
	site      *site
	cache     *relaycache.Cache
	complaint string
}

func newRelay(cfg Config) (*relay, error) {
	host, _ := os.Hostname()
	cfg.Name = cmp.Or(cfg.Name, host, "relay")
	cfg.Listen = cmp.Or(cfg.Listen, ":"+bus.DefaultPort)
	cfg.MaxFileCache = cmp.Or(cfg.MaxFileCache, new(int64(10<<30)))
	_, _, listenErr := net.SplitHostPort(cfg.Listen)
	s, err := loadSite(cfg)
	switch nameErr := target.CheckID(cfg.Name); {
	case cfg.DataDir == "":
		err = errors.New("no data folder is named; give one with --data-dir")
	case listenErr != nil:
		err = fmt.Errorf("listen: %q is not an address to listen on; write HOST:PORT or :PORT", cfg.Listen)
	case nameErr != nil:
		err = fmt.Errorf("name: %w", nameErr)
	case *cfg.MaxFileCache < 0:
		err = errors.New("max_file_cache: write a number of bytes, or 0 to keep no files")
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrConfig, err)
	}
	return &relay{Config: cfg, site: s}, nil
}

// CheckConfig returns the [ErrConfig] that [Run] would. It changes nothing, and the relay may be running.
func CheckConfig(cfg Config) error {
	_, err := newRelay(cfg)
	return err
}

// Run is the relay, until the context ends. A master that is away or refuses it is tried for ever.
func Run(ctx context.Context, cfg Config) error {
	r, err := newRelay(cfg)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(r.DataDir, 0o700); err != nil {
		return err
	}
	lock := flock.New(filepath.Join(r.DataDir, "relay.lock"))
	if isLocked, err := lock.TryLock(); !isLocked {
		return cmp.Or(err, fmt.Errorf("another relay uses %s; give each its own --data-dir", r.DataDir))
	}
	defer func() { _ = lock.Close() }()
	r.cache, err = relaycache.Open(filepath.Join(r.DataDir, "cache"), *r.MaxFileCache, r.Log)
	if err != nil {
		return err
	}
	defer r.cache.Close()
	r.Log.Info().Str("site", r.site.name).Str("fingerprint", r.site.secret.Fingerprint()).
		Str("release", bus.Release()).Msg("relay started")
	if r.Started != nil {
		r.Started()
	}
	for err == nil {
		err = r.serve(ctx)
	}
	if ctx.Err() != nil {
		return nil
	}
	return err
}

// serve takes minions from when it has a master until it has had none for a while.
func (r *relay) serve(ctx context.Context) error {
	up, err := r.connect(ctx)
	if err != nil {
		return err
	}
	b, err := broker.Start(ctx, broker.Config{
		Name:    r.Name,
		Listen:  r.Listen,
		Secret:  r.site.secret,
		Keys:    up.firstKeys,
		Refused: func(string, string) {}, // No user comes here.
		Log:     r.Log,
	})
	if err != nil {
		up.Close()
		return err
	}
	defer b.Stop()
	l, err := newLocal(ctx, b, r.cache)
	if err != nil {
		up.Close()
		return err
	}
	defer l.close()
	for err == nil {
		r.Log.Info().Str("master", bus.AddressOf(up.Conn)).Msg("connected")
		if lost := l.carry(ctx, up, r.hello); ctx.Err() == nil {
			r.Log.Warn().Err(lost).Msg("connection lost")
		}
		soon, cancel := context.WithTimeout(ctx, offlineTime)
		up, err = r.connect(soon)
		cancel()
	}
	if ctx.Err() == nil {
		r.Log.Warn().Msg("no master is in reach, so this relay takes no minions until one is")
	}
	return ctx.Err()
}

func (r *relay) hello() bus.Relay {
	hello := bus.Relay{Name: r.Name, Release: bus.Release()}
	hello.CA, hello.OldCA = r.site.storedCAs()
	return hello
}

// connect tries until the context ends.
func (r *relay) connect(ctx context.Context) (*upstream, error) {
	return backoff.RetryWithData(func() (*upstream, error) {
		up, err := dialUpstream(ctx, r.site)
		if errors.Is(err, nats.ErrAuthorization) {
			const text = "%w; the site has been removed or connects too often, or the master is too old or cut off"
			err = fmt.Errorf(text, err)
		}
		if errors.Is(err, bus.ErrWrongMaster) {
			err = fmt.Errorf("%w; if the masters' CA was replaced, copy `ca` from a profile to the site's file", err)
		}
		if err != nil && ctx.Err() == nil && err.Error() != r.complaint {
			r.Log.Warn().Msg("cannot connect to a master, and will keep trying: " + err.Error())
		}
		r.complaint = fmt.Sprint(err)
		return up, err
	}, backoff.WithContext(bus.Forever(), ctx))
}
