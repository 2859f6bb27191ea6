package fleet

import (
	"slices"
	"time"

	"github.com/brine/brine/orchestrator/internal/core/effects"
)

// After a master or a relay has started or was lost, a minion that has not been heard from since may just be looking
// for another. A master's grace is for the whole fleet, and a relay's for its site.

const (
	rollInterval = 2 * time.Second
	// rollPace stretches that for each ping. A fleet that is asked faster than it can answer never catches up.
	rollPace = time.Millisecond
	// rollStep is the least time between two looks at the whole fleet, however many sites are due.
	rollStep = 250 * time.Millisecond
)

type grace struct {
	began []time.Time // Oldest first. Of those that have ended, only the last is kept.
	// nextRollCall is for a site's minions or, in the fleet's grace, for those with no site.
	nextRollCall time.Time
}

func (g *grace) begin(now time.Time, length time.Duration) {
	for len(g.began) > 1 && now.Sub(g.began[1]) >= length {
		g.began = g.began[1:]
	}
	g.began = append(g.began, now)
	g.nextRollCall = now
}

func (g *grace) latest() time.Time {
	if len(g.began) == 0 {
		return time.Time{}
	}
	return g.began[len(g.began)-1]
}

func (g *grace) lasts(now time.Time, length time.Duration) bool {
	return len(g.began) > 0 && now.Sub(g.latest()) < length
}

// covers reports whether the first grace since a minion was last heard still
// lasts. Later ones do not count, or a master that keeps crashing would hold up every batch.
func (g *grace) covers(now, heard time.Time, length time.Duration) bool {
	i := slices.IndexFunc(g.began, heard.Before)
	return i >= 0 && now.Sub(g.began[i]) < length
}

// graceLength grows with the minions that would all have to shake hands with a master.
func (f *Fleet) graceLength() time.Duration {
	return max(f.opts.Grace, time.Duration(f.direct)*f.opts.GracePace)
}

// stagger lets a minion try three masters within a grace that has grown.
func (f *Fleet) stagger(m *minion) time.Duration {
	if m.Site != "" || f.graceLength() == f.opts.Grace {
		return 0
	}
	return f.graceLength() / 3
}

// Expect starts a grace for the whole fleet.
func (f *Fleet) Expect(now time.Time) {
	f.grace.begin(now, f.graceLength())
	for _, s := range f.sites {
		s.grace.nextRollCall = now
	}
	f.nextRollCall = now
}

func (f *Fleet) expected(now time.Time, m *minion, heard time.Time) bool {
	if s := f.sites[m.Site]; s != nil && s.grace.covers(now, heard, f.graceLength()) {
		return true
	}
	return f.grace.covers(now, heard, f.graceLength())
}

// IsInGrace reports whether minions or relays may still be looking for a master.
func (f *Fleet) IsInGrace(now time.Time) bool { return f.grace.lasts(now, f.graceLength()) }

// countMasters starts the grace if a master has gone.
func (f *Fleet) countMasters(now time.Time) {
	masters := f.opts.Masters()
	if masters < f.masters {
		f.Expect(now)
	}
	f.masters = masters
}

// callRollSoon is for a site's sake, whose relay must not make the leader look at the whole fleet all the time.
func (f *Fleet) callRollSoon(now time.Time) {
	f.nextRollCall = effects.Earliest(f.nextRollCall, now.Add(rollStep))
}

// A roll is one call of a site's minions, or of those with no site.
type roll struct {
	grace      *grace
	since      time.Time
	pings      int
	anyUnheard bool
}

// callRoll pings, throughout a grace, the unheard minions that are connected and so will not say hello by themselves.
func (f *Fleet) callRoll(now time.Time) {
	if f.nextRollCall.IsZero() || now.Before(f.nextRollCall) {
		return
	}
	graces := map[string]*grace{"": &f.grace}
	for name, s := range f.sites {
		graces[name] = &s.grace
	}
	due := map[string]*roll{}
	for site, g := range graces {
		if !g.nextRollCall.IsZero() && !now.Before(g.nextRollCall) {
			due[site] = &roll{grace: g, since: effects.Latest(g.latest(), f.grace.latest())}
		}
	}
	for _, member := range f.Members() {
		r := due[member.Site]
		if r == nil {
			continue
		}
		if agents := f.minions[member.ID].agents; len(agents) > 0 && !agents[0].last.Before(r.since) {
			continue
		}
		r.anyUnheard = true
		if f.opts.Connected(member.ID, "") {
			f.turn.Ping(member.ID, "", rollInterval)
			r.pings++
		}
	}
	for _, r := range due {
		r.grace.nextRollCall = time.Time{}
		if r.anyUnheard && now.Sub(r.since) < f.graceLength() {
			r.grace.nextRollCall = now.Add(rollInterval + time.Duration(r.pings)*rollPace)
		}
	}
	f.nextRollCall = time.Time{}
	for _, g := range graces {
		if !g.nextRollCall.IsZero() {
			f.nextRollCall = effects.Earliest(f.nextRollCall, effects.Latest(g.nextRollCall, now.Add(rollStep)))
		}
	}
}
