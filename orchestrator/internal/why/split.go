package why

import (
	"math"
	"slices"
)

// A split is the guesses that have just the same failures and successes, and so are one test.
type split struct {
	guesses []*guess
	tally
	// logP is that among all the minions, and 0 if the split is not raised.
	logP float64
}

// first returns the guess that stands for the split.
func (s *split) first() *guess { return s.guesses[0] }

// splitsOf leaves out a guess that has all the tested minions, and one that has too few to share anything.
func splitsOf(guesses []*guess, everyone sample) (splits []*split) {
	all := everyone.total()
	test := newFisher(all)
	byPrint := map[uint64]*split{}
	for _, g := range guesses {
		t := everyone.of(g, all)
		if t.tested() < 2 || t.tested() == all.tested() {
			continue
		}
		s := byPrint[t.print]
		if s == nil {
			s = &split{tally: t}
			if test.isRaised(t) {
				s.logP = test.logP(t)
			}
			byPrint[t.print] = s
			splits = append(splits, s)
		}
		s.guesses = append(s.guesses, g)
		if last := len(s.guesses) - 1; compareGuesses(g, s.first()) < 0 {
			s.guesses[0], s.guesses[last] = g, s.first()
			s.tally = t // Guesses that are alike so far may differ in those that are pending.
		}
	}
	return splits
}

// A verdict is the split with the smallest p, if any is raised, and the number of guesses for which to correct that p.
type verdict struct {
	split   *split
	p       float64
	guesses int
}

// likeliest tests the splits among the minions of a sample.
func likeliest(splits []*split, among sample) verdict {
	all := among.total()
	test := newFisher(all)
	var best *split
	var bestLogP float64
	var leastPs []float64
	seen := map[uint64]bool{}
	for _, s := range splits {
		t := among.of(s.first(), all)
		if t.tested() < 2 {
			continue
		}
		if !seen[t.print] {
			seen[t.print] = true
			leastPs = append(leastPs, test.leastP(t.tested()))
		}
		if t.failures < 2 || !test.isRaised(t) {
			continue
		}
		logP := test.logP(t)
		if best == nil || logP < bestLogP || logP == bestLogP && s.goesBefore(best) {
			best, bestLogP = s, logP
		}
	}
	v := verdict{p: math.Exp(bestLogP), guesses: tarone(leastPs)}
	if v.guesses > 0 {
		v.split = best
	}
	return v
}

// goesBefore breaks a tie, so that the same evidence always gives the same findings.
func (s *split) goesBefore(other *split) bool {
	if s.logP != other.logP {
		return s.logP < other.logP
	}
	return compareGuesses(s.first(), other.first()) < 0
}

// others returns the split's other guesses, in order, but for those that only repeat the first.
func (s *split) others() []*guess {
	others := slices.DeleteFunc(slices.Clone(s.guesses[1:]), s.first().implies)
	slices.SortFunc(others, compareGuesses)
	return others
}
