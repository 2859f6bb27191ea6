package why

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/brine/brine/bus"
)

// Bounds on what minions' text adds to a reply, in characters.
const (
	maxShown = 100
	maxField = 1000
)

const maxAlike = 5

func (s *split) finding(e Evidence, all tally, like []bool, p float64) bus.Finding {
	g := s.first()
	f := bus.Finding{
		Kind:      g.kind,
		Grain:     shorten(strings.Join(g.path, ":"), maxField),
		Value:     shorten(g.value, maxField),
		Presence:  g.presence,
		JID:       g.jid,
		Failures:  s.failures,
		Successes: s.successes,
		Pending:   s.pending,
		P:         p,
		Exclude:   exclude(g, e, like),
	}
	f.Text = fmt.Sprintf("%d of %d failures %s, against %d of %s",
		s.failures, all.failures, g.phrase(), s.successes, count(all.successes, "success", "successes"))
	switch {
	case s.pending == 1:
		f.Text += ", and 1 of those still pending is like them"
	case s.pending > 1:
		f.Text += fmt.Sprintf(", and %d of those still pending are like them", s.pending)
	case all.pending > 0:
		f.Text += ", and none of those still pending is like them"
	}
	others := s.others()
	for _, other := range others[:min(len(others), maxAlike)] {
		f.Alike = append(f.Alike, other.phrase())
	}
	f.MoreAlike = len(others) - len(f.Alike)
	return f
}

// phrase says what some minions share, with them as its subject.
func (g *guess) phrase() string {
	grain := shown(strings.Join(g.path, ":"))
	switch {
	case g.kind == bus.FindingSite:
		return "are at the site " + shown(g.value)
	case g.kind == bus.FindingJob:
		return fmt.Sprintf("ran job %s (%s) shortly before", g.jid, shorten(g.value, maxShown))
	case g.presence == present:
		return "have the grain " + grain
	case g.presence == absent:
		return "lack the grain " + grain
	default:
		return fmt.Sprintf("have %s %s", grain, shown(g.value))
	}
}

// shown quotes a minion's text unless it is one plain word, so that it cannot pass for part of the sentence.
func shown(text string) string {
	if isPlain(text) && len(text) <= maxShown {
		return text
	}
	return strconv.Quote(shorten(text, maxShown))
}

func shorten(text string, most int) string {
	if short := fmt.Sprintf("%.*s", most, text); len(short) < len(text) {
		return short + "…"
	}
	return text
}
