package render

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/bus/client"
)

// worthALine is the count of missed probes from which a log says so. A busy machine may well miss one.
const worthALine = 2

// silence is who is not answering its probes.
type silence struct {
	missed map[string]int // In a row, by minion.
	limit  int
}

// followSilence keeps the live display's list of silent minions or, without such a display, says what changes.
func (v *View) followSilence(u client.Update) {
	for _, id := range u.Minions { // It has ended, or gone on to another call.
		delete(v.silence.missed, id)
	}
	if _, topic := u.Event.Job(); topic != bus.TopicProbe {
		return
	}
	var probe bus.ProbeData
	v.fail(bus.Decode(u.Event.Data, &probe))
	// A watcher that has caught up from the journal gets probes that are older than its record.
	maps.DeleteFunc(probe.Missed, func(id string, _ int) bool {
		m := u.Record.Minions[id]
		return m == nil || m.Outcome != batch.Running
	})
	for _, line := range v.silence.update(probe) {
		if !v.live {
			v.say(line)
		}
	}
}

// update returns the news, as lines for a log.
func (s *silence) update(probe bus.ProbeData) (news []string) {
	if s.missed == nil {
		s.missed = map[string]int{}
	}
	s.limit = probe.Limit

	var back []string
	for _, id := range probe.Answered {
		if s.missed[id] >= worthALine {
			back = append(back, id)
		}
		delete(s.missed, id)
	}
	if len(back) > 0 {
		news = append(news, Names(back, namesShown)+": answering again")
	}

	byCount := map[int][]string{}
	for _, id := range probe.Asked {
		delete(s.missed, id)
		if count := probe.Missed[id]; count > 0 {
			s.missed[id] = count
			byCount[count] = append(byCount[count], id)
		}
	}
	for _, count := range slices.Sorted(maps.Keys(byCount)) {
		if count >= worthALine {
			ids := Names(byCount[count], namesShown)
			news = append(news, fmt.Sprintf("%s: silent, missed %d of %d probes", ids, count, s.limit))
		}
	}
	return news
}

// lines returns one for the live display if any minion is silent. Those nearest to a time-out come first.
func (s *silence) lines(width int) []string {
	if len(s.missed) == 0 {
		return nil
	}
	ids := slices.SortedFunc(maps.Keys(s.missed), func(a, b string) int {
		return cmp.Or(s.missed[b]-s.missed[a], batch.CompareIDs(a, b))
	})
	shown := min(len(ids), 20)
	for i, id := range ids[:shown] {
		ids[i] = fmt.Sprintf("%s (%d/%d)", id, s.missed[id], s.limit)
	}
	const label = "Silent, probes missed: "
	for shown > 1 && len(label+Names(ids, shown)) > width {
		shown--
	}
	return []string{Shorten(label+Names(ids, shown), width)}
}
