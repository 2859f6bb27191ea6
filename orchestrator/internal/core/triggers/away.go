package triggers

import (
	"time"

	"github.com/brine/brine/batch"
)

// A minion that is down when its job is due is left out of that job, and is gathered again once it is back.

const (
	awayInterval = time.Second
	// awayPace stretches that for each minion that is away, so that looking for thousands costs little.
	awayPace = 2 * time.Millisecond
)

// setAsideAbsent ends the wait of the gathered minions that are down.
func (ts *Triggers) setAsideAbsent(now time.Time, t *trigger) {
	for id, s := range t.sources {
		if s.Serial > 0 && id != anyMinion && ts.Fleet.Presence(now, id, "") == batch.Absent {
			s.Serial = 0
			s.Away = true
			ts.putSource(t, id, s)
		}
	}
	t.regather()
}

// gatherReturned gathers the minions that are back, if it is time to look for them.
func (ts *Triggers) gatherReturned(now time.Time, t *trigger) {
	if t.gathered.away == 0 || now.Before(t.lookAt) {
		return
	}
	for _, id := range t.sourcesWhere(func(s *source) bool { return s.Away }) {
		if s := t.sources[id]; ts.Fleet.Presence(now, id, "") == batch.Present {
			s.Away = false
			s.Serial = ts.nextSerial()
			s.At = now.UTC()
			ts.putSource(t, id, s)
		}
	}
	t.regather()
	t.lookAt = now.Add(awayInterval + time.Duration(t.gathered.away)*awayPace)
}
