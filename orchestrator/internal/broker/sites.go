package broker

import (
	"context"
	"maps"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"golang.org/x/time/rate"

	"github.com/brine/brine/orchestrator/internal/access"
	"github.com/brine/brine/orchestrator/internal/uplink"
)

// These bound one site's connections to one master, since each costs the masters some work.
const (
	maxRelays  = 4
	relayRate  = 1
	relayBurst = 8
	// maxArrivals is how many may wait for the gateway.
	maxArrivals = 1024
)

// A Relay is a connection that has just been admitted.
type Relay struct {
	Site       string
	Link       uplink.Link
	Connection uint64
}

// Relays returns those that are to be served.
func (g *gate) Relays() <-chan Relay { return g.arrivals }

// checkRelay refuses while the keys are in doubt, so that a relay leaves a master that is cut off.
func (g *gate) checkRelay(c server.ClientAuthentication) bool {
	g.mu.Lock()
	id, isKnown := g.relays[c.GetOpts().Nkey]
	site, _ := access.SiteName(id)
	isAdmitted := isKnown && !g.doubts && g.keysOf(site).arrivals.Allow()
	if isAdmitted {
		g.noteConnection(id, c.GetID(), maxRelays)
	}
	g.mu.Unlock()
	if !isAdmitted {
		return false
	}
	link := uplink.NewLink(g.server.ID(), site, c.GetID())
	register(c, g.fleet, id, time.Time{}, []string{link.Up(">")}, []string{link.Down(">")})
	select {
	case g.arrivals <- Relay{site, link, c.GetID()}:
		return true
	default:
		return false
	}
}

// siteKeys are the keys of one site's minions, and who follows them.
type siteKeys struct {
	byID     map[string]string
	follows  map[*KeyFeed]bool
	arrivals *rate.Limiter // Of its relays.
}

func (g *gate) keysOf(site string) *siteKeys {
	if g.sites[site] == nil {
		g.sites[site] = &siteKeys{
			byID:     map[string]string{},
			follows:  map[*KeyFeed]bool{},
			arrivals: rate.NewLimiter(relayRate, relayBurst),
		}
	}
	return g.sites[site]
}

// noteSiteKey is told of each grant that begins or ends.
func (g *gate) noteSiteKey(id, grant string, begins bool) {
	key, site := access.ParseMinionGrant(grant)
	if _, ofUser := access.GrantName(id); ofUser || site == "" {
		return
	}
	keys := g.keysOf(site)
	keys.byID[id] = key
	if !begins {
		delete(keys.byID, id)
	}
	for feed := range keys.follows {
		feed.changes[id] = keys.byID[id]
		select {
		case feed.changed <- struct{}{}:
		default:
		}
	}
}

// A KeyFeed follows the keys of one site's minions. It is safe for concurrent use.
type KeyFeed struct {
	gate    *gate
	keys    *siteKeys
	changes map[string]string
	changed chan struct{}
}

// FollowSite returns a feed, whose first changes are all the keys. The caller must close it.
func (g *gate) FollowSite(site string) *KeyFeed {
	g.mu.Lock()
	defer g.mu.Unlock()
	keys := g.keysOf(site)
	feed := &KeyFeed{gate: g, keys: keys, changes: maps.Clone(keys.byID), changed: make(chan struct{}, 1)}
	keys.follows[feed] = true
	return feed
}

// Changed has a value when there may be something to take.
func (f *KeyFeed) Changed() <-chan struct{} { return f.changed }

// Take returns the changes since the last call. An empty key is one that has ended.
func (f *KeyFeed) Take() map[string]string {
	f.gate.mu.Lock()
	defer f.gate.mu.Unlock()
	changes := f.changes
	f.changes = map[string]string{}
	return changes
}

// Has reports whether a minion is accepted at the site right now.
func (f *KeyFeed) Has(id string) bool {
	f.gate.mu.Lock()
	defer f.gate.mu.Unlock()
	return f.keys.byID[id] != ""
}

// Close ends the feed.
func (f *KeyFeed) Close() {
	f.gate.mu.Lock()
	defer f.gate.mu.Unlock()
	delete(f.keys.follows, f)
}

// DialSites is the master's [bus.Dialer] for the account in which it takes the orders for relays' minions.
func (b *Broker) DialSites(_ context.Context, opts ...nats.Option) (*nats.Conn, error) {
	return b.dial(sitesAccount, opts)
}

// IsOpen reports whether a client's connection is.
func (b *Broker) IsOpen(connection uint64) bool { return b.server.GetClient(connection) != nil }

// HasSubscriber reports whether a subject of the minions' account has one on any master.
func (b *Broker) HasSubscriber(subject string) bool { return b.fleet.SubscriptionInterest(subject) }
