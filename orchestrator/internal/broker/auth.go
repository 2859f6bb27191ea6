package broker

import (
	"encoding/base64"
	"fmt"
	"maps"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nkeys"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/access"
	"github.com/brine/brine/orchestrator/internal/uplink"
)

const (
	// Anyone may connect to enrol, so nobody keeps such a connection for long.
	enrolTime = 10 * time.Minute
	// With each minion's limit on what is buffered for it, this bounds what one key can cost.
	maxConnectionsPerMinion = 8
)

// gate decides who may connect, and to which subjects. It works from memory,
// so a master can admit its fleet whatever state the journal is in.
type gate struct {
	server                        *server.Server
	fleet, store, lobby, gateways *server.Account
	// firstAdmin is the grant of the admin in the masters' secret. It counts only while there is no other.
	firstAdmin string
	masterKey  string
	// deputyKey returns the key with which masters connect on behalf of the user that has another.
	deputyKey func(userKey string) string
	// refused is told of each connection that came as a user, and is none.
	refused  func(claimedName, from string)
	arrivals chan Relay
	tunnels  sync.Map // Of [tunnel], by the ids of their connections.

	mu          sync.Mutex
	keys        map[string]string // By id. A user has its grant there.
	minions     map[string]string // By key.
	users       map[string]string // Their ids, by their keys and their deputies'.
	relays      map[string]string // Their sites' ids, by their keys.
	sites       map[string]*siteKeys
	connections map[string][]uint64
	unsaved     bool
	doubts      bool
}

var adminID = access.GrantID(access.Admin.Name)

// Check implements [server.Authentication].
func (g *gate) Check(c server.ClientAuthentication) bool {
	opts := c.GetOpts()
	if !signed(opts, c.GetNonce()) {
		return false
	}
	if t, isTunnel := g.tunnels.Load(c.GetID()); isTunnel {
		return g.checkTunnel(c, t.(tunnel))
	}
	from, isTCP := c.RemoteAddress().(*net.TCPAddr)
	switch {
	case !isTCP && opts.Nkey != g.masterKey: // It is a tunnel that has just ended.
		return false
	case opts.Nkey == g.masterKey && opts.Name == storeAccount:
		c.RegisterUser(&server.User{Username: "master", Account: g.store})
	case opts.Nkey == g.masterKey && opts.Name == systemAccount:
		c.RegisterUser(&server.User{Username: "master", Account: g.server.SystemAccount()})
	case opts.Nkey == g.masterKey && opts.Name == lobbyAccount:
		c.RegisterUser(&server.User{Username: "master", Account: g.lobby})
	case opts.Nkey == g.masterKey && opts.Name == sitesAccount:
		c.RegisterUser(&server.User{Username: "master", Account: g.gateways})
	case opts.Nkey == g.masterKey:
		c.RegisterUser(&server.User{Username: "master", Account: g.fleet})
	case opts.Name == bus.RoleEnrol:
		ask, answer := bus.EnrolSubjects(opts.Nkey)
		register(c, g.fleet, bus.RoleEnrol, time.Now().Add(enrolTime), []string{ask}, []string{answer})
	default:
		return g.checkKey(c, from.String())
	}
	return true
}

// checkKey admits an accepted minion, a relay or a user.
func (g *gate) checkKey(c server.ClientAuthentication, from string) bool {
	role := c.GetOpts().Name
	if strings.HasPrefix(role, bus.RoleMinion) {
		return g.checkMinion(c)
	}
	if role == uplink.Role {
		return g.checkRelay(c)
	}
	isKnown := g.checkUser(c) || g.checkMinion(c)
	if !isKnown {
		g.refused(fmt.Sprintf("%.80s", strings.TrimPrefix(role, bus.RoleUser+" ")), from)
	}
	return isKnown
}

// checkUser refuses a key that comes in another user's name. The server would drop its requests without a reply.
func (g *gate) checkUser(c server.ClientAuthentication) bool {
	name, grant, account := g.admitUser(c.GetOpts().Nkey, c.GetID())
	claimedName, claims := strings.CutPrefix(c.GetOpts().Name, bus.RoleUser+" ")
	expired := !grant.Expires.IsZero() && !time.Now().Before(grant.Expires)
	if account == nil || expired || claims && claimedName != name {
		return false
	}
	registerUser(c, account, name, grant)
	return true
}

func (g *gate) checkMinion(c server.ClientAuthentication) bool {
	opts := c.GetOpts()
	if strings.HasPrefix(opts.Name, bus.RoleUser+" ") {
		return false
	}
	id, accepted := g.admit(opts.Nkey, c.GetID())
	// A minion that was renamed is better refused, and told why when it enrols, than admitted to the wrong subjects.
	claimedID, claims := strings.CutPrefix(opts.Name, bus.RoleMinion+" ")
	renamed := claims && claimedID != id
	if !accepted || renamed {
		return false
	}
	publish := []string{bus.ReportSubject(id, "*")}
	subscribe := []string{bus.OrderSubject(id, "*")}
	register(c, g.fleet, "minion "+id, time.Time{}, publish, subscribe)
	return true
}

func signed(opts *server.ClientOpts, nonce []byte) bool {
	key, err := nkeys.FromPublicKey(opts.Nkey)
	if err != nil || len(nonce) == 0 {
		return false
	}
	signature, err := base64.RawURLEncoding.DecodeString(opts.Sig)
	return err == nil && nkeys.IsValidPublicUserKey(opts.Nkey) && key.Verify(nonce, signature) == nil
}

// register confines a client to its subjects. An empty list would allow everything.
func register(
	c server.ClientAuthentication, account *server.Account, name string, until time.Time, publish, subscribe []string,
) {
	c.RegisterUser(&server.User{
		Username:           name,
		Account:            account,
		ConnectionDeadline: until,
		Permissions: &server.Permissions{
			Publish:   &server.SubjectPermission{Allow: publish},
			Subscribe: &server.SubjectPermission{Allow: subscribe},
		},
	})
}

func registerUser(c server.ClientAuthentication, account *server.Account, name string, grant access.Grant) {
	publish := []string{bus.APISubject(name, ">")}
	events := bus.EventsOf(name)
	if grant.Role == bus.RoleAdmin || grant.Role == bus.RoleReadOnly {
		events = bus.AllEvents
	}
	if grant.Role == bus.RoleAdmin { // Discovery answers on whatever reply subject it is given.
		publish = append(publish, "$SRV.>")
	}
	register(c, account, name, grant.Expires, publish, []string{bus.InboxPrefix(name) + ".>", events})
}

// admitUser is admit for a user, who may have any number of connections. An unknown key gets no account.
func (g *gate) admitUser(key string, connection uint64) (name string, grant access.Grant, account *server.Account) {
	g.mu.Lock()
	defer g.mu.Unlock()
	id, known := g.users[key]
	if known {
		g.connections[id] = append(g.open(id), connection)
		account = g.accountOfUsers()
	}
	name, _ = access.GrantName(id)
	return name, access.ParseGrant(g.keys[id]), account
}

func (g *gate) open(id string) []uint64 {
	return slices.DeleteFunc(g.connections[id], func(other uint64) bool { return g.server.GetClient(other) == nil })
}

// index returns where an id is found by its keys, and those keys.
func (g *gate) index(id, granted string) (map[string]string, []string) {
	if _, ofUser := access.GrantName(id); ofUser {
		key := access.ParseGrant(granted).Key
		return g.users, []string{key, g.deputyKey(key)}
	}
	if _, isSite := access.SiteName(id); isSite {
		return g.relays, []string{granted}
	}
	if _, site := access.ParseMinionGrant(granted); site != "" { // It has to come through its site.
		return nil, nil
	}
	return g.minions, []string{granted}
}

// admit notes a connection under the same lock that a revocation takes, so that none slips past it.
func (g *gate) admit(key string, connection uint64) (id string, accepted bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	id, accepted = g.minions[key]
	if accepted {
		g.noteConnection(id, connection, maxConnectionsPerMinion)
	}
	return id, accepted
}

// noteConnection closes an id's oldest connection if it would have too many.
func (g *gate) noteConnection(id string, connection uint64, most int) {
	open := g.open(id)
	if len(open) >= most {
		go g.Disconnect(open[0])
		open = open[1:]
	}
	g.connections[id] = append(open, connection)
}

// SetKeys names the key that may connect as each minion or user or, with an empty one,
// none. With all, those that are not named have none either. Connections
// made with a key that no longer counts are closed before it returns.
func (g *gate) SetKeys(keys map[string]string, all bool) {
	if granted, named := keys[adminID]; granted == "" && (named || all) {
		keys = maps.Collect(maps.All(keys))
		keys[adminID] = g.firstAdmin
	}
	g.mu.Lock()
	var revoked []uint64
	if all {
		revoked = g.setDoubt(false)
	}
	revoke := func(id string) {
		if old, had := g.keys[id]; had && old != keys[id] {
			revoked = append(revoked, g.connections[id]...)
			g.unsaved = true
			idsByKey, oldKeys := g.index(id, old)
			for _, key := range oldKeys {
				delete(idsByKey, key)
			}
			g.noteSiteKey(id, old, false)
			delete(g.keys, id)
			delete(g.connections, id)
		}
	}
	concerned := keys
	if all {
		concerned = g.keys
	}
	for id := range concerned {
		revoke(id)
	}
	for id, granted := range keys {
		if granted != g.keys[id] {
			idsByKey, newKeys := g.index(id, granted)
			for _, key := range newKeys {
				idsByKey[key] = id
			}
			g.noteSiteKey(id, granted, true)
			g.keys[id] = granted
			g.unsaved = true
		}
	}
	g.mu.Unlock()
	for _, connection := range revoked {
		g.Disconnect(connection)
	}
}

// SaveKeys passes a copy of the keys to save, if they have changed since that last succeeded.
func (g *gate) SaveKeys(save func(map[string]string) error) error {
	g.mu.Lock()
	var keys map[string]string
	if g.unsaved {
		keys = maps.Clone(g.keys)
		if keys[adminID] == g.firstAdmin {
			delete(keys, adminID)
		}
		g.unsaved = false
	}
	g.mu.Unlock()
	if keys == nil {
		return nil
	}
	err := save(keys)
	g.mu.Lock()
	defer g.mu.Unlock()
	g.unsaved = g.unsaved || err != nil
	return err
}

// Disconnect closes a client's connection.
func (g *gate) Disconnect(connection uint64) {
	_ = g.server.DisconnectClientByID(connection) // It may have gone by itself.
}

// LocalMinions returns the minions that are connected to this master.
func (g *gate) LocalMinions() (ids []string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, id := range g.minions {
		if open := g.open(id); len(open) > 0 {
			g.connections[id] = open
			ids = append(ids, id)
		} else {
			delete(g.connections, id)
		}
	}
	return ids
}
