package fleet

import (
	"cmp"
	"slices"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/core/effects"
)

// No event tells of a lost connection, so the leader surveys the fleet now and then.
// It stores only changes: that a minion has gone, and that it is back.

const (
	// surveyPace is how long the pause between surveys is for each minion, which keeps their cost a fixed small share.
	surveyPace = time.Millisecond
	// expiryShare says that one in so many minions may expire in one round.
	expiryShare = 10
	// missedSteps is how often the count of an ephemeral minion's absence is stored. A new leader loses one step.
	missedSteps = 10
)

// absence is the part of an id's record that says for how long its minion has been away.
type absence struct {
	// Ephemeral, if set, is how long it may be missed before its key is deleted.
	Ephemeral batch.Duration `json:"ephemeral,omitempty"`
	// LastSeen is zero while it is connected, as far as is known.
	LastSeen time.Time `json:"last_seen,omitzero"`
	// Missed is the time since then in which a master would have heard it. It is counted only if it is ephemeral.
	Missed time.Duration `json:"missed,omitempty"`
}

// expiry paces the deletion of ephemeral minions, since many that go at once may only be cut off.
type expiry struct {
	// overdue counts those that are past their time, and still have their keys.
	overdue int
	// peak is the fleet's size since any has been overdue.
	peak int
	// allowed is how many more may go before nextRound.
	allowed   int
	nextRound time.Time
}

// SurveyInterval returns how long to wait between calls of [Fleet.Survey].
func (f *Fleet) SurveyInterval() time.Duration {
	return min(max(time.Duration(len(f.owners))*surveyPace, 500*time.Millisecond), 30*time.Second)
}

// Survey notes which minions have gone, and deletes the keys of ephemeral ones that have been missed for long enough.
func (f *Fleet) Survey(now time.Time) {
	previous := cmp.Or(f.surveyed, now)
	f.surveyed = now
	var away []string
	anyIsConnected := false
	for _, member := range f.Members() {
		m := f.minions[member.ID]
		if f.opts.Connected(member.ID, "") {
			anyIsConnected = true
			f.noteSeen(member.ID, m)
			if m.silent {
				f.turn.Order(member.ID, "", bus.Order{Kind: bus.KindPing})
			}
			continue
		}
		// An earlier leader may have seen it until this one began.
		m.seen = cmp.Or(m.seen, now)
		if f.Presence(now, member.ID, "") != batch.Absent {
			continue
		}
		if m.LastSeen.IsZero() {
			m.LastSeen = m.seen
			f.records.Put(subject(keysKind, member.ID), &m.keys)
		} else if m.Ephemeral > 0 && !f.IsUnreachable(now, m.Site) {
			away = append(away, member.ID)
		}
	}
	// A leader that hears nobody may be the one that is cut off, and one that was stalled has heard nothing.
	if listened := now.Sub(previous); anyIsConnected && listened <= 2*f.surveyInterval {
		f.expire(now, f.countMissed(away, listened))
	}
	f.surveyInterval = f.SurveyInterval()
}

// noteSeen ends a minion's absence.
func (f *Fleet) noteSeen(id string, m *minion) {
	m.seen = time.Time{}
	if !m.LastSeen.IsZero() {
		m.LastSeen = time.Time{}
		m.Missed = 0
		f.records.Put(subject(keysKind, id), &m.keys)
	}
}

// countMissed adds some time to the absence of some ephemeral minions, and returns those that are overdue.
func (f *Fleet) countMissed(ids []string, more time.Duration) (overdue []string) {
	for _, id := range ids {
		m := f.minions[id]
		limit := time.Duration(m.Ephemeral)
		was := m.Missed
		if was == limit && f.expiry.nextRound.IsZero() { // An earlier leader has held it back, maybe just now.
			f.expiry.nextRound = f.surveyed.Add(limit)
		}
		m.Missed = min(was+more, limit)
		if step := max(limit/missedSteps, 1); m.Missed/step != was/step {
			f.records.Put(subject(keysKind, id), &m.keys)
		}
		if m.Missed == limit {
			overdue = append(overdue, id)
		}
	}
	return overdue
}

// expire deletes as many overdue keys as the pace allows, those first that have been away longest.
func (f *Fleet) expire(now time.Time, overdue []string) {
	e := &f.expiry
	if len(overdue) == 0 {
		e.overdue = 0
		e.peak = 0
		return
	}
	byLastSeen := func(a, b string) int { return f.minions[a].LastSeen.Compare(f.minions[b].LastSeen) }
	slices.SortStableFunc(overdue, byLastSeen)
	e.peak = max(e.peak, len(f.owners))
	if !now.Before(e.nextRound) {
		e.allowed = (e.peak + expiryShare - 1) / expiryShare
		e.nextRound = now.Add(time.Duration(f.minions[overdue[0]].Ephemeral))
	}
	going := overdue[:min(len(overdue), e.allowed)]
	for _, id := range going {
		// Nothing of it is kept. So it leaves no trace, and if it is alive after all, its token may let it in again.
		f.Expel(now, id)
		delete(f.minions, id)
		f.records.Delete(subject(keysKind, id))
	}
	e.allowed -= len(going)
	e.overdue = len(overdue) - len(going)
}

// noteReplacement lets one more overdue key go for an ephemeral minion that joins. That is churn, and no partition.
func (e *expiry) noteReplacement() {
	if e.overdue > e.allowed {
		e.allowed++
	}
}

// Overdue counts the ephemeral minions that are past their time, and whose keys are yet to be deleted.
func (f *Fleet) Overdue() int { return f.expiry.overdue }

// LastSeen returns when a minion was last connected. That may be a little late, and is never early.
func (f *Fleet) LastSeen(now time.Time, id string) time.Time {
	m := f.minions[id]
	if m == nil || m.State != bus.KeyAccepted || f.opts.Connected(id, "") {
		return now
	}
	return effects.Earliest(cmp.Or(m.LastSeen, m.seen), now) // The clock may have been set back.
}
