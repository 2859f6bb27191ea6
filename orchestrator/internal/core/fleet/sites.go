package fleet

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/nats-io/nkeys"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/batch/target"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/access"
	"github.com/brine/brine/orchestrator/internal/journal"
	"github.com/brine/brine/orchestrator/internal/uplink"
	"github.com/brine/brine/orchestrator/internal/wire"
)

// SiteFeature is what a site is to an older master, which would take its key for a minion's.
var SiteFeature = journal.Feature{Use: "this adds a site", Format: 2}

const (
	maxSites = 1000
	// maxRelays is how many of a site's are remembered.
	maxRelays = 4
	// siteGrain is pinned for each of a site's minions.
	siteGrain = "site"
)

// site is stored among the keys, so that every master's copy of those has it too.
type site struct {
	bus.Site
	// State lets it be read as a key.
	State bus.KeyState `json:"state"`

	links map[uplink.Link]string // The relays' names, by the links that this leader has heard of.
	grace grace
}

func (s *site) isLinked(relay string) bool {
	return slices.Contains(slices.Collect(maps.Values(s.links)), relay)
}

func siteSubject(name string) string { return subject(keysKind, access.SiteID(name)) }

// AddSite adds a site, and reports whether that is news.
func (f *Fleet) AddSite(now time.Time, by string, r bus.SiteRequest) (added bus.Site, isNews bool, err error) {
	known := f.sites[r.Name]
	hasKey := func(other *site) bool { return other.Key == r.Key }
	refuse := func(format string, args ...any) (bus.Site, bool, error) {
		return bus.Site{}, false, wire.Refuse(bus.CodeInvalid, format, args...)
	}
	switch {
	case target.CheckID(r.Name) != nil || len(r.Name) > 64:
		return refuse("name: %.80q is not a site's name; write up to 64 letters, digits, . - and _", r.Name)
	case !nkeys.IsValidPublicUserKey(r.Key) || len(r.CA) != len(bus.Fingerprint(nil)):
		return refuse("key and ca: they are not those of a site; `brine sites add` makes them")
	case known != nil && known.Key == r.Key:
		return known.Site, false, nil
	case known != nil:
		return refuse("there is a site %s already; choose another name, or remove that one", r.Name)
	case f.Accepts(r.Key) || slices.ContainsFunc(slices.Collect(maps.Values(f.sites)), hasKey):
		return refuse("key: it is in use already; make a new one")
	case len(f.sites) >= maxSites:
		return refuse("there are %d sites; remove some", maxSites)
	}
	added = bus.Site{Name: r.Name, ID: r.ID, Key: r.Key, CA: r.CA, Added: bus.Time{Time: now}, AddedBy: by}
	f.sites[r.Name] = &site{Site: added, State: bus.KeyAccepted}
	f.records.Put(siteSubject(r.Name), f.sites[r.Name])
	f.turn.Grant(access.SiteID(r.Name), r.Key)
	return added, true, nil
}

// RemoveSite cuts a site's relays off before the turn ends, and ends its tokens. Its minions keep their keys.
func (f *Fleet) RemoveSite(name string) (bus.Site, error) {
	removed, err := f.Site(name)
	if err != nil {
		return removed, err
	}
	delete(f.sites, name)
	f.records.Delete(siteSubject(name))
	f.turn.Grant(access.SiteID(name), "")
	for hash, t := range f.tokens.byHash {
		if t.Site == name {
			f.tokens.drop(hash)
		}
	}
	return removed, nil
}

// ForgetRelay has a site no longer wait for a relay that is retired.
func (f *Fleet) ForgetRelay(now time.Time, siteName, name string) (bus.Site, error) {
	known, err := f.Site(siteName)
	if err != nil {
		return known, err
	}
	s := f.sites[siteName]
	f.countRelays(now, s)
	others := slices.DeleteFunc(slices.Clone(s.Relays), func(relay bus.Relay) bool { return relay.Name == name })
	switch {
	case len(others) == len(s.Relays):
		return known, wire.Refuse(bus.CodeNotFound, "the site has no relay %.80q; `brine sites list` shows them", name)
	case s.isLinked(name):
		return known, wire.Refuse(bus.CodeTooLate, "that relay is connected; stop it, or remove its whole site")
	}
	s.Relays = others
	f.records.Put(siteSubject(siteName), s)
	return s.Site, nil
}

// Site returns a site as it was added.
func (f *Fleet) Site(name string) (bus.Site, error) {
	if f.sites[name] == nil {
		return bus.Site{}, wire.Refuse(bus.CodeNotFound, "there is no site %.80q; `brine sites list` shows them", name)
	}
	return f.sites[name].Site, nil
}

// Sites lists the sites in natural order, with how their relays stand.
func (f *Fleet) Sites(now time.Time) (sites []bus.Site) {
	for name, s := range f.sites {
		listed := s.Site
		listed.Unreachable = f.IsUnreachable(now, name)
		listed.Relays = slices.Clone(s.Relays)
		for i, relay := range listed.Relays {
			listed.Relays[i].Up = s.isLinked(relay.Name)
		}
		sites = append(sites, listed)
	}
	slices.SortFunc(sites, func(a, b bus.Site) int { return batch.CompareIDs(a.Name, b.Name) })
	return sites
}

// HeardRelay notes a relay's heartbeat.
func (f *Fleet) HeardRelay(now time.Time, hello uplink.Hello) {
	s := f.sites[hello.Site]
	if s == nil || !f.opts.Linked(hello.Link) {
		return
	}
	short := func(text string) string { return fmt.Sprintf("%.64s", text) }
	relay := bus.Relay{
		Name: short(hello.Name), Release: short(hello.Release), CA: short(hello.CA), OldCA: short(hello.OldCA),
	}
	f.countRelays(now, s)
	if _, isKnown := s.links[hello.Link]; !isKnown {
		// Its minions may have stayed with it, and then say no hello.
		if len(s.links) == 0 && !s.grace.lasts(now, f.graceLength()) {
			s.grace.begin(now, f.graceLength())
		}
		s.grace.nextRollCall = now
		f.callRollSoon(now)
	}
	if s.links == nil {
		s.links = map[uplink.Link]string{}
	}
	s.links[hello.Link] = relay.Name
	if !slices.Contains(s.Relays, relay) {
		isSame := func(other bus.Relay) bool { return other.Name == relay.Name }
		others := slices.DeleteFunc(slices.Clone(s.Relays), isSame)
		s.Relays = slices.Concat(others[max(len(others)+1-maxRelays, 0):], []bus.Relay{relay})
		f.records.Put(siteSubject(s.Name), s)
	}
}

// countRelays starts a site's grace if one of its relays has gone.
func (f *Fleet) countRelays(now time.Time, s *site) {
	had := len(s.links)
	maps.DeleteFunc(s.links, func(link uplink.Link, _ string) bool { return !f.opts.Linked(link) })
	if len(s.links) < had {
		s.grace.begin(now, f.graceLength())
		f.callRollSoon(now)
	}
}

// IsUnreachable reports whether a site has no relay, though this leader has listened for long enough to hear of one.
// A site that has been removed has none.
func (f *Fleet) IsUnreachable(now time.Time, name string) bool {
	s := f.sites[name]
	if s == nil {
		return name != ""
	}
	f.countRelays(now, s)
	return len(s.links) == 0 && !f.grace.lasts(now, uplink.Silence)
}

// WhyAway returns what is known to keep a minion away, if anything.
func (f *Fleet) WhyAway(now time.Time, id string) string {
	if m := f.minions[id]; m != nil && f.IsUnreachable(now, m.Site) {
		return "site " + m.Site + " is unreachable"
	}
	return ""
}

// moveTo has a key come through a site from now on or, with none, directly.
func (k *keys) moveTo(site string) {
	if site == "" && k.Site == "" {
		return
	}
	k.Site = site
	k.Pinned = maps.Collect(maps.All(k.Pinned))
	k.Pinned[siteGrain] = site
	if site == "" {
		delete(k.Pinned, siteGrain)
	}
}
