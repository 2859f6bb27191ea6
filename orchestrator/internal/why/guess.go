package why

import (
	"cmp"
	"slices"

	"github.com/brine/brine/bus"
)

// siteGrain is the grain that the master pins to the name of a minion's site.
const siteGrain = "site"

// A guess is something that some minions share.
type guess struct {
	kind bus.FindingKind
	// path, presence and value are of a grain. A site has a value too, and a job has in it what the job did.
	path     []string
	presence bus.Presence
	value    string
	jid      string
	// minions are the indexes of those that share it or, if it is an absence, of those that do not.
	minions []int
}

const (
	present = bus.GrainPresent
	absent  = bus.GrainAbsent
)

// add takes minions in order, and one that comes again only once.
func (g *guess) add(minion int) {
	if n := len(g.minions); n == 0 || g.minions[n-1] != minion {
		g.minions = append(g.minions, minion)
	}
}

// marks says of each of so many minions whether it shares the guess.
func (g *guess) marks(minions int) []bool {
	marked := slices.Repeat([]bool{g.presence == absent}, minions)
	for _, i := range g.minions {
		marked[i] = g.presence != absent
	}
	return marked
}

// implies reports whether another guess says nothing new: that the grain is there, or the site's own grain.
func (g *guess) implies(other *guess) bool {
	if g.kind == bus.FindingSite && slices.Equal(other.path, []string{siteGrain}) {
		return true
	}
	isAbove := len(other.path) <= len(g.path) && slices.Equal(other.path, g.path[:len(other.path)])
	return other.presence == present && isAbove
}

// compareGuesses puts the plainest first, for when the test cannot choose.
func compareGuesses(a, b *guess) int {
	return cmp.Or(
		cmp.Compare(a.rank(), b.rank()),
		cmp.Compare(len(a.path), len(b.path)),
		slices.Compare(a.path, b.path),
		cmp.Compare(b.jid, a.jid), // The later job.
		cmp.Compare(a.value, b.value),
	)
}

func (g *guess) rank() int {
	switch {
	case g.kind == bus.FindingSite:
		return 0
	case g.kind == bus.FindingJob:
		return 4
	case g.presence == present:
		return 2
	case g.presence == absent:
		return 3
	default:
		return 1
	}
}
