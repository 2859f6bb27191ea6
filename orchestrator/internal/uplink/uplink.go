// Package uplink is what a relay and a master say to each other.
//
// A relay has one ordinary connection to one master, and there only subjects of its own. Its minions' messages
// travel under those with their own subjects appended. The master's [gateway] checks each, and passes it on as if
// the minion had been connected there.
package uplink

import (
	"fmt"
	"strings"
	"time"

	"golang.org/x/time/rate"

	"github.com/brine/brine/bus"
)

// Role starts the name under which a relay connects.
const Role = "relay"

const (
	// Heartbeat is how often each side says something.
	Heartbeat = 2 * time.Second
	// Silence is how long either waits for the other. It is well below the time in which a batch writes a minion off.
	Silence = 8 * time.Second
	// MaxList is the most entries in one [Presence] or [Keys].
	MaxList = 2000
	// MaxPart is the most data in one message upwards. On a slow link a larger one would pass for silence.
	MaxPart = 32 << 10
	// MaxInterests bounds the subjects on which one minion is present.
	MaxInterests = 16
	// MaxAgentName bounds the last token of those.
	MaxAgentName = 64
)

// What follows a [Link]'s up or down, if that is not a minion's own subject.
const (
	OpenTopic     = "open"     // Up: empty. It is repeated until the first Keys come.
	PartTopic     = "part"     // Up: the start of the next message's data.
	HelloTopic    = "hello"    // Up: a Hello.
	PresenceTopic = "presence" // Up: a Presence.
	KeysTopic     = "keys"     // Down: Keys, which are also the heartbeat.
)

// A Link starts the subjects of one connection. It names the master, so that no other hears them.
type Link string

// NewLink returns the link of a site's connection to the NATS server with an id.
func NewLink(serverID, site string, connection uint64) Link {
	return Link(fmt.Sprintf("brine.uplink.%.10s.%s.%d", serverID, bus.Escape(site), connection))
}

// Up returns the subject on which a relay sends something.
func (l Link) Up(subject string) string { return string(l) + ".up." + subject }

// Down returns the subject on which it is sent something.
func (l Link) Down(subject string) string { return string(l) + ".down." + subject }

// Marker has a subscriber for as long as the gateway vouches for the presence of the link's minions.
func (l Link) Marker() string { return string(l) + ".linked" }

// A Hello is a relay's heartbeat.
type Hello struct {
	bus.Relay
	// Site and Link are set by the gateway.
	Site string `json:"site,omitempty"`
	Link Link   `json:"link,omitempty"`
}

// HelloSubject is where gateways pass those on to the leader.
const HelloSubject = "brine.relays"

// A Presence names the [bus.OrderSubject]s to which minions have subscribed at the relay, or have ceased to.
type Presence struct {
	Come []string `json:"come,omitempty"`
	Gone []string `json:"gone,omitempty"`
}

// Cost is what it costs beside its message, since each entry is work for every master.
func (p Presence) Cost() int { return (len(p.Come) + len(p.Gone)) * messageCost / 4 }

// Keys are changes of the site's accepted keys. The first on a link start from none.
type Keys struct {
	// ByID has an empty key for one that is no longer accepted.
	ByID map[string]string `json:"by_id,omitempty"`
	// More says that the next message goes with this one.
	More bool `json:"more,omitempty"`
}

// EnrolSubjects are [bus.EnrolSubjects] for a key that comes through a site.
func EnrolSubjects(key, site string) (ask, answer string) {
	ask, answer = bus.EnrolSubjects(key)
	suffix := ".site." + bus.Escape(site)
	return ask + suffix, answer + suffix
}

// SiteIn returns the site in one of [EnrolSubjects].
func SiteIn(subject string) string { return bus.Unescape(subject[strings.LastIndex(subject, ".")+1:]) }

// A link carries about 10,000 messages or 64 MiB a second upwards, whatever its relay sends.
const (
	budget      = 64 << 20
	messageCost = 6 << 10
)

// NewLimiter returns one for a share of a link's budget, to be charged by [Cost].
func NewLimiter(share float64) *rate.Limiter {
	return rate.NewLimiter(rate.Limit(share*budget), budget/2)
}

// Cost returns that of a message.
func Cost(data []byte) int { return max(len(data), messageCost) }
