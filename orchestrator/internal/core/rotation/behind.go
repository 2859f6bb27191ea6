package rotation

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/access"
	"github.com/brine/brine/orchestrator/internal/core/fleet"
	"github.com/brine/brine/orchestrator/internal/wire"
)

// Everyone is all who pin the CA.
type Everyone struct {
	Masters bus.Standing
	Minions fleet.Members
	// Up has the minions that are.
	Up map[string]bool
	// InGrace says that minions which are not up may only be reconnecting.
	InGrace bool
	Sites   []bus.Site
	Users   []bus.User
}

// Behind returns the masters, minions, relays and users that are behind, in that order.
func (r *Rotation) Behind(now time.Time, all Everyone) []bus.Laggard {
	behind := r.mastersBehind(all.Masters)
	if r.latest.New == "" {
		return behind
	}
	for _, m := range all.Minions {
		laggard := bus.Laggard{Kind: "minion", Name: m.ID, Cause: bus.LagDown}
		switch {
		case m.Site != "": // It pins its site's CA.
			continue
		case m.CA == r.latest.New && m.OldCA != "" && !r.IsUnderWay():
			laggard.Cause = bus.LagTrustsOld
		case m.CA == r.latest.New, all.Up[m.ID] && !r.IsUnderWay():
			continue
		case m.CA == "" && m.Release != "":
			laggard.Cause = bus.LagTooOld
		case all.Up[m.ID]:
			laggard.Cause = bus.LagPending
		}
		behind = append(behind, laggard)
	}
	for _, site := range all.Sites {
		behind = append(behind, r.relaysBehind(site)...)
	}
	if !r.IsUnderWay() { // After the finish, a profile that works says nothing of it.
		return behind
	}
	enabled := slices.DeleteFunc(slices.Clone(all.Users), func(user bus.User) bool { return user.Disabled })
	return append(behind, r.usersBehind(now, enabled)...)
}

func (r *Rotation) relaysBehind(site bus.Site) (behind []bus.Laggard) {
	if len(site.Relays) == 0 && r.IsUnderWay() {
		return []bus.Laggard{{Kind: "relay", Name: site.Name, Cause: bus.LagDown}}
	}
	for _, relay := range site.Relays {
		laggard := bus.Laggard{Kind: "relay", Name: site.Name + "/" + relay.Name, Cause: bus.LagDown}
		switch {
		case relay.CA == r.latest.New && relay.OldCA != "" && !r.IsUnderWay():
			laggard.Cause = bus.LagTrustsOld
		case relay.CA == r.latest.New:
			continue
		case relay.Up:
			laggard.Cause = bus.LagPending
		}
		behind = append(behind, laggard)
	}
	slices.SortFunc(behind, func(a, b bus.Laggard) int { return batch.CompareIDs(a.Name, b.Name) })
	return behind
}

// usersBehind leaves out people, who get a new profile at each login.
func (r *Rotation) usersBehind(now time.Time, users []bus.User) (behind []bus.Laggard) {
	for _, user := range users {
		hasProfile := user.Person == nil && !access.User{User: user}.Expired(now)
		if hasProfile && r.users[user.Name] != (learnt{Key: user.Key, CA: r.latest.New}) {
			behind = append(behind, bus.Laggard{Kind: "user", Name: user.Name, Cause: bus.LagUnused})
		}
	}
	return behind
}

// MayBeReconnecting reports whether a laggard is a minion or a relay that would catch up if it came back.
func MayBeReconnecting(l bus.Laggard) bool {
	return l.Kind == "relay" || l.Kind == "minion" && l.Cause != bus.LagTooOld
}

func (r *Rotation) mastersBehind(masters bus.Standing) (behind []bus.Laggard) {
	if r.latest.New == "" {
		return nil
	}
	for _, m := range masters.Masters {
		isBehind := slices.Contains(m.CAs, r.latest.Old)
		if r.IsUnderWay() {
			isBehind = !slices.Contains(m.CAs, r.latest.New)
		}
		laggard := bus.Laggard{Kind: "master", Name: m.Name, Cause: bus.LagDown}
		if m.Up || m.CatchingUp {
			laggard.Cause = bus.LagPending
		}
		if isBehind {
			behind = append(behind, laggard)
		}
	}
	if len(masters.Masters) < masters.Size {
		behind = append(behind, bus.Laggard{Kind: "master", Cause: bus.LagDown})
	}
	return behind
}

func (r *Rotation) refuseIfPending(masters bus.Standing) error {
	for _, m := range r.mastersBehind(masters) {
		if m.Cause == bus.LagPending {
			const text = "the master %s has not changed its secret yet; try again in a moment, or read its log"
			return wire.Refuse(bus.CodeUnavailable, text, m.Name)
		}
	}
	return nil
}

// summary names the first few.
func summary(behind []bus.Laggard) string {
	const most = 10
	var names []string
	for _, laggard := range behind[:min(len(behind), most)] {
		if laggard.Name == "" {
			names = append(names, "a master that has not been heard of")
		} else {
			names = append(names, laggard.Kind+" "+laggard.Name)
		}
	}
	if len(behind) > most {
		names = append(names, fmt.Sprintf("and %d more", len(behind)-most))
	}
	return strings.Join(names, ", ")
}
