// Package broker is the NATS server inside a master or a relay: its TLS, its accounts,
// and who may use which subject.
//
// Minions and users share the account FLEET, each confined to its own
// subjects. JetStream is in the account STORE, which only masters can enter.
package broker

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"strconv"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/rs/zerolog"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/access"
)

const (
	fleetAccount  = "FLEET"
	storeAccount  = "STORE"
	lobbyAccount  = "LOBBY"
	sitesAccount  = "SITES"
	systemAccount = "SYS"
	// Only the parser can give an account JetStream before the server starts.
	// A limit of subscriptions is for each connection. SITES has none, and what is subscribed there counts in FLEET.
	accounts = `
		accounts {
			FLEET { limits: { max_subscriptions: 256 }, exports: [{ stream: "brine.to.>", accounts: [SITES] }] }
			SITES { imports: [{ stream: { account: FLEET, subject: "brine.to.>" } }] }
			LOBBY { limits: { max_subscriptions: 256 } }
			STORE { jetstream: enabled }
			SYS {}
		}
		system_account: SYS`
)

// writeTime is long enough for a large reply on a slow link. Pings find the clients that are gone.
const writeTime = 2 * time.Minute

// Config is a broker's settings.
type Config struct {
	Name   string
	Listen string
	// StoreDir is empty for a relay, which stores nothing.
	StoreDir string
	Secret   *Secret
	// Hosts are the names and addresses that its certificate is good for.
	Hosts []string
	// Keys are those that may connect as minions, by id, until SetKeys says otherwise.
	Keys map[string]string
	// ClusterListen and Peers are set for one of several masters.
	// Advertise is then the address that clients of the other masters are told to dial.
	ClusterListen string
	Peers         []string
	Advertise     string
	// Refused is told of each connection that came as a user, and is none. It must not block.
	Refused func(claimedName, from string)
	Log     zerolog.Logger
}

// A Broker is safe for concurrent use.
type Broker struct {
	*gate
	secret    *Secret
	clustered bool
	log       *serverLog
}

// Start starts a broker, and returns once it takes connections.
func Start(ctx context.Context, cfg Config) (*Broker, error) {
	g := &gate{
		firstAdmin:  access.User{User: cfg.Secret.firstAdmin()}.Grant(),
		refused:     cfg.Refused,
		masterKey:   cfg.Secret.masterKey,
		deputyKey:   cfg.Secret.deputyKey,
		keys:        map[string]string{},
		minions:     map[string]string{},
		users:       map[string]string{},
		arrivals:    make(chan Relay, maxArrivals),
		relays:      map[string]string{},
		sites:       map[string]*siteKeys{},
		connections: map[string][]uint64{},
	}
	g.SetKeys(cfg.Keys, true)
	g.doubts = cfg.ClusterListen != ""
	g.unsaved = false
	if cfg.StoreDir != "" {
		if err := dropIndexes(cfg.StoreDir); err != nil {
			return nil, err
		}
	}
	opts, err := options(cfg, g)
	if err != nil {
		return nil, err
	}
	g.server, err = server.NewServer(opts)
	if err != nil {
		return nil, err
	}
	log := &serverLog{log: cfg.Log, fatal: make(chan error, 1)}
	g.server.SetLoggerV2(log, false, false, false)
	accounts := map[string]**server.Account{
		fleetAccount: &g.fleet, storeAccount: &g.store, lobbyAccount: &g.lobby, sitesAccount: &g.gateways,
	}
	for name, account := range accounts {
		*account, err = g.server.LookupAccount(name)
		if err != nil {
			return nil, err
		}
	}
	b := &Broker{gate: g, secret: cfg.Secret, clustered: cfg.ClusterListen != "", log: log}
	g.server.Start()
	for !g.server.ReadyForConnections(100 * time.Millisecond) {
		select {
		case err = <-log.fatal:
		default:
			err = ctx.Err()
		}
		if err != nil {
			b.Stop()
			return nil, err
		}
	}
	return b, nil
}

func options(cfg Config, g *gate) (*server.Options, error) {
	opts := new(server.Options)
	err := opts.ProcessConfigString(accounts)
	if err != nil {
		return nil, err
	}
	opts.Host, opts.Port, err = listenOn(cfg.Listen)
	if err != nil {
		return nil, err
	}
	certificate := Certificates(func() *Secret { return cfg.Secret }, append(cfg.Hosts, peerName))
	opts.ServerName = cfg.Name
	opts.NoSigs = true
	opts.TLSConfig = &tls.Config{
		MinVersion:             tls.VersionTLS13,
		SessionTicketsDisabled: true,
		GetCertificate:         func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return certificate() },
	}
	opts.CustomClientAuthentication = g
	opts.AlwaysEnableNonce = true

	// A whole fleet reconnecting at once takes far longer than the defaults allow. These are seconds.
	opts.TLSTimeout = 30
	opts.AuthTimeout = 30
	opts.PingInterval = 20 * time.Second
	opts.MaxPingsOut = 2
	opts.WriteDeadline = writeTime

	opts.JetStream = cfg.StoreDir != ""
	opts.StoreDir = cfg.StoreDir
	opts.SyncAlways = true
	// The default is a share of what is free at start, which would shrink as the journal grows.
	opts.JetStreamMaxStore = 1 << 60
	opts.JetStreamMaxMemory = 1 << 30
	opts.DisableJetStreamBanner = true
	if cfg.ClusterListen != "" {
		err = joinCluster(opts, cfg)
	}
	limitClients(opts, g, cfg.Log)
	return opts, err
}

// listenOn checks that an address can be listened on, for the sake of a clear error.
func listenOn(address string) (host string, port int, err error) {
	host, portText, err := net.SplitHostPort(address)
	if err == nil {
		port, err = strconv.Atoi(portText)
	}
	if err != nil {
		return "", 0, err
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return "", 0, fmt.Errorf("%w; stop what uses that address, or choose another", err)
	}
	if port == 0 {
		port = server.RANDOM_PORT
	}
	return host, port, listener.Close()
}

// Stop closes every connection and the store.
func (b *Broker) Stop() {
	b.server.Shutdown()
	b.server.WaitForShutdown()
}

// Port returns the port that it listens on.
func (b *Broker) Port() int { return b.server.Addr().(*net.TCPAddr).Port }

// DialFleet is the master's [bus.Dialer] for the account of minions and users.
func (b *Broker) DialFleet(_ context.Context, opts ...nats.Option) (*nats.Conn, error) {
	return b.dial(fleetAccount, opts)
}

// DialLobby connects to the account of the users whose keys this master cannot vouch for yet.
func (b *Broker) DialLobby() (*nats.Conn, error) { return b.dial(lobbyAccount, nil) }

// DialStore is the master's [bus.Dialer] for JetStream.
func (b *Broker) DialStore(_ context.Context, opts ...nats.Option) (*nats.Conn, error) {
	return b.dial(storeAccount, opts)
}

func (b *Broker) dial(account string, opts []nats.Option) (*nats.Conn, error) {
	opts = append(opts,
		nats.InProcessServer(b.server),
		nats.Nkey(b.masterKey, b.secret.master.Sign),
		nats.Name(account),
		nats.NoReconnect(),
		nats.Timeout(30*time.Second),
	)
	return nats.Connect("", opts...)
}

// Connected reports whether an agent of a minion, or with none named any, is
// subscribed to its orders on any master.
func (b *Broker) Connected(id, agent string) bool {
	return b.HasSubscriber(bus.OrderSubject(id, agent))
}
