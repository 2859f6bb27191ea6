package batch

import (
	"cmp"
	"slices"
	"time"
)

const (
	pingInterval = 2500 * time.Millisecond
	// After a round with more answers than this the rest are probably queued, and asking again would only add to that.
	busyRound = 100
)

// pingRound is the wait before the start. It is counted in rounds rather than
// against a deadline, so that a master that stalls loses only one of them.
type pingRound struct {
	sent    int
	due     time.Time
	awaited int
	heard   int      // In this round.
	answers []string // Since the last step.
}

// Heard tells the window that a minion answered a ping or has connected.
func (w *Window) Heard(now time.Time, id string) {
	m := w.minion(id)
	if m == nil {
		return
	}
	if m.slot != nil { // Its dispatch or its return may have gone with its last connection.
		if !m.slot.sent || w.plan.Host(id, m.slot.try) == id {
			w.reschedule(m.slot, now)
		}
		return
	}
	if !m.missing() || w.ending != "" {
		return
	}
	switch {
	case w.size > 0:
		if m.awaited { // Its answer is late.
			w.ping.answers = append(w.ping.answers, id)
			w.await(m, false)
		}
		w.recordFor(now, []string{id}, Joined, "")
	case w.open(): // Otherwise the start may be far off, and the answer stale by then.
		m.up = true
		w.ping.heard++
		w.ping.answers = append(w.ping.answers, id)
		w.await(m, false)
	}
}

func (w *Window) await(m *minion, awaited bool) {
	if m.awaited {
		w.ping.awaited--
	}
	m.awaited = awaited
	if awaited {
		w.ping.awaited++
	}
}

func (w *Window) awaitPings(now time.Time, fx *Effects) {
	timeout := time.Duration(w.plan.PingTimeout)
	if timeout == 0 {
		for i := range w.minions {
			w.minions[i].up = w.presence(w.minions[i].id, "") != Absent
		}
		w.start(now)
		return
	}
	if !now.Before(w.ping.due) {
		rounds := max(4, int(timeout/pingInterval))
		if w.ping.sent == rounds {
			w.start(now)
			return
		}
		fx.PingBegan = w.ping.sent == 0
		w.ping.sent++
		w.ping.due = now.Add(timeout / time.Duration(rounds))
		fx.Ping = make([]string, 0, cmp.Or(w.ping.awaited, len(w.minions)))
		busy := w.ping.heard > busyRound
		w.ping.heard = 0
		for i := range w.minions {
			m := &w.minions[i]
			w.await(m, !m.up && w.presence(m.id, "") != Absent)
			if m.awaited && !busy {
				fx.Ping = append(fx.Ping, m.id)
			}
		}
	}
	if w.ping.awaited == 0 {
		w.start(now)
	}
	fx.WakeAt = w.ping.due
}

func (w *Window) start(now time.Time) {
	up := make([]string, 0, len(w.minions))
	var down []string
	for i := range w.minions {
		if m := &w.minions[i]; m.up || w.isTaken(m) { // The job that has it may be rebooting it.
			up = append(up, m.id)
		} else {
			down = append(down, m.id)
			if w.guard != nil {
				w.guard.NoteSilent(m.id)
			}
		}
	}
	// A subset of nobody would pass for a success, so then its minions are down.
	if n := w.plan.Subset; n > 0 && len(up) > 0 {
		up = moveLast(up, func(id string) bool { return w.isTaken(w.minion(id)) })
		up = moveLast(up, func(id string) bool { return w.isHeld(w.minion(id)) })
		up = up[:min(n, len(up))]
		down = nil
	} else if n > 0 {
		down = down[:min(n, len(down))]
	}
	slots := w.plan.Window.slots(len(up), len(up)+len(down))
	w.record(now, Change{Kind: Started, Minions: up, Down: down, Slots: slots})
	w.recordFor(now, w.heldAmong(down), Ended, Held) // A sick machine must not count against max_down.
	w.requireHosts(now)
}

// moveLast moves the chosen ids behind the others, and keeps the order within both.
func moveLast(ids []string, chosen func(id string) bool) []string {
	last := slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return !chosen(id) })
	return append(slices.DeleteFunc(ids, chosen), last...)
}
